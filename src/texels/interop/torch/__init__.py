"""torch: tensors in and out, derivatives of sampling, and `grid_sample`."""

from texels.interop.torch import _arrays, _sampling  # noqa: F401 (They register themselves.)
from texels.interop.torch._grid_sample import grid_sample

__all__ = ["grid_sample"]
