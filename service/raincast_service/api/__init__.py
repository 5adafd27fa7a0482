"""The HTTP interface. Nothing here imports torch."""
