"""What a definition means, whichever file it came from: a tree of containers of entries."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import TypeAlias

from texels.bits import Field
from texels.runtime import Native
from texels.timestamps import Clock

MOST_DEFINITION_BYTES = 256 << 20
MOST_FIELDS = 100_000  # in one kind of packet, with the containers that it includes written out
MOST_FIELDS_IN_ALL = 2_000_000
MOST_ELEMENTS = 1 << 24  # in one array or repeat
MOST_NESTING = 32
MOST_DEGREE = 32

TYPE = "<type>"  # a packet's APID, or its type in the user's own index


@dataclass(frozen=True)
class Reference:
    """A column that comes earlier in the packet."""

    name: str
    calibrated: bool = False


@dataclass(frozen=True)
class Comparison:
    left: Reference
    symbol: str
    right: Reference | int | float | str | bytes


@dataclass(frozen=True)
class Combination:
    """Every one of the parts, or any one."""

    every: bool
    parts: tuple[Condition, ...]


Condition: TypeAlias = Comparison | Combination


@dataclass(frozen=True)
class Linear:
    source: Reference
    slope: float = 1
    intercept: float = 0


@dataclass(frozen=True)
class Lookup:
    """The number beside the first condition that holds."""

    cases: tuple[tuple[Condition, int], ...]


@dataclass(frozen=True)
class Rest:
    """As many elements as fit, leaving this many bits at the packet's end."""

    footer: int


@dataclass(frozen=True)
class Until:
    """The bytes up to and with a terminator, or `most` of them."""

    terminator: bytes
    most: int


@dataclass(frozen=True)
class Tagged:
    """A count of bytes, and then those bytes."""

    tag_bits: int


Amount: TypeAlias = int | Linear | Lookup


@dataclass(frozen=True)
class Polynomial:
    coefficients: tuple[float, ...]  # the constant first


@dataclass(frozen=True)
class Spline:
    """Straight lines through the points, or steps from each."""

    raw: tuple[float, ...]
    calibrated: tuple[float, ...]
    steps: bool
    extrapolate: bool


@dataclass(frozen=True)
class Unsupported:
    """A conversion that cannot be done. The raw values still can."""

    reason: str


Curve: TypeAlias = Polynomial | Spline | Unsupported


@dataclass(frozen=True)
class Calibration:
    """The curve of the first context that holds, or else the default, or else the raw value."""

    default: Curve | None
    contexts: tuple[tuple[Condition, Curve], ...] = ()


@dataclass(frozen=True)
class Enumeration:
    ranges: tuple[tuple[int, int, str], ...]  # first, last, label

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(label for *_, label in self.ranges))


@dataclass(frozen=True)
class Flag:
    true: str = "True"
    false: str = "False"


@dataclass(frozen=True)
class Instant:
    """`raw * step + offset` seconds after a clock's epoch, or after another parameter."""

    step: Fraction
    offset: Fraction
    origin: Clock | Reference
    calibration: Calibration | None = None


@dataclass(frozen=True)
class Text:
    """Characters in a buffer, which end at a terminator or are counted by a leading tag."""

    encoding: str = "utf-8"
    terminator: bytes = b""
    tag_bits: int = 0


Meaning: TypeAlias = Calibration | Enumeration | Flag | Instant | Unsupported


@dataclass(frozen=True, eq=False)
class Parameter:
    """One column.

    With a `count`, it is that many elements of `field`; with `size`, that many bits, as bytes.
    `convert` finishes a raw encoding that no `Field` reads.
    """

    name: str
    field: Field
    count: Amount | Rest | Until | Tagged | None = None
    size: Amount | None = None
    meaning: Meaning | None = None
    text: Text | None = None
    binary: bool = False
    convert: Callable[[Native], Native] | None = None
    unit: str = ""
    description: str = ""
    bit_order: str = "msb"
    unpacked_bcd: bool = False

    @cached_property
    def digit_bits(self) -> int:
        """From one decimal digit to the next, or 0 if it is not BCD."""
        return 8 if self.unpacked_bcd else 4 * (self.field.kind == "bcd")

    @cached_property
    def bits(self) -> int | None:
        """Its size, if that is the same in every packet."""
        if self.size is not None:
            return self.size if isinstance(self.size, int) else None
        return None if self.count is not None else self.field.total_bits

    @cached_property
    def plain(self) -> bool:
        """Whether its `Field` says all about where its bits are."""
        return self.count is None and self.size is None

    @cached_property
    def _placed(self) -> dict[int, Field]:
        return {}

    def at(self, offset: int) -> Field:
        if offset not in self._placed:
            self._placed[offset] = replace(self.field, offset=offset)
        return self._placed[offset]


@dataclass(frozen=True)
class Seek:
    """Move to `bits` from the container's "start", from "here", or from the packet's "end"."""

    anchor: str
    bits: Amount


@dataclass(frozen=True, eq=False)
class Group:
    """Entries that occur `count` times, `gap` bits apart, or only where a condition holds.

    One that is a `container` is the start that a `Seek` inside it counts from.
    """

    entries: tuple[Entry, ...]
    count: Amount | None = None
    condition: Condition | None = None
    gap: int = 0
    container: bool = False

    @cached_property
    def stride(self) -> int | None:
        """The size of one occurrence, if all are alike."""
        return fixed_bits(self.entries)


Entry: TypeAlias = Parameter | Seek | Group


def fixed_bits(entries: tuple[Entry, ...]) -> int | None:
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
    for entry in entries:
        if isinstance(entry, Parameter):
            yield entry
        elif isinstance(entry, Group):
            yield from parameters_in(entry.entries)


@dataclass(eq=False)
class Container:
    """A kind of packet. `entries` has its ancestors' first; `condition` looks only at theirs.

    An `abstract` one only sorts packets among its children. A `partial` one may leave bytes over.
    A `trial` is laid on packets only to test its child's condition, so it need not fit them.
    """

    name: str
    entries: tuple[Entry, ...]
    condition: Condition | None = None
    children: list[Container] = field(default_factory=list)
    abstract: bool = False
    partial: bool = False
    trial: bool = False
    description: str = ""

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {parameter.name: parameter for parameter in parameters_in(self.entries)}

    def family(self) -> Iterator[Container]:
        yield self
        for child in self.children:
            yield from child.family()


class Names:
    """Hands out column names. One that is taken gets _2, _3 and so on."""

    def __init__(self, taken: dict[str, int] | None = None, fold_case: bool = False) -> None:
        self.taken, self.fold_case = dict(taken or {}), fold_case

    def claim(self, wanted: str) -> str:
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
BYTE = Field("unsigned", 8)
