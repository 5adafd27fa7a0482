import numpy as np
import pytest
import torch
from pretend_gpu import GPU, pretend_gpu
from torch.utils._python_dispatch import TorchDispatchMode

from raincast import Nowcaster
from raincast.devices import chunk_size
from raincast.motion import fields

SCALE = {"step_minutes": 5, "pixel_km": 1.0}


@pytest.fixture(scope="module")
def storm(showers):
    return showers((150, 200), np.random.default_rng(0).uniform(20, 130, (9, 2)), (1, 3))


def products(nowcaster, dbz, **scale):
    forecast = nowcaster.forecast(dbz, **SCALE | scale)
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


def test_a_driver_that_is_too_old_is_named(monkeypatch):
    """torch then counts the card, and says that CUDA is not available."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with pytest.raises(ValueError, match=r"0 usable CUDA devices.*driver 580 or later"):
        Nowcaster.load(device="cuda")


def test_the_pretended_gpu_refuses_what_a_real_one_does():
    with pretend_gpu():
        here, there = torch.ones(3), torch.ones(3).to(GPU)
        assert (there[1:] * 2).device == GPU and there.cpu().device == here.device != GPU
        with pytest.raises(RuntimeError, match="on cuda:0 and on the CPU"):
            here + there
        with pytest.raises(TypeError, match="numpy"):
            there.numpy()


@pytest.mark.parametrize(("shape", "pixel_km"), [((150, 200), 1), ((16, 16), 1), ((17, 200), 0.25)])
@pytest.mark.parametrize("model", ["shipped", "extrapolation"])
def test_the_cuda_branches_mix_no_devices(showers, model, shape, pixel_km):
    scans = showers(shape, [(8, 8), (90, 120)], (0, 1), times=3)
    expected = products(Nowcaster.load(model, "cpu", bfloat16=False), scans, pixel_km=pixel_km)
    with pretend_gpu():
        nowcaster = Nowcaster.load(model)
        assert nowcaster.device.type == "cuda"
        assert_alike(products(nowcaster, scans, pixel_km=pixel_km), expected, 1e-3)
        forecast = nowcaster.forecast(scans, leads=2, period_minutes=5, **SCALE)
        assert forecast.quantile(0.9).shape == forecast.member_depths(2).shape[1:] == (2, *shape)


@pytest.mark.parametrize("period_minutes", [0, 5])
def test_members_are_made_on_the_gpu_and_are_those_of_the_cpu(storm, period_minutes):
    def members(forecast):
        return forecast.members(3, seed=1), forecast.member_depths(3, seed=1)

    scans, options = storm.copy(), SCALE | {"leads": 3, "period_minutes": period_minutes}
    scans[..., :20] = np.nan
    expected = members(Nowcaster.load(device="cpu", bfloat16=False).forecast(scans, **options))
    with pretend_gpu() as gpu:
        forecast = Nowcaster.load().forecast(scans, **options)
        assert forecast.texture
        gpu.calls = 0
        found = members(forecast)
    assert gpu.calls > 500
    assert_alike(found, expected, 1e-3)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))


def test_chunks_follow_the_free_memory(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 3000)  # torch keeps 2000 of these for reuse
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 1000)
    for free, expected in ((38_000, 1000), (2000, 100), (0, 60)):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _, free=free: (free, 80_000))
        assert chunk_size(GPU, on_cpu=60, bytes_each=10) == expected


def test_a_gpu_takes_scattered_showers_in_one_piece_with_much_the_same_result(showers):
    scans = showers((400, 900), [(60, 60), (330, 400), (80, 800)], (1, 2), times=4)
    expected = products(Nowcaster.load(device="cpu", bfloat16=False), scans)
    with pretend_gpu():
        assert_alike(products(Nowcaster.load(), scans), expected, 0.04)


def test_a_gpu_is_given_large_grids_in_no_more_calls_than_small_ones(storm):
    calls = []
    with pretend_gpu() as gpu:
        nowcaster = Nowcaster.load()
        for scans in (storm[-2:], np.tile(storm[-2:], (1, 3, 2))):
            gpu.calls = 0
            nowcaster.forecast(np.maximum(scans, 15), **SCALE).accumulation()
            calls.append(gpu.calls)
    assert calls[1] < 1.2 * calls[0]


@pytest.mark.parametrize(
    ("device", "bfloat16"),
    [("cpu", True), *(pytest.param("cuda", halved, marks=pytest.mark.cuda) for halved in (False, True))],
)
def test_devices_and_precisions_agree(storm, device, bfloat16):
    expected = products(Nowcaster.load(device="cpu", bfloat16=False), storm)
    assert_alike(products(Nowcaster.load(device=device, bfloat16=bfloat16), storm), expected, 0.04)


class InnerSizes(TorchDispatchMode):
    """Records the inner size of every matrix product."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket.__name__ in ("matmul", "mm", "bmm"):
            self.found.add(args[0].shape[-1])
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(
    ("shape", "pixel_km"), [((16, 16), 1), ((16, 300), 2), ((300, 60), 1), ((90, 90), 0.25)]
)
def test_no_matrix_product_has_an_inner_size_of_1(nowcaster, showers, shape, pixel_km):
    """On a GPU torch gives those to Triton, which needs a C compiler."""
    with InnerSizes() as sizes:
        forecast = nowcaster.forecast(
            showers(shape, [(8, 8)], (0, 1), times=2), step_minutes=5, pixel_km=pixel_km
        )
        forecast.accumulation()
    assert min(sizes.found) > 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1), (fields.BAND + 1, 2)])
@pytest.mark.parametrize("sigma", [0.1, 2])
def test_nor_has_a_blur_or_its_gradient(shape, sigma):
    with InnerSizes() as sizes:
        fields.blur(torch.ones(2, 3, *shape, requires_grad=True), sigma).sum().backward()
    assert 1 not in sizes.found


@pytest.mark.cuda
def test_cuda_is_the_default():
    assert Nowcaster.load().device.type == "cuda"
