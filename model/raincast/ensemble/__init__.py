"""Ensemble members: rain fields drawn from a forecast's distribution. Nothing here needs torch.

The method is a Gaussian copula: correlated noise picks a quantile of each pixel's distribution. A value
depends only on the forecast, the seed, the member, the lead and the place, so any piece can be made alone.
"""

from raincast.ensemble.backend import Backend
from raincast.ensemble.members import Ensemble, Inputs, Pixels, Window, pieces
from raincast.ensemble.spectrum import Texture
from raincast.ensemble.texture import estimate_texture

__all__ = ["Backend", "Ensemble", "Inputs", "Pixels", "Texture", "Window", "estimate_texture", "pieces"]
