"""A batch's loss, for each kind of network. It comes in parts, each to be backpropagated as it comes."""

from collections.abc import Iterator
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.devices import constant
from raincast.motion import flow as optical
from raincast.motion.fields import places
from raincast.networks.guided import key_leads
from raincast.networks.guided.distribution import CHANNELS, ECHOES, CellDistributions
from raincast.networks.guided.features import TOP_DBZ, build, detection_floor, fine_fields, summarise
from raincast.networks.guided.network import Guided
from raincast.networks.guided.standing import Halves
from raincast.networks.recurrent.predictor import Predictor
from raincast.networks.recurrent.predrnn import PredRNNV2
from raincast.networks.recurrent.rollout import State, rollout
from raincast.training.crops import Batch
from raincast.training.losses import decoupling_loss, exceedance_loss, pixel_loss
from raincast.training.recipes import Recipe
from raincast.training.sampling import sampling_mask

FRAME_WEIGHT = 0.02  # of the auxiliary loss on the core's own next frame; small beside the forecast's

Part = tuple[Tensor, Tensor | float]  # the forecast's error, and the weighted auxiliary losses


def _mixed(batch: Batch, recipe: Recipe) -> torch.autocast:
    return torch.autocast(batch.past.device.type, torch.bfloat16, enabled=recipe.bfloat16)


def guided_parts(network: Guided, batch: Batch, recipe: Recipe, progress: float) -> Iterator[Part]:
    (count, leads), (row, col) = batch.truth.shape[:2], batch.offset
    halves, keys = Halves(len(batch.ages)), key_leads.covering(leads)
    cells = summarise(batch.past, batch.cell, halves)
    standing, flow = halves.standing(batch.cell), optical.estimate(cells.mean, cells.seen, batch.ages)
    features = build(
        cells, standing.cells, batch.ages, flow, optical.upstream(flow, max(keys[-1], batch.ages[0]))
    )
    inputs = network.core_ages(batch.ages)[0] // network.config.stride + 1
    shown = sampling_mask(recipe.sampling, progress, inputs, keys[-1] + 1, count).to(flow.device)
    with _mixed(batch, recipe):
        encoding = network.encode(features, batch.scale, keys[-1], shown=shown, truncate=recipe.truncate)
        decoded = network(
            features, encoding, constant(tuple(key - 1 for key in keys), flow.device, torch.long)
        )
        # A third of the steps gives as good a gradient for a third of the work.
        increments = [pair for step in encoding.steps for pair in step.increments][::3]
        decoupling = decoupling_loss(network.core.adapter, increments)

    # The leads between the decoded ones are interpolated as in service, so that the network allows for that.
    values = decoded.new_empty(count, leads, CHANNELS, *decoded.shape[3:])
    key_leads.fill(values, keys, decoded)
    fine, truth = fine_fields(batch.past[:, -1:], features.now), batch.truth
    scored = ..., slice(row, None, batch.cell), slice(col, None, batch.cell)
    at = places(torch.zeros_like(fine[0]))[scored]
    distribution = CellDistributions(values).at(at, fine, standing.detail[scored])
    error = exceedance_loss(distribution, truth, detection_floor(batch.past[:, -1:]))
    if recipe.loss != "exceedance":  # on top, because nothing else would teach it the chances
        wanted = truth.nan_to_num(0).clamp(0, TOP_DBZ) / TOP_DBZ
        median = distribution._replace(echoes=ECHOES._replace(min_dbz=0)).quantile_dbz(0.5).clamp(min=0)
        error = error + pixel_loss(recipe.loss, median / TOP_DBZ, wanted, truth)
    errors = [
        F.mse_loss(encoding.steps[step - 1].prediction.float(), frame.float())  # type: ignore[union-attr]
        for step, frame in encoding.frames.items()
        if step
    ]
    yield (error, FRAME_WEIGHT * sum(errors) / max(len(errors), 1) + recipe.decoupling * decoupling)


def predictor_parts(network: Predictor, batch: Batch, recipe: Recipe, progress: float) -> Iterator[Part]:
    """One part per chunk of `recipe.truncate` steps, so that memory follows the chunk's length."""
    (count, leads), stack = batch.truth.shape[:2], network.stack
    ages = [age for age in batch.ages if age < network.config.inputs]
    inputs, steps = ages[0] + 1, ages[0] + leads
    numbers = [ages[0] - age for age in ages] + list(range(inputs, steps + 1))
    sequence = torch.cat([batch.past[:, -len(ages) :], batch.truth], 1)  # (n, time, y, x)
    scans = dict(zip(numbers, sequence.unbind(1), strict=True))
    wanted = {number: network.frame(scan) for number, scan in scans.items()}
    frames = {number: frame for number, frame in wanted.items() if stack.feeds_back or number < inputs}
    shown = sampling_mask(recipe.sampling, progress, inputs, leads, count).to(batch.past.device)
    shown[inputs:] &= ~batch.truth[:, :-1].isnan().all((2, 3)).T  # past the end of a run
    scored = len(scans) - 1 if stack.feeds_back else leads

    ahead = enumerate(rollout(stack, State(), frames, range(steps), shown=shown, truncate=recipe.truncate), 1)
    for _ in range(0, steps, recipe.truncate or steps):
        with _mixed(batch, recipe):
            chunk = dict(islice(ahead, recipe.truncate))
            auxiliary: Tensor | float = 0
            if recipe.decoupling and isinstance(stack, PredRNNV2):
                increments = [pair for step in chunk.values() for pair in step.increments]
                auxiliary = recipe.decoupling * decoupling_loss(stack.adapter, increments)
        errors = [
            pixel_loss(recipe.loss, step.prediction.float(), wanted[number], network.peaks(scans[number]))
            for number, step in chunk.items()
            if step.prediction is not None and number in scans
        ]
        if errors:
            yield (torch.stack(errors).sum() / scored, auxiliary * len(chunk) / steps)
