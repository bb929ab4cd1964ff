"""The picture of a run: sample orbits from the side and from above, and the losses."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from texels.io import PathLike, escape_mathtext, new_figure
from texels.orbits._coordinates import cylindrical
from texels.orbits._particles import Particles
from texels.orbits._run import advance, start_run
from texels.orbits._state import OrbitRun
from texels.orbits.diagnostics._derived import Diagnostics
from texels.orbits.fields._polygons import closed
from texels.runtime import CPU

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = {"co-passing": "C0", "counter-passing": "C2", "trapped": "C1", "lost": "C3"}
ORBITS_OF_A_CLASS = 2
MAX_IMPACTS, MAX_POINCARE_POINTS = 5000, 100_000
# An orbit that is traced again to be drawn has this many points, on a path that is at most this
# many times the grid's outer radius.
RETRACED_POINTS, MAX_RETRACED_RADII = 3000, 1000


class _Orbit(NamedTuple):
    orbit_class: str
    position: np.ndarray


def plot_overview(diagnostics: Diagnostics, path: PathLike | None) -> Figure:
    """Draw the four panels, and save them if a path is given."""
    run = diagnostics.run
    with new_figure(path, (12, 6.5)) as figure:
        panels = figure.subplot_mosaic([["side", "above", "time"], ["side", "above", "wall"]])
        orbits = _sample_orbits(diagnostics)
        _plot_poloidal_plane(panels["side"], diagnostics, orbits)
        _plot_top_view(panels["above"], run, orbits)
        _plot_losses(panels["time"], diagnostics)
        _plot_wall_load(panels["wall"], diagnostics)
        title = f"{len(run.particles):,} particles in {run.equilibrium._data.source}"
        figure.suptitle(
            escape_mathtext(f"{title}: {run.settings.method}, collisionless, axisymmetric")
        )
    return figure


def _sample_orbits(diagnostics: Diagnostics) -> list[_Orbit]:
    """Take a few orbits of each class from the saved trajectories, or else trace them again."""
    orbits, saved = [], diagnostics.run.settings.interval is not None
    for name in COLOURS:
        for particle in np.flatnonzero(diagnostics.orbit_class == name)[:ORBITS_OF_A_CLASS]:
            source, row = (diagnostics, particle) if saved else (_retrace(diagnostics, particle), 0)
            points = source.trajectory.position[row]
            points = points[np.isfinite(points[:, 0])]
            orbits.append(_Orbit(name, np.vstack([points, source.final_position[row]])))
    return orbits


def _retrace(diagnostics: Diagnostics, particle: int) -> Diagnostics:
    """Trace one particle again for up to two poloidal periods, saving its trajectory."""
    run, given = diagnostics.run, diagnostics.run.particles
    alone = Particles(
        given.position[particle],
        given.velocity[particle],
        mass=given.mass[particle],
        charge=given.charge[particle],
    )
    two_periods = np.fmin(diagnostics.time[particle], 2 / diagnostics.poloidal_frequency[particle])
    length = MAX_RETRACED_RADII * run.equilibrium._data.R[-1]
    duration = min(float(two_periods), diagnostics.pusher.preview_duration(run, particle, length))
    settings = replace(run.settings, interval=duration / RETRACED_POINTS or 1.0, poincare=0)
    start = start_run(run.equilibrium, alone, run.wall, settings)
    return Diagnostics(advance(start, duration, CPU, None))


def _outline(run: OrbitRun) -> np.ndarray:
    return closed(run.equilibrium._data.grid_edge if run.wall is None else run.wall)


def _plot_poloidal_plane(axes: Any, diagnostics: Diagnostics, orbits: list[_Orbit]) -> None:
    run, data = diagnostics.run, diagnostics.run.equilibrium._data
    levels = np.linspace(0.1, 1.3, 13) ** 2
    axes.contour(data.R, data.Z, data.normalised(data.psi.T), levels, colors="0.82", linewidths=0.6)
    if data.boundary is not None:
        axes.plot(*closed(data.boundary).T, color="0.5", linewidth=1)
    axes.plot(*_outline(run).T, color="black", linewidth=1.5)
    for name in dict(orbits):
        axes.plot([], [], color=COLOURS[name], label=name)
    for name, position in orbits:
        R, _, Z = cylindrical(position)
        axes.plot(R, Z, color=COLOURS[name], linewidth=0.6)
    if run.settings.poincare:
        R, Z, _ = (member.ravel()[:MAX_POINCARE_POINTS] for member in diagnostics.poincare)
        axes.plot(R, Z, ".", color="C4", markersize=1.5, label="phi = 0")
    R, _, Z = cylindrical(diagnostics.final_position[diagnostics.is_lost][:MAX_IMPACTS])
    axes.plot(R, Z, ".", color=COLOURS["lost"], markersize=3)
    axes.set(xlabel="R (m)", ylabel="Z (m)", aspect="equal")
    if orbits:
        axes.figure.legend(loc="outside lower center", ncols=5, frameon=False)


def _plot_top_view(axes: Any, run: OrbitRun, orbits: list[_Orbit]) -> None:
    angle, radii = np.linspace(0, 2 * np.pi, 200), _outline(run)[:, 0]
    for radius in radii.min(), radii.max():
        axes.plot(radius * np.cos(angle), radius * np.sin(angle), color="black", linewidth=1.5)
    for name, position in dict(orbits).items():
        axes.plot(position[:, 0], position[:, 1], color=COLOURS[name], linewidth=0.6)
    axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal", title="From above")


def _plot_losses(axes: Any, diagnostics: Diagnostics) -> None:
    duration, clock = diagnostics.run.duration, diagnostics.pusher.clock
    # Prompt losses come in the first orbit, so a logarithmic axis shows them best.
    times, fraction, error = diagnostics.losses(duration * np.logspace(-4, 0, 200))
    axes.plot(times, 100 * fraction, color=COLOURS["lost"])
    band = 100 * np.maximum(fraction - error, 0), 100 * (fraction + error)
    axes.fill_between(times, *band, color=COLOURS["lost"], alpha=0.25, linewidth=0)
    label = f"{clock.quantity} ({clock.unit})"
    axes.set(xlabel=label, ylabel="lost (%)", xscale="log" if duration else "linear")


def _plot_wall_load(axes: Any, diagnostics: Diagnostics) -> None:
    wall = diagnostics.run.wall
    if wall is None:
        axes.set_axis_off()
        return
    load = diagnostics.wall_load()
    axes.fill_between(load.distance, load.energy, step="mid", color=COLOURS["lost"])
    start = f"({wall[0, 0]:.2f}, {wall[0, 1]:.2f})"
    axes.set(xlabel=f"distance along the wall from {start} (m)", ylabel="load (J/m²)")
