"""What a worker measures. It goes to Redis with each heartbeat, so a worker needs no port of its own."""

from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

if TYPE_CHECKING:
    import torch

SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)

_registry = CollectorRegistry()
ProcessCollector("raincast_worker", registry=_registry)


def _timer(name: str, meaning: str) -> Histogram:
    return Histogram(f"raincast_{name}_seconds", meaning, buckets=SECONDS, registry=_registry)


INFERENCE = _timer("inference", "The model alone, for one forecast.")
DELAY = _timer("scan_to_forecast", "From accepting a region's newest scan to publishing its forecast.")
JOB = _timer("job", "A whole job, with storing and scoring.")
FAILURES = Counter("raincast_job_failures", "Attempts at a job that failed.", registry=_registry)
WARNINGS = _timer("warnings", "Assessing a region's places against one forecast.")
WARNING_FAILURES = Counter(
    "raincast_warning_failures", "Times that a region's places could not be assessed.", registry=_registry
)
ARCHIVE_FAILURES = Counter(
    "raincast_forecast_archive_failures", "Times that the archive of forecasts failed.", registry=_registry
)
_memory = Gauge("raincast_device_memory_bytes", "What PyTorch holds on a GPU.", registry=_registry)


def report(device: torch.device) -> str:
    import torch

    _memory.set(torch.cuda.memory_reserved(device) if str(device).startswith("cuda") else 0)
    return generate_latest(_registry).decode()
