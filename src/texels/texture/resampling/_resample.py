"""`Texture.resample` inside a `Call`: choosing between separable passes and the affine kernel."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from texels.runtime import AnyArray, Call, Native, Variable, check_fits, copy_into, flat
from texels.texture._descriptor import Descriptor
from texels.texture._missing import parts, quotient
from texels.texture._storage import Storage, as_real
from texels.texture.resampling._affine import AffineMap, launch_shape, sample_affine
from texels.texture.resampling._mapping import GridMap
from texels.texture.resampling._passes import AxisPass, run_passes
from texels.texture.resampling._weights import AxisWeights, axis_weights


def result_type(d: Descriptor, antialias: bool, dtype: Any) -> np.dtype:
    """Check the type that is asked for. By default it is that of `sample`, or of a weighted sum."""
    if dtype is None:
        return d.filtered if antialias else d.result
    wanted = np.dtype(
        str(dtype).removeprefix("torch.") if "torch" in type(dtype).__module__ else dtype
    )
    if (
        wanted.kind not in "biufc"
        or wanted.char in "gG"
        or (wanted.kind == "c") != (d.dtype.kind == "c")
    ):
        raise TypeError(f"dtype={wanted} cannot hold the samples of a texture of {d.dtype}")
    return wanted.newbyteorder("=")


def resample(
    call: Call, storage: Storage, grid: GridMap, dtype: np.dtype, entries: tuple[Variable, ...]
) -> AnyArray:
    """`entries` is the matrix in C order, if the map is not separable."""
    shape = grid.shape + storage.descriptor.channels
    if (size := dtype.itemsize * math.prod(shape)) > 1 << 30:
        check_fits(size, call.device, "the result")
    result = call.output(shape, dtype)
    found = call.scratch(shape, np.float32) if dtype == np.float16 else result
    if result.size and not entries:
        _run(call, storage, _tables(grid, call.device), grid.antialias, found)
    elif result.size:
        affine, sampler = AffineMap.onto(grid.shape, entries), _blurred(call, storage, grid).sampler
        sample_affine.run(
            call.device, launch_shape(grid.shape), sampler, affine, flat(as_real(found))
        )
    if found is not result:
        copy_into(result, found)
    return call.result(result, may_round=True)


@lru_cache(maxsize=32)
def _tables(grid: GridMap, device: str) -> dict[int, AxisPass]:
    d = grid.descriptor
    along = [axis_weights(d, k, grid.coordinates(k), grid.stretch(k)) for k in range(d.ndim)]
    changed = [k for k, each in enumerate(along) if not _is_identity(each, d.stored_grid[k])]
    return {k: AxisPass(along[k], d.filtered, device) for k in changed or [0]}


def _is_identity(given: AxisWeights, length: int) -> bool:
    is_own = given.indices == np.arange(len(given.indices))[:, None]
    is_whole = ((given.weights * is_own).sum(axis=1) == 1).all()
    return bool(len(given.indices) == length and is_whole and not given.weights[~is_own].any())


def _run(
    call: Call, storage: Storage, tables: dict[int, AxisPass], is_sum: bool, out: Native
) -> None:
    d, texels = storage.descriptor, storage.texels
    if d.dtype.kind == "c" and d.has_prefilter:
        texels = texels.view(d.filtered)[..., 0]
    if not d.skips_missing or (d.is_nearest and not is_sum):
        fill = _parts_of(d.fill, d.filtered) if is_sum else d.fill_parts
        return run_passes(call, texels, tables, fill, out)
    sums = []
    for values, fill_value in parts(call.xp, texels, d.fill):
        sums.append(call.xp.empty(out.shape, d.filtered))
        run_passes(call, values, tables, _parts_of(fill_value, d.filtered), sums[-1])
    means = quotient(call.xp, sums[0], sums[1], np.nan).reshape(1, -1)
    copy = AxisWeights(np.zeros((1, 1), int), np.ones((1, 1)), np.zeros(1))
    convert = {0: AxisPass(copy, d.filtered, call.device)}
    return run_passes(call, means, convert, _parts_of(0, d.filtered), out.reshape(1, -1))


def _parts_of(number: complex, dtype: np.dtype) -> np.ndarray:
    return as_real(np.array([number], dtype)).ravel()  # type: ignore[no-any-return]


def _blurred(call: Call, storage: Storage, grid: GridMap) -> Storage:
    """Give the texture with the detail removed that the result's steps would alias."""
    d = storage.descriptor
    stretches = [grid.stretch(k) for k in range(d.ndim)]
    if max(stretches) == 1:
        return storage
    tables = {
        k: AxisPass(axis_weights(d, k, nodes, stretches[k]), d.filtered, call.device)
        for k, nodes in enumerate(d.axes())
        if stretches[k] > 1 or d.filters[k].has_prefilter or d.geometry[k].repeats_end
    }
    values = call.xp.empty(d.shape, d.filtered)
    _run(call, storage, tables, True, values)
    return Storage(replace(d, dtype=d.filtered, samplers={}), values, call.device)
