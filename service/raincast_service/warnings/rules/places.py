"""A watched place and its rules. Their JSON is part of the stored format."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints
from pydantic_core import to_json

from raincast_service.errors import TooLarge
from raincast_service.region.state import Region

MAX_RULES = 20
MAX_PROPERTIES_BYTES = 16 * 2**10
MAX_MINUTES = 24 * 60  # as far back as observed depths are kept
MAX_NAME = 100
# For all of a region's places together. They bound a worker's memory, and its time for one forecast.
MAX_PLACES = 1000
MAX_TOTAL_VERTICES = 250_000
MAX_TOTAL_KM2 = 2_000_000

Level = Literal["yellow", "amber", "red"]
RANKS: dict[Level, int] = {"red": 0, "amber": 1, "yellow": 2}  # the most urgent sorts first


class Rule(BaseModel):
    """Met when the share of members in which `depth_mm` falls within `minutes` reaches `chance`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    depth_mm: float = Field(ge=0.1, le=2000, strict=True)
    minutes: int = Field(ge=1, le=MAX_MINUTES, description="Of observed and forecast rain together.")
    chance: float = Field(gt=0, le=1, strict=True, description="A share, and not a percentage.")
    level: Level = "amber"

    @property
    def threshold(self) -> tuple[float, int]:
        return self.depth_mm, self.minutes

    @property
    def duration(self) -> str:
        hours, minutes = divmod(self.minutes, 60)
        return f"{hours} hours" if hours > 1 and not minutes else f"{self.minutes} minutes"

    @property
    def text(self) -> str:
        return f"{self.depth_mm:g} mm in any {self.duration}"

    def can_be_met(self, max_mm_h: float) -> bool:
        return self.depth_mm <= max_mm_h * self.minutes / 60


def successors(old: Sequence[Rule], new: Sequence[Rule]) -> dict[Rule, Rule]:
    """The new rule that takes over from each old one: the most similar with the same depth and minutes."""
    pairs = [(one, other) for one in old for other in new if one.threshold == other.threshold]
    pairs.sort(key=lambda pair: (pair[0].chance != pair[1].chance, pair[0].level != pair[1].level))
    found: dict[Rule, Rule] = {}
    for one, other in pairs:
        if one not in found and other not in found.values():
            found[one] = other
    return found


def highest_rate(region: Region) -> float:
    """The mm/h of the hail cap, if the region is known to get reflectivity. Rain that is sent has no cap."""
    if not (region.feed and region.feed.reflectivity):
        return math.inf
    return float(region.scoring.zr.rain_rate(region.scoring.zr.cap_dbz)) * region.settings.rain_factor


def _distinct(rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    if len({(rule.threshold, rule.chance) for rule in rules}) < len(rules):
        raise ValueError("a rule is given twice, with the same depth, minutes and chance")
    return rules


def _addressable(name: str) -> str:
    if any(unicodedata.category(character) == "Cc" for character in name):
        raise ValueError("a name is one line of text, with no control characters")
    if {".", ".."} & set(name.split("/")):
        raise ValueError("a name cannot be . or .., which URLs leave out")
    return name


def _one_spelling(name: str) -> str:
    """An accent has two spellings, which look the same."""
    return unicodedata.normalize("NFC", name)


def _short(name: str) -> str:
    if len(name) > MAX_NAME:
        raise ValueError(
            f"a name has at most {MAX_NAME} characters, and this has {len(name)} in Unicode's form NFC"
        )
    return name


def _small(properties: dict[str, Any]) -> dict[str, Any]:
    if (size := len(to_json(properties))) > MAX_PROPERTIES_BYTES:
        raise ValueError(f"the properties take {size:,} bytes; the limit is {MAX_PROPERTIES_BYTES:,}")
    return properties


PlaceProperties = Annotated[dict[str, Any], AfterValidator(_small)]
Rules = Annotated[
    tuple[Rule, ...], Field(min_length=1, max_length=MAX_RULES, fail_fast=True), AfterValidator(_distinct)
]
# For finding a place. It has no limit, because release 0.3.0 stored names that had grown in form NFC.
StoredName = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1),
    AfterValidator(_addressable),
    AfterValidator(_one_spelling),
]
PlaceName = Annotated[StoredName, AfterValidator(_short)]


class Place(BaseModel):
    """What a place is, apart from its geometry, which is large and seldom needed."""

    rules: tuple[Rule, ...]
    outline: str  # a fingerprint of the geometry
    vertices: int
    km2: float  # of the box around it
    properties: dict[str, Any] = {}


Geometry = dict[str, Any]  # a GeoJSON Point, Polygon or MultiPolygon that has been checked


def check_limits(*, places: int = 0, vertices: int = 0, km2: float = 0) -> None:
    for what, total, limit in [
        ("places", places, MAX_PLACES),
        ("vertices in its places", vertices, MAX_TOTAL_VERTICES),
        ("km² in the boxes around its places", km2, MAX_TOTAL_KM2),
    ]:
        if total > limit:
            raise TooLarge(f"the region would have {total:,.0f} {what}; the limit is {limit:,}")
