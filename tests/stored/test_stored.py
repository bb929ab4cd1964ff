"""Files that a released texels saved. Add one for each new format, and never write one again."""

from pathlib import Path

import numpy as np

import texels as tx

HERE = Path(__file__).parent


def channel(device=None):
    """flow-1.nc is this at t = 0.25."""
    return tx.fluid.Solver(
        (16, 8),
        (2.0, 1.0),
        0.05,
        device,
        [(tx.fluid.Inflow((1, 0), {"dye": 1.0}), "outflow"), "no-slip"],
        scalars={"dye": tx.fluid.Scalar(buoyancy=(0, 0.5), diffusivity=0.01)},
        obstacles=lambda x, y: np.hypot(x - 0.7, y - 0.5) - 0.2,
        force=(0.1, 0),
    )


def ions(folder):
    """orbits-1.nc is these after 2 µs, with `OPTIONS`."""
    R, Z = np.mgrid[1:2.4:17j, -0.7:0.7:17j].reshape(2, -1)
    columns = R, Z, -0.6 * Z / R, 0.6 * (R - 1.7) / R, 3.4 / R, 0.3 * ((R - 1.7) ** 2 + Z**2)
    np.savetxt(folder / "field.txt", np.column_stack(columns))
    eq = tx.orbits.Equilibrium.load(folder / "field.txt")
    return eq, tx.orbits.Particles.at(eq, [1.8, 2.0, 2.19], 0, 8e4, 0.3, species="deuteron")


WALL = [(1.2, -0.5), (2.2, -0.5), (2.2, 0.5), (1.2, 0.5)]
OPTIONS = {"wall": WALL, "interval": 1e-6, "poincare": 2}


def test_a_flow_of_format_1_goes_on(device):
    stored, fresh = tx.fluid.Solver.load(HERE / "flow-1.nc", device), channel(device)
    assert stored.time == 0.25
    for until in 0.25, 0.5:
        stored.run(until)
        fresh.run(until)
        np.testing.assert_allclose(stored.velocity, fresh.velocity, atol=1e-3)
        np.testing.assert_allclose(stored.scalars["dye"], fresh.scalars["dye"], atol=1e-3)


def test_orbits_of_format_1_go_on(device, tmp_path):
    stored = tx.orbits.Result.load(HERE / "orbits-1.nc").resume(2e-6, device=device)
    fresh = tx.orbits.trace(*ions(tmp_path), 4e-6, device=device, **OPTIONS)
    assert stored.status.tolist() == fresh.status.tolist() == [0, 0, 1]
    np.testing.assert_allclose(stored.trajectory.position, fresh.trajectory.position, atol=1e-6)
    np.testing.assert_allclose(stored.wall_load().energy, fresh.wall_load().energy)
