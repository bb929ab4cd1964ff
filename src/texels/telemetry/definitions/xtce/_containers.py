"""XTCE's containers, and how they inherit from and include one another."""

from collections import defaultdict
from pathlib import Path

from texels.io import FormatError
from texels.runtime import one_of
from texels.telemetry.definitions._model import (
    MAX_FIELDS,
    MAX_NESTING,
    MAX_TOTAL_FIELDS,
    Condition,
    Container,
    Entry,
    EntryGroup,
    Seek,
    UniqueNames,
    fixed_bits,
)
from texels.telemetry.definitions.xtce._document import Document, Element, description_of
from texels.telemetry.definitions.xtce._types import TypeReader, linear_adjustment

ENTRIES = "ParameterRefEntry", "ArrayParameterRefEntry", "ContainerRefEntry"
ENTRY_MODIFIERS = "LocationInContainerInBits", "RepeatEntry", "IncludeCondition", "DimensionList"
MAX_ENTRIES = 4 * MAX_FIELDS  # in one packet type, counting locations and inclusions
ANCHORS = {"previousEntry": "here", "containerStart": "start", "containerEnd": "end"}


def read_xtce(path: Path, contents: bytes, root: str | None) -> Container:
    """Return the root container of an XTCE file. `root` names it, if that is ambiguous."""
    reader = ContainerReader(Document(path, contents))
    top = reader.find_root(root)
    container = reader.container(top, (), None, (*reader.ancestors(top), top))
    # A root with children is usually just a header, even where it is not marked abstract.
    container.exact = bool(container.children)
    return container


class ContainerReader:
    """Builds the tree of containers, with inherited and included entries written out."""

    def __init__(self, document: Document) -> None:
        self.xml, self.table_names, self.field_count = document, UniqueNames(), 0
        self.containers = list(document.named["container"].values())
        self.base: dict[Element, Element] = {}
        self.derived: dict[Element, list[Element]] = defaultdict(list)
        for element in self.containers:
            if element.tag != "SequenceContainer":
                raise document.error(element, "this container is not supported")
            if (link := element.find("BaseContainer")) is not None:
                self.base[element] = document.resolve("container", link, "containerRef")
                self.derived[self.base[element]].append(element)
        # The ancestors of the container that is being read, and then that container.
        self.lineage: tuple[Element, ...] = ()
        # For that lineage: the entries that including each container gives, and those that gave none.
        self.included_sizes: dict[Element, int] = {}
        self.known_empty: set[Element] = set()
        for element in self.containers:
            self.ancestors(element)

    def ancestors(self, element: Element) -> list[Element]:
        """Return the containers that `element` inherits from, starting with the most basic."""
        lineage = [element]
        while lineage[0] in self.base:
            lineage.insert(0, self.base[lineage[0]])
            if lineage[0] in lineage[1:]:
                cycle = " → ".join(e.get("name") for e in reversed(lineage))
                raise self.xml.error(element, f"inheritance goes round: {cycle}")
            if len(lineage) > MAX_NESTING:
                raise self.xml.error(element, f"inheritance is more than {MAX_NESTING} deep")
        return lineage[:-1]

    def find_root(self, wanted: str | None) -> Element:
        """Return the container called `wanted`, or else the likeliest root.

        That is one with no base container, which others inherit from but do not include.
        """
        xml = self.xml
        if not self.containers:
            raise FormatError(f"{xml.path}: there is no SequenceContainer of telemetry")
        if wanted is not None:
            names = {e.get("name"): e for e in reversed(self.containers)}
            found = xml.named["container"].get(wanted)
            return names[one_of("root", wanted, names)] if found is None else found
        included = {
            xml.look_up("container", entry, entry.get("containerRef", ""))
            for element in self.containers
            for entry in element.iterfind("EntryList/ContainerRefEntry")
        }
        roots = [element for element in self.containers if element not in self.base]
        for criterion in (
            lambda e: e not in included,
            lambda e: e in self.derived,
            lambda e: "ccsds" in e.get("name").lower(),
        ):
            roots = list(filter(criterion, roots)) or roots
        if len(roots) > 1:
            names_of = ", ".join(element.get("name") for element in roots[:10])
            raise FormatError(f"{xml.path}: any of {names_of} may be the root; name one as root")
        return roots[0]

    def container(
        self,
        element: Element,
        entries: tuple[Entry, ...],
        parent: TypeReader | None,
        lineage: tuple[Element, ...],
    ) -> Container:
        """Read a container and those derived from it. `lineage` is its ancestors and itself."""
        types = TypeReader(self.xml, parent)
        condition = self._restriction(element, types) if parent else None
        self.lineage, self.included_sizes, self.known_empty = lineage, {}, set()
        for part in lineage[-1:] if parent else lineage:
            entries += self._own_entries(part, types)
        self.field_count += len(types.parameters)
        derived = self._derived_from(element)
        children = [self.container(child, entries, types, (*lineage, child)) for child in derived]
        abstract = self.xml.flag(element, "abstract", False)
        name = element.get("name") if abstract else self.table_names.claim(element.get("name"))
        description = description_of(element)
        return Container(name, entries, condition, children, abstract, description=description)

    def _derived_from(self, element: Element) -> list[Element]:
        """Return the directly derived containers, those with restriction criteria first."""
        derived = self.derived.get(element, [])
        return sorted(derived, key=lambda e: e.find("BaseContainer/RestrictionCriteria/*") is None)

    def _restriction(self, element: Element, types: TypeReader) -> Condition | None:
        base = element.find("BaseContainer")
        criteria = self.xml.children(base, "RestrictionCriteria")
        return types.criteria(criteria[0]) if criteria else None

    def _own_entries(self, element: Element, types: TypeReader) -> tuple[Entry, ...]:
        xml, entries = self.xml, list[Entry]()
        xml.children(element, "EntryList", "BaseContainer", "BinaryEncoding")
        for encoding in element.iterfind("BinaryEncoding"):
            xml.children(encoding, "SizeInBits")
        types.enter(element)
        for listed in element.iterfind("EntryList"):
            for entry in xml.children(listed, *ENTRIES):
                entries += self._entry(entry, types)
                self.field_count += 1
                if self.field_count > MAX_TOTAL_FIELDS or len(entries) > MAX_ENTRIES:
                    raise xml.error(element, f"there are more than {MAX_TOTAL_FIELDS:,} fields")
        types.nesting.pop()
        return tuple(entries)

    def _included(self, element: Element, types: TypeReader) -> tuple[Entry, ...]:
        """Return an included container's entries: inherited, its own, then conditional ones."""
        if element in self.known_empty:
            return ()
        if self._included_size(element) > MAX_ENTRIES:
            raise self.xml.error(element, f"it expands to more than {MAX_ENTRIES:,} entries")
        parts = *self._bases_to_include(element), element
        entries = sum((self._own_entries(part, types) for part in parts), ())
        if element not in self.lineage:
            entries += self._conditional_extensions(element, types)
        if not entries:
            self.known_empty.add(element)
        return entries

    def _bases_to_include(self, element: Element) -> list[Element]:
        return [base for base in self.ancestors(element) if base not in self.lineage]

    def _extensions_of(self, element: Element) -> list[Element]:
        """Return the derived containers that may extend an included one."""
        return [
            child
            for child in self._derived_from(element)
            if child not in self.lineage
            and child.find("BaseContainer/RestrictionCriteria") is not None
        ]

    def _included_size(self, element: Element, depth: int = 0) -> int:
        """Count the entries that `_included` would read, without reading any container twice.

        Inclusions can double at each level, so a small file could otherwise take for ever. Cycles
        and deep nesting are left for `_included` to report.
        """
        if element in self.included_sizes or depth > MAX_NESTING:
            return self.included_sizes.get(element, 1)
        self.included_sizes[element], parts = 1, [element]
        for part in parts if element not in self.lineage else ():
            parts += self._extensions_of(part)
        size = len(parts) - 1
        for part in (*self._bases_to_include(element), *parts):
            for entry in part.iterfind("EntryList/*"):
                if entry.tag != "ContainerRefEntry":
                    size += 1
                    continue
                target = self.xml.resolve("container", entry, "containerRef")
                inner = self._included_size(target, depth + 1)
                size += inner + bool(inner or any(m.tag in ENTRY_MODIFIERS for m in entry))
        self.included_sizes[element] = size
        return size

    def _conditional_extensions(self, element: Element, types: TypeReader) -> tuple[Entry, ...]:
        """Return a conditional group for each container derived from an included one."""
        groups = []
        for child in self._extensions_of(element):
            if condition := self._restriction(child, types):
                inner = self._own_entries(child, types) + self._conditional_extensions(child, types)
                groups.append(EntryGroup(inner, condition=condition))
        return tuple(groups)

    def _entry(self, entry: Element, types: TypeReader) -> tuple[Entry, ...]:
        xml = self.xml
        parts = {part.tag: part for part in xml.children(entry, *ENTRY_MODIFIERS)}
        location, repeat, include, sizes = map(parts.get, ENTRY_MODIFIERS)
        condition = None if include is None else types.criteria(include)
        bits = None if location is None else types.integer_value(location)
        count = None if repeat is None else types.integer_value(xml.child(repeat, "Count"))
        entries: tuple[Entry, ...]
        if entry.tag == "ContainerRefEntry":
            inner = self._included(xml.resolve("container", entry, "containerRef"), types)
            entries = (EntryGroup(inner, container=True),) if _has_location(inner) else inner
        else:
            parameter = xml.resolve("parameter", entry, "parameterRef")
            kind = xml.resolve("type", parameter, "parameterTypeRef")
            description, path = description_of(parameter), xml.paths[parameter]
            entries = types.entries(kind, parameter.get("name"), path, description, sizes)
        if count is not None:
            entries = types.repeated(entry, entries, count, self._gap(repeat, types))
        if bits is not None:
            anchor = location.get("referenceLocation", "previousEntry")  # type: ignore[union-attr]
            if anchor not in ANCHORS:
                raise xml.error(location, f"referenceLocation {anchor} is not supported")
            if anchor == "containerEnd":
                if (size := fixed_bits(entries)) is None or len(types.nesting) > 1:
                    raise xml.error(location, "containerEnd needs a fixed size, at the top level")
                bits = linear_adjustment(bits, -1, -size)
            entries = (Seek(ANCHORS[anchor], bits), *entries)
        return entries if condition is None else (EntryGroup(entries, condition=condition),)

    def _gap(self, repeat: Element, types: TypeReader) -> int:
        self.xml.children(repeat, "Count", "Offset")
        if (offset := repeat.find("Offset")) is None:
            return 0
        gap = types.integer_value(offset)
        if not isinstance(gap, int) or not 0 <= gap < 2**24:
            raise self.xml.error(offset, "it must be a FixedValue, from 0 to 2²⁴ bits")
        return gap


def _has_location(entries: tuple[Entry, ...]) -> bool:
    """Return whether any entry has a location that counts from the enclosing container."""
    return any(
        isinstance(entry, Seek)
        or (isinstance(entry, EntryGroup) and not entry.container and _has_location(entry.entries))
        for entry in entries
    )
