"""Whole files with no plan: a summary by APID, and a file for each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from texels.bits import read_runs
from texels.io import atomic_output
from texels.runtime import CPU
from texels.telemetry._sources import spared
from texels.telemetry.definitions._model import BYTE
from texels.telemetry.framing._index import Index


@dataclass
class Tally:
    packets: int = 0
    size: int = 0
    shortest: int = 1 << 17
    longest: int = 0
    gaps: int = 0
    missing: int = 0
    repeats: int = 0


def _by_apid(apids: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    counts = np.bincount(apids)
    present = np.flatnonzero(counts)
    groups = np.split(np.argsort(apids, kind="stable"), np.cumsum(counts[present])[:-1])
    return zip(present.tolist(), groups, strict=False)


def survey(batches: Iterable[Index]) -> dict[int, Tally]:
    tallies: dict[int, Tally] = defaultdict(Tally)
    for batch in batches:
        for apid, rows in _by_apid(batch.apid):
            tally, lengths = tallies[apid], batch.length[rows]
            tally.packets += len(rows)
            tally.size += int(lengths.sum(dtype=np.int64))
            tally.shortest = min(tally.shortest, int(lengths.min()))
            tally.longest = max(tally.longest, int(lengths.max()))
        for part in batch.report._parts:
            for apid, rows in _by_apid(part.apid) if part.kind in ("gap", "repeat") else ():
                if part.kind == "gap":
                    tallies[apid].gaps += len(rows)
                    tallies[apid].missing += int(part.value[rows].sum())
                else:
                    tallies[apid].repeats += len(rows)
    return dict(sorted(tallies.items()))


def split(
    batches: Iterable[Index], folder: Path, apids: Iterable[int], inputs: list[Path]
) -> dict[Path, int]:
    """Write the packets of each APID, or of those given, to apidN.bin, and count them."""
    folder.mkdir(parents=True, exist_ok=True)
    wanted, counts, unfinished = set(apids), defaultdict[int, int](int), {}
    with ExitStack() as files:
        for batch in batches:
            for apid, rows in _by_apid(batch.apid):
                if wanted and apid not in wanted:
                    continue
                if apid not in unfinished:
                    target = spared(folder / f"apid{apid}.bin", inputs)
                    unfinished[apid] = files.enter_context(atomic_output(target))
                _, packets = read_runs(
                    CPU, batch._data, 8 * batch._at[rows], batch.length[rows], BYTE
                )
                with unfinished[apid].open("ab") as file:
                    file.write(packets)
                counts[apid] += len(rows)
    return {folder / f"apid{apid}.bin": count for apid, count in sorted(counts.items())}
