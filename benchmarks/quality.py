"""How much of a folder of events quality control does not believe.

python benchmarks/quality.py FOLDER
"""

import sys
from collections import Counter
from pathlib import Path

import events
import numpy as np

from raincast import quality


def main(folder: Path) -> None:
    rows, shares, scans = [], Counter(), 0
    for path in sorted(folder.glob("*.nc")):
        event = events.read(path)
        shape, side = event.dbz.shape[1:], quality.block_pixels(event.dbz.shape[1:], event.pixel_km)
        screening = quality.Screening(shape, event.pixel_km)
        for index, scan in enumerate(event.dbz):
            screening.add(scan, index * event.step_minutes)
        found = {fault: [] for fault in quality.FAULTS}
        for scan, verdict, repairs in zip(event.dbz, screening.verdicts, screening.repairs, strict=True):
            seen = ~np.isnan(scan)
            for fault, blocks in verdict.faults.items() if seen.any() else ():
                found[fault].append(quality.to_pixels(blocks, side, shape)[seen].mean())
            if repairs:
                found["clutter"].append(len(repairs.pixels) / seen.sum())
        scans += len(event.dbz)
        for fault, some in found.items():
            if some:
                shares[fault] += sum(some)
                rows.append([path.name, fault, f"{len(some)} of {len(event.dbz)}", f"{np.mean(some):.3%}"])
    events.print_table(["File", "Fault", "Scans", "Mean share of their observed pixels"], rows)
    print(f"Of {scans} scans:", ", ".join(f"{fault} {share / scans:.4%}" for fault, share in shares.items()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
