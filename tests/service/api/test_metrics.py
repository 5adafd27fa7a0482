"""The metrics of a live service, and the example alerts as Prometheus evaluates them."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import Service, at, iso, recount, shower, until

REPO = Path(__file__).parents[3]
RULES = REPO / "docker" / "alerts.yml"
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")

# Each alert's series, a value that fires it, and one that does not.
ALERTS = {
    "ApiDown": ('up{job="raincast"}', 0, 1),
    "RedisDown": ("raincast_redis_up", 0, 1),
    "RedisFilling": ("raincast_redis_memory_bytes", 90, 70),
    "NoWorker": ("raincast_workers", 0, 1),
    "Backlog": ("raincast_queue_oldest_seconds", 300, 5),
    "StaleForecast": ('raincast_stale{region="r"}', 1, 0),
    "JobSetAside": ('raincast_job_set_aside{region="r"}', 1, 0),
    "UnreadableRegion": ("raincast_regions_unreadable", 1, 0),
    "WebhookBacklog": ("raincast_webhook_oldest_seconds", 600, 5),
    "WarningsFailing": ("raincast_warning_failures_total", "0+1", 7),
    "ScansDisbelieved": ('raincast_scans_disbelieved{region="r",fault="frozen"}', 2, 1),
    "GaugesFading": ('raincast_adjustment_strength{region="r"}', 0.5, 1),
    "ScansRefused": ('raincast_scans_refused_total{status="415"}', "0+1", 7),
    "ArchiveFailing": ("raincast_forecast_archive_failures_total", "0+1", 7),
    "NearLimit": ("raincast_in_flight", 60, 10),
    "PoorSkill": ('raincast_csi{region="r",method="model"}', 0.3, 0.45),
}
STEADY = {
    "raincast_redis_memory_limit_bytes": 100,
    "raincast_in_flight_limit": 64,
    'raincast_csi{region="r",method="extrapolation"}': 0.5,
}


def promtool(*arguments, text=None):
    result = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True, timeout=600)
    return result.returncode, result.stdout + result.stderr


@pytest.fixture(scope="module")
def fed(needs_redis):
    with (
        tempfile.TemporaryDirectory() as folder,
        Service("--data-dir", folder, model="persistence") as service,
    ):
        region = service.region("r")
        region.feed(range(10))
        region.send(-5)
        region.post(b"junk")
        until(lambda: service.metric("scan_to_forecast_seconds_count") == 9)
        yield service


def test_counts_agree_with_the_feed(fed):
    expected = {
        "scans_accepted_total": 10,
        "scans_too_old_total": 1,
        "inference_seconds_count": 9,
        "device_memory_bytes": 0,
        "workers": 1,
        "redis_up": 1,
        "stale": 1,
        "job_set_aside": 0,
    }
    assert {name: fed.metric(name) for name in expected} == expected
    assert fed.metric("scans_refused_total", status="415") == 1
    ages = [fed.region("r").json("status")["age_seconds"], fed.metric("data_age_seconds", region="r")]
    assert ages[0] <= ages[1] <= fed.region("r").json("status")["age_seconds"]


def test_live_csi_is_that_of_half_an_hour(fed):
    pairs = [(30, shower(step), shower(step + 6)) for step in (1, 2, 3)]
    hits, misses, false_alarms, _ = recount(pairs)[0.5, 30]
    csi = fed.metric("csi", region="r", method="model", threshold_mm_h="0.5", lead_minutes="30")
    assert hits and csi == pytest.approx(hits / (hits + misses + false_alarms))


@needs_promtool
def test_the_page_is_sound_and_has_what_the_alerts_use(fed):
    reading = {"id": "g", "lat": 0.8, "lon": 10.5, "time": iso(at(9)), "minutes": 30, "depth_mm": 1}
    fed.region("r").query("gauges", [reading]).raise_for_status()
    fed.region("r").wait()
    page = fed.http.get("/metrics").text
    assert promtool("check", "metrics", text=page) == (0, "")
    assert set(re.findall(r"raincast_\w+", RULES.read_text())) <= set(re.findall(r"(?m)^raincast_\w+", page))


@needs_promtool
def test_each_alert_fires_for_its_fault_alone_and_has_advice(tmp_path):
    assert re.findall(r"alert: Raincast(\w+)", RULES.read_text()) == list(ALERTS)
    assert all(f"`Raincast{name}`" in (REPO / "docs" / "operations.md").read_text() for name in ALERTS)

    def case(fault):
        values = STEADY | {
            series: bad if name == fault else good for name, (series, bad, good) in ALERTS.items()
        }
        firing = [{"labels": f'{{alertname="Raincast{fault}"}}', "value": 1}] if fault else []
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [
                {"series": series, "values": f"{value}x130" if "+" in str(value) else f"{value}+0x130"}
                for series, value in values.items()
            ],
            "promql_expr_test": [{"expr": query, "eval_time": "125m", "exp_samples": firing}],
        }

    cases = tmp_path / "cases.yml"
    cases.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [*map(case, [None, *ALERTS])]}))
    status, output = promtool("test", "rules", cases)
    assert status == 0, output
