"""Keeping in step with bare frames, which have no marker, after bytes are lost or inserted.

Every frame starts with the same version and spacecraft, here called its *identifier*. A frame is in
step if one of the next two frames has the stream's identifier. Otherwise the frames go on from the
first place nearby at which three in a row have it, and at which their counts change.
"""

from typing import NamedTuple

import numpy as np

from texels.telemetry.frames._headers import AOS
from texels.telemetry.frames._recognition import counts_like_frames

REACH = 5  # the frames from one that is in doubt to the last byte that decides it


class Alignment(NamedTuple):
    """Runs of frames as (first byte, frames), and what lies between as (first byte, bytes, is cut)."""

    runs: list[tuple[int, int]]
    skipped: list[tuple[int, int, bool]]
    consumed: int


class Aligner:
    """Finds the frames in some bytes. Each has `length` bytes, and follows `prefix` others."""

    def __init__(self, data: np.ndarray, prefix: int, length: int) -> None:
        self.data, self.prefix, self.length, self.stride = data, prefix, length, prefix + length

    def _identifiers(self, start: int, stop: int, step: int) -> np.ndarray:
        """Return those of frames that would start at these bytes, as far as the data go."""
        low = self.data[start + self.prefix + 1 : stop + self.prefix + 1 : step]
        high = self.data[start + self.prefix :: step][: len(low)].astype(np.int32)
        return np.asarray(high << 8 | low & np.where(high >> 6 == AOS, 0xC0, 0xF0))

    def _starts(self, start: int, stop: int, identifier: int | None) -> list[int]:
        """Return the bytes in a range at which three frames in a row share an identifier."""
        rows = [self._identifiers(start + k, stop + k, 1) for k in self.stride * np.arange(3)]
        first, second, third = (row[: len(rows[2])] for row in rows)
        shared = (first == second) & (first == third)
        if identifier is not None:
            shared &= first == identifier
        places = start + np.flatnonzero(shared)
        counts = places[:, None] + self.prefix + np.arange(2, 5)
        changes = self.data[counts] != self.data[counts + self.stride]
        return list(places[changes.any(axis=1)].tolist())

    def first_frame(self) -> tuple[int, int] | None:
        """Return the byte at which the first whole frame starts, and its identifier, if clear."""
        for start in self._starts(0, self.stride, None):
            count = min((len(self.data) - start) // self.stride, REACH - 1)
            rows = self.data[start : start + count * self.stride].reshape(count, self.stride)
            if not start or counts_like_frames(rows[:, self.prefix :].flatten(), self.length):
                return start, int(self._identifiers(start, start + 1, 1)[0])
        return None

    def align(self, start: int, identifier: int | None, at_once: bool, is_end: bool) -> Alignment:
        """Follow the frames from a byte. Unless `at_once`, the last one waits for its successor."""
        size, stride, at = len(self.data), self.stride, start
        runs, skipped = list[tuple[int, int]](), [(0, start, False)] * bool(start)
        while count := (size - at) // stride:
            own = self._identifiers(at, size, stride)
            matches = np.append(own == identifier, [at_once] * 2) | (identifier is None)
            followed = matches[1 : count + 1] | matches[2 : count + 2]
            doubtful = np.flatnonzero(~(matches[:count] & matches[1 : count + 1]))
            taken, resumed = 0, None
            for row in doubtful.tolist():
                place = at + row * stride
                if not is_end and place + REACH * stride > size:
                    return Alignment([*runs, (at + taken * stride, row - taken)], skipped, place)
                if followed[row] and row + 2 < len(own):
                    continue
                starts = self._starts(place + 1, place + 2 * stride, identifier)
                resumed = next((x for x in starts if x != place + stride), None)
                is_frame = matches[row] or own[row] in own[row + 1 : row + 2] or followed[row]
                if resumed is None and is_frame:
                    continue
                is_whole = bool(matches[row] and resumed and resumed > place + stride)
                runs.append((at + taken * stride, row - taken + is_whole))
                place, taken = place + is_whole * stride, row + 1
                end = resumed or place + stride
                skipped.append((place, end - place, bool(matches[row]) and not is_whole))
                if resumed:
                    break
            if resumed is None:
                runs.append((at + taken * stride, count - taken))
            at = resumed or at + count * stride
        return Alignment(runs, skipped, at)
