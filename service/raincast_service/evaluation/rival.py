"""Forecasts that another system has written to files, to be scored on the same cases as ours."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raincast import cadence
from raincast.ensemble import pieces
from raincast.forecasting.depth import depth_between
from raincast.scans import Field
from raincast.scores.windows import Box
from raincast_service.datasets.files import listed
from raincast_service.datasets.reading import DEADLINE_SECONDS
from raincast_service.errors import RaincastError, UnreadableFile
from raincast_service.evaluation.cases import Case, Replay
from raincast_service.geo.grid import Grid
from raincast_service.ingest.read import call_guarded
from raincast_service.ingest.readers.netcdf.forecasts import Contents, read_contents, read_rates
from raincast_service.process_pool import ProcessPool
from raincast_service.region.records import utc

MEMORY_BYTES = 10 * 2**30  # of the child that reads: twice the largest forecast, and room to read it
STALL_SECONDS = 120  # of processor time for one file, since a large ensemble takes long to inflate


class Rival:
    """A folder of NetCDF files, each with one forecast. A child process reads them, as it does scans."""

    name = "another system"

    def __init__(self, folder: Path) -> None:
        self._reader = ProcessPool(
            1, deadline_seconds=DEADLINE_SECONDS, stall_seconds=STALL_SECONDS, memory_bytes=MEMORY_BYTES
        )
        self.folder, self._files = folder, {path: self._read(read_contents, path) for path in listed(folder)}
        if len(sizes := sorted({contents.members for contents in self._files.values()})) > 1:
            raise RaincastError(
                f"{folder} has forecasts of {sizes[0]} and of {sizes[1]} members; give each system's in a "
                "folder of its own"
            )
        self.members = sizes[0]
        self._used: dict[tuple[Replay, int], Path] = {}  # by feed and issue time

    def share(self, replays: list[Replay]) -> None:
        """Keep the cases, and of each the leads, that this system has forecast too."""
        by_time: dict[int, list[Path]] = {}
        for path, contents in self._files.items():
            by_time.setdefault(contents.issued, []).append(path)
        times, misfit = sorted(by_time), ""
        for replay in replays:
            cases, replay.cases = replay.cases, []
            for case in cases:
                place = bisect_left(times, case.time)
                near = times[max(place - 1, 0) : place + 1]
                paths = by_time.get(cadence.nearest(near, case.time, case.step) or 0, [])
                fitting = [path for path in paths if _pixels(self._files[path].grid, replay.grid)]
                if len(fitting) > 1:
                    raise RaincastError(f"{fitting[0]} and {fitting[1]} are forecasts for one time and place")
                if fitting and (leads := self._leads(fitting[0], case)):
                    self._used[replay, case.time] = fitting[0]
                    replay.cases.append(case._replace(truths={lead: case.truths[lead] for lead in leads}))
                elif paths and not fitting:
                    misfit = (
                        f"the forecasts have {self._files[paths[0]].grid.describe()}, and the scans "
                        f"{replay.grid.describe()}. The forecasts must cover the scans with pixels of the "
                        "same size; `crop` and `coarsen` cut the scans down"
                    )
        if not any(replay.cases for replay in replays):
            raise RaincastError(
                f"nothing to score in {self.folder}: "
                + (
                    misfit
                    or f"its forecasts were issued from {utc(times[0]):%FT%TZ} to {utc(times[-1]):%FT%TZ}, "
                    "and none at a time with scans before it and at its leads"
                )
            )

    def forecast(self, replay: Replay, case: Case) -> RivalForecast:
        path = self._used[replay, case.time]
        contents, leads = self._files[path], self._leads(path, case)
        rates = self._read(read_rates, path, contents, list(leads.values()), replay.scoring.zr)
        rows, cols = _pixels(contents.grid, replay.grid) or ()
        by_lead = dict(zip(leads, rates[..., rows, cols].swapaxes(0, 1), strict=True))
        return RivalForecast(by_lead, replay, case, contents)

    def _leads(self, path: Path, case: Case) -> dict[int, int]:
        """The time in the file of each of the case's leads that it has."""
        contents = self._files[path]
        times = {
            lead: cadence.nearest(list(contents.valid), contents.issued + (lead + 1) * case.step, case.step)
            for lead in case.truths
        }
        return {lead: time for lead, time in times.items() if time is not None}

    def _read[T](self, function: Callable[..., T], path: Path, *args: Any) -> T:
        try:
            with path.open("rb") as file:
                if not file.read(4).startswith((b"CDF", b"\x89HDF")):
                    raise UnreadableFile("it is not NetCDF")
            return self._reader.call(call_guarded, function, path, *args)
        except RaincastError as error:
            raise type(error)(f"{path}: {error}") from None


@cache
def _pixels(theirs: Grid, ours: Grid) -> tuple[NDArray[Any] | slice, ...] | None:
    """Their row and column for each of our pixels. None unless they have pixels of our size for all."""
    if not np.allclose(theirs.spacing_km(), ours.spacing_km(), rtol=0.15):
        return None
    whole = (slice(None), slice(None)) if theirs.shape == ours.shape else None
    if not (theirs.georeferenced and ours.georeferenced):
        return whole
    indices = np.indices(ours.shape)
    found = np.array(theirs.rows_cols(*ours.lats_lons(*indices)))
    # Programs disagree by up to a pixel on where a file's corners are.
    if whole and np.abs(found - indices).max() <= 1.01:
        return whole
    inside = (found >= -0.5) & (found < np.reshape(theirs.shape, (2, 1, 1)) - 0.5)
    return tuple(np.floor(found + 0.5).astype(np.int32)) if inside.all() else None


class RivalForecast:
    """What scoring asks of a `Forecast`, from the (member, y, x) mm/h of some lead numbers.

    Its map is the members' mean, and a chance is the share of them. A member that is unknown counts as dry.
    """

    def __init__(self, rates: dict[int, Field], replay: Replay, case: Case, contents: Contents) -> None:
        self._rates, self._replay, self._case, self._zr = rates, replay, case, replay.scoring.zr
        self._are_means = contents.unit.quantity == "accumulation" or bool(
            replay.scans[case.time].frame.period_seconds
        )
        self.dbz = {lead: self._zr.dbz(_mean(members)) for lead, members in rates.items()}

    def probability(self, mm_h: float, _: object) -> dict[int, Field]:
        return {
            lead: self._zr.reaches(self._zr.dbz(members), mm_h).mean(0, dtype=np.float32)
            for lead, members in self._rates.items()
        }

    def totals(self, leads: int) -> Iterator[tuple[Box, Field]]:
        """(lead, member, y, x) mm since the issue time, piece by piece.

        Rates are added up along the rain's path, as the observed ones and raincast's own are.
        """
        zr, grid, minutes = self._zr, self._replay.grid, self._case.step / 60
        depths = np.zeros((leads, *next(iter(self._rates.values())).shape), np.float32)
        start, last = self._replay.scans[self._case.time].believed(), -1
        before = [start] * depths.shape[1]
        for lead in (lead for lead in self._rates if lead < leads):
            span, last = minutes * (lead - last), lead
            for member, rate in enumerate(self._rates[lead]):
                if self._are_means:
                    depths[lead, member] = rate * np.float32(span / 60)
                    continue
                later = zr.dbz(rate)
                earlier, before[member] = np.where(np.isnan(before[member]), later, before[member]), later
                depths[lead, member] = depth_between(
                    earlier, later, minutes=span, pixel_km=grid.pixel_km, zr=zr
                )
        np.nan_to_num(depths, copy=False).cumsum(0, out=depths)
        for box in pieces(grid.shape):
            yield box, depths[..., *box]


def _mean(members: Field) -> Field:
    return np.where(np.isnan(members).all(0), np.float32("nan"), np.nan_to_num(members).mean(0))
