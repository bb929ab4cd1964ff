"""`missing="skip"` on whole arrays: masked values, and the derivatives that frameworks need.

With the missing texels fixed, a sample is the quotient of two ordinary ones, as it is in a kernel.
Written that way, a framework differentiates it by its own rules.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from texels.runtime import AnyArray, Native, eager
from texels.texture._descriptor import Descriptor, deserialise
from texels.texture._frameworks import Framework
from texels.texture._recorded import amended


def unmasked(values: AnyArray, skips_missing: bool) -> AnyArray:
    """Give NaN for a masked array's masked entries, if missing values are to be skipped."""
    if not (isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values)):
        return values
    if not skips_missing:
        raise ValueError(
            "values has masked entries: pass missing='skip', or say what they hold with .filled()"
        )
    return values.astype(np.result_type(values.dtype, np.float32)).filled(np.nan)


def warn_of_unequal_ends(descriptor: Descriptor, values: Native) -> None:
    """Warn if the samples at the two ends of a period differ, since only the first is used."""
    for axis in (k for k, geometry in enumerate(descriptor.geometry) if geometry.repeats_end):
        first, second, last = (
            values[(*[slice(None)] * axis, slice(k, k + 1 or None))].astype(descriptor.filtered)
            for k in (0, 1, -1)
        )
        if (abs(last - first) > 1e-3 * (abs(first) + abs(second))).any():
            warnings.warn(
                f"the first and last nodes of axis {axis} are one period apart, but their values "
                "differ. The last is not used.",
                stacklevel=3,
            )


def parts(xp: Any, values: AnyArray, fill: complex) -> list[tuple[AnyArray, complex]]:
    """Give the values and fill of the quotient's numerator, and those of its denominator."""
    is_present, has_fill = values == values, fill == fill
    numerator = xp.where(is_present, values, 0), fill if has_fill else 0
    return [numerator, (xp.where(is_present, xp.ones_like(values), 0), int(has_fill))]


def quotient(xp: Any, numerator: AnyArray, denominator: AnyArray, otherwise: float) -> AnyArray:
    """Divide, so that a zero denominator gives `otherwise` and no NaN in any gradient."""
    is_zero = denominator == 0
    return xp.where(is_zero, otherwise, numerator / xp.where(is_zero, 1, denominator))


def _plain_parts(
    framework: Framework, values: AnyArray, options: str
) -> list[tuple[AnyArray, str]]:
    found = parts(framework.xp, values, deserialise(options).get("fill", 0))
    return [(each, amended(options, missing="propagate", fill=fill)) for each, fill in found]


@eager
def tracked_derivatives(
    framework: Framework, values: AnyArray, points: AnyArray, options: str, order: int
) -> AnyArray:
    """Give the value, the gradient or the Hessian, by the quotient rule."""
    sums, weights = (
        [framework.sample(each, points, amended(text, order=k)) for k in range(order + 1)]
        for each, text in _plain_parts(framework, values, options)
    )
    is_known, found = weights[0] != 0, []
    for k, rest in enumerate(sums):
        widen: Callable[[AnyArray], AnyArray] = lambda array: array[..., *[None] * k]  # noqa: B023, E731
        if k:
            rest = rest - widen(found[0]) * weights[k]
        if k == 2:
            mixed = found[1][..., None] * weights[1][..., None, :]
            rest = rest - mixed - mixed.swapaxes(-1, -2)
        found.append(quotient(framework.xp, rest, widen(weights[0]), 0))
    return framework.xp.where(is_known[..., *[None] * order], found[-1], np.nan)


@eager
def tracked_splat(
    framework: Framework, values: AnyArray, points: AnyArray, weights: AnyArray, options: str
) -> AnyArray:
    assert framework.splat is not None
    values = framework.asarray(values, points, weights)
    presence, plain = _plain_parts(framework, values, options)[1]
    total = framework.sample(presence, points, plain)
    shares = quotient(framework.xp, framework.asarray(weights, total), total, 0)
    return presence * framework.splat(presence, points, shares, plain)
