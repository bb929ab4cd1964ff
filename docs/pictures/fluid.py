"""Draw the pictures of the pages on fluid flow, from the pages' own code."""

import re
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from matplotlib.figure import Figure

from texels.cli import main

DOCS = Path(__file__).parents[1]


def first_task(page):
    """Run a page's first block of Python, and give its variables."""
    code, names = (
        re.search(r"^```python\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S),
        {},
    )
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        exec(code[1], names)
    return SimpleNamespace(**names)


def draw(axes, flow, values, label, **options):
    axes.set(xlabel="x", ylabel="y", facecolor="0.5", aspect=1)
    mesh = axes.pcolormesh(*flow.axes, np.where(flow.solid, np.nan, values).T, **options)
    axes.figure.colorbar(mesh, label=label)


def wake(figure):
    flow = first_task("fluid.md").flow
    draw(figure.add_subplot(), flow, flow.scalars["heat"], "temperature", cmap="inferno", vmax=0.5)


def flapping(figure):
    task, (left, right) = first_task("fluid-bodies.md"), figure.subplots(1, 2, width_ratios=(3, 2))
    (u, v), (x, y) = np.moveaxis(task.flow.velocity, -1, 0), task.flow.axes
    vorticity = np.gradient(v, x, axis=0) - np.gradient(u, y, axis=1)
    draw(left, task.flow, vorticity, "vorticity", cmap="RdBu_r", vmin=-8, vmax=8)
    for name in "drag", "lift", "torque":
        right.plot(task.time, getattr(task, name), label=name)
    right.set(xlabel="t")
    right.legend(loc="lower left")


def convection(figure):
    flow, axes = first_task("fluid-scalars.md").flow, figure.add_subplot()
    draw(axes, flow, flow.scalars["heat"], "temperature", cmap="coolwarm")
    axes.streamplot(*flow.axes, *flow.velocity.T, density=0.7, color="k", linewidth=0.5)


def advection(figure):
    task, axes = first_task("fluid-advection.md"), figure.add_subplot()
    axes.imshow(task.dye.T, "Blues", origin="lower")
    axes.plot(*task.points.T, ".", color="orange", markersize=3)


def foil_forces(figure):
    with tempfile.TemporaryDirectory() as folder:
        table = f"{folder}/forces.csv"
        with suppress(SystemExit):
            main(["fluid", "run", "foil", "-o", str(DOCS / "images/fluid-foil.png"), "-o", table])
        loads = np.genfromtxt(table, delimiter=",", names=True)
    axes = figure.add_subplot(xlabel="t", ylim=(-1.6, 1.6))
    for name in "force_x_0", "force_y_0":
        axes.plot(loads["time"], loads[name], label=name)
    axes.axhline(0, color="k", linewidth=0.5)
    axes.legend()


SIZES = {
    wake: (7, 3.2),
    flapping: (9, 2.8),
    convection: (7, 3.2),
    advection: (4, 4),
    foil_forces: (7, 2.6),
}

if __name__ == "__main__":
    for picture, size in SIZES.items():
        figure = Figure(figsize=size, layout="constrained")
        picture(figure)
        figure.savefig(DOCS / f"images/fluid-{picture.__name__.replace('_', '-')}.png", dpi=90)
