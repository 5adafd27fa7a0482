"""Holds the shipped weights to their skill on real storms that they were not trained on."""

from collections import defaultdict

import numpy as np

from raincast.scans import HISTORY
from raincast.verification import THRESHOLDS_MM_H, Truth, mean_csi
from raincast_service.ingest import ReadSettings, read_scans

# Up to 2% short of what the shipped weights score on these storms. Raise them with better weights.
MIN_CSI, MAX_BRIER = 0.363, 0.038
LEADS = 10


def test_the_published_skill_on_the_validation_storms(nowcaster, radar):
    """The forecasts and the mean CSI are those of benchmarks/skill.py: every network weighs the same."""
    counts, errors = defaultdict(int), []
    for path in sorted((radar / "val").glob("*.nc")):
        scans = list(read_scans(path.read_bytes(), ReadSettings()))
        scale = {
            "step_minutes": (scans[1].time - scans[0].time).seconds / 60,
            "pixel_km": scans[0].grid.pixel_km,
        }
        spare = len(scans) - HISTORY - LEADS
        for start in np.linspace(0, spare, min(spare // HISTORY + 1, 6)).round().astype(int):
            dbz = [scan.dbz for scan in scans[start : start + HISTORY + LEADS]]
            forecast, truths = nowcaster.forecast(dbz[:HISTORY], **scale), list(map(Truth, dbz[HISTORY:]))
            counts[path.name.split("_")[0]] += np.array(list(map(Truth.count, truths, forecast.dbz)))
            chances = zip(truths, forecast.probability(THRESHOLDS_MM_H[1]), strict=True)
            errors += [truth.squared_error(chance, 1) / truth.observed_pixels for truth, chance in chances]

    assert np.mean([mean_csi(network) for network in counts.values()]) >= MIN_CSI
    assert np.mean(errors) <= MAX_BRIER
    hits, misses, false_alarms, _ = sum(counts.values()).sum((0, 1))
    assert 0.8 < (hits + false_alarms) / (hits + misses) < 1.25
