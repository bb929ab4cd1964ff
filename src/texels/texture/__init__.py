"""Sampling a grid.

The names outside `__all__` are for the other packages, and are not promised to users.
"""

from texels.texture._axis import Axis as Axis
from texels.texture._descriptor import descriptor_for as descriptor_for
from texels.texture._descriptor import deserialise as deserialise
from texels.texture._descriptor import serialise as serialise
from texels.texture._frameworks import Framework as Framework
from texels.texture._frameworks import frameworks as frameworks
from texels.texture._frameworks import tracker_of as tracker_of
from texels.texture._geometry import NEARLY_EVEN as NEARLY_EVEN
from texels.texture._geometry import per_axis as per_axis
from texels.texture._operations import points_on_device as points_on_device
from texels.texture._portable import PortableTexture as PortableTexture
from texels.texture._recorded import RecordedSampling as RecordedSampling
from texels.texture._recorded import amended as amended
from texels.texture._recorded import recorded_sampling as recorded_sampling
from texels.texture._storage import Storage as Storage
from texels.texture._texture import Texture
from texels.texture._texture import first_axis_coordinates as first_axis_coordinates
from texels.texture._texture import texture_call as texture_call
from texels.texture._times import duration_in_seconds as duration_in_seconds
from texels.texture._times import epoch_of as epoch_of
from texels.texture._times import is_time as is_time
from texels.texture._times import seconds_since as seconds_since
from texels.texture.files._dates import coordinate_columns as coordinate_columns
from texels.texture.files._dates import parse_point as parse_point
from texels.texture.files._grids import grid_from_table as grid_from_table
from texels.texture.files._plot import plot_texture as plot_texture
from texels.texture.files._points import column_names as column_names
from texels.texture.files._points import read_grid as read_grid
from texels.texture.files._points import read_points as read_points
from texels.texture.files._points import warn_outside as warn_outside
from texels.texture.resampling._affine import AffineMap as AffineMap
from texels.texture.resampling._affine import launch_shape as launch_shape
from texels.texture.resampling._fields import FieldAxis as FieldAxis
from texels.texture.resampling._fields import sample_outer as sample_outer
from texels.texture.resampling._fields import sample_pointwise as sample_pointwise
from texels.texture.sampling._jets import value_of as value_of
from texels.texture.sampling._kernels import store_samples as store_samples
from texels.texture.sampling._sampler import Sampler as Sampler
from texels.texture.sampling._sampler import derivatives as derivatives
from texels.texture.sampling._texels import WIDEST_TEXEL as WIDEST_TEXEL

__all__ = ["Texture"]
