"""`transmit`, the inverse of `receive`."""

import math

import numpy as np

from texels.coding import Link
from texels.modem.receiver._signal import Signal
from texels.runtime import AnyArray, Call, Native, positive

DEFAULT_PER_SYMBOL = 4


def transmit(
    data: AnyArray,
    modulation: str,
    symbol_rate: float,
    sample_rate: float | None = None,
    rolloff: float = 0.35,
    carrier: float = 0.0,
    link: Link | None = None,
    *,
    deviation: float | None = None,
    device: str | None = None,
) -> AnyArray:
    """Return complex64 samples, of mean power 1, that carry some bytes.

    The first symbol is centred 16 symbols from the start, and the last as far from the end. For real
    audio, give a `carrier` and take the real part.

    Args:
        data: Bytes or uint8, which are sent from the high bit down. With a `link`, they are frames.
        modulation: "bpsk", "qpsk", "oqpsk" or "fsk".
        sample_rate: By default, four times the symbol rate.
        rolloff: That of the root raised cosine pulse; for FSK, the Gaussian filter's BT product.
        deviation: For FSK, half the distance between its tones. By default it is MSK's.

    >>> import texels as tx
    >>> tx.modem.transmit(b"hello", "qpsk", symbol_rate=1200, sample_rate=4800).shape
    (208,)
    """
    if sample_rate is None:
        sample_rate = DEFAULT_PER_SYMBOL * positive("symbol_rate", symbol_rate)
    signal = Signal(modulation, symbol_rate, sample_rate, rolloff, carrier, deviation, False)
    check_link(link)
    with Call(data, device=device) as call:
        payload = _read_bytes(call, data)
        bits = call.xp.unpackbits((link.encode(payload) if link else payload).reshape(-1))
        samples = signal.modulation.waveform(call.device, bits, signal.per_symbol)
        if carrier:
            # A product of coarse and fine phasors is much quicker than one for each sample.
            step, side = 2j * math.pi * carrier / sample_rate, math.isqrt(len(samples)) + 1
            coarse, fine = (call.xp.exp(call.xp.arange(side) * (step * k)) for k in (side, 1))
            phasors = coarse.astype(np.complex64)[:, None] * fine.astype(np.complex64)
            samples *= phasors.reshape(-1)[: len(samples)]
        return call.result(samples)


def check_link(link: object) -> None:
    if not isinstance(link, Link | None):
        raise TypeError(f"link must be a texels.coding.Link, not {link!r}")


def _read_bytes(call: Call, data: AnyArray) -> Native:
    is_buffer = isinstance(data, bytes | bytearray | memoryview)
    given = np.frombuffer(data, np.uint8) if is_buffer else call.view(data, "data")
    if given.dtype != np.uint8:
        raise TypeError(f"data must be bytes or an array of uint8, not {given.dtype}")
    if not given.size:
        raise ValueError("data is empty")
    return call.read(given)
