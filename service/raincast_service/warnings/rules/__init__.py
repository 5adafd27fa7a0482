"""When a warning is raised, held and cleared. Nothing here touches Redis."""
