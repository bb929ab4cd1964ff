"""`texels sample` on a cluster."""

import numpy as np

from texels.interop._cluster import Scheduler, working
from texels.runtime import to_host
from texels.texture import Texture

FEWEST_POINTS = 1 << 16  # in a piece: fewer take less time to sample than to send


class _Grid:
    """A texture's makings, so that only the workers need have its device."""

    def __init__(self, texture: Texture) -> None:
        self.values, self.options = to_host(texture._values), texture._recipe.options()
        self.texture: Texture | None = None

    def sample(self, device: str, points: np.ndarray) -> np.ndarray:
        if self.texture is None:
            self.texture = Texture(self.values, **self.options, device=device)
        return np.asarray(self.texture.sample(points))


def sample(
    texture: Texture, points: np.ndarray, scheduler: Scheduler, device: str | None
) -> np.ndarray:
    with working(scheduler, _Grid(texture), device) as workers:
        pieces = np.array_split(points, workers.parts(None, len(points) // FEWEST_POINTS))
        return np.concatenate(list(workers.map(_Grid.sample, pieces)))
