"""torch's `grid_sample`, on textures."""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor

from texels.interop.torch._autograd import sample
from texels.runtime import one_of, run_when_compiling
from texels.texture import serialise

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
    -1 to 1. "wrap" repeats the whole row of samples.
    """
    if not (isinstance(input, Tensor) and isinstance(grid, Tensor)):
        raise TypeError("input and grid must be torch tensors; for other arrays use Texture")
    input, grid = _autocast(input), _autocast(grid)
    _check(input, grid)
    ndim, dtype = input.ndim - 2, input.dtype
    if dtype in (torch.float16, torch.bfloat16):
        input, grid = input.float(), grid.float()
    in_planes = _reads_planes(input, grid)
    options = _options(ndim, mode, padding_mode, bool(align_corners), in_planes)
    if not input.numel() or not grid.numel():
        linked = input.sum() + grid.sum()  # This gives the empty result a gradient.
        result = input.new_zeros((*input.shape[:2], *grid.shape[1:-1])) + linked
    elif in_planes:
        result = sample(input.contiguous(), grid.contiguous(), options)
    else:
        result = sample(input.movedim(1, -1).contiguous(), grid.contiguous(), options).movedim(
            -1, 1
        )
    return result if result.dtype == dtype else result.to(dtype)


def _reads_planes(input: Tensor, grid: Tensor) -> bool:
    """Whether to keep the channels first, or to move them last, where one load brings several.

    Moving them pays when each texel is read by scattered points. A grid of the input's own shape is
    taken for a warp, whose neighbouring points read neighbouring texels of a plane.
    """
    channels, size, points = input.shape[1], input.shape[2:], grid.shape[1:-1]
    if FORCED is not None:
        return FORCED
    if channels > 1 and input.stride(1) == 1:
        return False
    return channels < 4 or points == size or 2 * math.prod(points) < math.prod(size)


FORCED = None


@run_when_compiling
def _options(*arguments: Any) -> str:
    return _options_for(*arguments)


@cache
def _options_for(
    ndim: int, mode: str, padding_mode: str, align_corners: bool, in_planes: bool
) -> str:
    address = _MODES[one_of("padding_mode", padding_mode, _MODES)]
    return serialise(
        ndim,
        _FILTERS[one_of("mode", mode, _FILTERS)],
        "reflect" if address == "mirror" and align_corners else address,
        normalised="centres" if align_corners else "edges",
        batch_ndim=1,
        channels_first=in_planes,
        is_reversed=True,
    )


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
