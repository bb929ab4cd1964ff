"""`RemoteValues`, the values that packets take from the latest packet to have held them."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from texels.telemetry.definitions._model import Reference


class History(NamedTuple):
    """A parameter's values, by the rows of the index that held them. Row -1 is an earlier batch."""

    rows: np.ndarray
    values: np.ndarray


class RemoteValues:
    """The history of each remote reference over one batch, and a new one that is being recorded.

    Where a parameter lies can itself depend on a remote value. So a batch is walked again with the
    recorded histories until they no longer change. Each walk settles at least one more packet.
    """

    def __init__(self, wanted: Collection[Reference], earlier: dict[Reference, History]) -> None:
        self.wanted, self._earlier, self._histories = wanted, earlier, earlier
        self._recorded: dict[Reference, list[History]] = {}

    def look_up(self, reference: Reference, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the latest value before each of these packets, and whether there is one."""
        history, initial = self._histories.get(reference), reference.initial
        if history is None:
            values = np.full(len(rows), 0 if initial is None else initial)
            return values, np.full(len(rows), initial is not None)
        latest = np.searchsorted(history.rows, rows) - 1
        if initial is None:
            return history.values[latest], latest >= 0
        return np.where(latest >= 0, history.values[latest], initial), np.ones(len(rows), bool)

    def record(self, reference: Reference, rows: np.ndarray, values: np.ndarray) -> None:
        if len(rows):
            self._recorded.setdefault(reference, []).append(History(rows, values))

    def settle(self) -> bool:
        """Replace the histories with those recorded, and return whether they were the same."""
        before, self._histories = self._histories, dict(self._earlier)
        for reference, parts in self._recorded.items():
            parts += [self._earlier[reference]] if reference in self._earlier else []
            rows, values = map(np.concatenate, zip(*parts, strict=True))
            order = np.argsort(rows, kind="stable")
            self._histories[reference] = History(rows[order], values[order])
        self._recorded = {}
        return before.keys() == self._histories.keys() and all(
            np.array_equal(old, new, equal_nan=new.dtype.kind == "f")
            for reference, history in before.items()
            for old, new in zip(history, self._histories[reference], strict=True)
        )

    def latest(self) -> dict[Reference, History]:
        """Return what the next batch starts from."""
        found = self._histories.items()
        return {key: History(np.array([-1]), history.values[-1:].copy()) for key, history in found}
