"""Definitions in XTCE 1.1 and 1.2: containers, and how they inherit and include each other."""

from collections import defaultdict
from pathlib import Path

from texels.io import FormatError
from texels.runtime import one_of
from texels.telemetry.definitions._model import (
    MOST_FIELDS,
    MOST_FIELDS_IN_ALL,
    MOST_NESTING,
    Condition,
    Container,
    Entry,
    Group,
    Names,
    Seek,
    fixed_bits,
)
from texels.telemetry.definitions.xtce._document import Document, Element, description_of
from texels.telemetry.definitions.xtce._types import Types, adjusted

ENTRIES = "ParameterRefEntry", "ArrayParameterRefEntry", "ContainerRefEntry"
PLACING = "LocationInContainerInBits", "RepeatEntry", "IncludeCondition", "DimensionList"
ANCHORS = {"previousEntry": "here", "containerStart": "start", "containerEnd": "end"}


def read_xtce(path: Path, root: str | None) -> Container:
    reader = Reader(Document(path))
    top = reader.find_root(root)
    return reader.container(top, (), None, (*reader.ancestors(top), top))


class Reader:
    def __init__(self, document: Document) -> None:
        self.xml, self.tables, self.spent = document, Names(), 0
        self.all = list(document.named["container"].values())
        self.base: dict[Element, Element] = {}
        self.heirs: dict[Element, list[Element]] = defaultdict(list)
        for element in self.all:
            if element.tag != "SequenceContainer":
                raise document.fault(element, "this container is not supported")
            if (link := element.find("BaseContainer")) is not None:
                self.base[element] = document.follow("container", link, "containerRef")
                self.heirs[self.base[element]].append(element)
        self.line: tuple[Element, ...] = ()  # the container being read, after its ancestors
        for element in self.all:
            self.ancestors(element)

    def ancestors(self, element: Element) -> list[Element]:
        """The containers that it inherits from, the oldest first."""
        line = [element]
        while line[0] in self.base:
            line.insert(0, self.base[line[0]])
            if line[0] in line[1:]:
                circle = " → ".join(e.get("name") for e in reversed(line))
                raise self.xml.fault(element, f"inheritance goes round: {circle}")
            if len(line) > MOST_NESTING:
                raise self.xml.fault(element, f"inheritance is more than {MOST_NESTING} deep")
        return line[:-1]

    def find_root(self, wanted: str | None) -> Element:
        """The container that inherits from none, and that others inherit but do not include."""
        xml = self.xml
        if not self.all:
            raise FormatError(f"{xml.path}: there is no SequenceContainer of telemetry")
        if wanted is not None:
            names = {e.get("name"): e for e in reversed(self.all)}
            found = xml.named["container"].get(wanted)
            return names[one_of("root", wanted, names)] if found is None else found
        included = {
            xml.look_up("container", entry, entry.get("containerRef", ""))
            for element in self.all
            for entry in element.iterfind("EntryList/ContainerRefEntry")
        }
        roots = [element for element in self.all if element not in self.base]
        for better in (
            lambda e: e not in included,
            lambda e: e in self.heirs,
            lambda e: "ccsds" in e.get("name").lower(),
        ):
            roots = list(filter(better, roots)) or roots
        if len(roots) > 1:
            names_of = ", ".join(element.get("name") for element in roots[:10])
            raise FormatError(f"{xml.path}: any of {names_of} may be the root; name one as root")
        return roots[0]

    def container(
        self,
        element: Element,
        entries: tuple[Entry, ...],
        above: Types | None,
        line: tuple[Element, ...],
    ) -> Container:
        """A container and its heirs. `line` is its ancestors and itself."""
        types = Types(self.xml, above)
        condition = self._restriction(element, types) if above else None
        self.line = line
        for part in line[-1:] if above else line:
            entries += self._own(part, types)
        self.spent += len(types.earlier)
        heirs = self._heirs(element)
        children = [self.container(heir, entries, types, (*line, heir)) for heir in heirs]
        abstract = self.xml.flag(element, "abstract", False)
        name = element.get("name") if abstract else self.tables.claim(element.get("name"))
        about = description_of(element)
        return Container(name, entries, condition, children, abstract, description=about)

    def _heirs(self, element: Element) -> list[Element]:
        """Those with criteria come before any that takes every packet."""
        heirs = self.heirs.get(element, [])
        return sorted(heirs, key=lambda e: e.find("BaseContainer/RestrictionCriteria/*") is None)

    def _restriction(self, element: Element, types: Types) -> Condition | None:
        base = element.find("BaseContainer")
        criteria = self.xml.children(base, "RestrictionCriteria")
        return types.criteria(criteria[0]) if criteria else None

    def _own(self, element: Element, types: Types) -> tuple[Entry, ...]:
        xml, entries = self.xml, list[Entry]()
        xml.children(element, "EntryList", "BaseContainer", "BinaryEncoding")
        for encoding in element.iterfind("BinaryEncoding"):
            xml.children(encoding, "SizeInBits")
        types.enter(element)
        for listed in element.iterfind("EntryList"):
            for entry in xml.children(listed, *ENTRIES):
                entries += self._entry(entry, types)
                self.spent += 1
                if self.spent > MOST_FIELDS_IN_ALL or len(entries) > 4 * MOST_FIELDS:
                    raise xml.fault(element, f"there are more than {MOST_FIELDS_IN_ALL:,} fields")
        types.open.pop()
        return tuple(entries)

    def _included(self, element: Element, types: Types) -> tuple[Entry, ...]:
        """A container's entries, after any it inherits, then those of each heir that applies."""
        bases = [base for base in self.ancestors(element) if base not in self.line]
        entries = sum((self._own(part, types) for part in (*bases, element)), ())
        return entries if element in self.line else entries + self._variants(element, types)

    def _variants(self, element: Element, types: Types) -> tuple[Entry, ...]:
        groups = []
        for heir in self._heirs(element):
            if heir not in self.line and (condition := self._restriction(heir, types)):
                inner = self._own(heir, types) + self._variants(heir, types)
                groups.append(Group(inner, condition=condition))
        return tuple(groups)

    def _entry(self, entry: Element, types: Types) -> tuple[Entry, ...]:
        xml = self.xml
        parts = {part.tag: part for part in xml.children(entry, *PLACING)}
        location, repeat, include, sizes = map(parts.get, PLACING)
        condition = None if include is None else types.criteria(include)
        bits = None if location is None else types.amount(location)
        count = None if repeat is None else types.amount(xml.child(repeat, "Count"))
        entries: tuple[Entry, ...]
        if entry.tag == "ContainerRefEntry":
            inner = self._included(xml.follow("container", entry, "containerRef"), types)
            entries = (Group(inner, container=True),) if _jumps(inner) else inner
        else:
            parameter = xml.follow("parameter", entry, "parameterRef")
            kind = xml.follow("type", parameter, "parameterTypeRef")
            about, key = description_of(parameter), xml.paths[parameter]
            entries = types.entries(kind, parameter.get("name"), key, about, sizes)
        if count is not None:
            entries = types.repeated(entry, entries, count, self._gap(repeat, types))
        if bits is not None:
            anchor = location.get("referenceLocation", "previousEntry")  # type: ignore[union-attr]
            if anchor not in ANCHORS:
                raise xml.fault(location, f"referenceLocation {anchor} is not supported")
            if anchor == "containerEnd":
                if (size := fixed_bits(entries)) is None or len(types.open) > 1:
                    raise xml.fault(location, "containerEnd needs a fixed size, at the top level")
                bits = adjusted(bits, -1, -size)
            entries = (Seek(ANCHORS[anchor], bits), *entries)
        return entries if condition is None else (Group(entries, condition=condition),)

    def _gap(self, repeat: Element, types: Types) -> int:
        self.xml.children(repeat, "Count", "Offset")
        if (offset := repeat.find("Offset")) is None:
            return 0
        gap = types.amount(offset)
        if not isinstance(gap, int) or not 0 <= gap < 2**24:
            raise self.xml.fault(offset, "it must be a FixedValue, from 0 to 2²⁴ bits")
        return gap


def _jumps(entries: tuple[Entry, ...]) -> bool:
    """Whether any entry has a location of its own."""
    return any(
        isinstance(entry, Seek)
        or (isinstance(entry, Group) and not entry.container and _jumps(entry.entries))
        for entry in entries
    )
