"""Finding frames in soft bits whose alignment is unknown, and may change at any slip.

The stream is decoded with the alignment that last gave frames. Every gap that is left, and could
hold a frame, is then decoded with each of the other alignments. So no frame is lost to locking.
The stream is taken in windows at fixed places, so the result does not depend on how it arrives.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from texels.coding._convolutional import Alignment, schedule
from texels.coding._deframing import DecodedFrames, frames_at, joined, undo_nrzm
from texels.coding._synchroniser import FLYWHEEL_FRAMES, Synchroniser
from texels.coding._viterbi import BLOCK_STEPS, viterbi
from texels.runtime import CPU, Native, array_module, move, to_host

if TYPE_CHECKING:
    from texels.coding._link import Link

WINDOW_BLOCKS = 2048
SLIP = 16  # the soft bits by which a frame may overlap its neighbour
PROBES = 16  # blocks that rank the alignments, for gaps that are much longer than that


class SoftDecoder:
    """Decodes one stream of float32 soft bits that arrives in pieces."""

    def __init__(self, link: "Link") -> None:
        self.link, self._code = link, link.convolutional
        self._block = self._code._block_length if self._code else BLOCK_STEPS
        self._period = link._coded_length
        context = math.ceil((FLYWHEEL_FRAMES + 1) * self._period / self._block)
        self._context = context * self._block
        self._window = max(WINDOW_BLOCKS, 16 * context) * self._block
        self._alignments = [
            Alignment(-offset, swapped, alternating)
            for swapped in (None, 0, 1)
            for offset in range(self._code._period[1] if self._code else 1)
            for alternating in (False, True)
        ]
        self._latest: Alignment | None = None
        self._pieces: list[Native] = []
        self._origin = self._end = 0  # of the pieces, in the stream
        self._next_window = 0
        self._decided = -SLIP  # the frames that start before this have been returned

    def feed(self, soft: Native, device: str = CPU) -> DecodedFrames:
        """Return the frames on which later bits can have no bearing."""
        return self._decode(soft, device, is_last=False)

    def flush(self, soft: Native, device: str = CPU) -> DecodedFrames:
        """Return all the frames that are whole. More bits may still follow."""
        return self._decode(soft, device, is_last=True)

    def _decode(self, soft: Native, device: str, is_last: bool) -> DecodedFrames:
        self._pieces.append(soft)
        self._end += len(soft)
        reach, parts = self._window + self._context, []
        if not is_last and self._end < self._next_window + reach:
            return joined([], self.link, device)
        xp = array_module(device)
        held = xp.concatenate(self._pieces) if len(self._pieces) > 1 else soft
        while self._end >= self._next_window + (1 if is_last else reach):
            first = max(self._next_window - self._context, self._origin)
            window = held[first - self._origin : self._next_window + reach - self._origin]
            self._next_window += self._window
            parts.append(self._decode_window(window, first, device))
        if is_last:
            last_start = max(self._end - math.ceil(self._period) - self._context, self._origin)
            self._next_window = last_start - last_start % self._block
        kept_from = max(self._next_window - self._context, self._origin)
        self._pieces, self._origin = [held[kept_from - self._origin :].copy()], kept_from
        return joined(parts, self.link, device)

    def _decode_window(self, soft: Native, origin: int, device: str) -> DecodedFrames:
        """Return the undecided frames that start before the next window."""
        first, limit = self._decided - origin, self._next_window - origin
        parts: list[DecodedFrames] = []
        starts = np.zeros(0, np.int64)
        gaps, latest = self._gaps(starts, len(soft), limit), -SLIP
        untried, is_ranked = sorted(self._alignments, key=lambda a: a != self._latest), False
        while untried and gaps.size:
            if not is_ranked and (parts or self._latest is None):
                untried, is_ranked = self._ranked(untried, soft, gaps, device), True
            alignment = untried.pop(0)
            parts.append(found := self._decode_gaps(soft, gaps, alignment, device))
            if len(found.bit_offset) and found.bit_offset[-1] > latest:
                self._latest, latest = alignment, found.bit_offset[-1]
            starts = np.sort(np.append(starts, found.bit_offset))
            gaps = self._gaps(starts, len(soft), limit)
        found = joined(parts, self.link, device)
        order = np.argsort(found.bit_offset)
        order = order[(starts >= first) & (starts < limit)]
        failed = np.unique(found.failed)
        before = np.searchsorted(starts, failed + self._period / 2)
        failed = failed[before == np.searchsorted(starts, failed - self._period / 2)]
        failed = failed[(failed >= first) & (failed < limit)]
        last = max([first - SLIP, *found.bit_offset[order[-1:]], *failed[-1:]])
        whole = min(limit, len(soft) - math.ceil(self._period)) - SLIP
        self._decided = origin + int(max(last + SLIP, whole))
        return DecodedFrames(
            found.frames[move(order, device)],
            np.maximum(found.bit_offset[order] + origin, 0),
            found.inverted[order],
            found.corrected[order],
            np.maximum(failed + origin, 0),
        )

    def _gaps(self, starts: np.ndarray, size: int, limit: int) -> np.ndarray:
        """Return the first and last places at which more frames could start, in two rows."""
        low = np.append(0, starts + self._period) - SLIP
        high = np.append(starts + SLIP, size + 1) - self._period
        gaps = np.stack([low, high])[:, (low <= high) & (low < limit)]
        return np.asarray(np.rint(gaps), np.int64)

    def _blocks_in(self, gaps: np.ndarray, size: int) -> np.ndarray:
        """Return the start of each block that a frame in the gaps would touch."""
        count = (size + SLIP) // self._block + 1
        edges = np.zeros(count + 1, np.int64)
        np.add.at(edges, np.maximum(gaps[0] - SLIP, 0) // self._block, 1)
        ends = (gaps[1] + math.ceil(self._period) + SLIP) // self._block + 1
        np.add.at(edges, np.minimum(ends, count), -1)
        return np.flatnonzero(np.cumsum(edges[:-1])) * self._block

    def _ranked(
        self, alignments: list[Alignment], soft: Native, gaps: np.ndarray, device: str
    ) -> list[Alignment]:
        """Sort the alignments by the cost of the best path through a few blocks of the gaps."""
        blocks = self._blocks_in(gaps, len(soft))
        if not self._code or len(blocks) <= 4 * PROBES:
            return alignments
        probes = blocks[np.linspace(0, len(blocks) - 1, PROBES + 2).astype(int)[1:-1]]
        costs = np.array([to_host(self._viterbi(soft, probes, a, device)[1]) for a in alignments])
        shares = costs / np.maximum(costs.max(axis=0), np.finfo(np.float32).tiny)
        return [alignments[k] for k in np.argsort(shares.sum(axis=1), kind="stable")]

    def _viterbi(
        self, soft: Native, blocks: np.ndarray, alignment: Alignment, device: str
    ) -> tuple[Native, Native]:
        assert self._code
        places = move(np.zeros_like(blocks), device), move(blocks, device)
        return viterbi(device, soft[None], *places, schedule(self._code, device, alignment))

    def _bits(self, soft: Native, blocks: np.ndarray, alignment: Alignment, device: str) -> Native:
        """Return the packed bits of the CADUs in these blocks, end to end."""
        if self._code:
            data = self._viterbi(soft, blocks, alignment, device)[0].reshape(-1)
        else:
            xp, (places, signs) = array_module(device), alignment.source(np.arange(BLOCK_STEPS))
            hard = xp.zeros(len(soft) + 3 * BLOCK_STEPS, bool)
            hard[BLOCK_STEPS : BLOCK_STEPS + len(soft)] = soft < 0
            chosen = hard[move(blocks[:, None] + (places + BLOCK_STEPS), device)]
            data = xp.packbits((chosen ^ move(signs < 0, device)).reshape(-1))
        return undo_nrzm(data) if self.link.differential else data

    def _decode_gaps(
        self, soft: Native, gaps: np.ndarray, alignment: Alignment, device: str
    ) -> DecodedFrames:
        link, blocks = self.link, self._blocks_in(gaps, len(soft))

        def place_of(bit: np.ndarray) -> np.ndarray:
            block, step = np.divmod(bit, BLOCK_STEPS)
            return np.asarray(blocks[block] - step * self._block // -BLOCK_STEPS + alignment.offset)

        data = self._bits(soft, blocks, alignment, device)
        synchroniser = Synchroniser(to_host(data), link.marker, 8 * link.cadu_length)
        markers = synchroniser.markers()
        starts = place_of(markers.bit)
        gap = np.searchsorted(gaps[0], starts, "right") - 1
        wanted = (gap >= 0) & (starts <= gaps[1, gap])
        if link.reed_solomon is None:  # Many alignments give noise many chances to match.
            wanted &= (markers.errors == 0) | ~synchroniser.is_isolated(markers)
        found = frames_at(link, markers.take(wanted), synchroniser, data, device)
        return replace(found, bit_offset=place_of(found.bit_offset), failed=place_of(found.failed))
