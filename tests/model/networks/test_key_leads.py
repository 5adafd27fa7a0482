import pytest
import torch

from raincast.forecasting import key_leads
from raincast.networks.guided.distribution import SHIFT
from raincast.scans import MAX_LEADS


def test_the_keys_reach_the_last_lead_and_a_longer_forecast_starts_with_the_same():
    longest = key_leads.covering(MAX_LEADS + 9)
    for steps in range(1, MAX_LEADS + 10):
        *inside, last = keys = key_leads.covering(steps)
        assert max(inside, default=0) < steps <= last
        assert keys == longest[: len(keys)]


@pytest.mark.parametrize("steps", [1, 3, 8, 10])
def test_a_shower_that_moves_and_fades_evenly_is_interpolated_exactly(steps):
    def at(lead):
        values = torch.zeros(8, 30, 40)
        values[: SHIFT.start, 3 + lead, 5 + 2 * lead] = 20 - lead
        values[SHIFT] = torch.tensor([-2.0 * lead, -lead])[:, None, None]
        return values

    keys, output = key_leads.covering(steps), torch.full((steps, 8, 30, 40), torch.nan)
    key_leads.fill(output, keys, torch.stack([at(key) for key in keys]))
    expected = torch.stack([at(lead) for lead in range(1, steps + 1)])
    torch.testing.assert_close(output, expected, atol=1e-3, rtol=0)
