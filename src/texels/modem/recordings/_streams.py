"""A file's worth of mapping and demapping, in bounded memory."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from texels.io import FormatError
from texels.modem.constellations._constellation import Constellation
from texels.modem.recordings._recording import PIECE, Recording

MOST_PLOTTED = 20_000


def modulated(
    path: Path, table: Constellation, bit_order: str, dtype: str, device: str
) -> Iterator[np.ndarray]:
    """The file's symbols, a piece at a time. The last is padded if it must be."""
    with path.open("rb") as file:
        while data := file.read(PIECE // 8 * table.bits_per_symbol):
            yield table.modulate(data, bit_order, pad=True, dtype=dtype, device=device)


class Receiver:
    """Reads a recording, and keeps its EVM and an even sample of it for a plot."""

    def __init__(self, recording: Recording, table: Constellation, device: str) -> None:
        self.recording, self.table, self.device = recording, table, device
        self.evm, self.shown = 0.0, np.empty(0, np.complex64)

    def _finite_pieces(self) -> Iterator[np.ndarray]:
        for number, piece in enumerate(self.recording.pieces()):
            if not (finite := np.isfinite(piece)).all():
                at = int(finite.argmin())
                raise FormatError(
                    f"{self.recording.path}, symbol {number * PIECE + at}: {piece[at]} is not finite"
                )
            yield piece

    def normalising_gain(self) -> float:
        """What gives the recording the table's mean energy."""
        total = sum(np.square(abs(piece), dtype=float).sum() for piece in self._finite_pieces())
        if not total:
            raise ValueError(f"{self.recording.path}: every symbol is 0, so none can be normalised")
        return math.sqrt(self.table.energy * self.recording.length / total)

    def symbols(self, gain: float) -> Iterator[np.ndarray]:
        squares, length = 0.0, self.recording.length
        for piece in self._finite_pieces():
            scaled = piece * np.float32(gain)
            squares += self.table.evm(scaled, device=self.device) ** 2 * len(piece)
            self.shown = np.concatenate([self.shown, scaled[:: -(-length // MOST_PLOTTED)]])
            yield scaled
        self.evm = math.sqrt(squares / length)
