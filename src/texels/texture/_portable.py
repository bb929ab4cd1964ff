"""`PortableTexture`: a texture on its way to workers."""

import threading
from typing import Any

import numpy as np

from texels.runtime import AnyArray, to_host
from texels.texture._texture import Texture

_lock = threading.Lock()


class PortableTexture:
    """A texture's values and options. It is built where it is sampled, so only workers need its device."""

    def __init__(self, texture: Texture) -> None:
        self.values: np.ndarray = to_host(texture._values)
        self.options = texture._descriptor.options()
        self._made: dict[str, Texture] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_made": {}}

    def sample(self, device: str, points: AnyArray) -> AnyArray:
        with _lock:
            if device not in self._made:
                self._made[device] = Texture(self.values, **self.options, device=device)
        return self._made[device].sample(points)
