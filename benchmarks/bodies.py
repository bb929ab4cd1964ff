"""Bodies and scalars against exact solutions and each other. The tests run small versions of these."""

import tempfile
import time
from pathlib import Path

import numpy as np
from harness import arguments, heading, row

from texels.fluid import Body, Inflow, Scalar, Solver, Wall


def ball(centre, radius):
    return lambda *xs: np.sqrt(sum((x - c) ** 2 for x, c in zip(xs, centre, strict=True))) - radius


def outside(distance):
    return lambda *xs: -distance(*xs)


def history(flow, until, quantity):
    rows = []
    flow.run(until, lambda flow: rows.append([flow.time, *np.ravel(quantity(flow))]))
    return np.array(rows)


def stirred_dye(side, until, device, **options):
    """Give the largest change in a disc of dye's total in a cavity, and its least and greatest values."""
    sides, dye = (
        ["no-slip", ("no-slip", Wall((1, 0)))],
        lambda x, y: ball((0.5, 0.78), 0.15)(x, y) < 0,
    )
    flow = Solver((side, side), 1, 0.001, device, sides, scalars={"dye": dye}, **options)
    start = flow.scalars["dye"].sum(dtype=float)

    def measure(flow):
        dye = flow.scalars["dye"]
        return dye.sum(dtype=float), dye.min(), dye.max()

    _, totals, lows, highs = history(flow, until, measure).T
    return np.abs(totals / start - 1).max(), lows.min(), highs.max()


def couette(cells, device):
    """Give the torques on a turning cylinder, `cells` across, and a fixed one, over the exact value."""
    centre, side = (1.121, 1.133), round(2.25 * cells)
    bodies = Body(ball(centre, 0.5), angle=lambda t: t), Body(outside(ball(centre, 1)), centre)
    flow = Solver((side, side), 2.25, 0.05, device, obstacles=bodies)
    flow.run(5)
    return flow.obstacle_torques / (4 * np.pi * 0.05 * 0.25 / 0.75) * [-1, 1]


def drag_history(cells, is_towed, device, box=(16, 8), until=10, **options):
    """Give rows of (time, drag, lift) for a cylinder at Re 40, towed or fixed, in a periodic channel."""
    disc = ball((box[0] / 2, box[1] / 2), 0.5)
    flow = Solver(
        (box[0] * cells, box[1] * cells),
        box,
        1 / 40,
        device,
        ["periodic", "free-slip"],
        velocity=(0 if is_towed else 1, 0),
        obstacles=Body(disc, position=(lambda t: (-t, 0)) if is_towed else None),
        **options,
    )
    return history(flow, until, lambda flow: 2 * flow.obstacle_forces[0])


def towed(cells, device, **options):
    """Give a towed cylinder's drag over a fixed one's, and its ripple from peak to peak."""
    moving, fixed = (drag_history(cells, is_towed, device, **options) for is_towed in (True, False))
    t, drag, _ = moving[moving[:, 0] > 0.6 * moving[-1, 0]].T
    ratio = drag / np.interp(t, fixed[:, 0], fixed[:, 1])
    return ratio.mean(), np.ptp(ratio)


def added_mass(cells, device, viscosity=0.0, **options):
    """Give the least and greatest force on an accelerating cylinder, over that of potential flow.

    It is inside a fixed cylinder four times as wide, which makes its added mass 17/15 as large.
    """
    centre, side = (2.13, 2.12), round(4.25 * cells)
    bodies = (
        Body(ball(centre, 0.5), position=lambda t: (t * t / 2, 0)),
        Body(outside(ball(centre, 2))),
    )
    flow = Solver((side, side), 4.25, viscosity, device, obstacles=bodies, **options)
    forces = []
    for _ in range(30):
        flow.step(0.01)
        forces.append(-flow.obstacle_forces[0, 0] / (np.pi / 4 * 17 / 15))
    return min(forces), max(forces)


def sphere_from_stl(cells, device, until=4):
    """Give the drag of a sphere at Re 50 from a file of 20,480 triangles, over that from a function."""
    import trimesh

    centre, drags = (1.5, 1.51, 1.48), []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "sphere.stl"
        trimesh.creation.icosphere(5, 0.5).apply_translation(centre).export(path)
        for shape in path, ball(centre, 0.5):
            sides = [(Inflow((1, 0, 0)), "outflow"), "free-slip", "free-slip"]
            flow = Solver(
                (5 * cells, 3 * cells, 3 * cells),
                (5, 3, 3),
                0.02,
                device,
                sides,
                obstacles=Body(shape),
            )
            flow.run(until)
            drags.append(flow.obstacle_forces[0, 0])
    return drags[0] / drags[1]


def rayleigh_benard(cells, device, until=100):
    """Give the Nusselt numbers of the floor and the ceiling at Ra 10⁴ and Pr 0.71."""
    viscosity, diffusivity, width = (0.71 / 1e4) ** 0.5, (0.71 * 1e4) ** -0.5, 2 * np.pi / 3.117
    heat = Scalar(
        lambda x, y: 1 - y + 0.1 * np.sin(3.117 * x) * np.sin(np.pi * y), 0, (0, 1), diffusivity
    )
    sides = ["periodic", (Wall(scalars={"heat": 1}), Wall(scalars={"heat": 0}))]
    flow = Solver((2 * cells, cells), (width, 1), viscosity, device, sides, scalars={"heat": heat})
    flow.run(until)
    return flow.side_fluxes["heat"][1] * [1, -1] / (diffusivity * width)


def conduction(cells, device):
    """Give the heat that leaves a hot cylinder and enters a cold one around it, over the exact value."""
    centre, side = (1.121, 1.133), round(2.25 * cells)
    bodies = [
        Body(ball(centre, 0.5), scalars={"heat": 1}),
        Body(outside(ball(centre, 1)), scalars={"heat": 0}),
    ]
    flow = Solver(
        (side, side), 2.25, 0, device, obstacles=bodies, scalars={"heat": Scalar(diffusivity=1)}
    )
    flow.run(0.5)
    return flow.obstacle_fluxes["heat"] * [1, -1] / (2 * np.pi / np.log(2))


PADDLE = Body(ball((0.65, 0.4), 0.1), centre=(0.5, 0.4), angle=lambda t: 2 * t)
CASES = {
    "dye, 64²: drift, least, greatest": lambda device: stirred_dye(64, 20, device),
    "dye, 32²": lambda device: stirred_dye(32, 20, device),
    "dye, 64², maccormack, cfl 8": lambda device: stirred_dye(
        64, 20, device, scheme="maccormack", cfl=8
    ),
    "dye, 64², plain obstacle": lambda device: stirred_dye(64, 20, device, obstacles=PADDLE.shape),
    "dye, 64², moving body": lambda device: stirred_dye(64, 20, device, obstacles=PADDLE),
    "Couette, 32 cells: inner, outer": lambda device: couette(32, device),
    "Couette, 64 cells": lambda device: couette(64, device),
    "towed, 16 cells: drag, ripple": lambda device: towed(16, device),
    "towed, 20 cells": lambda device: towed(20, device),
    "towed, 32 cells": lambda device: towed(32, device),
    "added mass, 32 cells: least, greatest": lambda device: added_mass(32, device),
    "added mass, 32 cells, central": lambda device: added_mass(32, device, 1e-6),
    "sphere from an STL, 16 cells": lambda device: sphere_from_stl(16, device),
    "Rayleigh-Bénard, 64 cells: Nu": lambda device: rayleigh_benard(64, device),
    "conduction, 32 cells: inner, outer": lambda device: conduction(32, device),
}

if __name__ == "__main__":
    options = arguments(__doc__)
    heading("case", "result", "seconds")
    for name, case in CASES.items():
        if options.only in name:
            began, results = time.perf_counter(), np.ravel(case(options.device))
            row(name, ", ".join(f"{x:.5g}" for x in results), time.perf_counter() - began)
