"""Running a scene into files."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from texels.fluid import _pictures
from texels.fluid._solver import Solver
from texels.io import check_writable
from texels.runtime import one_of, uninterrupted

FRAME = "{frame}"


def check_outputs(outputs: Sequence[Path]) -> None:
    for path in outputs:
        one_of(f"the suffix of {path}", path.suffix.lower(), (".nc", ".vtk", ".png", ".gif"))
        if FRAME in path.name and path.suffix.lower() == ".gif":
            raise ValueError(f"{path}: a GIF holds every frame, so its name takes no {FRAME}")
        check_writable(path)


def record(
    flow: Solver,
    until: float,
    outputs: Sequence[Path],
    frames: int,
    show: str,
    each_step: Callable[[Solver], object] | None = None,
) -> None:
    """Run to `until`, and write the outputs, also after Ctrl-C.

    A GIF, and any name that holds "{frame}", takes the flow at `frames` even intervals.
    """
    movies = [path for path in outputs if path.suffix.lower() == ".gif"]
    series = [path for path in outputs if FRAME in path.name]
    sections: list[np.ndarray] = []

    def write(path: Path) -> None:
        if path.suffix.lower() == ".png":
            _pictures.plot(flow, show, path)
        else:
            flow.save(path)

    @uninterrupted()
    def finish() -> None:
        for path in sorted(outputs, key=lambda path: path.suffix.lower() != ".nc"):
            if path in movies:
                _pictures.animate(flow, show, sections or [_pictures.section(flow, show)], path)
            elif path not in series:
                write(path)

    try:
        times = np.linspace(flow.time, until, frames + 1)[1:] if movies or series else [until]
        for frame, time in enumerate(times, 1):
            flow.run(float(time), each_step)
            if movies:
                sections.append(_pictures.section(flow, show))
            for path in series:
                write(path.with_name(path.name.replace(FRAME, f"{frame:04}")))
    except KeyboardInterrupt:
        finish()
        raise
    finish()
