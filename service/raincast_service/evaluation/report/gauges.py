"""The part of a report that is about rain gauges."""

from collections.abc import Iterator, Sequence
from typing import Any

from raincast_service.evaluation.gauges import GaugeScores
from raincast_service.evaluation.report.tables import Table, figure

_SIDES = ("below", "within", "above")


def summaries(scores: Sequence[GaugeScores]) -> Iterator[Table]:
    errors = []
    for feed, report, _ in scores:
        error = report.leave_one_out
        numbers = report.summary.used, report.summary.rejected, error.gauge_hours
        errors.append([feed, *map(str, numbers), figure(error.radar_mm), figure(error.adjusted_mm)])
    ranges = [
        [feed, label, str(sum(counts)), *(f"{count / sum(counts):.0%}" for count in counts)]
        for feed, _, by_method in scores
        for label, counts in by_method.items()
        if sum(counts)
    ]
    if errors:
        header = ["Feed", "Used", "Rejected", "Wet hours", "Plain, mm", "Adjusted, mm"]
        yield Table("Error of an hour's depth, at gauges that were left out", header, [list(errors)])
    if ranges:
        header = ["Feed", "Method", "Cases", *map(str.capitalize, _SIDES)]
        yield Table("Gauges against the adjusted forecast's 10-90% range", header, [list(ranges)], names=2)


def by_gauge(scores: GaugeScores) -> Table:
    rows = [
        [one.id, one.state, one.reason or "", figure(one.gauge_mm), figure(one.radar_mm)]
        for one in scores.report.gauges
    ]
    header = ["Gauge", "State", "Reason", "Gauge, mm", "Radar, mm"]
    return Table(f"Each gauge at the end of {scores.feed}", header, [list(rows)], names=3)


def as_data(scores: GaugeScores) -> dict[str, Any]:
    ranges = [
        {"method": label, **dict(zip(_SIDES, counts, strict=True))} for label, counts in scores.ranges.items()
    ]
    return {"first_file": scores.feed, **scores.report.model_dump(mode="json"), "ranges": ranges}
