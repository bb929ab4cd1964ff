"""`Survey`, what the receiver keeps of a pass for its plot and for explaining a failure."""

import numpy as np

from texels.modem.receiver._demodulator import TRACK_SYMBOLS, Batch
from texels.runtime import to_host

MOST_PLOTTED = 6000


class Survey:
    """Totals over the batches, and the symbols and soft bits of the best segment."""

    def __init__(self) -> None:
        self._tracks: list[np.ndarray] = []
        self._counts: list[np.ndarray] = []
        self._rank = False, -np.inf
        self.segments, self.best_segment, self.frequency = 0, 0, 0.0
        self.evidence = np.zeros(3)
        self.spectrum: np.ndarray | None = None
        self.symbols, self.llr, self.esn0_db = np.zeros(0, np.complex64), np.zeros(0), np.zeros(1)

    def add(self, batch: Batch) -> None:
        recorded = ~np.isnan(batch.time)
        self._tracks.append(
            np.stack([each[recorded] for each in (batch.time, batch.esn0_db, batch.frequency)])
        )
        self._counts.append(batch.counts)
        self.evidence = np.maximum(self.evidence, batch.evidence.max(axis=0))
        if batch.spectrum is not None:
            total = batch.spectrum.sum(axis=0, dtype=float)
            self.spectrum = total if self.spectrum is None else self.spectrum + total
        # A segment that is in lock is judged by its Es/N0, and any other by its spectrum.
        locked = batch.evidence[:, 1:].min(axis=1) > 1
        quality = np.where(recorded, batch.esn0_db, -10).mean(axis=1)
        unlocked = np.where(np.isinf(batch.evidence[:, 0]), quality, batch.evidence[:, 0])
        ranks = list(
            zip(locked.tolist(), np.where(locked, quality, unlocked).tolist(), strict=True)
        )
        if max(ranks) > self._rank:
            self._rank, row = max(ranks), ranks.index(max(ranks))
            first, bits = batch.counts[:row].sum(), len(batch.llr) // max(len(batch.symbols), 1)
            last = first + batch.counts[row]
            self.symbols = to_host(batch.symbols[first:last]).copy()
            self.llr = to_host(batch.llr[bits * first : bits * last]).copy()
            self.best_segment, self.esn0_db = self.segments + row, batch.esn0_db[row, recorded[row]]
            self.frequency = float(np.median(batch.frequency[row, recorded[row]]))
        self.segments += len(batch.counts)

    def tracks(self) -> np.ndarray:
        """Return rows of the time, Es/N0 and frequency."""
        return np.concatenate(self._tracks, axis=1)

    def symbol_edges(self) -> np.ndarray:
        """Return the number of each segment's first symbol, and then the total."""
        return np.cumsum(np.concatenate([[0], *self._counts]))

    def plotted(self) -> np.ndarray:
        """Return some symbols from where the best segment is within 3 dB of its best."""
        at = np.minimum(np.arange(len(self.symbols)) // TRACK_SYMBOLS, len(self.esn0_db) - 1)
        chosen = self.symbols[self.esn0_db[at] > np.percentile(self.esn0_db, 90) - 3]
        return chosen[:: len(chosen) // MOST_PLOTTED + 1 | 1]
