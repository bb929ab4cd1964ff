"""Sending coded frames through the channel, with perfect synchronisation."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from texels.coding import Convolutional, Link, ReedSolomon, randomise
from texels.compiler import (
    Array,
    Span,
    Value,
    cast,
    fast_log,
    join_channels,
    maximum,
    on_circle,
    philox,
    sqrt,
    uniform,
)
from texels.modem.constellations._constellation import Constellation
from texels.runtime import Native, array_module, compiled, flat, to_host

Code = Convolutional | ReedSolomon | Link
FRAME_BYTES = 223  # for each codeword, and for a convolutional code alone
FIRST_BITS, MOST_BITS = 1 << 15, 1 << 22  # in a batch


class CodedCounts(NamedTuple):
    """Totals of the channel's symbols, and of the decoded frames and their bits."""

    symbols: int = 0
    symbol_errors: int = 0
    frames: int = 0
    frame_errors: int = 0
    bit_errors: int = 0
    squares: int = 0  # of each frame's bit errors


@compiled()
def _draw(
    span: Span, seed: Value, stream: Value, batch: Value, noise: Array, fades: Array, data: Array
) -> None:
    """Draw noise of power 1, a Rayleigh fade's power and a byte, from each item's own counters."""
    for group in span.groups(16):
        item = group.position(np.uint32)[0]
        high, low, angle, byte = philox((item, batch, cast(1 << 31, np.uint32), stream), seed)
        size = sqrt(maximum(-fast_log(uniform(high, low)), 0))
        group.store(noise, join_channels(on_circle(angle)) * size)
        group.store(data, byte >> 24)
        if fades is not None:
            high, low, _, _ = philox((item, batch, cast(3 << 30, np.uint32), stream), seed)
            group.store(fades, maximum(-fast_log(uniform(high, low)), 1e-12))


@dataclass(frozen=True)
class CodedChannel:
    """A code and a constellation. A code that is not a `Link` has no marker between its frames."""

    constellation: Constellation
    link: Link
    marker_bytes: int

    @classmethod
    def of(cls, constellation: Constellation, code: Code) -> "CodedChannel":
        if isinstance(code, Link):
            return cls(constellation, code, len(code.marker))
        if isinstance(code, Convolutional):
            return cls(constellation, Link(FRAME_BYTES, code, randomised=False), 0)
        if isinstance(code, ReedSolomon):
            return cls(constellation, Link(FRAME_BYTES * code.interleave, None, code, False), 0)
        raise TypeError(f"code must be a Convolutional, a ReedSolomon or a Link, not {code!r}")

    @property
    def frame_bits(self) -> int:
        return 8 * self.link.frame_length

    @property
    def rate(self) -> float:
        """The share of the bits sent that are the frames' own."""
        link = self.link
        kept = link.cadu_length - len(link.marker) + self.marker_bytes
        return self.frame_bits / (link._coded_length * kept / link.cadu_length)

    def count_until(
        self,
        device: str,
        draws: tuple[np.uint64, np.uint32],
        variance: float,
        fading: bool,
        errors: int | None,
        max_bits: float,
    ) -> CodedCounts:
        """Send batches of growing size, until there are enough wrong bits or enough bits."""
        total, most, batch = CodedCounts(), -int(-max_bits // self.frame_bits), 0
        while total.frames < most and not (errors and total.bit_errors >= errors):
            bits = min(max(total.frames * self.frame_bits, FIRST_BITS), MOST_BITS)
            frames = min(max(bits // self.frame_bits, 1), most - total.frames)
            counts = self._count(device, (*draws, np.uint32(batch)), frames, variance, fading)
            total, batch = CodedCounts(*map(sum, zip(total, counts, strict=True))), batch + 1
        return total

    def _count(
        self, device: str, draws: tuple[np.generic, ...], count: int, variance: float, fading: bool
    ) -> CodedCounts:
        """Send some frames, and one more that is not counted, so that the last has a successor."""
        xp, table, length = array_module(device), self.constellation, self.link.frame_length
        most_symbols = (count + 1) * self.frame_bits / self.rate / table.bits_per_symbol
        size = max(int(most_symbols) + 2, (count + 1) * length)
        noise, data = xp.empty(size, np.complex64), xp.empty(size, np.uint8)
        fades = xp.empty(size, np.float32) if fading else None
        _draw.run(device, size, *draws, flat(noise), fades, data)
        frames = data[: (count + 1) * length].reshape(-1, length)
        bits = self._encode(device, frames)
        sent = table.modulate_bits(bits, pad=True)
        variances = np.float32(variance) if fades is None else variance / fades[: len(sent)]
        received = sent + noise[: len(sent)] * variances**0.5
        decoded = self._decode(device, table.llr(received, variances).reshape(-1)[: len(bits)])
        differing = xp.unpackbits((decoded ^ frames)[:count].reshape(-1)).reshape(count, -1)
        wrong = to_host(differing.sum(axis=1, dtype=np.int32)).astype(np.int64)
        symbol_errors = int(xp.count_nonzero(table.map(table.decide(received)) != sent))
        totals = np.count_nonzero(wrong), wrong.sum(), wrong @ wrong
        return CodedCounts(len(sent), symbol_errors, count, *map(int, totals))

    def _encode(self, device: str, frames: Native) -> Native:
        link = self.link
        outer = replace(link, convolutional=None, differential=False)
        cadus = outer.encode(frames).reshape(len(frames), -1)
        return link._channel_bits(device, cadus[:, len(link.marker) - self.marker_bytes :])

    def _decode(self, device: str, llr: Native) -> Native:
        link, xp = self.link, array_module(device)
        bits = link.convolutional.decode(llr) if link.convolutional else (llr < 0).view(np.uint8)
        if link.differential:
            bits = xp.concatenate([bits[:1], bits[1:] ^ bits[:-1]])
        length = link.cadu_length - len(link.marker) + self.marker_bytes
        blocks = xp.packbits(bits).reshape(-1, length)[:, self.marker_bytes :]
        blocks = randomise(blocks) if link.randomised else blocks
        return link.reed_solomon.decode(blocks)[0] if link.reed_solomon else blocks
