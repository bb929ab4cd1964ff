"""Decoding an archive of packet files on a Dask cluster."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from texels.interop.distributed._workers import Scheduler, working
from texels.io import PathLike
from texels.telemetry import Archive, DecodeJob, FieldNames, Frames, Framing, Plan, Report


@dataclass(frozen=True)
class Dataset:
    """What `decode` wrote: each packet type's folder and rows, and the whole archive's report.

    `packets` counts all that were found, with those that fit no definition. `alarms` is as in
    `Packets`.

    >>> import pathlib, tempfile, texels as tx
    >>> folder = pathlib.Path(tempfile.mkdtemp())
    >>> _ = (folder / "pass.bin").write_bytes(bytes.fromhex("0051c00000002a 0051c00200002b"))
    >>> dataset = tx.cluster.decode(folder / "pass.bin", output=folder, scheduler="local")
    >>> dataset.packets, dataset.folders["apid81"].name, dataset.report.counts
    (2, 'apid81', {'gap': 1})
    """

    folders: dict[str, Path]
    rows: dict[str, int]
    packets: int
    report: Report
    alarms: dict[tuple[str, str, str], int] = field(default_factory=dict)


def decode(
    files: PathLike | Iterable[PathLike],
    plan: Plan | PathLike | None = None,
    *,
    output: PathLike,
    format: str = "parquet",
    raw: bool = False,
    fields: FieldNames = None,
    prefix: int = 0,
    sync: bytes | None = None,
    check: str | Mapping[int | str, str | None] | None = None,
    strict: bool = False,
    device: str | None = None,
    scheduler: Scheduler = None,
    progress: Callable[[int], object] | None = None,
    frames: Frames | None = None,
    segments: str | None = None,
    alarms: bool = False,
) -> Dataset:
    """Decode file k to `output`/TYPE/part-k.parquet, and list every finding in report.csv.

    The options are those of `texels.telemetry.decode`, and so are the rows and findings: packet
    indices and sequence counts run on from file to file. No part appears until all are whole, and
    then they replace those of an earlier run. Workers must see the same paths as this process.

    Args:
        format: "parquet", "csv" or "netcdf".
        device: Each worker's. By default its GPU if it has the resource `GPU`, or else its CPU.
        scheduler: A Dask client or cluster, an address, or "local". By default the current client.
        progress: Called with the number of bytes that are done.
        alarms: Add a column of alarm levels after each one that has limits.

    >>> import pathlib, tempfile, texels as tx
    >>> folder = pathlib.Path(tempfile.mkdtemp())
    >>> _ = (folder / "pass.bin").write_bytes(bytes.fromhex("0051c00000002a"))
    >>> tx.cluster.decode(folder / "pass.bin", output=folder, scheduler="local").rows
    {'apid81': 1}
    """
    given = [files] if isinstance(files, str | os.PathLike | bytes) else list(files)
    if not given:
        raise ValueError("the list of files is empty")
    if not all(isinstance(file, str | os.PathLike) for file in given):
        raise TypeError("workers read the files themselves, so give their paths")
    job, framing = (
        DecodeJob(plan, raw, fields, check, None),
        Framing(prefix, sync, frames, segments),
    )
    archive = Archive(given, job, framing, Path(output), format, strict, alarms)
    decoded = []
    with archive.staged():
        with working(scheduler, archive, device) as workers:
            for file in workers.map(Archive.decode_file, archive.file_starts()):
                decoded.append(file)
                if progress is not None:
                    progress(file.position + file.size)
        tables = archive.publish(decoded)
    report = archive.report(decoded)
    report._warn_or_raise(strict)
    return Dataset(
        folders={name: table.path for name, table in tables.items()},
        rows={name: table.rows for name, table in tables.items()},
        packets=sum(file.packets for file in decoded),
        report=report,
        alarms=dict(sum((file.alarms for file in decoded), Counter())),
    )
