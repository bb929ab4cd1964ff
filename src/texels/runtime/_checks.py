"""Checks of arguments, and the wording of errors that every package shares."""

import difflib
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from texels.runtime._arrays import NUMPY, library_of, to_host


def one_of(name: str, given: object, choices: Collection[str]) -> str:
    """Give `given` back, if it is among the choices."""
    if isinstance(given, str) and given in choices:
        return given
    hint = suggestion(str(given).lower(), choices)
    raise ValueError(f"{name} must be one of {', '.join(choices)}; not {given!r}.{hint}")


def suggestion(given: str, choices: Collection[str]) -> str:
    """Give a sentence to follow an error, if one of the choices is close."""
    close = difflib.get_close_matches(given, list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def as_number(name: str, given: Any) -> Any:
    """Give the number in an array of no axes. A tensor that requires a gradient is refused."""
    if library_of(given) is NUMPY and not isinstance(given, np.ndarray):
        return given
    try:
        return to_host(given)[()]
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def real_number(name: str, given: Any) -> float:
    """Give `given` as a float, if it is one real number."""
    if type(given) is float:
        return given
    if isinstance(given := as_number(name, given), complex | np.complexfloating):
        raise TypeError(f"{name} must be a real number, not {given!r}")
    try:
        math.isfinite(given)  # Unlike `float`, it takes no text.
    except TypeError:
        raise TypeError(f"{name} must be a number, not {given!r}") from None
    return float(given)


def positive(name: str, given: Any, or_zero: bool = False) -> float:
    """Give `given` as a float, if it is one finite number above zero."""
    number = real_number(name, given)
    if not (math.isfinite(number) and (number > 0 or (or_zero and number == 0))):
        sign = "not negative" if or_zero else "positive"
        raise ValueError(f"{name} must be finite and {sign}, not {given}")
    return number


def not_negative(name: str, given: Any) -> float:
    return positive(name, given, or_zero=True)


def first_true(mask: Any) -> tuple[int, ...] | None:
    """Give the index to name in an error, which is the first at which a NumPy or CuPy mask holds."""
    if not mask.any():
        return None
    return tuple(map(int, np.unravel_index(int(mask.argmax()), mask.shape)))


def shape_text(shape: Collection[int]) -> str:
    return "×".join(map(str, shape))
