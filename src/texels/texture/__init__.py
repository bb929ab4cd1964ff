"""Sampling a grid."""

# For the kernels of the other rooms; not promised to users.
from texels.texture._geometry import NEARLY_EVEN as NEARLY_EVEN
from texels.texture._geometry import per_axis as per_axis
from texels.texture._texture import Texture
from texels.texture.files._grids import grid_from_table as grid_from_table
from texels.texture.sampling._jets import derivatives as derivatives
from texels.texture.sampling._kernels import store_samples as store_samples
from texels.texture.sampling._sampler import WIDEST_TEXEL as WIDEST_TEXEL
from texels.texture.sampling._sampler import Sampler as Sampler

__all__ = ["Texture"]
