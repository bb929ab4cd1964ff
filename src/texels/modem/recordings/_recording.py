"""Files of symbols, read and written a piece at a time: SigMF, raw samples and NumPy's own."""

import hashlib
import json
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from texels.io import FormatError, atomic_output, is_npy, read_npy, read_table
from texels.modem.constellations._constellation import Constellation
from texels.modem.constellations._standards import constellation
from texels.runtime import one_of

PIECE = 1 << 18  # symbols; a multiple of 8, so that each piece is whole bytes
PAIR = ".sigmf-meta", ".sigmf-data"
ARCHIVES = ".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip"
# SigMF's name for each raw format, and the bytes in a sample.
RAW = {
    "cf32": ("cf32_le", 8),
    "cf64": ("cf64_le", 16),
    "ci16": ("ci16_le", 4),
    "ci8": ("ci8", 2),
    "cu8": ("cu8", 2),
}
SUFFIXES = {"cs16": "ci16", "sc16": "ci16", "cs8": "ci8", "sc8": "ci8", "fc64": "cf64"}


def load_constellation(spelling: str) -> Constellation:
    """By name, or from a file with a row of I and Q for each label."""
    path = Path(spelling)
    if not path.suffix and not path.is_file():
        return constellation(spelling)
    if is_npy(path):
        return Constellation(read_npy(path), name=path.name)
    rows = read_table(path)
    values, heads = rows.values, [name.lower() for name in rows.names or ()]
    if values.shape[1] > 2:
        raise FormatError(f"{path}: {values.shape[1]} columns; give I and Q, in order of label")
    firsts: dict[bytes, int] = {}
    for line, point in zip(rows.lines, values, strict=True):
        if (first := firsts.setdefault(point.tobytes(), line)) != line:
            raise FormatError(
                f"{path}, line {line}: the point is that of line {first}; is a column empty?"
            )
    if heads in (["q", "i"], ["imag", "real"], ["im", "re"]):
        values = values[:, ::-1]
    return Constellation(values[:, 0] if values.shape[1] == 1 else values, name=path.name)


@dataclass(frozen=True)
class Recording:
    """`length` symbols. `read(start, count)` gives some."""

    path: Path
    length: int
    read: Callable[[int, int], np.ndarray]

    def pieces(self) -> Iterator[np.ndarray]:
        for start in range(0, self.length, PIECE):
            yield np.asarray(self.read(start, min(PIECE, self.length - start)), np.complex64)


def open_recording(path: Path, raw: str | None, key: str | None) -> Recording:
    """By its suffix. `raw` is the format of bare samples, and `key` names an array in a .npz."""
    size, suffix = path.stat().st_size, path.suffix.lower()
    is_sigmf = path.name.lower().endswith(PAIR + ARCHIVES)
    if raw and (is_sigmf or suffix in (".npy", ".npz")):
        raise ValueError(f"{path} says what its samples are, so --format does not apply")
    if key and suffix != ".npz":
        raise ValueError("--key is for .npz files")
    if not size:
        raise FormatError(f"{path}: the file is empty")
    if is_sigmf:
        return _sigmf(path)
    if suffix not in (".npy", ".npz"):
        return _raw(path, size, raw)
    array = read_npy(path) if suffix == ".npy" else _member(path, key)
    if array.dtype.kind not in "fc" or not array.size:
        raise FormatError(f"{path}: {array.size} values of {array.dtype} are not symbols")
    source: Any = array.reshape(-1) if array.flags.c_contiguous else array.flat
    return Recording(path, array.size, lambda start, count: source[start : start + count])


def _member(path: Path, key: str | None) -> np.ndarray:
    if not zipfile.is_zipfile(path):
        raise FormatError(f"{path}: not a whole .npz file")
    with np.load(path) as arrays:
        if key is None and len(arrays.files) != 1:
            raise ValueError(
                f"choose one of the arrays of {path} with --key: {', '.join(arrays.files)}"
            )
        return np.asarray(arrays[one_of("--key", key or arrays.files[0], arrays.files)])


def _raw_format(path: Path) -> str:
    suffix = path.suffix.lower()[1:]
    return suffix if suffix in RAW else SUFFIXES.get(suffix, "cf32")


def _raw(path: Path, size: int, raw: str | None) -> Recording:
    from sigmf import SigMFFile

    raw = one_of("--format", raw or _raw_format(path), RAW)
    datatype, each = RAW[raw]
    if size % each:
        raise FormatError(
            f"{path}, byte {size - size % each}: ends part way through a {raw} sample"
        )
    file = SigMFFile(data_file=path, global_info={"core:datatype": datatype}, skip_checksum=True)
    return Recording(path, size // each, file.read_samples)


def _sigmf(path: Path) -> Recording:
    import tarfile

    import sigmf
    from jsonschema import ValidationError

    if path.suffix in PAIR:
        path.with_suffix(PAIR[0]).stat()
    faults = sigmf.error.SigMFError, json.JSONDecodeError, tarfile.TarError, ValidationError
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Data source does not contain an integer")
            file = sigmf.fromfile(str(path))
    except (*faults, AttributeError, KeyError, TypeError, UserWarning, ValueError) as error:
        raise FormatError(f"{path}: not a whole SigMF recording ({error})") from None
    if file.data_file is None and file.data_buffer is None:
        raise FormatError(f"{path}: its samples, {path.with_suffix(PAIR[1]).name}, are missing")
    if file.num_channels != 1:
        raise FormatError(f"{path}: {file.num_channels} channels; one stream of symbols is needed")
    if any(capture.get("core:header_bytes") for capture in file.get_captures()[1:]):
        raise FormatError(f"{path}: headers between its captures are not supported")
    return Recording(path, file.sample_count, file.read_samples)


def write_array(path: Path, pieces: Iterable[np.ndarray], dtype: str, shape: tuple) -> None:
    """Bare numbers, or a .npy file of this shape."""
    with atomic_output(path) as temporary, temporary.open("wb") as file:
        if is_npy(path):
            header = {"descr": dtype, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        for piece in pieces:
            file.write(np.ascontiguousarray(piece, dtype).data)


def write_recording(
    path: Path, pieces: Iterable[np.ndarray], length: int, description: str, rate: float | None
) -> None:
    """Complex floats, as the suffix says. SigMF gets its metadata, with a checksum."""
    raw = _raw_format(path)
    if path.name.lower().endswith((*ARCHIVES, ".npz")) or not raw.startswith("cf"):
        raise ValueError(f"cannot write {path}: use .sigmf-meta, .npy, .cf32 or .cf64")
    if path.suffix not in PAIR:
        if rate is not None:
            raise ValueError("only SigMF holds a sample rate: name the output .sigmf-meta")
        return write_array(path, pieces, f"<c{RAW[raw][1]}", (length,))
    from sigmf import SigMFFile

    if rate is not None and not 0 < rate <= 1e12:
        raise ValueError(f"the sample rate must be above 0 and at most 1e12, not {rate}")
    digest = hashlib.sha512()
    with (
        atomic_output(path.with_suffix(PAIR[0])) as meta,
        atomic_output(path.with_suffix(PAIR[1])) as data,
    ):
        with data.open("wb") as file:
            for piece in pieces:
                samples = np.ascontiguousarray(piece, "<c8").data
                digest.update(samples)
                file.write(samples)
        facts = {"datatype": "cf32_le", "description": description, "sha512": digest.hexdigest()}
        known = {f"core:{name}": fact for name, fact in facts.items()}
        record = SigMFFile(global_info=known | ({"core:sample_rate": rate} if rate else {}))
        record.add_capture(0)
        record.validate()
        meta.write_text(record.dumps(), "utf-8")
    return None
