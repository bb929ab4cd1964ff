"""`Unsteady`: what depends on time in a flow, and the steps that are short enough to follow it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from texels.fluid._grid import Grid, GridField
from texels.fluid._setup import Setup, insulated_scalars, without_repeats
from texels.fluid.bodies._body import Pose, SampledBody
from texels.fluid.bodies._geometry import Geometry
from texels.fluid.bodies._obstacles import InflowBalance
from texels.fluid.operators._ghosts import GhostRules
from texels.runtime import on_host

# Whatever `cfl` allows, a body moves at most this many cells in a step.
MAX_BODY_CELLS = 2.0
# One that insulates moves less, so that each cell it uncovers has a neighbour on the same side of it.
MAX_INSULATING_BODY_CELLS = 1.0
# A function of time is also sampled at this fraction of a step, which no period divides evenly.
PROBE = 0.381966
# There it may leave the straight line by this fraction of its range. A sine gets 40 to 70 steps.
MAX_BEND = 0.001
# That rule shortens a step by at most this factor, so that a jump in the function can be passed.
MAX_SHORTENING = 1000.0
# A body that needs a step under this fraction of the time so far is taken to have jumped.
MIN_RELATIVE_STEP = 1e-8
# A body's velocity is a difference over this fraction of the step.
DIFFERENCE_FRACTION = 1 / 32


class Signal(NamedTuple):
    """A function of time, as the choice of a step sees it."""

    name: str
    at: Callable[[float], np.ndarray]  # Each row of its result has a range of its own.
    excess: Callable[[np.ndarray, np.ndarray, float, float], float]
    """From two values, the time between them and `cfl`, gives the factor by which that is too long."""


class Boundaries(NamedTuple):
    """The bodies and the unsteady sides at one time."""

    poses: list[Pose]
    side_velocities: dict[tuple[int, int], np.ndarray]


def _body_signal(body: SampledBody, grid: Grid, setup: Setup) -> Signal:
    cells = MAX_INSULATING_BODY_CELLS if insulated_scalars(body, setup.scalars) else MAX_BODY_CELLS

    def excess(start: np.ndarray, end: np.ndarray, dt: float, cfl: float) -> float:
        return body.travel(body.change(start[:, 0], end[:, 0])) / (
            min(grid.spacing) * min(cfl, cells)
        )

    return Signal(body.name, lambda t: body.coordinates(t)[:, None], excess)


def _side_signal(name: str, velocity: Callable[[float], np.ndarray], grid: Grid) -> Signal:
    def excess(start: np.ndarray, end: np.ndarray, dt: float, cfl: float) -> float:
        return dt * float((np.abs(end).reshape(-1, grid.ndim) / grid.spacing).sum(1).max()) / cfl

    return Signal(name, lambda t: velocity(t).reshape(1, -1), excess)


def _force_signal(force: Callable[[float], np.ndarray], grid: Grid) -> Signal:
    def excess(start: np.ndarray, end: np.ndarray, dt: float, cfl: float) -> float:
        return dt * math.sqrt(float(np.abs(end).max()) / (min(grid.spacing) * cfl))

    return Signal("force", lambda t: without_repeats(force(t))[None], excess)


def _row_maxima(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(values).reshape(len(values), -1).max(1), float)


class Unsteady:
    """The moving bodies, the unsteady sides and the unsteady force of one flow.

    `variations` has, for each of these, how far it has been seen to move from its first value.
    """

    def __init__(
        self,
        grid: Grid,
        setup: Setup,
        geometry: Geometry | None,
        velocity_ghosts: GhostRules,
        balance: InflowBalance,
    ) -> None:
        self._grid, self._setup, self._geometry, self._ghosts = (
            grid,
            setup,
            geometry,
            velocity_ghosts,
        )
        self._balance = balance
        self._moving = [body for body in setup.bodies.values() if body.moves]
        self._signals = [_body_signal(body, grid, setup) for body in self._moving] + [
            _side_signal(f"side {axis} {end}", velocity, grid)
            for (axis, end), velocity in setup.unsteady_sides.items()
        ]
        self.has_boundaries = bool(self._signals)
        self.force: Callable[[float], np.ndarray] | None = None
        self.variations: dict[str, list[float]] = {}
        self._first_values: dict[str, np.ndarray] = {}
        self._stages: list[Boundaries] = []
        self._starting_velocities: dict[tuple[int, int], np.ndarray] = {}
        self.interval = self._first_interval()

    def set_force(self, force: Callable[[float], np.ndarray] | None) -> None:
        """Replace the unsteady force, or with `None`, remove it."""
        self._signals = [signal for signal in self._signals if signal.name != "force"]
        self._signals += [_force_signal(force, self._grid)] if force else []
        self.force = force
        self.variations.pop("force", None)
        self._first_values.pop("force", None)

    def _first_interval(self) -> float:
        """Give a difference forwards from t = 0 over which no body moves by much of a cell."""
        interval = 1e-4
        for body in self._moving:
            start, limit = body.coordinates(0.0), 0.01 * min(self._grid.spacing)
            while (
                interval > 1e-30
                and body.travel(body.change(start, body.coordinates(interval))) > limit
            ):
                interval /= 10
        return -interval

    def shorten(self, t: float, dt: float, cfl: float, follow_bends: bool) -> float:
        """Give a step of at most `dt` in which no body or side crosses more than `cfl` cells.

        With `follow_bends`, every function of time is also nearly straight over it.
        """
        if not self._signals:
            return dt
        longest = dt if math.isfinite(dt) else max(t, 1.0)
        step, starts = longest, [signal.at(t) for signal in self._signals]
        ranges = [np.array(self.variations.get(signal.name, 0.0)) for signal in self._signals]
        shortest = None
        while step == longest or step > MIN_RELATIVE_STEP * t:
            excess, is_bent, reached = 0.0, False, []
            for k, (signal, start) in enumerate(zip(self._signals, starts, strict=True)):
                within, end = signal.at(t + PROBE * step), signal.at(t + step)
                for value, fraction in (within, PROBE), (end, 1.0):
                    excess = max(excess, signal.excess(start, value, fraction * step, cfl))
                if signal.name not in self._first_values:
                    self._first_values[signal.name] = signal.at(0.0)
                first = self._first_values[signal.name]
                reached.append(_row_maxima(end - first))
                ranges[k] = np.maximum(
                    ranges[k], np.maximum(reached[k], _row_maxima(within - first))
                )
                bend = _row_maxima(within - start - PROBE * (end - start))
                is_bent |= bool((bend > MAX_BEND * ranges[k] + 1e-6 * _row_maxima(start)).any())
            if excess > 1 + 1e-9:
                step /= min(max(excess, 1.01), 4.0)
                continue
            shortest = shortest or max(step / MAX_SHORTENING, 2 * MIN_RELATIVE_STEP * t)
            if not (follow_bends and is_bent and step > shortest):
                for signal, variation in zip(self._signals, reached, strict=True):
                    seen = self.variations.get(signal.name, 0.0)
                    self.variations[signal.name] = np.maximum(seen, variation).tolist()
                return dt if math.isinf(dt) and not any(map(np.any, ranges)) else step
            step /= 1.5
        raise ValueError(f"a body jumps at t = {t:g}: its position and angle must be continuous")

    def _at(self, t: float, interval: float) -> Boundaries:
        poses = [] if self._geometry is None else self._geometry.poses_at(t, interval)
        return Boundaries(poses, {key: at(t) for key, at in self._setup.unsteady_sides.items()})

    def place(self, t: float) -> None:
        """Put every body and unsteady side as it is at a time."""
        boundaries = self._at(t, self.interval)
        self._ghosts.set_side_velocities(boundaries.side_velocities)
        if self._geometry is not None and boundaries.poses:
            self._geometry.set_poses(boundaries.poses)
            self._geometry.update()

    def prepare(self, start: float, times: list[float], dt: float) -> None:
        """Evaluate the users' functions for each stage of a step, before the flow is changed."""
        self._stages = [self._at(t, DIFFERENCE_FRACTION * dt) for t in times]
        if self._setup.unsteady_sides:
            for t, stage in zip(times, self._stages, strict=True):
                self._balance.check(stage.side_velocities, t)
        self._starting_velocities = {
            key: at(start) for key, at in self._setup.unsteady_sides.items()
        }
        self.interval = DIFFERENCE_FRACTION * dt

    def _upload_mean_shear(self, stage: int) -> None:
        """Let each unsteady side slide at its mean speed over a stage, for implicit viscosity."""
        before = self._stages[stage - 1].side_velocities if stage else self._starting_velocities
        means = {}
        for (axis, end), after in self._stages[stage].side_velocities.items():
            means[axis, end] = (before[axis, end] + after) / 2
            means[axis, end][..., axis] = before[axis, end][..., axis]
        self._ghosts.set_side_velocities(means)

    def move_boundaries(self, stage: int, diffusing: GridField | None) -> None:
        """Launch what puts the boundaries as they were prepared for a stage. It can be recorded.

        `diffusing` is the velocity from which the stage starts, if its viscosity is implicit.
        """
        if diffusing is not None and self._setup.unsteady_sides:
            on_host(self._grid.device, lambda: self._upload_mean_shear(stage))
            self._ghosts.fill(diffusing)
        geometry = self._geometry if self._moving else None

        def upload() -> None:
            self._ghosts.set_side_velocities(self._stages[stage].side_velocities)
            if geometry is not None:
                geometry.set_poses(self._stages[stage].poses)

        if self.has_boundaries:
            on_host(self._grid.device, upload)
        if geometry is not None:
            geometry.update()
