"""The scores that an evaluation gives: one list for the tables, the charts and the JSON."""

from collections.abc import Callable
from typing import NamedTuple

from raincast.scores import DepthSums, Sums

WINDOWS_KM = (10, 30)
CATCHMENTS_KM = (10, 50)  # the sides of squares: a town's drains, and a river that floods within hours
SIZES = ("Pixel", *(f"{km} km" for km in CATCHMENTS_KM))


class Measure[S: (Sums, DepthSums)](NamedTuple):
    key: str
    title: str
    meaning: str
    perfect: float
    of: Callable[[S, int], float | None]  # at a threshold's index


def _of_table(key: str, title: str, meaning: str, perfect: float) -> Measure:
    return Measure(key, title, meaning, perfect, lambda sums, index: getattr(sums.table(index), key))


def _of_field(key: str, title: str, meaning: str, perfect: float) -> Measure:
    return Measure(key, title, meaning, perfect, lambda sums, _: getattr(sums, key))


def _fss(window: int) -> Measure:
    km = WINDOWS_KM[window]
    meaning = f"Fractions skill score: do the wet shares of {km} km squares agree?"
    return Measure(f"fss_{km}_km", f"FSS {km} km", meaning, 1, lambda sums, index: sums.fss(index, window))


CSI = _of_table("csi", "CSI", "Critical success index: the overlap of forecast and observed rain.", 1)

BY_THRESHOLD = (
    CSI,
    _of_table("pod", "POD", "Probability of detection: the share of observed rain that was forecast.", 1),
    _of_table("far", "FAR", "False alarm ratio: the share of forecast rain that did not fall.", 0),
    _of_table("hss", "HSS", "Heidke skill score: 0 is no better than chance.", 1),
    _of_table("bias", "Bias", "The forecast area of rain over the observed area.", 1),
    *map(_fss, range(len(WINDOWS_KM))),
    Measure(
        "brier", "Brier", "Mean squared error of the chance. Baselines give only yes or no.", 0, Sums.brier
    ),
)

OF_FIELDS = (
    _of_field("mse", "MSE", "Mean squared error of the rain rate, in (mm/h)². It favours smooth fields.", 0),
    _of_field("correlation", "Correlation", "Of rain rates, not centred: the mean over scans with rain.", 1),
    _of_field("pearson", "Pearson", "The usual correlation of rain rates, over all pixels.", 1),
    _of_field("ssim", "SSIM", "Structural similarity of reflectivity. Dry areas raise it.", 1),
    _of_field("unknown_share", "Unknown", "The share of pixels with no forecast. They count as dry.", 0),
)

OF_DEPTHS = (
    _of_field("crps", "CRPS", "The members' error, in mm. With no members, it is the absolute error.", 0),
    _of_field("mae", "MAE", "Mean absolute error of the expected depth, in mm.", 0),
    _of_field("rmse", "RMSE", "Root mean squared error of the expected depth, in mm.", 0),
    _of_field("bias", "Bias", "The expected depth over the observed depth.", 1),
)
