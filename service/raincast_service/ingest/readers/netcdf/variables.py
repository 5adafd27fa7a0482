"""A NetCDF file's variables, with their attributes read once."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import netCDF4
import numpy as np
from numpy.typing import NDArray

from raincast.georef import CfVariable
from raincast_service.errors import UnreadableFile
from raincast_service.geo.grid import Floats
from raincast_service.ingest.encoding import as_written
from raincast_service.ingest.limits import MAX_PIXELS, at_most, check_size


@dataclass(eq=False)
class NetcdfVariable(CfVariable):
    scope: Mapping[str, NetcdfVariable]  # the variables of its own group and of those above it
    source: netCDF4.Variable[Any]

    def number(self, attribute: str, default: float) -> float:
        return as_written(np.ravel(self.attrs.get(attribute, default))[0])

    def values(self) -> Floats:
        at_most(MAX_PIXELS, math.prod(self.shape), f"values in {self.name!r}")
        if not self.numeric:
            raise UnreadableFile(f"{self.name!r} holds text; numbers are needed")
        return np.ma.filled(np.ma.asarray(self.source[...]).astype(np.float64), np.nan)

    def sample(self, rows: NDArray[Any], cols: NDArray[Any]) -> Floats:
        """It reads a chunk at a time, so that a large coordinate is never held whole."""
        check_size(*self.shape)
        chunks = self.source.chunking()
        height = chunks[0] if isinstance(chunks, list) else 1
        found = []
        for chunk in np.unique(rows // height):  # each is inflated once
            wanted = rows[rows // height == chunk]
            found.append(self.source[wanted[0] : wanted[-1] + 1][np.ix_(wanted - wanted[0], cols)])
        return np.ma.filled(np.ma.concatenate(found).astype(np.float64), np.nan)


def walk(group: netCDF4.Dataset, above: dict[str, NetcdfVariable] | None = None) -> Iterator[NetcdfVariable]:
    scope = dict(above or {})
    for name, source in group.variables.items():
        numeric = isinstance(source.datatype, np.dtype) and source.datatype.kind in "iuf"
        scope[name] = NetcdfVariable(
            name, source.dimensions, source.shape, source.__dict__, numeric, scope, source
        )
        yield scope[name]
    for child in group.groups.values():
        yield from walk(child, scope)
