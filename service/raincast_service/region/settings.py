"""What the owner of a region may set."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from raincast import MARSHALL_PALMER, RELATIONS, ZR
from raincast.cadence import MAX_STEP, MIN_STEP
from raincast.scans import MAX_LEADS
from raincast.verification import THRESHOLDS_MM_H
from raincast_service.geo.catchment import GeoJSON
from raincast_service.ingest import ReadSettings

REGION_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
WEIGHTS_SUFFIX = ".safetensors"
MAX_MEMBERS = 100  # the time that points and areas take grows in proportion


class Relation(BaseModel):
    """Z = a R^b. Echoes below `floor_dbz` are dry; those above `cap_dbz` give the cap's rate."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, from_attributes=True)

    a: float = Field(ge=1, le=10_000)
    b: float = Field(ge=0.5, le=5)
    floor_dbz: float = MARSHALL_PALMER.floor_dbz
    cap_dbz: float = Field(MARSHALL_PALMER.cap_dbz, le=100)

    @model_validator(mode="after")
    def _is_a_relation(self) -> Self:
        self.as_zr()
        return self

    def as_zr(self) -> ZR:
        return ZR(self.a, self.b, self.floor_dbz, self.cap_dbz)


def _by_name(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value not in RELATIONS:
        raise ValueError(f"no relation is named {value!r}; give a and b, or one of {', '.join(RELATIONS)}")
    return RELATIONS[value]


def _model_name(text: str) -> str:
    if not re.fullmatch(REGION_NAME, name := text.removesuffix(WEIGHTS_SUFFIX)):
        raise ValueError(
            "give the name of a file in the weights folder, and not a path: up to 64 letters, digits, dots, "
            "dashes and underscores"
        )
    return name


Thresholds = Annotated[
    tuple[Annotated[float, Field(ge=0.01, le=1000, allow_inf_nan=False)], ...],
    Field(min_length=1, max_length=10),
    AfterValidator(lambda values: tuple(sorted(set(values)))),
]


class RegionSettings(ReadSettings):
    """How to forecast and score a region, and how to read the files that cannot say it themselves."""

    model: Annotated[str, AfterValidator(_model_name)] | None = Field(
        None,
        description="NAME for NAME.safetensors in the workers' weights folder, or shipped, persistence or "
        "extrapolation. Unless set, each worker's own.",
    )
    step_seconds: int | None = Field(
        None, ge=MIN_STEP, le=MAX_STEP, description="Time between scans. Learned from the feed unless set."
    )
    leads: int = Field(10, ge=1, le=MAX_LEADS, description="How many steps ahead to forecast.")
    members: int = Field(20, ge=1, le=MAX_MEMBERS, description="The size of the ensemble.")
    zr: Annotated[Relation, BeforeValidator(_by_name, json_schema_input_type=Relation | str)] = Field(
        Relation.model_validate(MARSHALL_PALMER),
        description=f"For reflectivity input: a relation, or one of {', '.join(RELATIONS)}.",
    )
    rain_factor: float = Field(
        1,
        ge=0.1,
        le=10,
        description="A fixed factor on the radar's rain, past and forecast. Gauges adjust what it leaves.",
    )
    thresholds_mm_h: Thresholds = Field(THRESHOLDS_MM_H, description="Rain rates for chances and scores.")
    mask: GeoJSON | None = Field(
        None, discriminator="type", description="Polygons in which the radar is never to be believed."
    )
    replay: bool = Field(False, description="The feed replays the past, so forecasts never count as stale.")
    drill: bool = Field(False, description="A replay sends its messages after all, marked as an exercise.")

    @model_validator(mode="after")
    def _only_a_replay_drills(self) -> Self:
        if self.drill and not self.replay:
            raise ValueError("drill needs replay, or real warnings would be marked as an exercise")
        return self

    def relation(self) -> ZR:
        return self.zr.as_zr()
