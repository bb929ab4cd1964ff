"""`Selection`: some of an index's packets, with their places on the device that decodes them."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from texels.runtime import Native, array_module, move, to_host


class Selection:
    """The packets at `rows` of the `whole` selection. Each array is gathered when first needed."""

    def __init__(self, whole: Whole, rows: Native | None, size: int) -> None:
        self.whole, self.rows, self.size = whole, rows, size

    @cached_property
    def starts(self) -> Native:
        """Each packet's first bit."""
        return self.whole.starts.take(self.rows)

    @cached_property
    def lengths(self) -> Native:
        return self.whole.lengths.take(self.rows)

    @cached_property
    def headers(self) -> Native:
        return self.whole.headers.take(self.rows)

    @cached_property
    def types(self) -> Native:
        return self.whole.types.take(self.rows)

    @cached_property
    def extremes(self) -> tuple[int, int]:
        """The shortest length and the longest."""
        return int(self.lengths.min()), int(self.lengths.max())

    def where(self, mask: Native | bool) -> Selection:
        if isinstance(mask, bool):
            return self if mask else self._at(self.whole.xp.empty(0, np.int64))
        rows = self.whole.xp.flatnonzero(mask)
        return self if len(rows) == self.size else self._at(rows)

    def _at(self, rows: Native) -> Selection:
        return Selection(self.whole, rows if self.rows is None else self.rows.take(rows), len(rows))

    def host_rows(self, among: Native | None = None) -> np.ndarray:
        """The index's rows, for these packets or for some among them."""
        if self.rows is None:
            return np.arange(self.size) if among is None else to_host(among)
        return to_host(self.rows) if among is None else to_host(self.rows)[to_host(among)]


class Whole(Selection):
    """Every packet. An index keeps one for each device, so that it is uploaded only once."""

    def __init__(
        self,
        device: str,
        at: np.ndarray,
        length: np.ndarray,
        header: np.ndarray | None,
        types: np.ndarray | None,
        identity: int | None,
    ) -> None:
        self.rows, self.size, self.identity = None, len(at), identity
        self.device, self.xp, self.framed = device, array_module(device), header is not None
        self._host: dict[str, Any] = {"at": at, "length": length, "header": header, "types": types}

    @property
    def whole(self) -> Whole:  # type: ignore[override]
        return self

    @cached_property
    def starts(self) -> Native:
        return move(self._host["at"], self.device) << 3

    @cached_property
    def lengths(self) -> Native:
        return move(self._host["length"], self.device)

    @cached_property
    def headers(self) -> Native:
        return move(self._host["header"], self.device)

    @cached_property
    def types(self) -> Native:
        if self.framed:
            return (self.headers >> 16).astype(np.uint16) & 2047
        return move(self._host["types"], self.device)
