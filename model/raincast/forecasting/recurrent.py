"""Forecasts of the papers' networks, which read scans one at a time and carry a state between them."""

import numpy as np
import torch
from torch import Tensor

from raincast.forecasting import outlook
from raincast.forecasting.forecast import Forecast
from raincast.forecasting.history import History
from raincast.motion import flow as optical
from raincast.motion.fields import resize
from raincast.networks.predictor import Predictor
from raincast.networks.rollout import State, rollout
from raincast.scans import Field, missing_scans


class Reader:
    """What a network remembers of the scans before the newest usable one, which it holds unread."""

    def __init__(self, network: Predictor, *, carry: bool) -> None:
        """With `carry` it remembers more scans than it was trained to read."""
        self._network, self._carry, self._state = network, carry, State()
        self._oldest = 0  # the first scan that went into the state
        self._held: dict[int, Tensor] = {}

    def read(self, scans: Field, first: int = 0) -> None:
        """Catch up with (time, y, x) scans that are numbered from `first`."""
        network = self._network
        network.check(scans.shape[1:])
        numbers = (first + np.flatnonzero(~missing_scans(scans))).tolist()
        numbers = [number for number in numbers if number > numbers[-1] - network.config.inputs]
        outage = min(self._held, default=-1) < first
        if outage or (not self._carry and self._oldest not in numbers):
            self._state, self._held, self._oldest = State(), {}, min(numbers, default=first)
        device = next(network.parameters()).device
        for number in numbers:
            if number > (last := min(self._held, default=-1)):
                new = {number: network.frame(torch.as_tensor(scans[None, number - first], device=device))}
                if self._held:
                    for _ in rollout(network.stack, self._state, self._held | new, range(last, number)):
                        pass
                self._held = new

    def __call__(self, history: History, steps: int) -> Forecast:
        (now,) = self._held
        newest = history.crop(history.newest)[0]
        fields = newest.new_empty(steps, *history.shape)
        ahead = rollout(self._network.stack, State(self._state), self._held, range(now, now + steps))
        for field, step in zip(fields, ahead, strict=True):
            assert step.prediction is not None
            field.copy_(history.crop(self._network.scan(step.prediction))[0])
        # The network takes what was not observed for dry. That is no forecast, there or downwind.
        shift = resize(optical.upstream(history.flow, steps)[0, 1 : steps + 1], history.flow.shape[2:])
        unknown = outlook.unknown(history, shift[None])
        unknown = unknown.repeat_interleave(history.cell, 1).repeat_interleave(history.cell, 2)
        return Forecast(history, fields.masked_fill_(history.crop(unknown) | newest.isnan(), torch.nan))
