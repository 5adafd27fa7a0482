"""How good warnings are on real storms, beside the same rules on extrapolation and on observed rain alone.

    python benchmarks/warning_skill.py FOLDER

Each event is cut to its wettest 40 scans and its wettest square of 256 km, or of 256 pixels if that is less.
That is paved with catchments of 16 km. Every scan is forecast, and judged by the service's own rules.

An onset is when the observed depth in a catchment reaches a rule's. POD is the share of onsets that had a
warning before them, and the notice is how long before. FAR is the share of warnings during which the depth
did not fall; those of an event's last hour are left out, since it may have fallen later.
"""

from collections import defaultdict
from datetime import timedelta
from itertools import product
from pathlib import Path

import events
import numpy as np
import torch
import typer
from events import Event
from numpy.lib.stride_tricks import sliding_window_view

from raincast import MARSHALL_PALMER, Nowcaster
from raincast.forecasting.depth import depth_between
from raincast.scans import HISTORY
from raincast_service.region.records import utc
from raincast_service.warnings.rules.assessment import Outlook, Rainfall
from raincast_service.warnings.rules.place_rain import PERIOD, PlaceRain
from raincast_service.warnings.rules.places import Rule
from raincast_service.warnings.rules.warning import RainWarning
from raincast_service.warnings.rules.watch import Watch

RULES = [Rule(depth_mm=mm, minutes=60, chance=0.4) for mm in (5, 10, 20)]
METHODS = "raincast", "extrapolation", "observed rain alone"
SQUARE_KM, MAX_KM, MAX_PIXELS, MAX_SCANS = 16, 256, 256, 40
MEMBERS = 20
LAST_HOUR = timedelta(hours=1)


def wettest(values: np.ndarray, length: int) -> slice:
    length = min(length, len(values))
    start = int(sliding_window_view(values, length).sum(1).argmax())
    return slice(start, start + length)


def cut(event: Event, side: int) -> Event:
    rate = np.nan_to_num(MARSHALL_PALMER.rain_rate(event.dbz))
    times = wettest(rate.sum((1, 2)), MAX_SCANS)
    total, size = rate[times].sum(0), side * min(MAX_KM // SQUARE_KM, MAX_PIXELS // side)
    rows = wettest(total.sum(1), size)
    return event._replace(dbz=event.dbz[times, rows, wettest(total[rows].sum(0), size)])


def squares(fields: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """From (..., y, x): each square's mean where it is known, and that share, as (square, ...)."""

    def mean(values: np.ndarray) -> np.ndarray:
        *others, height, width = values.shape
        rows = values.reshape(*others, height // side, side, width).sum(-2, np.float32)
        return np.moveaxis(rows.reshape(*others, -1, side).sum(-1, np.float64), -1, 0) / side**2

    share = mean(~np.isnan(fields))
    return mean(np.fmax(fields, 0)) / np.where(share > 0, share, 1), share


def replay(
    event: Event, side: int, models: list[Nowcaster], screened: list[int]
) -> dict[str, list[RainWarning]]:
    """Each method's warnings. `screened` counts the times a rule was met, and those that the screen hid."""
    step, scale = round(event.step_minutes * 60), {"pixel_km": event.pixel_km}
    pairs = zip(event.dbz, event.dbz[1:], strict=False)
    fallen = np.stack([depth_between(*pair, minutes=event.step_minutes, **scale) for pair in pairs])
    past_mm, past_covered = squares(fallen, side)
    periods = np.array([(number * step, (number + 1) * step, False) for number in range(len(fallen))], PERIOD)
    past = PlaceRain(
        [str(square) for square in range(len(past_mm))], periods, past_mm * 3600 / step, past_covered
    )
    watches = {method: Watch(region=method) for method in METHODS}
    ended: dict[str, list[RainWarning]] = defaultdict(list)
    for now in range(2, len(event.dbz)):
        scans, time = event.dbz[max(now + 1 - HISTORY, 0) : now + 1], now * step
        covered = squares(scans[-1], side)[1]
        for method, model in zip(METHODS, (*models, None), strict=True):
            if model:
                forecast = model.forecast(scans, step_minutes=event.step_minutes, **scale)
                totals, known = squares(forecast.accumulation(), side)
                members = squares(
                    forecast.member_depths(MEMBERS if model is models[0] else 1, seed=now), side
                )[0]
            else:
                totals, known = np.zeros((len(covered), 1)), np.ones((len(covered), 1))
                members = totals[:, None]
            outlook = Outlook(step, totals[:, -1], known[:, (known.shape[1] - 1) // 2], known[:, -1])
            rain = Rainfall(
                time, past.during(periods["end"] <= time), covered, outlook, time - step + 1, began=0
            )
            warned, findings = {(one.place, one.rule) for one in watches[method].warnings}, defaultdict(dict)
            for (square, depths), rule in product(enumerate(members), RULES):
                is_warned = (str(square), rule) in warned
                quick = rain.shortcut(square, rule, MEMBERS, warned=is_warned)
                found = findings[str(square)][rule] = quick or rain.assess(
                    square, rule, depths, warned=is_warned
                )
                if method == METHODS[0]:
                    screened[0] += found.met
                    if quick and not quick.met and depths.any():
                        screened[1] += rain.assess(square, rule, depths, warned=is_warned).met
            changes = watches[method].note_fallen(time, findings) + watches[method].review(time, findings)
            ended[method] += [warning for _, warning in changes if warning.ended_at]
    return {method: ended[method] + watches[method].warnings for method in METHODS}


def notice(onset: RainWarning, warnings: list[RainWarning]) -> float:
    """Minutes for which a warning had been in force at the onset."""
    for one in warnings:
        if one.place == onset.place and one.since < onset.since <= (one.ended_at or onset.since):
            return (onset.since - one.since).total_seconds() / 60
    return 0


def main(folder: Path) -> None:
    torch.set_num_threads(1)
    models, screened = [Nowcaster.load(), Nowcaster.load("extrapolation")], [0, 0]
    notices, verdicts = defaultdict(list), defaultdict(list)
    for event in map(events.read, sorted(folder.glob("*.nc"))):
        event = cut(event, side := round(SQUARE_KM / event.pixel_km))
        found, end = (
            replay(event, side, models, screened),
            utc((len(event.dbz) - 1) * event.step_minutes * 60),
        )
        for rule in RULES:
            onsets = [one for one in found[METHODS[-1]] if one.rule == rule]
            for method in METHODS:
                warnings = [one for one in found[method] if one.rule == rule]
                notices[rule, method] += [notice(onset, warnings) for onset in onsets]
                verdicts[rule, method] += [
                    not one.reached_at for one in warnings if one.since <= end - LAST_HOUR
                ]

    def row(rule: Rule, method: str) -> list[str]:
        minutes, false = np.array(notices[rule, method]), verdicts[rule, method]
        shares = (minutes > 0, minutes >= 20, false)
        median = np.median(minutes[minutes > 0]) if minutes.any() else 0
        figures = [f"{np.mean(share):.2f}" if len(share) else "-" for share in shares]
        return [
            f"{rule.depth_mm:g} mm",
            method,
            str(len(minutes)),
            str(len(false)),
            *figures,
            f"{median:.0f}",
        ]

    heads = [
        "In 60 min",
        "Method",
        "Onsets",
        "Warnings",
        "POD",
        "POD, 20 min ahead",
        "FAR",
        "Median notice, min",
    ]
    events.print_table(heads, (row(rule, method) for rule in RULES for method in METHODS))
    print(f"A rule was met {screened[0]} times. Screening by expected depth hid {screened[1]} more.")


if __name__ == "__main__":
    typer.run(main)
