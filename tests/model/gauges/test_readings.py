import numpy as np
import pytest

from raincast.gauges import (
    BadReadings,
    Readings,
    clock_hours,
    pair,
    read_csv,
    read_records,
    running_depth,
    tables,
)

NOON = 1717243200  # 2024-06-01T12:00Z
HEADER = "id,lat,lon,time,minutes,depth_mm\n"
CLEAN = HEADER + "007,52.5,13.25,2024-06-01T12:00Z,5,1.5\nMühle,-3.5,10,2024-06-01T13:00Z,60,0\n"
RECORD = {"id": "a", "lat": 1, "lon": 2, "time": "2024-06-01T12:00Z", "minutes": 5, "depth_mm": 1}


def rows(readings):
    columns = readings.gauge, readings.end, readings.minutes, readings.depth_mm
    return [
        (readings.ids[gauge], readings.lat[gauge], readings.lon[gauge], *rest)
        for gauge, *rest in zip(*columns, strict=True)
    ]


def one_gauge(*readings):
    """From (minutes after noon, minutes, mm)."""
    after, minutes, depth = np.transpose(readings)
    return Readings.of({"a": (0, 0)}, [0 * after, NOON + 60 * after, minutes, depth])


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("1.5", '"1,5"'),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",note\r\n,,,,,,\r\n\r\n"),
        CLEAN.replace(HEADER, 'ID, Lat ,"LON",Time,Minutes,Depth (mm)\n'),
        CLEAN.replace("T12:00Z", " 14:00:00+02:00").replace("T13:00Z", " 13:00 UTC"),
        "Gauges, June\n\n" + CLEAN + CLEAN,
        CLEAN + "007,52.5,13.25,2024-06-01T12:05Z,5,\n",
    ],
)
def test_files_as_people_save_them_give_the_same_readings(data):
    assert rows(read_csv(data)) == [
        ("007", 52.5, 13.25, NOON, 5, 1.5),
        ("Mühle", -3.5, 10, NOON + 3600, 60, 0),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("13:00Z", "13:00", "row 3: time .* has no zone"),
        ("2024-06-01T12:00Z", "01/06/2024 12:00", "row 2: time .* ISO 8601"),
        ("1.5", "-1.5", "row 2: depth_mm .* negative"),
        ("1.5", "wet", "row 2: depth_mm .* not a number"),
        ("1.5", "inf", "row 2: depth_mm is inf"),
        ("1.5", "1,5", "row 2: it has 7 values"),
        (",60,0", "", "row 3: it ends before minutes, depth_mm"),
        (",60,", ",0,", "row 3: minutes is 0"),
        (",60,", ",2.5,", "row 3: minutes .* whole"),
        ("52.5", "95", "row 2: lat is 95"),
        ("007", "", "row 2: id"),
        ("minutes", "period", "row 1: there is no column minutes"),
        ("depth_mm", "depth_mm,LAT", "row 1: the column lat is there twice"),
        (CLEAN, "", "row 1: there is no column id"),
    ],
)
def test_an_error_names_the_row_and_the_cause(old, new, message):
    with pytest.raises(BadReadings, match=message):
        read_csv(CLEAN.replace(old, new))


def test_records_follow_the_same_rules(monkeypatch):
    assert rows(read_records([RECORD | {"id": 7, "note": []}])) == [("7", 1, 2, NOON, 5, 1)]
    with pytest.raises(BadReadings, match="row 2: there is no column lat"):
        read_records([RECORD, {"id": "b"}])
    with pytest.raises(BadReadings, match="must be a list"):
        read_records(RECORD)
    monkeypatch.setattr(tables, "MAX_ROWS", 2)
    with pytest.raises(BadReadings, match="row 3: the limit"):
        read_records([RECORD] * 3)


@pytest.mark.parametrize("seed", range(5))
def test_merging_and_storing_keep_the_last_word_on_each_period(seed):
    random, held, expected = np.random.default_rng(seed), Readings.empty(), {}
    for _ in range(10):
        batch = []
        for name, minute, depth in random.integers(0, 6, (8, 3)).tolist():
            batch.append(RECORD | {"id": name, "time": f"2024-06-01T12:0{minute}Z", "depth_mm": depth})
            expected[str(name), NOON + 60 * minute] = depth
        held = Readings.from_bytes(held.merge(read_records(batch)).to_bytes())
    assert [((row[0], row[3]), row[5]) for row in rows(held)] == sorted(expected.items())


def test_old_readings_go_but_a_silent_gauge_stays_listed():
    held = one_gauge((0, 60, 1), (60, 60, 2), (6000, 60, 3))
    held = held.merge(read_records([RECORD | {"id": "b"}]), since=NOON + 7200, until=NOON + 9000)
    assert [(row[0], row[5]) for row in rows(held)] == [("a", 2), ("b", 1)]
    assert held.without(np.array([True, False])).ids == ("b",)


def paired(readings, radar_mm):
    """With the radar's half hours after noon."""
    ends = NOON + 1800 * np.arange(1, len(radar_mm) + 1)
    radar = np.repeat(radar_mm, 2).reshape(-1, 2, 1)
    hours = pair(readings, ends - 1800, ends, radar, clock_hours(NOON, ends[-1]))
    return np.stack([hours.gauge_mm, hours.radar_mm, hours.covered])[..., 0]


@pytest.mark.parametrize(
    ("readings", "radar_mm", "expected"),
    [
        ([(180, 180, 8)], [1, 0, 0, 0, 1, 2], [[2, 0, 6], [1, 0, 3], [1, 1, 1]]),
        ([(120, 120, 8)], [0, 0, 0, 0], [[4, 4], [0, 0], [1, 1]]),
        ([(15, 15, 3)], [2, 9], [[3], [1], [0.25]]),
        ([(30, 30, 1), (60, 30, 2), (60, 60, 3)], [1, 1], [[3], [2], [1]]),
        ([(30, 30, 1), (60, 30, 5)], [2, np.nan], [[1], [2], [0.5]]),
        ([(90, 60, 5)], [1, 1], [[0], [0], [0]]),
    ],
    ids=["as the radar's rain", "evenly", "part", "overlap", "unobserved", "ahead of the radar"],
)
def test_a_reading_meets_the_radar_of_its_own_period(readings, radar_mm, expected):
    assert paired(one_gauge(*readings), radar_mm) == pytest.approx(np.array(expected), abs=1e-3)


def test_a_running_depth_averages_overlaps_and_skips_gaps_and_nonsense():
    readings = one_gauge((60, 60, 8), (60, 30, 6), (75, 15, 1), (90, 15, 9999), (150, 30, 2))
    times, depths_mm = running_depth(readings, 0)
    assert ((times - NOON) / 60).tolist() == [0, 30, 60, 75, 90, 120, 150]
    assert depths_mm == pytest.approx([0, 4, 9, 10, 10, 10, 12])
