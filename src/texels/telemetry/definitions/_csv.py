"""Definitions in ccsdspy's CSV form: a row for each field."""

import csv
import io
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from texels.bits import Field
from texels.io import FormatError, read_text
from texels.runtime import one_of
from texels.telemetry.definitions._model import (
    BYTE,
    MOST_ELEMENTS,
    MOST_FIELDS,
    PRIMARY_HEADER,
    Entry,
    Linear,
    Names,
    Parameter,
    Reference,
    Rest,
    Seek,
    Text,
    fixed_bits,
)

REQUIRED = "name", "data_type", "bit_length"
KINDS = {"uint": "unsigned", "int": "signed", "float": "float", "str": "text", "fill": "pad"}
_DATA_TYPE = re.compile(r"(\w+)\s*(?:\((.*)\))?")
_WHOLE = re.compile(r"\+?(\d{1,12})(?:[.,]0{1,2})?")


class Row(NamedTuple):
    line: int
    cells: dict[str, str]


def _heading(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lstrip("#").strip().lower())


def _rows(path: Path) -> list[Row]:
    """The rows under the first line that names the required columns, whatever parts them."""
    lines = read_text(path).rstrip("\x1a").split("\n")
    try:
        for start, line in enumerate(lines[:100]):
            for separator in ",;\t|":
                heads = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                if set(REQUIRED) <= set(map(_heading, heads)):
                    return _under(path, lines, start, separator, list(map(_heading, heads)))
    except csv.Error as error:
        raise FormatError(f"{path}: {error}") from None
    raise FormatError(f"{path}: no line names the columns {', '.join(REQUIRED)}")


def _under(path: Path, lines: list[str], start: int, separator: str, heads: list[str]) -> list[Row]:
    if twice := [head for head in (*REQUIRED, "bit_offset", "byte_order") if heads.count(head) > 1]:
        raise FormatError(f"{path}, line {start + 1}: there are two {twice[0]} columns")
    below = io.StringIO("\n".join(lines[start + 1 :]))
    reader = csv.reader(below, delimiter=separator, skipinitialspace=True, strict=False)
    rows, kind = [], heads.index("data_type")
    for found in reader:
        cells, line = [cell.strip() for cell in found], start + 1 + reader.line_num
        if not any(cells) or list(map(_heading, cells)) == heads:
            continue
        while kind + 1 < len(cells) and "(" in cells[kind] and ")" not in cells[kind]:
            cells[kind : kind + 2] = [",".join(cells[kind : kind + 2])]  # int(2, 3), unquoted
        row = dict(zip(heads, cells + [""] * len(heads), strict=False))
        if cells[0].startswith("#"):
            continue
        if any(cells[len(heads) :]):
            raise FormatError(f"{path}, line {line}: more cells than there are column names")
        rows.append(Row(line, row))
    if not 0 < len(rows) <= MOST_FIELDS:
        raise FormatError(f"{path}: {len(rows):,} fields; there must be 1 to {MOST_FIELDS:,}")
    return rows


def _whole(cells: dict[str, str], column: str) -> int:
    if not (found := _WHOLE.fullmatch(cells[column])):
        raise ValueError(f"{column} must be a whole number in plain digits, not {cells[column]!r}")
    return int(found[1])


def _count(text: str, earlier: dict[str, Parameter]) -> tuple[int, ...] | Rest | Linear:
    if text.lower() == "expand":
        return Rest(0)
    if re.fullmatch(r"\d+(\s*[,;]\s*\d+)*[,\s]*", text):
        shape = tuple(map(int, re.findall(r"\d+", text)))
        if not 0 < math.prod(shape) <= MOST_ELEMENTS:
            raise ValueError(f"an array must have 1 to {MOST_ELEMENTS:,} elements, not ({text})")
        return shape
    source = earlier.get(text)
    if source is None or source.field.kind not in ("unsigned", "signed"):
        raise ValueError(f"({text}) is not a shape, `expand`, or an integer field above")
    if source.field.shape or not source.plain or source.text:
        raise ValueError(f"{text} is an array, so it cannot give a length")
    return Linear(Reference(source.name))


def _parameter(cells: dict[str, str], earlier: dict[str, Parameter]) -> Parameter:
    found = _DATA_TYPE.fullmatch(cells["data_type"])
    kind = KINDS[one_of("data_type", found[1].lower() if found else cells["data_type"], KINDS)]
    name, bits = cells["name"], _whole(cells, "bit_length")
    if not name and kind != "pad":
        raise ValueError("the field has no name")
    order = one_of("byte_order", cells.get("byte_order", "").lower() or "big", ("big", "little"))
    count = _count(found[2].strip(), earlier) if found and found[2] is not None else ()
    shape, run = (count, None) if isinstance(count, tuple) else ((), count)
    if len(shape) > 1 and cells.get("array_order", "").upper() not in ("", "C"):
        raise ValueError("array_order can only be C: reverse the shape, and transpose the result")
    if kind == "text":
        if bits % 8 or not 0 < bits <= 8 * MOST_ELEMENTS:
            raise ValueError(f"a str must be a whole number of bytes, not {bits} bits")
        field = Field("bytes", bits, shape) if run is None or bits > 8 else BYTE
    elif order == "little" and bits > 8 and bits % 8 and kind != "pad":
        raise ValueError(f"{bits} bits are not whole bytes, so they cannot be little-endian")
    else:
        field = Field(kind, bits, shape, order if bits > 8 and order == "little" else None)
    return Parameter(
        name,
        field,
        run,
        text=Text() if kind == "text" else None,
        unit=cells.get("unit") or cells.get("units", ""),
        description=cells.get("description", ""),
    )


def read_csv(path: Path, header: bool) -> tuple[tuple[Entry, ...], bool]:
    """A packet's entries, and whether offsets place them, so bytes may be left over."""
    entries: list[Entry] = list(PRIMARY_HEADER if header else ())
    earlier = {parameter.name: parameter for parameter in PRIMARY_HEADER if header}
    names, placed = Names(dict.fromkeys(earlier, 1)), False
    furthest: int | None = 48 * header  # where a field with no offset goes, while that is fixed
    expanding: int | None = None
    for line, cells in _rows(path):
        try:
            parameter = _parameter(cells, earlier)
            offset = _whole(cells, "bit_offset") if cells.get("bit_offset") else None
            if expanding is not None and (parameter.bits is None or offset is not None):
                raise ValueError("only fields of fixed size, with no offset, can follow `expand`")
        except ValueError as error:
            raise FormatError(f"{path}, line {line}: {error}") from None
        placed |= offset is not None
        start = furthest if offset is None else offset
        if placed and start is not None:
            entries.append(Seek("start", start))
        if furthest is not None and start is not None:
            furthest = None if parameter.bits is None else max(furthest, start + parameter.bits)
        if isinstance(parameter.count, Rest):
            expanding = len(entries)
        if parameter.field.kind != "pad":
            earlier[parameter.name] = replace(parameter, name=names.claim(parameter.name))
            entries.append(earlier[parameter.name])
        else:
            entries.append(
                parameter if parameter.count else Seek("here", parameter.field.total_bits)
            )
    if expanding is not None:
        run, footer = entries[expanding], fixed_bits(tuple(entries[expanding + 1 :]))
        assert isinstance(run, Parameter) and footer is not None
        entries[expanding] = replace(run, count=Rest(footer))
    return tuple(entries), placed
