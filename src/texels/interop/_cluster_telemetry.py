"""`decode` on a cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from texels.interop._cluster import Scheduler, working
from texels.io import PathLike
from texels.runtime import one_of
from texels.telemetry import Plan, Report
from texels.telemetry._sources import parts_of, spared
from texels.telemetry.decoding._decode import plan_of
from texels.telemetry.definitions._plan import Fields
from texels.telemetry.outputs._archive import Archive, Part, staging_in
from texels.telemetry.outputs._folder import FORMATS


@dataclass(frozen=True)
class Dataset:
    """What `decode` wrote: each packet type's folder and rows, and the whole archive's report.

    `packets` counts all that were found, with those that fit no definition.
    """

    folders: dict[str, Path]
    rows: dict[str, int]
    packets: int
    report: Report


def decode(
    files: PathLike | Iterable[PathLike],
    plan: Plan | PathLike | None = None,
    *,
    output: PathLike,
    format: str = "parquet",
    raw: bool = False,
    fields: Fields = None,
    prefix: int = 0,
    sync: bytes | None = None,
    check: str | None = None,
    strict: bool = False,
    device: str | None = None,
    scheduler: Scheduler = None,
    progress: Callable[[int], object] | None = None,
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

    >>> import pathlib, tempfile, texels as tx
    >>> folder = pathlib.Path(tempfile.mkdtemp())
    >>> _ = (folder / "pass.bin").write_bytes(bytes.fromhex("0051c00000002a"))
    >>> tx.cluster.decode(folder / "pass.bin", output=folder, scheduler="local").rows
    {'apid81': 1}
    """
    given = parts_of(files if isinstance(files, str | os.PathLike | bytes) else list(files))
    if not all(isinstance(file, str | os.PathLike) for file in given):
        raise TypeError("workers read the files themselves, so give their paths")
    paths, output = [Path(file).absolute() for file in given], Path(output)
    spared(output / "report.csv", paths)
    chosen, form = plan_of(plan), one_of("format", format, FORMATS)
    fields = list(fields) if isinstance(fields, Iterator) else fields
    options = chosen, form, raw, fields, prefix, sync, check, strict
    parts: list[Part] = []
    with staging_in(output) as staging:
        archive = Archive(list(map(str, given)), paths, staging, *options)
        archive.check_options()
        with working(scheduler, archive, device) as workers:
            for part in workers.map(Archive.decode, archive.bookmarks()):
                parts.append(part)
                if progress is not None:
                    progress(part.base + part.size)
        folders = archive.publish(parts, output)
    rows = {name: sum(p.tables[name][1] for p in parts if name in p.tables) for name in folders}
    report = archive.report(parts)
    report._announce(strict)
    return Dataset(folders, rows, sum(part.packets for part in parts), report)
