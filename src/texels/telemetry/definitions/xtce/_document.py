"""An XTCE file as XML elements, with checked attributes and look-up by path."""

import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeAlias

from lxml import etree

from texels.io import FormatError
from texels.telemetry.definitions._model import MAX_NESTING

Element: TypeAlias = Any

# These elements affect neither the position of a value nor its conversion.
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
    ]
)
SETS = {"type": "ParameterTypeSet", "parameter": "ParameterSet", "container": "ContainerSet"}


class Document:
    """The types, parameters and containers of an XTCE file, by their full paths.

    Namespaces are removed from all tags. Each reading method raises `FormatError` with the line at
    fault.
    """

    def __init__(self, path: Path, contents: bytes) -> None:
        self.path = path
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
        for element in root.iter():
            if not isinstance(element.tag, str):
                raise self.error(element.getparent(), f"entity {element.text} is not expanded")
            if element.tag == "{http://www.w3.org/2001/XInclude}include":
                raise self.error(element, "XInclude is not supported; put the files into one")
            element.tag = element.tag.rpartition("}")[2]
        if root.tag != "SpaceSystem":
            raise self.error(root, "an XTCE file starts with a SpaceSystem")
        self.named: dict[str, dict[str, Element]] = {kind: {} for kind in SETS}
        self.paths: dict[Element, str] = {}
        self._by_name: dict[tuple[str, str], list[Element]] = {}
        self._add_system(root, "")

    def _add_system(self, system: Element, parent: str) -> None:
        here = self.paths[system] = f"{parent}/{system.get('name', '')}"
        if here.count("/") > MAX_NESTING:
            raise self.error(system, f"space systems nest more than {MAX_NESTING} deep")
        for kind, tag in SETS.items():
            for element in system.iterfind(f"TelemetryMetaData/{tag}/*[@name]"):
                path = self.paths[element] = f"{here}/{element.get('name')}"
                first: Element = self.named[kind].setdefault(path, element)
                if first is element:
                    self._by_name.setdefault((kind, element.get("name")), []).append(element)
                elif _canonical_form(first) != _canonical_form(element):
                    raise self.error(element, f"line {first.sourceline} defines it differently")
        for inner in system.iterfind("SpaceSystem"):
            self._add_system(inner, here)

    def error(self, element: Element, message: str) -> FormatError:
        """Return an error that names an element and its line."""
        return FormatError(self.message_at(element, message))

    def message_at(self, element: Element, message: str) -> str:
        name = f" {element.get('name')}" if element.get("name") else ""
        return f"{self.path}, line {element.sourceline}: {element.tag}{name}: {message}"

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
        for path in self._paths(element, reference):
            if path in self.named[kind]:
                return self.named[kind][path]
        anywhere = self._by_name.get((kind, reference), [])
        return anywhere[0] if len(anywhere) == 1 else None

    def resolve(self, kind: str, element: Element, attribute: str) -> Element:
        """Return the definition that an attribute refers to, which must exist."""
        reference = self.text(element, attribute)
        if (found := self.look_up(kind, element, reference)) is None:
            raise self.error(element, f"there is no {kind} {reference!r}")
        return found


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
