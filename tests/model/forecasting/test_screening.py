"""Forecasts use the verdict of `quality.screen`, and judge nothing themselves."""

import numpy as np
import pytest
import torch

from raincast import Nowcaster, quality
from raincast.networks.recurrent.predictor import Predictor, PredictorConfig
from raincast.scans import NO_ECHO, TooFewScans

SCALE = {"step_minutes": 5, "pixel_km": 1.0}


def test_without_quality_control_a_dry_scan_is_believed(showers):
    dbz = showers((48, 48), [(24, 24)], (0, 0), radius=12)
    dbz[-1] = NO_ECHO
    persistence = Nowcaster.load("persistence")
    assert persistence.forecast(dbz, **SCALE).dbz.max() > 40
    assert persistence.forecast(dbz, **SCALE, quality_control=False).dbz.max() == NO_ECHO


def test_a_stream_remembers_an_outage_that_began_before_its_last_ten_scans(showers):
    stream = Nowcaster.load("persistence").stream(**SCALE)
    stream.extend(showers((48, 48), [(24, 20)], (0, 1), times=3, radius=12))
    for _ in range(12):
        stream.add(np.full((48, 48), NO_ECHO))
    with pytest.raises(TooFewScans):
        stream.forecast()


@pytest.mark.parametrize("period", [-1, np.nan, np.inf])
def test_a_period_that_cannot_be_is_refused(nowcaster, period):
    with pytest.raises(ValueError, match="period_minutes"):
        nowcaster.stream(**SCALE, period_minutes=period)


@pytest.mark.parametrize("carry", [False, True])
@pytest.mark.parametrize("change", ["withdrawn", "half withdrawn", "restored"])
def test_a_changed_verdict_leaves_no_trace_in_a_recurrent_state(showers, monkeypatch, carry, change):
    torch.manual_seed(0)
    network = Predictor("predrnn", PredictorConfig(widths=(4,), dbz_range=(20, 70))).eval()
    nowcaster = Nowcaster(network, "untrained", torch.device("cpu"))
    count = 14 if carry else 8
    dbz = showers((32, 32), [(12, 8)], (0, 1), times=count)
    doubted = dbz.copy()
    doubted[-3, :, : 16 if change == "half withdrawn" else 32] = np.nan
    early, final = (doubted, dbz) if change == "restored" else (dbz, doubted)
    verdicts = iter([*(early[:end][-10:] for end in range(1, count)), final[-10:]])
    monkeypatch.setattr(quality, "screen", lambda *_, **__: next(verdicts))

    def forecast(scans, **options):
        stream = nowcaster.stream(**SCALE, carry=carry, **options)
        for scan in scans:
            stream.add(scan)
        return stream.forecast(2).dbz

    found = forecast(dbz)
    np.testing.assert_array_equal(found, forecast(final, quality_control=False))
    assert not np.array_equal(found, forecast(early, quality_control=False), equal_nan=True)
