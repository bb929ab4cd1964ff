"""Laying a texture's values out on a device, as a `Sampler`."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from texels.compiler import Static
from texels.runtime import (
    CPU,
    Native,
    Packed,
    address_of,
    array_module,
    first_true,
    move,
    pack,
    texture_object,
)
from texels.texture._axis import REPEATING, Axis, Even
from texels.texture._descriptor import Recipe
from texels.texture._geometry import Ruler
from texels.texture.filters._cubic import prefilter
from texels.texture.filters._filter import TAPS
from texels.texture.sampling._sampler import WIDEST_TEXEL, Sampler
from texels.texture.sampling._unit import MARGIN, Unit

# Offsets are 32-bit, and coordinates may be float32, only under these.
MOST_FOR_INT32 = 2**30
LONGEST_FOR_FLOAT32 = 2**22


def as_real(array: Native) -> Native:
    """A complex array as one with a last axis of two parts."""
    return array[..., None].view(array.real.dtype) if array.dtype.kind == "c" else array


def sampler_at(recipe: Recipe, device: str, address: int, owner: object = None) -> Packed | None:
    """A sampler of the texels at this address, if the recipe has had one that can be copied."""
    like = recipe.templates.get(device)
    return like and Packed(like.type, address.to_bytes(8, sys.byteorder) + like.words[8:], owner)


class Storage:
    """A texture's memory on one device, and the kernel argument that points into it."""

    def __init__(self, recipe: Recipe, values: Native, device: str) -> None:
        self.recipe, self.device = recipe, device
        self._on_unit: Any = None  # CuPy's texture object, which must outlive its handle
        self.values = move(values, device)
        self.texels = self._coefficients(self.values) if recipe.filter == "cubic" else self.values
        self.shape = self.texels.shape[: recipe.ndim]
        known = sampler_at(recipe, device, address_of(self.texels), self.texels)
        self.sampler = known or self._described()
        if not (known or recipe.hardware) and all(ruler.nodes is None for ruler in recipe.rulers):
            recipe.templates[device] = self.sampler._replace(owner=None)

    def _described(self) -> Packed:
        recipe = self.recipe
        windowed = recipe.numbers > WIDEST_TEXEL
        needs_float64 = (
            recipe.fill_parts.dtype == np.float64
            or max(self.shape) > LONGEST_FOR_FLOAT32
            or any(ruler.nodes is not None for ruler in recipe.rulers)
        )
        sampler = Sampler(
            values=self.texels.reshape(-1),
            axes=self._axes(self.shape, recipe.rulers),
            filter=recipe.filter,
            width=Static(WIDEST_TEXEL // 2 if windowed else recipe.numbers),
            fill=tuple(recipe.fill_parts),
            coordinate=np.dtype(np.float64 if needs_float64 else np.float32),
            channel_axis=bool(recipe.channels),
            half=self.texels.dtype == np.float16,
            short=min(self.shape) < TAPS[recipe.filter],
            windowed=windowed,
            unit=self._unit() if recipe.hardware and recipe.filter != "nearest" else None,
        )
        return pack(sampler)._replace(owner=(sampler, self._on_unit))

    def _coefficients(self, values: Native) -> Native:
        recipe, xp = self.recipe, array_module(self.device)
        samples = values.astype(recipe.filtered, copy=False)
        if (at := first_true(~xp.isfinite(samples))) is not None:
            raise ValueError(
                f"values{list(at)} is {samples[at]}, which filter='cubic' would "
                "spread over the whole grid. 'catmull-rom', 'bspline' and 'linear' keep it local."
            )
        return prefilter(self.device, as_real(samples), recipe.modes, recipe.fill_parts)

    def _axes(self, shape: Sequence[int], rulers: Sequence[Ruler]) -> tuple[Axis, ...]:
        numbers = self.recipe.numbers
        index: Any = np.int32 if math.prod(shape) * numbers < MOST_FOR_INT32 else np.int64
        strides = [math.prod(shape[k + 1 :]) * numbers for k in range(len(shape))]
        axes = zip(shape, strides, self.recipe.modes, rulers, strict=True)
        return tuple(Axis(index(n), index(s), mode, *self._geometry(r)) for n, s, mode, r in axes)

    def _geometry(self, ruler: Ruler) -> tuple[Any, ...]:
        if self.recipe.normalised:
            return None, None, None, self.recipe.normalised
        if ruler.nodes is not None:
            sense = np.sign(ruler.spacing)
            return None, move(ruler.nodes * sense, self.device), sense
        if (ruler.origin, ruler.spacing) == (0, 1):
            return ()
        exact = np.array([ruler.origin, ruler.spacing, 1 / ruler.spacing])
        with np.errstate(over="ignore"):
            return ((Even(*exact.astype(np.float32)), Even(*exact)),)

    def _unit(self) -> Unit:
        recipe, xp = self.recipe, array_module(self.device)
        values = self.values.astype(recipe.filtered, copy=False)
        margins = [MARGIN * (recipe.filter == "cubic" and m not in REPEATING) for m in recipe.modes]
        for axis, (mode, margin) in enumerate(zip(recipe.modes, margins, strict=True)):
            if margin:
                widths = [(margin * (k == axis),) * 2 for k in range(values.ndim)]
                how = {"constant_values": recipe.fill} if mode == "border" else {"mode": "edge"}
                values = xp.pad(values, widths, **how)
        shape = values.shape[: recipe.ndim]
        texels = self._coefficients(values) if recipe.filter == "cubic" else as_real(values)
        texels, handle = texels.reshape(*shape, recipe.numbers), 0
        if self.device != CPU:
            if recipe.numbers == 3:
                texels = xp.concatenate([texels, texels[..., :1]], axis=-1)
            self._on_unit = texture_object(texels, recipe.modes, np.resize(recipe.fill_parts, 4))
            texels, handle = xp.empty(0, np.float32), self._on_unit.ptr
        axes = self._axes(shape, [Ruler(0, 1)] * recipe.ndim)
        return Unit(np.uint64(handle), texels.reshape(-1), axes, tuple(map(Static, margins)))  # type: ignore[arg-type]
