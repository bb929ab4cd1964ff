"""The solver against exact solutions and published flows. The tests run small versions of these."""

import argparse
import time
from pathlib import Path

import numpy as np
from harness import heading, row

import texels as tx
from texels.io import new_figure

DATA = Path(__file__).resolve().parents[2] / "shared/data/flow"


def zalesak(scheme, device, **options):
    """Turn a slotted disc once, and give its area and symmetric difference over its true area."""
    x, y = np.indices((100, 100)) + 0.5
    slot = np.maximum(np.abs(x - 50) - 2.5, y - 85)
    start = level = np.maximum(np.hypot(x - 50, y - 75) - 15, -slot)
    velocity = np.pi / 314 * np.stack([50 - y, x - 50], -1)
    for _ in range(628):
        level = tx.fluid.advect(level, velocity, 1, scheme, order=2, device=device, **options)
    fine = np.moveaxis(np.mgrid[0:99:1000j, 0:99:1000j], 0, -1)
    before, after = (tx.Texture(field).sample(fine) < 0 for field in (start, level))
    return after.sum() / before.sum(), (before ^ after).sum() / before.sum()


def taylor_green_2d(side, device, until=10, drift=0.0, **options):
    """Give energy / exact energy, and the largest error in velocity. `drift` moves the vortices."""

    def exact(x, y, t=0.0):
        x, decay = x - drift * t, np.exp(-0.02 * t)
        return drift + decay * np.sin(x) * np.cos(y), -decay * np.cos(x) * np.sin(y)

    flow = tx.fluid.Solver(
        (side, side), 2 * np.pi, 0.01, device, "periodic", velocity=exact, **options
    )
    flow.run(until)
    error = flow.velocity - np.stack(exact(*np.meshgrid(*flow.axes, indexing="ij"), until), -1)
    return (flow.energy - drift**2 / 2) / (np.exp(-0.04 * until) / 4), np.abs(error).max()


def taylor_green_3d(side, device):
    """Give times, and -dE/dt at them, at Re 1600."""

    def start(x, y, z):
        return np.sin(x) * np.cos(y) * np.cos(z), -np.cos(x) * np.sin(y) * np.cos(z), 0

    flow = tx.fluid.Solver((side,) * 3, 2 * np.pi, 1 / 1600, device, "periodic", velocity=start)
    times, energies = np.arange(0, 12.01, 0.1), []
    for until in times:
        flow.run(until)
        energies.append(flow.energy)
    return (times[1:] + times[:-1]) / 2, -np.diff(energies) / 0.1


def cavity(reynolds, side, until, device, folder=DATA, **options):
    """For u and v on the centre lines, give our positions and values, Ghia's, and the largest gap."""
    sides = ["no-slip", ("no-slip", tx.fluid.Wall(velocity=(1, 0)))]
    flow = tx.fluid.Solver((side, side), (1, 1), 1 / reynolds, device, sides, **options)
    flow.run(until)
    middle, positions, found = slice(side // 2 - 1, side // 2 + 1), [0, *flow.axes[0], 1], []
    lines = (
        [0, *flow.velocity[middle, :, 0].mean(0), 1],
        [0, *flow.velocity[:, middle, 1].mean(1), 0],
    )
    for name, line in zip(["u_vertical", "v_horizontal"], lines, strict=True):
        table = np.genfromtxt(folder / f"ghia1982_{name}.csv", delimiter=",", names=True)
        table = table[table["suspect_re"] != reynolds]
        at, theirs = (table["grid_point"] - 1) / 128, table[f"{name[0]}_re{reynolds}"]
        found.append(
            (positions, line, at, theirs, np.abs(np.interp(at, positions, line) - theirs).max())
        )
    return found


def cylinder(reynolds, cells, until, device):
    """Give rows of (time, drag coefficient, lift coefficient), with `cells` to a diameter."""
    mean = reynolds / 100
    inflow = tx.fluid.Inflow(lambda x, y: (6 * mean * y * (0.41 - y) / 0.41**2, 0))
    flow = tx.fluid.Solver(
        (22 * cells, round(4.1 * cells)),
        (2.2, 0.41),
        0.001,
        device,
        [(inflow, "outflow"), "no-slip"],
        obstacles=lambda x, y: np.hypot(x - 0.2, y - 0.2) - 0.05,
    )
    rows = []
    flow.run(until, lambda f: rows.append([f.time, *f.obstacle_forces[0] * 2 / (mean**2 * 0.1)]))
    return np.array(rows)


def strouhal(history, since):
    time, _, lift = history[history[:, 0] > since].T
    k = np.flatnonzero((lift[:-1] < 0) & (lift[1:] >= 0))
    crossings = time[k] - lift[k] * (time[k + 1] - time[k]) / (lift[k + 1] - lift[k])
    return 0.1 / np.diff(crossings).mean()


def report_zalesak(device, axes):
    for scheme in "cubic", "maccormack", "linear":
        row(
            f"Zalesak, {scheme}",
            "area {:.4f}, symmetric difference {:.4f}".format(*zalesak(scheme, device)),
        )


def report_vortices(device, axes):
    for scheme in "central", "maccormack", "linear":
        row(
            f"2D Taylor-Green, {scheme}",
            f"energy / exact {taylor_green_2d(64, device, scheme=scheme)[0]:.4f}",
        )
    errors = [taylor_green_2d(n, device, 2, drift=1, dtype="f8")[1] for n in (32, 64, 128, 256)]
    row("the same, drifting, 32² to 256²", f"orders {np.round(-np.diff(np.log2(errors)), 2)}")


def report_turbulence(device, axes):
    for side in (128, 256) if device != "cpu" else (64,):
        times, rates = taylor_green_3d(side, device)
        row(
            f"3D Taylor-Green, {side}³",
            f"peak {rates.max():.5f} at t = {times[rates.argmax()]:.2f}",
        )
        axes.plot(times, rates, label=f"{side}³")
    axes.plot(9, 0.01286, "ko", label="spectral peak")
    axes.set(title="Taylor-Green, Re 1600", xlabel="t", ylabel="-dE/dt")


def report_cavity(device, axes):
    for k, (reynolds, until) in enumerate([(100, 20), (400, 40), (1000, 60)]):
        lines = cavity(reynolds, 128, until, device)
        row(f"cavity, Re {reynolds}", f"largest gap: u {lines[0][4]:.4f}, v {lines[1][4]:.4f}")
        for (positions, line, at, theirs, _), style in zip(lines, ["-", "--"], strict=True):
            axes.plot(
                positions, line, f"C{k}{style}", label=f"Re {reynolds}" if style == "-" else None
            )
            axes.plot(at, theirs, f"C{k}.")
    axes.set(title="Cavity: u(y), v(x) dashed, Ghia's dots", xlabel="y or x")


def report_cylinder(device, axes):
    row(
        "cylinder, Re 20, 30 cells",
        "drag {:.4f}, lift {:.4f}".format(*cylinder(20, 30, 10, device)[-1, 1:]),
    )
    history = cylinder(100, 30, 9, device)
    peaks = history[history[:, 0] > 7, 1:].max(0)
    row(
        "cylinder, Re 100, 30 cells",
        f"Strouhal {strouhal(history, 7):.4f}, peak drag and lift {peaks.round(3)}",
    )
    axes.plot(history[:, 0], history[:, 1:], label=["drag", "lift"])
    axes.set(title="Cylinder, Re 100", xlabel="t", ylim=(-1.5, 4))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", help="run the cases whose names hold this text")
    parser.add_argument("--plots", type=Path, default=Path("."), help="the folder for the plots")
    options = parser.parse_args()
    heading("case", "result")
    for name in "zalesak", "vortices", "turbulence", "cavity", "cylinder":
        if options.only in name:
            began, plotted = time.perf_counter(), name not in ("zalesak", "vortices")
            with new_figure(
                options.plots / f"flow-{name}.png" if plotted else None, (4.2, 3.2)
            ) as figure:
                axes = figure.add_subplot()
                globals()[f"report_{name}"](options.device, axes)
                if plotted:
                    axes.legend()
            row(f"({name} took)", f"{time.perf_counter() - began:.0f} s")
