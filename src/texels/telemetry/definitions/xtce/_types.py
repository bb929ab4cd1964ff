"""XTCE's parameter types, as the entries that read them."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

from texels.bits import Field
from texels.io import FormatError
from texels.telemetry.decoding._calibrate import from_1750a, from_unpacked_bcd
from texels.telemetry.definitions._model import (
    BYTE,
    MOST_ELEMENTS,
    MOST_FIELDS,
    MOST_NESTING,
    Amount,
    Calibration,
    Entry,
    Enumeration,
    Flag,
    Group,
    Instant,
    Linear,
    Meaning,
    Names,
    Parameter,
    Polynomial,
    Tagged,
    Text,
    Unsupported,
    Until,
)
from texels.telemetry.definitions.xtce._document import Document, Element, description_of
from texels.telemetry.definitions.xtce._expressions import AMOUNTS, Logic
from texels.timestamps import clock_of

ENCODINGS = "IntegerDataEncoding", "FloatDataEncoding", "BinaryDataEncoding", "StringDataEncoding"
SCALARS = [
    "Integer",
    "Float",
    "Enumerated",
    "Boolean",
    "String",
    "Binary",
    "AbsoluteTime",
    "RelativeTime",
]
INTEGERS = {
    "unsigned": "unsigned",
    "signed": "signed",
    "twoscomplement": "signed",
    "twoscompliment": "signed",  # XTCE 1.1's own spelling
    "onescomplement": "ones",
    "onescompliment": "ones",
    "signmagnitude": "sign-magnitude",
    "packedbcd": "bcd",
    "bcd": "unsigned",
}
CHARACTER_SETS = {
    "us-ascii": ("ascii", 1),
    "ascii": ("ascii", 1),
    "iso-8859-1": ("latin-1", 1),
    "windows-1252": ("cp1252", 1),
    "utf-8": ("utf-8", 1),
    **{f"utf-{n}{end}": (f"utf-{n}-{end}", n // 8) for n in (16, 32) for end in ("", "le", "be")},
}
SECONDS_IN: dict[str, Fraction | int] = {
    **{f"{p}seconds": Fraction(1, 1000**k) for k, p in enumerate(["", "milli", "micro", "nano"])},
    **{"picoseconds": Fraction(1, 10**12), "s": 1, "minutes": 60, "hours": 3600, "days": 86400},
}
EPOCHS = {"tai": "ccsds", "gps": "gps", "unix": "unix", "j2000": "j2000"}


class Types(Logic):
    """Turns parameters into entries, and keeps the names of one kind of packet apart."""

    def __init__(self, document: Document, above: "Types | None") -> None:
        super().__init__(document, above)
        self.names: Names = Names(above.names.taken if above else None)
        self.open: list[Element] = []  # the types and containers being read

    def enter(self, element: Element) -> None:
        if element in self.open:
            circle = [e.get("name") for e in (*self.open[self.open.index(element) :], element)]
            raise self.xml.fault(element, f"it contains itself: {' → '.join(circle)}")
        if len(self.open) >= MOST_NESTING:
            raise self.xml.fault(element, f"definitions nest more than {MOST_NESTING} deep")
        self.open.append(element)

    def entries(
        self, kind: Element, name: str, key: str, description: str, sizes: Element | None = None
    ) -> tuple[Entry, ...]:
        """A value of this type. `sizes` is a list of dimensions that overrides an array type's."""
        self.enter(kind)
        description, xml = description or description_of(kind), self.xml
        if kind.tag == "AggregateParameterType":
            self.aggregates.append(key)
            found: tuple[Entry, ...] = ()
            for member in xml.children(xml.only_child(kind, "MemberList"), "Member"):
                part, inner = xml.text(member, "name"), xml.follow("type", member, "typeRef")
                about = description_of(member)
                found += self.entries(inner, f"{name}.{part}", f"{key}.{part}", about)
            if not found:
                raise xml.fault(kind, "it has no members")
            self.aggregates.pop()
        elif kind.tag == "ArrayParameterType":
            xml.children(kind, "DimensionList")
            counts = self._dimensions(xml.child(kind, "DimensionList") if sizes is None else sizes)
            found = self.entries(xml.follow("type", kind, "arrayTypeRef"), name, key, description)
            for count in reversed(counts):
                found = self.repeated(kind, found, count)
        else:
            blank = Parameter(self.names.claim(name), BYTE, description=description)
            found = (self._scalar(kind, key, blank),)
        self.open.pop()
        return found

    def _dimensions(self, holder: Element) -> list[Amount]:
        counts: list[Amount] = []
        for dimension in self.xml.children(holder, "Dimension"):
            self.xml.children(dimension, "StartingIndex", "EndingIndex")
            first = self.amount(self.xml.child(dimension, "StartingIndex"))
            last = self.amount(self.xml.child(dimension, "EndingIndex"))
            if not isinstance(first, int):
                raise self.xml.fault(dimension, "its StartingIndex must be a FixedValue")
            counts.append(adjusted(last, 1, 1 - first))
        if not 0 < len(counts) <= 8:
            raise self.xml.fault(holder, "an array must have 1 to 8 dimensions")
        return counts

    def repeated(
        self, element: Element, entries: tuple[Entry, ...], count: Amount, gap: int = 0
    ) -> tuple[Entry, ...]:
        """The entries `count` times over: as one array, if they are just one number or array."""
        one = entries[0] if len(entries) == 1 else None
        inner = one.field.shape if isinstance(one, Parameter) else ()
        if isinstance(count, int) and not 0 <= count * math.prod(inner) <= MOST_ELEMENTS:
            raise self.xml.fault(element, f"it must have 0 to {MOST_ELEMENTS:,} elements")
        if isinstance(one, Parameter) and one.plain and not gap and count != 0:
            if isinstance(count, int):
                array = replace(one, field=replace(one.field, shape=(count, *inner)))
            elif not inner and one.field.kind != "bytes":
                array = replace(one, count=count)
            else:
                return (Group(entries, count),)
            self.earlier[array.name] = array
            return (array,)
        return (Group(entries, count, gap=gap),)

    def _part(self, kind: Element, *tags: str) -> Element | None:
        """A type's child, which it may inherit."""
        for _ in range(MOST_NESTING):
            found = next(kind.iterchildren(*tags), None)
            if found is not None or not kind.get("baseType"):
                return found
            kind = self.xml.follow("type", kind, "baseType")
        raise self.xml.fault(kind, f"its base types go round, or more than {MOST_NESTING} deep")

    def _scalar(self, kind: Element, key: str, blank: Parameter) -> Parameter:
        xml, family = self.xml, kind.tag.removesuffix("ParameterType")
        if family not in SCALARS:
            raise xml.fault(kind, "this type is not supported")
        xml.children(kind, *ENCODINGS, "UnitSet", "EnumerationList", "Encoding", "ReferenceTime")
        timing = self._part(kind, "Encoding")
        encoding = self._part(kind if timing is None else timing, *ENCODINGS)
        if encoding is None:
            raise xml.fault(kind, "it has no data encoding, so its size is not known")
        try:
            parameter = self._encoded(encoding, blank)
        except FormatError:
            raise
        except ValueError as error:
            raise xml.fault(encoding, str(error)) from None
        if len(self.names.taken) > MOST_FIELDS:
            raise xml.fault(kind, f"a packet has more than {MOST_FIELDS:,} fields")
        self.latest[key] = blank.name
        self.earlier[blank.name] = parameter  # its calibrator's context may be its own raw value
        meaning, unit = self._meaning(kind, family, encoding, parameter), self._unit(kind)
        if family.endswith("Time") and timing is not None:
            unit = "" if isinstance(meaning, Instant) else timing.get("units", "seconds")
        parameter = self.earlier[blank.name] = replace(parameter, meaning=meaning, unit=unit)
        return parameter

    def _unit(self, kind: Element) -> str:
        holder = self._part(kind, "UnitSet")
        units = [] if holder is None else [u for u in holder if u.get("form") != "raw" and u.text]
        powers = [self.xml.number(unit, "power", 1) for unit in units]
        pairs = zip(units, powers, strict=True)
        return " ".join(u.text.strip() + ("" if p == 1 else f"^{p:g}") for u, p in pairs)

    def _meaning(
        self, kind: Element, family: str, encoding: Element, parameter: Parameter
    ) -> Meaning | None:
        xml = self.xml
        if parameter.text or parameter.binary:
            if family in ("String", "Binary"):
                return None
            return Unsupported(xml.say(kind, f"it cannot be worked out from a {encoding.tag}"))
        if family == "Boolean":
            return Flag(kind.get("oneStringValue", "True"), kind.get("zeroStringValue", "False"))
        if family == "Enumerated":
            if (listed := self._part(kind, "EnumerationList")) is None:
                raise xml.fault(kind, "it has no EnumerationList")
            ranges = [
                (
                    low := xml.integer(e, "value"),
                    xml.integer(e, "maxValue", low),
                    e.get("label", ""),
                )
                for e in xml.children(listed, "Enumeration")
            ]
            return Enumeration(tuple(ranges))
        try:
            calibration = self.calibration(encoding)
            return self._time(kind, calibration) if family.endswith("Time") else calibration
        except FormatError as error:
            return Unsupported(str(error))

    def _time(self, kind: Element, calibration: Calibration | None) -> Meaning | None:
        xml, timing = self.xml, self._part(kind, "Encoding")
        timing = kind if timing is None else timing
        step, offset = xml.exact(timing, "scale", 1), xml.exact(timing, "offset", 0)
        since = self._part(kind, "ReferenceTime")
        if kind.tag.startswith("Relative") or since is None:
            if step == 1 and offset == 0:
                return calibration
            if calibration:
                raise xml.fault(timing, "a calibrator as well as scale or offset is not supported")
            return Calibration(Polynomial((float(offset), float(step))))
        if (units := timing.get("units", "seconds").lower()) not in SECONDS_IN:
            raise xml.fault(timing, f"units of {units} have no fixed length")
        origin: Any = xml.only_child(since, "Epoch", "OffsetFrom")
        if origin.tag == "OffsetFrom":
            element, origin = origin, replace(self.reference(origin), calibrated=True)
            if not isinstance(self.earlier[origin.name].meaning, Instant):
                raise xml.fault(element, "it must refer to an absolute time with an epoch")
        else:
            try:
                epoch = xml.text(origin, None)
                origin = clock_of(EPOCHS.get(epoch.lower(), epoch), None)
            except ValueError as error:
                raise xml.fault(since, str(error)) from None
        return Instant(step * SECONDS_IN[units], offset * SECONDS_IN[units], origin, calibration)

    def _byte_order(self, encoding: Element) -> str | None:
        if encoding.get("bitOrder", "mostSignificantBitFirst") != "mostSignificantBitFirst":
            raise ValueError(f"bitOrder {encoding.get('bitOrder')} is not supported")
        order = encoding.get("byteOrder", "mostSignificantByteFirst")
        listed = [self.xml.integer(b, "byteSignificance") for b in encoding.iterfind("*/Byte")]
        if order.replace(",", "").replace(" ", "").isdigit():
            listed = [int(place) for place in order.split(",")]
        elif not listed and order in ("mostSignificantByteFirst", "leastSignificantByteFirst"):
            return "little" if order.startswith("least") else None
        if listed and sorted(listed) in (listed, listed[::-1]):
            return "little" if listed[0] < listed[-1] else None
        raise ValueError(f"byte order {listed or order} is not supported")

    def _encoded(self, encoding: Element, blank: Parameter) -> Parameter:
        xml, order = self.xml, self._byte_order(encoding)
        if encoding.tag == "StringDataEncoding":
            return self._string(encoding, order, blank)
        if encoding.tag == "BinaryDataEncoding":
            xml.children(encoding, "SizeInBits", "ByteOrderList")
            return _buffer(
                replace(blank, binary=True), self.amount(xml.child(encoding, "SizeInBits"))
            )
        xml.children(encoding, "DefaultCalibrator", "ContextCalibratorList", "ByteOrderList")
        integer = encoding.tag == "IntegerDataEncoding"
        bits = xml.integer(encoding, "sizeInBits", 8 if integer else 32)
        named = xml.text(encoding, "encoding", "unsigned" if integer else "IEEE754")
        form, order = named.lower().replace("-", "").replace("_", ""), order if bits > 8 else None
        if order and bits % 8:
            raise ValueError(f"{bits} bits are not whole bytes, so they cannot be little-endian")
        if integer and form in INTEGERS:
            parameter = replace(blank, field=Field(INTEGERS[form], bits, (), order))
            if form == "bcd":
                return replace(parameter, convert=from_unpacked_bcd, unpacked_bcd=True)
            return parameter
        if not integer and form.startswith("ieee"):
            return replace(blank, field=Field("float", bits, (), order))
        if not integer and form.endswith("1750a") and bits in (32, 48):
            field = Field("unsigned", bits, (), order)
            return replace(blank, field=field, convert=partial(from_1750a, bits=bits))
        raise ValueError(f"encoding {named} of {bits} bits is not supported")

    def _string(self, encoding: Element, order: str | None, blank: Parameter) -> Parameter:
        xml, named = self.xml, self.xml.text(encoding, "encoding", "UTF-8")
        if named.lower() not in CHARACTER_SETS:
            raise ValueError(f"encoding {named} is not supported")
        codec, width = CHARACTER_SETS[named.lower()]
        codec += ("le" if order else "be") * codec.endswith("-")
        xml.children(encoding, "SizeInBits", "Variable", "ByteOrderList")
        holder = xml.child(
            encoding, "SizeInBits" if encoding.find("Variable") is None else "Variable"
        )
        size: Amount | None = None
        terminator, tag = b"", 0
        for part in xml.children(holder, *AMOUNTS, "Fixed", "TerminationChar", "LeadingSize"):
            if part.tag == "TerminationChar":
                terminator = bytes.fromhex(xml.text(part, None, "00").removeprefix("0x"))
                terminator = terminator.rjust(width, b"\0")
            elif part.tag == "LeadingSize":
                if (tag := xml.integer(part, "sizeInBitsOfSizeTag", 16)) not in (8, 16, 24, 32):
                    raise ValueError(f"a size tag of {tag} bits is not supported")
            elif part.find("ParameterInstanceRef[@parameterRef='_yamcs_ignore']") is None:
                size = self.amount(part) if part.tag == "Fixed" else self.value(part)
        parameter = replace(blank, text=Text(codec, terminator, tag))
        if size is not None:
            return _buffer(parameter, size)
        if not (tag or terminator):
            raise ValueError("it has no size, size tag or terminator")
        most = min(xml.integer(holder, "maxSizeInBits", 8 * MOST_ELEMENTS) // 8, MOST_ELEMENTS)
        return replace(parameter, count=Tagged(tag) if tag else Until(terminator, max(most, 0)))


def _buffer(parameter: Parameter, bits: Amount) -> Parameter:
    if isinstance(bits, int) and not 0 <= bits <= 8 * MOST_ELEMENTS:
        raise ValueError(f"its size must be from 0 to {8 * MOST_ELEMENTS:,} bits")
    if isinstance(bits, int) and bits and not (parameter.text and bits % 8):
        return replace(parameter, field=Field("bytes", bits))
    return replace(parameter, size=bits)


def adjusted(amount: Amount, slope: int, intercept: int) -> Amount:
    """`slope * amount + intercept`."""
    if isinstance(amount, int):
        return slope * amount + intercept
    if isinstance(amount, Linear):
        return Linear(amount.source, slope * amount.slope, slope * amount.intercept + intercept)
    return replace(amount, cases=tuple((c, slope * n + intercept) for c, n in amount.cases))
