"""What one large composite needs on its way through the whole service.

    python benchmarks/composite.py COMPOSITE.hdf

The ODIM file is sent ten times, five minutes apart and moved three pixels east each time. Then a worker
forecasts, and the whole of forecast.nc is downloaded. It needs Linux and redis-server.
"""

import argparse
import io
import re
import time
from datetime import timedelta
from pathlib import Path

import events
import h5py
import numpy as np
import psutil
from rig import START, service

from raincast.scans import HISTORY

REGION = "/v1/regions/composite"


def moved(original: bytes, step: int) -> bytes:
    when = START + timedelta(minutes=5 * step)
    with h5py.File(copy := io.BytesIO(original), "r+") as file:
        for group, prefix in (("what", ""), ("dataset1/what", "start"), ("dataset1/what", "end")):
            file[group].attrs[f"{prefix}date"] = f"{when:%Y%m%d}"
            file[group].attrs[f"{prefix}time"] = f"{when:%H%M%S}"
        data = file["dataset1/data1/data"]
        data[...] = np.roll(data[...], 3 * step, axis=1)
    return copy.getvalue()


def peak(*processes: psutil.Process) -> str:
    """The sum of their highest resident sizes."""
    states = "".join(Path(f"/proc/{process.pid}/status").read_text() for process in processes)
    return f"{sum(map(int, re.findall(r'VmHWM:.*?([0-9]+)', states))) * 1024 / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("composite", type=Path)
    original = parser.parse_args().composite.read_bytes()
    with service() as rig:
        for step in range(HISTORY):
            rig.http.post(f"{REGION}/frames", content=moved(original, step)).raise_for_status()
        with rig.worker() as worker:
            start = time.perf_counter()
            rig.drain(0.2)
            rows = [["Worker", f"{peak(worker)}; the job takes {time.perf_counter() - start:.0f} s"]]
        start = time.perf_counter()
        size = len(rig.http.get(f"{REGION}/forecast.nc").raise_for_status().content)
        rows.append(["forecast.nc", f"{size / 1e6:.0f} MB, in {time.perf_counter() - start:.0f} s"])
        decoders = set(rig.api.children(recursive=True)) - {rig.redis_process()}
        rows.append(["API", f"{peak(rig.api)}, and {peak(*decoders)} in its child processes"])
        state = rig.redis.info()
        rows.append(
            [
                "Redis",
                f"{state['used_memory'] / 1e6:.0f} MB; {state['aof_current_size'] / 1e6:.0f} MB on disk",
            ]
        )
    events.print_table(["Part", "Needs"], rows)


if __name__ == "__main__":
    main()
