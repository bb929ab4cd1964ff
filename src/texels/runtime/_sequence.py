"""`LaunchSequence`: a fixed run of launches on fixed memory, recorded once and replayed."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from texels.runtime import _cuda
from texels.runtime._devices import CPU
from texels.runtime._launches import Launch, recorder, recording
from texels.runtime._timing import phase


class LaunchSequence:
    """The launches that `steps()` makes. Making the sequence runs them once.

    A replay gives every kernel the arguments that it had then, and runs none of the Python. So a
    number that changes between replays must be read from an array, and work that is no kernel must
    go through `in_sequence` or `on_host`. On the GPU a replay is one CUDA graph, or one for each
    run of launches between the steps `on_host`. Use it inside a `Call`.
    """

    def __init__(self, device: str, steps: Callable[[], object]) -> None:
        with recording() as record:
            steps()
        if others := {launch.device for launch in record.launches} - {device}:
            raise ValueError(f"a sequence on {device} cannot hold a launch on {others.pop()}")
        self._device, self._launches = device, record.launches
        self._parts: list[Callable[[], object]] | None = None

    def __len__(self) -> int:
        return len(self._launches)

    def replay(self) -> None:
        if recorder.recording is not None:
            recorder.recording.launches += self._launches
        if self._device == CPU:
            with phase("compute"):
                _launch_all(self._launches)
        elif self._launches:
            if self._parts is None:
                self._parts = self._capture()
            with phase("compute", _cuda.wait):
                for part in self._parts:
                    part()

    def _capture(self) -> list[Callable[[], object]]:
        parts = []
        runs = itertools.groupby(self._launches, lambda each: type(each.launcher) is _HostStep)
        for is_on_host, launches in runs:
            queue = partial(_launch_all, list(launches))
            parts.append(queue if is_on_host else _cuda.capture(queue).launch)
        return parts


def _launch_all(launches: Sequence[Launch]) -> None:
    for launch in launches:
        launch.launcher(launch.words)


class _HostStep(NamedTuple):
    """A launcher that calls Python, and keeps what that launches out of any recording."""

    step: Callable[[], object]

    def __call__(self, _: bytes) -> None:
        outer, recorder.recording = recorder.recording, None
        try:
            self.step()
        finally:
            recorder.recording = outer


def on_host(device: str, step: Callable[[], object]) -> None:
    """Run Python that a sequence calls again at each replay, outside its graphs.

    It may read results back, allocate, and launch other kernels each time.
    """
    launcher: Any = _HostStep(step)
    launcher(b"")
    if (record := recorder.recording) is not None:
        record.launches.append(Launch(device, launcher, b"", (), None))
        record.is_complete = False


def in_sequence(device: str, step: Callable[[], object]) -> None:
    """Run work that is no kernel of ours, such as a copy or an FFT, so that a sequence repeats it.

    On the GPU it must only queue work on the current stream, and must allocate nothing.
    """

    def launcher(_: bytes) -> None:
        step()

    step()
    if (record := recorder.recording) is not None:
        record.launches.append(Launch(device, launcher, b"", (), None))
        record.is_complete = False
