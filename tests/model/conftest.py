import numpy as np
import pytest

from raincast import Nowcaster


@pytest.fixture(scope="session")
def nowcaster():
    return Nowcaster.load(device="cpu")


@pytest.fixture(scope="session")
def showers():
    """Builds (time, y, x) dBZ of round showers that move at a set speed and never change."""

    def build(shape, centres, velocity, times=10, radius=9.0, peak=48.0):
        rows, cols = np.indices(shape)
        dbz = np.full((times, *shape), -32, np.float32)
        for time, frame in enumerate(dbz):
            for row, col in np.add(centres, np.multiply(velocity, time)):
                echo = peak - 15 * ((rows - row) ** 2 + (cols - col) ** 2) / radius**2
                np.maximum(frame, np.where(echo >= 5, echo, -32), out=frame)
        return dbz

    return build
