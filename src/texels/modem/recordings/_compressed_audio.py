"""Ogg, FLAC and MP3 files, such as the audio of a SatNOGS observation."""

import mmap
import warnings

import numpy as np

from texels.io import FormatError
from texels.modem.recordings._samples import LocalFile, Samples, stored_samples

MAGICS = b"OggS\0", b"fLaC", b"ID3\2\0", b"ID3\3\0", b"ID3\4\0"
SUFFIXES = ".ogg", ".oga", ".opus", ".flac", ".mp3"
FIRST_OGG_PAGE = b"OggS\0\2"
BLOCK_SAMPLES = 1 << 14  # If a block is damaged, all of it is lost.


def read_compressed_audio(file: LocalFile) -> Samples:
    """Decode the file to a temporary one, so that a sample does not depend on where a read starts."""
    import soundfile

    decoded, length = file.temporary("decoded"), 0
    try:
        with soundfile.SoundFile(file.path) as audio, decoded.open("wb") as stream:
            channels, rate = audio.channels, float(audio.samplerate)
            if channels > 2:
                raise FormatError(f"{file.name}: {channels} channels; give one, or two for I and Q")
            while len(block := audio.read(BLOCK_SAMPLES, "float32")):
                stream.write(block.tobytes())
                length += len(block)
    except soundfile.LibsndfileError as error:
        if not length:
            message = f"{file.name}: the audio cannot be read ({error.error_string})"
            raise FormatError(message) from None
        message = (
            f"{file.name} is damaged or cut short, and is read as far as {length / rate:.3g} s"
        )
        warnings.warn(message, stacklevel=4)
    with file.path.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data[:4] == b"OggS" and data.find(FIRST_OGG_PAGE, 1) > 0:
            warnings.warn(
                f"{file.name} has several streams, and only the first is read", stacklevel=4
            )
    samples = stored_samples(decoded, 0, length, np.dtype(np.float32), channels)
    return samples._replace(rate=rate, may_be_audio=True)
