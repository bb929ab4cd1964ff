"""`ReedSolomon`, the (255,223) code of CCSDS 131.0-B."""

import math
import operator
from dataclasses import dataclass

import numpy as np

from texels.coding._galois import CODEWORD, PARITY, tables_for
from texels.coding._reed_solomon_kernels import add_parity, correct_errors
from texels.coding._rows import byte_rows
from texels.runtime import AnyArray, Call, Native, array_module, one_of

MAX_INTERLEAVE = 64


@dataclass(frozen=True)
class ReedSolomon:
    """The CCSDS Reed-Solomon code, which corrects up to 16 wrong bytes in each codeword.

    A row holds `interleave` codewords, and its byte i belongs to codeword i mod `interleave`. Each
    has up to 223 bytes of data and then 32 of parity; with less data, the code is shortened.
    `basis` is "dual", as the standard has it, or "conventional".

    >>> import texels as tx
    >>> code = tx.coding.ReedSolomon()
    >>> block = code.encode(b"telemetry")
    >>> block[:3] = 0
    >>> data, corrected = code.decode(block)
    >>> data.tobytes(), int(corrected)
    (b'telemetry', 3)
    """

    basis: str = "dual"
    interleave: int = 1

    def __post_init__(self) -> None:
        one_of("basis", self.basis, ("dual", "conventional"))
        object.__setattr__(self, "interleave", operator.index(self.interleave))
        if not 1 <= self.interleave <= MAX_INTERLEAVE:
            raise ValueError(f"interleave must be 1 to {MAX_INTERLEAVE}, not {self.interleave}")

    @property
    def _parity_bytes(self) -> int:
        return PARITY * self.interleave

    def _symbols_in(self, size: int, what: str, parity: int = 0) -> int:
        """Return the data symbols in each codeword, for rows of `size` bytes with that parity."""
        symbols, spare = divmod(size - parity, self.interleave)
        if spare or not 1 <= symbols <= CODEWORD - PARITY:
            least, most = self.interleave + parity, (CODEWORD - PARITY) * self.interleave + parity
            multiple = f", and a multiple of {self.interleave}" * (self.interleave > 1)
            raise ValueError(
                f"{what} has {size:,} bytes, but with an interleave of {self.interleave} "
                f"it must have {least} to {most:,}{multiple}"
            )
        return symbols

    def encode(self, data: AnyArray, *, device: str | None = None) -> AnyArray:
        """Return each row of uint8, or some bytes, with the parity after it.

        >>> import texels as tx
        >>> tx.coding.ReedSolomon(interleave=4).encode(bytes(892)).shape
        (1020,)
        """
        with Call(data, device=device) as call:
            return call.result(self._encode(call.device, byte_rows(call, data, "data")))

    def _encode(self, device: str, rows: Native) -> Native:
        size, count = rows.shape[-1], math.prod(rows.shape[:-1])
        length = self._symbols_in(size, "a row of data")
        blocks = array_module(device).empty((count, size + self._parity_bytes), np.uint8)
        blocks[:, :size] = rows.reshape(count, size)
        tables = tables_for(self.basis, device)
        add_parity.run(device, count * self.interleave, length, self.interleave, tables, blocks)
        return blocks.reshape(*rows.shape[:-1], blocks.shape[1])

    def decode(self, blocks: AnyArray, *, device: str | None = None) -> tuple[AnyArray, AnyArray]:
        """Return the data of each row, and the number of bytes that were corrected in the row.

        That number is -1 if any codeword of the row has too many errors. Such a codeword's data
        are returned as they were received.

        >>> import texels as tx
        >>> code = tx.coding.ReedSolomon()
        >>> block = code.encode(b"telemetry")
        >>> block[:17] ^= 0xFF
        >>> int(code.decode(block)[1])
        -1
        """
        with Call(blocks, device=device) as call:
            data, corrected = self._decode(call.device, byte_rows(call, blocks, "blocks"))
            return call.result(data), call.result(corrected)

    def _decode(self, device: str, blocks: Native) -> tuple[Native, Native]:
        xp, shape, depth = array_module(device), blocks.shape[:-1], self.interleave
        length = self._symbols_in(blocks.shape[-1], "a row with its parity", self._parity_bytes)
        received = blocks.reshape(-1, blocks.shape[-1])
        data, errors = (
            received[:, : length * depth].copy(),
            xp.empty(len(received) * depth, np.int32),
        )
        tables = tables_for(self.basis, device)
        correct_errors.run(device, len(errors), received, length, depth, tables, data, errors)
        corrected = errors[::depth]
        for more in (errors[k::depth] for k in range(1, depth)):
            corrected = xp.where((corrected | more) < 0, np.int32(-1), corrected + more)
        return data.reshape(*shape, length * depth), corrected.reshape(shape)
