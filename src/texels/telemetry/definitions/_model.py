"""The model that every format of definition is read into: a tree of containers of entries.

The terms are XTCE's, wherever it has one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, is_dataclass, replace
from fractions import Fraction
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeAlias

from texels.bits import Field
from texels.runtime import Native
from texels.timestamps import Clock

MAX_DEFINITION_BYTES = 256 << 20
MAX_FIELDS = 100_000  # in one packet type, counting those of the containers it includes
MAX_TOTAL_FIELDS = 2_000_000
MAX_ELEMENTS = 1 << 24  # in one array or repeat
MAX_NESTING = 32
MAX_DEGREE = 32

PACKET_TYPE = "<type>"  # the name in a `Reference` to the type that the index gives a packet
THIS = "<this>"  # the step of a `MathOperation` that stands for the raw value being calibrated


@dataclass(frozen=True)
class Reference:
    """A reference to the latest raw or calibrated value of a parameter.

    `name` is a column earlier in the packet. Where that is absent, the `alternatives` are tried,
    which are the parameter's earlier places. If the reference is `remote`, `name` is instead the
    path of a parameter of earlier packets, which has the `initial` value until one arrives.
    """

    name: str
    calibrated: bool = False
    alternatives: tuple[str, ...] = ()
    element: int | None = None  # of an array, in C order
    remote: bool = False
    initial: int | float | str | None = None


@dataclass(frozen=True)
class Comparison:
    """The condition `left operator right`, where the operator is spelt as in Python."""

    left: Reference
    operator: str
    right: Reference | int | float | str | bytes


@dataclass(frozen=True)
class Combination:
    """The AND of its operands if `require_all`, and otherwise their OR, perhaps `negated`."""

    require_all: bool
    operands: tuple[Condition, ...]
    negated: bool = False


Condition: TypeAlias = Comparison | Combination


@dataclass(frozen=True)
class DynamicValue:
    """An integer that is `slope * source + intercept` in each packet."""

    source: Reference
    slope: float = 1
    intercept: float = 0


@dataclass(frozen=True)
class DiscreteLookup:
    """An integer that is the value of the first case whose condition holds."""

    cases: tuple[tuple[Condition, int], ...]


@dataclass(frozen=True)
class RestOfPacket:
    """A count of as many elements as fit before the packet's last `trailing_bits`."""

    trailing_bits: int


@dataclass(frozen=True)
class Terminated:
    """A count of the bytes up to and including a terminator, which is at most `max_bytes`."""

    terminator: bytes
    max_bytes: int


@dataclass(frozen=True)
class SizeTagged:
    """A count of the bytes in a leading size tag, plus the number that the tag holds."""

    tag_bits: int
    max_bytes: int


IntegerValue: TypeAlias = int | DynamicValue | DiscreteLookup


@dataclass(frozen=True)
class Polynomial:
    """A calibrator that evaluates a polynomial of the raw value."""

    coefficients: tuple[float, ...]  # the constant first


@dataclass(frozen=True)
class Spline:
    """A calibrator that joins its points by straight lines or, if `steps`, holds each value."""

    raw: tuple[float, ...]
    calibrated: tuple[float, ...]
    steps: bool
    extrapolate: bool


@dataclass(frozen=True)
class Unsupported:
    """A conversion that raises an error when it is used. Raw values can still be decoded."""

    reason: str


@dataclass(frozen=True)
class MathOperation:
    """A formula in postfix order. A step is a number, a reference, an operator or `THIS`.

    If it has `triggers`, it has a value only in the packets that hold one of them.
    """

    steps: tuple[float | Reference | str, ...]
    triggers: tuple[Reference, ...] = ()


Calibrator: TypeAlias = Polynomial | Spline | MathOperation | Unsupported


@dataclass(frozen=True)
class Calibration:
    """A conversion by the calibrator of the first context whose condition holds.

    Where no context holds, the default is used. With no default, the raw value is kept.
    """

    default: Calibrator | None
    contexts: tuple[tuple[Condition, Calibrator], ...] = ()


@dataclass(frozen=True)
class Enumeration:
    """A conversion from ranges of raw values to labels."""

    ranges: tuple[tuple[int, int, str], ...]  # first, last, label

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(label for *_, label in self.ranges))


@dataclass(frozen=True)
class Boolean:
    """A conversion in which every raw value but 0 is true. The fields are the two labels."""

    true: str = "True"
    false: str = "False"


@dataclass(frozen=True)
class AbsoluteTime:
    """A conversion to the time `raw * step + offset` seconds after an origin.

    The origin is another parameter that is an absolute time, or else the epoch of the `clock`.
    """

    step: Fraction
    offset: Fraction
    clock: Clock
    origin: Reference | None = None
    calibration: Calibration | None = None


@dataclass(frozen=True)
class StringEncoding:
    """The encoding of a string, which may end at a terminator or follow a size tag."""

    encoding: str = "utf-8"
    terminator: bytes = b""
    tag_bits: int = 0


Conversion: TypeAlias = Calibration | Enumeration | Boolean | AbsoluteTime | Unsupported


LEVELS = "normal", "watch", "warning", "distress", "critical", "severe", "invalid"
INVALID = LEVELS.index("invalid")


@dataclass(frozen=True)
class Interval:
    """The numbers from `low` to `high`. An open end is not among them."""

    low: float
    high: float
    is_low_open: bool = False
    is_high_open: bool = False

    def contains(self, values: Native) -> Native:
        above = values > self.low if self.is_low_open else values >= self.low
        return above & (values < self.high if self.is_high_open else values <= self.high)


@dataclass(frozen=True)
class AlarmRange:
    """A level, as an index in `LEVELS`, for the values outside an interval or for those inside."""

    level: int
    interval: Interval
    inside: bool = False


@dataclass(frozen=True)
class Alarm:
    """The highest level whose range or condition applies. The ranges of labels are of raw values."""

    ranges: tuple[AlarmRange, ...]
    conditions: tuple[tuple[int, Condition], ...] = ()


@dataclass(frozen=True)
class Limits:
    """The alarm of the first context whose condition holds, or else the default.

    A value is invalid outside its `valid` range, or where `invalidity` holds.
    """

    default: Alarm | None
    contexts: tuple[tuple[Condition, Alarm], ...]
    valid: Interval | None
    is_valid_raw: bool
    invalidity: Condition | None
    is_float32: bool = False  # whether the type rounds its values so, before they are compared


class RawCodec(NamedTuple):
    """The functions between what a `Field` reads and a raw value, for an encoding that it lacks."""

    decode: Callable[[Native], Native]
    encode: Callable[[Native], Native]


@dataclass(frozen=True, eq=False)
class Parameter:
    """A value in a packet, which becomes one column of its table.

    With a `count` it is that many elements of `field`. With a `size` it is that many bits, given as
    bytes. `codec` finishes a raw encoding that no `Field` can read, and `conversion` turns the raw
    value into the engineering value. One with a `formula` is derived, and takes no bits.
    """

    name: str
    field: Field
    count: IntegerValue | RestOfPacket | Terminated | SizeTagged | None = None
    size: IntegerValue | None = None
    conversion: Conversion | None = None
    text: StringEncoding | None = None
    binary: bool = False
    codec: RawCodec | None = None
    unit: str = ""
    description: str = ""
    bit_order: str = "msb"
    unpacked_bcd: bool = False
    path: str = ""  # by which other packets refer to it
    formula: MathOperation | None = None

    @cached_property
    def digit_bits(self) -> int:
        """The bits from one decimal digit to the next, or 0 if the parameter is not BCD."""
        return 8 if self.unpacked_bcd else 4 * (self.field.kind == "bcd")

    @cached_property
    def bits(self) -> int | None:
        """The parameter's size, or `None` if that can differ between packets."""
        if self.formula:
            return 0
        if self.size is not None:
            return self.size if isinstance(self.size, int) else None
        return None if self.count is not None else self.field.total_bits

    @cached_property
    def is_fixed(self) -> bool:
        """Whether `field` alone gives the parameter's size and shape."""
        return self.count is None and self.size is None

    @cached_property
    def _fields_by_offset(self) -> dict[int, Field]:
        return {}

    def field_at(self, offset: int) -> Field:
        """Return `field` placed at a bit offset. The result is cached for later batches."""
        if offset not in self._fields_by_offset:
            self._fields_by_offset[offset] = replace(self.field, offset=offset)
        return self._fields_by_offset[offset]


@dataclass(frozen=True)
class Seek:
    """An entry that moves to `bits` after an anchor, and reads nothing.

    The anchor is the container's "start", the end of the previous entry ("here"), or the packet's
    "end".
    """

    anchor: str
    bits: IntegerValue


@dataclass(frozen=True, eq=False)
class EntryGroup:
    """Entries that repeat `count` times, `gap` bits apart, or occur only under a condition.

    If the group is an included `container`, a `Seek` inside it counts from the group's start.
    """

    entries: tuple[Entry, ...]
    count: IntegerValue | None = None
    condition: Condition | None = None
    gap: int = 0
    container: bool = False

    @cached_property
    def stride(self) -> int | None:
        """The bits in one occurrence, or `None` if occurrences can differ in size."""
        return fixed_bits(self.entries)


Entry: TypeAlias = Parameter | Seek | EntryGroup


def fixed_bits(entries: tuple[Entry, ...]) -> int | None:
    """Return the size of the entries, or `None` if it can differ between packets."""
    total = 0
    for entry in entries:
        if isinstance(entry, Parameter):
            bits = entry.bits
        elif isinstance(entry, Seek):
            bits = entry.bits if entry.anchor == "here" and isinstance(entry.bits, int) else None
        elif entry.stride is None or entry.condition or not isinstance(entry.count, int | None):
            bits = None
        else:
            times = 1 if entry.count is None else entry.count
            bits = times * entry.stride + max(times - 1, 0) * entry.gap
        if bits is None:
            return None
        total += bits
    return total


def parameters_in(entries: tuple[Entry, ...]) -> Iterator[Parameter]:
    """Yield the parameters among the entries in order, including those inside groups."""
    for entry in entries:
        if isinstance(entry, Parameter):
            yield entry
        elif isinstance(entry, EntryGroup):
            yield from parameters_in(entry.entries)


@dataclass(eq=False)
class Container:
    """A packet type, and the more specific types that inherit from it.

    `entries` starts with the entries of its ancestors, and `condition` refers only to those. An
    `abstract` container has no table, and only passes packets to its children. A `partial` one may
    leave bytes of a packet unused, and an `exact` one does not match a packet that is longer than
    its entries. A `tentative` one is applied only to test its child's condition, so a packet that
    is too short for it is not reported as short. A packet may be padded to `stated_bits`. The
    packets of a container that is `unusable`, for that reason, are only reported.
    """

    name: str
    entries: tuple[Entry, ...]
    condition: Condition | None = None
    children: list[Container] = field(default_factory=list)
    abstract: bool = False
    partial: bool = False
    tentative: bool = False
    exact: bool = False
    description: str = ""
    stated_bits: int = 0
    unusable: str = ""
    limits: dict[str, Limits] = field(default_factory=dict)
    # What decoding has worked out that holds for every packet. `replace` does not copy it.
    cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def fixed_offsets(self) -> dict[str, int]:
        """The bit at which each parameter starts, up to the first for which that can vary."""
        offsets, bit = {}, 0
        for entry in self.entries:
            if isinstance(entry, Parameter):
                offsets[entry.name] = bit
            if isinstance(entry, Seek) and entry.anchor == "start" and isinstance(entry.bits, int):
                bit = entry.bits
            elif (bits := fixed_bits((entry,))) is not None:
                bit += bits
            else:
                break
        return offsets

    @cached_property
    def tests_sequence_flags(self) -> bool:
        """Whether its condition or its entries depend on the flags that mark a segment."""
        names = {reference.name for reference in references_in((self.condition, self.entries))}
        return any(
            bit < 18 and bit + (self.parameters[name].bits or 0) > 16
            for name, bit in self.fixed_offsets.items()
            if name in names
        )

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {parameter.name: parameter for parameter in parameters_in(self.entries)}

    def descendants(self) -> Iterator[Container]:
        """Yield this container and all that inherit from it, depth first."""
        yield self
        for child in self.children:
            yield from child.descendants()


def references_in(part: Any) -> Iterator[Reference]:
    """Yield the references anywhere inside a part of the model, or a tuple of parts."""
    if isinstance(part, Reference):
        yield part
        return
    if not isinstance(part, tuple):
        kind: type = type(part)
        part = [getattr(part, name) for name in _members_to_search(kind)]
    for inner in part:
        if inner is not None and type(inner) not in (str, int, bool, float):
            yield from references_in(inner)


@cache
def _members_to_search(kind: type) -> list[str]:
    is_searched = is_dataclass(kind) and not issubclass(kind, Field | Enumeration | Spline)
    return [member.name for member in fields(kind)] if is_searched else []


class UniqueNames:
    """A set of names, which makes each new one unique by adding _2, _3 and so on."""

    def __init__(self, taken: dict[str, int] | None = None, fold_case: bool = False) -> None:
        self.taken, self.fold_case = dict(taken or {}), fold_case

    def claim(self, wanted: str) -> str:
        """Reserve and return `wanted`, with a suffix if that name is taken."""
        fold = str.casefold if self.fold_case else str
        name = wanted
        while fold(name) in self.taken:
            self.taken[fold(wanted)] += 1
            name = f"{wanted}_{self.taken[fold(wanted)]}"
        self.taken[fold(name)] = 1
        return name


PRIMARY_HEADER = tuple(
    Parameter(f"CCSDS_{name}", Field("unsigned", bits))
    for name, bits in {
        "VERSION_NUMBER": 3,
        "PACKET_TYPE": 1,
        "SECONDARY_FLAG": 1,
        "APID": 11,
        "SEQUENCE_FLAG": 2,
        "SEQUENCE_COUNT": 14,
        "PACKET_LENGTH": 16,
    }.items()
)
PRIMARY_HEADER_BITS = 48
BYTE = Field("unsigned", 8)
