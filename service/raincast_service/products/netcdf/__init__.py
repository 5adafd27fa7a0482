"""Fields as NetCDF files."""
