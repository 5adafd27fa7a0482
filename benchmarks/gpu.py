"""Time a forecast and its members on a GPU, beside one thread of the same host.

    python benchmarks/gpu.py [SIDE ...] [--weights FILE] [--device cuda]

The scans are made up: moving rain over about a third of the grid. So it needs only the library's own
dependencies. Times are the median of five runs, and include the copies to and from the device.
"""

import argparse
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from raincast import Nowcaster
from raincast.scans import HISTORY, NO_ECHO, Field

MAX_SIDE_OF_MEMBERS = 1024  # 20 members of that size fill 0.8 GB


def storm(side: int) -> Field:
    random, wider = torch.Generator().manual_seed(0), side + 3 * HISTORY
    waves = (torch.randn(1, 1, wider // km + 2, wider // km + 2, generator=random) for km in (60, 15, 4))
    large, medium, small = (F.interpolate(wave, wider, mode="bicubic")[0, 0].numpy() for wave in waves)
    dbz = 2 + 14 * large + 6 * medium + 2 * small
    scans = np.stack([dbz[age : age + side, 3 * age : 3 * age + side] for age in reversed(range(HISTORY))])
    return np.where(scans < 8, np.float32(NO_ECHO), scans)


def milliseconds(work: Callable[[], object], runs: int = 5) -> str:
    """Every product ends with a copy to the host, so the GPU has finished by then."""
    work()  # fills the caches
    return f"{1000 * statistics.median(timeit.repeat(work, number=1, repeat=runs)):,.0f}"


def row(gpu: Nowcaster, cpu: Nowcaster, side: int) -> list[str]:
    dbz = storm(side)

    def forecast(nowcaster: Nowcaster = gpu, *, checked: bool = True):
        return nowcaster.forecast(dbz, step_minutes=5, pixel_km=1, quality_control=checked)

    def with_products() -> None:
        made = forecast()
        made.probability(2), made.accumulation()

    cells = [f"{side}x{side}", milliseconds(lambda: forecast(cpu), 1), milliseconds(forecast)]
    cells += [milliseconds(lambda: forecast(checked=False)), milliseconds(with_products)]
    if side > MAX_SIDE_OF_MEMBERS:
        return [*cells, "", ""]
    on_cpu = milliseconds(lambda: forecast(cpu).members(20), 1)
    return [*cells, on_cpu, milliseconds(lambda: forecast().members(20))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sides", nargs="*", type=int, default=[256, 512, 1024, 2048])
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    torch.set_num_threads(1)
    gpu, cpu = (Nowcaster.load(args.weights, device) for device in (args.device, "cpu"))
    heads = ["Forecast, CPU", "GPU", "Without quality control", "With a chance and the accumulation"]
    print("| ms |", " | ".join([*heads, "With 20 members, CPU", "GPU"]), "|")
    for side in args.sides:
        print("|", " | ".join(row(gpu, cpu, side)), "|", flush=True)
    if gpu.device.type == "cuda":
        peak_gb = torch.cuda.max_memory_allocated() / 1e9
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, at most {peak_gb:.1f} GB")


if __name__ == "__main__":
    main()
