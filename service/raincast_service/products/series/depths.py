"""What the members say of a place's depth: its range, its chances, and their own series."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema

from raincast_service.fields.values import Number, significant
from raincast_service.tiles.derived import HIGH, LOW

MAX_DEPTHS = 10
MIN_CHANCE = 0.01  # where a trace is expected, though no member has any


def _split(value: str | Iterable[str]) -> list[str]:
    return [part for text in ([value] if isinstance(value, str) else value) for part in text.split(",")]


class DepthParams(BaseModel):
    depths_mm: Annotated[
        tuple[Annotated[float, Field(ge=0.001, le=10_000, allow_inf_nan=False)], ...],
        Field(max_length=MAX_DEPTHS, fail_fast=True),
        BeforeValidator(_split),
        WithJsonSchema({"type": "string"}),
    ] = Field(
        default_factory=tuple,
        description=f"Up to {MAX_DEPTHS} depths, as in 5,20. Adds each lead's `accumulation_probability`.",
    )
    members: bool = Field(False, description="Adds each lead's `members_mm`.")

    @property
    def needs_members(self) -> bool:
        """Whether the reply takes more from them than `Accumulations.ranges`."""
        return bool(self.members or self.depths_mm)


class Asked(TypedDict):
    accumulation_probability: NotRequired[
        Annotated[
            list[float | None],
            Field(description="With `depths_mm`: the chance of at least each of them since `issued_at`."),
        ]
    ]
    members_mm: NotRequired[
        Annotated[list[float | None], Field(description="With `members`: each member's own `depth_mm`.")]
    ]


class Depths(Asked):
    depth_mm: Annotated[
        Number, Field(description="Expected since the lead before, or for the first since `issued_at`.")
    ]
    accumulation_mm: Annotated[
        Number, Field(description="Expected since `issued_at`: the sum of `depth_mm`.")
    ]
    accumulation_p10_mm: Annotated[Number, Field(description="The members' 10% quantile of that sum.")]
    accumulation_p90_mm: Annotated[Number, Field(description="The members' 90% quantile of that sum.")]
    rain_by_then: Annotated[Number, Field(description="The chance that any has fallen since `issued_at`.")]


class Accumulations:
    """The members' depths since the issue time.

    Each step is rounded before anything is made from it, so that a reply's figures follow from its members.
    """

    def __init__(self, depths: NDArray[np.floating], units_per_mm: int) -> None:
        """From (place, lead, member) mm in each step."""
        self._units_per_mm = units_per_mm
        self._totals = np.rint(depths * units_per_mm, order="C")
        for lead in range(1, depths.shape[1]):
            self._totals[:, lead] += self._totals[:, lead - 1]

    def ranges(self) -> NDArray[np.floating]:
        """(place, lead, 3): the 10% and 90% quantiles in mm, and the share of members that have any rain."""
        ordered = np.sort(self._totals)
        count = ordered.shape[-1]
        figures = []
        for share in (LOW, HIGH):  # np.quantile gives the same, and takes ten times as long
            below, weight = divmod(share * (count - 1), 1)
            near, far = ordered[..., int(below)], ordered[..., min(int(below) + 1, count - 1)]
            figures.append(np.rint(near + (far - near) * weight) / self._units_per_mm)
        return np.stack([*figures, self._share_with(1)], axis=-1)

    def asked(self, params: DepthParams, leads: Sequence[int]) -> list[list[Any]]:
        """The `Asked` of each place, at some leads."""
        columns = {}
        if params.depths_mm:
            # The allowance keeps a member that is exactly on a depth from falling short of it.
            shares = [self._share_with(mm * self._units_per_mm - 1e-3) for mm in params.depths_mm]
            columns["accumulation_probability"] = significant(np.stack(shares, axis=-1)[:, leads]).tolist()
        if params.members:
            steps = np.diff(self._totals[:, leads].astype(np.float64), axis=1, prepend=0)
            columns["members_mm"] = (steps / self._units_per_mm).tolist()
        if not columns:
            return [[{}] * len(leads)] * len(self._totals)
        return [
            [{name: column[place][n] for name, column in columns.items()} for n in range(len(leads))]
            for place in range(len(self._totals))
        ]

    def _share_with(self, units: float) -> NDArray[np.floating]:
        reached = np.count_nonzero(self._totals >= units, axis=-1)
        return (reached + self._totals[..., 0] * 0) / self._totals.shape[-1]  # keeps the NaN


class DepthColumns:
    """The same in CSV, where each item of a list has a column."""

    def __init__(self, params: DepthParams, members: int) -> None:
        self._lists = {
            "accumulation_probability": [f"accumulation_probability_{mm:.10g}" for mm in params.depths_mm],
            "members_mm": [f"member_{member}_mm" for member in range(members if params.members else 0)],
        }
        self.names = ["depth_mm", "accumulation_p10_mm", "accumulation_p90_mm", "rain_by_then"]
        self.names += [name for names in self._lists.values() for name in names]

    def cells(self, lead: Any) -> dict[str, Any]:
        cells = dict(lead)
        for field, names in self._lists.items():
            cells.update(zip(names, lead.get(field, ()), strict=True))
        return cells
