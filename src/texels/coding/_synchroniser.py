"""Frame synchronisation: finding the attached sync markers in a stream of bits.

A *candidate* is a bit at which the 32-bit marker, or its inverse, appears with few errors. Noise
has one about every 50,000 bits. So a candidate is *confirmed* only if it is almost exact, or if
there is another one period before or after it. Where a marker is too damaged to be a candidate,
its neighbours say where it must have been, as the flywheel of a hardware synchroniser does.

Every decision depends only on the bits within `REACH` periods, so it does not depend on how a long
stream is cut into pieces.
"""

from typing import NamedTuple

import numpy as np

from texels.compiler import Array, Span, Value, bitwise_count, cast, either, loop, minimum
from texels.runtime import CPU, compiled

MARKER = bytes.fromhex("1acffc1d")
MARKER_BITS = 32
CANDIDATE_ERRORS = 4
CERTAIN_ERRORS = 1  # noise matches this well once in 8 MB
FLYWHEEL_ERRORS = 6  # noise matches this well at a given bit once in 3,700 tries
FLYWHEEL_FRAMES = 3
REACH = FLYWHEEL_FRAMES + 2


class Markers(NamedTuple):
    """Possible starts of frames, in ascending order of bits."""

    bit: np.ndarray
    inverted: np.ndarray
    errors: np.ndarray
    confirmed: np.ndarray

    def take(self, rows: np.ndarray) -> "Markers":
        return Markers(*(column[rows] for column in self))


@compiled(host_only=True)
def _scan(_: Span, data: Array, marker: Value, period: Value, found: Array, cursor: Array) -> None:
    """Record candidates from bit `cursor[0]` until `found` is full, and count them in `cursor[1]`.

    The bits between an almost exact marker and a candidate one period later are not searched.
    """
    last = 8 * data.size - MARKER_BITS

    def errors_at(bit: Value) -> Value:
        word = cast(0, np.uint64)
        for k in range(5):
            word = word << 8 | data[minimum((bit >> 3) + k, data.size - 1)]
        differing = bitwise_count((word >> (8 - (bit & 7))).astype(np.uint32) ^ marker)
        return minimum(differing, MARKER_BITS - differing)

    def step(state: tuple[Value, Value]) -> tuple[Value, Value]:
        bit, row = state
        errors = errors_at(bit)

        def record() -> tuple[Value, Value]:
            found[row] = bit
            in_lock = (errors <= CERTAIN_ERRORS) & (bit + period <= last)
            in_lock &= errors_at(minimum(bit + period, last)) <= CANDIDATE_ERRORS
            return either(in_lock, lambda: bit + period, lambda: bit + 1), row + 1

        return either(errors <= CANDIDATE_ERRORS, record, lambda: (bit + 1, row))

    start = cursor[0], cast(0, np.int64)
    cursor[0], cursor[1] = loop(lambda s: (s[0] <= last) & (s[1] < found.size), step, start)


class Synchroniser:
    """Finds the frames in some bytes. `period` is the bits from one marker to the next."""

    def __init__(self, data: np.ndarray, marker: bytes, period: int) -> None:
        self.data, self.marker, self.period = data, np.uint32(int.from_bytes(marker)), period
        self.size = 8 * len(data)

    def _candidates(self) -> np.ndarray:
        cursor, parts = np.zeros(2, np.int64), [np.zeros(0, np.int64)]
        while cursor[0] <= self.size - MARKER_BITS:
            found = np.empty(self.size // self.period + 1024, np.int64)
            _scan.run(CPU, 1, self.data, self.marker, self.period, found, cursor)
            parts.append(found[: cursor[1]])
        return np.concatenate(parts)

    def _differing(self, bits: np.ndarray) -> np.ndarray:
        """Return how many bits differ from the marker at each place. Outside the data, half do."""
        word = np.zeros(bits.shape, np.int64)
        for k in range(5):
            word = word << 8 | self.data.take((bits >> 3) + k, mode="clip")
        differing = np.bitwise_count((word >> (8 - (bits & 7))).astype(np.uint32) ^ self.marker)
        inside = (bits >= 0) & (bits <= self.size - MARKER_BITS)
        return np.where(inside, differing, MARKER_BITS // 2).astype(np.int64)

    def _errors(self, bits: np.ndarray, inverted: np.ndarray) -> np.ndarray:
        differing = self._differing(bits)
        return np.where(inverted, MARKER_BITS - differing, differing)

    def _is_candidate(self, bits: np.ndarray) -> np.ndarray:
        differing = self._differing(bits)
        return np.asarray(np.minimum(differing, MARKER_BITS - differing) <= CANDIDATE_ERRORS)

    def errors_if_inverted(self, markers: Markers) -> np.ndarray:
        """Return the errors of a marker of the other polarity, one period after each of these."""
        return self._errors(markers.bit + self.period, ~markers.inverted)

    def is_followed(self, bits: np.ndarray, delay: np.ndarray | int = 0) -> np.ndarray:
        """Return which places have a candidate one period, and `delay` more bits, after them."""
        return self._is_candidate(bits + (self.period + delay))

    def is_isolated(self, markers: Markers) -> np.ndarray:
        """Return which markers have no candidate one period before or after them."""
        before, after = (self._is_candidate(markers.bit + k * self.period) for k in (-1, 1))
        return np.asarray(~before & ~after)

    def markers(self) -> Markers:
        """Return the markers that have a whole frame after them. No confirmed ones overlap."""
        bits = self._candidates()
        inverted = self._differing(bits) > MARKER_BITS // 2
        errors = self._errors(bits, inverted)
        before, after = (self._is_candidate(bits + step) for step in (-self.period, self.period))
        fills_the_data = (bits < 8) & (self.size - bits - self.period < 8)
        confirmed = before | after | (errors <= CERTAIN_ERRORS) | fills_the_data
        found = Markers(bits, inverted, errors, confirmed)
        parts = [
            *self._flywheel(found.take(~after), self.period),
            *self._flywheel(found.take(~before), -self.period),
            found,
        ]
        found = Markers(*map(np.concatenate, zip(*parts, strict=True)))
        found = found.take(np.lexsort((~found.confirmed, found.bit)))
        whole = (found.bit >= 0) & (found.bit + self.period <= self.size)
        return self._without_overlaps(found.take(whole & (np.diff(found.bit, prepend=-1) != 0)))

    def _flywheel(self, ends: Markers, step: int) -> list[Markers]:
        """Return the markers that are implied `step` bits on from the ends of runs of candidates."""
        if not len(ends.bit):
            return []
        places = [ends.bit + k * step for k in range(1, FLYWHEEL_FRAMES + 2)]
        errors = [self._errors(bits, ends.inverted) for bits in places]
        resumes, parts = np.zeros(len(ends.bit), bool), []
        for k in reversed(range(FLYWHEEL_FRAMES)):
            resumes |= errors[k + 1] <= np.where(ends.confirmed, CANDIDATE_ERRORS, CERTAIN_ERRORS)
            is_adjacent = ends.confirmed & (k == 0)
            # A marker that is no more like ours than noise is left for the code, if any, to confirm.
            confirmed = (is_adjacent & (errors[k] <= FLYWHEEL_ERRORS)) | (
                resumes & (errors[k] <= 2 * CANDIDATE_ERRORS)
            )
            possible = (resumes | is_adjacent) & (errors[k] < MARKER_BITS - 2 * CANDIDATE_ERRORS)
            possible &= resumes | (errors[k] <= 2 * FLYWHEEL_ERRORS)
            parts.append(Markers(places[k], ends.inverted, errors[k], confirmed).take(possible))
            if step > 0:
                parts.append(Markers(*ends[:3], ends.confirmed | resumes).take(resumes))
        return parts

    def _without_overlaps(self, found: Markers) -> Markers:
        """Of two confirmed frames that overlap, one is false or was cut by a slip: unconfirm it."""
        rows = np.flatnonzero(found.confirmed)
        overlapping = np.flatnonzero(np.diff(found.bit[rows]) < self.period)
        if not len(overlapping):
            return found
        rows = rows[np.union1d(overlapping, overlapping + 1)]
        followed = np.isin(found.bit[rows] + self.period, found.bit[found.confirmed])
        errors = np.maximum(found.errors[rows], CERTAIN_ERRORS)
        ranks = list(zip(followed.tolist(), (-errors).tolist(), strict=True))
        bits, kept = found.bit[rows].tolist(), 0
        for k in range(1, len(rows)):
            if bits[k] - bits[kept] >= self.period:
                kept = k
            elif ranks[k] >= ranks[kept]:
                found.confirmed[rows[kept]], kept = False, k
            else:
                found.confirmed[rows[k]] = False
        return found
