"""Text tables of numbers, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from texels.io._errors import FormatError
from texels.io._files import PathLike, atomic_output

_COMMENT_MARKS = "#%!"
_SHEET_ERROR = r"#(?:N/A|NAME\?|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!)"
_COMMENT = re.compile(rf"(?:^\s*[%!]|(?!{_SHEET_ERROR})#).*")
_SEPARATORS = ";", "\t", "|", ",", None  # None is any run of blanks
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[+-]?\d)")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

Line = tuple[int, str]


class TextTable(NamedTuple):
    """Rows of numbers, the names of their columns if the file gave any, and each row's line."""

    values: np.ndarray
    names: tuple[str, ...] | None
    lines: np.ndarray


def read_text(path: PathLike) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(
            f"{path}, byte {error.start}: not UTF-8 text. If it is the right file, save it as UTF-8"
        ) from None


def read_table(
    path: PathLike, *, edit: Callable[[str], str] = str, keep: Callable[[str], bool] | None = None
) -> TextTable:
    """Read a UTF-8 table whose cells are parted by blanks, commas, semicolons, tabs or bars.

    Titles and a header may stand above the numbers, and blank or comment lines anywhere.
    `edit` is given the text first, to turn words into numbers. Under a header with names that
    `keep` accepts, the other columns may hold anything, and are left out.
    """
    text = edit(read_text(path))
    lines = [
        (n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;|"\x1a\xa0')
    ]
    if keep and (table := _some_columns(path, lines, keep)):
        return table
    rows = [(n, row) for n, line in lines if (row := _COMMENT.sub("", line)).strip()]
    separator = _separator(rows)
    start = _first_row(rows, separator)
    if start is None:
        raise FormatError(f"{path}: no rows of numbers")
    rows = rows[start:]
    values = _numbers(path, rows, separator)
    above = [line for n, line in lines if n < rows[0][0]]
    names = _header(above, separator, values.shape[1], _blanks_after(rows[0][1], separator))
    return TextTable(values, names, np.array([n for n, _ in rows]))


def _some_columns(
    path: PathLike, lines: list[Line], keep: Callable[[str], bool]
) -> TextTable | None:
    """The columns to keep, if a header names others too."""
    heads: list[str] = []
    kept: list[int] = []
    separator = None
    for start, (_, line) in enumerate(lines[:100]):  # noqa: B007
        cells = _cells(line, separator)
        numbers = sum(_number(cells[k]) is not None for k in kept if k < len(cells))
        if kept and 2 * numbers >= len(kept) and not _COMMENT.match(line.lstrip()):
            break
        text = line.strip(" ").lstrip(_COMMENT_MARKS)
        for mark in reversed(_SEPARATORS):
            names = _cells(text if mark else _joined(text), mark)
            places = [k for k, name in enumerate(names) if keep(name)]
            if len(places) >= max(len(kept), 2):
                heads, kept, separator = names, places, mark
    else:
        return None
    if len(kept) == len(heads) or (separator is None and len(cells) < len(heads)):
        return None
    rows = []
    for n, line in lines[start:]:
        if _COMMENT.match(line.lstrip()):
            continue
        cells = _cells(_COMMENT.sub("", line), separator)
        if len(cells) < (kept[-1] + 1 if separator else len(heads)):
            cells = _cells(line, separator)  # the # is in a cell of text
        if len(cells) > len(heads) or (separator is None and len(cells) < len(heads)):
            raise FormatError(f"{path}, line {n}: {len(cells)} columns, but {len(heads)} names")
        cells += [""] * len(heads)
        rows.append((n, "\t".join(cells[k] if k in kept else "0" for k in range(len(heads)))))
    values = _numbers(path, [(n, f"{row}\t0") for n, row in rows], "\t")
    return TextTable(values[:, kept], tuple(heads[k] for k in kept), np.array([n for n, _ in rows]))


def _joined(header: str) -> str:
    """With no blank before a unit, so that "R [m]" is one name."""
    return re.sub(r"\s+(?=[\[(])", "", header)


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in line.split()]
    cells = [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _blanks_after(line: str, separator: str | None) -> int:
    """The empty cells that end a row."""
    return line[len(line.rstrip(f' "{separator}')) :].count(separator) if separator else 0


def _number(cell: str) -> float | None:
    plain = _FORTRAN_EXPONENT.sub("e", cell).replace("\N{MINUS SIGN}", "-").replace(",", ".")
    try:
        return None if "_" in plain else float(plain)
    except ValueError:
        return None


def _separator(rows: list[Line]) -> str | None:
    """The one under which the last rows hold the most numbers, and the fewest other cells."""

    def score(separator: str | None) -> tuple[int, int]:
        cells = [cell for _, line in rows[-20:] for cell in _cells(line, separator)]
        numbers = [cell for cell in cells if _number(cell) is not None]
        return sum(map(len, numbers)) + len(numbers), len(numbers)

    return max(_SEPARATORS, key=score)


def _first_row(rows: list[Line], separator: str | None) -> int | None:
    """Where the numbers start. A row that is half numbers counts, so that its fault is reported."""
    for k, (_, line) in enumerate(rows):
        found = [_number(cell) is not None for cell in _cells(line, separator)]
        width = len(_cells(rows[-1][1], separator))
        if found and (
            all(found[: max(width, 2)]) or (len(found) == width and 2 * sum(found) >= width)
        ):
            return k
    return None


def _numbers(path: PathLike, rows: list[Line], separator: str | None) -> np.ndarray:
    try:
        return np.loadtxt([line for _, line in rows], delimiter=separator, comments=None, ndmin=2)
    except ValueError:
        pass  # go through it cell by cell, which takes more spellings and can name the fault
    table = [(n, _cells(line, separator)) for n, line in rows]
    _check_commas(path, table)
    first, width = table[0][0], len(table[0][1])
    values = np.empty((len(table), width))
    for row, (n, cells) in zip(values, table, strict=True):
        for k, cell in enumerate(cells[:width]):
            number = _number(cell)
            if number is None:
                fault = f"{cell[:40]!r} is not a number" if cell else "the cell is empty"
                raise FormatError(f"{path}, line {n}, column {k + 1}: {fault}")
            row[k] = number
        if width < len(cells) <= width + _blanks_after(rows[0][1], separator):
            raise FormatError(
                f"{path}, line {first}, column {width + 1}: the cell is empty, unlike line {n}'s"
            )
        if len(cells) != width:
            raise FormatError(
                f"{path}, line {n}: {len(cells)} columns, but line {first} has {width}"
            )
    return values


def _check_commas(path: PathLike, table: list[tuple[int, list[str]]]) -> None:
    """A comma is a decimal mark only where it cannot be grouping thousands."""
    commas = [(n, cell) for n, cells in table for cell in cells if "," in cell]
    points = any("." in cell for _, cells in table for cell in cells)
    if commas and (points or all(_THOUSANDS.fullmatch(cell) for _, cell in commas)):
        n, cell = commas[0]
        raise FormatError(
            f"{path}, line {n}: the comma in {cell[:40]!r} is ambiguous; "
            "write numbers with a decimal point and no thousands separator"
        )


def _header(
    above: list[str], separator: str | None, width: int, blanks: int
) -> tuple[str, ...] | None:
    """The nearest line above the numbers that has a name for each column, and is not just units."""
    for line in reversed(above):
        text = line.strip().lstrip(_COMMENT_MARKS)
        readings = _cells(text, separator), _cells(_joined(text), None), _cells(text, ",")
        for names, spare in zip(readings, (blanks, 0, 0), strict=True):
            fits = width <= len(names) <= width + spare
            if fits and all(re.match(r"[^\d\[(=-]", name) for name in names):
                return tuple(names[:width])
    return None


def escape_formula(cell: str) -> str:
    """A CSV cell that a spreadsheet will not take for a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def save_table(path: PathLike, names: Sequence[str], columns: Sequence[np.ndarray]) -> None:
    with (
        atomic_output(path) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        write_table(file, names, columns)


def write_table(file: TextIO, names: Sequence[str], columns: Sequence[np.ndarray]) -> None:
    """Write CSV, with the fewest digits that give each number back."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(escape_formula, names))
    for start in range(0, len(columns[0]), 1 << 16):
        pieces = [column[start : start + (1 << 16)].astype(str).tolist() for column in columns]
        writer.writerows(zip(*pieces, strict=True))
