import numpy as np
import pytest
import torch
import torch.nn.functional as F

from raincast.coarse import Coarse, depth


@pytest.mark.parametrize("spacing", [1, 1.25, 2.5, 4, 7])
def test_any_window_is_that_of_torchs_interpolation(spacing):
    random = np.random.default_rng(0)
    samples = random.random((1, 16, 24), np.float32)
    smooth, blocks = (
        F.interpolate(torch.from_numpy(samples)[None], scale_factor=spacing, mode=mode)[0, 0].numpy()
        for mode in ("bilinear", "nearest-exact")
    )
    field = Coarse.of(samples, spacing, smooth.shape)
    for _ in range(30):
        window = tuple(slice(*np.sort(random.choice(side + 1, 2, replace=False))) for side in smooth.shape)
        np.testing.assert_allclose(field.cut(*window).smooth(0), smooth[window], atol=1e-5)
        if spacing % 1 == 0:
            np.testing.assert_array_equal(field.cut(*window).blocks(0), blocks[window])


def test_a_depth_adds_up_the_stretches_for_as_long_as_it_is_known():
    known = Coarse.of(np.float32([[[4, 2]]]), 2, (2, 4))
    first = Coarse.of(np.float32([[[1, 2, 3, 4], [0, 0, 0, 0]]]), 1, (2, 4))
    rest = Coarse.of(np.float32([[[10, 10]], [[20, 20]], [[30, 30]]]), 2, (2, 4))
    north = [depth([known, first, rest], lead)[0] for lead in range(4)]
    expected = [[1, 2, 3, 4], [11, 12, 13, 14], [21, 22, np.nan, np.nan], [31, 32, np.nan, np.nan]]
    np.testing.assert_array_equal(north, expected)
