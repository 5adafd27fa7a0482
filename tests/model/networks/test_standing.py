import pytest
import torch

from raincast.networks.guided.features import DBZ_UNIT, summarise
from raincast.networks.guided.standing import MEAN, Halves


def standing(dbz, at_once=10):
    halves = Halves(len(dbz))
    for part in dbz[None].split(at_once, 1):
        summarise(part, 4, halves)
    return halves.standing(4)


@pytest.fixture
def scans():
    """A row of 40 dBZ that stays, and a pixel of 50 dBZ that moves."""
    dbz = torch.zeros(10, 32, 48)
    dbz[:, 9] = 40
    dbz[range(10), 25, range(4, 44, 4)] = 50
    return dbz


def test_rain_that_stays_is_found_and_rain_that_passes_is_not(scans):
    cells, detail = standing(scans)
    assert cells[0, MEAN, 2] == pytest.approx(40 / DBZ_UNIT / 4)
    assert (detail[0, 0, 9] > 0.75 * 40 / DBZ_UNIT).all()
    assert not cells[0, MEAN, 3:].any() and not detail[0, 0, 16:].any()


@pytest.mark.parametrize("at_once", [1, 3, 6])
def test_scans_may_come_a_few_at_a_time(scans, at_once):
    torch.testing.assert_close(standing(scans, at_once), standing(scans))


def test_unobserved_pixels_do_not_count_as_dry(scans):
    holed = scans.clone()
    holed[[1, 8], :16], holed[:, 9, 20] = torch.nan, torch.nan
    detail = standing(holed).detail[0, 0, 9]
    assert detail[20] == 0
    torch.testing.assert_close(detail[:16], standing(scans).detail[0, 0, 9, :16])
