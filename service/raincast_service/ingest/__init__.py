"""Radar files in, scans out. The same readers serve HTTP, the command line and training."""

from raincast.units import Quantity
from raincast_service.geo.grid import Grid
from raincast_service.ingest.beam import Beam
from raincast_service.ingest.limits import MAX_BYTES
from raincast_service.ingest.read import Scan, read_scans
from raincast_service.ingest.settings import PngSettings, ReadSettings

__all__ = ["MAX_BYTES", "Beam", "Grid", "PngSettings", "Quantity", "ReadSettings", "Scan", "read_scans"]
