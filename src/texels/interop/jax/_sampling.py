"""A `Texture`'s methods under JAX's transformations. The kernels work on XLA's own buffers.

There are two primitives. `sample` gives derivatives of some order, and is linear in the values but
for the fill. `splat` is its transpose, and is given the values for their shape.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from typing import Any

import jax
from jax import numpy as jnp
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from texels.interop.jax._arrays import narrowed
from texels.runtime import CPU, Native, array_module, on_stream, to_host, wait
from texels.texture import (
    Framework,
    RecordedSampling,
    amended,
    deserialise,
    frameworks,
    recorded_sampling,
)

Axes = Sequence[int | None]
_DLPACK_CUDA = 2

sample_p, splat_p = Primitive("texels_sample"), Primitive("texels_splat")


def _operation(values: Any, options: str) -> RecordedSampling:
    return recorded_sampling(values.shape, values.dtype, options)


def _sample_type(values: Any, points: Any, *, options: str) -> Any:
    operation = _operation(values, options)
    return jax.core.ShapedArray(operation.result_shape(values.shape, points.shape), operation.dtype)


def _splat_type(values: Any, points: Any, weights: Any, *, options: str) -> Any:
    return jax.core.ShapedArray(values.shape, values.dtype)


def _sample_kernel(
    operation: RecordedSampling, out: Native, values: Native, points: Native
) -> None:
    operation.sample(values, points, out)


def _splat_kernel(operation: RecordedSampling, out: Native, *arrays: Native) -> None:
    out.fill(0)
    values, points, weights = arrays
    operation.vjp(values, points, weights, out, None)


def _on_buffers(kernel: Callable[..., None], type_of: Any, *arrays: jax.Array, options: str) -> Any:
    operation = _operation(arrays[0], options)

    def run(context: Any, *buffers: Any) -> None:
        platform, ordinal = buffers[0].__dlpack_device__()
        device = f"cuda:{ordinal}" if platform == _DLPACK_CUDA else CPU
        with nullcontext() if device == CPU else on_stream(context.stream, ordinal):
            kernel(operation, *map(array_module(device).asarray, buffers))
            wait(device)

    return buffer_callback(run, type_of(*arrays, options=options))(*arrays)


def _is_zero(tangent: Any) -> bool:
    return isinstance(tangent, ad.Zero) or tangent.dtype == jax.dtypes.float0


def _direction(operation: RecordedSampling, values: Any, points: Any, in_points: Any) -> jax.Array:
    shape = operation.direction_shape(values.shape, points.shape)
    return in_points.reshape(shape).astype(operation.descriptor.filtered)


def _sample_jvp(primals: Any, tangents: Any, *, options: str) -> tuple[jax.Array, Any]:
    (values, points), (in_values, in_points) = primals, tangents
    operation, result = _operation(values, options), sample_p.bind(*primals, options=options)
    if operation.dtype.kind not in "fc":
        return result, ad.Zero(jax.core.ShapedArray(result.shape, jax.dtypes.float0))
    terms = []
    if not _is_zero(in_values):
        terms.append(sample_p.bind(in_values, points, options=operation.linear_part))
    if not _is_zero(in_points):
        slopes = sample_p.bind(values, points, options=operation.next_order)
        terms.append((slopes * _direction(operation, values, points, in_points)).sum(-1))
    return result, sum(terms[1:], terms[0]) if terms else jnp.zeros_like(result)


def _splat_jvp(primals: Any, tangents: Any, *, options: str) -> tuple[jax.Array, Any]:
    (values, points, weights), (_, in_points, in_weights) = primals, tangents
    operation, result = _operation(values, options), splat_p.bind(*primals, options=options)
    terms = []
    if not _is_zero(in_weights):
        terms.append(splat_p.bind(values, points, in_weights, options=options))
    if not _is_zero(in_points):
        outer = weights[..., None] * _direction(operation, values, points, in_points)
        terms.append(splat_p.bind(values, points, outer, options=operation.next_order))
    return result, sum(terms[1:], terms[0]) if terms else jnp.zeros_like(result)


def _sample_transpose(weights: Any, values: Any, points: Any, *, options: str) -> list[Any]:
    like = jnp.zeros(values.aval.shape, values.aval.dtype)
    return [splat_p.bind(like, points, ad.instantiate_zeros(weights), options=options), None]


def _splat_transpose(grid: Any, values: Any, points: Any, _: Any, *, options: str) -> list[Any]:
    linear = _operation(values, options).linear_part
    return [None, None, sample_p.bind(ad.instantiate_zeros(grid), points, options=linear)]


def _as_a_batch(primitive: Primitive, arrays: Any, axes: Axes, *, options: str) -> tuple[Any, int]:
    """Put the mapped axis first in every array. Points that do not vary along it are not copied."""
    size = next(a.shape[axis] for a, axis in zip(arrays, axes, strict=True) if axis is not None)
    batched = [
        jnp.moveaxis(a, axis, 0)
        if axis is not None
        else jnp.broadcast_to(a, (1 if k == 1 else size, *a.shape))
        for k, (a, axis) in enumerate(zip(arrays, axes, strict=True))
    ]
    batch_ndim = deserialise(options).get("batch_ndim", 0) + 1
    return primitive.bind(*batched, options=amended(options, batch_ndim=batch_ndim)), 0


def _sample_batch(arrays: Any, axes: Axes, *, options: str) -> tuple[Any, int]:
    if axes[0] is not None or axes[1] is None:
        return _as_a_batch(sample_p, arrays, axes, options=options)
    values, points = arrays
    position = _operation(values, options).batch_ndim  # The mapped axis is only more points.
    return sample_p.bind(values, jnp.moveaxis(points, axes[1], position), options=options), position


def _run_eagerly(primitive: Primitive, *arrays: Any, options: str) -> Any:
    with jax.disable_jit(False):
        return _jitted(primitive, options)(*arrays)


@lru_cache(maxsize=256)
def _jitted(primitive: Primitive, options: str) -> Any:
    return jax.jit(partial(primitive.bind, options=options))


for _primitive, _kernel, _type_of, _jvp, _transpose, _batch in (
    (sample_p, _sample_kernel, _sample_type, _sample_jvp, _sample_transpose, _sample_batch),
    (
        splat_p,
        _splat_kernel,
        _splat_type,
        _splat_jvp,
        _splat_transpose,
        partial(_as_a_batch, splat_p),
    ),
):
    _primitive.def_impl(partial(_run_eagerly, _primitive))
    _primitive.def_abstract_eval(_type_of)
    mlir.register_lowering(
        _primitive, mlir.lower_fun(partial(_on_buffers, _kernel, _type_of), False)
    )
    ad.primitive_jvps[_primitive] = _jvp
    ad.primitive_transposes[_primitive] = _transpose
    batching.primitive_batchers[_primitive] = _batch


def _is_traced(array: jax.Array) -> bool:
    return isinstance(array, jax.core.Tracer)


def _as_arrays(values: Any, points: Any, options: str) -> tuple[jax.Array, jax.Array]:
    """Give the values, in a type whose samples JAX can hold, and the points with their last axis."""
    values = _asarray(values)
    operation, points = _operation(values, options), jnp.asarray(points)
    if (allowed := jax.dtypes.canonicalize_dtype(operation.dtype)) != operation.dtype:
        values = values.astype(allowed)
    descriptor = operation.descriptor
    return values, points.reshape(*descriptor.rows_of(points.shape), descriptor.ndim)


def _sample(values: Any, points: Any, options: str) -> jax.Array:
    return sample_p.bind(*_as_arrays(values, points, options), options=options)


def _splat(values: Any, points: Any, weights: Any, options: str) -> jax.Array:
    weights = jnp.asarray(weights)
    values, points = _as_arrays(values, points, options)
    operation = _operation(values, options)
    shape = operation.check_weights(
        values.shape, points.shape, weights.shape, jnp.iscomplexobj(weights)
    )
    dtype = jax.dtypes.canonicalize_dtype(operation.descriptor.filtered)
    amounts = jnp.broadcast_to(weights.astype(dtype), shape)
    return splat_p.bind(values.astype(dtype), points, amounts, options=options)


def _asarray(array: Any, *_: Any) -> jax.Array:
    is_own = isinstance(array, jax.Array)
    return array if is_own else jnp.asarray(narrowed(to_host(array), may_round=True))


frameworks["jax"] = Framework(
    *(_is_traced, _sample, _splat, _is_traced),
    xp=jnp,
    asarray=_asarray,
    astype=lambda array, dtype: array.astype(jax.dtypes.canonicalize_dtype(dtype)),
    descriptor=lambda values, options: _operation(values, options).descriptor,
)
