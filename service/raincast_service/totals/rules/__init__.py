"""Which depths a region holds, and which its scans call for. Nothing here touches Redis."""
