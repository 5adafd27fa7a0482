"""Holds the shipped weights to their skill on real storms that they were not trained on."""

from itertools import islice

import numpy as np

from raincast.verification import THRESHOLDS_MM_H, Truth
from raincast_service.ingest import ReadSettings, read_scans

# About 1% short of what the shipped weights reach. Raise them with better weights.
MIN_CSI, MAX_BRIER = 0.404, 0.0411
CASES = {
    "arso_202607211330.nc": 10,
    "bom-brisbane_202010310000.nc": 25,
    "dpc-north_202503100530.nc": 0,
    "meteoswiss_201505151545.nc": 10,
    "mrms-case_03.nc": 0,
}


def test_skill_on_validation_storms(nowcaster, radar):
    counts, errors = [], []
    for name, start in CASES.items():
        scans = list(
            islice(read_scans((radar / "val" / name).read_bytes(), ReadSettings()), start, start + 20)
        )
        forecast = nowcaster.forecast(
            [scan.dbz for scan in scans[:10]],
            step_minutes=(scans[1].time - scans[0].time).seconds / 60,
            pixel_km=scans[0].grid.pixel_km,
        )
        truths = [Truth(scan.dbz, thresholds_mm_h=THRESHOLDS_MM_H[:4]) for scan in scans[10:]]
        counts.append([truth.count(dbz)[:, :3] for truth, dbz in zip(truths, forecast.dbz, strict=True)])
        chances = zip(truths, forecast.probability(THRESHOLDS_MM_H[1]), strict=True)
        errors += [truth.squared_error(chance, 1) / truth.observed_pixels for truth, chance in chances]

    hits, misses, false_alarms = np.moveaxis(counts, -1, 0)
    assert (hits / (hits + misses + false_alarms)).mean() >= MIN_CSI
    assert np.mean(errors) <= MAX_BRIER
    assert 0.8 < (hits + false_alarms).sum() / (hits + misses).sum() < 1.25
