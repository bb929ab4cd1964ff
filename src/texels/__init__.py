"""Sample grids and unpack bits, on CPU threads or an NVIDIA GPU, from one source."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from texels import bits, cluster, coding, fluid, modem, orbits, telemetry, timestamps
    from texels.bits import Layout
    from texels.compiler.traced import fori_loop, while_loop
    from texels.interop.scipy import affine_transform, map_coordinates
    from texels.interop.torch import grid_sample
    from texels.interop.xarray import interp
    from texels.io import FormatError
    from texels.runtime import devices, kernel, set_threads, timed
    from texels.runtime._vectorize import vectorize
    from texels.texture import Texture

__version__ = "0.2.0"
__all__ = [
    "FormatError",
    "Layout",
    "Texture",
    "affine_transform",
    "bits",
    "cluster",
    "coding",
    "devices",
    "fluid",
    "fori_loop",
    "grid_sample",
    "interp",
    "kernel",
    "map_coordinates",
    "modem",
    "orbits",
    "set_threads",
    "telemetry",
    "timed",
    "timestamps",
    "vectorize",
    "while_loop",
]

_PACKAGES = {"bits", "cluster", "coding", "fluid", "modem", "orbits", "telemetry", "timestamps"}
_MODULES = {
    "FormatError": "io",
    "Layout": "bits",
    "Texture": "texture",
    "affine_transform": "interop.scipy",
    "fori_loop": "compiler.traced",
    "grid_sample": "interop.torch",
    "interp": "interop.xarray",
    "map_coordinates": "interop.scipy",
    "vectorize": "runtime._vectorize",
    "while_loop": "compiler.traced",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Import on first use, so that `import texels` does not wait for Numba."""
        if name not in __all__:
            raise AttributeError(f"module 'texels' has no attribute {name!r}")
        if name in _PACKAGES:
            return importlib.import_module(f"texels.{name}")
        found = getattr(importlib.import_module(f"texels.{_MODULES.get(name, 'runtime')}"), name)
        globals()[name] = found
        return found

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
