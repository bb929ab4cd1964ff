"""WAV files: one channel of real samples, or two of I and Q."""

import struct
import warnings
from typing import BinaryIO

import numpy as np

from texels.io import FormatError
from texels.modem.recordings._samples import LocalFile, Samples, scaled, stored_samples

PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
UNKNOWN_SIZES = 0, 0xFFFFFFFF  # that a recorder leaves in the header if it is stopped, or piped


def is_wav(head: bytes) -> bool:
    return head[:4] in (b"RIFF", b"RIFX", b"RF64") and head[8:12] == b"WAVE"


def _chunks(stream: BinaryIO, order: str) -> tuple[bytes, int, int]:
    """Return the format chunk, and the place and the stated size of the samples."""
    found: dict[bytes, bytes] = {}
    while True:
        name, size = struct.unpack(f"{order}4sI", stream.read(8))
        start = stream.tell()
        if name == b"data":
            if b"ds64" in found:
                (size,) = struct.unpack_from("<Q", found[b"ds64"], 8)
            return found.get(b"fmt ", b""), start, size
        if name in (b"fmt ", b"ds64"):
            found[name] = stream.read(min(size, 40))
        stream.seek(start + size + size % 2)


def read_wav(file: LocalFile) -> Samples:
    """Return the samples, which are read on demand.

    SciPy's reader is not used, since it loads a file whole if that has 24 bits or is cut short.
    """
    with file.path.open("rb") as stream:
        order = ">" if stream.read(12).startswith(b"RIFX") else "<"
        try:
            header, offset, size = _chunks(stream, order)
            code, channels, rate, _, frame_bytes = struct.unpack_from(f"{order}HHIIH", header)
            if code == EXTENSIBLE:
                (code,) = struct.unpack_from(f"{order}I", header, 24)
        except struct.error:
            raise FormatError(
                f"{file.name}: not a whole WAV file (its header is cut short)"
            ) from None
    if not 1 <= channels <= 2:
        raise FormatError(f"{file.name}: {channels} channels; give one, or two for I and Q")
    width = frame_bytes / channels
    if width not in {PCM: (1, 2, 3, 4, 8), FLOAT: (4, 8)}.get(code, ()):
        raise FormatError(
            f"{file.name}: WAV format {code} with samples of {width:g} bytes is not PCM or float"
        )
    available = file.path.stat().st_size - offset
    if size in UNKNOWN_SIZES:
        size = available
    elif size > available:
        warnings.warn(f"{file.name} is shorter than its header says", stacklevel=4)
    length = min(size, available) // frame_bytes

    def read_24_bits(start: int, count: int) -> np.ndarray:
        triples = np.fromfile(
            file.path, np.uint8, count * frame_bytes, offset=offset + start * frame_bytes
        )
        words = np.pad(triples.reshape(-1, 3), [(0, 0), (1, 0) if order == "<" else (0, 1)])
        return scaled(words.view(f"{order}i4").reshape(-1, channels))

    if width == 3:
        return Samples(length, read_24_bits, channels == 1, file.path, float(rate) or None, True)
    dtype = np.dtype(f"{order}{'f' if code == FLOAT else 'u' if width == 1 else 'i'}{width:g}")
    samples = stored_samples(file.path, offset, length, dtype, channels)
    return samples._replace(rate=float(rate) or None, may_be_audio=True)
