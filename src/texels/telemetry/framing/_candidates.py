"""A vectorised first pass over damaged bytes, which rules out most positions as packet starts.

`_resync.py` states the model and defines the terms.
"""

from typing import NamedTuple

import numpy as np

from texels.telemetry.framing._history import StreamHistory
from texels.telemetry.framing._primary_header import (
    APID_MASK,
    COUNT_MODULUS,
    HEADER_BYTES,
    LENGTH_BIAS,
    UNSEGMENTED,
    VALID_IDS,
)

CHAIN_LENGTH = 12  # the headers followed to see whether a candidate leads anywhere
MAX_COUNT_STEP = 16  # a sequence count that advances this far still continues its APID's
FIRST_BYTE_LIMIT = VALID_IDS >> 8  # any byte below this can start a header
LOW_ENTROPY_BYTES = 256  # a longer run of such bytes has chains of headers by chance
MIN_VECTOR_SIZE = 32  # up to this many candidates are examined faster one at a time


class CandidateColumns(NamedTuple):
    """Where candidate packets start and end, including their leading bytes."""

    starts: np.ndarray
    ends: np.ndarray
    plausible: np.ndarray  # as `Resynchroniser.is_plausible`
    may_be_anchor: np.ndarray  # its ID is known, or recurs along its chain


def in_low_entropy_run(data: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Return whether each header lies in a long run of bytes that could all start headers.

    The offsets `at` must be in ascending order.
    """
    if not len(at):
        return np.zeros(0, bool)
    low, high = (
        max(int(at[0]) - LOW_ENTROPY_BYTES, 0),
        min(int(at[-1]) + LOW_ENTROPY_BYTES, len(data)),
    )
    large = np.concatenate(
        [[low - 1], np.flatnonzero(data[low:high] >= FIRST_BYTE_LIMIT) + low, [high]]
    )
    after = np.searchsorted(large, at)
    return np.asarray(
        (large[after] >= at + HEADER_BYTES) & (np.diff(large)[after - 1] > LOW_ENTROPY_BYTES)
    )


def _words(data: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Return the big-endian 16-bit word at each offset."""
    words: np.ndarray = data[at].astype(np.int64) << 8 | data[at + 1]
    return words


def _id_recurs(data: np.ndarray, at: np.ndarray, lead: int) -> np.ndarray:
    """Return whether each header's ID may recur along its chain, with the next or same count.

    This is a filter: once few headers are left it passes them all.
    """
    if len(at) <= MIN_VECTOR_SIZE:
        return np.ones(len(at), bool)
    recurs, rows = np.zeros(len(at), bool), np.arange(len(at))
    packet_id, sequence_control, link = _words(data, at), _words(data, at + 2), at
    for _ in range(CHAIN_LENGTH):
        link = link + _words(data, link + 4) + (LENGTH_BIAS + lead)
        alive = (link <= len(data) - HEADER_BYTES) & (
            data.take(link, mode="clip") < FIRST_BYTE_LIMIT
        )
        rows, link = rows[alive], link[alive]
        if len(rows) <= MIN_VECTOR_SIZE:
            recurs[rows] = True
            break
        same_id = _words(data, link) == packet_id[rows]
        step = (_words(data, link[same_id] + 2) - sequence_control[rows[same_id]]) % COUNT_MODULUS
        recurs[rows[same_id]] = (step == 1) | (
            (step == 0) & (sequence_control[rows[same_id]] >= UNSEGMENTED)
        )
        rows, link = rows[~same_id], link[~same_id]
    return recurs


def find_candidates(
    data: np.ndarray, start: int, stop: int, lead: int, sync: bytes, history: StreamHistory
) -> CandidateColumns:
    """Return the candidates from `start` to `stop`, less unknown ones that lead nowhere."""
    first, second, third = (data[start + lead + k : stop + lead + k] for k in range(3))
    not_fill = (first | second | third >> 6) > 0  # the packet ID or the sequence flags are not 0
    at = np.flatnonzero((first < FIRST_BYTE_LIMIT) & not_fill) + (start + lead)
    for k, byte in enumerate(sync):
        at = at[data[at - lead + k] == byte]
    packet_id, ends = _words(data, at), at + _words(data, at + 4) + LENGTH_BIAS
    known = history.max_length[packet_id] > 0
    if sync:
        return CandidateColumns(at - lead, ends, np.ones(len(at), bool), np.ones(len(at), bool))
    leads_on = (
        known | (ends == len(data)) | (data.take(ends + lead, mode="clip") < FIRST_BYTE_LIMIT)
    )
    at, ends, packet_id, known = at[leads_on], ends[leads_on], packet_id[leads_on], known[leads_on]

    keep, known_id, length = ~in_low_entropy_run(data, at), packet_id[known], (ends - at)[known]
    step = (_words(data, at[known] + 2) - history.last_count[known_id & APID_MASK]) % COUNT_MODULUS
    familiar = (history.min_length[known_id] <= length) & (length <= history.max_length[known_id])
    keep[known] |= familiar & (step > 0) & (step <= MAX_COUNT_STEP)
    at, ends, known = at[keep], ends[keep], known[keep]

    may_be_anchor = known.copy()
    may_be_anchor[~known] = _id_recurs(data, at[~known], lead)
    return CandidateColumns(
        at - lead, ends, known | (data[at + 2] >= UNSEGMENTED >> 8), may_be_anchor
    )
