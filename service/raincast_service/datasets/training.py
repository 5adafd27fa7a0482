"""From the files that `raincast train` is given to the runs that it learns from."""

import asyncio
from pathlib import Path

from raincast.training.dataset import Dataset, Run
from raincast.training.loop import require_rain
from raincast.training.process_group import ProcessGroup
from raincast_service.datasets.cache import QuantisedScan
from raincast_service.datasets.decoding import Source
from raincast_service.datasets.feeds import gather


def load_runs(source: Source, cache: Path, group: ProcessGroup) -> list[Run]:
    """Decodes into the folder `cache`, and says what was kept and dropped."""
    console = group.console()
    cache.mkdir(parents=True, exist_ok=True)
    decoded = asyncio.run(source.decode(QuantisedScan, cache, console)) if group.local_rank == 0 else None
    group.gather(None)  # a host's other processes find the cache filled
    files, skipped = decoded or asyncio.run(source.decode(QuantisedScan, cache, console))
    for sentence in skipped:
        console.print(sentence)

    dataset, found = Dataset(), gather(files)
    for feed in found:
        dataset.add([scan.time for scan in feed], feed, feed[0].feed.grid.pixel_km)
    dataset.dropped["as copies"] += sum(map(len, files)) - sum(map(len, found))
    dropped = ", ".join(f"{count} {reason}" for reason, count in dataset.dropped.items() if count)
    console.print(
        f"Kept {sum(map(len, dataset.runs))} scans in {len(dataset.runs)} runs; "
        f"dropped {dropped or 'none'}; learned {dataset.clutter_pixels} pixels of clutter"
    )
    require_rain(dataset.runs)
    return dataset.runs
