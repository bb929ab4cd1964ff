"""The signatures of `scipy.ndimage`, on textures."""

from texels.interop.scipy._map_coordinates import map_coordinates

__all__ = ["map_coordinates"]
