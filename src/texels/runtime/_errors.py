"""Errors that every room raises alike."""

import difflib
from collections.abc import Collection


class FormatError(ValueError):
    """A file is not what it should be. The message names the file, and the line or byte offset."""

    __module__ = "texels"


def one_of(name: str, given: object, choices: Collection[str]) -> str:
    """`given`, if it is among the choices."""
    if isinstance(given, str) and given in choices:
        return given
    close = difflib.get_close_matches(str(given).lower(), list(choices), n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise ValueError(f"{name} must be one of {', '.join(choices)}; not {given!r}.{hint}")


def shape_text(shape: Collection[int]) -> str:
    return "×".join(map(str, shape))
