"""What point and area forecasts share: the times that they run through, and their CSV."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

from fastapi import Query

from raincast import ZR
from raincast_service.api.common import JSON, iso
from raincast_service.api.forecast import is_stale
from raincast_service.store import cadence
from raincast_service.store.records import Frame, Issue, fingerprint
from raincast_service.store.region import Region

Format = Annotated[Literal["json", "csv"], Query()]
MEDIA_TYPES = {"json": JSON, "csv": "text/csv"}


@dataclass(frozen=True)
class Timeline:
    """The scans in the buffer, and the leads that come after them."""

    frames: list[Frame]
    scans: list[Frame]  # those that are not missing
    issue: Issue | None
    leads: list[int]  # from 0
    zr: ZR
    stale: bool | None
    version: str

    @cached_property
    def observed_times(self) -> list[str]:
        return [iso(frame.time) for frame in self.frames]

    @cached_property
    def lead_times(self) -> list[tuple[int, str, float]]:
        """Each of `leads`, with its time and its minutes since the issue."""
        if (issue := self.issue) is None:
            return []
        return [(lead, iso(issue.valid_times[lead]), (lead + 1) * issue.step / 60) for lead in self.leads]


def timeline(region: Region) -> Timeline:
    grid, issue, basis = region.grid, region.forecast, region.basis
    leads, stale = [], None
    if issue:
        observed_until = region.frames[-1].time + cadence.tolerance(issue.step)
        leads = [lead for lead, valid in enumerate(issue.valid_times) if valid > observed_until]
        stale = is_stale(region, issue.time, issue.step)
    frames = region.buffer
    version = fingerprint(frames, issue and issue.id, basis, grid, stale)
    return Timeline(
        frames, [one for one in frames if not one.missing], issue, leads, basis.zr, stale, version
    )


def as_csv(columns: Sequence[str], rows: Iterable[dict[str, object]]) -> bytes:
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(columns)
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return file.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return value
