"""The signatures of `scipy.ndimage`, on textures."""

from texels.interop.scipy._affine_transform import affine_transform
from texels.interop.scipy._map_coordinates import map_coordinates

__all__ = ["affine_transform", "map_coordinates"]
