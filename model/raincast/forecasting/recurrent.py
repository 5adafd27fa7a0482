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

    def __init__(self, network: Predictor) -> None:
        self._network, self._state = network, State()
        self._held: dict[int, Tensor] = {}

    def read(self, scans: Field, first: int = 0) -> None:
        """Catch up with (time, y, x) scans that are numbered from `first`."""
        network = self._network
        network.check(scans.shape[1:])
        numbers = (first + np.flatnonzero(~missing_scans(scans))).tolist()
        if min(self._held, default=first) < first:  # a long outage
            self._state, self._held = State(), {}
        if not self._held:
            numbers = [number for number in numbers if number > numbers[-1] - network.config.inputs]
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
