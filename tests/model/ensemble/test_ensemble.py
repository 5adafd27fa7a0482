"""The members of distributions that are made by hand, so that the right answers are known."""

import subprocess
import sys

import numpy as np
import pytest

from raincast import MARSHALL_PALMER, ZR
from raincast.coarse import Coarse
from raincast.distribution import NEVER, EchoRange
from raincast.ensemble import Ensemble, Inputs, Texture, estimate_texture
from raincast.scans import NO_ECHO

ECHOES = EchoRange(32, 5, 70)
TWENTY = range(20)


class Case:
    """logit P(Z >= z) = intercept - linear * z / 32 - (z / 32)**2, up to a ceiling."""

    def __init__(self, intercept, linear=4, ceiling=70, scan=NO_ECHO, velocity=(0, 0), **settings):
        leads, *shape = intercept.shape
        ones = np.ones((1, *shape), np.float32)
        self.whole = slice(0, shape[0]), slice(0, shape[1])
        self.scan = ones[0] * np.float32(scan)
        self.distributions = [
            [Coarse.of(part, 1, shape) for part in (ones * lead, np.r_[ones * linear, ones], ones * ceiling)]
            for lead in intercept.astype(np.float32)
        ]
        flow = (
            np.zeros((2, -(-shape[0] // 8), -(-shape[1] // 8))) + np.array(np.transpose(velocity), ndmin=3).T
        )
        defaults = {"texture": Texture(), "zr": MARSHALL_PALMER, "step_minutes": 6, "pixel_km": 1}
        self.ensemble = Ensemble(
            shape=tuple(shape), flow=flow.astype("f4") / 4, cell=4, leads=leads, **defaults | settings
        )

    def inputs(self, window):
        return Inputs.cut(self.distributions, ECHOES, self.scan, window)

    def rates(self, members=TWENTY):
        return self.ensemble.rates(self.inputs(self.whole), self.whole, members)

    def depths(self, members=TWENTY):
        return self.ensemble.depths(self.inputs(self.whole), self.whole, members)


def dbz(rates):
    return MARSHALL_PALMER.dbz(rates)


def correlation(one, other):
    return np.corrcoef(one.ravel(), other.ravel())[0, 1]


@pytest.mark.parametrize("texture", [Texture(), Texture(-3, -1), Texture(2, 1, 2.5, 0.7)], ids=str)
def test_every_place_in_a_block_has_the_distributions_chances(texture):
    fields = dbz(Case(np.full((3, 96, 96), 3), texture=texture, velocity=(2.5, -1)).rates(range(200)))
    for level in (10, 25, 40, 48):
        chance = 1 / (1 + np.exp(4 * level / 32 + (level / 32) ** 2 - 3))
        shares = (fields >= level).reshape(200, 3, 24, 4, 24, 4).mean((0, 2, 4))
        assert shares == pytest.approx(chance, abs=min(0.01, 0.2 * chance))


def test_twenty_members_give_a_chance_better_than_independent_draws_would():
    share = (dbz(Case(np.full((2, 128, 128), 3), late=5).rates()) >= 32).mean(0)
    chance = 1 / (1 + np.exp(2))
    assert share.std() < 0.85 * np.sqrt(chance * (1 - chance) / 20)


@pytest.mark.parametrize("zr", [MARSHALL_PALMER, ZR(300, 1.4, floor_dbz=15, cap_dbz=40)], ids=str)
@pytest.mark.parametrize("ceiling", [3, 35, 70])
def test_a_pair_of_members_are_opposite_quantiles_within_every_bound(zr, ceiling):
    case = Case(np.full((1, 64, 64), 3), ceiling=ceiling, zr=zr)
    distribution = case.inputs(case.whole).distribution
    # The same noise under a distribution that is never dry nor capped tells each pixel's log-odds.
    level = dbz(Case(np.full((1, 64, 64), 60), linear=60).rates(range(1))[0]) / 32
    logit = 60 * level + level**2 - 60
    expected = zr.rain_rate(distribution.dbz_at(np.stack([logit, -logit])))
    assert np.isclose(case.rates(range(2)), expected, rtol=1e-3).mean() > 0.999


@pytest.fixture(scope="module")
def patchy():
    """Wet, dry and unknown parts under an uneven flow, on a grid that no block or piece divides."""
    random = np.random.default_rng(0)
    intercept = random.normal(3, 1, (3, 141, 150))
    intercept[:, 50:90, 33:71] = NEVER
    intercept[1:, :11, 101:] = np.nan
    scan = np.where(random.random((141, 150)) < 0.1, np.nan, 30)
    return Case(intercept, scan=scan, velocity=random.normal(3, 2, (2, 18, 19)), texture=Texture(1, 0, 2, 1))


def test_members_are_dry_where_nothing_can_fall_and_unknown_where_the_forecast_is(patchy):
    unknown = np.isnan(patchy.inputs(patchy.whole).distribution.intercept)
    for fields in (patchy.rates(), patchy.depths()):
        assert fields.dtype == np.float32
        assert (np.isnan(fields) == unknown).all()
        assert not fields[:, 1:, 62:78, 45:59].any()
    assert not patchy.rates()[..., 50:90, 33:71].any()


@pytest.mark.parametrize("product", ["rates", "depths"])
def test_any_piece_is_exactly_that_piece_of_the_whole(patchy, product):
    whole, make = getattr(patchy, product)(range(45)), getattr(patchy.ensemble, product)
    random = np.random.default_rng(1)
    for _ in range(25):
        (top, left), first = random.integers(0, (141, 150)), random.integers(0, 25)
        height, width, count = random.choice([1, 2, 7, 20], 3)
        window = slice(top, min(top + height, 141)), slice(left, min(left + width, 150))
        inputs, members = patchy.inputs(patchy.ensemble.around(window)), range(first, first + count)
        np.testing.assert_array_equal(make(inputs, window, members), whole[members][..., *window])
        pixels = tuple(random.integers(span.start, span.stop, 3) for span in window)
        np.testing.assert_array_equal(make(inputs, pixels, members), whole[members][..., *pixels])


def test_inputs_that_miss_the_rains_path_and_odd_members_are_refused(patchy):
    window = slice(20, 30), slice(20, 30)
    with pytest.raises(ValueError, match="is needed"):
        patchy.ensemble.depths(patchy.inputs(window), window, TWENTY)
    for members in (range(0), range(-1, 3), range(0, 8, 2)):
        with pytest.raises(ValueError, match="members must be"):
            patchy.rates(members)


def test_the_noise_travels_with_the_rain():
    fields = dbz(Case(np.full((6, 128, 128), 60), linear=60, velocity=(9, -5)).rates())
    before, after = fields[:, 4], fields[:, 5]
    moved = correlation(before[:, 5:, :-9], after[:, :-5, 9:])
    assert moved > 0.75
    assert moved > correlation(before, after) + 0.2


@pytest.mark.parametrize(("period", "late"), [(128, 0), (512, 9)])
def test_the_noise_does_not_repeat_with_its_fields(period, late):
    fields = dbz(Case(np.full((1, 8, 16384), 60), linear=60, late=late).rates(range(4)))
    assert abs(correlation(fields[..., :-period], fields[..., period:])) < 0.15


def fast_cell(**settings):
    """An all but certain cell of 32 dBZ, 6 pixels wide, that moves 24 pixels east in each 6 minutes."""
    cells = np.zeros((4, 16, 128), bool)
    for step, cell in enumerate(cells):
        cell[4:12, 10 + 24 * step : 16 + 24 * step] = True
    scan = np.where(cells[0], 32, NO_ECHO)
    return Case(np.where(cells[1:], 60, NEVER), ceiling=32, scan=scan, velocity=(24, 0), **settings)


def test_a_fast_cell_leaves_an_even_swath():
    passing_mm = MARSHALL_PALMER.rain_rate(32) * 0.1 * 6 / 24
    swath = fast_cell().depths().sum(1)[:, 8, 16:82]
    assert swath == pytest.approx(passing_mm, rel=0.25)
    assert swath.mean() == pytest.approx(passing_mm, rel=0.03)


def test_a_field_that_is_the_mean_over_its_step_gives_the_depth_as_it_stands():
    case = fast_cell(period_minutes=6)
    np.testing.assert_allclose(case.depths(), case.rates() * 0.1, rtol=1e-6)


@pytest.mark.parametrize(("scan", "late", "first"), [(NO_ECHO, 0, 0.5), (np.nan, 0, 1), (NO_ECHO, 1, 1)])
def test_the_first_step_starts_from_the_scan_if_there_is_one_at_the_issue_time(scan, late, first):
    depths = Case(np.full((2, 16, 16), 60), ceiling=32, scan=scan, late=late).depths()
    steady_mm = MARSHALL_PALMER.rain_rate(32) * 0.1
    assert depths.mean((0, 2, 3)) == pytest.approx([first * steady_mm, steady_mm], rel=1e-4)


def texture_of(case, scan):
    return estimate_texture(case.distributions, ECHOES, scan, step_minutes=6, pixel_km=1)


@pytest.mark.parametrize("texture", [Texture(-2, -0.5), Texture(1.5, 0.5), Texture(0, 0, 2, 0.6)], ids=str)
def test_the_texture_of_a_member_is_found_again(texture):
    case = Case(np.full((7, 256, 256), 8), linear=8, texture=texture)
    found = texture_of(case, dbz(case.rates(range(1))[0, 6]))
    assert found[:2] == pytest.approx(texture[:2], abs=0.6)
    assert found.elongation == pytest.approx(texture.elongation, rel=0.25)
    if texture.elongation > 1:
        assert found.direction == pytest.approx(texture.direction, abs=0.15)


@pytest.mark.parametrize(("intercept", "scan"), [(3, NO_ECHO), (3, np.nan), (NEVER, 30), (np.nan, 30)])
def test_without_rain_the_texture_is_the_default(intercept, scan):
    case = Case(np.full((2, 32, 32), intercept), scan=scan)
    assert texture_of(case, case.scan) == Texture()


def test_members_need_no_torch():
    code = "import sys, raincast.ensemble; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
