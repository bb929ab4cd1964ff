"""`Constellation`, which checks its arguments and launches the kernels."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from texels import bits as packing
from texels.compiler import Static
from texels.modem.constellations import _checks, _hard, _soft
from texels.modem.constellations._lookup import build_tables
from texels.runtime import AnyArray, Call, Native, Packed, eager, flat, one_of, pack, to_host

MAX_POINTS = 1 << 16


class Constellation:
    """A table of complex points: `points[label]`. A label's most significant bit is sent first.

    Args:
        points: Complex or real numbers, or rows of I and Q; from 2 to 65,536 of them. Work on bits
            needs a power of two.
        normalise: Scale them to mean energy 1. Otherwise they are kept as given.

    >>> import texels as tx
    >>> c = tx.modem.Constellation([-1 - 1j, 1 - 1j, -1 + 1j, 1 + 1j])
    >>> c.map([2, 1])
    array([-1.+1.j,  1.-1.j], dtype=complex64)
    """

    def __init__(self, points: AnyArray, *, normalise: bool = False, name: str = "custom") -> None:
        table = to_host(points)
        if table.dtype.kind not in "iufc":
            raise TypeError(f"points must hold numbers, not {table.dtype}")
        if table.ndim == 2 and table.shape[1] == 2 and table.dtype.kind != "c":
            table = np.ascontiguousarray(table, float).view(complex)[:, 0]
        if table.ndim != 1 or not 2 <= len(table) <= MAX_POINTS:
            raise ValueError(
                f"points must be 2 to {MAX_POINTS:,} numbers or rows of I and Q, "
                f"not of shape {table.shape}"
            )
        _checks.refuse_first("points", ~np.isfinite(table), table, "not finite")
        if (table == table[0]).all():
            raise ValueError(f"every point is {table[0]}, so no label can be told from another")
        self._points, self._name = np.array(table, complex), name
        if normalise:
            self._points /= math.sqrt(self.energy)
        self._points.flags.writeable = False
        self._tables: dict[tuple[str, np.dtype], tuple[Packed, Packed]] = {}

    @property
    def points(self) -> np.ndarray:
        """The points in order of label, as read-only complex128.

        >>> import texels as tx
        >>> tx.modem.psk(2).points
        array([ 1.+0.j, -1.+0.j])
        """
        return self._points

    @property
    def name(self) -> str:
        """The name that plots and tables show.

        >>> import texels as tx
        >>> tx.modem.qam(16).name
        '16qam'
        """
        return self._name

    @property
    def energy(self) -> float:
        """The mean energy Es, which is the mean of |x|² over the points.

        >>> import texels as tx
        >>> tx.modem.Constellation([-3, -1, 1, 3]).energy
        5.0
        """
        return float(np.mean(np.abs(self._points) ** 2))

    @property
    def bits_per_symbol(self) -> int:
        """The bits in a label. The number of points must be a power of two.

        >>> import texels as tx
        >>> tx.modem.qam(64).bits_per_symbol
        6
        """
        if len(self) & (len(self) - 1):
            raise ValueError(f"work on bits needs a power of two of points, not {len(self)}")
        return len(self).bit_length() - 1

    def __len__(self) -> int:
        return len(self._points)

    def __repr__(self) -> str:
        return f"<Constellation {self.name}: {len(self)} points, mean energy {self.energy:.6g}>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tables": {}}

    def _tables_on(self, device: str, float_type: np.dtype) -> tuple[Packed, Packed]:
        """Return the points alone and all the lookup tables, packed as kernel arguments."""
        if (device, float_type) not in self._tables:
            tables = build_tables(self._points, float_type, device)
            self._tables[device, float_type] = pack(tables.points), pack(tables)
        return self._tables[device, float_type]

    @eager
    def map(
        self,
        labels: AnyArray,
        *,
        dtype: DTypeLike = np.complex64,
        out: AnyArray = None,
        device: str | None = None,
    ) -> AnyArray:
        """Return `points[labels]` for labels of any shape, and refuse any out of range.

        >>> import texels as tx
        >>> tx.modem.psk(2).map([0, 1, 1]).real
        array([ 1., -1., -1.], dtype=float32)
        """
        with Call(labels, out, device=device) as call:
            digits = _checks.read_digits(call, labels, "labels", len(self))
            return self._look_up(call, digits, digits.shape, 1, dtype, out)

    def _look_up(
        self,
        call: Call,
        digits: Native,
        shape: Any,
        digits_per_symbol: int,
        dtype: DTypeLike,
        out: AnyArray,
    ) -> AnyArray:
        points, _ = self._tables_on(call.device, _checks.precision(dtype, "c"))
        symbols = call.output(shape, dtype, out)
        _hard.look_up.run(
            call.device,
            symbols.size,
            flat(digits),
            Static(digits_per_symbol),
            points,
            flat(symbols),
        )
        return call.result(symbols, may_round=True)

    @eager
    def modulate(
        self,
        data: AnyArray,
        bit_order: str = "msb",
        *,
        pad: bool = False,
        dtype: DTypeLike = np.complex64,
        out: AnyArray = None,
        device: str | None = None,
    ) -> AnyArray:
        """Return the symbols for bytes, which are cut into labels as by `bits.unpack`.

        Args:
            data: `bytes`, or an array of unsigned words whose last axis is the stream.
            bit_order: "msb" cuts each word from its high end, and "lsb" from its low end.
            pad: Fill the last symbol with zero bits. Otherwise one that is not full is refused.

        >>> import texels as tx
        >>> tx.modem.Constellation([0, 1, 2, 3]).modulate(bytes([0xC6]), "lsb").real
        array([2., 1., 0., 3.], dtype=float32)
        """
        bits = self.bits_per_symbol
        with Call(data, out, device=device) as call:
            rows = _checks.read_bytes(call, data, bit_order)
            length = 8 * rows.shape[-1]
            shape = *rows.shape[:-1], _checks.symbol_count(length, bits, pad)
            if length % bits and rows.ndim > 1:
                longer = _zero_padded(call, rows, 2)
                labels = packing.unpack(longer, f"u{bits}", bit_order=bit_order, count=shape[-1])
                return self._look_up(call, call.read(labels), shape, 1, dtype, out)
            points, _ = self._tables_on(call.device, _checks.precision(dtype, "c"))
            symbols = call.output(shape, dtype, out)
            items = -(-symbols.size // _hard.SYMBOLS_PER_ITEM)
            _hard.modulate.run(
                call.device,
                items + -items % _hard.WARP,
                *(flat(rows), Static(bits), bit_order, points, flat(symbols)),
            )
            return call.result(symbols, may_round=True)

    @eager
    def modulate_bits(
        self,
        bits: AnyArray,
        *,
        pad: bool = False,
        dtype: DTypeLike = np.complex64,
        out: AnyArray = None,
        device: str | None = None,
    ) -> AnyArray:
        """Return the symbols for bits along the last axis, most significant bit first.

        >>> import texels as tx
        >>> tx.modem.Constellation([0, 1, 2, 3]).modulate_bits([1, 0, 1, 1]).real
        array([2., 3.], dtype=float32)
        """
        digits_per_symbol = self.bits_per_symbol
        with Call(bits, out, device=device) as call:
            rows = call.xp.atleast_1d(_checks.read_digits(call, bits, "bits", 2))
            shape = *rows.shape[:-1], _checks.symbol_count(rows.shape[-1], digits_per_symbol, pad)
            rows = _zero_padded(call, rows, -rows.shape[-1] % digits_per_symbol)
            return self._look_up(call, rows, shape, digits_per_symbol, dtype, out)

    @eager
    def decide(
        self, symbols: AnyArray, *, out: AnyArray = None, device: str | None = None
    ) -> AnyArray:
        """Return the label of each symbol's nearest point: uint8, or uint16 past 256 points.

        A symbol that is not finite has no nearest point, and is refused.

        >>> import texels as tx
        >>> tx.modem.psk(2).decide([0.8 + 0.3j, -0.1])
        array([0, 1], dtype=uint8)
        """
        with Call(symbols, out, device=device) as call:
            given, float_type = _checks.read_symbols(call, symbols)
            labels = call.output(given.shape, np.min_scalar_type(len(self) - 1), out)
            self._decide(call, _hard.decide, given.size, given, float_type, None, flat(labels))
            return call.result(labels)

    def _decide(
        self, call: Call, kernel: Any, items: int, symbols: Native, float_type: np.dtype, *rest: Any
    ) -> None:
        _, tables = self._tables_on(call.device, float_type)
        not_finite = call.xp.zeros(1, np.int32)
        kernel.run(call.device, items, flat(symbols), tables, *rest, not_finite)
        if not_finite[0]:
            _checks.refuse_first("symbols", ~call.xp.isfinite(symbols), symbols, "not finite")

    @eager
    def demodulate(
        self,
        symbols: AnyArray,
        bit_order: str = "msb",
        *,
        trim: bool = False,
        device: str | None = None,
    ) -> AnyArray:
        """Undo `modulate`: pack the nearest labels along the last axis into uint8.

        A last byte that is not full is filled with zero bits, or with `trim` is dropped.

        >>> import texels as tx
        >>> c = tx.modem.qam(16)
        >>> c.demodulate(c.modulate(b"hi") + 0.1).tobytes()
        b'hi'
        """
        bits = self.bits_per_symbol
        one_of("bit_order", bit_order, _checks.BIT_ORDERS)
        with Call(symbols, device=device) as call:
            given, float_type = _checks.read_symbols(call, symbols)
            length = bits * math.prod(given.shape[-1:])
            size = (length + (0 if trim else 7)) // 8
            if length % 8 and given.ndim > 1:
                rows = packing.pack(self.decide(given), f"u{bits}", bit_order=bit_order)
                return call.result(call.read(rows[..., :size]))
            data = call.output((*given.shape[:-1], size), np.uint8)
            layout = Static(bits), bit_order, flat(data)
            self._decide(call, _hard.demodulate, -(-given.size // 8), given, float_type, *layout)
            return call.result(data)

    @eager
    def demodulate_bits(self, symbols: AnyArray, *, device: str | None = None) -> AnyArray:
        """Undo `modulate_bits`: return uint8 zeros and ones along the last axis.

        >>> import texels as tx
        >>> tx.modem.Constellation([0, 1, 2, 3]).demodulate_bits([2.2, 2.9])
        array([1, 0, 1, 1], dtype=uint8)
        """
        digits_per_symbol = self.bits_per_symbol
        with Call(symbols, device=device) as call:
            given, float_type = _checks.read_symbols(call, symbols)
            bits = call.output(
                (*given.shape[:-1], digits_per_symbol * math.prod(given.shape[-1:])), np.uint8
            )
            self._decide(
                call,
                _hard.decide,
                given.size,
                given,
                float_type,
                Static(digits_per_symbol),
                flat(bits),
            )
            return call.result(bits)

    @eager
    def llr(
        self,
        symbols: AnyArray,
        noise_variance: AnyArray,
        method: str = "exact",
        prior: AnyArray = None,
        *,
        positive: int = 0,
        dtype: DTypeLike | None = None,
        out: AnyArray = None,
        device: str | None = None,
    ) -> AnyArray:
        """Return ln P(b=0|y) - ln P(b=1|y) for each bit, in order along a new last axis.

        P(b|y) is in proportion to the sum of P(x) exp(-|y - x|² / N0) over points x with that bit.
        A symbol that is not finite gives NaN for all its bits. An infinite N0 marks an erasure,
        whose LLRs are 0, or the prior, whatever the symbol is.

        Args:
            noise_variance: N0 = E|n|², so N0/2 on each axis. It broadcasts to the symbols.
            method: "exact", or "maxlog" to keep only each sum's largest term.
            prior: LLRs known beforehand, which broadcast to the result. Subtract them from it for
                extrinsic ones.
            positive: The bit that a positive LLR, or prior, stands for. Sionna's sign is 1.
            dtype: float32 or float64. By default, the precision of the symbols.

        >>> import texels as tx
        >>> tx.modem.constellation("nr_qpsk").llr(0.5 + 0.25j, 0.5).round(4)
        array([2.8284, 1.4142])
        """
        bits, exact = self.bits_per_symbol, one_of("method", method, ("exact", "maxlog")) == "exact"
        if positive not in (0, 1):
            raise ValueError(f"positive must be the bit 0 or 1, not {positive!r}")
        with Call(symbols, noise_variance, prior, out, device=device) as call:
            given, float_type = _checks.read_symbols(call, symbols, dtype)
            shape = *given.shape, bits
            variance, has_erasures = _checks.read_variance(
                call, noise_variance, given.shape, float_type
            )
            priors = (
                None if prior is None else flat(_checks.read_prior(call, prior, shape, float_type))
            )
            ratios = call.output(shape, float_type, out)
            _soft.llr.run(
                call.device,
                given.size,
                flat(given),
                self._tables_on(call.device, float_type)[1],
                flat(variance) if variance.ndim else variance,
                *(has_erasures, priors, exact, float_type.type(1 - 2 * positive), flat(ratios)),
            )
            return call.result(ratios, may_round=True)

    @eager
    def evm(self, symbols: AnyArray, sent: AnyArray = None, *, device: str | None = None) -> float:
        """Return the error vector magnitude sqrt(mean |y - x|² / Es), as a fraction.

        x is the point of the label that was `sent`, or by default the nearest, which reads low once
        decisions go wrong.

        >>> import texels as tx
        >>> round(tx.modem.psk(2).evm([1.1, -0.9]), 3)
        0.1
        """
        with Call(symbols, sent, device=device) as call:
            given, _ = _checks.read_symbols(call, symbols)
            if not given.size:
                raise ValueError("EVM needs at least one symbol")
            labels = self.decide(given) if sent is None else call.read(call.view(sent, "sent"))
            if labels.shape != given.shape:
                raise ValueError(f"sent has shape {labels.shape} but symbols have {given.shape}")
            errors = abs(given - self.map(labels, dtype=given.dtype))
            return math.sqrt(float((errors * errors).mean(dtype=float)) / self.energy)


def _zero_padded(call: Call, rows: Native, zeros: int) -> Native:
    return call.xp.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, zeros)]) if zeros else rows
