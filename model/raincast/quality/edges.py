"""Ground that the radar cannot see, though it is stored as dry.

Real rain fades towards its edge, and that edge moves. At a dead radar, a blocked beam or the end of coverage,
strong rain is cut off along the same pixels in scan after scan.
"""

import numpy as np

from raincast.quality.blocks import Floats, near, or_zero, spread, window_sum
from raincast.quality.checks import RADAR_KM, STORM_KM
from raincast.quality.summary import Mask, Summary

SHARP_DB = 9.0  # above ECHO_DBZ: rain that is this strong beside a dry block has been cut off
FAINTER_DB = 4.0  # by which other rain nearby must be weaker, or all of the picture's edges are just sharp
MIN_MINUTES = 18  # for which an edge must have cut rain off
HALF_LIFE_MINUTES = 180  # of that evidence
MAX_STEP_MINUTES = 5  # a scan counts for no more, so a slow feed needs as many scans
MIN_BLOCKS, LINE_REACH = 5, 4  # an edge has so many blocks within so many of each other
DEPTH_PER_LENGTH = 4  # how far behind an edge the ground is blind, over the edge's length
MAX_POINTS = 32  # of the edges, from which the ground behind them is traced


def add_evidence(evidence: Floats, before: Summary, after: Summary, changed: Mask, minutes: float) -> Floats:
    """For each dry block, the minutes for which rain has been cut off beside it."""
    evidence = np.where(after.rain > 0, 0, evidence * np.float32(0.5 ** (minutes / HALF_LIFE_MINUTES)))
    strength = or_zero(after.rain) / np.fmax(after.wet, 0.2)
    # The rain has changed, but covers as much of its block as before.
    cut = changed & (after.wet == before.wet) & (strength >= SHARP_DB)
    dry = after.rain + before.rain == 0
    cut &= near(after.wet > 0.9, 1)  # specks and small clutter cut nothing off
    if (beside := _beside(cut) & dry).any():
        strengths = np.sort(strength[after.wet > 0.2])
        beside = _beside(cut & (strength >= strengths[len(strengths) // 20] + FAINTER_DB)) & dry
    return evidence + beside * np.float32(min(minutes, MAX_STEP_MINUTES))


def find(evidence: Floats) -> Mask:
    """The dry blocks along the edges."""
    edge = evidence >= MIN_MINUTES
    if np.count_nonzero(edge) < MIN_BLOCKS:
        return np.zeros_like(edge)
    return edge & near(edge & (window_sum(edge, LINE_REACH) >= MIN_BLOCKS), LINE_REACH)


def behind(edge: Mask, dry: Mask, block_km: float) -> Mask:
    """The `dry` blocks on the far side of the edges. The longer an edge is, the deeper they reach."""
    places = np.indices(edge.shape, np.float32)  # (axis, y, x)
    # An edge faces the centre of the dry ground around it.
    facing = window_sum(places * dry, LINE_REACH) / np.fmax(window_sum(dry, LINE_REACH), 1) - places
    facing /= np.fmax(np.hypot(*facing), 1e-3)
    farthest = round(RADAR_KM / block_km)
    depths = (DEPTH_PER_LENGTH * window_sum(edge, round(STORM_KM / block_km))).clip(max=farthest)
    shadow, points = np.zeros_like(edge), np.argwhere(edge)
    for row, col in points[:: len(points) // MAX_POINTS + 1]:
        down, across = places[0] - row, places[1] - col
        distance, ahead = np.hypot(down, across), down * facing[0, row, col] + across * facing[1, row, col]
        shadow |= (distance <= depths[row, col]) & (ahead >= distance / 4)  # within 75 degrees
    return spread(edge, dry & (shadow | near(edge, 1)), farthest)


def _beside(blocks: Mask) -> Mask:
    """The blocks that share a side with these."""
    found = np.zeros_like(blocks)
    found[1:] = blocks[:-1]
    found[:-1] |= blocks[1:]
    found[:, 1:] |= blocks[:, :-1]
    found[:, :-1] |= blocks[:, 1:]
    return found
