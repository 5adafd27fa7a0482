"""Fields as map layers and pictures."""
