"""`Convolutional`, the k = 7 code of CCSDS 131.0-B."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from texels.coding._viterbi import BLOCK_STEPS, G1, G2, Schedule, viterbi
from texels.runtime import AnyArray, Call, Native, array_module, first_true, move, one_of

MEMORY = 6


class Puncturing(NamedTuple):
    """The outputs of G1 and G2 that are sent, and the steps that survivors need to merge."""

    g1: str
    g2: str
    margin: int


RATES = {
    "1/2": Puncturing("1", "1", 56),
    "2/3": Puncturing("10", "11", 88),
    "3/4": Puncturing("101", "110", 112),
    "5/6": Puncturing("10101", "11010", 160),
    "7/8": Puncturing("1000101", "1111010", 208),
}


class Alignment(NamedTuple):
    """How received soft bits differ from the coded bits, apart from their polarity.

    Attributes:
        offset: The soft bit at which a period of the puncturing pattern starts.
        swapped: 0 or 1 if each even or each odd soft bit has changed places with the next.
        alternating: Every second soft bit is negated, as by a quarter turn or a mirror image.
    """

    offset: int = 0
    swapped: int | None = None
    alternating: bool = False

    def source(self, coded_bit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the place and the sign of the soft bits for these coded bits."""
        at = coded_bit + self.offset
        if self.swapped is not None:
            at = ((at - self.swapped) ^ 1) + self.swapped
        return at, 1 - 2 * (at & self.alternating)


@dataclass(frozen=True)
class Convolutional:
    """The CCSDS convolutional code, of constraint length 7, with a soft Viterbi decoder.

    Args:
        polynomials: 0o171 and 0o133, in the order in which their outputs are sent.
        inverted: Whether each of those outputs is inverted. By default it is as in the standard:
            that of 0o133 at rate 1/2, and neither in a punctured code.
        rate: "1/2", or "2/3", "3/4", "5/6" or "7/8" by puncturing.

    >>> import texels as tx
    >>> code = tx.coding.Convolutional()
    >>> llr = 1.0 - 2.0 * code.encode([1, 0, 1, 1, 0, 0, 1, 0, 1, 1, 1, 0])
    >>> llr[9] *= -0.5
    >>> code.decode(llr).tolist()
    [1, 0, 1, 1, 0, 0, 1, 0, 1, 1, 1, 0]
    """

    polynomials: Sequence[int] = (G1, G2)
    inverted: Sequence[bool] | None = None
    rate: str = "1/2"

    def __post_init__(self) -> None:
        one_of("rate", self.rate, RATES)
        polynomials = tuple(np.ravel(self.polynomials).tolist())
        if polynomials not in ((G1, G2), (G2, G1)):
            raise ValueError(
                f"polynomials must be 0o171 and 0o133 in either order, not {self.polynomials!r}. "
                "They are octal; libfec and GNU Radio reverse their bits, to 79 and 109"
            )
        standard = [g == G2 and self.rate == "1/2" for g in polynomials]
        inverted = np.ravel(standard if self.inverted is None else self.inverted).tolist()
        if len(inverted) != 2 or any(flag not in (0, 1) for flag in inverted):
            raise ValueError(f"inverted must be two booleans, not {self.inverted!r}")
        object.__setattr__(self, "polynomials", tuple(map(int, polynomials)))
        object.__setattr__(self, "inverted", tuple(map(bool, inverted)))

    def __repr__(self) -> str:
        first, second = self.polynomials
        return f"Convolutional(({first:#o}, {second:#o}), {self.inverted}, {self.rate!r})"

    @property
    def _sent(self) -> np.ndarray:
        """Whether each output is sent, with a row for each step of the pattern's period."""
        patterns = {G1: RATES[self.rate].g1, G2: RATES[self.rate].g2}
        return np.array([[digit == "1" for digit in patterns[g]] for g in self.polynomials]).T

    @property
    def _period(self) -> tuple[int, int]:
        """The data bits and the coded bits in a period of the pattern."""
        return int(self.rate[0]), int(self.rate[2])

    def _coded_length(self, bits: int) -> int:
        periods, rest = divmod(bits, self._period[0])
        return periods * self._period[1] + int(self._sent[:rest].sum())

    def encode(self, bits: AnyArray, *, device: str | None = None) -> AnyArray:
        """Return the coded bits, as uint8, for zeros and ones along the last axis.

        The encoder starts from state 0, and adds no tail. Append six zeros to end there too.

        >>> import texels as tx
        >>> tx.coding.Convolutional(inverted=(False, False)).encode([1, 0, 0, 0]).tolist()
        [1, 1, 1, 0, 1, 1, 1, 1]
        """
        with Call(bits, device=device) as call:
            given = call.read(call.view(bits, "bits"))
            _check_bits(given, "bits must be 0 or 1")
            return call.result(self._encode(call.device, given.astype(np.uint8)))

    def _encode(self, device: str, bits: Native) -> Native:
        xp, (*rows, length), (steps, coded) = array_module(device), bits.shape, self._period
        periods = -(-length // steps)
        register = xp.zeros((*rows, MEMORY + periods * steps), np.uint8)
        register[..., MEMORY : MEMORY + length] = bits
        outputs: list[Native] = []
        for polynomial, inverted in zip(self.polynomials, self.inverted or (), strict=True):
            taps = (k for k in range(MEMORY + 1) if polynomial >> k & 1)
            terms = (register[..., k : k + periods * steps] for k in taps)
            outputs.append(reduce(xp.bitwise_xor, terms, np.uint8(inverted)))
        sent = xp.empty((*rows, periods * coded), np.uint8)
        for place, (step, output) in enumerate(np.argwhere(self._sent).tolist()):
            sent[..., place::coded] = outputs[output][..., step::steps]
        return xp.ascontiguousarray(sent[..., : self._coded_length(length)])

    def decode(self, llr: AnyArray, *, device: str | None = None) -> AnyArray:
        """Return the most likely bits, as uint8, for soft bits along the last axis.

        A positive soft bit is a 0, and 0 or NaN is an erasure. Their scale does not matter. Booleans
        and unsigned integers are hard bits. The stream may start and end in any state, but its first
        soft bit must begin a period of the pattern: `Link.decode` finds that place.

        >>> import texels as tx
        >>> code = tx.coding.Convolutional(rate="3/4")
        >>> code.decode(code.encode([1, 0, 1, 1, 0, 0])).tolist()
        [1, 0, 1, 1, 0, 0]
        """
        with Call(llr, device=device) as call:
            given, xp = call.view(llr, "llr"), call.xp
            if given.dtype.kind == "c" or not given.ndim:
                raise TypeError(f"llr must be real with an axis, not {given.dtype} {given.shape}")
            if given.dtype.kind in "bu":
                _check_bits(given, "unsigned llr are hard bits, which must be 0 or 1")
                given = 1 - 2 * given.astype(np.float32)
            (*shape, size), (steps, coded) = given.shape, self._period
            length = -(-size * steps // coded)
            length -= self._coded_length(length) > size
            if self._coded_length(length) != size:
                raise ValueError(
                    f"{size:,} soft bits end part way through a data bit at rate {self.rate}"
                )
            soft = call.read(given, np.float32).reshape(math.prod(shape), size)
            blocks = -(-length // BLOCK_STEPS)
            numbers = xp.arange(len(soft) * blocks, dtype=np.int64)
            rows, starts = numbers // max(blocks, 1), numbers % max(blocks, 1) * self._block_length
            data, _ = viterbi(call.device, soft, rows, starts, schedule(self, call.device))
            bits = xp.unpackbits(data.reshape(-1)).reshape(*shape, blocks * BLOCK_STEPS)
            return call.result(xp.ascontiguousarray(bits[..., :length]))

    @property
    def _block_length(self) -> int:
        """The soft bits of one of the decoder's blocks, which is an even number."""
        return BLOCK_STEPS // self._period[0] * self._period[1]


def _check_bits(bits: Native, rule: str) -> None:
    if not bits.ndim:
        raise ValueError("bits must be an array with at least one axis")
    if (at := first_true((bits != 0) & (bits != 1))) is not None:
        raise ValueError(f"{rule}, but that at {list(at)} is {bits[at]}")


@lru_cache(maxsize=256)
def schedule(code: Convolutional, device: str, alignment: Alignment | None = None) -> Schedule:
    """Return where the decoder finds its soft bits, for blocks that start at even places."""
    sent, margin = code._sent, RATES[code.rate].margin
    period, step = np.divmod(np.arange(-margin, BLOCK_STEPS + margin), len(sent))
    place = (np.cumsum(sent) - 1).reshape(sent.shape)[step] + period[:, None] * sent.sum()
    offsets, signs = (alignment or Alignment()).source(place)
    signs = signs * sent[step] * (1 - 2 * np.array(code.inverted))
    order, lead = np.argsort(code.polynomials)[::-1], -int(offsets.min())
    return Schedule(
        move(offsets[:, order] + lead, device, np.int64),
        move(signs[:, order], device, np.float32),
        lead,
        int(offsets.max()) + lead + 1,
        margin,
    )
