"""XTCE's containers, and how they inherit from and include one another."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from texels.io import FormatError
from texels.runtime import one_of
from texels.telemetry.definitions._model import (
    MAX_FIELDS,
    MAX_NESTING,
    MAX_TOTAL_FIELDS,
    Combination,
    Condition,
    Container,
    Entry,
    EntryGroup,
    IntegerValue,
    Seek,
    UniqueNames,
    fixed_bits,
)
from texels.telemetry.definitions.xtce._alarms import read_limits
from texels.telemetry.definitions.xtce._algorithms import Algorithms
from texels.telemetry.definitions.xtce._document import Document, Element, description_of, root_of
from texels.telemetry.definitions.xtce._types import TypeReader, linear_adjustment

ENTRIES = "ParameterRefEntry", "ArrayParameterRefEntry", "ContainerRefEntry"
ENTRY_MODIFIERS = "LocationInContainerInBits", "RepeatEntry", "IncludeCondition", "DimensionList"
MAX_ENTRIES = 4 * MAX_FIELDS  # in one packet type, counting locations and inclusions
ANCHORS = {"previousEntry": "here", "containerStart": "start", "containerEnd": "end"}
UNUSABLE = "these containers cannot be used, so their packets are only reported"
LITTLE_ENDIAN_BITS = (
    "XTCE has no rule for little-endian fields that do not lie on whole bytes, "
    "and Yamcs reads these otherwise"
)


def read_xtce(files: Sequence[tuple[Path, bytes]], root: str | None) -> dict[Path, Container]:
    """Return the root container of each file that has one. `root` names it, if that is ambiguous."""
    xml = Document(files)
    reader = ContainerReader(xml)
    roots = {xml.files[root_of(top)]: reader.tree(top) for top in reader.find_roots(root)}
    if reader.errors and all(c.abstract for tree in roots.values() for c in tree.descendants()):
        raise reader.errors[0]
    xml.warn()
    return roots


class ContainerReader:
    """Builds the tree of containers, with inherited and included entries written out."""

    def __init__(self, document: Document) -> None:
        self.xml, self.table_names, self.field_count = document, UniqueNames(), 0
        self.containers: list[Element] = []
        self.errors: list[FormatError] = []
        self.algorithms = Algorithms(document)
        self.supplied: dict[Element, set[Element]] = defaultdict(set)
        for operation, output in self.algorithms.outputs.items():
            self.supplied[output].add(operation)
        for entry in document.find_all("ContainerSet/*/EntryList/*[@parameterRef]"):
            parameter = document.look_up("parameter", entry, entry.get("parameterRef"))
            self.supplied[parameter].add(entry.getparent().getparent())
        self.updated: list[Element] = []  # the parameters and containers of the lineage so far
        self.base: dict[Element, Element] = {}
        self.derived: dict[Element, list[Element]] = defaultdict(list)
        defined = {e for same in document.named["container"].values() for e in same}
        for element in filter(defined.__contains__, document.find_all("ContainerSet/*")):
            try:
                if element.tag != "SequenceContainer":
                    raise document.error(element, "this container is not supported")
                if (link := element.find("BaseContainer")) is not None:
                    self.base[element] = document.resolve("container", link, "containerRef")
                    self.derived[self.base[element]].append(element)
                self.containers.append(element)
            except FormatError as error:
                self._give_up(element, error)
        # The ancestors of the container that is being read, and then that container.
        self.lineage: tuple[Element, ...] = ()
        self.route: tuple[Element, ...] = ()  # the same for the root
        # For that lineage: the entries that including each container gives, and those that gave none.
        self.included_sizes: dict[Element, int] = {}
        self.known_empty: set[Element] = set()
        for element in self.containers:
            try:
                self.ancestors(element)
            except FormatError as error:
                self._give_up(element, error)

    def _give_up(self, element: Element, error: FormatError) -> None:
        if self.field_count > MAX_TOTAL_FIELDS:
            raise error
        self.errors.append(error)
        self.xml.note(UNUSABLE, f"{element.get('name')} ({error})")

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

    def find_roots(self, wanted: str | None) -> list[Element]:
        """Return the container called `wanted`, or else the likeliest root of each file.

        That is one with no base container, which others inherit from but do not include.
        """
        xml = self.xml
        if wanted is not None:
            found = [e for e in self.containers if wanted in (e.get("name"), xml.paths[e])]
            one_of("root", wanted, [wanted] if found else [e.get("name") for e in self.containers])
            return list({root_of(element): element for element in reversed(found)}.values())[::-1]
        if not (roots := [element for element in self.containers if element not in self.base]):
            path = next(iter(xml.files.values()))
            raise (
                self.errors or [FormatError(f"{path}: there is no SequenceContainer of telemetry")]
            )[0]
        included = {
            xml.look_up("container", entry, entry.get("containerRef", ""))
            for entry in xml.find_all("ContainerSet/*/EntryList/ContainerRefEntry")
        }
        alone = [
            e for e in roots if e not in included or (e in self.derived and len(xml.files) > 1)
        ]
        chosen = []
        for file, path in xml.files.items():
            own = [element for element in alone or roots if root_of(element) is file]
            for criterion in (
                lambda e: e not in included,
                lambda e: e in self.derived,
                lambda e: "ccsds" in e.get("name").lower(),
            ):
                own = list(filter(criterion, own)) or own
            if len(own) > 1:
                names = ", ".join(element.get("name") for element in own[:10])
                raise FormatError(f"{path}: any of {names} may be the root; name one as root")
            chosen += own
        return chosen

    def tree(self, root: Element) -> Container:
        """Read a root and its heirs. Its ancestors lead only to it, under their restrictions."""
        self.table_names, self.route = UniqueNames(), (*self.ancestors(root), root)
        return self.container(self.route[0], (), None, self.route[:1])

    def container(
        self,
        element: Element,
        entries: tuple[Entry, ...],
        parent: TypeReader | None,
        lineage: tuple[Element, ...],
    ) -> Container:
        """Read a container and those derived from it. `lineage` is its ancestors and itself."""
        types, updates = TypeReader(self.xml, self.supplied, parent), len(self.updated)
        found = Container(element.get("name"), entries, Combination(False, ()), abstract=True)
        self.lineage, self.included_sizes, self.known_empty = lineage, {}, set()
        is_ancestor = len(lineage) < len(self.route)
        try:
            found.condition = self._restriction(element, types) if parent else None
            entries += self._own_entries(element, types)
            size, found.abstract = (
                self._stated_size(element, types),
                self.xml.flag(element, "abstract", False),
            )
        except FormatError as error:
            if len(lineage) <= len(self.route):
                raise
            self._give_up(element, error)
            del self.updated[updates:]
            return Container(found.name, (), found.condition, abstract=True, unusable=str(error))
        self.field_count += len(types.parameters)
        for child in [self.route[len(lineage)]] if is_ancestor else self._derived_from(element):
            found.children.append(self.container(child, entries, types, (*lineage, child)))
        found.entries, found.abstract = entries, found.abstract or is_ancestor
        if not found.abstract:
            found.name, found.description = (
                self.table_names.claim(found.name),
                description_of(element),
            )
            found.entries += self.algorithms.columns(self.updated, types)
            found.limits = read_limits(types)
            # A root with children is usually just a header, even where it is not marked abstract.
            found.exact = element is self.route[-1] and bool(found.children)
            found.stated_bits = min(size, MAX_ENTRIES << 8) if isinstance(size, int) else 0
            found.partial = not isinstance(size, int | None)
            self._note_little_endian_bits(found)
        del self.updated[updates:]
        return found

    def _note_little_endian_bits(self, container: Container) -> None:
        for name, parameter in container.parameters.items():
            if parameter.field.byte_order == "little" and (
                parameter.field.bits % 8 or container.fixed_offsets.get(name, 0) % 8
            ):
                self.xml.note(LITTLE_ENDIAN_BITS, name)

    def _stated_size(self, element: Element, types: TypeReader) -> IntegerValue | None:
        size = element.find("BinaryEncoding/SizeInBits")
        return None if size is None else types.integer_value(size)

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
        self.updated.append(element)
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
        if not entries and element.find("BinaryEncoding") is None:
            self.known_empty.add(element)
        return entries

    def _bases_to_include(self, element: Element) -> list[Element]:
        return [base for base in self.ancestors(element) if base not in self.lineage]

    def _extensions_of(self, element: Element) -> list[Element]:
        """Return the derived containers that may extend an included one."""
        return [child for child in self._derived_from(element) if child not in self.lineage]

    def _included_size(self, element: Element, depth: int = 0) -> int:
        """Count the entries that `_included` would read, without reading any container twice.

        Inclusions can double at each level, so a small file could otherwise take for ever. Cycles
        and deep nesting are left for `_included` to report.
        """
        if element in self.included_sizes or depth > MAX_NESTING:
            return self.included_sizes.get(element, 1)
        bases = self._bases_to_include(element)  # This refuses inheritance that goes round.
        self.included_sizes[element], parts = 1, [element]
        for part in parts if element not in self.lineage else ():
            parts += self._extensions_of(part)
        size = len(parts) - 1
        for part in (*bases, *parts):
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
        """Return a group for each heir of an included container. The first that matches occurs."""
        heirs = [(child, self._restriction(child, types)) for child in self._extensions_of(element)]
        groups: tuple[Entry, ...] = ()
        earlier: tuple[Condition, ...] = ()
        for child, own in heirs:
            inner = self._own_entries(child, types) + self._conditional_extensions(child, types)
            if own is None and not earlier:
                return inner
            tests = [own] if own else []
            tests += [Combination(False, earlier, negated=True)] * bool(earlier)
            groups += (EntryGroup(inner, condition=Combination(True, tuple(tests))),)
            if own is None:
                break
            earlier += (own,)
        return groups

    def _inclusion(self, entry: Element, types: TypeReader) -> tuple[Entry, ...]:
        """Return the entries for a reference to a container, which takes any size that it states."""
        element = self.xml.resolve("container", entry, "containerRef")
        inner = self._included(element, types)
        size, bits = self._stated_size(element, types), fixed_bits(inner)
        if isinstance(size, int) and bits is not None and not _has_location(inner):
            if bits > size:
                raise self.xml.error(
                    element, f"its entries take {bits} bits, but its size is {size}"
                )
            return (*inner, Seek("here", size - bits)) if bits < size else inner
        inner += () if size is None else (Seek("start", size),)
        return (EntryGroup(inner, container=True),) if _has_location(inner) else inner

    def _entry(self, entry: Element, types: TypeReader) -> tuple[Entry, ...]:
        xml = self.xml
        parts = {part.tag: part for part in xml.children(entry, *ENTRY_MODIFIERS)}
        location, repeat, include, sizes = map(parts.get, ENTRY_MODIFIERS)
        condition = None if include is None else types.criteria(include)
        bits = None if location is None else types.integer_value(location)
        count = None if repeat is None else types.integer_value(xml.child(repeat, "Count"))
        entries: tuple[Entry, ...]
        if entry.tag == "ContainerRefEntry":
            entries = self._inclusion(entry, types)
        else:
            self.updated.append(parameter := xml.resolve("parameter", entry, "parameterRef"))
            entries = types.parameter_entries(parameter, sizes)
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
