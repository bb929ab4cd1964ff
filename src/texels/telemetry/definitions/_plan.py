"""`Plan`, which says what packet types there are and what each holds."""

import operator
import os
import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from texels.bits import Layout
from texels.io import FormatError, PathLike, open_input, uncompressed_name
from texels.runtime import suggestion
from texels.telemetry.definitions._csv import read_csv
from texels.telemetry.definitions._model import (
    BYTE,
    MAX_DEFINITION_BYTES,
    PACKET_TYPE,
    PRIMARY_HEADER,
    PRIMARY_HEADER_BITS,
    Combination,
    Comparison,
    Condition,
    Container,
    Entry,
    Parameter,
    Reference,
    RestOfPacket,
    Seek,
    StringEncoding,
    UniqueNames,
    parameters_in,
    references_in,
)

FieldNames = str | Iterable[str] | Mapping[str, Iterable[str]] | None
Definition = tuple[tuple[Entry, ...], bool]  # a packet's entries, and `Container.partial`
XTCE_SUFFIXES = ".xml", ".xtce"


@dataclass(frozen=True)
class PacketType:
    """A packet type: the packets of one or more APIDs whose fields have the values in `when`.

    `layout` is a `Layout` or the path of a CSV definition.

    >>> import texels as tx
    >>> layout = tx.Layout({"kind": "u8", "level": "u8"})
    >>> tx.telemetry.Plan([tx.telemetry.PacketType("levels", 81, layout, when={"kind": 1})])
    <Plan of 1 packet types: levels>
    """

    name: str
    apid: int | Sequence[int]
    layout: Any
    when: Mapping[str, int] = field(default_factory=dict, kw_only=True)


class Plan:
    """Definitions of packets: a mapping of APID to `Layout` or CSV path, or a list of `PacketType`.

    A layout describes what follows the primary header, which is decoded too. With `header=False`
    it describes the whole packet, as for another framing. The first type that matches is taken.

    >>> import texels as tx
    >>> plan = tx.telemetry.Plan({81: tx.Layout({"mode": "u4", "level": "i12"})})
    >>> plan.fields["apid81"][-2:]
    ('mode', 'level')
    """

    def __init__(
        self, types: Mapping[int, Any] | Iterable[PacketType], *, header: bool = True
    ) -> None:
        if isinstance(types, Mapping):
            types = [PacketType(f"apid{apid}", apid, layout) for apid, layout in types.items()]
        if isinstance(types, str | os.PathLike | Layout):
            raise TypeError("Plan takes {apid: layout} or PacketTypes; Plan.load reads a file")
        packet_types, names = list(types), UniqueNames()
        for packet_type in packet_types:
            if names.claim(packet_type.name) != packet_type.name:
                raise ValueError(f"two packet types are called {packet_type.name}")
        layouts: dict[
            Any, Definition
        ] = {}  # so that each is read once, however many types share it
        children = []
        for packet_type in packet_types:
            layout = packet_type.layout
            key = Path(layout) if isinstance(layout, str | os.PathLike) else id(layout)
            if key not in layouts:
                layouts[key] = _read_layout(layout, header)
            children.append(_container(packet_type, layouts[key], header))
        self._root, self._has_header = _root_over(children), header
        self._any_apid: Container | None = None  # a definition for whichever APID the stream has

    @classmethod
    def load(
        cls,
        path: PathLike | Sequence[PathLike],
        *,
        apid: int | Sequence[int] | None = None,
        root: str | None = None,
        header: bool = True,
    ) -> "Plan":
        """Read XTCE, a ccsdspy CSV file, a folder of either kind, or a list of any of these.

        A CSV file is for `apid`; or for the APID in its name, as in apid81_housekeeping.csv; or
        else for a stream of one APID. `root` names XTCE's root container, if that is in doubt.
        From a list, a packet goes to the first definition that matches it, and XTCE files may
        refer to one another.

        >>> import pathlib, tempfile, texels as tx
        >>> path = pathlib.Path(tempfile.mkdtemp()) / "fields.csv"
        >>> _ = path.write_text("name,data_type,bit_length\\nlevel,uint,8")
        >>> tx.telemetry.Plan.load(path, apid=81).fields["apid81"][-1]
        'level'
        """
        paths = [Path(p) for p in ([path] if isinstance(path, str | os.PathLike) else path)]
        if not paths:
            raise ValueError("the list of definitions is empty")
        paths = [found for path in paths for found in _xtce_files_in(path) or [path]]
        if len(paths) > 1 and apid is not None:
            raise ValueError(
                "apid (--plan-apid) is for one CSV file; name each of several as in apid81_hk.csv"
            )
        files = [(path, None if path.is_dir() else _read_definition(path)) for path in paths]
        xtce = [(path, text) for path, text in files if text is not None and _is_xml(path, text)]
        plan, defined_in, roots = cls(()), dict[str, Path](), {}
        if xtce:
            if apid is not None:
                raise ValueError(f"{paths[0]} is XTCE, which names its own APIDs; leave apid out")
            from texels.telemetry.definitions.xtce._containers import read_xtce

            roots = read_xtce(xtce, root)
        for source, contents in files:
            if (source, contents) not in xtce:
                part = cls._load_csv(source, contents, apid, None if xtce else root, header)
            else:
                part = cls(())
                part._root = roots.get(source, part._root)
            if len(files) == 1:
                return part
            if part._any_apid is not None:
                raise ValueError(
                    f"{source} is one of several definitions, so its name must give its APID, "
                    f"as in apid81_{source.name}"
                )
            for name in (container.name for container in part._containers()):
                if name in defined_in:
                    raise ValueError(f"both {defined_in[name]} and {source} define {name}")
                defined_in[name] = source
            is_bare = part._root.abstract and not part._root.entries
            plan._root.children += part._root.children if is_bare else [part._root]
        plan._has_header = header
        return plan

    @classmethod
    def _load_csv(
        cls, source: Path, contents: bytes | None, apid: Any, root: str | None, header: bool
    ) -> "Plan":
        plan = cls((), header=header)
        if root is not None:
            raise ValueError(f"{source} is not XTCE, so it has no root container")
        if contents is None:
            if apid is not None:
                raise ValueError(f"{source} is a folder, whose files name their APIDs")
            return cls(_definitions_in(source), header=header)
        apid = _apid_in(source, bare=False) if apid is None else apid
        entries, partial = read_csv(source, contents, header)
        template = Container(uncompressed_name(source).stem, entries, partial=partial)
        if apid is None:
            plan._any_apid = template
        else:
            plan._root = container_for_each_type(
                dict.fromkeys(_check_apids(apid, header)), template
            )
        return plan

    def _containers(self) -> list[Container]:
        """Return the containers that give tables."""
        found = [self._any_apid] if self._any_apid else self._root.descendants()
        return [container for container in found if not container.abstract]

    @cached_property
    def _remote(self) -> set[Reference]:
        """The references to values of earlier packets, leaving out those to constants."""
        containers = list(self._root.descendants())
        parts = {
            id(p): p for c in containers for p in (c.condition, *c.entries, *c.limits.values())
        }
        paths = {parameter.path for c in containers for parameter in c.parameters.values()}
        return {r for r in references_in(tuple(parts.values())) if r.remote and r.name in paths}

    @property
    def fields(self) -> dict[str, tuple[str, ...]]:
        """The names of each packet type's columns."""
        return {container.name: _column_names(container) for container in self._containers()}

    def __repr__(self) -> str:
        names = list(self.fields)
        return f"<Plan of {len(names)} packet types: {', '.join(names[:8])}>"


def as_plan(given: Any) -> Plan | None:
    """Return the plan that an argument stands for: itself, a path to load, or packet types."""
    if isinstance(given, Plan | None):
        return given
    return Plan.load(given) if isinstance(given, str | os.PathLike) else Plan(given)


def _column_names(container: Container) -> tuple[str, ...]:
    return tuple(name for name, p in container.parameters.items() if p.field.kind != "pad")


def _root_over(children: list[Container]) -> Container:
    return Container("", (), None, children, abstract=True)


def _read_definition(path: Path) -> bytes:
    """Return a file's bytes. It is read only once, since it may be a pipe."""
    contents = bytearray()
    with open_input(path) as file:
        while block := file.read(1 << 20):
            contents += block
            if len(contents) > MAX_DEFINITION_BYTES:
                limit = MAX_DEFINITION_BYTES >> 20
                raise FormatError(f"{path}: a definition is at most {limit} MB")
    return bytes(contents)


def _is_xml(path: Path, contents: bytes) -> bool:
    start = contents[:1024].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")  # any byte order mark
    return start.startswith(b"<") or _suffix(path) in XTCE_SUFFIXES


def _suffix(path: Path) -> str:
    return uncompressed_name(path).suffix.lower()


def _apid_in(path: Path, bare: bool) -> int | None:
    """Return the number after "apid" in a file's name or, if `bare`, its only lone number."""
    stem = uncompressed_name(path).stem.lower()
    number = r"(0x[0-9a-f]+|\d+)"
    found = re.findall(rf"apid[ _-]?{number}", stem)
    if bare and not found:
        found = re.findall(rf"(?<![a-z\d]){number}(?![a-z\d])", stem)
    return int(found[0], 16 if "x" in found[0] else 10) if len(found) == 1 else None


def _xtce_files_in(path: Path) -> list[Path]:
    """Return the XTCE files of a folder that holds no CSV files."""
    files = (
        sorted(p for p in path.iterdir() if not p.name.startswith((".", "~")))
        if path.is_dir()
        else []
    )
    return (
        [] if ".csv" in map(_suffix, files) else [p for p in files if _suffix(p) in XTCE_SUFFIXES]
    )


def _definitions_in(folder: Path) -> dict[int, Path]:
    """Return the CSV definitions in a folder, by the APID in each one's name."""
    found: dict[int, Path] = {}
    for path in sorted(folder.iterdir()):
        if _suffix(path) != ".csv" or path.name.startswith((".", "~")):
            continue
        if (apid := _apid_in(path, bare=True)) is None:
            xtce = next(folder.glob("*.xml"), None)
            hint = f"; if the definition is {xtce.name}, give that file" if xtce else ""
            raise FormatError(
                f"{path}: its name must give its APID, as in apid81_{path.name}{hint}"
            )
        if found.setdefault(apid, path) != path:
            raise FormatError(f"{path}: {found[apid].name} defines APID {apid} too")
    if not found:
        raise FormatError(f"{folder}: there are no CSV definitions in this folder")
    if unread := sorted(p.name for p in folder.iterdir() if _suffix(p) in XTCE_SUFFIXES):
        message = f"{folder}: only the CSV files of a folder are read, not {', '.join(unread)}"
        warnings.warn(message, stacklevel=1)
    return dict(sorted(found.items()))


def _check_apids(given: Any, header: bool) -> list[int]:
    try:
        several = isinstance(given, Iterable) and not isinstance(given, str)
        apids = [operator.index(apid) for apid in (given if several else [given])]
    except TypeError:
        raise TypeError(f"an APID is an integer, not {given!r}") from None
    if header and not all(0 <= apid < 2048 for apid in apids):
        raise ValueError(f"an APID is from 0 to 2047, not {given}; other types need header=False")
    return apids


def _type_condition(apids: Iterable[int]) -> Condition:
    return Combination(
        False, tuple(Comparison(Reference(PACKET_TYPE), "==", apid) for apid in apids)
    )


def _layout_entries(layout: Layout, header: bool) -> tuple[Entry, ...]:
    entries: list[Entry] = list(PRIMARY_HEADER if header else ())
    names, position = UniqueNames({p.name: 1 for p in PRIMARY_HEADER if header}), 0
    for name, layout_field in layout.fields.items():
        if layout_field.kind == "pad":
            continue
        offset, is_text = layout_field.offset or 0, layout_field.kind == "text"
        if layout_field.offset != position:
            entries.append(Seek("start", PRIMARY_HEADER_BITS * header + offset))
        position = offset + layout_field.total_bits
        parameter = Parameter(
            names.claim(name),
            replace(layout_field, kind="bytes") if is_text else layout_field,
            text=StringEncoding() if is_text else None,
            binary=layout_field.kind == "bytes",
            bit_order=layout.bit_order,
        )
        entries.append(parameter)
    entries.append(Seek("start", PRIMARY_HEADER_BITS * header + layout.bits))
    if layout.rest:
        name, element = layout.rest
        text = StringEncoding() if element.kind == "text" else None
        is_string, is_binary = element.kind in ("text", "bytes"), element.kind == "bytes"
        field = BYTE if is_string else element
        entries.append(
            Parameter(
                names.claim(name),
                field,
                RestOfPacket(0),
                text=text,
                binary=is_binary,
                bit_order=layout.bit_order,
            )
        )
    return tuple(entries)


def _read_layout(layout: Any, header: bool) -> Definition:
    if isinstance(layout, str | os.PathLike):
        return read_csv(Path(layout), _read_definition(Path(layout)), header)
    return _layout_entries(layout if isinstance(layout, Layout) else Layout(layout), header), False


def _container(packet_type: PacketType, definition: Definition, header: bool) -> Container:
    entries, partial = definition
    has_type = _type_condition(_check_apids(packet_type.apid, header))
    if not packet_type.when:
        return Container(packet_type.name, entries, has_type, partial=partial)
    numbers = {
        p.name
        for p in parameters_in(entries)
        if p.is_fixed and not p.field.shape and p.field.kind != "bytes"
    }
    if unknown := sorted(set(packet_type.when) - numbers):
        raise ValueError(
            f"{packet_type.name} has no number called {unknown[0]!r} for `when` to test"
        )
    tests = tuple(
        Comparison(Reference(n), "==", operator.index(v)) for n, v in packet_type.when.items()
    )
    matching = Container(packet_type.name, entries, Combination(True, tests), partial=partial)
    return Container("", entries, has_type, [matching], abstract=True, tentative=True)


def container_for_each_type(types: Iterable[int], template: Container) -> Container:
    """Return a root container that applies `template` to each type, with a table for each."""
    packet_types = [
        replace(template, name=f"apid{n}", condition=_type_condition([n])) for n in types
    ]
    return _root_over(packet_types)


def payload_container(header: bool) -> Container:
    """Return the definition that fits any packet: a header, if it has one, and a payload."""
    payload = Parameter("payload", BYTE, RestOfPacket(0), binary=True)
    return Container("", (*(PRIMARY_HEADER if header else ()), payload))


def select_columns(
    containers: Sequence[Container], fields: FieldNames
) -> dict[str, Collection[str]] | None:
    """Return the columns to decode for each table, or `None` for all of them.

    The name of an aggregate selects all its members.
    """
    if fields is None:
        return None
    if isinstance(fields, Mapping):
        if unknown := sorted(set(fields) - {container.name for container in containers}):
            raise ValueError(f"the plan has no packet type {unknown[0]!r}")
        parts = [select_columns([c], fields[c.name]) or {} for c in containers if c.name in fields]
        return {name: columns for part in parts for name, columns in part.items()}
    names = {fields} if isinstance(fields, str) else set(fields)
    chosen: dict[str, Collection[str]] = {}
    unused = set(names)
    for container in containers:
        stems = {
            c: names & {c, *(c[: m.start()] for m in re.finditer(r"\.", c))}
            for c in _column_names(container)
        }
        unused.difference_update(*stems.values())
        if columns := {column for column, asked in stems.items() if asked}:
            chosen[container.name] = columns
    if unused:
        known = {name for container in containers for name in _column_names(container)}
        raise ValueError(f"the plan has no field {min(unused)!r}.{suggestion(min(unused), known)}")
    return chosen
