"""Sorts scans into feeds: what one radar system would have sent to one region."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from raincast_service.datasets.cache import CachedScan
from raincast_service.ingest.beam import VOLUME_SECONDS, is_outranked


def gather[S: CachedScan](files: Iterable[Sequence[S]]) -> list[list[S]]:
    """Each feed's scans, oldest first. A scan that is in several files is there once.

    Files that show different weather at one time on one grid, such as numbered cases or two radars with no
    place on the map, are different feeds. So are the whole folders that hold them.
    """
    kept = _lowest_sweeps([each for each in files if each])
    leaves = [(each[0].source.absolute().parts, {scan.time: scan for scan in each}) for each in kept]
    leaves.sort(key=lambda leaf: leaf[0])
    return [[scans[time] for time in sorted(scans)] for scans in _under(leaves, 0)]


def _lowest_sweeps[S: CachedScan](files: list[Sequence[S]]) -> list[Sequence[S]]:
    """Without the higher sweeps of volumes that came in several files."""
    radars: dict[tuple[object, int], list[S]] = {}  # by grid, and by period of the clock
    for scan in (each[0] for each in files if each[0].beam):
        for near in (-1, 0, 1):
            radars.setdefault((scan.feed, scan.time // VOLUME_SECONDS + near), []).append(scan)

    def is_higher(scan: S) -> bool:
        return is_outranked(scan.beam, scan.time, radars.get((scan.feed, scan.time // VOLUME_SECONDS), ()))

    return [each for each in files if not is_higher(each[0])]


def _fit[S: CachedScan](ours: dict[int, S], theirs: dict[int, S]) -> bool:
    """Whether two sets of scans, by time, can be of one feed."""
    first, second = (next(iter(scans.values())).feed for scans in (ours, theirs))
    return not first.misfit(second) and all(
        ours.get(time, scan).digest == scan.digest for time, scan in theirs.items()
    )


def _under[S: CachedScan](
    leaves: list[tuple[tuple[str, ...], dict[int, S]]], depth: int
) -> list[dict[int, S]]:
    """The feeds of files whose paths share their first `depth` parts."""
    feeds: list[dict[int, S]] = []
    for name, group in groupby(leaves, lambda leaf: leaf[0][depth : depth + 1]):
        for scans in _under(list(group), depth + 1) if name else [scans for _, scans in group]:
            if feed := next((feed for feed in feeds if _fit(feed, scans)), None):
                feed.update(scans)
            else:
                feeds.append(scans)
    return feeds
