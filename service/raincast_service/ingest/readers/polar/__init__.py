"""A radar's own volumes, which hold rays by range. xradar decodes them, and is slow to import."""

from raincast_service.ingest.readers.polar.reader import read

__all__ = ["read"]
