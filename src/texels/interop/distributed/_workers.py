"""`Workers`: running the pieces of one job on a Dask cluster."""

import itertools
import logging
import operator
import pickle
import signal
import threading
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from multiprocessing import resource_tracker
from typing import Any, TypeAlias, TypeVar

from texels.runtime import CPU, resolve, set_threads, thread_count, uninterrupted

T = TypeVar("T")
Scheduler: TypeAlias = Any
"""A Dask client or cluster, a scheduler's address, "local", or `None` for the current client."""

LOOPBACK = "127.0.0.1"
PARTS_A_THREAD = 4  # so that a slow worker, or a lost one, holds up little
JOBS_KEPT = 4  # by a worker, should their clients end without a word

# On a worker: what the pieces of each job share. Dask's own copies will not do, since it drops one
# whenever its worker is idle, and scattered data die with their worker.
_shared: dict[str, Any] = {}
_lock = threading.Lock()


def _fetch(job: str) -> Any:
    from distributed import get_client

    with _lock:
        if job not in _shared:
            for old in list(_shared)[: 1 - JOBS_KEPT]:
                del _shared[old]
            _shared[job] = pickle.loads(get_client().get_dataset(job))
        return _shared[job]


def _forget(job: str) -> None:
    with _lock:
        _shared.pop(job, None)


def _work(function: Callable[..., T], job: str, device: str | None, piece: bytes) -> T:
    from distributed import get_worker

    resources = get_worker().state.total_resources
    if (cores := int(resources.get("CORES", 0))) not in (0, thread_count()):
        set_threads(cores)
    if device is None:
        device = "cuda" if resources.get("GPU") else CPU
    return function(_fetch(job), resolve(device), pickle.loads(piece))


class Workers:
    """The scheduler holds `shared`, as bytes, and each worker asks for it once."""

    def __init__(self, client: Any, shared: object, device: str | None) -> None:
        self.client, self.device, self.job = client, device, f"texels-{uuid.uuid4().hex}"
        self.threads = max(sum(client.nthreads().values()), 1)
        self.numbers = itertools.count()
        self.pending: deque[Any] = deque()
        client.publish_dataset(pickle.dumps(shared), name=self.job)

    def parts(self, wanted: int | None, most: int) -> int:
        """How many pieces to cut a job into."""
        if wanted is not None and operator.index(wanted) < 1:
            raise ValueError(f"parts must be at least 1, not {wanted}")
        return max(min(wanted or PARTS_A_THREAD * self.threads, most), 1)

    def map(self, function: Callable[[Any, str, Any], T], pieces: Iterable[Any]) -> Iterator[T]:
        """`function(shared, device, piece)` for each piece, in order. One may be run twice."""
        for piece in pieces:
            number, call = (
                next(self.numbers),
                (function, self.job, self.device, pickle.dumps(piece)),
            )
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                future = self.client.submit(_work, *call, key=(self.job, number), priority=-number)
            self.pending.append(future)
            while self.pending and self.pending[0].done():
                yield self._next()
        while self.pending:
            yield self._next()

    def _next(self) -> Any:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        try:
            found = self.pending[0].result()
        except KilledWorker:
            raise RuntimeError(
                "one piece of the job ended every worker that tried it: they may lack memory"
            ) from None
        except CancelledError as error:
            raise RuntimeError(f"the cluster gave up the job: {error}") from None
        self.pending.popleft()
        return found

    def release(self) -> None:
        from distributed import fire_and_forget

        for future in self.pending:
            future.release()
        if self.client.status == "running":
            self.client.unpublish_dataset(self.job)
            for worker in self.client.nthreads():
                seat = {"workers": [worker], "allow_other_workers": True}
                fire_and_forget(self.client.submit(_forget, self.job, pure=False, **seat))


def local_cluster(workers: int) -> Any:
    """Processes that share this machine's cores, and listen only on its loopback address."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
        resources={"CORES": max(thread_count() // workers, 1)},
    )


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Keep Ctrl-C from the processes that start in the block. The terminal sends it to them all."""
    resource_tracker.ensure_running()  # Starting it later would unblock the signal.
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)


def _connect(scheduler: Scheduler, device: str | None, stack: ExitStack) -> Any:
    try:
        from distributed import Client, get_client
    except ImportError:
        raise ImportError("work on a cluster needs Dask: pip install 'texels[dask]'") from None

    if isinstance(scheduler, Client):
        return scheduler
    if scheduler is None:
        try:
            return get_client()
        except ValueError:
            raise ValueError(
                "there is no Dask client: make one, or give scheduler an address or 'local'"
            ) from None
    if is_local := scheduler == "local":
        on_cpu = resolve(device or CPU) == CPU
        with uninterrupted(), _ctrl_c_blocked():
            scheduler = stack.enter_context(local_cluster(thread_count() if on_cpu else 1))
    elif isinstance(scheduler, str) and not scheduler.rpartition(":")[2].isdigit():
        raise ValueError(
            f"the scheduler must be 'local' or an address such as tcp://HOST:8786, not {scheduler!r}"
        )
    try:
        with uninterrupted() if is_local else nullcontext():
            client = Client(scheduler, set_as_default=False)
            stack.callback(client.close)
    except OSError as error:
        raise ConnectionError(f"no Dask scheduler answers at {scheduler}: {error}") from None
    return client


@contextmanager
def working(scheduler: Scheduler, shared: object, device: str | None) -> Iterator[Workers]:
    """Workers that have `shared`. What is unfinished when the block ends is dropped."""
    stack = ExitStack()
    try:
        client = _connect(scheduler, device, stack)
        workers = Workers(client, shared, device)
        stack.callback(workers.release)
        yield workers
    finally:
        # A client that is left half closed prints a traceback when it is collected.
        with uninterrupted() if scheduler == "local" else nullcontext():
            stack.close()
