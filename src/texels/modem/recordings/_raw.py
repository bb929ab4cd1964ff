"""Files of bare samples, with no header."""

import warnings
from pathlib import Path

import numpy as np

from texels.io import FormatError, uncompressed_name
from texels.modem.recordings._samples import LocalFile, Samples, stored_samples
from texels.runtime import one_of

# The type of each format's numbers, and how many of them make a sample.
FORMATS = {
    "cf32": ("<f4", 2),
    "cf64": ("<f8", 2),
    "ci16": ("<i2", 2),
    "ci8": ("i1", 2),
    "cu8": ("u1", 2),
    "f32": ("<f4", 1),
    "i16": ("<i2", 1),
}
OTHER_NAMES = {
    **{"cfile": "cf32", "fc32": "cf32", "fc64": "cf64", "rf32": "f32"},
    **{"cs16": "ci16", "sc16": "ci16", "cs8": "ci8", "sc8": "ci8"},
    **{"s16": "i16", "ri16": "i16", "s8": "ci8", "u8": "cu8"},
}
DEFAULT_FORMAT = "cf32"


def usual_name(format: str) -> str:
    """Return our name for a format that other programs may call "cs16", for example."""
    return OTHER_NAMES.get(format, format)


def format_by_suffix(path: Path) -> str | None:
    suffix = uncompressed_name(path).suffix.lower()[1:]
    return suffix if suffix in FORMATS else OTHER_NAMES.get(suffix)


def read_raw(file: LocalFile, format: str | None) -> Samples:
    """Return the samples in `format`, or by the file's suffix, or with a warning as cf32."""
    known = format or format_by_suffix(file.name)
    format = one_of("format", usual_name(known or DEFAULT_FORMAT), FORMATS)
    dtype, width = np.dtype(FORMATS[format][0]), FORMATS[format][1]
    size = file.path.stat().st_size
    length, spare = divmod(size, width * dtype.itemsize)
    if spare:
        hint = "" if known else "; if the samples are not cf32, give format (--format)"
        raise FormatError(
            f"{file.name}, byte {size - spare}: ends part way through a {format} sample{hint}"
        )
    if not known:
        warnings.warn(
            f"{file.name} has no header and its suffix names no format, so it is read as cf32. "
            f"Give format (--format) as one of {', '.join(FORMATS)}",
            stacklevel=4,
        )
    return stored_samples(file.path, 0, length, dtype, width)
