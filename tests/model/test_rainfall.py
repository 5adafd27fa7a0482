import subprocess
import sys

import numpy as np
import pytest

from raincast import MARSHALL_PALMER, RELATIONS, ZR
from raincast.rainfall import AS_SENT
from raincast.scans import NO_ECHO


@pytest.mark.parametrize(
    ("name", "mm_h"),
    [
        ("marshall-palmer", [0.648, 2.734, 11.531, 74.878]),
        ("wsr-88d", [0.456, 2.363, 12.240, 103.835]),
        ("tropical", [0.466, 3.175, 21.630, 262.049]),
        ("hko", [1.410, 6.168, 26.988, 183.866]),
        ("dwd", [0.516, 2.611, 13.212, 108.755]),
        ("fmi", [0.592, 2.667, 12.010, 84.960]),
        ("meteoswiss", [0.464, 2.155, 10.005, 73.600]),
    ],
)
def test_named_relations_give_their_known_rates(name, mm_h):
    assert RELATIONS[name].rain_rate([20, 30, 40, 53]) == pytest.approx(mm_h, abs=1e-3)


def test_floor_cap_and_unobserved():
    dry, weakest, capped, hail, unseen = MARSHALL_PALMER.rain_rate([4.9, 5, 55, 70, np.nan])
    assert dry == 0 < weakest
    assert hail == capped == pytest.approx(99.852, abs=1e-3)
    assert np.isnan(unseen)
    assert not MARSHALL_PALMER.reaches(np.float32([70]), 100).any()


def test_rates_come_back_as_sent():
    rates = np.float32([0, 0.001, 0.05, 2, 148.1, 1205.22])
    assert AS_SENT.rain_rate(AS_SENT.dbz(rates)) == pytest.approx(rates, rel=1e-5)
    assert AS_SENT.dbz(0) == NO_ECHO


def test_a_rate_on_a_threshold_reaches_it_and_one_just_below_does_not():
    thresholds = [0.5, 2, 5, 10, 30, *np.random.default_rng(0).uniform(0.1, 200, 2000).round(2)]
    for mm_h in thresholds:
        assert AS_SENT.reaches(AS_SENT.dbz([mm_h, mm_h * 0.9999]), mm_h).tolist() == [True, False]


@pytest.mark.parametrize("bad", [{"a": 0}, {"b": -1}, {"a": np.nan}, {"floor_dbz": 60}, {"floor_dbz": -40}])
def test_impossible_relations_are_refused(bad):
    with pytest.raises(ValueError, match=r"positive|floor"):
        ZR(**bad)


def test_importing_the_library_leaves_torch_alone():
    code = "import sys, raincast, raincast.verification; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
