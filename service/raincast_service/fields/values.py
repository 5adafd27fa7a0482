"""Numbers and times as replies write them, in JSON and in CSV."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, AwareDatetime, BeforeValidator, Field

from raincast_service.region.records import utc

# Five significant digits: more would only show float32's noise, and turn 2 mm/h into 1.9999996.
Figure = Annotated[
    float | None, AfterValidator(lambda x: None if x is None or math.isnan(x) else float(f"{x:.5g}"))
]

# For replies that are typed dictionaries. NaN in them is written as null.
Number = Annotated[float | None, Field(description="0 is dry. Null is not known.")]
Time = Annotated[str, Field(description="In UTC.", json_schema_extra={"format": "date-time"})]
LeadMinutes = Annotated[float, Field(description="Since `issued_at`.")]

# By itself pydantic would take 202406011200 for a count of milliseconds.
Moment = Annotated[
    AwareDatetime, Field(ge=datetime(1970, 1, 1, tzinfo=UTC)), BeforeValidator(datetime.fromisoformat)
]


def significant(values: NDArray[np.floating]) -> NDArray[np.float64]:
    """What `Figure` does, for a whole array at once."""
    exact = values.astype(np.float64)
    scale = 10.0 ** (4 - np.floor(np.log10(np.fmax(exact, 1e-9))))
    return np.rint(exact * scale) / scale


@lru_cache(maxsize=4096)
def iso(seconds: int) -> str:
    return f"{utc(seconds):%FT%TZ}"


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
