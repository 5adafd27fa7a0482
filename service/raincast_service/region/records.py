"""The records that describe stored scans, forecasts and jobs. Their JSON is part of the stored format.

Times are Unix seconds. A new field needs a default, so that records from earlier releases still open.
"""

import hashlib
import secrets
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json

from raincast import ZR, quality, scans
from raincast.distribution import EchoRange
from raincast.ensemble import Texture
from raincast.rainfall import AS_SENT
from raincast_service.ingest import Beam
from raincast_service.region.blocks import Blocks
from raincast_service.region.settings import Relation

Variable = Literal[
    "dbz",
    "laws",
    "depths",
    "probability",
    "accumulation",
    "low",
    "high",
    "scan",
    "flow",
    "extrapolation",
    "persistence",
]

NOT_SCORED: tuple[Variable, ...] = ("accumulation", "depths", "low", "high")


def utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def token() -> str:
    return secrets.token_hex(8)


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(to_json(parts)).hexdigest()[:16]


class Doubt(BaseModel, frozen=True):
    """The part of a scan that has one fault."""

    blocks: Blocks
    share: float  # of the grid
    since: int  # the first of the scans in a row that have had this fault


class Repaired(BaseModel, frozen=True):
    """A scan's clutter. The values that replace it are stored beside the scan's tiles."""

    pixels: int
    grid: tuple[int, int]
    learned: Blocks | None = None  # see `Repairs.learned`


class Frame(BaseModel):
    """One stored scan, with quality control's verdict on it."""

    time: int
    digest: str
    max_dbz: float | None
    unobserved_pixels: int
    period_seconds: float | None = None  # of an accumulation
    beam: Beam | None = None  # if it was made from a polar volume
    replaced: tuple[str, ...] = ()  # the digests of the scans that this one corrected

    repaired: Repaired | None = None
    trusted: tuple[quality.Fault, ...] = ()  # the doubts that the operator ended at this scan

    fault: quality.Fault | None = None  # the widest that quality control found
    missing: bool = False  # nothing of the scan is believed
    doubts: dict[quality.Fault, Doubt] = {}
    restart: Blocks | None = None  # see `Verdict.restart`
    superseded: Blocks | None = Field(None, exclude=True)  # by a later restart, in a forecast's inputs

    @property
    def stack(self) -> str:
        """Names the scan's tiles. What lies under a name never changes, so it can be cached for good."""
        return f"scan:{self.time}:{self.digest}"

    @property
    def hidden(self) -> tuple[Blocks, ...]:
        """All that reads as unobserved."""
        return *(doubt.blocks for doubt in self.doubts.values()), *filter(None, [self.superseded])

    @property
    def version(self) -> str:
        """Changes with the pixels that are believed."""
        hidden = self.hidden
        return fingerprint(self.digest, hidden, self.repaired) if hidden or self.repaired else self.digest

    @property
    def rejected(self) -> quality.Mask | None:
        """The blocks that quality control does not believe."""
        masks = [doubt.blocks.mask for fault, doubt in self.doubts.items() if fault != "masked"]
        return np.logical_or.reduce(masks) if masks else None

    @property
    def disbelieved_share(self) -> float:
        return min(sum(doubt.share for fault, doubt in self.doubts.items() if fault != "masked"), 1)

    @property
    def reason(self) -> str | None:
        """The fault, in words."""
        where = "" if self.missing else f", over {self.disbelieved_share:.0%} of the grid"
        return self.fault and quality.FAULTS[self.fault] + where

    def believed(self, dbz: scans.Field) -> scans.Field:
        """The scan's own pixels, without those that are hidden."""
        for blocks in self.hidden:
            dbz = blocks.hide(dbz)
        return dbz


class ClutterRecord(BaseModel, frozen=True):
    """A stored `ClutterMap`."""

    pixels: int
    storage: str = Field(default_factory=token)

    @property
    def stack(self) -> str:
        return f"clutter:{self.storage}"


class Scale(BaseModel, frozen=True):
    """What rates and forecast depths are multiplied by: the setting, times a stored field from the gauges."""

    rain_factor: float
    digest: str  # of the field

    @property
    def stack(self) -> str:
        return f"gauges:factor:{self.digest}"


class GaugeCounts(BaseModel):
    used: int = 0
    rejected: int = 0
    silent: int = 0
    strength: float = Field(
        0, description="Of the gauges' factor on the forecast: 1, fading to 0 once no readings are used."
    )


class Gauges(BaseModel):
    """A region's rain gauges. Their readings and the report on them are stored apart."""

    READINGS: ClassVar = "gauges:readings"
    REPORT: ClassVar = "gauges:report"

    version: str  # changes with the readings
    report_version: str | None = None
    counts: GaugeCounts = GaugeCounts()


def unbounded(zr: ZR) -> ZR:
    """The same relation with neither floor nor cap."""
    return replace(zr, floor_dbz=AS_SENT.floor_dbz, cap_dbz=AS_SENT.cap_dbz)


class ScoringSettings(BaseModel):
    """The settings that give rain rates and counts their meaning. Values under different ones never mix."""

    model_config = ConfigDict(frozen=True)

    relation: Relation | None  # None where the sender gave rain, and not reflectivity
    thresholds_mm_h: tuple[float, ...]

    @property
    def zr(self) -> ZR:
        return self.relation.as_zr() if self.relation else AS_SENT

    def zr_for(self, scale: Scale | None) -> ZR:
        """For layers that were read with this scale. The floor and the cap have been applied to those."""
        return unbounded(self.zr) if scale else self.zr


StoredScoring = Annotated[ScoringSettings, Field(alias="basis")]


class LeadSummary(BaseModel):
    max_mm_h: float | None
    mean_mm_h: float | None
    wet_share: float | None
    unknown_share: float


class Motion(BaseModel):
    """The rest of an `Extrapolator`, beside its stacks."""

    shape: tuple[int, int]
    cell: int
    late: int


class ForecastRecord(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """One stored forecast. Its `variables` are stacks with a layer per lead, unless stated here.

    dbz                           the sharp field
    laws, depths                  of a probabilistic forecast: its distributions, and its expected depths
    probability                   of any other, per threshold and then lead
    accumulation, low, high       likewise; the last two are the 10% and 90% quantiles in dBZ
    scan, flow                    the one and two layers of the `Extrapolator` that the baselines come from
    extrapolation, persistence    the baselines themselves, in place of those; see `migrations`
    """

    id: str
    time: int
    step: int
    model: str
    scoring: StoredScoring
    frames_used: int
    made_at: float
    leads: list[LeadSummary]
    variables: tuple[Variable, ...]
    echoes: EchoRange | None = None  # with `laws`
    texture: Texture = Texture()  # of the members that are drawn from them
    period_minutes: float = 0  # that the fields are means over, if the scans are accumulations
    motion: Motion | None = None  # with `flow`
    scale: Scale | None = None  # applies when its layers are read; `id` and `leads` are those with it
    plain_id: str | None = None  # with a scale: the id that it would have with none
    # Two workers may make the same forecast, and the one that loses must not remove the other's tiles.
    storage: str = Field(default_factory=token)

    @property
    def zr(self) -> ZR:
        """For its layers as they are read."""
        return self.scoring.zr_for(self.scale)

    @property
    def plain(self) -> ForecastRecord:
        """For reading its layers with no scale."""
        return self.with_scale(None, self.leads)

    def with_scale(self, scale: Scale | None, leads: list[LeadSummary]) -> ForecastRecord:
        """The same stored layers, as another forecast."""
        plain_id = self.plain_id or self.id
        own_id = fingerprint(plain_id, scale) if scale else plain_id
        return self.model_copy(
            update={"id": own_id, "plain_id": scale and plain_id, "scale": scale, "leads": leads}
        )

    @property
    def valid_times(self) -> range:
        return range(self.time + self.step, self.time + self.step * (len(self.leads) + 1), self.step)

    def stack(self, variable: Variable) -> str:
        return f"forecast:{self.storage}:{variable}"

    @property
    def has_depths(self) -> bool:
        """Whether it still has what scoring does not need: its accumulation, and any stored range."""
        return any(variable in NOT_SCORED for variable in self.variables)

    @property
    def stacks(self) -> list[str]:
        return [self.stack(variable) for variable in self.variables]


class Event(BaseModel):
    """A scan or a forecast that has arrived, or some changes of warnings, for event streams."""

    number: int  # rises, also when a region starts afresh
    time: int
    forecast_id: str | None = None  # None for a scan
    warnings: int = 0  # so many changes, which are numbered up to this one and stored apart


class LiveScore(BaseModel):
    """A method's recent skill in one figure, kept in the region's state so that a scrape reads no counts."""

    method: str
    threshold_mm_h: float
    lead_seconds: int
    csi: float


class Ticket(BaseModel):
    """A region's one outstanding job. Only its current owner may write results."""

    id: str = Field(default_factory=token)
    owner: str | None = None
    attempts: int = 0
