import numpy as np
import pytest

from raincast.scans import missing_scans


@pytest.mark.parametrize(
    ("feed", "missing"),
    [
        ("WWNW", "..x."),
        ("WW0W", "..x."),
        ("WN0NW", ".xxx."),
        ("WW0", "..x"),
        ("W00", "..."),
        ("0WW", "..."),
        ("s0s", "..."),
        ("W0s", "..."),
    ],
)
def test_missing_scans(feed, missing):
    """W is widely wet, s one small shower, 0 echo-free and N unobserved."""
    shower = np.zeros((20, 30))
    shower[3, 4] = 40
    kinds = {"W": shower + 25, "s": shower, "0": shower * 0 - 32, "N": shower * np.nan}
    found = missing_scans(np.float32([kinds[kind] for kind in feed]))
    assert "".join(".x"[flag] for flag in found.tolist()) == missing
