"""The rain that has fallen on a region: how it is counted, stored and served."""
