"""WAV files: one channel of real samples, or two of I and Q."""

import struct
import warnings

import numpy as np

from texels.io import FormatError
from texels.modem.recordings._samples import LocalFile, Samples, scaled, stored_samples

# SciPy's reader checks few of the header's fields, so damage can raise any of these.
_DAMAGE = ArithmeticError, EOFError, MemoryError, NameError, TypeError, ValueError, struct.error


def is_wav(head: bytes) -> bool:
    return head[:4] in (b"RIFF", b"RIFX", b"RF64") and head[8:12] == b"WAVE"


def read_wav(file: LocalFile) -> Samples:
    """Return the samples, which are read on demand unless they are of 24 bits or cut short."""
    from scipy.io import wavfile

    try:
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always")
            try:
                rate, data = wavfile.read(file.path, mmap=True)
            except ValueError:
                rate, data = wavfile.read(file.path)
    except _DAMAGE as error:
        raise FormatError(f"{file.name}: not a whole WAV file ({error})") from None
    if any("EOF prematurely" in str(note.message) for note in notes):
        warnings.warn(f"{file.name} is shorter than its header says", stacklevel=4)
    channels = data.shape[1] if data.ndim == 2 else 1
    if channels > 2:
        raise FormatError(f"{file.name}: {channels} channels; give one, or two for I and Q")
    if isinstance(data, np.memmap):
        return stored_samples(file.path, data.offset, len(data), data.dtype, channels)._replace(
            rate=float(rate) or None
        )
    rows = data.reshape(-1, channels)
    return Samples(len(rows), lambda start, n: scaled(rows[start : start + n]), channels == 1, None, float(rate) or None)
