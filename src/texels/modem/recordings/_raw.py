"""Files of bare samples, with no header."""

from pathlib import Path

from texels.io import FormatError
from texels.modem.recordings._samples import Samples
from texels.runtime import one_of

# SigMF's name for each format, and the bytes in one sample.
FORMATS = {
    "cf32": ("cf32_le", 8),
    "cf64": ("cf64_le", 16),
    "ci16": ("ci16_le", 4),
    "ci8": ("ci8", 2),
    "cu8": ("cu8", 2),
}
ALIASES = {"cs16": "ci16", "sc16": "ci16", "cs8": "ci8", "sc8": "ci8", "fc64": "cf64"}


def format_by_suffix(path: Path) -> str:
    suffix = path.suffix.lower()[1:]
    return suffix if suffix in FORMATS else ALIASES.get(suffix, "cf32")


def read_raw(path: Path, format: str | None) -> Samples:
    from sigmf import SigMFFile

    format = one_of("format", format or format_by_suffix(path), FORMATS)
    (datatype, sample_bytes), size = FORMATS[format], path.stat().st_size
    if size % sample_bytes:
        offset = size - size % sample_bytes
        raise FormatError(f"{path}, byte {offset}: ends part way through a {format} sample")
    file = SigMFFile(data_file=path, global_info={"core:datatype": datatype}, skip_checksum=True)
    return Samples(size // sample_bytes, file.read_samples)
