"""Pictures of a result."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from texels.io import PathLike, escape_mathtext, new_figure
from texels.orbits._coordinates import cylindrical, lengths
from texels.orbits._particles import Particles
from texels.orbits._run import FULL, LINE, Run, advance
from texels.orbits._start import begin
from texels.orbits.fields._geometry import grid_edge
from texels.orbits.fields._polygons import closed
from texels.runtime import CPU

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from texels.orbits._result import Result

COLOURS = {"co-passing": "C0", "counter-passing": "C2", "trapped": "C1", "lost": "C3"}
ORBITS_OF_A_CLASS = 2
MOST_DOTS = 5000
# Orbits that are traced again to be drawn: their points, and the most steps to spend on one.
POINTS, MOST_STEPS = 3000, 500_000


def overview(result: Result, path: PathLike | None) -> Figure:
    run = result._run
    with new_figure(path, (12, 6.5)) as figure:
        panels = figure.subplot_mosaic([["side", "above", "time"], ["side", "above", "wall"]])
        orbits = _orbits(result)
        _from_the_side(panels["side"], result, orbits)
        _from_above(panels["above"], run, orbits)
        _losses(panels["time"], panels["wall"], result)
        title = (
            f"{len(result):,} particles in {run.equilibrium._plasma.source}: {run.settings.method}"
        )
        figure.suptitle(escape_mathtext(f"{title}, collisionless, axisymmetric"))
    return figure


def _orbits(result: Result) -> list[tuple[str, np.ndarray]]:
    """A few of each class: from the saved trajectories, or traced again for a period or two."""
    found = []
    for name in COLOURS:
        for row in np.flatnonzero(result.orbit_class == name)[:ORBITS_OF_A_CLASS]:
            source, k = (result, row) if result._run.settings.interval else (_again(result, row), 0)
            points = source.trajectory.position[k]
            points = points[np.isfinite(points[:, 0])]
            found.append((name, np.vstack([points, source._final[0][k]])))
    return found


def _again(result: Result, row: int) -> Result:
    run, p = result._run, result._run.particles
    one = Particles(p.position[row], p.velocity[row], mass=p.mass[row], charge=p.charge[row])
    speed = 1.0 if run.settings.method == LINE else max(float(lengths(p.velocity[row])), 1.0)
    duration = float(np.fmin(run.time[row], 2 / result.poloidal_frequency[row]))
    duration = min(duration, 1000 * run.equilibrium._plasma.R[-1] / speed)
    if run.settings.method == FULL:
        duration = min(duration, MOST_STEPS * run.ledger.dt[row])
    settings = replace(run.settings, interval=duration / POINTS or 1.0, poincare=0)
    return type(result)(
        advance(begin(run.equilibrium, one, run.wall, settings), duration, CPU, None)
    )


def _outline(run: Run) -> np.ndarray:
    return closed(grid_edge(run.equilibrium._plasma) if run.wall is None else run.wall)


def _from_the_side(axes: Any, result: Result, orbits: list[tuple[str, np.ndarray]]) -> None:
    run, plasma = result._run, result._run.equilibrium._plasma
    normalised = (plasma.psi.T - plasma.psi_axis) / plasma.span
    levels = np.linspace(0.1, 1.3, 13) ** 2
    axes.contour(plasma.R, plasma.Z, normalised, levels, colors="0.82", linewidths=0.6)
    if plasma.boundary is not None:
        axes.plot(*closed(plasma.boundary).T, color="0.5", linewidth=1)
    axes.plot(*_outline(run).T, color="black", linewidth=1.5)
    for name in dict(orbits):
        axes.plot([], [], color=COLOURS[name], label=name)
    for name, points in orbits:
        axes.plot(*cylindrical(points)[::2], color=COLOURS[name], linewidth=0.6)
    if run.settings.poincare:
        R, Z, _ = (part.ravel()[: 20 * MOST_DOTS] for part in result.poincare)
        axes.plot(R, Z, ".", color="C4", markersize=1.5, label="phi = 0")
    hits = result._final[0][result._lost][:MOST_DOTS]
    axes.plot(*cylindrical(hits)[::2], ".", color=COLOURS["lost"], markersize=3)
    axes.set(xlabel="R (m)", ylabel="Z (m)", aspect="equal")
    if orbits:
        axes.figure.legend(loc="outside lower center", ncols=5, frameon=False)


def _from_above(axes: Any, run: Run, orbits: list[tuple[str, np.ndarray]]) -> None:
    angle, radii = np.linspace(0, 2 * np.pi, 200), _outline(run)[:, 0]
    for radius in radii.min(), radii.max():
        axes.plot(radius * np.cos(angle), radius * np.sin(angle), color="black", linewidth=1.5)
    for name, points in dict(orbits).items():
        axes.plot(points[:, 0], points[:, 1], color=COLOURS[name], linewidth=0.6)
    axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal", title="From above")


def _losses(against_time: Any, along_wall: Any, result: Result) -> None:
    run = result._run
    # Prompt losses come in the first orbit, so a logarithmic axis shows them best.
    times, fraction, error = result.losses(run.duration * np.logspace(-4, 0, 200))
    against_time.plot(times, 100 * fraction, color=COLOURS["lost"])
    band = 100 * np.maximum(fraction - error, 0), 100 * (fraction + error)
    against_time.fill_between(times, *band, color=COLOURS["lost"], alpha=0.25, linewidth=0)
    label = "length (m)" if run.settings.method == LINE else "time (s)"
    against_time.set(xlabel=label, ylabel="lost (%)", xscale="log" if run.duration else "linear")
    if run.wall is None:
        along_wall.set_axis_off()
        return
    load = result.wall_load()
    along_wall.fill_between(load.distance, load.energy, step="mid", color=COLOURS["lost"])
    start = f"({run.wall[0, 0]:.2f}, {run.wall[0, 1]:.2f})"
    along_wall.set(xlabel=f"distance along the wall from {start} (m)", ylabel="load (J/m²)")
