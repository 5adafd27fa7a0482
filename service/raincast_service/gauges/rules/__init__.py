"""What readings mean for a region. Nothing here touches Redis."""
