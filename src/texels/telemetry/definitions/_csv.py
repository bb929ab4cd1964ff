"""The reader of ccsdspy's CSV definitions, which have a row for each field."""

import csv
import io
import math
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from texels.bits import Field
from texels.io import FormatError, detect_delimiter, read_text, split_cells
from texels.runtime import one_of
from texels.telemetry.definitions._model import (
    BYTE,
    MAX_ELEMENTS,
    MAX_FIELDS,
    PRIMARY_HEADER,
    PRIMARY_HEADER_BITS,
    DynamicValue,
    Entry,
    Parameter,
    Reference,
    RestOfPacket,
    Seek,
    StringEncoding,
    UniqueNames,
    fixed_bits,
)

REQUIRED_COLUMNS = "name", "data_type", "bit_length"
OPTIONAL_COLUMNS = "bit_offset", "byte_order", "array_order", "unit", "units", "description"
DELIMITERS = ",", ";", "\t", "|"
FIELD_KINDS = {"uint": "unsigned", "int": "signed", "float": "float", "str": "text", "fill": "pad"}
_DATA_TYPE = re.compile(r"(\w+)\s*(?:\((.*)\))?")
_INTEGER = re.compile(r"\+?(\d{1,12})(?:[.,]0{1,2})?")


class DefinitionRow(NamedTuple):
    """One field of a definition: its line number, and its cells by column heading."""

    line: int
    cells: dict[str, str]


def _normalise_heading(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lstrip("#").strip().lower())


def _names_required_columns(cells: list[str]) -> bool:
    return set(REQUIRED_COLUMNS) <= set(map(_normalise_heading, cells))


def _rows(path: Path, contents: bytes) -> list[DefinitionRow]:
    """Return the rows below the first line that names the required columns."""
    lines = read_text(path, contents).rstrip("\x1a").split("\n")
    for start, line in enumerate(lines[:100]):
        delimiter = detect_delimiter([line], _names_required_columns, DELIMITERS)
        if delimiter and _names_required_columns(split_cells(line, delimiter)):
            try:
                return _rows_below(path, lines, start, delimiter)
            except csv.Error as error:
                raise FormatError(f"{path}: {error}") from None
    raise FormatError(f"{path}: no line names the columns {', '.join(REQUIRED_COLUMNS)}")


def _rows_below(path: Path, lines: list[str], start: int, delimiter: str) -> list[DefinitionRow]:
    """Return the rows below the headings on line `start`, less blank lines and comments."""
    first = next(csv.reader([lines[start]], delimiter=delimiter, skipinitialspace=True))
    headings = list(map(_normalise_heading, first))
    for heading in (*REQUIRED_COLUMNS, "bit_offset", "byte_order"):
        if headings.count(heading) > 1:
            raise FormatError(f"{path}, line {start + 1}: there are two {heading} columns")
    below = io.StringIO("\n".join(lines[start + 1 :]))
    reader = csv.reader(below, delimiter=delimiter, skipinitialspace=True, strict=False)
    rows, kind = [], headings.index("data_type")
    for found in reader:
        cells, line = [cell.strip() for cell in found], start + 1 + reader.line_num
        if not any(cells) or list(map(_normalise_heading, cells)) == headings:
            continue
        while kind + 1 < len(cells) and "(" in cells[kind] and ")" not in cells[kind]:
            cells[kind : kind + 2] = [",".join(cells[kind : kind + 2])]  # int(2, 3), unquoted
        row = dict(zip(headings, cells + [""] * len(headings), strict=False))
        if cells[0].startswith("#"):
            continue
        if any(cells[len(headings) :]):
            raise FormatError(f"{path}, line {line}: more cells than there are column names")
        rows.append(DefinitionRow(line, row))
    if not 0 < len(rows) <= MAX_FIELDS:
        raise FormatError(f"{path}: {len(rows):,} fields; there must be 1 to {MAX_FIELDS:,}")
    unknown = (h for h in dict.fromkeys(headings) if h not in REQUIRED_COLUMNS + OPTIONAL_COLUMNS)
    if unused := [h for h in unknown if h and any(row.cells[h] for row in rows)]:
        warnings.warn(f"{path}: these columns are not used: {', '.join(unused)}", stacklevel=1)
    return rows


def _integer(cells: dict[str, str], column: str) -> int:
    if not (found := _INTEGER.fullmatch(cells[column])):
        raise ValueError(f"{column} must be a whole number in plain digits, not {cells[column]!r}")
    return int(found[1])


def _array_size(
    text: str, earlier: dict[str, Parameter]
) -> tuple[int, ...] | RestOfPacket | DynamicValue:
    """Parse the text in the brackets of a type, as in uint(2, 3), uint(expand) or uint(N)."""
    if text.lower() == "expand":
        return RestOfPacket(0)
    if re.fullmatch(r"\d+(\s*[,;]\s*\d+)*[,\s]*", text):
        shape = tuple(map(int, re.findall(r"\d+", text)))
        if not 0 < math.prod(shape) <= MAX_ELEMENTS:
            raise ValueError(f"an array must have 1 to {MAX_ELEMENTS:,} elements, not ({text})")
        return shape
    source = earlier.get(text)
    if source is None or source.field.kind not in ("unsigned", "signed"):
        raise ValueError(f"({text}) is not a shape, `expand`, or an integer field above")
    if source.field.shape or not source.is_fixed or source.text:
        raise ValueError(f"{text} is an array, so it cannot give a length")
    return DynamicValue(Reference(source.name))


def _parameter(cells: dict[str, str], earlier: dict[str, Parameter]) -> Parameter:
    found = _DATA_TYPE.fullmatch(cells["data_type"])
    kind = FIELD_KINDS[
        one_of("data_type", found[1].lower() if found else cells["data_type"], FIELD_KINDS)
    ]
    name, bits = cells["name"], _integer(cells, "bit_length")
    if not name and kind != "pad":
        raise ValueError("the field has no name")
    order = one_of("byte_order", cells.get("byte_order", "").lower() or "big", ("big", "little"))
    count = _array_size(found[2].strip(), earlier) if found and found[2] is not None else ()
    shape, variable_count = (count, None) if isinstance(count, tuple) else ((), count)
    if len(shape) > 1 and cells.get("array_order", "").upper() not in ("", "C"):
        raise ValueError("array_order can only be C: reverse the shape, and transpose the result")
    if kind == "text":
        if bits % 8 or not 0 < bits <= 8 * MAX_ELEMENTS:
            raise ValueError(f"a str must be a whole number of bytes, not {bits} bits")
        field = Field("bytes", bits, shape) if variable_count is None or bits > 8 else BYTE
    elif order == "little" and bits > 8 and bits % 8 and kind != "pad":
        raise ValueError(f"{bits} bits are not whole bytes, so they cannot be little-endian")
    else:
        field = Field(kind, bits, shape, order if bits > 8 and order == "little" else None)
    return Parameter(
        name,
        field,
        variable_count,
        text=StringEncoding() if kind == "text" else None,
        unit=cells.get("unit") or cells.get("units", ""),
        description=cells.get("description", ""),
    )


def read_csv(path: Path, contents: bytes, header: bool) -> tuple[tuple[Entry, ...], bool]:
    """Return a packet's entries, and whether it has explicit offsets, which may skip bytes."""
    entries: list[Entry] = list(PRIMARY_HEADER if header else ())
    earlier = {parameter.name: parameter for parameter in PRIMARY_HEADER if header}
    names, has_offsets = UniqueNames(dict.fromkeys(earlier, 1)), False
    # A field with no offset starts at the furthest bit so far, while that is the same in all packets.
    furthest: int | None = PRIMARY_HEADER_BITS * header
    expanding: int | None = None
    for line, cells in _rows(path, contents):
        try:
            parameter = _parameter(cells, earlier)
            offset = _integer(cells, "bit_offset") if cells.get("bit_offset") else None
            if expanding is not None and (parameter.bits is None or offset is not None):
                raise ValueError("only fields of fixed size, with no offset, can follow `expand`")
        except ValueError as error:
            raise FormatError(f"{path}, line {line}: {error}") from None
        has_offsets |= offset is not None
        start = furthest if offset is None else offset
        if has_offsets and start is not None:
            entries.append(Seek("start", start))
        if furthest is not None and start is not None:
            furthest = None if parameter.bits is None else max(furthest, start + parameter.bits)
        if isinstance(parameter.count, RestOfPacket):
            expanding = len(entries)
        if parameter.field.kind != "pad":
            earlier[parameter.name] = replace(parameter, name=names.claim(parameter.name))
            entries.append(earlier[parameter.name])
        else:
            entries.append(
                parameter if parameter.count else Seek("here", parameter.field.total_bits)
            )
    if expanding is not None:
        array, trailing_bits = entries[expanding], fixed_bits(tuple(entries[expanding + 1 :]))
        assert isinstance(array, Parameter) and trailing_bits is not None
        entries[expanding] = replace(array, count=RestOfPacket(trailing_bits))
    return tuple(entries), has_offsets
