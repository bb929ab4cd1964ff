"""Mapping a whole file of bytes to a recording, in bounded memory."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from texels.modem.constellations._constellation import Constellation
from texels.modem.recordings._samples import BLOCK_SAMPLES
from texels.modem.recordings._writing import sample_type, write_recording


def map_file(
    source: Path,
    constellation: Constellation,
    output: Path,
    bit_order: str,
    pad: bool,
    sample_rate: float | None,
    device: str,
) -> int:
    """Write the symbols for a file's bytes to `output`, and return their number."""
    size, bits, dtype = source.stat().st_size, constellation.bits_per_symbol, sample_type(output)
    if not size or not source.is_file():
        raise ValueError(f"{source} is empty, or not an ordinary file")
    if 8 * size % bits and not pad:
        raise ValueError(
            f"{source}: {size:,} bytes do not fill symbols of {bits} bits; "
            "pass --pad to fill the last with zeros"
        )

    def blocks() -> Iterator[np.ndarray]:
        with source.open("rb") as file:
            while data := file.read(BLOCK_SAMPLES // 8 * bits):
                yield constellation.modulate(data, bit_order, pad=True, dtype=dtype, device=device)

    length = -(-8 * size // bits)
    description = f"{size} bytes as {constellation.name} symbols, {bit_order} first"
    write_recording(output, blocks(), length, description, sample_rate)
    return length
