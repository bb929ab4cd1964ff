"""Mapping a whole file of bytes to a recording, in bounded memory."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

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
    """Write the symbols for a file's bytes to `output`, and return their number.

    The bytes are a payload, so a compressed file is sent as it is.
    """
    bits, dtype = constellation.bits_per_symbol, sample_type(output)
    with _seekable(source) as file:
        size = file.seek(0, os.SEEK_END)
        if not size:
            raise ValueError(f"{source} is empty")
        if 8 * size % bits and not pad:
            raise ValueError(
                f"{source}: {size:,} bytes do not fill symbols of {bits} bits; "
                "pass --pad to fill the last with zeros"
            )

        def blocks() -> Iterator[np.ndarray]:
            file.seek(0)
            while data := file.read(BLOCK_SAMPLES // 8 * bits):
                yield constellation.modulate(data, bit_order, pad=True, dtype=dtype, device=device)
            if file.tell() != size:
                raise ValueError(f"{source} changed size while it was being read")

        length = -(-8 * size // bits)
        description = f"{size} bytes as {constellation.name} symbols, {bit_order} first"
        write_recording(output, blocks(), length, description, sample_rate)
    return length


@contextmanager
def _seekable(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, or a temporary copy of a pipe, since the output's header needs its size."""
    with path.open("rb") as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            yield copy
