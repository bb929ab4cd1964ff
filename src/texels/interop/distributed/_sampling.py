"""`texels sample` on a cluster."""

from functools import partial

import numpy as np

from texels.interop.distributed._workers import Scheduler, working
from texels.texture import PortableTexture, Texture

FEWEST_POINTS = 1 << 16  # in a piece: fewer take less time to sample than to send


def sample(
    texture: Texture, points: np.ndarray, scheduler: Scheduler, device: str | None, order: int
) -> np.ndarray:
    with working(scheduler, PortableTexture.of(texture), device) as workers:
        pieces = np.array_split(points, workers.parts(None, len(points) // FEWEST_POINTS))
        found = workers.map(partial(PortableTexture.sample, order=order), pieces)
        return np.concatenate(list(found))
