"""Probability matching: one sharp field from a distribution per pixel.

The median loses heavy rain as soon as its place is in doubt. So each intensity is drawn on its likeliest
pixels instead, until it covers about the area that the chances expect in the surrounding region.
"""

from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.distribution import Distribution
from raincast.forecasting.bounds import HIGH
from raincast.forecasting.history import History
from raincast.forecasting.pixels import Piece
from raincast.motion.fields import blur, resize
from raincast.networks.guided.features import FLOOR_DBZ, MAX_FLOOR_DBZ, PATCH, TOP_DBZ
from raincast.scans import NO_ECHO

LEVEL_DB, LEVELS = 6.0, 10  # the intensities whose areas are set; values between are interpolated
MIN_LOGIT, BIN, BINS = -7.0, 0.5, 22  # the histogram of logits: chances from 0.001 to 0.98
BLOCK = 4  # patches along the squares that share a histogram

# Chosen on the validation storms.
REGION_KM = 200.0  # Gaussian sigma
GAIN, POWER = 0.56, 0.64  # the chance worth drawing is GAIN * confidence ** POWER
MIN_CUT = -4.0  # the logit below which nothing is drawn
FRINGE = 0.08  # the weakest share of the echoes, which is not drawn

MARGIN_DB = 0.02  # under the quantile, since the store rounds the field up to a hundredth of a dB


def floor(dbz: Tensor) -> float:
    """The lowest dBZ that is drawn, from the newest scan. Drawing less would give a halo of drizzle."""
    counts = torch.histc(dbz.nan_to_num(0), 2 * int(TOP_DBZ - FLOOR_DBZ), FLOOR_DBZ, TOP_DBZ).cumsum(0)
    return min(FLOOR_DBZ + (counts < FRINGE * counts[-1]).sum().item() / 2, MAX_FLOOR_DBZ)


def draw(pieces: Sequence[Piece], history: History, steps: int) -> Iterator[Tensor]:
    """The dBZ of each piece, between the `floor` and each pixel's own `HIGH` quantile."""
    floor_dbz, cell_km = floor(history.newest), history.cell_km
    levels = floor_dbz + LEVEL_DB * torch.arange(LEVELS, device=history.newest.device)[:, None, None]
    rows, cols = (side // PATCH for side in history.cells.mean.shape[2:])
    cuts = _cuts(_histograms(pieces, levels, (steps, rows, cols)), REGION_KM / (BLOCK * PATCH * cell_km))
    cuts = resize(cuts, [side * BLOCK for side in cuts.shape[2:]])[..., :rows, :cols].flatten(1)
    for piece in pieces:
        patch = (piece.steps * rows + piece.rows // PATCH) * cols + piece.cols // PATCH
        # (level, pixel, cell): how far each level's logit is above its cut. Interpolate where that passes 0.
        margins = piece.distribution.logit_at(levels).sub_(cuts.index_select(1, patch)[:, None])
        above, below = margins[:-1].relu(), margins[1:].clamp_(max=-1e-6)
        dbz = above.div_(below.sub_(above)).sum(0).mul_(-LEVEL_DB).add_(floor_dbz)  # above / (above - below)
        dbz.clamp_(max=piece.distribution.quantile_dbz(HIGH).sub_(MARGIN_DB))
        yield F.threshold(dbz, floor_dbz + 0.01, NO_ECHO)


def _histograms(pieces: Sequence[Piece], levels: Tensor, patches: Sequence[int]) -> Tensor:
    """(level, step, bin, y, x): how many pixels of each block have each chance."""
    steps, rows, cols = patches[0], -(-patches[1] // BLOCK), -(-patches[2] // BLOCK)
    counts = levels.new_zeros(LEVELS, steps * rows * cols * BINS)
    for piece in pieces:
        block = (piece.steps * rows + piece.rows // (BLOCK * PATCH)) * cols + piece.cols // (BLOCK * PATCH)
        intercept, linear, quadratic, echoes, _ = piece.distribution
        few = slice(None, None, len(intercept) // 4 + 1)  # four pixels on the cell's diagonal stand for it
        logits = Distribution(intercept[few], linear[few], quadratic[few], echoes).logit_at(levels)
        bins = logits.sub_(MIN_LOGIT).div_(BIN).clamp_(0, BINS - 1).long().add_(block * BINS).flatten(1)
        counts.scatter_add_(1, bins, counts.new_ones(1).expand(bins.shape))
    return counts.view(LEVELS, steps, rows, cols, BINS).movedim(4, 2)


def _cuts(histograms: Tensor, sigma: float) -> Tensor:
    """(level, step, y, x): the logit above which a pixel is drawn."""
    counts = blur(histograms[:, :, 1:], sigma)  # without the first bin, whose chances are about 0
    logits = MIN_LOGIT + BIN * (torch.arange(1, BINS, device=counts.device)[:, None, None] + 0.5)
    expected = counts * logits.sigmoid()
    area = expected.sum(2, keepdim=True)  # the expected number of pixels that reach the level
    confidence = (expected * logits.sigmoid()).sum(2, keepdim=True) / (area + 1e-9)  # their mean chance
    # Take pixels from the likeliest bin down until they fill that area. `left_out` counts the other bins.
    surplus = counts.flip(2).cumsum(2).flip(2) - area
    left_out = ((surplus + 1e-9) / (counts + 1e-9)).clamp(0, 1).sum(2)
    matched = MIN_LOGIT + BIN * (1 + left_out)
    # That cut gives a frequency bias of 1. One that follows the confidence gives a better CSI. Average them.
    worthwhile = (GAIN * confidence[:, :, 0] ** POWER).logit(1e-3)
    return ((matched + worthwhile) / 2).clamp(MIN_CUT, 0)
