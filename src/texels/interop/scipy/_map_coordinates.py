"""SciPy's `map_coordinates`, on textures."""

from typing import Any

import numpy as np

from texels.runtime import AnyArray, Call, Native, eager, one_of
from texels.texture import Texture

_MODES = {
    "constant": "reflect",  # which shapes the spline inside; outside is `cval`, with no blending
    "grid-constant": "border",
    "nearest": "clamp",
    "reflect": "mirror",
    "grid-mirror": "mirror",
    "mirror": "reflect",
    "grid-wrap": "wrap",
}


@eager
def map_coordinates(
    input: AnyArray,
    coordinates: AnyArray,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: float = 0.0,
    prefilter: bool = True,
) -> AnyArray:
    """`scipy.ndimage.map_coordinates`, for orders 0, 1 and 3 and up to three axes, on any device.

    The first axis of `coordinates` holds the components. To sample one array often, keep a `Texture`.

    >>> import texels as tx
    >>> tx.map_coordinates([[0.0, 1.0], [2.0, 3.0]], [[0.5, 2.0], [0.5, 1.0]], order=1)
    array([1.5, 0. ])
    """
    if order not in (0, 1, 3):
        raise ValueError(f"order={order} is not supported: it must be 0, 1 or 3")
    if mode == "wrap":
        raise ValueError(
            "mode='wrap', which overlaps the end samples, is not supported: use 'grid-wrap'"
        )
    address = _MODES[one_of("mode", mode, _MODES)]
    filter = {0: "nearest", 1: "linear", 3: "cubic" if prefilter else "bspline"}[order]
    out = output if hasattr(output, "shape") and not isinstance(output, type | np.dtype) else None
    with Call(input, coordinates, out) as call:
        values, columns = call.view(input, "input"), call.view(coordinates, "coordinates")
        if not 1 <= values.ndim <= 3:
            raise ValueError(
                f"an input of {values.ndim} axes is not supported: it must have 1, 2 or 3"
            )
        if columns.shape[:1] != (values.ndim,):
            raise ValueError(
                f"coordinates have shape {columns.shape}, but need a first axis of {values.ndim}"
            )
        given = (
            values.dtype
            if output is None
            else output
            if out is None
            else call.view(out, "output").dtype
        )
        dtype = np.dtype(given).newbyteorder("=")
        if dtype.kind != "c" and (values.dtype.kind == "c" or np.iscomplexobj(cval)):
            raise TypeError(f"a complex input or cval needs a complex output, not {dtype}")
        precise = dtype.kind in "biu" or dtype.itemsize > (8 if dtype.kind == "c" else 4)
        kept = order == 0 and address != "border"
        values = call.read(
            values, np.result_type(values.dtype, float) if precise and not kept else None
        )
        points = call.read(call.xp.moveaxis(call.read(columns), 0, -1))
        last = call.xp.asarray(values.shape) - 1
        places = _folded(points, last, address) if order == 0 else points
        found = Texture(values, None, filter, address, cval if address == "border" else 0).sample(
            places
        )
        result = call.output(found.shape, dtype, out)
        result[...] = _rounded(call.xp, found, dtype)
        if mode == "constant":
            outside = ~((points >= 0) & (points <= last)).all(axis=-1)
            call.xp.copyto(
                result, _rounded(call.xp, call.xp.asarray(1.0 * cval), dtype), "unsafe", outside
            )
        return call.result(result)


def _folded(points: Native, last: Native, address: str) -> Native:
    """SciPy reflects a coordinate before it rounds a half up."""
    if address not in ("mirror", "reflect"):
        return points
    low, span = (-0.5, last + 1) if address == "mirror" else (0.0, last.clip(1))
    folded = abs((points - low + span) % (2 * span) - span) + low
    if address == "reflect":  # but not within a cell past the last sample
        late = (points > 0) & (points % (2 * span) < last + 1)
        folded[late] = points[late]
    return folded


def _rounded(xp: Any, values: Native, dtype: np.dtype) -> Native:
    """As SciPy stores a float in an integer: halves away from zero, and clipped. A bool truncates."""
    if dtype.kind == "b" and values.dtype.kind == "f":
        return xp.trunc(values)
    if dtype.kind not in "iu" or values.dtype.kind != "f":
        return values
    limits = np.iinfo(dtype)
    whole = xp.trunc(xp.nan_to_num(values) + xp.copysign(0.5, values))
    return xp.clip(whole, limits.min, np.nextafter(float(limits.max) + 1, 0))
