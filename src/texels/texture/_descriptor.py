"""`Descriptor`: all that there is to a texture but its values, and the checking of it."""

from __future__ import annotations

import json
import math
import numbers
import operator
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from texels.runtime import Packed, one_of, run_when_compiling, shape_text, to_host
from texels.texture._axis import MODES, REPEATING
from texels.texture._geometry import AxisGeometry, geometry_of, periods_of
from texels.texture.filters import FILTERS, Filter
from texels.texture.sampling._unit import MARGIN

MOST_AXES = 8
OPTIONS = (
    *("ndim", "filter", "address", "fill", "origin", "spacing", "axes", "precision"),
    *("period", "missing"),
)
"""The arguments of `Texture` that a descriptor is made from, in their order."""


@dataclass(frozen=True, eq=False)
class Descriptor:
    shape: tuple[int, ...]
    dtype: np.dtype
    filters: tuple[Filter, ...]
    address: tuple[str, ...]  # as the user names each axis's mode
    fill: complex
    geometry: tuple[AxisGeometry, ...]
    hardware: bool
    skips_missing: bool
    normalised: str | None = None  # as in `Axis`, for `grid_sample`
    least_type: np.dtype = np.dtype(np.float32)  # noqa: RUF009 (It is the least precision of a sum.)
    samplers: dict[str, Packed] = field(default_factory=dict)
    """For each device, a packed sampler that only needs pointing at the texels."""

    @cached_property
    def ndim(self) -> int:
        return len(self.address)

    @cached_property
    def modes(self) -> tuple[str, ...]:
        """The mode that each axis's filter works in."""
        return tuple(map(_working_mode, self.filters, self.address))

    @cached_property
    def distinct_grid(self) -> tuple[int, ...]:
        """The number of samples along each axis, without the repeated end of a period."""
        return tuple(n - g.repeats_end for n, g in zip(self.shape, self.geometry, strict=False))

    @cached_property
    def channels(self) -> tuple[int, ...]:
        return self.shape[self.ndim :]

    @cached_property
    def stored_grid(self) -> tuple[int, ...]:
        """The number of texels along each axis, after any prefilter."""
        along = zip(self.filters, self.distinct_grid, self.modes, strict=True)
        return tuple(filter.stored_length(length, mode) for filter, length, mode in along)

    @cached_property
    def is_nearest(self) -> bool:
        return all(filter.taps == 1 for filter in self.filters)

    @cached_property
    def has_prefilter(self) -> bool:
        return any(filter.has_prefilter for filter in self.filters)

    @cached_property
    def filtered(self) -> np.dtype:
        """The type of a weighted sum of texels."""
        return np.result_type(self.dtype, self.least_type)

    @cached_property
    def result(self) -> np.dtype:
        return self.dtype if self.is_nearest and self.dtype.kind in "biu" else self.filtered

    def result_type(self, order: int) -> np.dtype:
        """Give the type of the derivatives of this order."""
        return self.filtered if order else self.result

    def sample_shape(self, order: int) -> tuple[int, ...]:
        """Give the shape of the derivatives of this order at one point."""
        return self.channels + (self.ndim,) * order

    @cached_property
    def numbers(self) -> int:
        """The number of real numbers in a texel."""
        return math.prod(self.channels) * (2 if self.dtype.kind == "c" else 1)

    @cached_property
    def fill_parts(self) -> np.ndarray:
        fill = np.array([self.fill], self.result)
        return fill.view(fill.real.dtype)

    def options(self) -> dict[str, Any]:
        """Give the arguments of a `Texture` like this one."""
        options = {
            "ndim": self.ndim,
            "filter": tuple(filter.name for filter in self.filters),
            "address": self.address,
            "fill": self.fill,
            "precision": "hardware" if self.hardware else "exact",
            "period": tuple(axis.period for axis in self.geometry),
            "missing": "skip" if self.skips_missing else "propagate",
        }
        if any(axis.nodes is not None for axis in self.geometry):
            return {**options, "axes": self.axes()}
        origin, spacing, *_ = zip(*self.geometry, strict=True)
        return {**options, "origin": origin, "spacing": spacing}

    @cached_property
    def serialised(self) -> str:
        return serialise(**self.options())

    def axes(self) -> tuple[np.ndarray, ...]:
        return tuple(
            g.coordinates(n).copy() for g, n in zip(self.geometry, self.shape, strict=False)
        )

    def rows_of(self, points: tuple[int, ...]) -> tuple[int, ...]:
        """Give the shape of an array of points, without its axis of components."""
        if points[-1:] == (self.ndim,):
            return points[:-1]
        if points == (0,) or (self.ndim == 1 and len(points) < 2):
            return points
        raise ValueError(self._wrong_points(points))

    def check_weights(
        self, shape: tuple[int, ...], is_complex: bool, samples: tuple[int, ...]
    ) -> None:
        """Refuse weights that cannot stand for samples of this shape."""
        if is_complex and self.dtype.kind != "c":
            raise TypeError("weights are complex but this texture is real")
        pairs = zip(reversed(shape), reversed(samples), strict=False)
        if len(shape) > len(samples) or any(n not in (1, wanted) for n, wanted in pairs):
            raise ValueError(
                f"weights have shape {shape} but samples at these points have {samples}"
            )

    def _wrong_points(self, shape: tuple[int, ...]) -> str:
        components = shape[-1] if shape else 1
        message = (
            f"points have {components} components but this texture has {self.ndim} "
            f"{'axis' if self.ndim == 1 else 'axes'} (shape {shape_text(self.shape)})."
        )
        if components == len(self.shape) - 1:
            return f"{message} If its last axis holds channels, pass ndim={components}."
        if 1 < components < self.ndim and shape[:1] != (self.ndim,):
            return f"{message} If its last axes hold channels, pass ndim={components}."
        if self.ndim == 1:
            return f"{message} Pass points[..., None]."
        if shape[:1] == (self.ndim,):
            return f"{message} Components go last: pass np.moveaxis(points, 0, -1)."
        return message


def descriptor_for(
    shape: tuple[int, ...], dtype: np.dtype, *options: Any, **named: Any
) -> Descriptor:
    """Check `Texture`'s options.

    That takes longer than a GPU takes to sample a large grid, so simple ones are remembered.
    """
    try:
        frozen = _frozen(options)
    except LookupError:
        return describe(shape, dtype, *options, **named)
    return _remembered(shape, dtype, *frozen, **named)


def _frozen(option: Any) -> Any:
    """Give a short, immutable copy of an option."""
    if option is None or isinstance(option, str | int | float | complex):
        return option
    if isinstance(option, list | tuple) and len(option) <= 16:
        return tuple(map(_frozen, option))
    raise LookupError


@run_when_compiling
def serialise(*options: Any, **named: Any) -> str:
    """Write a texture's options as text, which a framework can keep in its graph."""
    return json.dumps(dict(zip(OPTIONS, options, strict=False), **named), default=_as_json)


def _as_json(number: Any) -> Any:
    if isinstance(number, complex):
        return {"real": number.real, "imag": number.imag}
    return to_host(number).tolist()


def deserialise(text: str) -> dict[str, Any]:
    return dict(json.loads(text, object_hook=lambda d: complex(**d) if "imag" in d else d))


def describe(
    shape: tuple[int, ...],
    dtype: np.dtype,
    ndim: int | None = None,
    filter: str | Sequence[str] = "linear",
    address: str | Sequence[str] = "clamp",
    fill: complex = 0.0,
    origin: Any = None,
    spacing: Any = None,
    axes: Any = None,
    precision: str = "exact",
    period: Any = None,
    missing: str = "propagate",
    normalised: str | None = None,
    least_type: str = "float32",
    snaps: bool = True,
) -> Descriptor:
    """Check the options. Without `snaps`, a cubic takes a nearly even axis as it is."""
    if dtype.char in "gG":
        raise TypeError(f"values of {dtype} are not supported: convert them to 64 bits")
    grid = grid_shape(shape, ndim)
    filters = [FILTERS[name] for name in _each("filter", filter, FILTERS, len(grid))]
    periods = periods_of(period, len(grid))
    names = _address(address, periods)
    hardware = one_of("precision", precision, ("exact", "hardware")) == "hardware"
    skips = one_of("missing", missing, ("propagate", "skip")) == "skip"
    needs_even = [
        _needs_even(*each, hardware) for each in zip(filters, names, periods, strict=True)
    ]
    prefers_even = [
        bool(n or (snaps and f.taps > 2)) for n, f in zip(needs_even, filters, strict=True)
    ]
    geometry = geometry_of(grid, origin, spacing, axes, periods, prefers_even)
    d = Descriptor(
        *(shape, dtype.newbyteorder("="), tuple(filters), names, fill, geometry),
        *(hardware, skips, normalised, np.dtype(least_type)),
    )
    _check_fill(d)
    for k, (axis, mode) in enumerate(zip(geometry, d.modes, strict=True)):
        filters[k].check(mode, fill)
        if skips:
            _check_skipping(filters[k], mode)
        if axis.nodes is not None:
            _check_uneven(k, axis, needs_even[k])
            filters[k] = filters[k].on_nodes(axis.nodes, mode)
    if hardware:
        _check_unit(d)
    return replace(d, filters=tuple(filters))


_remembered = lru_cache(maxsize=256, typed=True)(describe)


def grid_shape(shape: tuple[int, ...], ndim: int | None) -> tuple[int, ...]:
    count = len(shape) if ndim is None else operator.index(ndim)
    if not 0 <= count <= len(shape):
        raise ValueError(
            f"ndim={count} does not fit values of shape {shape}: it must be their number of axes, "
            "or less if the last ones hold channels"
        )
    if not 1 <= count <= MOST_AXES:
        hint = " If the last ones hold channels, pass ndim." if count else ""
        raise ValueError(f"a texture has 1 to {MOST_AXES} axes, not {count} (shape {shape}).{hint}")
    if not math.prod(shape):
        raise ValueError(f"values of shape {shape} are empty")
    return shape[:count]


def _each(name: str, given: Any, choices: Collection[str], ndim: int) -> list[str]:
    """Give a choice for each axis, from one for all or one each."""
    names = list(given) if isinstance(given, list | tuple) else [given] * ndim
    if len(names) != ndim:
        noun = "modes" if name == "address" else "names"
        raise ValueError(f"{name} has {len(names)} {noun} but there are {ndim} axes")
    return [one_of(name, each, choices) for each in names]


def _address(address: str | Sequence[str], periods: Sequence[float | None]) -> tuple[str, ...]:
    """Give each axis's mode. One with a period wraps, and a mode given for all is for the rest."""
    names = _each("address", address, (*MODES, "raise"), len(periods))
    if not (isinstance(address, str) and None in periods):
        for k, (name, period) in enumerate(zip(names, periods, strict=True)):
            if period is not None and name not in ("wrap", "clamp", "raise"):
                raise ValueError(f"axis {k} has a period, so it cannot have address='{name}'")
    return tuple("wrap" if period else name for name, period in zip(names, periods, strict=True))


def _working_mode(filter: Filter, address: str) -> str:
    return filter.bounded_mode if address == "raise" else address


def _needs_even(filter: Filter, address: str, period: float | None, hardware: bool) -> str | None:
    """Name what needs an axis to be evenly spaced, if anything does."""
    if filter.needs_even_axis:
        return f"filter='{filter.name}'"
    if address in REPEATING and period is None:
        return f"address='{address}'"
    return "precision='hardware'" if hardware else None


def _check_uneven(k: int, axis: AxisGeometry, needs_even: str | None) -> None:
    if needs_even is not None:
        raise ValueError(
            f"{needs_even} needs evenly spaced axes, but a node of axis {k} is "
            f"{axis.unevenness:.2g} of a step off. Uneven axes take the exact 'nearest', 'linear' "
            "and 'cubic' filters, with 'clamp', 'border', 'extrapolate', 'raise' or a period."
        )


def _check_skipping(filter: Filter, mode: str) -> None:
    """Refuse weights that can be negative, since those that are left could add up to zero."""
    if filter.has_negative_weights or filter.has_prefilter:
        raise ValueError(
            f"missing='skip' has no meaning for filter='{filter.name}', whose weights can be "
            "negative. Use 'nearest', 'linear' or 'bspline'."
        )
    if mode == "extrapolate" and filter.taps > 1:
        raise ValueError(
            "missing='skip' has no meaning for address='extrapolate', whose weights can be negative"
        )


def _check_fill(descriptor: Descriptor) -> None:
    fill, result = descriptor.fill, descriptor.result
    if not isinstance(fill, numbers.Complex if result.kind == "c" else numbers.Real | np.bool_):
        raise TypeError(
            f"fill must be one {'' if result.kind == 'c' else 'real '}number, not {fill!r}"
        )
    if result.kind in "biu":
        low, high = (0, 1) if result.kind == "b" else (np.iinfo(result).min, np.iinfo(result).max)
        if not (low <= fill.real <= high and fill == int(fill.real)):
            raise ValueError(f"fill={fill} cannot be held by this texture's {result} result")


def _check_unit(descriptor: Descriptor) -> None:
    """Refuse what the texture unit lacks."""
    d = descriptor
    along = zip(d.address, d.modes, strict=True)
    lacks = [f"address='{name}'" for name, mode in along if mode in ("reflect", "extrapolate")]
    if d.ndim > 3:
        lacks.append("more than 3 axes")
    if d.skips_missing:
        lacks.append("missing='skip'")
    if not d.is_nearest and any(filter.taps == 1 for filter in d.filters):
        lacks.append("filter='nearest' on only some of the axes")
    for filter in d.filters:
        if filter.has_negative_weights:
            lacks.append(f"filter='{filter.name}', whose weights can be negative")
    if d.filtered.itemsize != 4 * d.fill_parts.size and not d.is_nearest:
        lacks.append(f"{d.dtype} values; convert them to float32")
    if d.numbers > 4:
        lacks.append("more than 4 channels")
    longest = 16384 if d.ndim == 3 or set(d.modes) & set(REPEATING) else 65536
    if max(d.shape[: d.ndim]) + 2 * MARGIN * d.has_prefilter > longest:
        lacks.append(f"axes of more than {longest} texels")
    if lacks:
        raise ValueError(f"the texture unit does not take {lacks[0]}. Use precision='exact'.")
