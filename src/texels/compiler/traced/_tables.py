"""`SharedArray`: an argument that stays in memory, so that each item reads only the entries it names."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from texels.compiler._maths import from_half
from texels.compiler._memory import Array
from texels.compiler._value import Value
from texels.compiler.traced._numbers import (
    Indexed,
    Scalar,
    Traced,
    check_traced_indices,
    each,
    position_in,
    traced,
)

MOST_IN_REGISTERS = 16  # An array of up to this many numbers is loaded as soon as it is named.
MOST_IN_A_VECTOR = 256


class SharedArray(Indexed):
    """Part of an array, from element `start`. Its strides count elements."""

    def __init__(
        self,
        array: Array,
        is_half: bool,
        start: Value,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None = None,
    ) -> None:
        self._array, self._is_half, self._start, self.shape = array, is_half, Scalar(start), shape
        self._strides = strides or tuple(math.prod(shape[k + 1 :]) for k in range(len(shape)))
        self.dtype = np.dtype(np.float32) if is_half else array.dtype

    def loaded_if_small(self) -> Traced:
        return traced(self) if 0 < self.size <= MOST_IN_REGISTERS else self

    def scalars(self) -> np.ndarray:
        if not 0 < self.size <= MOST_IN_A_VECTOR:
            raise ValueError(
                f"an array of shape {self.shape} cannot be used whole: a vector has 1 to "
                f"{MOST_IN_A_VECTOR} numbers. Index it, in a tx.fori_loop if need be."
            )

        def load(offset: int) -> Scalar:
            stored = self._array.shifted(int(offset)).load(self._start.value)
            return Scalar(from_half(stored) if self._is_half else stored)

        return each(load, np.tensordot(np.array(self._strides, int), np.indices(self.shape), 1))

    def __getitem__(self, index: Any) -> Any:
        indices = list(index) if isinstance(index, tuple) else [index]
        check_traced_indices(indices, self.shape)
        indices += [slice(None)] * (self.ndim - len(indices))
        start, shape, strides = self._start.value, list[int](), list[int]()
        for i, length, stride in zip(indices, self.shape, self._strides, strict=True):
            if isinstance(i, slice):
                kept = range(length)[i]
                start, shape = start + kept.start * stride, [*shape, len(kept)]
                strides.append(kept.step * stride)
            elif not length or not (isinstance(i, Scalar) or -length <= i < length):
                raise IndexError(f"index {i} is out of bounds for an axis of length {length}")
            else:
                position = position_in(i, length) if isinstance(i, Scalar) else int(i) % length
                start = start + position * stride
        part = SharedArray(self._array, self._is_half, start, tuple(shape), tuple(strides))
        return part.loaded_if_small()
