"""Splitting lines of text into cells, and finding the delimiter that does it."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

DELIMITERS = ";", "\t", "|", ",", None
"""`None` stands for any run of blanks."""


def split_cells(line: str, delimiter: str | None) -> list[str]:
    """Split a line, and strip each cell of blanks and quotes. Empty cells at its end are dropped.

    Where blanks are the delimiter, a unit in brackets stays with its name, as in "R [m]".
    """
    if delimiter is None:
        return [cell.strip('"') for cell in re.sub(r"(?<=\S)\s+(?=[\[(])", "", line).split()]
    cells = line.split(delimiter)
    if '"' in line:
        with suppress(
            csv.Error
        ):  # It refuses a huge cell, which a wrong delimiter makes of a line.
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def detect_delimiter(
    lines: Sequence[str],
    score: Callable[[list[str]], Any],
    delimiters: Iterable[str | None] = DELIMITERS,
) -> str | None:
    """Give the first of the delimiters under which the cells of these lines score highest."""
    return max(delimiters, key=lambda d: score([c for line in lines for c in split_cells(line, d)]))
