"""SigMF recordings: a pair of files for metadata and samples, or an archive of them."""

import hashlib
import json
import tarfile
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from texels.io import FormatError, atomic_output, is_plain_file, open_input, uncompressed_name
from texels.modem.recordings._numpy import ZIP_DAMAGE, ZIP_MAGIC
from texels.modem.recordings._samples import LocalFile, Samples
from texels.runtime import one_of

META, DATA = PAIR = ".sigmf-meta", ".sigmf-data"
ARCHIVES = ".sigmf", ".sigmf.xz", ".sigmf.zip"
# The library checks little of the metadata before it uses it, so damage can raise any of these.
_DAMAGE = ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def read_sigmf_pair(file: LocalFile) -> Samples:
    """Return the samples of a recording, given either of its two files."""
    plain = uncompressed_name(file.name)
    meta, data = (_sibling(file, plain.with_suffix(suffix)) for suffix in PAIR)
    meta.stat()
    if not is_plain_file(meta) or (data.exists() and not is_plain_file(data)):
        for source, suffix in (meta, META), (data, DATA):
            if source == file.name and file.path != source.absolute():
                file.path.rename(file.temporary(f"recording{suffix}"))
            else:
                with open_input(source) as stream:
                    file.copy_in(stream, f"recording{suffix}")
        meta = file.temporary(f"recording{META}")
    return _read(file, meta.absolute(), data.name)


def _sibling(file: LocalFile, wanted: Path) -> Path:
    """Return the file of a pair that has this name, or this name and a suffix of compression."""
    if uncompressed_name(file.name) == wanted:
        return file.name
    if wanted.exists():
        return wanted
    return next(
        (p for p in sorted(wanted.parent.iterdir()) if uncompressed_name(p) == wanted), wanted
    )


def read_sigmf_archive(file: LocalFile, key: str | None) -> Samples:
    """Return the samples of an archive's only recording, or of the one that `key` names."""
    with _members(file) as (members, _):
        stems = [name.removesuffix(META) for name in members if name.endswith(META)]
    if not stems:
        raise FormatError(f"{file.name}: the archive has no {META} file")
    stem = _choose(file, stems, key)
    others = (
        name for name in members if name.endswith(PAIR) and name not in (stem + META, stem + DATA)
    )
    if file.path.suffix == ".sigmf" and not any(others):  # The library can read it in place.
        return _read(file, file.path, stem + DATA)
    with _members(file) as (_, open_member):
        with open_member(stem + META) as stream:
            meta = file.copy_in(stream, f"recording{META}")
        if (data := _take_dataset_name(file, meta, stem)) in members:
            with open_member(data) as stream:
                file.copy_in(stream, f"recording{DATA}")
    return _read(file, meta, data)


@contextmanager
def _members(file: LocalFile) -> Iterator[tuple[list[str], Callable[[str], Any]]]:
    """Give the names of the files in a tar or zip archive, and a function that opens one."""
    with file.path.open("rb") as stream:
        is_zip = stream.read(len(ZIP_MAGIC)) == ZIP_MAGIC
    try:
        if is_zip:
            with zipfile.ZipFile(file.path) as zipped:
                yield zipped.namelist(), zipped.open
        else:
            with tarfile.open(file.path) as tar:
                regular = {member.name: member for member in tar if member.isfile()}
                yield list(regular), lambda name: tar.extractfile(regular[name])
    except FormatError:
        raise
    except (*ZIP_DAMAGE, tarfile.TarError) as error:
        raise FormatError(f"{file.name}: not a whole SigMF archive ({error})") from None


def _choose(file: LocalFile, stems: list[str], key: str | None) -> str:
    """Return the path in the archive of a recording. Its name alone will do, if that is unique."""
    by_name = {PurePosixPath(stem).name: stem for stem in stems}
    choices = by_name if len(by_name) == len(stems) else dict(zip(stems, stems, strict=True))
    if key is None and len(stems) > 1:
        raise ValueError(
            f"choose one of the recordings of {file.name} as key (--key): {', '.join(choices)}"
        )
    if key is None or key in stems:
        return key or stems[0]
    return choices[one_of(f"the key (--key) for {file.name}", key, choices)]


def _take_dataset_name(file: LocalFile, meta: Path, stem: str) -> str:
    """Return the member that holds the samples, and remove any other name from the metadata."""
    try:
        metadata = json.loads(meta.read_bytes())
        named = metadata["global"].pop("core:dataset", None)
        meta.write_text(json.dumps(metadata))
        return stem[: stem.rfind("/") + 1] + named if named else stem + DATA
    except _DAMAGE as error:
        raise FormatError(f"{file.name}: not a whole SigMF recording ({error!r})") from None


def _read(file: LocalFile, path: Path, data_name: str) -> Samples:
    import sigmf
    from jsonschema import ValidationError

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Data source does not contain an integer")
            recording = sigmf.fromfile(str(path))
        captures, channels = recording.get_captures(), recording.num_channels
        has_headers = any(capture.get("core:header_bytes") for capture in captures[1:])
    except (
        *_DAMAGE,
        UserWarning,
        ValidationError,
        sigmf.error.SigMFError,
        tarfile.TarError,
    ) as error:
        reason = getattr(error, "message", error)
        raise FormatError(f"{file.name}: not a whole SigMF recording ({reason})") from None
    if recording.data_file is None:
        raise FormatError(f"{file.name}: its samples, {data_name}, are missing")
    if channels != 1:
        raise FormatError(f"{file.name}: {channels} channels; one stream of symbols is needed")
    if has_headers:
        raise FormatError(f"{file.name}: headers between its captures are not supported")
    is_real, length = not recording.is_complex_data, int(recording.sample_count)
    rate = recording.get_global_field("core:sample_rate")
    rate = float(rate) if isinstance(rate, int | float) and rate > 0 else None
    return Samples(length, recording.read_samples, is_real, recording.data_file, rate)


def write_sigmf(
    path: Path, blocks: Iterable[np.ndarray], description: str, rate: float | None
) -> None:
    """Write a pair of files: cf32 samples, and metadata with their checksum."""
    from sigmf import SigMFFile

    if rate is not None and not 0 < rate <= 1e12:
        raise ValueError(f"the sample rate must be above 0 and at most 1e12, not {rate}")
    digest = hashlib.sha512()
    with (
        atomic_output(path.with_suffix(META)) as meta,
        atomic_output(path.with_suffix(DATA)) as data,
    ):
        with data.open("wb") as file:
            for block in blocks:
                samples = np.ascontiguousarray(block, "<c8").data
                digest.update(samples)
                file.write(samples)
        facts = {"datatype": "cf32_le", "description": description, "sha512": digest.hexdigest()}
        known = {f"core:{name}": fact for name, fact in facts.items()}
        record = SigMFFile(global_info=known | ({"core:sample_rate": rate} if rate else {}))
        record.add_capture(0)
        record.validate()
        meta.write_text(record.dumps(), "utf-8")
