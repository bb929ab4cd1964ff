"""SigMF recordings: a pair of files for metadata and samples, or an archive of them."""

import hashlib
import json
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from texels.io import FormatError, atomic_output
from texels.modem.recordings._samples import Samples

PAIR = ".sigmf-meta", ".sigmf-data"
ARCHIVES = ".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip"


def read_sigmf(path: Path) -> Samples:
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
    return Samples(file.sample_count, file.read_samples)


def write_sigmf(
    path: Path, blocks: Iterable[np.ndarray], description: str, rate: float | None
) -> None:
    """Write a pair of files: cf32 samples, and metadata with their checksum."""
    from sigmf import SigMFFile

    if rate is not None and not 0 < rate <= 1e12:
        raise ValueError(f"the sample rate must be above 0 and at most 1e12, not {rate}")
    digest = hashlib.sha512()
    with (
        atomic_output(path.with_suffix(PAIR[0])) as meta,
        atomic_output(path.with_suffix(PAIR[1])) as data,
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
