"""What can be done with no plan: a summary of each APID, and a file for each."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from texels.io import outputs_together
from texels.telemetry._sources import OverwriteGuard
from texels.telemetry.framing._index import Index, gather
from texels.telemetry.framing._primary_header import group_rows
from texels.telemetry.outputs._folder import new_folder
from texels.telemetry.outputs._staged import StagedFile


@dataclass
class ApidSummary:
    """The totals for one APID. `size` is in bytes, and `missing` counts the packets in gaps."""

    packets: int = 0
    size: int = 0
    min_length: int = 1 << 17
    max_length: int = 0
    gaps: int = 0
    missing: int = 0
    repeats: int = 0
    late: int = 0


def summarise_apids(batches: Iterable[Index]) -> dict[int, ApidSummary]:
    """Return the totals for each APID in the batches, in order of APID."""
    summaries: dict[int, ApidSummary] = defaultdict(ApidSummary)
    for batch in batches:
        for apid, rows in group_rows(batch.apid):
            summary, lengths = summaries[apid], batch.length[rows]
            summary.packets += len(rows)
            summary.size += int(lengths.sum(dtype=np.int64))
            summary.min_length = min(summary.min_length, int(lengths.min()))
            summary.max_length = max(summary.max_length, int(lengths.max()))
        for findings in batch.report._findings:
            if findings.kind not in ("gap", "repeat", "order"):
                continue
            for apid, rows in group_rows(findings.apid):
                if findings.kind == "gap":
                    summaries[apid].gaps += len(rows)
                    summaries[apid].missing += int(findings.value[rows].sum())
                elif findings.kind == "repeat":
                    summaries[apid].repeats += len(rows)
                else:
                    summaries[apid].late += len(rows)
    return dict(sorted(summaries.items()))


def split_by_apid(
    batches: Iterable[Index], folder: Path, apids: Iterable[int], inputs: Iterable[str | Path]
) -> dict[Path, int]:
    """Write the packets of each APID, or of those given, to apidN.bin, and return the counts."""
    wanted, guard = set(apids), OverwriteGuard(inputs)
    counts, files = defaultdict[int, int](int), dict[int, StagedFile]()
    with new_folder(folder), outputs_together():
        for batch in batches:
            for apid, rows in group_rows(batch.apid):
                if wanted and apid not in wanted:
                    continue
                if apid not in files:
                    files[apid] = StagedFile(guard.check(folder / f"apid{apid}.bin"))
                files[apid].append(
                    gather(batch._data, batch._starts[rows], batch.length[rows]).data
                )
                counts[apid] += len(rows)
    if counts and (absent := sorted(wanted - set(counts))):
        warnings.warn(f"there are no packets of APID {', '.join(map(str, absent))}", stacklevel=2)
    return {files[apid].target: count for apid, count in sorted(counts.items())}
