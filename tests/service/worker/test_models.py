"""Regions that choose their model."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from harness import Service, at, netcdf, recount, refusal, run, shower, until
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from xarray import load_dataset

from raincast import Nowcaster
from raincast.networks.weights import shipped
from raincast_service.forecasting.loaded import Models
from raincast_service.settings import Settings


def write_weights(path, nudge):
    """The shipped weights, a little changed. Returns their identity."""
    with safe_open(shipped(), "pt") as file:
        about = file.metadata()
    part = path.with_suffix(".part")
    save_file({name: value + nudge for name, value in load_file(shipped()).items()}, part, about)
    identity = Nowcaster.load(part, device="cpu").name
    part.replace(path)
    return identity


@pytest.fixture(scope="module")
def home(needs_redis):
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "weights").mkdir()
        yield Path(folder)


@pytest.fixture(scope="module")
def served(home):
    with Service("--data-dir", home, model="persistence", lease_seconds=2) as service:
        yield service


def model_of(region):
    reply = region.get("forecast")
    return reply.is_success and reply.json()["model"]


def test_a_region_changes_its_model_and_the_counts_stay_apart(served):
    region, other = served.region("changing"), served.region("unchanged")
    for each in (region, other):
        each.feed(range(3))
    before = region.json("forecast")
    region.put(model="extrapolation")
    region.wait()
    assert (before["model"], model_of(region), model_of(other)) == (
        "persistence",
        "extrapolation",
        "persistence",
    )
    assert region.json("forecast")["id"] != before["id"]

    region.send(3)
    assert region.json("scores")["models"] == ["extrapolation", "persistence"]
    assert {(row["lead_minutes"], row["forecasts"]) for row in region.json("scores")["scores"]} == {(5, 1)}
    assert region.counts()[2, 5][0] > region.counts("persistence")[2, 5][0]
    first = recount([(5, shower(1), shower(2)), (10, shower(1), shower(3))])
    assert region.counts(model="persistence") == first

    region.put(model="shipped")
    region.wait()
    assert model_of(region) == region.dataset().model == Nowcaster.load(device="cpu").name


def test_a_file_that_comes_late_is_damaged_and_is_replaced_needs_no_restart_and_no_scan(served, home):
    region, path = served.region("coast"), home / "weights" / "coast-v1.2.safetensors"
    assert region.put(model=path.name)["model"] == "coast-v1.2"
    region.feed(range(2), wait=False)
    until(lambda: not region.json("status")["pending"])
    assert "there is no model 'coast-v1.2'" in refusal(region.get("forecast"), 404)
    assert served.metric("job_set_aside", region="coast") == 1
    served.region("sound").feed(range(2))

    first = write_weights(path, 1e-4)
    until(lambda: model_of(region) == first)
    region.wait()

    path.write_bytes(path.read_bytes()[:5000])
    failure = until(lambda: region.json("status")["failure"])
    assert f"cannot read weights from {path.name}" in failure and str(home) not in failure
    region.send(2, wait=False)
    until(lambda: region.counts())  # what the first model forecast is still scored

    second = write_weights(path, 2e-4)
    until(lambda: model_of(region) == second != first)
    region.wait()


@pytest.mark.parametrize("name", ["../weights/a", "/etc/a.safetensors", "a/b", "..", "", "a\n", "a" * 65])
def test_a_model_is_a_name_and_never_a_path(served, name):
    assert "not a path" in refusal(served.http.put("/v1/regions/paths", json={"model": name}), 422)


def test_only_the_models_used_last_stay_loaded(tmp_path):
    for name in "abc":
        shutil.copy(shipped(), tmp_path / f"{name}.safetensors")
    models = Models(Nowcaster.load("persistence", device="cpu"), Settings(weights_dir=tmp_path, max_models=2))
    a, b, again, _ = map(models.get, "abac")
    assert again is a is models.get("a")
    assert models.get("b") is not b


def test_commands_take_the_setting(served, home, tmp_path):
    scans, out = tmp_path / "scans.nc", tmp_path / "out.nc"
    scans.write_bytes(netcdf([shower(0), shower(1)], [at(0), at(1)]))
    identity = write_weights(home / "weights" / "1.10.safetensors", 3e-4)
    forecast, here = ("forecast", scans, "-o", out, "--set", "model=1.10"), {"data_dir": home}

    assert run(*forecast, model="extrapolation", **here).returncode == 0
    assert load_dataset(out).model == identity
    assert run(*forecast, "--model", "persistence", **here).returncode == 0
    np.testing.assert_allclose(load_dataset(out).rain_rate[-1], shower(1), rtol=0.01)
    assert run(*forecast, weights_dir=tmp_path).stderr.startswith("raincast: there is no model '1.10'")

    assert run("send", "sent", scans, "--wait", "--set", "model=1.10", url=served.url).returncode == 0
    assert model_of(served.region("sent")) == identity
    refused = run("send", "sent", scans, "--wait", "--set", "model=typo", url=served.url)
    assert refused.returncode == 1 and "there is no model 'typo'" in refused.stderr
