"""Traced numbers and vectors. They have NumPy's shapes and types, and hold one item in each lane."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from texels.compiler._flow import require
from texels.compiler._value import Value, cast, where

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""The formula for each of NumPy's functions that traced values support."""

constants_met: ContextVar[list[str]] = ContextVar("constants_met")
"""The constants that a function has used so far. It is set only while a loop is traced."""

_METHODS = "all any argmax argmin clip cumsum dot max mean min prod ravel round sum transpose trace"


def _apply(function: Any, *arguments: Any, **options: Any) -> Any:
    if function not in FUNCTIONS:
        name = getattr(function, "__name__", function)
        raise TypeError(f"np.{name} cannot be used in a vectorized function")
    if "out" in options:
        raise TypeError(
            "a traced value cannot be written into a NumPy array: write a = a + b, not a += b or out="
        )
    keeps_axes = options.pop("keepdims", False)
    result = FUNCTIONS[function](*arguments, **options)
    if keeps_axes:
        ones = np.ones(np.shape(arguments[0]))
        return traced(result).reshape(
            function(ones, *arguments[1:], **options, keepdims=True).shape
        )
    return result


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """A value that differs from item to item, or that is not known until the function runs."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        key = ufunc if method == "__call__" else f"{ufunc.__name__}.{method}"
        return _apply(key, *inputs, **options)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        return _apply(function, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        """NumPy calls `x.sqrt()` and the like on the elements of `np.array([x, y])`."""
        function = None if name.startswith("_") else getattr(np, name, None)
        if name in _METHODS.split() or (isinstance(function, np.ufunc) and function in FUNCTIONS):
            return lambda *arguments, **options: _apply(function, self, *arguments, **options)
        raise AttributeError(f"a traced value has no attribute {name!r}")

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "if, while, and, or, not, min and max cannot test a traced value, which differs from "
            "item to item. Write np.where(condition, a, b), tx.while_loop, & | ~, np.minimum or "
            "np.maximum. To build a vector, write np.stack([x, y]), not np.array."
        )

    def __index__(self) -> NoReturn:
        raise TypeError(
            "a traced value is not a Python integer. For a loop, write tx.fori_loop. To convert it, "
            "write x.astype(int). To index an array with it, pass that as an argument with in_axes None."
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            "a traced value is not a Python number. Write np.sqrt(x) for math.sqrt(x), "
            "x.astype(np.float32) for np.float32(x), and np.stack([x, y]) for a vector."
        )

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TypeError(
            "a vectorized function cannot write into an array: return its results, and build a "
            "changed vector with np.stack or np.where"
        )

    def __round__(self, decimals: int = 0) -> Any:
        return _apply(np.round, self, decimals)

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{list(self.shape) or ''}>"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def T(self) -> Any:
        return traced(scalars_of(self).T)

    def astype(self, dtype: Any) -> Any:
        return _apply(np.astype, self, dtype)

    def reshape(self, *shape: Any) -> Any:
        return traced(scalars_of(self).reshape(*shape))

    def copy(self) -> Traced:
        return self

    def scalars(self) -> np.ndarray:
        """Give an array of `Scalar`s of this shape."""
        raise NotImplementedError


# `x += y` makes a new value, as in JAX.
for _name in "add sub mul matmul truediv floordiv mod pow lshift rshift and xor or".split():  # noqa: SIM905
    setattr(Traced, f"__i{_name}__", getattr(Traced, f"__{_name}__"))


class Scalar(Traced):
    """One number. A weak one stands for a Python number, and takes the type of what it meets."""

    shape = ()

    def __init__(self, number: Any, is_weak: bool = False) -> None:
        self._number, self.is_weak = number, is_weak
        self.dtype = number.dtype if isinstance(number, Value) else np.result_type(number)
        if self.dtype.kind not in "biuf" or self.dtype.char in "eg":
            raise TypeError(f"a vectorized function cannot compute with {self.dtype}: {number!r}")
        if not isinstance(number, Value) and (met := constants_met.get(None)) is not None:
            met.append(repr(number))

    @property
    def constant(self) -> Any:
        """The number, if it is known when compiling, or else `None`."""
        return None if isinstance(self._number, Value) else self._number

    @property
    def value(self) -> Value:
        if self.constant is not None:
            return cast(self.constant, self.dtype)
        if not self._number.is_in_scope:
            raise TypeError(
                "a traced value is used outside the loop's body, or the call, that made it. "
                "Return it from the body, as part of the loop's state."
            )
        return self._number  # type: ignore[no-any-return]

    def promoted(self, dtype: np.dtype) -> Value:
        """Give it in the common type of an operation. A Python integer must fit that type."""
        if self.is_weak and self.constant is not None:
            return cast(np.array(self.constant, dtype).item(), dtype)
        value = self.value.astype(dtype)
        if self.is_weak and dtype.kind in "iu" and dtype != self.dtype:
            fits = (value.astype(self.dtype) == self.value) & ((value < 0) == (self.value < 0))
            require(fits, f"a Python integer does not fit the {dtype} that it is combined with")
        return value

    def scalars(self) -> np.ndarray:
        boxed = np.empty((), object)
        boxed[()] = self
        return boxed


class Indexed(Traced):
    """A vector, a matrix or a larger array."""

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        raise NotImplementedError


class Tensor(Indexed):
    """A few numbers of one type, in registers."""

    def __init__(self, scalars: np.ndarray) -> None:
        self._scalars, self.shape, self.dtype = scalars, scalars.shape, scalars.flat[0].dtype

    def scalars(self) -> np.ndarray:
        return self._scalars

    def __getitem__(self, index: Any) -> Any:
        indices, scalars = list(index) if isinstance(index, tuple) else [index], self._scalars
        if any(isinstance(i, Traced) for i in indices):
            check_traced_indices(indices, self.shape)
        for axis in (k for k, i in enumerate(indices) if isinstance(i, Traced)):
            position = position_in(indices[axis], self.shape[axis])
            scalars, indices[axis] = _selected(scalars, axis, position), 0
        return traced(scalars[tuple(indices)])


def _selected(scalars: np.ndarray, axis: int, position: Value) -> np.ndarray:
    """Give the entries at a position along an axis, which is kept with a length of 1."""

    def select(*choices: Scalar) -> Scalar:
        found = choices[0].value
        for k, choice in enumerate(choices[1:], 1):
            found = where(position == k, choice.value, found)
        return Scalar(found, choices[0].is_weak)

    return each(select, *np.split(scalars, scalars.shape[axis], axis))


def check_traced_indices(indices: list[Any], shape: tuple[int, ...]) -> None:
    if len(indices) > len(shape):
        raise IndexError(f"{len(indices)} indices are too many for an array of shape {shape}")
    if not all(isinstance(i, Scalar | slice | int | np.integer) for i in indices):
        raise TypeError("index with one integer or slice for each axis, as in table[i, j]")


def position_in(index: Scalar, length: int) -> Value:
    """Give an index as one from 0 to `length`. One out of bounds is an error, or unused."""
    if index.dtype.kind not in "iu":
        raise TypeError(f"an index must be an integer, not {index.dtype}: write x.astype(int)")
    position = index.value.astype(np.int64)
    if index.dtype.kind == "i":
        position = where(position < 0, position + length, position)
    is_inside = position.view(np.uint64) < length
    require(is_inside, f"an index is out of bounds for an axis of length {length}")
    return where(is_inside, position, 0)


def scalars_of(thing: Any) -> np.ndarray:
    """Give an array of `Scalar`s, from traced values, numbers, arrays, or lists of them."""
    if isinstance(thing, Traced):
        return thing.scalars()
    if isinstance(thing, int | float | complex | np.generic):
        return Scalar(thing, is_weak=type(thing) in (int, float)).scalars()
    if isinstance(thing, np.ndarray) and not thing.ndim:
        return scalars_of(thing[()])
    if isinstance(thing, list | tuple | np.ndarray | range) and len(thing):
        return np.stack([scalars_of(part) for part in thing])
    raise TypeError(f"a vectorized function cannot compute with {thing!r}")


def each(function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    """Apply a function to the corresponding elements of arrays that broadcast together."""
    arrays = np.broadcast_arrays(*arrays)
    results = np.empty(arrays[0].shape, object)
    for index in np.ndindex(results.shape):
        results[index] = function(*(array[index] for array in arrays))
    return results


def common_type_of(*scalars: Scalar) -> tuple[np.dtype, bool]:
    """Give NumPy's type for a result of these numbers, and whether it is still weak."""
    kinds = [s.dtype.type(0).item() if s.is_weak else s.dtype for s in scalars]
    return np.result_type(*kinds), all(s.is_weak for s in scalars)


def traced(thing: Any) -> Scalar | Tensor:
    """Give a number or a tensor, with one type for all its entries."""
    scalars = scalars_of(thing)
    if not scalars.ndim:
        return scalars.item()  # type: ignore[no-any-return]
    dtype, is_weak = common_type_of(*scalars.flat)

    def unified(s: Scalar) -> Scalar:
        return s if (s.dtype, s.is_weak) == (dtype, is_weak) else Scalar(s.promoted(dtype), is_weak)

    return Tensor(each(unified, scalars))
