"""Ogg, FLAC and MP3 files, such as the audio of a SatNOGS observation."""

import numpy as np

from texels.io import FormatError
from texels.modem.recordings._samples import BLOCK_SAMPLES, LocalFile, Samples, stored_samples

MAGICS = b"OggS\0", b"fLaC", b"ID3\2\0", b"ID3\3\0", b"ID3\4\0"
SUFFIXES = ".ogg", ".oga", ".opus", ".flac", ".mp3"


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
        raise FormatError(f"{file.name}: the audio cannot be read ({error.error_string})") from None
    samples = stored_samples(decoded, 0, length, np.dtype(np.float32), channels)
    return samples._replace(rate=rate, may_be_audio=True)
