"""GRIB."""

from raincast_service.ingest.readers.grib.reader import read

__all__ = ["read"]
