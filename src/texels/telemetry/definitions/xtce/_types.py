"""XTCE's parameter types and their data encodings."""

import math
from dataclasses import replace
from fractions import Fraction

from texels.bits import Field
from texels.io import FormatError
from texels.telemetry.definitions._encodings import (
    UNPACKED_BCD,
    ibm_float,
    least_significant_bit_first,
    mil_std_1750a,
)
from texels.telemetry.definitions._model import (
    BYTE,
    MAX_ELEMENTS,
    MAX_FIELDS,
    MAX_NESTING,
    AbsoluteTime,
    Boolean,
    Calibration,
    Conversion,
    DynamicValue,
    Entry,
    EntryGroup,
    Enumeration,
    IntegerValue,
    MathOperation,
    Parameter,
    Polynomial,
    SizeTagged,
    StringEncoding,
    Terminated,
    UniqueNames,
    Unsupported,
)
from texels.telemetry.definitions.xtce._document import ENCODINGS, Document, Element, description_of
from texels.telemetry.definitions.xtce._expressions import INTEGER_VALUES, ExpressionReader
from texels.timestamps import clock_of

SCALAR_TYPES = [
    "Integer",
    "Float",
    "Enumerated",
    "Boolean",
    "String",
    "Binary",
    "AbsoluteTime",
    "RelativeTime",
]
INTEGER_ENCODINGS = {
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
LIMITS = "DefaultAlarm", "ContextAlarmList", "BinaryContextAlarmList", "ValidRange", "ValidRangeSet"
WHOLE_REVERSAL = "leastSignificantBitFirst reverses all the bits of these fields, not each byte's"
NO_CALIBRATION = "a calibrator does not apply to labels, so these values are marked invalid"


class TypeReader(ExpressionReader):
    """Turns the parameters of one packet type into entries with unique column names.

    `supplied` has the containers and algorithms that give each parameter a value.
    """

    def __init__(
        self, document: Document, supplied: dict[Element, set[Element]], parent: "TypeReader | None"
    ) -> None:
        super().__init__(document, parent)
        self.supplied = supplied
        self.is_remote = False  # whether only the kinds of values are wanted, and not their bits
        # For each column that may have limits, its type and its parameter.
        self.limited: dict[str, tuple[Element, Element]] = dict(parent.limited if parent else {})
        self.names: UniqueNames = UniqueNames(parent.names.taken if parent else None)
        self.nesting: list[Element] = []  # the types and containers being read

    def enter(self, element: Element) -> None:
        """Note that a type or container is being read, and refuse cycles and deep nesting."""
        if element in self.nesting:
            cycle = [e.get("name") for e in (*self.nesting[self.nesting.index(element) :], element)]
            raise self.xml.error(element, f"it contains itself: {' → '.join(cycle)}")
        if len(self.nesting) >= MAX_NESTING:
            raise self.xml.error(element, f"definitions nest more than {MAX_NESTING} deep")
        self.nesting.append(element)

    def parameter_entries(
        self, parameter: Element, sizes: Element | None = None
    ) -> tuple[Entry, ...]:
        """Return the entries for a parameter. `sizes` overrides an array's dimensions."""
        kind, path = self.xml.type_of(parameter, "parameterTypeRef"), self.xml.paths[parameter]
        return self._entries(
            parameter, kind, parameter.get("name"), path, description_of(parameter), sizes
        )

    def remote_parameter(
        self, element: Element, owner: Element, path: str
    ) -> tuple[Parameter, str | None]:
        xml, reader = self.xml, TypeReader(self.xml, self.supplied, None)
        if self.is_remote:
            raise xml.error(element, "a value from another packet must have a fixed size")
        reader.is_remote = True
        reader.parameter_entries(owner)
        if path not in reader.columns_of_path:
            raise xml.error(element, f"{element.get('parameterRef')} is not one value")
        initial = owner.get(
            "initialValue", xml.type_of(owner, "parameterTypeRef").get("initialValue")
        )
        if initial is None and self.supplied.get(owner, set()) <= set(self.nesting):
            raise xml.error(
                element,
                f"{owner.get('name')} does not come earlier in the packet, is in no other, "
                "and has no initialValue",
            )
        target = reader.parameters[reader.columns_of_path[path][0]]
        if target.binary:
            raise xml.error(element, "a binary value must come earlier in the packet")
        return target, initial

    def derived(self, output: Element, formula: MathOperation) -> Parameter:
        """Return a column for the output of an algorithm."""
        kind, path = self.xml.type_of(output, "parameterTypeRef"), self.xml.paths[output]
        if kind.tag not in ("FloatParameterType", "IntegerParameterType"):
            raise self.xml.error(output, "the output of an algorithm must be a float or an integer")
        name, description = self.names.claim(output.get("name")), description_of(output)
        self.parameters[name] = Parameter(
            name,
            Field("float", 64),
            unit=self._unit(kind),
            description=description,
            path=path,
            formula=formula,
        )
        self.columns_of_path[path] = (name,)
        self._note_limits(name, kind, output)
        return self.parameters[name]

    def _entries(
        self,
        owner: Element,
        type_element: Element,
        name: str,
        path: str,
        description: str,
        sizes: Element | None = None,
    ) -> tuple[Entry, ...]:
        """Return the entries for a value of a type, which is all or part of the parameter `owner`."""
        self.enter(type_element)
        description, xml = description or description_of(type_element), self.xml
        if type_element.tag == "AggregateParameterType":
            self.aggregates.append(path)
            found: tuple[Entry, ...] = ()
            for member in xml.children(xml.only_child(type_element, "MemberList"), "Member"):
                part, inner = xml.text(member, "name"), xml.type_of(member, "typeRef")
                description = description_of(member)
                found += self._entries(
                    owner, inner, f"{name}.{part}", f"{path}.{part}", description
                )
            if not found:
                raise xml.error(type_element, "it has no members")
            self.aggregates.pop()
        elif type_element.tag == "ArrayParameterType":
            xml.children(type_element, "DimensionList")
            counts = self._dimensions(
                xml.child(type_element, "DimensionList") if sizes is None else sizes
            )
            found = self._entries(
                owner, xml.type_of(type_element, "arrayTypeRef"), name, path, description
            )
            for count in reversed(counts):
                found = self.repeated(type_element, found, count)
        else:
            template = Parameter(self.names.claim(name), BYTE, description=description, path=path)
            found = (self._scalar(type_element, path, template),)
            self._note_limits(template.name, type_element, owner)
        self.nesting.pop()
        return found

    def _note_limits(self, name: str, kind: Element, owner: Element) -> None:
        has_condition = owner.find("ParameterProperties/ValidityCondition") is not None
        if (
            has_condition
            or any(child.tag in LIMITS for child in kind)
            or has_calibrated_labels(kind)
        ):
            self.limited[name] = kind, owner

    def _dimensions(self, enclosing: Element) -> list[IntegerValue]:
        counts: list[IntegerValue] = []
        for dimension in self.xml.children(enclosing, "Dimension", "Size"):
            if dimension.tag == "Size":  # as in drafts of XTCE 1.2
                counts.append(self.integer_value(dimension))
                continue
            self.xml.children(dimension, "StartingIndex", "EndingIndex")
            first = self.integer_value(self.xml.child(dimension, "StartingIndex"))
            last = self.integer_value(self.xml.child(dimension, "EndingIndex"))
            if not isinstance(first, int):
                raise self.xml.error(dimension, "its StartingIndex must be a FixedValue")
            counts.append(linear_adjustment(last, 1, 1 - first))
        if not 0 < len(counts) <= 8:
            raise self.xml.error(enclosing, "an array must have 1 to 8 dimensions")
        return counts

    def repeated(
        self, element: Element, entries: tuple[Entry, ...], count: IntegerValue, gap: int = 0
    ) -> tuple[Entry, ...]:
        """Repeat entries `count` times: as one array if they are one fixed parameter."""
        one = entries[0] if len(entries) == 1 else None
        inner = one.field.shape if isinstance(one, Parameter) else ()
        if isinstance(count, int) and not 0 <= count * math.prod(inner) <= MAX_ELEMENTS:
            raise self.xml.error(element, f"it must have 0 to {MAX_ELEMENTS:,} elements")
        if isinstance(one, Parameter) and one.is_fixed and not gap and count != 0:
            if isinstance(count, int):
                array = replace(one, field=replace(one.field, shape=(count, *inner)))
            elif not inner and one.field.kind != "bytes":
                array = replace(one, count=count)
            else:
                return (EntryGroup(entries, count),)
            self.parameters[array.name] = array
            return (array,)
        return (EntryGroup(entries, count, gap=gap),)

    def _scalar(self, type_element: Element, path: str, template: Parameter) -> Parameter:
        xml, family = self.xml, type_element.tag.removesuffix("ParameterType")
        if family not in SCALAR_TYPES:
            raise xml.error(type_element, "this type is not supported")
        xml.children(
            type_element, *ENCODINGS, "UnitSet", "EnumerationList", "Encoding", "ReferenceTime"
        )
        time_encoding = type_element.find("Encoding")
        holder = type_element if time_encoding is None else time_encoding
        encoding: Element = next(holder.iterchildren(*ENCODINGS), None)
        if encoding is None and not self.is_remote:
            raise xml.error(type_element, "it has no data encoding, so its size is not known")
        try:
            if self.is_remote:
                text = StringEncoding() if family == "String" else None
                parameter = replace(template, text=text, binary=family == "Binary")
            else:
                parameter = self._encoded(encoding, template)
        except FormatError:
            raise
        except ValueError as error:
            raise xml.error(encoding, str(error)) from None
        if len(self.names.taken) > MAX_FIELDS:
            raise xml.error(type_element, f"a packet has more than {MAX_FIELDS:,} fields")
        self.columns_of_path[path] = (
            template.name,
            *self.columns_of_path.get(path, ())[:MAX_NESTING],
        )
        # A context calibrator may test the parameter's own raw value.
        self.parameters[template.name] = parameter
        conversion, unit = (
            self._conversion(type_element, family, encoding, parameter),
            self._unit(type_element),
        )
        if family.endswith("Time") and time_encoding is not None:
            unit = (
                ""
                if isinstance(conversion, AbsoluteTime)
                else time_encoding.get("units", "seconds")
            )
        parameter = self.parameters[template.name] = replace(
            parameter, conversion=conversion, unit=unit
        )
        return parameter

    def _unit(self, type_element: Element) -> str:
        enclosing = type_element.find("UnitSet")
        units = (
            [] if enclosing is None else [u for u in enclosing if u.get("form") != "raw" and u.text]
        )
        parts = []
        for unit in units:
            factor, power = unit.get("factor", "1").strip(), self.xml.number(unit, "power", 1)
            parts += [factor] * (factor not in ("1", "1.0", ""))
            parts.append(unit.text.strip() + ("" if power == 1 else f"^{power:g}"))
        return " ".join(parts)

    def _conversion(
        self, type_element: Element, family: str, encoding: Element, parameter: Parameter
    ) -> Conversion | None:
        xml = self.xml
        if parameter.text or parameter.binary:
            if family in ("String", "Binary"):
                return None
            return Unsupported(
                xml.message_at(type_element, f"it cannot be worked out from a {encoding.tag}")
            )
        if has_calibrated_labels(type_element):
            xml.note(NO_CALIBRATION, xml.message_at(type_element, parameter.name))
        if family == "Boolean":
            return Boolean(
                type_element.get("oneStringValue", "True"),
                type_element.get("zeroStringValue", "False"),
            )
        if family == "Enumerated":
            if (listed := type_element.find("EnumerationList")) is None:
                raise xml.error(type_element, "it has no EnumerationList")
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
            if self.is_remote:
                calibration = Calibration(None) if _has_calibrator(type_element) else None
            else:
                calibration = self.calibration(encoding)
            return self._time(type_element, calibration) if family.endswith("Time") else calibration
        except FormatError as error:
            return Unsupported(str(error))

    def _time(self, type_element: Element, calibration: Calibration | None) -> Conversion | None:
        xml, time_encoding = self.xml, type_element.find("Encoding")
        time_encoding = type_element if time_encoding is None else time_encoding
        step, offset = (
            xml.fraction(time_encoding, "scale", 1),
            xml.fraction(time_encoding, "offset", 0),
        )
        since = type_element.find("ReferenceTime")
        if type_element.tag.startswith("Relative") or since is None:
            if step == 1 and offset == 0:
                return calibration
            if calibration:
                raise xml.error(
                    time_encoding, "a calibrator as well as scale or offset is not supported"
                )
            return Calibration(Polynomial((float(offset), float(step))))
        if (units := time_encoding.get("units", "seconds").lower()) not in SECONDS_IN:
            raise xml.error(time_encoding, f"units of {units} have no fixed length")
        element, origin = xml.only_child(since, "Epoch", "OffsetFrom"), None
        if element.tag == "OffsetFrom" and not self.is_remote:
            found, target = self.reference(element)
            if not isinstance(target.conversion, AbsoluteTime):
                raise xml.error(element, "it must refer to an absolute time with an epoch")
            clock, origin = target.conversion.clock, replace(found, calibrated=True)
        else:
            try:
                epoch = xml.text(element, None) if element.tag == "Epoch" else "unix"
                clock = clock_of(EPOCHS.get(epoch.lower(), epoch), None)
            except ValueError as error:
                raise xml.error(since, str(error)) from None
        unit = SECONDS_IN[units]
        return AbsoluteTime(step * unit, offset * unit, clock, origin, calibration)

    def _byte_order(self, encoding: Element) -> str | None:
        order = encoding.get("byteOrder", "mostSignificantByteFirst")
        listed = [self.xml.integer(b, "byteSignificance") for b in encoding.iterfind("*/Byte")]
        if order.replace(",", "").replace(" ", "").isdigit():
            listed = [int(place) for place in order.split(",")]
        elif not listed and order in ("mostSignificantByteFirst", "leastSignificantByteFirst"):
            return "little" if order.startswith("least") else None
        if listed and sorted(listed) in (listed, listed[::-1]):
            return "little" if listed[0] < listed[-1] else None
        raise ValueError(f"byte order {listed or order} is not supported")

    def _encoded(self, encoding: Element, template: Parameter) -> Parameter:
        xml, order = self.xml, self._byte_order(encoding)
        bit_order = xml.text(encoding, "bitOrder", "mostSignificantBitFirst")
        if bit_order != "mostSignificantBitFirst":
            parameter = (
                self._number(encoding, order, template) if encoding.tag in ENCODINGS[:2] else None
            )
            if (
                bit_order != "leastSignificantBitFirst"
                or not parameter
                or parameter.codec
                or parameter.digit_bits
            ):
                raise ValueError(f"bitOrder {bit_order} is not supported for this encoding")
            if parameter.field.bits > 8 and not order:
                xml.note(WHOLE_REVERSAL, xml.message_at(encoding, parameter.name))
            codec = least_significant_bit_first(parameter.field)
            return replace(parameter, field=Field("unsigned", parameter.field.bits), codec=codec)
        if encoding.tag == "StringDataEncoding":
            return self._string(encoding, order, template)
        if encoding.tag == "BinaryDataEncoding":
            xml.children(encoding, "SizeInBits", "ByteOrderList")
            return _with_size(
                replace(template, binary=True),
                self.integer_value(xml.child(encoding, "SizeInBits")),
            )
        return self._number(encoding, order, template)

    def _number(self, encoding: Element, order: str | None, template: Parameter) -> Parameter:
        xml = self.xml
        xml.children(encoding, "DefaultCalibrator", "ContextCalibratorList", "ByteOrderList")
        integer = encoding.tag == "IntegerDataEncoding"
        bits = xml.integer(encoding, "sizeInBits", 8 if integer else 32)
        named = xml.text(encoding, "encoding", "unsigned" if integer else "IEEE754")
        form = named.lower().replace("-", "").replace("_", "")
        if order and bits > 8 and bits % 8:
            raise ValueError(f"{bits} bits are not whole bytes, so they cannot be little-endian")
        if integer and form in INTEGER_ENCODINGS:
            parameter = replace(template, field=Field(INTEGER_ENCODINGS[form], bits, (), order))
            if form == "bcd":
                return replace(parameter, codec=UNPACKED_BCD, unpacked_bcd=True)
            return parameter
        if not integer and form.startswith("ieee"):
            return replace(template, field=Field("float", bits, (), order))
        if not integer and form.endswith("1750a") and bits in (32, 48):
            field = Field("unsigned", bits, (), order)
            return replace(template, field=field, codec=mil_std_1750a(bits))
        if not integer and form == "ibm" and bits in (32, 64):
            return replace(
                template, field=Field("unsigned", bits, (), order), codec=ibm_float(bits)
            )
        raise ValueError(f"encoding {named} of {bits} bits is not supported")

    def _string(self, encoding: Element, order: str | None, template: Parameter) -> Parameter:
        xml, named = self.xml, self.xml.text(encoding, "encoding", "UTF-8")
        if named.lower() not in CHARACTER_SETS:
            raise ValueError(f"encoding {named} is not supported")
        codec, width = CHARACTER_SETS[named.lower()]
        codec += ("le" if order else "be") * codec.endswith("-")
        xml.children(encoding, "SizeInBits", "Variable", "ByteOrderList")
        enclosing = xml.child(
            encoding, "SizeInBits" if encoding.find("Variable") is None else "Variable"
        )
        size: IntegerValue | None = None
        terminator, tag = b"", 0
        for part in xml.children(
            enclosing, *INTEGER_VALUES, "Fixed", "TerminationChar", "LeadingSize"
        ):
            if part.tag == "TerminationChar":
                terminator = bytes.fromhex(xml.text(part, None, "00").removeprefix("0x"))
                terminator = terminator.rjust(width, b"\0")
            elif part.tag == "LeadingSize":
                if (tag := xml.integer(part, "sizeInBitsOfSizeTag", 16)) not in (8, 16, 24, 32):
                    raise ValueError(f"a size tag of {tag} bits is not supported")
            elif part.find("ParameterInstanceRef[@parameterRef='_yamcs_ignore']") is None:
                size = self.integer_value(part) if part.tag == "Fixed" else self.value(part)
        parameter = replace(template, text=StringEncoding(codec, terminator, tag))
        if size is not None:
            return _with_size(parameter, size)
        if not (tag or terminator):
            raise ValueError("it has no size, size tag or terminator")
        max_bytes = min(
            xml.integer(enclosing, "maxSizeInBits", 8 * MAX_ELEMENTS) // 8, MAX_ELEMENTS
        )
        return replace(
            parameter,
            count=SizeTagged(tag, max_bytes) if tag else Terminated(terminator, max(max_bytes, 0)),
        )


def _has_calibrator(type_element: Element) -> bool:
    return next(type_element.iter("DefaultCalibrator", "ContextCalibrator"), None) is not None


def has_calibrated_labels(type_element: Element) -> bool:
    """Return whether a type has both labels and a calibrator, to which XTCE gives no meaning."""
    has_labels = type_element.tag in ("EnumeratedParameterType", "BooleanParameterType")
    return has_labels and _has_calibrator(type_element)


def _with_size(parameter: Parameter, bits: IntegerValue) -> Parameter:
    """Return a binary or string parameter with its size set to `bits`."""
    if isinstance(bits, int) and not 0 <= bits <= 8 * MAX_ELEMENTS:
        raise ValueError(f"its size must be from 0 to {8 * MAX_ELEMENTS:,} bits")
    if isinstance(bits, int) and bits and not (parameter.text and bits % 8):
        return replace(parameter, field=Field("bytes", bits))
    return replace(parameter, size=bits)


def linear_adjustment(value: IntegerValue, slope: int, intercept: int) -> IntegerValue:
    """Return the integer value `slope * value + intercept`."""
    if isinstance(value, int):
        return slope * value + intercept
    if isinstance(value, DynamicValue):
        return DynamicValue(value.source, slope * value.slope, slope * value.intercept + intercept)
    return replace(value, cases=tuple((c, slope * n + intercept) for c, n in value.cases))
