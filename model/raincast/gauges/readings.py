"""What gauges have reported, and how new readings join it."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

MAX_GAUGES = 50_000
MAX_HELD = 10_000_000  # readings: more than a day of 6,000 gauges that report every minute
_COLUMN_TYPES = ("<i4", "<i8", "<i2", "<f4")  # gauge, end, minutes and depth_mm


class BadReadings(ValueError):
    """The message names the cause, and the row if there is one."""


@dataclass(frozen=True, eq=False)
class Readings:
    """Gauges in the order of their ids, and their readings in the order of gauge and time."""

    ids: tuple[str, ...]
    lat: Floats
    lon: Floats
    gauge: NDArray[np.int32]  # for each reading, an index into `ids`
    end: NDArray[np.int64]
    minutes: NDArray[np.int16]
    depth_mm: NDArray[np.float32]

    @classmethod
    def of(cls, places: dict[str, tuple[float, float]], columns: Sequence[ArrayLike]) -> "Readings":
        """From each id's (lat, lon), and the columns gauge, end, minutes and depth_mm in any order of rows.

        `gauge` counts through `places`. Of two readings for the same gauge and period, the later row stays.
        """
        gauge, end, minutes, depth = (np.asarray(*both) for both in zip(columns, _COLUMN_TYPES, strict=True))
        names = list(places)
        present = sorted(np.flatnonzero(np.bincount(gauge)).tolist(), key=names.__getitem__)
        if len(present) > MAX_GAUGES:
            raise BadReadings(f"there are {len(present):,} gauges, and the limit is {MAX_GAUGES:,}")
        renumbered = np.zeros(len(names), np.int32)
        renumbered[present] = np.arange(len(present))
        gauge = renumbered[gauge]

        # One number sorts much faster than three. It has 11 bits for the minutes and 33 for the time.
        key = gauge.astype(np.int64) << 44 | end << 11 | minutes
        order = np.argsort(key, kind="stable")
        kept = order[np.diff(key[order], append=-1) != 0]
        if len(kept) > MAX_HELD:
            raise BadReadings(f"there would be {len(kept):,} readings to hold, and the limit is {MAX_HELD:,}")
        ids = tuple(names[index] for index in present)
        lat, lon = np.array([places[name] for name in ids], float).reshape(-1, 2).T
        return cls(ids, lat, lon, gauge[kept], end[kept], minutes[kept], depth[kept])

    @classmethod
    def empty(cls) -> "Readings":
        return cls.of({}, [[], [], [], []])

    def __len__(self) -> int:
        return len(self.end)

    @property
    def start(self) -> NDArray[np.int64]:
        return self.end - 60 * self.minutes.astype(np.int64)

    @property
    def newest(self) -> NDArray[np.intp]:
        """For each gauge, the index of its last reading."""
        return np.searchsorted(self.gauge, np.arange(len(self.ids)), side="right") - 1

    def merge(self, new: "Readings", *, since: float = -np.inf, until: float = np.inf) -> "Readings":
        """Both together. `new` corrects a reading of the same period, and a gauge's position.

        Only readings that end after `since` and by `until` are kept. A gauge with none by `since` keeps its
        last one, so that it is still listed as silent. `without` forgets it.
        """
        places = self._places | new._places
        number = {name: index for index, name in enumerate(places)}
        renumbered = np.array([number[name] for name in new.ids], np.int32)[new.gauge]
        pairs = zip(self._columns, (renumbered, *new._columns[1:]), strict=True)
        gauge, end, minutes, depth = (np.concatenate(both) for both in pairs)
        last = np.zeros(len(places), np.int64)
        np.maximum.at(last, gauge, np.where(end <= until, end, 0))
        kept = (end <= until) & ((end > since) | (end == last[gauge]))
        return Readings.of(places, [column[kept] for column in (gauge, end, minutes, depth)])

    def without(self, gauges: Flags) -> "Readings":
        """Forget the gauges that are flagged, such as those that have been silent for weeks."""
        return Readings.of(self._places, [column[~gauges[self.gauge]] for column in self._columns])

    def only(self, wanted: Flags) -> "Readings":
        """The readings that are flagged. Gauges keep their numbers, even those that are left with none."""
        return Readings(self.ids, self.lat, self.lon, *(column[wanted] for column in self._columns))

    def to_bytes(self) -> bytes:
        head = json.dumps({"format": 1, "count": len(self), "places": self._places}).encode()
        # The gaps between times repeat, so they pack far better than the times do.
        columns = np.diff(self.gauge, prepend=0), np.diff(self.end, prepend=0), self.minutes, self.depth_mm
        body = (np.asarray(*both).tobytes() for both in zip(columns, _COLUMN_TYPES, strict=True))
        return zlib.compress(b"".join([head, b"\n", *body]), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Readings":
        line, _, body = zlib.decompress(data).partition(b"\n")
        head, offset, columns = json.loads(line), 0, []
        for kind in _COLUMN_TYPES:
            columns.append(np.frombuffer(body, kind, head["count"], offset))
            offset += columns[-1].nbytes
        return cls.of(head["places"], [columns[0].cumsum(), columns[1].cumsum(), *columns[2:]])

    @property
    def _places(self) -> dict[str, tuple[float, float]]:
        return dict(zip(self.ids, zip(self.lat.tolist(), self.lon.tolist(), strict=True), strict=True))

    @property
    def _columns(self) -> tuple[NDArray[Any], ...]:
        return self.gauge, self.end, self.minutes, self.depth_mm
