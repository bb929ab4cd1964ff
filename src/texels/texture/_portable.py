"""`PortableTexture`: a texture on its way to workers."""

import threading
from typing import Any

import numpy as np

from texels.runtime import AnyArray, Native, to_host
from texels.texture._descriptor import deserialise
from texels.texture._texture import Texture

_lock = threading.Lock()


class PortableTexture:
    """A texture's values and options. It is built where it is sampled, so only workers need its device."""

    def __init__(self, values: Native, options: str) -> None:
        self.values: np.ndarray = to_host(values)
        self.options = deserialise(options)
        self._made: dict[str, Texture] = {}

    @classmethod
    def of(cls, texture: Texture) -> "PortableTexture":
        return cls(texture._values, texture._options)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_made": {}}

    def sample(self, device: str, points: AnyArray, order: int = 0) -> AnyArray:
        with _lock:
            if device not in self._made:
                self._made[device] = Texture(self.values, **self.options, device=device)
        return self._made[device]._derivatives(points, order, None)
