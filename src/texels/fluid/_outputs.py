"""Running a flow while writing it to files."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from texels.fluid._pictures import choose_quantity, cross_section, write_animation, write_plot
from texels.fluid._setup import AXES
from texels.fluid._solver import Solver
from texels.io import FormatError, check_writable, outputs_together, read_table, save_table
from texels.runtime import one_of, uninterrupted

FRAME = "{frame}"


def _suffix(path: Path) -> str:
    return path.suffix.lower()


def _load_names(flow: Solver) -> list[str]:
    """Name the time, and then each obstacle's components of force and of torque."""
    count, ndim = flow.obstacle_forces.shape
    parts = [f"force_{x}" for x in AXES[:ndim]] + [f"torque_{x}" for x in AXES[2 * (3 - ndim) :]]
    return ["time", *(f"{part}_{k}" for k in range(count) for part in parts)]


def _frame_path(path: Path, frame: int = 1) -> Path:
    return path.with_name(path.name.replace(FRAME, f"{frame:04}"))


def _earlier_loads(path: Path, flow: Solver) -> list[np.ndarray]:
    """Give the rows of an old table of loads up to the time from which a flow is resumed."""
    if not flow.steps or not path.is_file():
        return []
    with suppress(FormatError):
        values, names, _ = read_table(path)
        if list(names or ()) == _load_names(flow):
            return list(values[values[:, 0] <= flow.time])
    warnings.warn(
        f"{path} is not a table of this flow's forces, and will be replaced", stacklevel=3
    )
    return []


class FlowOutputs:
    """The files that a run is to write, which are checked before any work is done.

    A GIF holds the flow at even intervals of time. So does a series, which is a name with "{frame}"
    in it. A CSV holds the loads on the obstacles at every step. Any other file holds the flow at the
    end. The files of one frame are replaced together, and so are those that are written at the end.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        for path in paths:
            one_of(f"the suffix of {path}", _suffix(path), (".nc", ".vtk", ".png", ".gif", ".csv"))
            if FRAME in path.name and _suffix(path) == ".csv":
                raise ValueError(f"{path}: a CSV holds every step, so its name takes no {FRAME}")
            if FRAME in path.name and _suffix(path) == ".gif":
                raise ValueError(f"{path}: a GIF holds every frame, so its name takes no {FRAME}")
            check_writable(path)
        self._series = [path for path in paths if FRAME in path.name]
        self._animations = [path for path in paths if _suffix(path) == ".gif"]
        self._final = [path for path in paths if path not in self._series]
        self._tables = [path for path in paths if _suffix(path) == ".csv"]
        self.has_frames = bool(self._animations or self._series)
        self.has_pictures = any(_suffix(path) in (".png", ".gif") for path in paths)

    def run(
        self,
        flow: Solver,
        until: float,
        frames: int,
        show: str | None,
        each_step: Callable[[Solver], object] | None = None,
    ) -> None:
        """Run a flow to the time `until`, and write the files, even after Ctrl-C.

        If the run fails part way, a CSV is written with the steps so far.
        `show` is the quantity that pictures draw.
        """
        quantity, sections = choose_quantity(flow, show), list[np.ndarray]()
        loads = list[np.ndarray]()
        if self._tables and not len(flow.obstacle_forces):
            raise ValueError(
                f"{self._tables[0]} would hold forces on obstacles, but there are none"
            )

        earlier = {path: _earlier_loads(path, flow) for path in self._tables}
        if flow.steps and (old := [p for p in map(_frame_path, self._series) if p.exists()]):
            message = (
                f"frames are numbered from 1 again, so {old[0]} and those after it are replaced"
            )
            warnings.warn(message, stacklevel=2)

        def after_step(flow: Solver) -> None:
            if self._tables:
                each = np.column_stack([flow.obstacle_forces, flow.obstacle_torques])
                loads.append(np.append(flow.time, each))
            if each_step is not None:
                each_step(flow)

        def write(path: Path) -> None:
            if _suffix(path) == ".gif":
                write_animation(flow, quantity, sections or [cross_section(flow, quantity)], path)
            elif _suffix(path) == ".png":
                write_plot(flow, quantity, path)
            elif _suffix(path) == ".csv":
                names = _load_names(flow)
                save_table(
                    path, names, list(np.reshape([*earlier[path], *loads], (-1, len(names))).T)
                )
            else:
                flow.save(path)

        def write_together(paths: Sequence[Path]) -> None:
            with uninterrupted(), outputs_together():
                for path in paths:
                    write(path)

        times = np.linspace(flow.time, until, frames + 1)[1:] if self.has_frames else [until]
        try:
            for frame, time in enumerate(times, 1):
                flow.run(float(time), after_step)
                if self._animations:
                    sections.append(cross_section(flow, quantity))
                write_together([_frame_path(path, frame) for path in self._series])
        except KeyboardInterrupt:
            write_together(self._final)
            raise
        except Exception:
            if loads:
                write_together(self._tables)
                names = " and ".join(map(str, self._tables))
                warnings.warn(
                    f"wrote the forces up to t = {loads[-1][0]:g} to {names}", stacklevel=2
                )
            raise
        write_together(self._final)
