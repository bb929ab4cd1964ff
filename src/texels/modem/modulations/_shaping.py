"""Pulse shaping at any number of samples a symbol."""

import math

import numpy as np

from texels.compiler import Array, Span, Value, cast, clip, floor, repeat, where
from texels.modem.synchronisation._segments import Pulse
from texels.runtime import Native, array_module, check_fits, compiled, flat, move

SPAN = 16  # symbols to each side, which is also the time of the first symbol
TABLE_STEPS = 512  # in each symbol


@compiled()
def _shape(span: Span, symbols: Array, step: Value, delay: Value, table: Array, out: Array) -> None:
    last = symbols.shape[0] - 1
    for group in span.groups():
        time = group.first.astype(np.float64) * step - delay
        latest, place = floor(time).astype(np.int64), (time - floor(time)) * TABLE_STEPS
        below = place.astype(np.int64)
        fraction = (place - below).astype(np.float32)

        def add(k, total, latest=latest, below=below, fraction=fraction):  # type: ignore[no-untyped-def]
            low, high = table.load(below + k * TABLE_STEPS, 2).split()
            at = latest - k
            weight = where((at >= 0) & (at <= last), low + (high - low) * fraction, 0)
            return total + weight * symbols.load(2 * clip(at, 0, last), 2, 2)

        group.store(out, repeat(2 * SPAN, add, cast(0, np.float32).spread(1, 2)))


def shaped(
    device: str, symbols: Native, per_symbol: float, pulse: Pulse, shape: float, delay: float = 0.0
) -> Native:
    """Return the sum of the symbols' pulses, with symbol k centred at time `SPAN` + k + `delay`."""
    length = math.ceil((len(symbols) + 2 * SPAN) * per_symbol)
    check_fits(8 * length, device, f"a signal of {length:,} samples")
    table = pulse(np.arange(2 * SPAN * TABLE_STEPS + 2) / TABLE_STEPS - SPAN, shape)
    out = array_module(device).empty(length, np.complex64)
    symbols, table = move(symbols, device, np.complex64), move(table, device, np.float32)
    _shape.run(device, length, symbols, 1 / per_symbol, float(delay), table, flat(out))
    return out
