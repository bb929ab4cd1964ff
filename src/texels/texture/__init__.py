"""Sampling a grid."""

# For the kernels of the other rooms; not promised to users.
from texels.texture._geometry import per_axis as per_axis
from texels.texture._kernels import store_samples as store_samples
from texels.texture._sampler import WIDEST_TEXEL as WIDEST_TEXEL
from texels.texture._sampler import Sampler as Sampler
from texels.texture._texture import Texture

__all__ = ["Texture"]
