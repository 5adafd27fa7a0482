"""How the noise's variance is shared between wavelengths, and how long each wavelength lives.

Wavenumbers are in cycles per pixel. The constants were chosen on validation and training storms.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]

SLOPE = 3.0  # of the power law, which is about that of rain fields
# Waves longer than the outer scale get no more power, or whole regions would err together. It has this
# length after so many minutes, and grows with the square root of the lead time.
OUTER_KM, OUTER_MINUTES = 105.0, 30.0
MINUTES_PER_KM, MAX_LIFETIME_MINUTES = 2.0, 240.0  # a wave's lifetime is in proportion to its length
GAIN_WAVELENGTHS = (3.0, 12.0, 48.0)  # pixels at which the power law is scaled by `fine`, `medium` and 1


class Texture(NamedTuple):
    """How a radar's rain differs from the power law, which is the same in every direction."""

    fine: float = 0.0  # natural logarithms of gains in power
    medium: float = 0.0
    elongation: float = 1.0  # the length of the rain's features over their width
    direction: float = 0.0  # of their length, in radians from east towards south

    def gain(self, wavenumber: Array) -> Array:
        """The factor on the power law."""
        log_wavelength = -np.log(wavenumber + 1e-9)
        return np.exp(np.interp(log_wavelength, np.log(GAIN_WAVELENGTHS), [self.fine, self.medium, 0]))

    def wavenumber(self, down: Array, across: Array) -> Array:
        """That of a wave once the rain's features are squeezed round, from its two components."""
        cos, sin, stretch = np.cos(self.direction), np.sin(self.direction), np.sqrt(self.elongation)
        return np.hypot((across * cos + down * sin) * stretch, (down * cos - across * sin) / stretch)


class Spectrum(NamedTuple):
    texture: Texture
    step_minutes: float
    pixel_km: float

    def decay(self, wavenumber: Array) -> Array:
        """A step over the lifetime: a wave's correlation from one step to the next is exp(-decay)."""
        per_minute = wavenumber / (self.pixel_km * MINUTES_PER_KM)
        return self.step_minutes * np.maximum(per_minute, 1 / MAX_LIFETIME_MINUTES)

    def density(self, wavenumber: Array, steps: NDArray[np.intp] | int) -> Array:
        """The power, to a constant factor, so many steps after the newest scan.

        It grows as that of an AR(1) process that starts from 0. So errors begin fine-grained, and widen.
        """
        outer_km = OUTER_KM * np.sqrt(np.multiply(steps, self.step_minutes) / OUTER_MINUTES)
        squares, grown, gain = wavenumber**2, -2 * self.decay(wavenumber), self.texture.gain(wavenumber)
        # Single precision is several times quicker, and the noise has no more.
        squares = np.add(squares, (self.pixel_km / outer_km) ** 2, dtype=np.float32)
        grown = 1 - np.exp(np.multiply(grown, steps, dtype=np.float32).clip(min=-30))
        power: Array = np.exp(-SLOPE / 2 * np.log(squares)) * grown * gain.astype(np.float32)
        return power
