"""The picture of a run: sample orbits from the side and from above, and the losses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from texels.io import PathLike, escape_mathtext, new_figure
from texels.orbits._coordinates import cylindrical
from texels.orbits._particles import Particles
from texels.orbits._run import advance, start_run
from texels.orbits._state import OrbitRun
from texels.orbits.diagnostics._derived import Diagnostics
from texels.orbits.field3d._field3d import Field3D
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
    """Draw the panels that suit the run, and save them if a path is given."""
    run, panels = diagnostics.run, list[Callable[[Any, Diagnostics], None]]()
    if not diagnostics.pusher.has_inertia:
        panels += [_plot_rotational_transform, *[_plot_losses] * bool(diagnostics.is_lost.any())]
    else:
        panels += [_plot_losses, *[_plot_heating, _plot_distribution] * (run.tallies is not None)]
        if diagnostics.has_hit.any():
            panels.append(_plot_wall_load if run.background.is_axisymmetric else _plot_wall_map)
    with new_figure(path, (12, 6.5)) as figure:
        # With collisions, the top view gives its place to the heating and the distribution.
        columns = figure.add_gridspec(1, 3)
        orbits = _sample_orbits(diagnostics)
        _plot_poloidal_plane(figure.add_subplot(columns[0]), diagnostics, orbits)
        if run.tallies is None:
            _plot_top_view(figure.add_subplot(columns[1]), run, orbits)
            places = columns[2].subgridspec(len(panels), 1)
        else:
            places = columns[1:].subgridspec(2, 2)
        for k, panel in enumerate(panels):
            panel(figure.add_subplot(places[k]), diagnostics)
        model = f", {run.background.describe()}" * diagnostics.pusher.has_inertia
        figure.suptitle(escape_mathtext(f"{diagnostics.title}: {run.settings.method}{model}"))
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
    """Trace one particle again for up to two poloidal periods, without collisions."""
    run, given = diagnostics.run, diagnostics.run.particles
    alone = Particles(
        given.position[particle],
        given.velocity[particle],
        mass=given.mass[particle],
        charge=given.charge[particle],
        guiding_centre=given.guiding_centre,
    )
    two_periods = np.fmin(run.markers.time[particle], 2 / diagnostics.poloidal_frequency[particle])
    length = MAX_RETRACED_RADII * run.background.data.R[-1]
    duration = min(float(two_periods), diagnostics.pusher.preview_duration(run, particle, length))
    settings = replace(run.settings, interval=duration / RETRACED_POINTS or 1.0, poincare=0)
    settings = replace(settings, collisions=None, acceleration=1.0)
    start = start_run(replace(run.background, plasma=None), alone, settings)
    return Diagnostics(advance(start, duration, CPU, None))


def _outline(run: OrbitRun) -> np.ndarray:
    return closed(run.background.edge if run.background.wall is None else run.background.wall)


def _plot_poloidal_plane(axes: Any, diagnostics: Diagnostics, orbits: list[_Orbit]) -> None:
    run, data = diagnostics.run, diagnostics.run.background.data
    levels = np.linspace(0.1, 1.3, 13) ** 2
    is_3d = isinstance(run.background.equilibrium, Field3D)
    if not is_3d or run.background.equilibrium._has_flux:
        label = data.normalised(data.psi.T)
        if is_3d:
            label, levels = (
                run.background.at(data.R, np.zeros(1), data.Z[:, None]).label,
                levels[:10],
            )
        axes.contour(data.R, data.Z, label, levels, colors="0.82", linewidths=0.6)
    if data.boundary is not None:
        axes.plot(*closed(data.boundary).T, color="0.5", linewidth=1)
    axes.plot(*_outline(run).T, color="black", linewidth=1.5)
    if not diagnostics.pusher.has_inertia and run.settings.poincare:
        orbits = []  # the lines would hide their section
    for name in dict(orbits) if diagnostics.pusher.has_inertia else ():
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
    if axes.get_legend_handles_labels()[0]:
        axes.figure.legend(loc="outside lower center", ncols=5, frameon=False)


def _plot_top_view(axes: Any, run: OrbitRun, orbits: list[_Orbit]) -> None:
    angle, radii = np.linspace(0, 2 * np.pi, 200), _outline(run)[:, 0]
    for radius in radii.min(), radii.max():
        axes.plot(radius * np.cos(angle), radius * np.sin(angle), color="black", linewidth=1.5)
    for name, position in dict(orbits).items():
        axes.plot(position[:, 0], position[:, 1], color=COLOURS[name], linewidth=0.6)
    axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal", title="From above")


def _plot_losses(axes: Any, diagnostics: Diagnostics) -> None:
    duration, clock = diagnostics.duration, diagnostics.pusher.clock
    # Prompt losses come in the first orbit, so a logarithmic axis shows them best.
    times, fraction, error = diagnostics.losses(duration * np.logspace(-4, 0, 200))
    times = abs(times)
    axes.plot(times, 100 * fraction, color=COLOURS["lost"])
    band = 100 * np.maximum(fraction - error, 0), 100 * (fraction + error)
    axes.fill_between(times, *band, color=COLOURS["lost"], alpha=0.25, linewidth=0)
    label = f"{clock.quantity}{' back' * (duration < 0)} ({clock.unit})"
    axes.set(xlabel=label, ylabel="lost (%)", xscale="log" if duration else "linear")


def _wall_label(diagnostics: Diagnostics) -> str:
    if diagnostics.ends_on_vmec_boundary:
        return "along the boundary from its outboard side (m)"
    R, Z = _outline(diagnostics.run)[0]
    return f"along the wall from ({R:.2f}, {Z:.2f}) (m)"


def _plot_wall_load(axes: Any, diagnostics: Diagnostics) -> None:
    load = diagnostics.wall_load()
    axes.fill_between(load.distance, load.energy, step="mid", color=COLOURS["lost"])
    axes.set(xlabel=_wall_label(diagnostics), ylabel=f"load ({diagnostics.energy_unit}/m²)")


def _plot_wall_map(axes: Any, diagnostics: Diagnostics) -> None:
    load = diagnostics.wall_map(100)
    image = axes.pcolormesh(load.distance, np.degrees(load.phi), load.energy.T, cmap="Reds")
    axes.figure.colorbar(image, label=f"load ({diagnostics.energy_unit}/m²)")
    axes.set(xlabel=_wall_label(diagnostics), ylabel="phi (degrees)")


def _plot_heating(axes: Any, diagnostics: Diagnostics) -> None:
    heating = diagnostics.heating
    axes.plot(heating.rho, heating.electrons, label="electrons")
    axes.plot(heating.rho, heating.ions, label="ions")
    axes.set(xlabel="rho", ylabel=f"heating ({diagnostics.energy_unit}/m³)")
    axes.legend(frameon=False)


def _plot_distribution(axes: Any, diagnostics: Diagnostics) -> None:
    _, energy, pitch, density = diagnostics.distribution
    total = np.tensordot(diagnostics.heating.volume, density, 1)
    axes.pcolormesh(energy / 1e3, pitch, total.T, cmap="Blues")
    axes.set(xlabel="energy (keV)", ylabel="pitch", title="Distribution in the whole plasma")


def _plot_rotational_transform(axes: Any, diagnostics: Diagnostics) -> None:
    R, _, _ = cylindrical(diagnostics.run.particles.position)
    axes.plot(R, diagnostics.rotational_transform, ".", color="C4")
    axes.set(xlabel="R at the start (m)", ylabel="rotational transform")
