"""Ruling out, many at a time, the places in damaged bytes where the stream cannot resume."""

from typing import NamedTuple

import numpy as np

from texels.telemetry.framing._scan import COUNTS, HEADER_BYTES, Known

HOPS = 12  # packets followed to see whether a header leads anywhere
NEAR = 16  # a sequence count this far on still continues the stream
SMALL = 32  # any byte below this can start a header
MURK = 256  # in a run of this many small bytes, one header leading to another shows nothing
FEW = 32  # so few headers are judged faster one at a time
WHOLE = 3 * COUNTS  # the flags of a packet that is not a segment


class Sifted(NamedTuple):
    """Where possible packets start and end, their leading bytes included."""

    starts: np.ndarray
    ends: np.ndarray
    likely: np.ndarray  # more likely real than not, if a packet starts at its end
    promising: np.ndarray  # familiar, or its identity recurs as a real one would


def in_murk(data: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Whether each header, of some in rising order, lies in a long run of small bytes."""
    if not len(at):
        return np.zeros(0, bool)
    low, high = max(int(at[0]) - MURK, 0), min(int(at[-1]) + MURK, len(data))
    large = np.concatenate([[low - 1], np.flatnonzero(data[low:high] >= SMALL) + low, [high]])
    after = np.searchsorted(large, at)
    return np.asarray((large[after] >= at + HEADER_BYTES) & (np.diff(large)[after - 1] > MURK))


def _words(data: np.ndarray, at: np.ndarray) -> np.ndarray:
    words: np.ndarray = data[at].astype(np.int64) << 8 | data[at + 1]
    return words


def _recurs(data: np.ndarray, at: np.ndarray, lead: int) -> np.ndarray:
    """Whether the next header of each one's identity may count on by one, or be the same."""
    if len(at) <= FEW:
        return np.ones(len(at), bool)
    found, rows = np.zeros(len(at), bool), np.arange(len(at))
    identity, count, hop = _words(data, at), _words(data, at + 2), at
    for _ in range(HOPS):
        hop = hop + _words(data, hop + 4) + (7 + lead)
        alive = (hop <= len(data) - HEADER_BYTES) & (data.take(hop, mode="clip") < SMALL)
        rows, hop = rows[alive], hop[alive]
        if len(rows) <= FEW:
            found[rows] = True
            break
        again = _words(data, hop) == identity[rows]
        step = (_words(data, hop[again] + 2) - count[rows[again]]) % COUNTS
        found[rows[again]] = (step == 1) | ((step == 0) & (count[rows[again]] >= WHOLE))
        rows, hop = rows[~again], hop[~again]
    return found


def sift(data: np.ndarray, start: int, stop: int, lead: int, sync: bytes, known: Known) -> Sifted:
    """The packets that may start in a stretch, less those that are unfamiliar and lead nowhere."""
    first, second, third = (data[start + lead + k : stop + lead + k] for k in range(3))
    at = np.flatnonzero((first < SMALL) & ((first | second | third >> 6) > 0)) + (start + lead)
    for k, byte in enumerate(sync):
        at = at[data[at - lead + k] == byte]
    identity, ends = _words(data, at), at + _words(data, at + 4) + 7
    seen = known.longest[identity] > 0
    if sync:
        return Sifted(at - lead, ends, np.ones(len(at), bool), np.ones(len(at), bool))
    hopeful = seen | (ends == len(data)) | (data.take(ends + lead, mode="clip") < SMALL)
    at, ends, identity, seen = at[hopeful], ends[hopeful], identity[hopeful], seen[hopeful]

    clear, old, length = ~in_murk(data, at), identity[seen], (ends - at)[seen]
    step = (_words(data, at[seen] + 2) - known.last[old & 2047]) % COUNTS
    usual = (known.shortest[old] <= length) & (length <= known.longest[old])
    clear[seen] |= usual & (step > 0) & (step <= NEAR)
    at, ends, seen = at[clear], ends[clear], seen[clear]

    promising = seen.copy()
    promising[~seen] = _recurs(data, at[~seen], lead)
    return Sifted(at - lead, ends, seen | (data[at + 2] >= WHOLE >> 8), promising)
