"""torch's `grid_sample`, on textures."""

import math
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor

from texels.interop.torch._autograd import sample
from texels.interop.torch._direct import is_plain_eager
from texels.runtime import one_of, run_when_compiling
from texels.texture import serialise

Shape = tuple[int, ...]

_HALF = torch.float16, torch.bfloat16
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

    >>> import torch, texels as tx
    >>> image, centre = torch.tensor([[[[0.0, 1.0], [2.0, 3.0]]]]), torch.zeros(1, 1, 1, 2)
    >>> tx.grid_sample(image, centre, align_corners=True)
    tensor([[[[1.5000]]]])
    """
    if not (isinstance(input, Tensor) and isinstance(grid, Tensor)):
        raise TypeError("input and grid must be torch tensors; for other arrays use Texture")
    if input.dtype in _HALF or grid.dtype in _HALF:
        if not torch.is_autocast_enabled(input.device.type):  # Autocast samples in float32.
            _check_types(input.dtype, input.device, grid.dtype, grid.device)
            found = grid_sample(input.float(), grid.float(), mode, padding_mode, align_corners)
            return found.to(input.dtype)
        input, grid = (x.float() if x.dtype in _HALF else x for x in (input, grid))
    shape, is_last = input.shape, input.ndim > 1 and input.stride(1) == 1
    kinds = input.dtype, input.device, grid.dtype, grid.device
    choose = _remembered_choice if is_plain_eager() else _choice
    options, in_planes = choose(
        shape, grid.shape, is_last, kinds, mode, padding_mode, align_corners
    )
    if options is None:
        linked = input.sum() + grid.sum()  # This gives the empty result a gradient.
        return input.new_zeros((*shape[:2], *grid.shape[1:-1])) + linked
    if in_planes:
        return sample(input.contiguous(), grid.contiguous(), options)
    return sample(input.movedim(1, -1).contiguous(), grid.contiguous(), options).movedim(-1, 1)


def _choice(
    input: Shape,
    grid: Shape,
    is_channels_last: bool,
    kinds: tuple[Any, ...],
    mode: str,
    padding_mode: str,
    align_corners: bool | None,
) -> tuple[str | None, bool]:
    """Check the arguments. Give the operation unless it is empty, and whether it reads planes."""
    _check_types(*kinds)
    _check_shapes(input, grid)
    in_planes = _reads_planes(input, grid, is_channels_last, kinds[1].type == "cuda")
    options = _options(len(input) - 2, mode, padding_mode, bool(align_corners), in_planes)
    return None if 0 in (*input, *grid) else options, in_planes


_remembered_choice = lru_cache(maxsize=256)(_choice)


def _reads_planes(input: Shape, grid: Shape, is_channels_last: bool, on_gpu: bool) -> bool:
    """Whether to keep the channels first, or to move them last, where one load brings several.

    Moving them pays when the points are many and scattered. A grid of the input's own shape is
    taken for a warp, whose neighbouring points read neighbouring texels of a plane. A CPU is faster
    in planes then, but an H100 is 1.1 to 1.3 times faster with the channels last.
    """
    channels, size, points = input[1], input[2:], grid[1:-1]
    if channels > 1 and is_channels_last:
        return False
    if channels < 4 or (points == size and not on_gpu):
        return True
    return (16 if on_gpu else 2) * math.prod(points) < math.prod(size)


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


def _check_types(dtype: Any, device: Any, grid_dtype: Any, grid_device: Any) -> None:
    if not dtype.is_floating_point or (dtype, device) != (grid_dtype, grid_device):
        raise TypeError(
            f"input ({dtype} on {device}) and grid ({grid_dtype} on {grid_device}) "
            "must be of one floating type, on one device"
        )


def _check_shapes(input: Shape, grid: Shape) -> None:
    ndim = len(input)
    if ndim not in (4, 5) or len(grid) != ndim or (grid[0], grid[-1]) != (input[0], ndim - 2):
        raise ValueError(
            f"input has shape {tuple(input)} and grid {tuple(grid)}; they must be "
            "(N, C, H, W) and (N, h, w, 2), or (N, C, D, H, W) and (N, d, h, w, 3)"
        )
    if 0 in input[2:]:
        raise ValueError(f"input has shape {tuple(input)}, with nothing to sample")
