"""One pool of threads, which runs kernels in chunks."""

import operator
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

# Waking another thread takes about 60 µs, so shorter work is quicker alone.
WORTH_SHARING = 250e-6
# Chunks grow to about this many seconds: short for Ctrl-C, long beside the 2 µs between them.
CHUNK_SECONDS = 0.02
# Later items may cost more than those timed so far, so a chunk stops growing at this many grains.
MOST_GRAINS = 1024

_threads: int | None = None
_executor: ThreadPoolExecutor | None = None
_lock = threading.Lock()


class _Thread(threading.local):
    is_sharing = False  # It has a chunk of a job on which the other threads are at work too.


_thread = _Thread()


def thread_count() -> int:
    if _threads is not None:
        return _threads
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def set_threads(n: int | None) -> None:
    """Run CPU kernels on at most `n` threads; `None` restores one for each usable core.

    >>> import texels as tx
    >>> tx.set_threads(1)
    >>> tx.set_threads(None)
    """
    global _threads, _executor
    if n is not None and operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {n}")
    with _lock:
        _threads, _executor = None if n is None else int(n), None


def _helpers() -> ThreadPoolExecutor:
    global _executor
    with _lock:
        if _executor is None:
            _executor = ThreadPoolExecutor(max(thread_count() - 1, 1), "texels")
        return _executor


def _forget_threads() -> None:
    global _executor, _lock
    _executor, _lock = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


Work = Callable[[int, int], object]
"""`work(start, stop)` does those items. If it stops early, it gives the first that it has not done."""


class _Job:
    """Hands out `range(items)` in chunks, which are multiples of `grain` and shrink at the end."""

    def __init__(self, work: Work, items: int, grain: int) -> None:
        self.work, self.items, self.grain = work, items, grain
        self.taken, self.chunk, self.threads = 0, grain, 1
        # Work with a grain of one item watches the clock itself, and stops early.
        self.largest = items if grain == 1 else MOST_GRAINS * grain
        self.unfinished: list[tuple[int, int]] = []
        self.is_abandoned, self.lock = False, threading.Lock()

    def run_chunk(self) -> float | None:
        """Do the next chunk, if any, and give the seconds that an item took."""
        with self.lock:
            start, end = self.unfinished.pop() if self.unfinished else (self.taken, self.items)
            if start == end or self.is_abandoned:
                return None
            fair = (end - start) // (2 * self.threads - 1)
            size = -(-max(min(self.chunk, fair), 1) // self.grain) * self.grain
            stop = min(start + size, end)
            if start == self.taken:
                self.taken = stop
            elif stop < end:
                self.unfinished.append((stop, end))
        began = time.perf_counter()
        reached = self.work(start, stop)
        if type(reached) is int and reached < stop:
            with self.lock:
                self.unfinished.append((reached, stop))
            stop = reached
        each = max(time.perf_counter() - began, 1e-9) / (stop - start)
        self.chunk = min(8 * size, int(CHUNK_SECONDS / each), self.largest)
        return each

    @property
    def remaining(self) -> int:
        return self.items - self.taken + sum(end - start for start, end in list(self.unfinished))

    def run_all(self) -> None:
        try:
            _thread.is_sharing = True
            while self.run_chunk() is not None:
                pass
        except BaseException:
            self.is_abandoned = True
            raise
        finally:
            _thread.is_sharing = False


def run_chunks(work: Work, items: int, grain: int, serial: bool = False) -> None:
    """Call `work(start, stop)` over `range(items)`, on several threads if that is quicker.

    Work within a shared job stays on its thread. On an error or Ctrl-C, this raises only when no
    thread is still at work.
    """
    if items <= grain:
        work(0, items)
        return
    job, threads = _Job(work, items, grain), 1 if serial or _thread.is_sharing else thread_count()
    while (each := job.run_chunk()) is not None:
        if threads > 1 and each * job.remaining > WORTH_SHARING:
            break
    else:
        return
    job.threads, helpers = threads, []
    try:
        for _ in range(min(threads - 1, job.remaining // grain)):
            helpers.append(_helpers().submit(job.run_all))
        job.run_all()
        wait([helper for helper in helpers if not helper.cancel()])
    finally:
        job.is_abandoned = True
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the block ends, so that it leaves a whole state."""
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    held: list[tuple[int, Any]] = []
    signal.signal(signal.SIGINT, lambda *received: held.append(received))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if held:
        usual(*held[0])
