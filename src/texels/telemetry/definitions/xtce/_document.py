"""XTCE files as XML elements, with checked attributes and look-up by path."""

import copy
import math
import warnings
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

from lxml import etree

from texels.io import FormatError
from texels.telemetry.definitions._model import MAX_NESTING

Element: TypeAlias = Any

# These elements affect neither the position of a value nor its conversion. Alarms, valid ranges and
# properties are read separately.
IGNORED_ELEMENTS = frozenset(
    [
        "AliasSet",
        "AncillaryDataSet",
        "LongDescription",
        "ToString",
        "ValidRange",
        "ValidRangeSet",
        "DefaultAlarm",
        "ContextAlarmList",
        "BinaryContextAlarmList",
        "SizeRangeInCharacters",
        "ErrorDetectCorrect",
        "DefaultRateInStream",
        "RateInStreamSet",
        "TimeAssociation",
        "ParameterProperties",
        "ToBinaryTransformAlgorithm",
        "PhysicalAddressSet",
    ]
)
SETS = {"type": "ParameterTypeSet", "parameter": "ParameterSet", "container": "ContainerSet"}
ENCODINGS = "IntegerDataEncoding", "FloatDataEncoding", "BinaryDataEncoding", "StringDataEncoding"
_OF_ENCODING = "encoding sizeInBits byteOrder bitOrder changeThreshold"
_OF_REFERENCE = "parameterRef instance useCalibratedValue"
_OF_RANGE = "minInclusive minExclusive maxInclusive maxExclusive"
# The attributes of elements in which a misspelt one would change values without notice.
ATTRIBUTES = {
    **dict.fromkeys(ENCODINGS, _OF_ENCODING),
    **dict.fromkeys(("ParameterInstanceRef", "ParameterInstanceRefOperand"), _OF_REFERENCE),
    **{f"{x}Range": _OF_RANGE for x in ("Watch", "Warning", "Distress", "Critical", "Severe")},
    "Comparison": f"{_OF_REFERENCE} comparisonOperator value",
    "Encoding": "units scale offset",
    "LeadingSize": "sizeInBitsOfSizeTag",
    "LinearAdjustment": "slope intercept",
    "LocationInContainerInBits": "referenceLocation",
    "SplineCalibrator": "order extrapolate name shortDescription",
    "SplinePoint": "raw calibrated order",
    "Term": "coefficient exponent",
}
UNKNOWN_ATTRIBUTES = "these attributes are not in XTCE, and have no effect"
MAX_WARNINGS = 10  # of one kind; the rest are counted


class Document:
    """The types, parameters and containers of some XTCE files, by their full paths.

    Namespaces are removed from all tags. Each reading method raises `FormatError` with the line at
    fault. A reference means a definition in its own file if there is one, and otherwise in another.
    """

    def __init__(self, files: Sequence[tuple[Path, bytes]]) -> None:
        self.files: dict[Element, Path] = {}  # by each file's root
        self.named: dict[str, dict[str, list[Element]]] = {kind: {} for kind in SETS}
        self.paths: dict[Element, str] = {}
        self._by_name: dict[tuple[str, str], list[Element]] = {}
        self._originals: dict[Element, Element] = {}  # of what was copied from base types
        self._completed: set[Element] = set()
        self._problems: dict[str, dict[str, None]] = {}
        for path, contents in files:
            self._add_file(path, contents)

    def _add_file(self, path: Path, contents: bytes) -> None:
        parser = etree.XMLParser(
            resolve_entities=False,
            no_network=True,
            load_dtd=False,
            remove_comments=True,
            remove_pis=True,
        )
        try:
            root: Element = etree.fromstring(contents.lstrip(b" \t\r\n"), parser)
        except etree.XMLSyntaxError as error:
            raise FormatError(f"{path}, line {error.lineno}: not XML: {error.msg}") from None
        self.files[root] = path
        for element in root.iter():
            if not isinstance(element.tag, str):
                raise self.error(element.getparent(), f"entity {element.text} is not expanded")
            if element.tag == "{http://www.w3.org/2001/XInclude}include":
                raise self.error(element, "XInclude is not supported; give the files as a list")
            element.tag = element.tag.rpartition("}")[2]
            for name in element.keys() if element.tag in ATTRIBUTES else ():
                if "}" not in name and name not in ATTRIBUTES[element.tag].split():
                    self.note(UNKNOWN_ATTRIBUTES, self.message_at(element, name))
        if root.tag != "SpaceSystem":
            raise self.error(root, "an XTCE file starts with a SpaceSystem")
        self._add_system(root, "")

    def _add_system(self, system: Element, parent: str) -> None:
        here = self.paths[system] = f"{parent}/{system.get('name', '')}"
        if here.count("/") > MAX_NESTING:
            raise self.error(system, f"space systems nest more than {MAX_NESTING} deep")
        for kind, tag in SETS.items():
            for element in system.iterfind(f"TelemetryMetaData/{tag}/*[@name]"):
                path = self.paths[element] = f"{here}/{element.get('name')}"
                others = self.named[kind].setdefault(path, [])
                first: Element = next((e for e in others if self._same_file(e, element)), None)
                if first is None:
                    others.append(element)
                    self._by_name.setdefault((kind, element.get("name")), []).append(element)
                elif _canonical_form(first) != _canonical_form(element):
                    raise self.error(element, f"line {first.sourceline} defines it differently")
        for inner in system.iterfind("SpaceSystem"):
            self._add_system(inner, here)

    def _same_file(self, a: Element, b: Element) -> bool:
        return root_of(a) is root_of(b)

    def find_all(self, pattern: str) -> Iterator[Element]:
        """Yield the elements of every space system's telemetry that match a pattern."""
        for root in self.files:
            yield from root.iterfind(f".//TelemetryMetaData/{pattern}")

    def note(self, kind: str, message: str) -> None:
        """Keep a message for `warn`, which gives one warning for each kind of problem."""
        self._problems.setdefault(kind, {})[message] = None

    def warn(self) -> None:
        for kind, messages in self._problems.items():
            more = f"; and {len(messages) - MAX_WARNINGS:,} more" * (len(messages) > MAX_WARNINGS)
            warnings.warn(f"{kind}: {'; '.join(list(messages)[:MAX_WARNINGS])}{more}", stacklevel=4)

    def type_of(self, element: Element, attribute: str) -> Element:
        """Return the type that an attribute names, with all that it inherits written into it."""
        found = self.resolve("type", element, attribute)
        lineage = [found]
        while lineage[-1] not in self._completed and lineage[-1].get("baseType"):
            lineage.append(self.resolve("type", lineage[-1], "baseType"))
            if len(lineage) > MAX_NESTING:
                raise self.error(found, f"its base types go round, or more than {MAX_NESTING} deep")
        for base, heir in pairwise(reversed(lineage)):
            self._inherit(heir, base)
            self._completed.add(heir)
        return found

    def _inherit(self, heir: Element, base: Element) -> None:
        """Copy the attributes and the children that `heir` lacks, and do so within its encoding."""
        for name, value in base.attrib.items():
            heir.set(name, heir.get(name, value))
        has_encoding = any(child.tag in ENCODINGS for child in heir)
        for child in base:
            if (own := heir.find(child.tag)) is not None and not (
                own.tag == "UnitSet" and not len(own)
            ):
                if child.tag in (*ENCODINGS, "Encoding"):
                    self._inherit(own, child)
            elif not (has_encoding and child.tag in ENCODINGS) and not (
                child.tag in ("SizeInBits", "Variable") and heir.xpath("SizeInBits | Variable")
            ):
                heir.insert(0, copied := copy.deepcopy(child))
                for new, old in zip(copied.iter(), child.iter(), strict=True):
                    self._originals[new] = self._originals.get(old, old)

    def error(self, element: Element, message: str) -> FormatError:
        """Return an error that names an element and its line."""
        return FormatError(self.message_at(element, message))

    def message_at(self, element: Element, message: str) -> str:
        name = f" {element.get('name')}" if element.get("name") else ""
        element = self._originals.get(element, element)
        return f"{self.files[root_of(element)]}, line {element.sourceline}: {element.tag}{name}: {message}"

    def children(self, element: Element, *supported: str) -> list[Element]:
        """Return the children that affect decoding, and refuse any that is not `supported`."""
        found = [child for child in element if child.tag not in IGNORED_ELEMENTS]
        for child in found:
            if child.tag not in supported:
                raise self.error(child, "this element is not supported here")
        return found

    def only_child(self, element: Element, *supported: str) -> Element:
        found = self.children(element, *supported)
        if len(found) != 1:
            raise self.error(element, f"it must hold one of {', '.join(supported)}")
        return found[0]

    def child(self, element: Element, tag: str) -> Element:
        if (found := element.find(tag)) is None:
            raise self.error(element, f"it has no {tag}")
        return found

    def text(self, element: Element, attribute: str | None, default: object = None) -> str:
        """Return an attribute, or the element's own text if `attribute` is `None`."""
        found = element.text if attribute is None else element.get(attribute)
        if found is None and default is None:
            raise self.error(element, f"it has no {attribute or 'value'}")
        return str(default if found is None else found).strip()

    def number(
        self, element: Element, attribute: str | None, default: object = None
    ) -> int | float:
        text = self.text(element, attribute, default)
        if (number := parse_number(text)) is None:
            raise self.error(element, f"{attribute or 'its value'} must be a number, not {text!r}")
        return number

    def fraction(self, element: Element, attribute: str, default: int) -> Fraction:
        return Fraction(str(self.number(element, attribute, default)))

    def integer(self, element: Element, attribute: str | None, default: object = None) -> int:
        number = self.number(element, attribute, default)
        if number != int(number) or not -(2**63) <= number < 2**64:
            raise self.error(element, f"{attribute or 'its value'} must be an integer of 64 bits")
        return int(number)

    def flag(self, element: Element, attribute: str, default: bool) -> bool:
        text = self.text(element, attribute, default).lower()
        if text not in ("true", "false", "1", "0"):
            raise self.error(element, f"{attribute} must be true or false, not {text!r}")
        return text in ("true", "1")

    def _paths(self, element: Element, reference: str) -> Iterator[str]:
        """Yield the paths that a reference may mean, from its own space system outwards."""
        systems = [self.paths[system] for system in element.iterancestors("SpaceSystem")]
        for start in ["", systems[-1]] if reference.startswith("/") else [*systems, ""]:
            parts: list[str] = []
            for part in f"{start}/{reference}".split("/"):
                if part == "..":
                    del parts[-1:]
                elif part not in ("", "."):
                    parts.append(part)
            yield "/" + "/".join(parts)

    def look_up(self, kind: str, element: Element, reference: str) -> Element | None:
        """Return the definition that a reference in `element` names, or `None`."""
        element = self._originals.get(element, element)
        by_path = [
            e for path in self._paths(element, reference) for e in self.named[kind].get(path, ())
        ]
        anywhere = self._by_name.get((kind, reference), [])
        for is_local in True, False:
            exact, loose = (
                [e for e in found if self._same_file(e, element) == is_local]
                for found in (by_path, anywhere)
            )
            if exact or len(loose) == 1:
                return (exact or loose)[0]
        return None

    def resolve(self, kind: str, element: Element, attribute: str) -> Element:
        """Return the definition that an attribute refers to, which must exist."""
        reference = self.text(element, attribute)
        if (found := self.look_up(kind, element, reference)) is None:
            raise self.error(element, f"there is no {kind} {reference!r}")
        return found


def root_of(element: Element) -> Element:
    return element.getroottree().getroot()


def _canonical_form(element: Element) -> list[object]:
    return [(e.tag, dict(e.attrib), (e.text or "").strip()) for e in element.iter()]


def parse_number(text: str) -> int | float | None:
    """Return the finite integer or float that the text spells, or `None`."""
    for parse in int, lambda digits: int(digits, 0), float:
        try:
            number = parse(text)
            return number if math.isfinite(number) else None
        except (ValueError, OverflowError):
            continue
    return None


def description_of(element: Element) -> str:
    text = element.get("shortDescription") or element.findtext("LongDescription") or ""
    return " ".join(text.split())
