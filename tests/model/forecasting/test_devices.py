import numpy as np
import pytest
import torch

from raincast import Nowcaster
from raincast.motion import fields

SCALE = {"step_minutes": 5, "pixel_km": 1.0}


@pytest.fixture(scope="module")
def storm(showers):
    return showers((150, 200), np.random.default_rng(0).uniform(20, 130, (9, 2)), (1, 3))


def products(nowcaster, dbz):
    forecast = nowcaster.forecast(dbz, **SCALE)
    baselines = forecast.extrapolation(), forecast.persistence()
    return forecast.rain_rate(), forecast.probability(2), forecast.accumulation(), *baselines


def assert_alike(found, expected, share):
    for ours, theirs in zip(found, expected, strict=True):
        assert np.nansum(abs(ours - theirs)) <= share * np.nansum(abs(theirs))


def test_a_device_that_is_not_there_is_a_clear_error():
    with pytest.raises(ValueError, match="CUDA devices"):
        Nowcaster.load(device=f"cuda:{torch.cuda.device_count()}")
    with pytest.raises(ValueError, match="use cpu, cuda or cuda:N"):
        Nowcaster.load(device="gpu")


def test_every_tensor_is_made_on_the_models_device(nowcaster, storm):
    """With meta as the default, a tensor made without naming the device has no values to give."""
    expected = products(nowcaster, storm)
    fields._gaussian.cache_clear()
    fields._centres.cache_clear()
    with torch.device("meta"):
        assert_alike(products(nowcaster, storm), expected, 0)


@pytest.mark.parametrize(
    ("device", "bfloat16"),
    [("cpu", True), *(pytest.param("cuda", halved, marks=pytest.mark.cuda) for halved in (False, True))],
)
def test_devices_and_precisions_agree(storm, device, bfloat16):
    expected = products(Nowcaster.load(device="cpu", bfloat16=False), storm)
    assert_alike(products(Nowcaster.load(device=device, bfloat16=bfloat16), storm), expected, 0.04)


@pytest.mark.cuda
def test_cuda_is_the_default():
    assert Nowcaster.load().device.type == "cuda"
