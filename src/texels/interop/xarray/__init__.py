"""xarray: its `interp`, on textures."""

from texels.interop.xarray._interp import interp

__all__ = ["interp"]
