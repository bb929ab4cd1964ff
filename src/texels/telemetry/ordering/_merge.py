"""Merging passes that overlap: one copy of each packet, in the order in which they were sent.

Packets carry no standard time, so the order comes from sequence counts, which wrap. The packets of
each counter are cut into *runs*, at the start of a file and wherever the count jumps back. A run
that shares a packet with an earlier one is placed by it. Any other goes to the nearest turn of the
count; if other packets are there already, the count has restarted, and the run goes after them.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cmp_to_key

import numpy as np

from texels.coding import crc_of_runs
from texels.runtime import CPU, to_host
from texels.telemetry.framing._index import Index
from texels.telemetry.framing._primary_header import COUNT_MODULUS, counter_of, group_rows

HALF_RANGE = COUNT_MODULUS // 2
NEARBY = 64  # a step back of up to this many is a late packet, and does not start a run
UNPLACED = np.iinfo(np.int64).min


def _nearest_step(difference: np.ndarray) -> np.ndarray:
    return np.asarray((difference + HALF_RANGE) % COUNT_MODULUS - HALF_RANGE)


def _content_numbers(index: Index) -> np.ndarray:
    """Number the packets so that those with the same header and 64 bits of CRC get the same number."""
    runs = to_host(index._data), index._starts, index.length
    high, low = (crc_of_runs(CPU, kind, *runs).astype(np.uint64) for kind in ("crc32", "crc32c"))
    by_crc = np.unique(high << 32 | low, return_inverse=True)[1]
    return np.unique(by_crc << 32 | index._header, return_inverse=True)[1]


def _placing_order(contents: np.ndarray, breaks: np.ndarray) -> Iterator[int]:
    """Yield each run in turn, but first any that is linked to an earlier one by shared packets."""
    order = np.argsort(contents, kind="stable")
    runs, count = np.searchsorted(breaks, order, "right"), len(breaks) + 1
    pairs = (runs[:-1] * count + runs[1:])[np.diff(contents[order]) == 0]
    linked: dict[int, list[int]] = defaultdict(list)
    for a, b in (divmod(pair, count) for pair in np.unique(pairs).tolist()):
        linked[a].append(b)
        linked[b].append(a)
    waiting, done = list(range(count))[::-1], set()
    while waiting:
        if (k := waiting.pop()) not in done:
            done.add(k)
            waiting += linked[k]
            yield k


def _unwrap(
    counts: np.ndarray, files: np.ndarray, contents: np.ndarray, placed: np.ndarray
) -> np.ndarray:
    """Return one counter's unwrapped counts. `placed` is filled in with that of each content."""
    steps = _nearest_step(np.diff(counts))
    unwrapped = np.cumsum(np.append(counts[0], steps))
    breaks = np.flatnonzero((steps < -NEARBY) | ((np.diff(files) != 0) & (steps != 1))) + 1
    if not len(breaks):
        return unwrapped
    runs, owns = np.split(unwrapped, breaks), np.split(contents, breaks)
    taken, shifts = set[int](), dict[int, int]()
    for k in _placing_order(contents, breaks):
        run, earlier, shift = runs[k], placed[owns[k]], shifts.get(k - 1, 0)
        if len(shared := np.flatnonzero(earlier != UNPLACED)):
            shift = earlier[shared[0]] - run[shared[0]]
        elif 2 * len(taken.intersection((run + shift).tolist())) > min(len(run), len(taken)):
            shift = ((max(taken) - run.min()) // COUNT_MODULUS + 1) * COUNT_MODULUS
        run += shift
        placed[owns[k]], shifts[k] = run, shift
        taken.update(run.tolist())
    return unwrapped


def _file_ranks(first_counts: np.ndarray) -> np.ndarray:
    """Rank the files by a vote of the counters, given each file's first count of each."""

    def compare(a: int, b: int) -> int:
        both = (first_counts[a] != UNPLACED) & (first_counts[b] != UNPLACED)
        return int(np.sign(first_counts[a, both] - first_counts[b, both]).sum())

    return np.argsort(sorted(range(len(first_counts)), key=cmp_to_key(compare)))


def merged(index: Index) -> Index:
    """Return an index of the same bytes without duplicates, with each counter in order."""
    if not len(index):
        return index
    counters, files, contents = counter_of(index._header), index.file, _content_numbers(index)
    unwrapped, placed = np.empty(len(index), np.int64), np.full(len(index), UNPLACED)
    groups = [own for _, own in group_rows(counters)]
    first_counts = np.full((files.max() + 1, len(groups)), UNPLACED)
    for k, own in enumerate(groups):
        counts = index.sequence[own].astype(np.int64)
        unwrapped[own] = _unwrap(counts, files[own], contents[own], placed)
        present, first = np.unique(files[own], return_index=True)
        first_counts[present, k] = unwrapped[own[first]]
    arrival = np.argsort(_file_ranks(first_counts)[files], kind="stable")
    by_content = np.lexsort((unwrapped[arrival], contents[arrival]))
    ordered = arrival[by_content]
    is_copy = (np.diff(contents[ordered]) == 0) & (np.diff(unwrapped[ordered]) == 0)
    rows = np.delete(arrival, by_content[1:][is_copy])
    # Each counter keeps its places in the stream, and its packets are sorted among them.
    rows[np.argsort(counters[rows], kind="stable")] = rows[
        np.lexsort((unwrapped[rows], counters[rows]))
    ]
    return index._take(rows)
