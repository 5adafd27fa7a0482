"""How a network is trained, and the defaults for each architecture."""

from dataclasses import dataclass, replace
from typing import Any, Literal

Loss = Literal["exceedance", "mse", "l1+l2", "weighted", "cross-entropy"]
Sampling = Literal["none", "scheduled", "reverse-linear", "reverse-exponential", "reverse-sigmoid"]
Augment = Literal["none", "gaps", "full"]
OptimiserName = Literal["muon", "adam", "rmsprop"]

HOLDOUT = 0.15  # of the rainy days
FINE_TUNING = 1 / 6  # of the learning rate


@dataclass(frozen=True)
class Recipe:
    """A run ends after `steps` updates or `minutes`, whichever comes first."""

    steps: int | None = None
    minutes: float | None = None
    batch: int = 4
    side: int = 192  # pixels along a crop
    optimiser: OptimiserName = "muon"
    rate: float = 3e-3  # the peak learning rate
    loss: Loss = "exceedance"
    sampling: Sampling = "reverse-exponential"
    decoupling: float = 0.002  # that loss's weight
    truncate: int | None = None  # steps that gradients go back
    augment: Augment = "full"
    bfloat16: bool = False
    seed: int = 0


def recipe_for(
    architecture: str, preset: str = "small", *, fine_tuning: bool = False, **chosen: Any
) -> Recipe:
    """The defaults, but for the fields that are chosen and not None."""
    encoder_forecaster = architecture in ("convlstm", "fc-lstm")
    recipe = Recipe()
    if architecture != "guided":
        recipe = Recipe(side=96, rate=0.01, loss="weighted", sampling="scheduled", decoupling=0)
    if architecture == "predrnn-v2":
        decoupling = 0.1 if preset == "paper" else 0.01
        recipe = replace(recipe, sampling="reverse-exponential", decoupling=decoupling)
    if encoder_forecaster:
        recipe = replace(recipe, sampling="none")
    if architecture == "fc-lstm":  # Muon's cost grows with the cube of a matrix's side
        recipe = replace(recipe, optimiser="adam", rate=0.003)
    if preset == "paper" and architecture != "guided":
        rate = {"predrnn": 3e-4, "memory-flow": 3e-4, "predrnn-v2": 1e-4}.get(architecture, 1e-3)
        recipe = replace(recipe, batch=8, side=128, optimiser="adam", rate=rate, loss="mse", augment="none")
        if encoder_forecaster:
            recipe = replace(recipe, optimiser="rmsprop", loss="cross-entropy")
        if architecture == "predrnn++":
            recipe = replace(recipe, loss="l1+l2")
    if fine_tuning:
        augment: Augment = "gaps" if recipe.augment == "full" else "none"  # do not imitate other radars
        recipe = replace(recipe, rate=recipe.rate * FINE_TUNING, sampling="none", augment=augment)
    recipe = replace(recipe, **{name: value for name, value in chosen.items() if value is not None})

    if recipe.loss == "exceedance" and architecture != "guided":
        raise ValueError(f"the exceedance loss takes chances, which {architecture} does not forecast")
    if recipe.loss == "cross-entropy" and not encoder_forecaster:
        raise ValueError(f"cross-entropy takes the sigmoid output of convlstm or fc-lstm, not {architecture}")
    if recipe.sampling != "none" and encoder_forecaster:
        raise ValueError(f"{architecture} never reads its own predictions, so it has no sampling")
    if recipe.decoupling and architecture not in ("guided", "predrnn-v2"):
        raise ValueError(f"the decoupling loss takes the adapter of guided or predrnn-v2, not {architecture}")
    return recipe
