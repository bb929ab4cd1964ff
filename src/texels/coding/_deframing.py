"""Cutting out the frames at some markers, and derandomising and correcting them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from texels.coding._galois import CODEWORD, PARITY
from texels.coding._synchroniser import (
    CERTAIN_ERRORS,
    FLYWHEEL_ERRORS,
    MARKER_BITS,
    Markers,
    Synchroniser,
)
from texels.compiler import Array, Span
from texels.runtime import AnyArray, Native, array_module, compiled, move, to_host

if TYPE_CHECKING:
    from texels.coding._link import Link

UNLIKELY_ZEROS = 4  # A true block's parity ends in this many zero bytes once in 4 billion.


@dataclass(frozen=True, eq=False)
class DecodedFrames:
    """The good frames that `Link.decode` found, and where each was.

    Attributes:
        frames: The frames as uint8, one in each row.
        bit_offset: The bit, or soft bit, of the input at which each frame's marker starts.
        inverted: Whether each frame arrived with all its bits inverted.
        corrected: The bytes that the Reed-Solomon code corrected in each frame.
        failed: The bit offsets of the frames that had too many errors, and are left out.

    >>> import texels as tx
    >>> link = tx.coding.Link(5)
    >>> found = link.decode(b"noise" + link.encode(b"hello").tobytes())
    >>> found.frames.shape, found.bit_offset.tolist()
    ((1, 5), [40])
    """

    frames: AnyArray
    bit_offset: np.ndarray
    inverted: np.ndarray
    corrected: np.ndarray
    failed: np.ndarray


def joined(parts: Sequence[DecodedFrames], link: "Link", device: str) -> DecodedFrames:
    """Return the frames of all the parts, one after another."""
    xp, no_bits = array_module(device), np.zeros(0, np.int64)
    return DecodedFrames(
        xp.concatenate([xp.zeros((0, link.frame_length), np.uint8), *(p.frames for p in parts)]),
        np.concatenate([no_bits, *(part.bit_offset for part in parts)]),
        np.concatenate([np.zeros(0, bool), *(part.inverted for part in parts)]),
        np.concatenate([np.zeros(0, np.int32), *(part.corrected for part in parts)]),
        np.concatenate([no_bits, *(part.failed for part in parts)]),
    )


def undo_nrzm(data: Native, previous: int = 0) -> Native:
    """Return a 1 for each change of level in packed bits. `previous` is the bit before them."""
    delayed = data >> 1
    delayed[1:] |= data[:-1] << 7
    delayed[:1] |= np.uint8(previous << 7)
    return data ^ delayed


@compiled(grain=1 << 16, tiled=False)
def _cut_blocks(
    span: Span, data: Array, bits: Array, inverted: Array, sequence: Array, blocks: Array
) -> None:
    """Copy a block from each bit, and undo its inversion and randomisation."""
    bit, flip = bits[span.row[0]], -inverted[span.row[0]].astype(np.uint8)
    source, shift = data.shifted(bit >> 3), (bit & 7).astype(np.uint16)
    for group in span.groups(32):
        along = replace(group, first=group.column)
        high, low = along.load(source), along.load(source.shifted(shift != 0))
        aligned = ((high.astype(np.uint16) << 8 | low) >> (8 - shift)).astype(np.uint8)
        group.store(blocks, aligned ^ along.load(sequence) ^ flip)


def frames_at(
    link: "Link", markers: Markers, synchroniser: Synchroniser, data: Native, device: str
) -> DecodedFrames:
    """Return the frames at markers that the synchroniser found in `data`."""
    code, sequence = link.reed_solomon, link._sequence(device)
    if code is None:
        markers = markers.take(markers.confirmed)
    shape = len(markers.bit), link.cadu_length - len(link.marker)
    blocks = array_module(device).empty(shape, np.uint8)
    places = move(markers.bit + MARKER_BITS, device), move(markers.inverted, device)
    _cut_blocks.run(device, shape, data, *places, sequence, blocks)
    if code is None:
        none = np.zeros(len(blocks), np.int32)
        return DecodedFrames(blocks, markers.bit, markers.inverted, none, markers.bit[:0])
    frames, corrected = code._decode(device, blocks)
    corrected = to_host(corrected)
    good = (corrected >= 0) & ~_may_be_rotated(markers, synchroniser.period)
    good &= ~(
        _is_constant(frames, sequence) & (link.randomised | (markers.errors > CERTAIN_ERRORS))
    )
    if is_whole := blocks.shape[1] == CODEWORD * code.interleave:
        # A codeword's inverse is a codeword, so an inversion near a frame's start passes the code.
        # It shows in the first bytes' corrections, or if there are none, in the marker's errors.
        next_errors = synchroniser.errors_if_inverted(markers)
        is_inverted = good & (next_errors <= FLYWHEEL_ERRORS)
        good &= ~(is_inverted & (corrected == 0) & (markers.errors > next_errors))
        for row in np.flatnonzero(is_inverted & (corrected > 0)):
            early = slice(PARITY // 2 * code.interleave)
            good[row] = 2 * int((frames[row, early] != blocks[row, early]).sum()) <= corrected[row]
    if len(rows := np.flatnonzero(good & ~synchroniser.is_followed(markers.bit))):
        chosen = move(rows, device)
        sent = to_host(code._encode(device, frames[chosen]))
        errors = sent != to_host(blocks[chosen])
        good[rows] = ~_is_too_long(sent, errors, code.interleave)
        rows, errors = rows[errors[:, 0]], errors[errors[:, 0]]
        if is_whole and len(rows):
            good[rows] &= ~_has_slipped(errors, markers.bit[rows], synchroniser, code.interleave)
    failed = ~good & (markers.confirmed | (markers.errors <= CERTAIN_ERRORS))
    good[good] = ~_is_outranked(markers.take(good), synchroniser.period)
    if not good.all():
        frames = frames[move(np.flatnonzero(good), device)]
    return DecodedFrames(
        frames, markers.bit[good], markers.inverted[good], corrected[good], markers.bit[failed]
    )


def _is_too_long(sent: np.ndarray, errors: np.ndarray, interleave: int) -> np.ndarray:
    """Return which blocks are a shorter frame's, followed by zeros or by bytes corrected to zeros.

    The code is cyclic, so a shortened codeword that is followed by zeros is a codeword too.
    """
    zeros = (sent[:, ::-1] != 0).argmax(axis=1)
    is_corrected = errors.any(axis=1) & (errors[:, ::-1].argmax(axis=1) < zeros)
    return np.asarray((zeros >= interleave) & (is_corrected | (zeros >= UNLIKELY_ZEROS)))


def _has_slipped(
    errors: np.ndarray, bits: np.ndarray, synchroniser: Synchroniser, interleave: int
) -> np.ndarray:
    """Return which frames, among those whose first byte was corrected, show a slip of whole bytes.

    The code is cyclic, so the rest of such a block passes as part of a rotated codeword. `errors`
    says which bytes were corrected. Bytes that were gained are corrected at the start, and make
    the next marker as much late. Bytes that were lost bring corrections to both ends of the block.
    A link that pads its CADUs has every marker equally late.
    """
    reach, period, starts = PARITY // 2 * interleave, synchroniser.period, bits[:, None]
    counts = np.arange(1, reach + 1)
    is_late = synchroniser.is_followed(starts, 8 * counts)
    is_repeated = synchroniser.is_followed(starts, -2 * period - 8 * counts)
    is_repeated |= synchroniser.is_followed(starts, period + 16 * counts)
    has_gained = is_late & (2 * np.cumsum(errors[:, :reach], axis=1) > counts)
    at_ends = errors[:, :reach].sum(axis=1) + errors[:, -reach:].sum(axis=1)
    has_lost = errors[:, -1] & (2 * at_ends > errors.sum(axis=1))
    has_lost &= bits + period + 8 <= synchroniser.size
    is_padded = (is_late & is_repeated).any(axis=1)
    return np.asarray((has_gained.any(axis=1) | has_lost) & ~is_padded)


def _is_constant(frames: Native, sequence: Native) -> np.ndarray:
    """Return which frames were all zeros or all ones in the channel, as in a dropout.

    Such bits can pass the code, even after they are derandomised.
    """
    first = to_host(frames[:, 0] ^ sequence[0])
    suspects = np.flatnonzero((first == 0) | (first == 0xFF))
    constant = np.zeros(len(frames), bool)
    if len(suspects):
        sent = to_host(frames[suspects] ^ sequence[: frames.shape[1]])
        constant[suspects] = (sent == sent[:, :1]).all(axis=1)
    return constant


def _is_outranked(markers: Markers, period: int) -> np.ndarray:
    """Return which frames mostly overlap a neighbour that has a better marker.

    A block that is nearly all zeros can pass the code even when it is read a bit early or late.
    """
    is_close, rise = np.diff(markers.bit) < period // 2, np.diff(markers.errors)
    outranked = np.zeros(len(markers.bit), bool)
    outranked[1:] = is_close & (rise >= 0)
    outranked[:-1] |= is_close & (rise < 0)
    return outranked


def _may_be_rotated(markers: Markers, period: int) -> np.ndarray:
    """Return which unconfirmed frames overlap a surer one, at a whole number of bytes.

    The code is cyclic, so a block that is read a few bytes early or late can pass as a different
    codeword.
    """
    suspect = np.zeros(len(markers.bit), bool)
    for is_sure in markers.confirmed, markers.errors <= CERTAIN_ERRORS:
        if 0 < len(sure := markers.bit[is_sure]) < len(markers.bit):
            after = np.searchsorted(sure, markers.bit)
            for neighbour in after - 1, after:
                distance = abs(sure.take(neighbour, mode="clip") - markers.bit)
                suspect |= (distance < period) & (distance % 8 == 0) & ~is_sure
    return np.asarray(suspect & ~markers.confirmed)
