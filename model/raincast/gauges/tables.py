"""Reading gauges' readings from CSV, as loggers and spreadsheets save it, and from lists of records."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import islice

from raincast.gauges.readings import BadReadings, Readings

COLUMNS = ("id", "lat", "lon", "time", "minutes", "depth_mm")
MAX_ROWS = 2_000_000
MAX_ID_LENGTH = 100
MAX_MINUTES = 25 * 60  # the day on which the clocks go back
MAX_DEPTH_MM = 1e6  # A depth that is merely absurd is for the checks, which reject only its gauge.
MAX_TITLE_LINES = 50
NO_VALUE = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}

Row = tuple[int, Sequence[object]]  # its number, and its values in the order of COLUMNS


def read_csv(data: bytes | str) -> Readings:
    """The readings of a file. `BadReadings` counts rows as a spreadsheet does, with the header."""
    text = data if isinstance(data, str) else _decode(data)
    return _read(_csv_rows(text.removeprefix("\ufeff")))


def read_records(records: Iterable[Mapping[str, object]]) -> Readings:
    """The readings of a list such as JSON gives. `BadReadings` counts rows from 1."""
    if isinstance(records, Mapping | str | bytes) or not isinstance(records, Iterable):
        raise BadReadings(f"readings must be a list of records, each with {', '.join(COLUMNS)}")
    return _read(_record_rows(records))


def _decode(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")  # what Excel saves as plain CSV


def _csv_rows(text: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline=None)
    above, delimiter = _find_header(list(islice(lines, MAX_TITLE_LINES)))
    lines.seek(0)
    reader = csv.reader(islice(lines, above, None), delimiter=delimiter, skipinitialspace=True, strict=False)
    try:
        header = next(reader, [])
        positions = _positions(tuple(header), above + 1)
        for cells in reader:
            number = above + reader.line_num
            if cells == header or not any(cell.strip() for cell in cells):
                continue
            if any(cell.strip() for cell in cells[len(header) :]):
                raise BadReadings(
                    f"row {number}: it has {len(cells)} values, and the header has {len(header)}; "
                    "decimal commas need quotes, or semicolons between the columns"
                )
            if absent := [name for name, at in zip(COLUMNS, positions, strict=True) if at >= len(cells)]:
                raise BadReadings(f"row {number}: it ends before {', '.join(absent)}")
            yield number, [cells[at] for at in positions]
    except csv.Error as error:
        raise BadReadings(f"row {above + reader.line_num}: it is not CSV ({error})") from None


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The line that names the most columns, and the delimiter with which it does."""

    def named(choice: tuple[int, str]) -> int:
        return len(set(COLUMNS) & {_name(cell) for cell in lines[choice[0]].split(choice[1])})

    choices = [(number, delimiter) for number in range(len(lines)) for delimiter in ",;\t|"]
    return max(choices, key=named, default=(0, ","))


def _record_rows(records: Iterable[Mapping[str, object]]) -> Iterator[Row]:
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise BadReadings(f"row {number}: it must be a record with {', '.join(COLUMNS)}")
        values = list(record.values())
        yield number, [values[at] for at in _positions(tuple(record), number)]


@lru_cache(maxsize=256)
def _name(heading: str) -> str:
    """'Depth (mm)' is depth_mm."""
    return "_".join(re.findall(r"[^\W_]+", str(heading).lower()))


def _positions(header: tuple[str, ...], number: int) -> list[int]:
    names = [_name(heading) for heading in header]
    if missing := [name for name in COLUMNS if name not in names]:
        raise BadReadings(
            f"row {number}: there is no column {', '.join(missing)}; readings need {', '.join(COLUMNS)}"
        )
    if twice := [name for name in COLUMNS if names.count(name) > 1]:
        raise BadReadings(f"row {number}: the column {twice[0]} is there twice")
    return [names.index(name) for name in COLUMNS]


def _read(rows: Iterable[Row]) -> Readings:
    places: dict[str, tuple[float, float]] = {}
    numbers: dict[str, int] = {}
    columns: tuple[list[float], ...] = [], [], [], []
    for count, (number, (name, lat, lon, time, minutes, depth)) in enumerate(rows):
        if count == MAX_ROWS:
            raise BadReadings(f"row {number}: the limit is {MAX_ROWS:,} rows; send the readings in parts")
        if str(depth).strip().lower() in NO_VALUE:
            continue  # The gauge measured nothing, which is not the same as no rain.
        try:
            gauge = _id(name)
            places[gauge] = _number("lat", lat, -90, 90), _number("lon", lon, -180, 360)
            reading = _time(str(time)), _minutes(minutes), _number("depth_mm", depth, 0, MAX_DEPTH_MM)
        except ValueError as error:
            raise BadReadings(f"row {number}: {error}") from None
        for column, value in zip(columns, (numbers.setdefault(gauge, len(numbers)), *reading), strict=True):
            column.append(value)
    return Readings.of(places, columns)


def _id(value: object) -> str:
    name = (
        ""
        if value is None or isinstance(value, list | dict | bool)
        else re.sub(r"\s", " ", str(value)).strip()
    )
    if not (0 < len(name) <= MAX_ID_LENGTH and name.isprintable()):
        raise ValueError(f"id is {_shown(value)}, but must be 1 to {MAX_ID_LENGTH} printable characters")
    return name


def _number(column: str, value: object, least: float, most: float) -> float:
    try:
        number = float(str(value).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise ValueError(f"{column} is {_shown(value)}, which is not a number")
    if column == "depth_mm" and number < 0:
        raise ValueError(f"depth_mm is {number:g}, which is negative; leave it empty if nothing was measured")
    if not least <= number <= most:
        raise ValueError(f"{column} is {number:g}, but must be from {least:,.0f} to {most:,.0f}")
    return number


def _minutes(value: object) -> int:
    minutes = _number("minutes", value, 1, MAX_MINUTES)
    if not minutes.is_integer():
        raise ValueError(f"minutes is {minutes:g}, but must be a whole number")
    return int(minutes)


@lru_cache(maxsize=4096)
def _time(text: str) -> int:
    try:
        time = datetime.fromisoformat(re.sub(r"\s*(UTC|GMT|Z)$", "Z", text.strip().upper()))
    except ValueError:
        raise ValueError(
            f"time is {_shown(text)}, but must be ISO 8601 with a zone, as in 2024-06-01T14:05Z"
        ) from None
    if time.utcoffset() is None:
        raise ValueError(f"time {_shown(text)} has no zone; add Z for UTC, or an offset such as +02:00")
    if not 1971 <= time.year <= 2200:
        raise ValueError(f"time is {_shown(text)}, but must be in the years 1971 to 2200")
    return round(time.timestamp())


def _shown(value: object) -> str:
    return repr(str(value)[:40])
