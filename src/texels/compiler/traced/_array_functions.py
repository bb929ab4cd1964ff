"""NumPy's functions of whole vectors and matrices. Most are NumPy's own, run on arrays of `Scalar`s."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from texels.compiler.traced._numbers import FUNCTIONS, each, scalars_of, traced
from texels.compiler.traced._ufuncs import converted


def _of_first(function: Callable[..., Any], a: Any, *rest: Any, **options: Any) -> Any:
    return traced(function(scalars_of(a), *rest, **options))


def _of_two(function: Callable[..., Any], a: Any, b: Any) -> Any:
    return traced(function(scalars_of(a), scalars_of(b)))


def _joined(function: Callable[..., Any], parts: Sequence[Any], *rest: Any, **options: Any) -> Any:
    return traced(function([scalars_of(part) for part in parts], *rest, **options))


def _astype(a: Any, dtype: Any) -> Any:
    return traced(each(partial(converted, dtype=np.dtype(dtype)), scalars_of(a)))


def _widened(a: Any) -> Any:
    """Give integers in the 64 bits that NumPy sums them in."""
    a = traced(a)
    return a if a.dtype.kind == "f" else a.astype(np.uint64 if a.dtype.kind == "u" else np.int64)


def _as_floats(a: Any) -> Any:
    return a if (a := traced(a)).dtype.kind == "f" else a.astype(float)


def _reduced(combine: Any, prepare: Callable[[Any], Any], a: Any, axis: int | None = None) -> Any:
    scalars = scalars_of(prepare(a))
    parts = scalars.ravel() if axis is None else np.moveaxis(scalars, axis, 0)
    return reduce(combine, map(traced, parts))


def _mean(a: Any, axis: int | None = None) -> Any:
    total = _reduced(np.add, _as_floats, a, axis)
    return total / (a.size // total.size)


def _norm(x: Any, ord: float | None = None, axis: int | None = None) -> Any:
    x = _as_floats(x)
    if ord is None or (ord == 2 and (x.ndim == 1 or axis is not None)):
        return np.sqrt(np.sum(x * x, axis))
    if ord not in (1, np.inf) or (x.ndim > 1 and axis is None):
        raise ValueError("a vectorized function has the norms 1, 2 and inf, of vectors only")
    return (np.sum if ord == 1 else np.max)(abs(x), axis)


def _cross(a: Any, b: Any) -> Any:
    a, b = traced(a), traced(b)
    if a.shape != (3,) or b.shape != (3,):
        raise ValueError(f"np.cross takes two vectors of 3, not shapes {a.shape} and {b.shape}")
    return np.roll(a, -1) * np.roll(b, -2) - np.roll(a, -2) * np.roll(b, -1)


def _clip(a: Any, min: Any = None, max: Any = None) -> Any:
    a = a if min is None else np.maximum(a, min)
    return a if max is None else np.minimum(a, max)


def _round(a: Any, decimals: int = 0) -> Any:
    if a.dtype.kind != "f" and decimals >= 0:
        return a
    scale = 10.0 ** abs(decimals)
    return (np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale).astype(
        a.dtype
    )


def _position_of(is_better: Any, a: Any) -> Any:
    """Give the index of the first best entry. As in NumPy, NaN is the best."""
    best, *rest = scalars_of(a).flat
    found: Any = traced(np.int64(0))
    for k, entry in enumerate(rest, 1):
        wins = is_better(entry, best) | (np.isnan(entry) & ~np.isnan(best))
        best, found = np.where(wins, entry, best), np.where(wins, k, found)
    return found


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _astype(np.broadcast_to(scalars_of(fill_value), a.shape), dtype or a.dtype)


_REARRANGING = (
    *(np.reshape, np.ravel, np.transpose, np.roll, np.flip, np.squeeze, np.expand_dims),
    *(np.broadcast_to, np.repeat, np.tile, np.diagonal, np.copy),
)
FUNCTIONS.update(
    {
        **{f: partial(_of_first, f) for f in (*_REARRANGING, np.trace, np.diff)},
        **{f: partial(_of_two, f) for f in (np.dot, np.inner, np.outer, np.matmul, np.append)},
        **{f: partial(_joined, f) for f in (np.stack, np.concatenate, np.hstack, np.vstack)},
        **dict.fromkeys((np.min, np.amin), partial(_reduced, np.minimum, traced)),
        **dict.fromkeys((np.max, np.amax), partial(_reduced, np.maximum, traced)),
        np.sum: partial(_reduced, np.add, _widened),
        np.prod: partial(_reduced, np.multiply, _widened),
        np.any: partial(_reduced, np.logical_or, partial(_astype, dtype=bool)),
        np.all: partial(_reduced, np.logical_and, partial(_astype, dtype=bool)),
        np.cumsum: lambda a, axis=None: _of_first(np.cumsum, _widened(a), axis),
        np.mean: _mean,
        np.argmin: partial(_position_of, np.less),
        np.argmax: partial(_position_of, np.greater),
        np.linalg.norm: _norm,
        np.cross: _cross,
        np.clip: _clip,
        np.round: _round,
        np.astype: _astype,
        np.full_like: _full_like,
        np.zeros_like: lambda a, dtype=None: _full_like(a, 0, dtype),
        np.ones_like: lambda a, dtype=None: _full_like(a, 1, dtype),
        np.shape: lambda a: a.shape,
        np.ndim: lambda a: a.ndim,
        np.size: lambda a: a.size,
    }
)
