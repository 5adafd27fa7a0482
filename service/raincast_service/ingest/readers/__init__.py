"""A reader for each file format, with `read(data, settings)` that yields rasters, oldest first."""
