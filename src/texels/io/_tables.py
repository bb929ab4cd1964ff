"""Text tables of numbers, as people and spreadsheets save them."""

import csv
import re
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple, TextIO

import numpy as np

from texels.io._delimiters import detect_delimiter, split_cells
from texels.io._errors import FormatError
from texels.io._inputs import printable, read_text
from texels.io._outputs import PathLike, atomic_output
from texels.io._units import is_known_unit

_COMMENT_MARKS = "#%!"
_SHEET_ERROR = r"#(?:N/A|NAME\?|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!)"
_COMMENT = re.compile(rf"(?:^\s*[%!]|(?!{_SHEET_ERROR})#).*")
_MISSING = re.compile(
    rf"{_SHEET_ERROR}|<?n/?a>?|null|none|nil|missing|nat|\\N|[?.*]+", re.IGNORECASE
)
_ROW_LABELS = re.compile(r"|Unnamed: ?0(\.\d+)?")  # the heads that pandas and R give them
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[+-]?\d)")
# Nothing, anything in brackets, or a quotient or power of lengths, times and angles.
_UNIT = re.compile(
    r"|[\[(].*[\])]|(\d[\d.e^¹²⁰⁹]* ?)?(/?([ck]?m|k?rad|s)((\^|\*\*)?-?\d|⁻?[¹²³])?)+"
)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

Line = tuple[int, str]


class TextTable(NamedTuple):
    """Rows of numbers, the names of their columns if the file gave any, and each row's line."""

    values: np.ndarray
    names: tuple[str, ...] | None
    lines: np.ndarray


def read_table(
    path: PathLike,
    *,
    edit: Callable[[str], str] = str,
    keep: Callable[[str], bool] | None = None,
    on_skip: Callable[[list[str]], None] | None = None,
    contents: bytes | None = None,
) -> TextTable:
    """Read a UTF-8 table whose cells are separated by blanks, commas, semicolons, tabs or bars.

    Titles, a header and a row of units may stand above the numbers, and blank or comment lines
    anywhere. The units are added to the names, in brackets. A first column of row numbers with no
    name, as pandas writes, is left out.

    `edit` is given the text first, to turn words into numbers. Under a header with names that
    `keep` accepts, the other columns may hold anything. They are left out, and `on_skip` is given
    their names; by default it warns of them. `contents` is as for `read_text`.
    """
    text = edit(read_text(path, contents))
    lines = [
        (n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;|"\x1a\xa0')
    ]
    if keep and (header := _find_header(lines, keep)):
        table, heads = _named_columns(path, lines, header), header.heads
        skipped = [head for k, head in enumerate(heads) if k not in header.kept]
        if skipped := [head for head in skipped if not _ROW_LABELS.fullmatch(head)]:
            if on_skip is None:
                warnings.warn(
                    f"{path}: these columns are not used: {', '.join(skipped)}", stacklevel=1
                )
            else:
                on_skip(skipped)
        return table
    rows = [(n, row) for n, line in lines if (row := _COMMENT.sub("", line)).strip()]
    delimiter = detect_delimiter([row for _, row in rows[-20:]], _numeric_score)
    start = _first_row(rows, delimiter)
    if start is None:
        raise FormatError(f"{path}: no rows of numbers")
    rows = rows[start:]
    values = _numbers(path, rows, delimiter)
    above = [line for line in lines if line[0] < rows[0][0]]
    blanks = _blanks_after(rows[0][1], delimiter)
    names = _header(path, above, delimiter, values.shape[1], blanks, keep)
    return _without_row_labels(path, TextTable(values, names, np.array([n for n, _ in rows])))


class _Header(NamedTuple):
    heads: list[str]
    kept: list[int]
    delimiter: str | None
    line: int  # its index among the lines
    first_row: int


def _find_header(lines: list[Line], keep: Callable[[str], bool]) -> _Header | None:
    """Find a header that names two or more columns to keep, and others too."""
    header = _Header([], [], None, 0, 0)
    for start, (_, line) in enumerate(lines[:100]):
        cells = split_cells(line, header.delimiter)
        numbers = sum(_number(cells[k]) is not None for k in header.kept if k < len(cells))
        if numbers and 2 * numbers >= len(header.kept) and not _COMMENT.match(line.lstrip()):
            is_short = header.delimiter is None and len(cells) < len(header.heads)
            is_whole = len(header.kept) == len(header.heads)
            return None if is_short or is_whole else header._replace(first_row=start)
        text = line.strip(" ").lstrip(_COMMENT_MARKS)
        delimiter = detect_delimiter([text], lambda heads: sum(map(keep, heads)))
        heads = split_cells(text, delimiter)
        kept = [k for k, head in enumerate(heads) if keep(head)]
        if len(kept) >= max(len(header.kept), 2):
            header = _Header(heads, kept, delimiter, start, 0)
    return None


def _named_columns(path: PathLike, lines: list[Line], header: _Header) -> TextTable:
    heads, kept, delimiter = header.heads, header.kept, header.delimiter
    rows = []
    for k, (n, line) in enumerate(lines[header.line + 1 :], header.line + 1):
        if k < header.first_row and (units := _units_in(line, delimiter, len(heads), kept)):
            heads = _with_units(heads, units)
            continue
        if _COMMENT.match(line.lstrip()) or (k < header.first_row and _is_rule(line)):
            continue
        cells = split_cells(_COMMENT.sub("", line), delimiter)
        if len(cells) < (kept[-1] + 1 if delimiter else len(heads)):
            cells = split_cells(line, delimiter)  # The # is in a cell of text.
        if len(cells) > len(heads) or (delimiter is None and len(cells) < len(heads)):
            raise FormatError(f"{path}, line {n}: {len(cells)} columns, but {len(heads)} names")
        cells += [""] * len(heads)
        rows.append((n, "\t".join(cells[k] if k in kept else "0" for k in range(len(heads)))))
    values = _numbers(path, [(n, f"{row}\t0") for n, row in rows], "\t")
    return TextTable(values[:, kept], tuple(heads[k] for k in kept), np.array([n for n, _ in rows]))


def _is_rule(line: str) -> bool:
    return not line.strip(" \t-=_+:|,;")


def _units_in(line: str, delimiter: str | None, width: int, columns: Sequence[int]) -> list[str]:
    """Give a row's units, one for each of `width` columns, if `columns` hold nothing else."""
    text = line.strip(" ").lstrip(_COMMENT_MARKS)
    if delimiter is None and text.count("\t") == width - 1:
        delimiter = "\t"
    cells = re.findall(r"\[.*?\]|\S+", text) if delimiter is None else split_cells(text, delimiter)
    if len(cells) > width or (delimiter is None and len(cells) < width):
        return []
    cells += [""] * (width - len(cells))
    is_unit = [_UNIT.fullmatch(cell) or is_known_unit(cell) for cell in cells]
    units = [cell.strip("[]() ") for cell in cells]
    is_named = any(re.search(r"[^\W\d]", units[k]) for k in columns)
    return units if is_named and all(is_unit[k] for k in columns) else []


def _with_units(names: Sequence[str], units: Sequence[str]) -> list[str]:
    pairs = zip(names, units, strict=True)
    return [f"{name} [{unit}]" if name and unit.strip("-1") else name for name, unit in pairs]


def _without_row_labels(path: PathLike, table: TextTable) -> TextTable:
    """Leave out a first column that has no name and holds whole numbers."""
    while table.names and len(table.names) > 1 and _ROW_LABELS.fullmatch(table.names[0]):
        labels = table.values[:, 0]
        if (labels != np.floor(labels)).any():
            return table._replace(names=("index", *table.names[1:]))
        if labels[0] not in (0, 1) or (np.diff(labels) != 1).any():
            message = "the first column has no name, so it is taken for row labels and is not used"
            warnings.warn(f"{path}: {message}", stacklevel=1)
        table = table._replace(values=table.values[:, 1:], names=table.names[1:])
    return table


def _blanks_after(line: str, delimiter: str | None) -> int:
    """Count the empty cells that end a row."""
    return line[len(line.rstrip(f' "{delimiter}')) :].count(delimiter) if delimiter else 0


def _number(cell: str) -> float | None:
    plain = _FORTRAN_EXPONENT.sub("e", cell).replace("\N{MINUS SIGN}", "-").replace(",", ".")
    try:
        return None if "_" in plain or cell.endswith(",") else float(plain)
    except ValueError:
        return None


def _numeric_score(cells: list[str]) -> tuple[int, int]:
    """Favour the delimiter that gives the most numbers, and leaves the fewest other characters."""
    numbers = [cell for cell in cells if _number(cell) is not None]
    return sum(map(len, numbers)) + len(numbers), len(numbers)


def _first_row(rows: list[Line], delimiter: str | None) -> int | None:
    """Find where the data starts.

    A row counts if half its cells are numbers, or if the rest are marks for missing ones, so that
    its fault is reported.
    """
    width = len(split_cells(rows[-1][1], delimiter)) if rows else 0
    for k, (_, line) in enumerate(rows):
        cells = split_cells(line, delimiter)
        found = [_number(cell) is not None for cell in cells]
        words = [
            cell for cell, is_number in zip(cells, found, strict=True) if cell and not is_number
        ]
        if found and (
            all(found[: max(width, 2)])
            or (len(found) == width and 2 * sum(found) >= width)
            or (
                len(found) + _blanks_after(line, delimiter) >= width
                and all(map(_MISSING.fullmatch, words))
            )
        ):
            return k
    return None


def _numbers(path: PathLike, rows: list[Line], delimiter: str | None) -> np.ndarray:
    try:
        return np.loadtxt([line for _, line in rows], delimiter=delimiter, comments=None, ndmin=2)
    except ValueError:
        pass  # Go through it cell by cell, which takes more spellings and can name the fault.
    table = [(n, split_cells(line, delimiter)) for n, line in rows]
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
        if width < len(cells) <= width + _blanks_after(rows[0][1], delimiter):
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
    path: PathLike,
    above: list[Line],
    delimiter: str | None,
    width: int,
    blanks: int,
    keep: Callable[[str], bool] | None,
) -> tuple[str, ...] | None:
    """Give the names in the nearest line above the numbers that has one for each column.

    A line of words between the numbers and a header with names that `keep` accepts is a bad row.
    """
    headers = [
        (k, names)
        for k, (_, line) in enumerate(above)
        if (names := _names_in(line, delimiter, width, blanks))
    ]
    units = [_units_in(line, delimiter, width, range(width)) for _, line in above]
    if len(headers) > 1 and units[headers[-1][0]] and headers[-2][0] + 1 == headers[-1][0]:
        is_header = keep is not None and any(map(keep, headers[-1][1]))
        headers = headers if is_header and len(set(headers[-1][1])) == width else headers[:-1]
    if not headers:
        return None
    k, names = headers[-1]
    if keep and not any(map(keep, names)):
        known = [(j, heads) for j, heads in headers if all(map(keep, heads))]
        if known and not _COMMENT.match(above[k][1].lstrip()):
            raise FormatError(
                f"{path}, line {above[k][0]}, column 1: {names[0][:40]!r} is not a number"
            )
        k, names = known[-1] if known else (k, names)
    return tuple(_with_units(names, units[k + 1]) if any(units[k + 1 : k + 2]) else names)


def _names_in(line: str, delimiter: str | None, width: int, blanks: int) -> list[str]:
    """Give a line's cells, if there is a name among them for each column."""
    text = line.strip(" ").lstrip(_COMMENT_MARKS)
    for mark, spare in (delimiter, blanks), (None, 0), (",", 0):
        names = split_cells(text, mark)
        named = names[1:] if names[:1] == [""] else names
        if width <= len(names) <= width + spare and all(re.match(r"[^\d\[(=-]", n) for n in named):
            return names[:width]
    return []


def escape_formula(cell: str) -> str:
    """Give a CSV cell that a spreadsheet will not take for a formula."""
    cell = printable(cell)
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
