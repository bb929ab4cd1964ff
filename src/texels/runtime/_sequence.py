"""`LaunchSequence`: a fixed run of launches on fixed memory, recorded once and replayed."""

from collections.abc import Callable
from typing import Any

from texels.runtime import _cuda
from texels.runtime._devices import CPU
from texels.runtime._launches import Launch, recorder, recording
from texels.runtime._timing import phase


class LaunchSequence:
    """The launches that `steps()` makes. Making the sequence runs them once.

    A replay gives every kernel the arguments that it had then, and runs none of the Python. So a
    number that changes between replays must be read from an array, and work that is no kernel must
    go through `in_sequence`. On the GPU a replay is one CUDA graph. Use it inside a `Call`.
    """

    def __init__(self, device: str, steps: Callable[[], object]) -> None:
        with recording() as record:
            steps()
        if others := {launch.device for launch in record.launches} - {device}:
            raise ValueError(f"a sequence on {device} cannot hold a launch on {others.pop()}")
        self._device, self._launches = device, record.launches
        self._graph: Any = None

    def __len__(self) -> int:
        return len(self._launches)

    def replay(self) -> None:
        if recorder.recording is not None:
            recorder.recording.launches += self._launches
        if self._device == CPU:
            with phase("compute"):
                self._launch_all()
        elif self._launches:
            if self._graph is None:
                self._graph = _cuda.capture(self._launch_all)
            with phase("compute", _cuda.wait):
                self._graph.launch()

    def _launch_all(self) -> None:
        for launch in self._launches:
            launch.launcher(launch.words)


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
