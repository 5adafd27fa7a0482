"""The shipped forecaster: a PredRNN-V2 that moves with the rain.

1. An encoder reads the features in cells (4 km), half-patches (8 km) and patches (16 km).
2. PredRNN-V2 follows each patch of air through the aligned scans, and on through the leads.
3. Its state steers: it corrects the paths that the optical flow gives.
4. Features and state are advected along the corrected paths to each lead.
5. A decoder, which also sees what stays in place there, mixes them into a predictive distribution.

`encode` does 1 to 3 once, and `forward` does 4 and 5 for any of the leads. Bare factors on inputs scale them
to about unit size. The layers' names are stored in weight files, and their order in checkpoints.
"""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raincast.devices import constant
from raincast.motion.fields import blur, places, pool, resize, sample, sample_each
from raincast.networks.guided.features import MOTIONS, MOVING, PATCH, REGIME, Features, Static
from raincast.networks.guided.standing import MEAN, PEAK, STANDING
from raincast.networks.recurrent.predrnn import PredRNNV2
from raincast.networks.recurrent.rollout import MAX_LAYERS, State, Step, rollout, to_patches

MAX_CORE_AGE = 6  # steps: the core gains nothing from older scans, though the encoder still sees them
STATIC = len(Static._fields)
FACTS, CLOCK, LEARNED = 4, 6, 6  # channels: about the feed, about the lead, and learned per cell
MIXED = MOVING + 2 + 1 + 2 + STATIC - 1  # fields that the median is mixed from: see `forward`


@dataclass(frozen=True)
class GuidedConfig:
    cell_width: int = 16  # half of the channels per cell
    width: int = 48  # the encoder's channels per half-patch and patch
    decoder_width: int = 32  # channels per half-patch
    memory_width: int = 16  # this and the rest are PredRNN-V2's
    layers: int = 2
    kernel: int = 3
    stride: int = 3  # scans or leads from one of its steps to the next
    standing: bool = True  # whether it follows rain that stays in one place, pixel by pixel

    def __post_init__(self) -> None:
        *sizes, _ = astuple(self)
        if min(sizes) < 1 or self.layers > MAX_LAYERS or self.kernel % 2 == 0:
            raise ValueError(f"sizes must be above 0, layers at most {MAX_LAYERS}, and the kernel odd")


class Encoding(NamedTuple):
    """What the network has made of the features. Unless noted, it lies where the air is at the issue time."""

    cells: Tensor  # (n, MOVING + 1 + LEARNED, y, x): `Features.moving`, `Features.seen` and learned channels
    halves: Tensor  # (n, channels, y / 2, x / 2)
    states: Tensor  # (n, leads, channels, y / 4, x / 4): the core's top h
    steering: Tensor  # (n, leads, 2, y / 2, x / 2): cells by which the air goes further than its path
    trail: Tensor  # (n, leads, 2, y / 2, x / 2), at arrival: static growth and mean rain, met on the way
    ground: Tensor  # (n, channels, y / 2, x / 2): what stays in place
    stood: Tensor | None  # (n, channels, y, x): the same per cell, in a network with `standing`
    clock: Tensor  # (n, leads, CLOCK)
    frames: dict[int, Tensor]  # the core's input and output by step, for the auxiliary losses
    steps: list[Step]


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel - stride) // 2, dilation)


def _packed(*fields: Tensor) -> Tensor:
    """Joined along the channels, in the memory layout that convolutions are fastest in."""
    return torch.cat(fields, 1).contiguous(memory_format=torch.channels_last)


def _as_matrix(layer: nn.Conv2d, count: int) -> tuple[Tensor, Tensor]:
    """A 1x1 convolution's (count, outputs, inputs) weights and (outputs, 1) bias."""
    assert layer.bias is not None
    return layer.weight.flatten(1).expand(count, -1, -1), layer.bias[:, None]


class Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.first, self.second = _conv(width, width, dilation=dilation), _conv(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(F.silu(self.first(F.silu(x)), inplace=True)).add_(x)


class StandingLayers(nn.Module):
    """The layers that `standing` adds. They start with little effect, so they can join trained ones."""

    def __init__(self, cell_channels: int, decoder_width: int) -> None:
        super().__init__()
        self.read_cells = _conv(STANDING, cell_channels, 1)
        self.read_ground = _conv(STANDING, decoder_width, 4, 2)
        self.decode_cells = _conv(STANDING, cell_channels, 1)
        self.head = _conv(cell_channels, 3, 1)
        _start_small(self)


def _start_small(*layers: nn.Module) -> None:
    with torch.no_grad():
        for layer in layers:
            for parameter in layer.parameters():
                parameter.mul_(0.1)


class Guided(nn.Module):
    architecture, grid = "guided", None

    def __init__(self, config: GuidedConfig) -> None:
        super().__init__()
        self.config = config
        thin, width, deep = config.cell_width, config.width, config.memory_width
        # Encoder: a small U-Net, from cells down to patches and back.
        self.read_cells = _conv(MOVING + STATIC + 3, 2 * thin)
        self.read_halves = _conv(2 * thin, width, 2, 2)
        self.read_motion = _conv(2 * MOTIONS + 2, width, 1)
        self.mix_halves = Residual(width)
        self.read_patches = _conv(width, width, 4, 2)
        self.read_regime = nn.Sequential(_conv(REGIME + FACTS, width, 1), nn.SiLU(), _conv(width, width, 1))
        self.mix_patches = Residual(width, 2)
        self.read_around = _conv(width, width, 1)
        self.spread_halves = Residual(width)
        self.spread_cells = _conv(width, 2 * thin, 1)
        self.learn_cells = _conv(2 * thin, LEARNED)
        self.learn_halves = _conv(width, thin, 1)
        # Core and steering. An ST-LSTM has 7 gates for its input.
        self.core = PredRNNV2(PATCH**2, deep, config.layers, config.kernel)
        self.drive = _conv(width, 7 * deep, 1)
        self.core_clock = nn.Linear(CLOCK, 7 * deep)
        self.steer = _conv(deep, MOTIONS + 2, 1)
        self.steer_halves = _conv(width, MOTIONS + 2, 1)
        # Decoder.
        width = config.decoder_width
        self.read_ground = nn.Sequential(_conv(STATIC + 2, width, 4, 2), nn.SiLU(), _conv(width, width))
        self.clock = nn.Sequential(nn.Linear(CLOCK, width), nn.SiLU(), nn.Linear(width, width))
        self.arrive = _conv(deep + thin + 1, width, 1)
        self.arrive_cells = _conv(MIXED + LEARNED, width, 2, 2)
        self.decode = Residual(width)
        self.decode_halves = _conv(width, 2 * thin, 1)
        self.decode_cells = _conv(MIXED + LEARNED, 2 * thin, 1)
        self.head = _conv(2 * thin, MIXED + 5, 1)
        _start_small(self.head, self.steer, self.steer_halves)  # as plain extrapolation that blurs with lead
        self.standing = StandingLayers(2 * thin, width) if config.standing else None

    def core_ages(self, ages: Sequence[int]) -> list[int]:
        """The ages of the scans that the core reads."""
        return [age for age in ages if age <= MAX_CORE_AGE and age % self.config.stride == 0]

    def encode(self, features: Features, scale: Tensor, leads: int, **options: Any) -> Encoding:
        """`scale` is (n, 2): minutes per step and km per cell. Training passes `options` on to `rollout`."""
        stride, ages = self.config.stride, self.core_ages(features.ages)
        oldest, flow, static = ages[0], pool(features.flow, 2), torch.cat(features.static, 1)
        logs = (scale / constant((6, 5), scale.device)).log().clamp(-1.3, 1.5)  # about 0 for a typical feed
        history = constant((len(features.ages) / 5 - 1, math.log(features.ages[-2])), scale.device)
        facts = torch.cat([logs, history.expand_as(logs)], 1)[..., None, None]  # (n, FACTS, 1, 1)
        clock = _clock(logs, oldest, leads + stride - 1)

        # 1. Encode.
        inputs = 4 * features.moving, 2 * static, 2 * features.broad, 2 * features.now
        cells = self.read_cells(_packed(*inputs))
        ground = self.read_ground(_packed(2 * static, (features.flow / 2).clamp(-3, 3)))
        stood = None
        if self.standing:
            standing = _packed(2 * features.standing)
            cells = cells + self.standing.read_cells(standing)
            ground = ground + self.standing.read_ground(standing)
            stood = self.standing.decode_cells(standing)
        motion = _packed(3 * features.motions.flatten(1, 2), (flow / 2).clamp(-3, 3))
        halves = self.mix_halves(self.read_halves(F.silu(cells)) + self.read_motion(motion))
        regime = _packed(features.regime, facts.expand(-1, -1, *features.regime.shape[2:]))
        patches = self.mix_patches(self.read_patches(F.silu(halves)) + self.read_regime(regime))
        patches = patches + self.read_around(_packed(blur(F.silu(patches), 4)))
        halves = F.silu(self.spread_halves(halves + resize(patches, halves.shape[2:])))
        cells = F.silu(cells + resize(self.spread_cells(halves), cells.shape[2:]))

        # 2. The core's frames are the aligned scans less the newest, so it sees growth and decay, not motion.
        # Step 0 reads the oldest scan. The encoder and the clock are added to the bottom layer's gates.
        changes = to_patches(3 * features.changes, PATCH, PATCH).to(patches.dtype).unbind(1)
        frames = {(oldest - age) // stride: _packed(changes[features.ages.index(age)]) for age in ages}
        drive, ticks = self.drive(F.silu(patches)), self.core_clock(clock[:, ::stride])[..., None, None]
        drives, numbers = (drive + tick for tick in ticks.unbind(1)), range(ticks.shape[1])
        steps = list(rollout(self.core, State(), frames, numbers, drives=drives, **options))
        # The state travels with the air, so the leads between two steps can be interpolated.
        states = torch.stack([step.hidden for step in steps[oldest // stride :]], 1).float()
        between = torch.arange(leads, device=flow.device)[:, None] / stride
        nearness = (1 - (between - torch.arange(states.shape[1], device=flow.device)).abs()).relu()
        states = torch.einsum("ls,nscyx->nlcyx", nearness, states)

        # 3. Steer. Each lead adds its own blend of the other estimates of the motion, and a free vector.
        turns = self.steer(states.flatten(0, 1)).float().unflatten(0, (-1, leads)).cumsum(1)
        turns = resize(turns.flatten(0, 1), flow.shape[2:]).unflatten(0, (-1, leads))
        root_lead = torch.arange(1, leads + 1, device=flow.device).sqrt()[:, None, None, None]
        turns = turns + root_lead * self.steer_halves(halves).float()[:, None]  # counts most at first
        blend, free = turns.split([MOTIONS, 2], 2)  # (n, leads, channels, y / 2, x / 2)
        steering = free / 4
        for weight, other in zip(blend.split(1, 2), features.motions.split(1, 1), strict=True):
            steering = steering.addcmul(weight, other)

        # Rain grows over the same hills as the rain before it did, so sum what each path passes over.
        terrain = pool(torch.cat([features.static.wide_growth, features.static.mean], 1), 2)
        met = sample_each(terrain, places(features.paths[:, :leads] / 2), "zeros")
        learned = self.learn_cells(cells).float() * features.seen
        return Encoding(
            cells=torch.cat([features.moving, features.seen, learned], 1),
            halves=self.learn_halves(halves).float(),
            states=states,
            steering=steering,
            trail=met.cumsum(1) / root_lead,
            ground=ground,
            stood=stood,
            clock=clock[:, oldest : oldest + leads],
            frames=frames,
            steps=steps,
        )

    def forward(self, features: Features, encoding: Encoding, leads: slice | Tensor) -> Tensor:
        """Some leads' (n, leads, channels, y, x) values, for `key_leads.fill`.

        Convolutions see the leads as a batch of n * leads.
        """
        clock, size = encoding.clock[:, leads], features.now.shape[2:]
        count, times = clock.shape[:2]

        # 4. Advect: find where each cell's air is at the issue time, and read the encoding there.
        path = features.paths[:, 1:][:, leads].flatten(0, 1)
        shift = path - sample(encoding.steering[:, leads].flatten(0, 1), places(path / 2))
        half_origin = places(shift / 2)
        extent = constant((size[1], size[0]), shift.device)[:, None, None]
        beyond = (half_origin.abs() - 1).clamp(min=0) * extent  # half cells outside the grid
        beyond = beyond.amax(1, keepdim=True).detach()
        shift = resize(shift, size).unflatten(0, (count, times))
        origin = places(shift)

        moving, seen, learned = sample_each(encoding.cells, origin, "zeros").split([MOVING, 1, LEARNED], 2)
        broad, carried = sample_each(torch.cat([features.broad, features.now], 1), origin).split([2, 1], 2)
        trail = resize(encoding.trail[:, leads].flatten(0, 1), size).unflatten(0, (count, times))
        static = torch.cat(features.static[:-1], 1)[:, None].expand(-1, times, -1, -1, -1)  # but `coverage`
        parts = moving, broad, seen / 4, trail, static, learned / 4  # all but the last are MIXED
        fields = torch.cat(parts, 2).flatten(0, 1)
        state = sample(encoding.states[:, leads].flatten(0, 1), half_origin)
        halves = sample_each(encoding.halves, half_origin.unflatten(0, (count, times)), "zeros").flatten(0, 1)

        # 5. Decode. The head gives a weight for each mixed field, and five values more, per cell.
        x = self.arrive(_packed(2 * state, halves, beyond / (beyond + 16)))
        x = x + F.conv2d(fields, 3 * self.arrive_cells.weight.contiguous(), self.arrive_cells.bias, 2)
        x = x.unflatten(0, (count, times)) + self.clock(clock)[..., None, None] + encoding.ground[:, None]
        x = self.decode_halves(F.silu(self.decode(x.flatten(0, 1))))
        # The two layers per cell run as matrix products, which change the memory layout at no cost.
        fields, (read, read_bias) = fields.flatten(2), _as_matrix(self.decode_cells, len(x))
        head, head_bias = _as_matrix(self.head, len(x))
        x = resize(x.add_(read_bias[..., None]), size).to(x.dtype)
        if self.standing and encoding.stood is not None:
            x.unflatten(0, (count, times)).add_(encoding.stood[:, None])
            more, more_bias = _as_matrix(self.standing.head, len(x))
            head, head_bias = torch.cat([head, more], 1), torch.cat([head_bias, more_bias])
        x = x.flatten(2).mT.baddbmm_(fields.mT.to(x.dtype), read.mT.to(x.dtype), alpha=3)
        x = F.silu(x, inplace=True)  # (n * leads, cell, channel)
        outputs = head_bias.baddbmm(head, x.mT).float()
        mixture = (outputs[:, :MIXED] * fields[:, :MIXED]).sum(1).view(count, times, *size)
        rest = outputs[:, MIXED:].view(count, times, -1, *size).unbind(2)
        bias, linear, quadratic, finest, coarser, *of_standing = rest

        # The constants below are what a head of zeros gives: extrapolation that loses its details with
        # lead, the finest first, and grows less certain. The clamps keep the exponentials in range.
        fresh = clock[..., :1, None]  # 1 / lead
        kept = torch.cat([fresh, fresh**0.5, fresh**0.2], 2)[..., None]
        details, smooth, carried_bias = moving[:, :, :3], broad[:, :, 0], learned[:, :, 0] / 4
        centre = mixture + (kept * details).sum(2) + smooth + bias + carried_bias  # under 0: likely dry
        linear, quadratic = (linear + 1.2 + fresh).clamp(-2, 4).exp(), (quadratic + 0.5).clamp(-4, 3.5).exp()
        standing_gain = stay = torch.zeros_like(centre)
        if of_standing:
            weight, gain, stay = of_standing
            usual, excess = features.standing[:, MEAN, None], features.standing[:, PEAK, None]
            centre = centre + weight * usual
            standing_gain = gain * (linear + quadratic * (centre.clamp(min=0) + usual + excess))
            stay = (3 * stay - 2).sigmoid()
        median = centre.clamp(min=0)
        intercept = linear * centre + quadratic * median.square()  # makes the logit 0 at the median
        slope = seen[:, :, 0] * (linear + 2 * quadratic * median)  # turns a change of intensity into logits
        gains = (finest + 0.3 * fresh) * slope, (coarser + 0.8 * fresh) * slope
        channels = (
            intercept,
            linear,
            quadratic,
            *gains,
            carried[:, :, 0],
            standing_gain,
            *shift.unbind(2),
            stay,
        )
        return torch.stack(channels, 2)


def _clock(logs: Tensor, oldest: int, leads: int) -> Tensor:
    """(n, steps, CLOCK): how far ahead each step of the core predicts, and the `logs` of the scale."""
    lead = torch.arange(1 - oldest, leads + 1, dtype=logs.dtype, device=logs.device).expand(len(logs), -1)
    ahead, far = (lead > 0).to(logs.dtype), lead.clamp(min=1)
    step, cell = logs[:, :1].expand_as(lead), logs[:, 1:].expand_as(lead)
    travel = far / 10 * (step - cell).exp().sqrt()  # grows with the cells that rain crosses by then
    return torch.stack([ahead / far, ahead, far.log() - 1, step, cell, travel], 2)
