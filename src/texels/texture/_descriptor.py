"""`Recipe`: all that there is to a texture but its values, and the checking of it."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from texels.runtime import Packed, one_of, shape_text
from texels.texture._axis import MODES, REPEATING
from texels.texture._frameworks import options_of, spelt
from texels.texture._geometry import Ruler, rulers
from texels.texture.filters._filter import KEYS, TAPS
from texels.texture.sampling._unit import MARGIN


@dataclass(frozen=True)
class Recipe:
    shape: tuple[int, ...]
    dtype: np.dtype
    filter: str
    modes: tuple[str, ...]
    fill: complex
    rulers: tuple[Ruler, ...]
    hardware: bool
    normalised: str | None = None  # as in `Axis`, for `grid_sample`

    @cached_property
    def ndim(self) -> int:
        return len(self.modes)

    @cached_property
    def channels(self) -> tuple[int, ...]:
        return self.shape[self.ndim :]

    @cached_property
    def filtered(self) -> np.dtype:
        """The type of a weighted sum of texels."""
        return np.result_type(self.dtype, np.float32)

    @cached_property
    def result(self) -> np.dtype:
        return (
            self.dtype if self.filter == "nearest" and self.dtype.kind in "biu" else self.filtered
        )

    @cached_property
    def numbers(self) -> int:
        """Real numbers in a texel."""
        return math.prod(self.channels) * (2 if self.dtype.kind == "c" else 1)

    @cached_property
    def fill_parts(self) -> np.ndarray:
        fill = np.array([self.fill], self.result)
        return fill.view(fill.real.dtype)

    def options(self) -> dict[str, Any]:
        """The arguments of a `Texture` like this one."""
        options = {
            "ndim": self.ndim,
            "filter": self.filter,
            "address": self.modes,
            "fill": self.fill,
        }
        options["precision"] = "hardware" if self.hardware else "exact"
        if any(ruler.nodes is not None for ruler in self.rulers):
            return {**options, "axes": self.axes()}
        origin, spacing, _ = zip(*self.rulers, strict=True)
        return {**options, "origin": origin, "spacing": spacing}

    @cached_property
    def spelling(self) -> str:
        return spelt(**self.options())

    @cached_property
    def templates(self) -> dict[str, Packed]:
        """For each device, a packed sampler that only needs pointing at other texels."""
        return {}

    def axes(self) -> tuple[np.ndarray, ...]:
        return tuple(r.coordinates(n).copy() for r, n in zip(self.rulers, self.shape, strict=False))

    def rows_of(self, points: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of an array of points, without its axis of components."""
        if points[-1:] == (self.ndim,):
            return points[:-1]
        if points == (0,) or (self.ndim == 1 and len(points) < 2):
            return points
        raise ValueError(self._wrong_points(points))

    def _wrong_points(self, shape: tuple[int, ...]) -> str:
        components = shape[-1] if shape else 1
        message = (
            f"points have {components} components but this texture has {self.ndim} "
            f"{'axis' if self.ndim == 1 else 'axes'} (shape {shape_text(self.shape)})."
        )
        if components == len(self.shape) - 1:
            return f"{message} If its last axis holds channels, pass ndim={components}."
        if self.ndim == 1:
            return f"{message} Pass points[..., None]."
        if shape[:1] == (self.ndim,):
            return f"{message} Components go last: pass np.moveaxis(points, 0, -1)."
        return message

    def check_unit(self) -> None:
        """Refuse what the texture unit lacks."""
        lacks = [f"address='{m}'" for m in self.modes if m in ("reflect", "extrapolate")]
        if self.filter in KEYS:
            lacks.append(f"filter='{self.filter}', whose weights can be negative")
        if self.filtered.itemsize != 4 * self.fill_parts.size and self.filter != "nearest":
            lacks.append(f"{self.dtype} values; convert them to float32")
        if self.numbers > 4:
            lacks.append("more than 4 channels")
        longest = 16384 if self.ndim == 3 or set(self.modes) & set(REPEATING) else 65536
        if max(self.shape[: self.ndim]) + 2 * MARGIN * (self.filter == "cubic") > longest:
            lacks.append(f"axes of more than {longest} texels")
        if lacks:
            raise ValueError(f"the texture unit does not take {lacks[0]}. Use precision='exact'.")


def recipe_for(shape: tuple[int, ...], dtype: np.dtype, *options: Any) -> Recipe:
    """The recipe for `Texture`'s options.

    Making one takes longer than a GPU takes to sample a large grid, so plain ones are remembered.
    """
    try:
        plain = _plain(options)
    except LookupError:
        return _checked(shape, dtype, *options)
    return _remembered(shape, dtype, *plain)


@lru_cache(maxsize=64)
def recipe_of(shape: tuple[int, ...], dtype: np.dtype, spelling: str) -> Recipe:
    """The recipe for options that were `spelt`."""
    options = options_of(spelling)
    normalised = options.pop("normalised", None)
    return replace(_checked(shape, dtype, **options), normalised=normalised)


def _plain(option: Any) -> Any:
    """A short, immutable copy of an option."""
    if option is None or isinstance(option, str | int | float | complex):
        return option
    if isinstance(option, list | tuple) and len(option) <= 8:
        return tuple(map(_plain, option))
    raise LookupError


def _checked(
    shape: tuple[int, ...],
    dtype: np.dtype,
    ndim: int | None = None,
    filter: str = "linear",
    address: str | Sequence[str] = "clamp",
    fill: complex = 0.0,
    origin: Any = None,
    spacing: Any = None,
    axes: Any = None,
    precision: str = "exact",
) -> Recipe:
    if dtype.char in "gG":
        raise TypeError(f"values of {dtype} are not supported: convert them to 64 bits")
    grid = _grid_shape(shape, ndim)
    filter, modes = one_of("filter", filter, TAPS), _modes(address, len(grid))
    if filter == "keys" and "extrapolate" in modes:
        raise ValueError(
            "filter='keys' does not keep straight lines straight, so it cannot extrapolate"
        )
    hardware = one_of("precision", precision, ("exact", "hardware")) == "hardware"
    needs_even = f"filter='{filter}'" if TAPS[filter] > 2 else None
    needs_even = needs_even or ("precision='hardware'" if hardware else None)
    places = rulers(grid, origin, spacing, axes, modes, needs_even)
    recipe = Recipe(shape, dtype.newbyteorder("="), filter, modes, fill, places, hardware)
    _check_fill(recipe)
    if hardware:
        recipe.check_unit()
    return recipe


_remembered = lru_cache(maxsize=256, typed=True)(_checked)


def _grid_shape(shape: tuple[int, ...], ndim: int | None) -> tuple[int, ...]:
    count = len(shape) if ndim is None else operator.index(ndim)
    if count not in (len(shape), len(shape) - 1):
        raise ValueError(
            f"ndim={count} does not fit values of shape {shape}: it must be their number of axes, "
            "or one less if the last holds channels"
        )
    if not 1 <= count <= 3:
        hint = " If the last holds channels, pass ndim=3." if len(shape) == 4 else ""
        raise ValueError(f"a texture has 1, 2 or 3 axes, not {count} (shape {shape}).{hint}")
    if not math.prod(shape):
        raise ValueError(f"values of shape {shape} are empty")
    return shape[:count]


def _modes(address: str | Sequence[str], ndim: int) -> tuple[str, ...]:
    modes = list(address) if isinstance(address, list | tuple) else [address] * ndim
    if len(modes) != ndim:
        raise ValueError(f"address has {len(modes)} modes but there are {ndim} axes")
    return tuple(one_of("address", mode, MODES) for mode in modes)


def _check_fill(recipe: Recipe) -> None:
    fill, result = recipe.fill, recipe.result
    if not isinstance(fill, numbers.Complex if result.kind == "c" else numbers.Real | np.bool_):
        raise TypeError(
            f"fill must be one {'' if result.kind == 'c' else 'real '}number, not {fill!r}"
        )
    if result.kind in "biu":
        low, high = (0, 1) if result.kind == "b" else (np.iinfo(result).min, np.iinfo(result).max)
        if not (low <= fill.real <= high and fill == int(fill.real)):
            raise ValueError(f"fill={fill} cannot be held by this texture's {result} result")
    elif recipe.filter == "cubic" and "border" in recipe.modes and not np.isfinite(fill):
        raise ValueError(
            f"filter='cubic' would spread fill={fill} over the whole grid. "
            "'catmull-rom', 'bspline' and 'linear' keep it local."
        )
