"""`encode`, which builds packets from a plan and columns of values."""

import io
import operator
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from texels.bits import Field, Ragged, offsets_of, read_fields, write_fields, write_runs
from texels.io import PathLike
from texels.runtime import CPU, check_fits, one_of, placement_of, suggestion
from texels.telemetry.decoding._checksums import CHECKSUM_BYTES, CHECKSUMS, checksums
from texels.telemetry.decoding._columns import on_host
from texels.telemetry.decoding._table import Table
from texels.telemetry.definitions._model import (
    PACKET_TYPE,
    PRIMARY_HEADER_BITS,
    Combination,
    Comparison,
    Condition,
    Container,
    DynamicValue,
    Entry,
    EntryGroup,
    Parameter,
    Reference,
    parameters_in,
    references_in,
)
from texels.telemetry.definitions._plan import Plan, as_plan, container_for_each_type
from texels.telemetry.encoding._inverse import as_ragged, string_buffers
from texels.telemetry.encoding._placement import Placed, Placer, naming
from texels.telemetry.framing._primary_header import (
    COUNT_MODULUS,
    LENGTH_BIAS,
    MAX_PACKET_BYTES,
    UNSEGMENTED,
)

LENGTH_BITS = 32, 16  # the offset and the width of the header's length field
PLACE_COLUMNS = "packet_index", "packet_file", "packet_offset"  # say where a decoded row came from
SPARE_BYTES = 32  # that `write_fields` needs


def encode(
    plan: Plan | PathLike,
    name: str | int,
    columns: Mapping[str, Any],
    raw: bool = False,
    *,
    check: str | None = None,
) -> bytes:
    """Return packets of the type called `name`, end to end, with a packet for each row of `columns`.

    A type that is named after its APID, such as "apid81", can also be given by the number.
    `columns` is a decoded `Table`, or a mapping from names to columns like a table's. A single
    value serves for every row. They are engineering values unless `raw`. The primary header, the
    values that identify the type, and the fields that hold an array's length can be left out.
    `check`, "crc16" or "sum16", ends each packet with that checksum: in the plan's last field if
    that has 16 bits and is left out, and otherwise after it.

    >>> import texels as tx
    >>> plan = tx.telemetry.Plan({81: tx.Layout({"mode": "u4", "level": "i12"})})
    >>> tx.telemetry.encode(plan, 81, {"mode": 2, "level": [-6, -7]}).hex(" ", 8)
    '0051c00000012ffa 0051c00100012ff9'
    """
    if (loaded := as_plan(plan)) is None:
        raise TypeError("encode needs a plan")
    lineage = _lineage(loaded, name if isinstance(name, str) else f"apid{operator.index(name)}")
    container, trailer = (
        lineage[-1],
        CHECKSUM_BYTES * bool(check and one_of("check", check, CHECKSUMS)),
    )
    raw |= isinstance(columns, Table)
    given, size = _rows(container, columns.raw if isinstance(columns, Table) else columns)
    if not size:
        return b""
    placer = Placer(given, set(given) if raw else set(), size)
    last = [p for p in container.parameters.values() if not p.formula][-1]
    if trailer and last.bits == 16 and last.name not in given:
        _fill(placer, last.name, 0)
        trailer = 0
    is_length_given = _fill_in(placer, lineage, loaded._has_header)
    placer.place(container.entries)
    _require_type(placer, lineage, loaded._has_header)
    lengths = (np.maximum(placer.extent, container.stated_bits) + 7) // 8 + trailer
    if loaded._has_header:
        lengths = _with_length_field(placer, container, lengths, is_length_given)
    return _written(placer.placed, size, lengths, check)


def _lineage(plan: Plan, name: str) -> list[Container]:
    """Return the containers from the root to the one of this name."""
    root = plan._root
    if plan._any_apid is not None:
        if not name.removeprefix("apid").isdigit():
            raise ValueError(
                f"the plan names no APID, so name the type as in 'apid81', not {name!r}"
            )
        root = container_for_each_type([int(name.removeprefix("apid"))], plan._any_apid)

    def search(container: Container) -> list[Container] | None:
        if container.name == name and container.unusable:
            raise ValueError(f"{name} cannot be used: {container.unusable}")
        if container.name == name and not container.abstract:
            return [container]
        return next(
            ([container, *below] for below in map(search, container.children) if below), None
        )

    if (found := search(root)) is None:
        raise ValueError(f"the plan has no packet type {name!r}.{suggestion(name, plan.fields)}")
    return found


def _column(values: Any) -> Any:
    if isinstance(values, Ragged) or (placement_of(values) and not isinstance(values, np.generic)):
        return on_host(values)
    if isinstance(values, bytes | bytearray):
        return np.frombuffer(values, np.uint8)
    if hasattr(values, "to_numpy"):
        values = values.to_numpy()
        values = values.tolist() if values.dtype == object else values
    rows = isinstance(values, list | tuple) and values and not isinstance(values[0], str)
    has_rows = rows and hasattr(values[0], "__len__")
    if has_rows and (isinstance(values[0], bytes | bytearray) or len(set(map(len, values))) > 1):
        return as_ragged(list(values))
    array = np.asarray(values)
    if rows and array.dtype.kind == "f" and all(isinstance(number, int) for number in values):
        return np.array(
            values, np.uint64
        )  # NumPy takes a mixture of large and small ones for floats.
    return array


def _dimensions(entries: tuple[Entry, ...], outer: int = 0) -> Iterator[tuple[str, int]]:
    """Yield each column's name, and the number of axes that it has in one packet."""
    for entry in entries:
        if isinstance(entry, EntryGroup):
            yield from _dimensions(entry.entries, outer + (entry.count is not None))
        elif isinstance(entry, Parameter):
            is_run = not entry.text and (entry.field.kind == "bytes" or not entry.is_fixed)
            yield entry.name, outer + len(entry.field.shape) + is_run


def _rows(container: Container, columns: Mapping[str, Any]) -> tuple[dict[str, Any], int]:
    """Return the columns on the host, each with a row for every packet, and the number of rows."""
    dimensions, given, single = dict(_dimensions(container.entries)), {}, set()
    for name in columns.keys():  # noqa: SIM118 (a DataFrame is no Mapping)
        if name in PLACE_COLUMNS and name not in dimensions:
            continue
        if name not in dimensions:
            raise ValueError(
                f"{container.name} has no field {name!r}.{suggestion(name, dimensions)}"
            )
        with naming(name):
            given[name] = column = _column(columns[name])
        if not isinstance(column, Ragged) and column.ndim <= dimensions[name]:
            single.add(name)
    sizes = {len(column): name for name, column in given.items() if name not in single}
    if len(sizes) > 1:
        raise ValueError(
            f"the columns differ in length: {', '.join(f'{n} has {k:,}' for k, n in sizes.items())}"
        )
    size = next(iter(sizes), 1)
    return given | {
        name: np.broadcast_to(given[name], (size, *given[name].shape)) for name in single
    }, size


def _fill(placer: Placer, name: str, values: Any) -> None:
    """Give a column its raw values, unless the user has."""
    if name not in placer.columns:
        placer.columns[name] = np.broadcast_to(values, (placer.size, *np.shape(values)[1:]))
        placer.are_raw.add(name)


def _required_values(condition: Condition | None) -> Iterator[tuple[str, Any]]:
    """Yield the raw values that satisfy a condition. Of several choices, the first is taken."""
    if isinstance(condition, Combination) and not condition.negated:
        for operand in condition.operands[: None if condition.require_all else 1]:
            yield from _required_values(operand)
    elif isinstance(condition, Comparison) and not isinstance(condition.right, Reference):
        left, right = condition.left, condition.right
        if not left.calibrated and not left.remote and left.element is None:
            if condition.operator in ("==", ">="):
                yield (
                    left.name,
                    np.frombuffer(right, np.uint8)[None] if isinstance(right, bytes) else right,
                )
            elif condition.operator == "!=" and right == 0:
                yield left.name, 1


def _fill_in(placer: Placer, lineage: list[Container], has_header: bool) -> bool:
    """Give values to the fields that follow from the plan, and return whether a length is given."""
    container, apid, is_length_given = lineage[-1], 0, False
    for name, value in (
        pair for ancestor in lineage for pair in _required_values(ancestor.condition)
    ):
        if name == PACKET_TYPE:
            apid = value
        else:
            _fill(placer, name, value)
    _fill_counts(placer, container.entries)
    for name, bit in container.fixed_offsets.items() if has_header else ():
        field = container.parameters[name].field
        if bit + field.total_bits > PRIMARY_HEADER_BITS or field.shape or field.kind != "unsigned":
            continue
        is_length_given |= name in placer.columns and bit + field.bits > LENGTH_BITS[0]
        header: Any = np.int64((apid << 16 | UNSEGMENTED) << 16)
        if name not in placer.columns and bit < 32 and bit + field.bits > 18:
            header = header | (np.arange(placer.size) & (COUNT_MODULUS - 1)) << 16
        _fill(
            placer,
            name,
            (header >> (PRIMARY_HEADER_BITS - bit - field.bits) & (2**field.bits - 1)).astype(
                field.dtype
            ),
        )
    return is_length_given


def _fill_counts(placer: Placer, entries: tuple[Entry, ...]) -> None:
    """Work out each field that gives a length from the column that has that length."""
    for entry in entries:
        stated = (
            (entry.size or entry.count)
            if isinstance(entry, Parameter)
            else getattr(entry, "count", None)
        )
        sized = next((p for p in parameters_in((entry,)) if p.name in placer.columns), None)
        if isinstance(entry, EntryGroup) and entry.count is None:
            _fill_counts(placer, entry.entries)
        elif sized and isinstance(stated, DynamicValue) and stated.slope:
            source, column = stated.source, placer.columns[sized.name]
            if source.remote or source.calibrated or source.name in placer.columns:
                continue
            with naming(sized.name):
                if sized is entry and sized.text:
                    column = string_buffers(sized, sized.text, column)
                counts = column.lengths if isinstance(column, Ragged) else (*column.shape, 0)[1]
            units = counts * (8 if sized is entry and sized.size is not None else 1)
            _fill(placer, source.name, (units - stated.intercept) / stated.slope)


def _require_type(placer: Placer, lineage: list[Container], has_header: bool) -> None:
    """Refuse values with which a packet would not be of this type."""
    required = dict(pair for ancestor in lineage for pair in _required_values(ancestor.condition))
    if PACKET_TYPE in required:
        apids = placer.known["CCSDS_APID"][1] if has_header else np.full(1, required[PACKET_TYPE])
        placer.known[PACKET_TYPE] = lineage[-1].entries[0], apids, True  # type: ignore[assignment]
    for condition in (ancestor.condition for ancestor in lineage if ancestor.condition):
        with naming(lineage[-1].name):
            if not np.all(holds := placer.evaluate(condition)):
                names = dict.fromkeys(
                    r.name.replace(PACKET_TYPE, "the APID") for r in references_in(condition)
                )
                raise ValueError(
                    f"row {np.argmin(holds)} is not of this type, by {', '.join(names)}"
                )


def _with_length_field(placer: Placer, container: Container, lengths: Any, is_given: bool) -> Any:
    """Place the header's length field, or check the one given, and return the packets' lengths."""
    lengths = np.maximum(lengths, LENGTH_BIAS)
    if np.max(lengths) > MAX_PACKET_BYTES:
        raise ValueError(
            f"a packet of {np.max(lengths):,} bytes is over the {MAX_PACKET_BYTES:,} of a space packet"
        )
    for one in placer.placed if is_given else ():
        if (
            one.rows is None
            and np.ndim(one.bit) == 0
            and one.bit + one.field.bits == PRIMARY_HEADER_BITS
        ):
            stated = (one.numbers if one.field.bits <= 16 else one.numbers & 0xFFFF).astype(
                np.int32
            ) + LENGTH_BIAS
            if (wrong := (stated < lengths) if container.partial else (stated != lengths)).any():
                row = wrong.argmax()
                raise ValueError(
                    f"{one.name} gives row {row} a length of {stated[row]:,} bytes, but its fields take "
                    f"{np.broadcast_to(lengths, wrong.shape)[row]:,}; leave it out to have it filled in"
                )
            return stated if container.partial else lengths
    numbers = np.broadcast_to(np.asarray(lengths - LENGTH_BIAS, np.uint16), placer.size)
    placer.placed.append(
        Placed("", Field("unsigned", LENGTH_BITS[1]), "msb", None, LENGTH_BITS[0], numbers)
    )
    return lengths


def _written(placed: list[Placed], size: int, lengths: Any, check: str | None) -> bytes:
    if np.ndim(lengths):
        bounds = offsets_of(np, lengths)
    else:
        bounds = np.arange(0, (size + 1) * int(lengths), int(lengths))
    starts, total, file = bounds[:-1], int(bounds[-1]), io.BytesIO()
    check_fits(total, CPU, "the packets")
    file.seek(total + SPARE_BYTES - 1)  # Its buffer becomes the result, with no copy.
    file.write(b"\0")
    _write(np.frombuffer(file.getbuffer(), np.uint8), placed, starts, bounds[1:], check)
    file.truncate(total)
    return file.getvalue()


def _is_fixed_scalar(one: Placed) -> bool:
    is_big_endian = one.bit_order == "msb" and one.field.byte_order != "little"
    return one.rows is None and one.offsets is None and np.ndim(one.bit) == 0 and is_big_endian


def _write(
    out: np.ndarray, placed: list[Placed], starts: np.ndarray, ends: np.ndarray, check: str | None
) -> None:
    if scalars := sorted(filter(_is_fixed_scalar, placed), key=lambda one: one.bit):
        fields = [Field("unsigned", one.field.bits, offset=int(one.bit)) for one in scalars]
        write_fields(out, starts, fields, [one.numbers for one in scalars])
        for k, (a, b) in enumerate(pairwise(scalars)):
            if a.name and b.name and b.bit < a.bit + a.field.bits:
                written = read_fields(CPU, out, 8 * starts, fields[k : k + 2])
                if (written[0] != a.numbers).any() or (written[1] != b.numbers).any():
                    raise ValueError(f"{a.name} and {b.name} overlap, and their values disagree")
    for one in (one for one in placed if not _is_fixed_scalar(one)):
        bits = 8 * (starts if one.rows is None else starts[one.rows]) + one.bit
        offsets = np.arange(len(bits) + 1) if one.offsets is None else one.offsets
        write_runs(out, bits, offsets, one.numbers, one.field, one.bit_order)
    if check:
        sums = checksums(CPU, check, out, starts, ends - starts - CHECKSUM_BYTES)
        out[ends - 2], out[ends - 1] = sums >> 8, sums & 255
