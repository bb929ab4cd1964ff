"""Checks of arguments, and the wording of errors that every package shares."""

import difflib
import math
from collections.abc import Collection
from typing import Any

import numpy as np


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


def positive(name: str, given: Any, or_zero: bool = False) -> float:
    """Give `given` as a float, if it is one finite number above zero."""
    if isinstance(given, np.complexfloating):  # `float` would drop its imaginary part
        raise TypeError(f"{name} must be a real number, not {given!r}")
    try:
        fine = math.isfinite(given) and (given > 0 or (or_zero and given == 0))
    except TypeError:
        raise TypeError(f"{name} must be a number, not {given!r}") from None
    if not fine:
        sign = "not negative" if or_zero else "positive"
        raise ValueError(f"{name} must be finite and {sign}, not {given}")
    return float(given)


def not_negative(name: str, given: Any) -> float:
    return positive(name, given, or_zero=True)


def first_true(mask: Any) -> tuple[int, ...] | None:
    """Give the index to name in an error, which is the first at which a NumPy or CuPy mask holds."""
    if not mask.any():
        return None
    return tuple(map(int, np.unravel_index(int(mask.argmax()), mask.shape)))


def shape_text(shape: Collection[int]) -> str:
    return "×".join(map(str, shape))
