"""CF NetCDF 3 and 4."""

from raincast_service.ingest.readers.netcdf.reader import read

__all__ = ["read"]
