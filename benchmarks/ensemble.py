"""Twenty members beside pysteps' STEPS ensemble: their skill, their speed, and a picture of them.

    python benchmarks/ensemble.py skill FOLDER [--side 320] [--per-event 2] [--cache DIR] [--chart OUT.png]
    python benchmarks/ensemble.py speed EVENT.nc EVENT.nc:256
    python benchmarks/ensemble.py picture EVENT.nc:256 OUT.png

STEPS takes minutes on a national grid. So skill is scored on the square that is wettest in each forecast's
newest scan, and `--cache` keeps STEPS' members for the next run. FILE:SIDE takes such a square too.
"""

import argparse
import hashlib
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import events
import matplotlib.pyplot as plt
import numpy as np
import rival
import torch
from events import Event
from matplotlib.colors import BoundaryNorm, ListedColormap
from threadpoolctl import threadpool_limits

from raincast import MARSHALL_PALMER, Nowcaster
from raincast.scans import HISTORY, Field
from raincast.scores.depths import DepthSums
from raincast_service.products.maps.picture import DRY, PALETTE, UNOBSERVED

MEMBERS, LEADS = 20, 10
MAX_MM_H = 100.0  # for members and observations alike, so that hail does not decide the scores
SIDES = (16, 64)  # of the square catchments, in pixels
WET_MM = 0.5  # a catchment is ranked if the observation or any member reaches this
CRPS = ["Rate", "Depth", *(f"Depth, {side}x{side}" for side in SIDES), "Peak rate, 16x16"]
ROUGHNESS = ["1 pixel", "4 pixels", "16 pixels", "1 step"]

Sums = dict[str, np.ndarray]


def wettest(event: Event, side: int) -> Event:
    """The square with the most rain in the newest scan that a forecast is given."""
    rows, cols = (range(0, max(size - side, 0) + 1, 32) for size in event.dbz.shape[1:])
    squares = (event.dbz[:, y : y + side, x : x + side] for y in rows for x in cols)
    return event._replace(dbz=max(squares, key=lambda dbz: np.count_nonzero(dbz[HISTORY - 1] >= 18)).copy())


def read(case: str, scans: int) -> Event:
    name, _, side = case.partition(":")
    event = events.read(Path(name), scans)
    return wettest(event, int(side)) if side else event


def cases(folder: Path, side: int, per_event: int) -> Iterator[Event]:
    """Twenty scans each: one from the middle of each equal part of an event, but no two within ten scans."""
    for event in map(events.read, sorted(folder.glob("*.nc"))):
        spare = len(event.dbz) - HISTORY - LEADS
        count = min(per_event, max(spare // HISTORY, 1))
        for start in ((2 * part + 1) * spare // (2 * count) for part in range(count)):
            yield wettest(event._replace(dbz=event.dbz[start : start + HISTORY + LEADS]), side)


def forecast(nowcaster: Nowcaster, event: Event):
    return nowcaster.forecast(event.dbz[:HISTORY], step_minutes=event.step_minutes, pixel_km=event.pixel_km)


def steps(event: Event, cache: Path | None = None) -> Field:
    past = event.dbz[:HISTORY]
    path = cache and cache / f"{hashlib.sha256(past.tobytes()).hexdigest()[:16]}.npy"
    if path and path.exists():
        return np.load(path)
    members = rival.steps(past, event.step_minutes, event.pixel_km, MEMBERS)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, members)
    return members


def compare(fields: Field) -> DepthSums:
    """Of (observation and members, ...) values."""
    fields = fields.reshape(len(fields), -1)
    return DepthSums.of(fields[0], fields[1:].mean(0), fields[1:])


def squares(field: np.ndarray, side: int, reduce) -> np.ndarray:
    """One figure for each whole square of a (..., y, x) field."""
    view = np.lib.stride_tricks.sliding_window_view(field, (side, side), (-2, -1))
    return reduce(view[..., ::side, ::side, :, :], axis=(-2, -1))


def score(members: Field, event: Event, scored: np.ndarray) -> Sums:
    """Over the `scored` pixels, and the catchments that are 90% scored. An unknown forecast counts as dry."""
    rates = np.concatenate([MARSHALL_PALMER.rain_rate(event.dbz[None, HISTORY:]), members])
    rates = np.nan_to_num(rates).clip(max=MAX_MM_H) * scored
    depths = rates.sum(1) * event.step_minutes / 60
    whole = {side: squares(scored, side, np.mean) >= 0.9 for side in SIDES}
    means = [squares(depths, side, np.mean)[:, whole[side]] for side in SIDES]
    peaks = squares(rates, 16, np.max)[..., whole[16]]

    decibels = np.where(scored, 10 * np.log10(rates[:5, LEADS // 2 :].clip(0.3)), np.nan)
    changes = [decibels[..., lag:] - decibels[..., :-lag] for lag in (1, 4, 16)] + [np.diff(decibels, axis=1)]
    roughness = np.array([np.nansum(change**2, (1, 2, 3), dtype=float) for change in changes])
    return {
        "crps": np.array([compare(fields).ensemble_errors for fields in (rates, depths, *means, peaks)]),
        "ranks": np.array([compare(mean[:, mean.max(0) >= WET_MM]).ranks for mean in means]),
        "roughness": np.stack([roughness[:, 1:].mean(1), roughness[:, 0]]),
    }


def skill(nowcaster: Nowcaster, args: argparse.Namespace) -> None:
    totals: dict[tuple[str, str], dict[str, Sums]] = defaultdict(
        lambda: defaultdict(lambda: defaultdict(int))
    )
    for seed, event in enumerate(cases(args.folder, args.side, args.per_event)):
        methods = {
            "raincast": forecast(nowcaster, event).members(MEMBERS, seed),
            "STEPS": steps(event, args.cache),
        }
        observed = ~np.isnan(event.dbz[HISTORY:]).any(0)
        shared = observed & ~np.isnan(sum(methods.values())).any((0, 1))
        for pixels, scored in (("all observed", observed), ("forecast by both", shared)):
            for method, members in methods.items():
                for name, value in score(members, event, scored).items():
                    totals[pixels, method][event.network][name] += value
    print(f"{seed + 1} forecasts\n")

    def sums(pixels: str, method: str, name: str) -> np.ndarray:
        return np.array([network[name] for network in totals[pixels, method].values()])

    def row(name: str, figures) -> list[str]:
        return [name, *(f"{figure:.3f}" for figure in figures)]

    rows = []
    for pixels in ("all observed", "forecast by both"):
        with np.errstate(invalid="ignore"):  # a network may have no catchment that both forecast
            ratios = sums(pixels, "raincast", "crps") / sums(pixels, "STEPS", "crps")
        means = np.nanmean(ratios, 0)
        rows.append(row(pixels, [*means, means.mean(), np.nanmax(np.nanmean(ratios, 1))]))
    events.print_table(["CRPS over STEPS', on pixels", *CRPS, "Mean", "Worst network"], rows)

    rows, shares = [], {}
    for method in ("raincast", "STEPS"):
        ranks = sums("all observed", method, "ranks").sum(0)
        shares[method] = ranks / ranks.sum(1, keepdims=True)
        drawn, real = sums("all observed", method, "roughness").swapaxes(0, 1)
        rows.append(row(method, [*shares[method][:, [0, -1]].sum(1), *(drawn / real).mean(0)]))
    outside = [f"Outside all members, {side}x{side}" for side in SIDES]
    events.print_table(["Method", *outside, *(f"Roughness, {lag}" for lag in ROUGHNESS)], rows)
    if args.chart:
        rank_histograms(shares, args.chart)


def rank_histograms(shares: dict[str, np.ndarray], path: Path) -> None:
    figure, axes = plt.subplots(1, len(SIDES), figsize=(10, 3.4), sharey=True, layout="constrained")
    for index, (axis, side) in enumerate(zip(axes, SIDES, strict=True)):
        for shift, (method, share) in zip((-0.2, 0.2), shares.items(), strict=True):
            axis.bar(np.arange(MEMBERS + 1) + shift, share[index], 0.4, label=method)
        axis.axhline(1 / (MEMBERS + 1), color="black", linewidth=1, linestyle="--", label="calibrated")
        axis.set(title=f"Catchments of {side}x{side} pixels", xlabel="Members below the observed depth")
        axis.set_xticks(range(0, MEMBERS + 1, 5))
    axes[0].set_ylabel("Share of wet catchments")
    axes[0].legend(frameon=False, loc="upper center")
    figure.savefig(path, dpi=100)


def speed(nowcaster: Nowcaster, args: argparse.Namespace) -> None:
    def seconds(work, *inputs) -> float:
        start = time.process_time()
        work(*inputs)
        return time.process_time() - start

    def row(event: Event) -> list[str]:
        ours = min(seconds(lambda: forecast(nowcaster, event).members(MEMBERS)) for _ in range(5))
        theirs, made = seconds(steps, event), forecast(nowcaster, event)
        tracemalloc.start()  # it sees numpy's arrays, and not torch's
        members = made.members(MEMBERS)
        extra = tracemalloc.get_traced_memory()[1] - members.nbytes
        tracemalloc.stop()
        about = [
            event.network,
            "x".join(map(str, event.dbz.shape[1:])),
            f"{(event.dbz[-1] >= 18).mean():.0%}",
        ]
        return [*about, f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.0f}x", f"{extra / 1e6:.0f}"]

    heads = ["Radar", "Grid", "Wet", "raincast, s", "STEPS, s", "Faster", "MB beyond the result"]
    events.print_table(heads, (row(read(case, HISTORY)) for case in args.cases))


def picture(nowcaster: Nowcaster, args: argparse.Namespace) -> None:
    event = read(args.case, HISTORY + LEADS)
    members, leads = forecast(nowcaster, event).members(3), [0, 2, 5, 8, 9]
    rows = {"Observed": MARSHALL_PALMER.rain_rate(event.dbz[HISTORY:])}
    rows |= {f"Member {member}": members[member] for member in (0, 2)}  # 1 would be the mirror of 0
    colours = ListedColormap([DRY, *PALETTE.values()]).with_extremes(bad=UNOBSERVED)
    levels = BoundaryNorm(list(PALETTE), colours.N, extend="both")
    figure, axes = plt.subplots(len(rows), len(leads), figsize=(13, 7.4), layout="constrained")
    for line, (name, rates) in zip(axes, rows.items(), strict=True):
        line[0].set_ylabel(name)
        for axis, lead in zip(line, leads, strict=True):
            image = axis.imshow(rates[lead], colours, levels, interpolation="nearest")
            axis.set(xticks=[], yticks=[])
    for axis, lead in zip(axes[0], leads, strict=True):
        axis.set_title(f"+{(lead + 1) * event.step_minutes:g} min")
    figure.colorbar(image, ax=axes, label="mm/h", shrink=0.6, pad=0.01)
    figure.savefig(args.out, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--weights", type=Path)
    commands = parser.add_subparsers(required=True)
    parsers = {run: commands.add_parser(run.__name__) for run in (skill, speed, picture)}
    for run, command in parsers.items():
        command.set_defaults(run=run)
    parsers[skill].add_argument("folder", type=Path)
    parsers[skill].add_argument("--side", type=int, default=320)
    parsers[skill].add_argument("--per-event", type=int, default=2)
    parsers[skill].add_argument("--cache", type=Path)
    parsers[skill].add_argument("--chart", type=Path)
    parsers[speed].add_argument("cases", nargs="+", metavar="FILE[:SIDE]")
    parsers[picture].add_argument("case", metavar="FILE[:SIDE]")
    parsers[picture].add_argument("out", type=Path)
    args = parser.parse_args()
    threadpool_limits(1)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    args.run(Nowcaster.load(args.weights, "cpu"), args)


if __name__ == "__main__":
    main()
