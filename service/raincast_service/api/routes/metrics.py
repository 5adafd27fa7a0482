"""One page for Prometheus: this process's own figures, and those that Redis holds for the whole service."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families
from redis.exceptions import RedisError

from raincast.quality import FAULTS
from raincast_service.api.common import Services, services
from raincast_service.products.status import status_of
from raincast_service.region.state import Region
from raincast_service.store.jobs import WorkerInfo, backlog, live_workers
from raincast_service.store.outbox import OUTBOX
from raincast_service.store.regions import Store
from raincast_service.warnings.replies import WarningsResponse, warnings_of
from raincast_service.warnings.store import Watches

router = APIRouter(tags=["health"])


@dataclass
class Page:
    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"raincast_{name}", meaning, value)


def of_process(shared: Services) -> Iterator[Metric]:
    yield from REGISTRY.collect()
    taken = GaugeMetricFamily("raincast_in_flight", "Requests that hold a limited place.", labels=["kind"])
    most = GaugeMetricFamily("raincast_in_flight_limit", "How many places there are.", labels=["kind"])
    for room in (shared.uploads, shared.downloads, shared.streams):
        taken.add_metric([room.name], room.taken)
        most.add_metric([room.name], room.limit)
    yield from (taken, most)


def of_workers(workers: list[WorkerInfo]) -> Iterator[Metric]:
    yield gauge("workers", "Live workers.", len(workers))
    merged: dict[str, Metric] = {}
    for worker in workers:
        labels = {"worker": worker.name, "device": worker.device, "model": worker.model}
        for metric in text_string_to_metric_families(worker.metrics):
            into = merged.setdefault(metric.name, Metric(metric.name, metric.documentation, metric.type))
            into.samples += [sample._replace(labels=sample.labels | labels) for sample in metric.samples]
    yield from merged.values()


def of_regions(regions: list[Region]) -> list[Metric]:
    def family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"raincast_{name}", meaning, labels=["region", *labels])

    age = family("data_age_seconds", "Of the newest scan, by the clock.")
    stale = family("stale", "1 if the newest forecast rests on a scan over three steps old.")
    failed = family("job_set_aside", "1 if the last job failed every attempt.")
    faults = family("scans_disbelieved", "Scans in the buffer that are not believed.", "fault")
    csi = family("csi", "Of the forecasts still held.", "method", "threshold_mm_h", "lead_minutes")
    gauges = family("gauges", "Rain gauges.", "state")
    strength = family(
        "adjustment_strength", "Of the gauges' factor: 1, fading to 0 once no readings are used."
    )
    skipped = CounterMetricFamily("raincast_issues_skipped", "Scans with no forecast.", labels=["region"])
    for region in regions:
        name, status = [region.name], status_of(region)
        if status.age_seconds is not None:
            age.add_metric(name, status.age_seconds)
        stale.add_metric(name, status.stale)
        failed.add_metric(name, status.failure is not None)
        skipped.add_metric(name, status.issues_skipped)
        if status.gauges:
            strength.add_metric(name, status.gauges.strength)
            for state in ("used", "rejected", "silent"):
                gauges.add_metric([*name, state], getattr(status.gauges, state))
        for fault in FAULTS:
            faults.add_metric([*name, fault], sum(frame.fault == fault for frame in region.buffer))
        for score in region.live_scores:
            labels = score.method, f"{score.threshold_mm_h:g}", f"{score.lead_seconds / 60:g}"
            csi.add_metric([*name, *labels], score.csi)
    return [age, stale, failed, faults, csi, gauges, strength, skipped]


def of_warnings(replies: dict[str, WarningsResponse], raised: dict[str, int]) -> list[Metric]:
    held = GaugeMetricFamily("raincast_warnings", "Warnings in force.", labels=["region", "state"])
    unknown = GaugeMetricFamily(
        "raincast_places_unknown", "Places with no warning, of which nothing can be said.", labels=["region"]
    )
    total = CounterMetricFamily("raincast_warnings_raised", "Warnings that were raised.", labels=["region"])
    for name, reply in replies.items():
        for state in ("active", "unknown"):
            held.add_metric([name, state], sum(warning.state == state for warning in reply.warnings))
        unknown.add_metric([name], len(reply.unknown))
        total.add_metric([name], raised[name])
    return [held, unknown, total]


async def of_watches(store: Store, regions: list[Region]) -> list[Metric]:
    watches, replies, raised = Watches(store), {}, {}
    watched, clock = await watches.regions(), await watches.clock()
    for region in regions:
        if region.name in watched:
            watch = await watches.watch(region.name)
            replies[region.name] = await warnings_of(watches, region, watch, clock)
            raised[region.name] = watch.raised
    waiting, oldest = await backlog(store, OUTBOX)
    return [
        *of_warnings(replies, raised),
        gauge("webhook_waiting", "Messages that the receiver has yet to take.", waiting),
        gauge("webhook_oldest_seconds", "Age of the oldest.", time.time() - oldest if waiting else 0),
    ]


async def of_store(store: Store) -> list[Metric]:
    jobs, oldest = await backlog(store)
    regions, unreadable = await store.survey()
    memory = await store.redis.info("memory")  # the in-memory store leaves most of it out
    limit = memory.get("maxmemory") or memory.get("total_system_memory", 0)
    return [
        gauge("queue_depth", "Regions that wait for a worker or have one.", jobs),
        gauge("queue_oldest_seconds", "Age of the oldest job.", time.time() - oldest if jobs else 0),
        gauge("regions_unreadable", "Regions that are damaged, or in an unknown format.", len(unreadable)),
        *of_workers(await live_workers(store)),
        *await asyncio.to_thread(of_regions, regions),
        *await of_watches(store, regions),
        gauge("redis_memory_bytes", "Memory that Redis uses.", memory.get("used_memory", 0)),
        gauge("redis_memory_limit_bytes", "Its maxmemory, or else its host's memory.", limit),
    ]


@router.get("/metrics", response_class=Response)
async def get_metrics(request: Request) -> Response:
    """For Prometheus. It has the workers' figures too, and still answers while Redis is away."""
    shared, stored = services(request), []
    with suppress(RedisError):
        stored = await of_store(shared.store)
    page = Page([*of_process(shared), gauge("redis_up", "1 if Redis answers.", bool(stored)), *stored])
    return Response(await asyncio.to_thread(generate_latest, page), media_type=CONTENT_TYPE_LATEST)
