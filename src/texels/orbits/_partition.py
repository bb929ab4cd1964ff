"""Taking a run apart by particles, and putting it together again."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from texels.orbits._events import Ledger
from texels.orbits._run import Run, advance, check_room, extended

Rows = dict[str, np.ndarray]
_OWN = "time", "start", "sums"


def columns_of(run: Run) -> Rows:
    return vars(run.ledger) | {name: getattr(run, name) for name in _OWN}


def with_columns(run: Run, columns: Rows) -> Run:
    own: dict[str, Any] = {name: columns[name] for name in _OWN}
    return replace(run, **own, ledger=Ledger(**{k: columns[k] for k in vars(run.ledger)}))


def rows_of(run: Run, which: slice) -> Rows:
    return {name: np.ascontiguousarray(column[which]) for name, column in columns_of(run).items()}


class Course(NamedTuple):
    """What all the particles of a run have in common, and how far they are to go."""

    common: dict[str, Any]
    duration: float

    @classmethod
    def of(cls, run: Run, duration: float) -> "Course":
        names = "equilibrium", "wall", "settings", "duration"
        return cls({name: getattr(run, name) for name in names} | {"particles": None}, duration)

    def follow(self, device: str, rows: Rows) -> Rows:
        own: dict[str, Any] = {name: rows.pop(name) for name in _OWN}
        run = Run(**self.common, **own, ledger=Ledger(**rows))
        check_room(len(run.time), run.settings, self.duration, device)
        return columns_of(advance(run, self.duration, device, None))


def awaiting(run: Run, duration: float) -> Run:
    """A copy that is to reach `duration`, for `fill` to write into."""
    ledger = Ledger(**{name: column.copy() for name, column in vars(run.ledger).items()})
    return extended(replace(run, ledger=ledger, time=run.time.copy()), duration)


def fill(run: Run, which: slice, rows: Rows) -> None:
    for name, column in columns_of(run).items():
        column[which] = rows[name]
