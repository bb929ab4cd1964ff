"""Sampling a grid."""

# For the kernels of the other rooms; not promised to users.
from texels.texture._derivatives import derivatives as derivatives
from texels.texture._geometry import NEARLY_EVEN as NEARLY_EVEN
from texels.texture._geometry import per_axis as per_axis
from texels.texture._kernels import store_samples as store_samples
from texels.texture._nodes import grid_from_table as grid_from_table
from texels.texture._sampler import WIDEST_TEXEL as WIDEST_TEXEL
from texels.texture._sampler import Sampler as Sampler
from texels.texture._texture import Texture

__all__ = ["Texture"]
