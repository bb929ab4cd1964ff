"""Interpolating many fields that share their coordinates, along some axes of one array."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from texels.runtime import AnyArray, Call
from texels.texture._descriptor import Descriptor, describe
from texels.texture._operations import Batch, run_sample
from texels.texture._storage import Storage, as_real
from texels.texture.resampling._passes import AxisPass, run_passes
from texels.texture.resampling._weights import axis_weights


class FieldAxis(NamedTuple):
    """An axis to interpolate along. It extrapolates, and a NaN among the targets gives NaN."""

    nodes: np.ndarray
    filter: str
    targets: np.ndarray


def _descriptor(axes: Sequence[FieldAxis], dtype: np.dtype, result: np.dtype) -> Descriptor:
    nodes, filters, _ = zip(*axes, strict=True)
    options: dict[str, Any] = {"axes": nodes, "least_type": result.name, "snaps": False}
    return describe(tuple(map(len, nodes)), dtype, None, filters, "extrapolate", **options)


def sample_outer(values: AnyArray, axes: Mapping[int, FieldAxis], dtype: np.dtype) -> AnyArray:
    """Give the values at every combination of the targets, each of which replaces its axis."""
    with Call(values) as call:
        texels, tables = call.read(call.view(values, "values")), {}
        shape = [len(axes[k].targets) if k in axes else n for k, n in enumerate(texels.shape)]
        result = call.output(tuple(shape), dtype)
        for k, axis in axes.items() if result.size else ():
            d = _descriptor([axis], texels.dtype, dtype)
            tables[k] = AxisPass(axis_weights(d, 0, axis.targets), dtype, call.device)
            if d.has_prefilter:
                parts = as_real(texels.astype(dtype, copy=False))
                parts = d.filters[0].prefilter(call.device, parts, k, d.modes[0], d.fill_parts)
                texels = (
                    call.xp.ascontiguousarray(parts).view(dtype).reshape(parts.shape[: len(shape)])
                )
        if result.size:
            run_passes(call, texels, tables, as_real(np.zeros(1, dtype)).ravel(), result)
        return call.result(result, may_round=True)


def sample_pointwise(values: AnyArray, axes: Sequence[FieldAxis], dtype: np.dtype) -> AnyArray:
    """Give the values at points. The targets have one shape, which replaces the last axes."""
    with Call(values) as call:
        texels = call.view(values, "values")
        leading, points = texels.shape[: -len(axes)], np.stack([a.targets for a in axes], axis=-1)
        result = call.output(leading + points.shape[:-1], dtype)
        if result.size:
            is_copied = all(axis.filter == "nearest" for axis in axes)
            texels = call.read(texels, dtype if is_copied else None)
            storage = Storage(_descriptor(axes, texels.dtype, dtype), texels, call.device)
            planes = math.prod(leading) if math.prod(leading) > 1 else None
            batch = Batch(1, points.size // len(axes), planes=planes)
            run_sample(storage, batch, call.read(points, np.float64), result, 0)
        return call.result(result, may_round=True)
