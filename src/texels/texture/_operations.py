"""Sampling and its adjoints inside a `Call`: checking the arrays, and choosing the kernel."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import WIDEST_ACCESS, Static
from texels.runtime import CPU, AnyArray, Call, Native, array_module, flat, to_host
from texels.texture._descriptor import Descriptor
from texels.texture._storage import Storage, as_real
from texels.texture.sampling import _batch_kernels, _kernels
from texels.texture.sampling._batch_kernels import BatchLayout
from texels.texture.sampling._bounds import OutsideError, first_outside
from texels.texture.sampling._texels import WIDEST_TEXEL

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
MOST_THREADS_A_POINT = 8


class Batch(NamedTuple):
    """The sizes of a batch of textures, each with points of its own or all with the same."""

    items: int
    points: int  # in each item
    shares_values: bool = True
    shares_points: bool = True
    planes: int | None = None  # the number of channels, if they come first
    is_reversed: bool = False  # A point's first component runs along the last axis.


def points_on_device(call: Call, points: Native) -> Native:
    """Give points on the device, in the precision that they are located in."""
    if points.dtype.kind == "c":
        raise TypeError("points must be real, not complex")
    is_single = points.dtype.kind == "f" and points.dtype.itemsize <= 4
    return call.read(points, _SINGLE if is_single else _DOUBLE)


def sample(call: Call, storage: Storage, points: AnyArray, order: int, out: AnyArray) -> AnyArray:
    """Give the texture, or its derivatives of one order, at the caller's points."""
    descriptor, given = storage.descriptor, call.view(points, "points")
    moved, rows = points_on_device(call, given), descriptor.rows_of(given.shape)
    check_inside(storage, moved, rows)
    call.protect(storage.values)
    result = call.output(rows + descriptor.sample_shape(order), descriptor.result_type(order), out)
    run_sample(storage, Batch(1, math.prod(rows)), moved, result, order)
    return call.result(result, may_round=True)


def splat(call: Call, storage: Storage, points: AnyArray, weights: AnyArray) -> AnyArray:
    descriptor, given = storage.descriptor, call.view(points, "points")
    moved, rows = points_on_device(call, given), descriptor.rows_of(given.shape)
    amounts, shape = call.view(weights, "weights"), rows + descriptor.channels
    descriptor.check_weights(amounts.shape, amounts.dtype.kind == "c", shape)
    amounts = call.read(amounts, descriptor.filtered)
    if amounts.shape != shape:
        amounts = call.read(call.xp.broadcast_to(amounts, shape))
    check_inside(storage, moved, rows)
    batch, stored = Batch(1, math.prod(rows)), descriptor.stored_grid + descriptor.channels
    if descriptor.skips_missing:
        presence = (storage.values == storage.values).astype(descriptor.filtered)
        total = _present_weight(storage, presence, batch, moved).reshape(shape)
        amounts = call.xp.where(total == 0, 0, amounts / call.xp.where(total == 0, 1, total))
    grid = call.output(stored, descriptor.filtered, zeroed=True)
    run_vjp(storage, batch, moved, amounts, grid, None, 0)
    grid = prefilter_adjoint(descriptor, call.device, grid)
    return call.result(grid * presence if descriptor.skips_missing else grid, may_round=True)


def _present_weight(storage: Storage, presence: Native, batch: Batch, points: Native) -> Native:
    """Give the sum of the weights of the texels that are not missing, at each point."""
    d = storage.descriptor
    plain = replace(
        d, dtype=d.filtered, fill=int(d.fill == d.fill), skips_missing=False, samplers={}
    )
    total = array_module(storage.device).empty((batch.points, *d.channels), d.filtered)
    run_sample(Storage(plain, presence, storage.device), batch, points, total, 0)
    return total


def check_inside(storage: Storage, points: Native, rows: tuple[int, ...]) -> None:
    """Name the first point that `address="raise"` refuses. The points are on the device."""
    d = storage.descriptor
    if "raise" not in d.address:
        return
    first = first_outside(storage.device, storage.sampler, points, d.ndim)
    if first is None:
        return
    point, ends = (
        to_host(points.reshape(-1, d.ndim)[first]),
        np.array([x[[0, -1]] for x in d.axes()]),
    )
    beyond = np.maximum(ends.min(axis=1) - point, point - ends.max(axis=1))
    axis = int(np.nanargmax(np.where(np.array(d.address) == "raise", beyond, -np.inf)))
    name = f"points{[int(i) for i in np.unravel_index(first, rows)] or ''}"
    raise OutsideError(name, [float(str(x)) for x in point], axis, ends[axis].tolist())


def prefilter_adjoint(descriptor: Descriptor, device: str, grid: Native) -> Native:
    """Turn a gradient to the stored texels into one to the values. It may have leading axes."""
    d, leading = descriptor, grid.shape[: grid.ndim - len(descriptor.shape)]
    if not d.has_prefilter and d.stored_grid == d.shape[: d.ndim]:
        return grid
    parts, xp = as_real(grid), array_module(device)
    for axis, (filter, mode) in enumerate(zip(d.filters, d.modes, strict=True)):
        position = len(leading) + axis
        parts = filter.prefilter_adjoint(device, parts, position, mode, d.distinct_grid[axis])
        if d.geometry[axis].repeats_end:
            parts = xp.pad(parts, [(0, int(k == position)) for k in range(parts.ndim)])
    return xp.ascontiguousarray(parts).view(d.filtered).reshape(leading + d.shape)


def run_sample(storage: Storage, batch: Batch, points: Native, out: Native, order: int) -> None:
    arguments = flat(points), flat(out), Static(order)
    is_simple = batch.items == 1 and batch.planes is None and not batch.is_reversed
    if is_simple and storage.descriptor.numbers <= WIDEST_TEXEL:
        _kernels.sample.run(storage.device, batch.points, storage.sampler, *arguments)
        return
    layout = _layout(storage, batch)
    shape = batch.items, batch.points * layout.threads
    _batch_kernels.sample_batch.run(storage.device, shape, storage.sampler, layout, *arguments)


def run_vjp(
    storage: Storage,
    batch: Batch,
    points: Native,
    weights: Native,
    values_gradient: Native | None,
    points_gradient: Native | None,
    order: int,
) -> None:
    """Add to each item's gradient to its stored texels, and write its gradient to its points."""
    layout, kernel = _layout(storage, batch), _batch_kernels.sample_batch_vjp
    gradients = [
        None if array is None else flat(array) for array in (values_gradient, points_gradient)
    ]
    arguments = storage.sampler, layout, flat(points), flat(weights), *gradients, Static(order)
    # CPU threads must not add to the same texels, so each takes whole items.
    adds, grain = values_gradient is not None, None
    if adds and batch.items > 1 and batch.points:
        grain = batch.points * -(-kernel.grain // batch.points)
    shape = batch.items, batch.points * layout.threads
    kernel.run(storage.device, shape, *arguments, grain=grain, serial=adds and batch.items == 1)


def _layout(storage: Storage, batch: Batch) -> BatchLayout:
    d = storage.descriptor
    size = math.prod(d.stored_grid) * d.numbers * (batch.planes or 1)
    window, threads = None, 1
    access = WIDEST_ACCESS // d.fill_parts.itemsize
    if storage.device != CPU and d.numbers > access and d.numbers % access == 0 and not d.hardware:
        # Neighbouring threads read and add neighbouring 16 bytes of one texel.
        window = access
        threads = min(MOST_THREADS_A_POINT, 1 << (d.numbers // window).bit_length() - 1)
    elif d.numbers > WIDEST_TEXEL:
        window = WIDEST_TEXEL if storage.device == CPU else WIDEST_TEXEL // 2
    sizes: list[Any] = [
        size,
        0 if batch.shares_values else size,
        0 if batch.shares_points else batch.points * d.ndim,
        batch.points,
        batch.planes,
    ]
    return BatchLayout(
        *sizes,
        window=window and Static(window),
        alignment=Static(window if window and d.numbers % window == 0 else 1),
        threads=Static(threads),
        is_reversed=batch.is_reversed,
    )  # type: ignore[misc]
