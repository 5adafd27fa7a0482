import pytest
import torch

from raincast.distribution import Distribution
from raincast.forecasting import sharp
from raincast.networks.guided.distribution import ECHOES
from raincast.scans import NO_ECHO


def drawn(median_dbz, doubt_db, floor_dbz=5):
    """The sharp field of 24 leads, from logistic distributions around a (y, x) median."""
    linear = torch.full((24, *median_dbz.shape), ECHOES.unit_dbz / doubt_db)
    cells = Distribution(linear * median_dbz / ECHOES.unit_dbz, linear, torch.zeros_like(linear), ECHOES)
    return sharp.draw(cells, sharp.cuts(cells, 5, 4), floor_dbz), cells


@pytest.fixture
def storm():
    rows, cols = torch.meshgrid(torch.arange(48), torch.arange(64), indexing="ij")
    return 44 - 1.5 * torch.hypot(rows - 24.0, cols - 30.0)


def test_a_sure_forecast_is_drawn_as_it_is(storm):
    field, _ = drawn(storm, doubt_db=0.05, floor_dbz=12)
    assert (field - storm)[:, storm > 12.2].abs().max() < 0.12
    assert (field[:, storm < 11.8] == NO_ECHO).all()


def test_doubtful_heavy_rain_is_kept_but_never_above_the_90_percent_quantile(storm):
    field, cells = drawn(storm, doubt_db=4)
    assert field[-1].max() > storm.max() + 3
    assert (field <= cells.quantile_dbz(0.9)).all()


def test_the_field_weakens_outwards_as_the_chances_do(storm):
    field, _ = drawn(storm, doubt_db=4)
    assert (field[:, 24, 31:].diff() <= 0).all()
