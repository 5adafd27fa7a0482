import pytest
import torch

from raincast.networks.guided import key_leads
from raincast.networks.guided.distribution import CHANNELS, SHIFT, STANDING_GAIN, STAY
from raincast.scans import MAX_LEADS


def test_the_keys_reach_the_last_lead_and_a_longer_forecast_starts_with_the_same():
    longest = key_leads.covering(MAX_LEADS + 9)
    for steps in range(1, MAX_LEADS + 10):
        *inside, last = keys = key_leads.covering(steps)
        assert max(inside, default=0) < steps <= last
        assert keys == longest[: len(keys)]


def interpolated(at, steps):
    keys, output = key_leads.covering(steps), torch.full((1, steps, CHANNELS, 30, 40), torch.nan)
    key_leads.fill(output, keys, torch.stack([at(key) for key in keys])[None])
    return output[0]


@pytest.mark.parametrize("steps", [1, 3, 8, 10])
@pytest.mark.parametrize("stays", [False, True])
def test_rain_that_fades_evenly_is_interpolated_exactly_whether_it_moves_with_the_air_or_stays(steps, stays):
    def at(lead):
        values = torch.zeros(STAY + 1, 30, 40)
        row, col = (12, 15) if stays else (3 + lead, 5 + 2 * lead)
        values[:STANDING_GAIN, row, col], values[STAY, row, col] = 20 - lead, stays
        values[STANDING_GAIN, 20, 20] = lead
        values[SHIFT] = torch.tensor([-2.0 * lead, -lead])[:, None, None]
        return values

    expected = torch.stack([at(lead)[:CHANNELS] for lead in range(1, steps + 1)])
    torch.testing.assert_close(interpolated(at, steps), expected, atol=1e-3, rtol=0)
