"""torch's `grid_sample`, on textures."""

import torch
from torch import Tensor

from texels.interop._torch_sampling import sample
from texels.runtime import one_of
from texels.texture._frameworks import spelt

_FILTERS = {"bilinear": "linear", "nearest": "nearest", "bicubic": "keys"}
_MODES = {"zeros": "border", "border": "clamp", "reflection": "mirror", "wrap": "wrap"}


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """`torch.nn.functional.grid_sample`, with also `padding_mode="wrap"`, and "bicubic" in 3D.

    `input` is (N, C, H, W) or (N, C, D, H, W). The last axis of `grid` is (x, y) or (x, y, z), from
    -1 to 1. "wrap" repeats the whole row of samples. The result is laid out channels last.
    """
    filter = _FILTERS[one_of("mode", mode, _FILTERS)]
    address = _MODES[one_of("padding_mode", padding_mode, _MODES)]
    address = "reflect" if address == "mirror" and align_corners else address
    if not (isinstance(input, Tensor) and isinstance(grid, Tensor)):
        raise TypeError("input and grid must be torch tensors; for other arrays use Texture")
    input, grid = _autocast(input), _autocast(grid)
    _check(input, grid)
    ndim, dtype = input.ndim - 2, input.dtype
    if not input.numel() or not grid.numel():
        linked = input.sum() + grid.sum()  # so that the empty result has a gradient
        return input.new_zeros((*input.shape[:2], *grid.shape[1:-1])) + linked
    if dtype in (torch.float16, torch.bfloat16):
        input, grid = input.float(), grid.float()
    options = spelt(ndim, filter, address, normalised="centres" if align_corners else "edges")
    points = grid.flip(-1)
    volumes = input.movedim(1, -1).contiguous()
    if len(input) == 1:
        result = sample(volumes.squeeze(0), points, options)
    else:
        pairs = zip(volumes.unbind(), points.unbind(), strict=True)
        result = torch.stack([sample(values, places, options) for values, places in pairs])
    return result.movedim(-1, 1).to(dtype)


def _autocast(tensor: Tensor) -> Tensor:
    """Under autocast, torch samples in float32."""
    half = tensor.dtype in (torch.float16, torch.bfloat16)
    return tensor.float() if half and torch.is_autocast_enabled(tensor.device.type) else tensor


def _check(input: Tensor, grid: Tensor) -> None:
    if not input.is_floating_point() or (input.dtype, input.device) != (grid.dtype, grid.device):
        raise TypeError(
            f"input ({input.dtype} on {input.device}) and grid ({grid.dtype} on {grid.device}) "
            "must be of one floating type, on one device"
        )
    if input.ndim not in (4, 5) or (grid.ndim, grid.shape[-1], len(grid)) != (
        input.ndim,
        input.ndim - 2,
        len(input),
    ):
        raise ValueError(
            f"input has shape {tuple(input.shape)} and grid {tuple(grid.shape)}; they must be "
            "(N, C, H, W) and (N, h, w, 2), or (N, C, D, H, W) and (N, d, h, w, 3)"
        )
    if 0 in input.shape[2:]:
        raise ValueError(f"input has shape {tuple(input.shape)}, with nothing to sample")
