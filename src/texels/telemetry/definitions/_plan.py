"""`Plan`: which packets there are, and what is in each."""

import operator
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from texels.bits import Layout
from texels.io import FormatError, PathLike
from texels.runtime import suggestion
from texels.telemetry.definitions._csv import read_csv
from texels.telemetry.definitions._model import (
    BYTE,
    MOST_DEFINITION_BYTES,
    PRIMARY_HEADER,
    TYPE,
    Combination,
    Comparison,
    Condition,
    Container,
    Entry,
    Names,
    Parameter,
    Reference,
    Rest,
    Seek,
    Text,
    parameters_in,
)

Fields = str | Iterable[str] | Mapping[str, Iterable[str]] | None


@dataclass(frozen=True)
class PacketType:
    """Packets of one APID, or several, whose fields have the values in `when`.

    `layout` is a `Layout` or the path of a CSV definition.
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
        kinds, names = list(types), Names()
        for kind in kinds:
            if names.claim(kind.name) != kind.name:
                raise ValueError(f"two packet types are called {kind.name}")
        self._root = Container("", (), None, [_container(k, header) for k in kinds], abstract=True)
        self._unbound: Container | None = None  # a definition that is for whichever APID there is

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        apid: int | Sequence[int] | None = None,
        root: str | None = None,
        header: bool = True,
    ) -> "Plan":
        """Read XTCE, a ccsdspy CSV file, or a folder of those CSV files.

        A CSV file is for `apid`; or for the APID in its name, as in apid81_housekeeping.csv; or
        else for a stream of one APID. `root` names XTCE's root container, if that is in doubt.
        """
        source, plan = Path(path), cls(())
        if not source.is_dir() and _is_xml(source):
            if apid is not None:
                raise ValueError(f"{source} is XTCE, which names its own APIDs; leave apid out")
            from texels.telemetry.definitions.xtce._containers import read_xtce

            plan._root = read_xtce(source, root)
            return plan
        if root is not None:
            raise ValueError(f"{source} is not XTCE, so it has no root container")
        if source.is_dir():
            if apid is not None:
                raise ValueError(f"{source} is a folder, whose files name their APIDs")
            return cls(_folder(source), header=header)
        apid = _apid_in(source, bare=False) if apid is None else apid
        if apid is not None:
            return cls(dict.fromkeys(_apids(apid, header), source), header=header)
        entries, partial = read_csv(source, header)
        plan._unbound = Container(source.stem, entries, partial=partial)
        return plan

    def _containers(self) -> list[Container]:
        found = [self._unbound] if self._unbound else self._root.family()
        return [container for container in found if not container.abstract]

    @property
    def fields(self) -> dict[str, tuple[str, ...]]:
        """The names of each packet type's columns."""
        return {container.name: _columns(container) for container in self._containers()}

    def __repr__(self) -> str:
        names = list(self.fields)
        return f"<Plan of {len(names)} packet types: {', '.join(names[:8])}>"


def _columns(container: Container) -> tuple[str, ...]:
    return tuple(name for name, p in container.parameters.items() if p.field.kind != "pad")


def _is_xml(path: Path) -> bool:
    if path.stat().st_size > MOST_DEFINITION_BYTES:
        raise FormatError(f"{path}: a definition is at most {MOST_DEFINITION_BYTES >> 20} MB")
    with path.open("rb") as file:
        start = file.read(1024).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")
    return start.startswith(b"<") or path.suffix.lower() in (".xml", ".xtce")


def _apid_in(path: Path, bare: bool) -> int | None:
    """The number after "apid" in a file's name or, if `bare`, the only number that stands alone."""
    number = r"(0x[0-9a-f]+|\d+)"
    found = re.findall(rf"apid[ _-]?{number}", path.stem.lower())
    if bare and not found:
        found = re.findall(rf"(?<![a-z\d]){number}(?![a-z\d])", path.stem.lower())
    return int(found[0], 16 if "x" in found[0] else 10) if len(found) == 1 else None


def _folder(folder: Path) -> dict[int, Path]:
    found: dict[int, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() != ".csv" or path.name.startswith((".", "~")):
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
    return dict(sorted(found.items()))


def _apids(given: Any, header: bool) -> list[int]:
    try:
        several = isinstance(given, Iterable) and not isinstance(given, str)
        apids = [operator.index(apid) for apid in (given if several else [given])]
    except TypeError:
        raise TypeError(f"an APID is an integer, not {given!r}") from None
    if header and not all(0 <= apid < 2048 for apid in apids):
        raise ValueError(f"an APID is from 0 to 2047, not {given}; other types need header=False")
    return apids


def _of_type(apids: Iterable[int]) -> Condition:
    return Combination(False, tuple(Comparison(Reference(TYPE), "==", apid) for apid in apids))


def _from_layout(layout: Layout, header: bool) -> tuple[Entry, ...]:
    entries: list[Entry] = list(PRIMARY_HEADER if header else ())
    names, at = Names({p.name: 1 for p in PRIMARY_HEADER if header}), 0
    for name, kind in layout.fields.items():
        if kind.kind == "pad":
            continue
        if kind.offset != at:
            entries.append(Seek("start", 48 * header + (kind.offset or 0)))
        at, text = (kind.offset or 0) + kind.total_bits, Text() if kind.kind == "text" else None
        read = replace(kind, kind="bytes") if text else kind
        binary, order = kind.kind == "bytes", layout.bit_order
        entries.append(
            Parameter(names.claim(name), read, text=text, binary=binary, bit_order=order)
        )
    return (*entries, Seek("start", 48 * header + layout.bits))


def _container(kind: PacketType, header: bool) -> Container:
    if isinstance(kind.layout, str | os.PathLike):
        entries, partial = read_csv(Path(kind.layout), header)
    else:
        layout = kind.layout if isinstance(kind.layout, Layout) else Layout(kind.layout)
        entries, partial = _from_layout(layout, header), False
    ours = _of_type(_apids(kind.apid, header))
    if not kind.when:
        return Container(kind.name, entries, ours, partial=partial)
    numbers = {
        p.name
        for p in parameters_in(entries)
        if p.plain and not p.field.shape and p.field.kind != "bytes"
    }
    if unknown := sorted(set(kind.when) - numbers):
        raise ValueError(f"{kind.name} has no number called {unknown[0]!r} for `when` to test")
    tests = tuple(Comparison(Reference(n), "==", operator.index(v)) for n, v in kind.when.items())
    matching = Container(kind.name, entries, Combination(True, tests), partial=partial)
    return Container("", entries, ours, [matching], abstract=True, trial=True)


def for_each_type(types: Iterable[int], model: Container) -> Container:
    """A root under which the same definition has a table for each type."""
    kinds = [replace(model, name=f"apid{n}", condition=_of_type([n])) for n in types]
    return Container("", (), None, kinds, abstract=True)


def payloads(header: bool) -> Container:
    """The definition that fits any packet."""
    payload = Parameter("payload", BYTE, Rest(0), binary=True)
    return Container("", (*(PRIMARY_HEADER if header else ()), payload))


def choose(containers: Sequence[Container], fields: Fields) -> dict[str, Collection[str]] | None:
    """The columns wanted of each table. The name of an aggregate stands for its members."""
    if fields is None:
        return None
    if isinstance(fields, Mapping):
        if unknown := sorted(set(fields) - {container.name for container in containers}):
            raise ValueError(f"the plan has no packet type {unknown[0]!r}")
        parts = [choose([c], fields[c.name]) or {} for c in containers if c.name in fields]
        return {name: columns for part in parts for name, columns in part.items()}
    names = {fields} if isinstance(fields, str) else set(fields)
    chosen: dict[str, Collection[str]] = {}
    unused = set(names)
    for container in containers:
        stems = {
            c: names & {c, *(c[: m.start()] for m in re.finditer(r"\.", c))}
            for c in _columns(container)
        }
        unused.difference_update(*stems.values())
        if columns := {column for column, asked in stems.items() if asked}:
            chosen[container.name] = columns
    if unused:
        known = {name for container in containers for name in _columns(container)}
        raise ValueError(f"the plan has no field {min(unused)!r}.{suggestion(min(unused), known)}")
    return chosen
