"""Files that a released texels saved. Add some for each new format, and never write one again.

texels 0.1.0 wrote every file of format 1, from the inputs that the functions below make.
texels 0.2.0 wrote those with format 2.
"""

import json
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texels as tx

HERE = Path(__file__).parent


def channel(device=None):
    """flow-1.nc is this flow at t = 0.25."""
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


def heated_box(device=None):
    """flow-1-3d.nc is this flow at t = 0.25."""
    block = np.zeros((8, 6, 5), bool)
    block[5:7, :2, 1:3] = True
    lid = tx.fluid.Wall(lambda x, y, z: (1 + 0.2 * x, 0, 0.5 * z), {"heat": 1.0})
    return tx.fluid.Solver(
        block.shape,
        (1.6, 1.2, 1.0),
        0.01,
        device,
        ["periodic", ("no-slip", lid), "free-slip"],
        velocity=lambda x, y, z: (y, 0, 0),
        scalars={
            "heat": tx.fluid.Scalar(0.2, lambda x, y, z: x < 0.4, (0, 0.5, 0), 0.02),
            "dye": lambda x, y, z: z,
        },
        obstacles=[lambda x, y, z: np.hypot(np.hypot(x - 0.5, y - 0.6), z - 0.5) - 0.3, block],
        force=lambda x, y, z: (0.1 * y, 0, 0),
        scheme="maccormack",
        cfl=0.5,
        confinement=0.1,
        tolerance=1e-8,
        dtype="float64",
    )


def stirred_tank_functions():
    """Give the arguments that hold the functions of time of `stirred_tank`."""
    lid = tx.fluid.Wall(lambda t: (np.sin(4 * t), 0))
    rod = tx.fluid.Body(
        lambda x, y: np.hypot(x - 0.4, y - 0.5) - 0.2,
        position=lambda t: (t * t, 0),
        angle=lambda t: t,
        scalars={"heat": 1.0},
    )
    fixed = tx.fluid.Body(lambda x, y: np.hypot(x - 1.2, y - 0.4) - 0.15, position=(0, 0.1))
    obstacles = [rod, lambda x, y: np.hypot(x - 1.7, y - 0.3) - 0.15, fixed]
    return {"sides": ["no-slip", ("no-slip", lid)], "obstacles": obstacles}


def stirred_tank(device=None):
    """flow-2.nc is this flow at t = 0.25."""
    scalars = {"heat": tx.fluid.Scalar(buoyancy=(0, 1), diffusivity=0.01), "dye": lambda x, y: x}
    return tx.fluid.Solver(
        (32, 16), (2, 1), 0.02, device, scalars=scalars, **stirred_tank_functions()
    )


def load_flow(name, device=None):
    functions = stirred_tank_functions() if name == "flow-2.nc" else {}
    return tx.fluid.Solver.load(HERE / name, device, **functions)


FLOWS = {"flow-1.nc": channel, "flow-1-3d.nc": heated_box, "flow-2.nc": stirred_tank}


def ions(folder, energy):
    """Make a small equilibrium and three deuterons, the last of them beside the wall."""
    R, Z = np.mgrid[1:2.4:17j, -0.7:0.7:17j].reshape(2, -1)
    columns = R, Z, -0.6 * Z / R, 0.6 * (R - 1.7) / R, 3.4 / R, 0.3 * ((R - 1.7) ** 2 + Z**2)
    np.savetxt(folder / "field.txt", np.column_stack(columns))
    eq = tx.orbits.Equilibrium.load(folder / "field.txt")
    return eq, tx.orbits.Particles.at(eq, [1.8, 2.0, 2.19], 0, energy, 0.3, species="deuteron")


WALL = [(1.2, -0.5), (2.2, -0.5), (2.2, 0.5), (1.2, 0.5)]
# For each file of `ions`: their energies, the duration, and the other arguments of `trace`.
ORBITS = {
    "orbits-1.nc": (8e4, 2e-6, {"wall": WALL, "interval": 1e-6, "poincare": 2}),
    "orbits-1-guiding-centre.nc": (
        [1e3, 1e3, 8e4],
        2e-3,
        {"method": "guiding-centre", "wall": WALL, "interval": 5e-4, "poincare": 2},
    ),
    "orbits-1-field-line.nc": (
        8e4,
        150.0,
        {"method": "field-line", "dt": 0.5, "wall": False, "dtype": "float32", "poincare": 20},
    ),
}


def slowing_ions(folder, duration, device=None):
    """orbits-2.nc is this run for 2e-4 s."""
    R, phi, Z = np.linspace(1, 2.4, 4), np.arange(4) * np.pi / 4, np.linspace(-0.7, 0.7, 4)
    B = np.zeros((4, 4, 4, 3))
    B[..., 0] = 1e-3 * np.cos(2 * phi)[:, None]
    return tx.orbits.trace(
        *ions(folder, [4e3, 2e4, 8e4]),
        duration,
        "hybrid",
        device=device,
        wall=[(1.2, -0.5), (2.25, -0.5), (2.25, 0.5), (1.2, 0.5)],
        relativistic=True,
        interval=1e-4,
        plasma=tx.orbits.Plasma([0, 1], [5e19, 1e19], 2e3, 1e3, {"D": 0.88, "C": 0.02}),
        stop_energy=2e3,
        acceleration=20,
        seed=5,
        rotation=1e4,
        perturbation=tx.orbits.Field3D(R, phi, Z, B),
        bins=(4, 3, 2),
    )


def contents(path):
    """List every attribute of a netCDF file, and each variable's axes, type and values."""
    found = {}
    with netCDF4.Dataset(path) as file:
        file.set_auto_mask(False)
        for group in file, *file.groups.values():
            found[group.path] = {k: v for k, v in vars(group).items() if k != "source"}
            for name, variable in group.variables.items():
                described = variable.dimensions, str(variable.dtype), vars(variable)
                found[f"{group.path.rstrip('/')}/{name}"] = described, variable[...]
    return found


def assert_same_contents(path, expected_path, upgraded=False):
    """A file that is `upgraded` to a later format may hold more, and has other flags of status."""
    found, expected = contents(path), contents(expected_path)
    if upgraded and "/restart" in expected:
        found["/"]["texels_flow_format"] = expected["/"]["texels_flow_format"]
        new, old = (json.loads(each["/restart"].pop("setup")) for each in (found, expected))
        assert {key: new[key] for key in old} == old
    elif upgraded:
        found["/"]["format"] = expected["/"]["format"]
        found["/status"] = expected["/status"][0], found["/status"][1]
    if upgraded:
        found = {
            name: {k: found[name][k] for k in entry} if isinstance(entry, dict) else found[name]
            for name, entry in expected.items()
        }
    assert found.keys() == expected.keys()
    for name, entry in expected.items():
        if isinstance(entry, dict):
            assert found[name] == entry, name
            continue
        np.testing.assert_equal(found[name][0], entry[0], name)
        if entry[1].dtype.kind == "f" and name.count("/") == 1:
            # Results in the root group are computed again, so they may differ by rounding.
            rounding = 1e3 * np.finfo(entry[1].dtype).eps
            assert_allclose(found[name][1], entry[1], rounding, rounding, err_msg=name)
        else:
            assert_array_equal(found[name][1], entry[1], name)


@pytest.mark.parametrize("name", FLOWS)
def test_a_flow_loads_whole(name, tmp_path):
    load_flow(name).save(tmp_path / name)
    assert_same_contents(tmp_path / name, HERE / name, upgraded=name.startswith("flow-1"))


@pytest.mark.parametrize("name", [*ORBITS, "orbits-2.nc"])
def test_orbits_load_whole(name, tmp_path):
    tx.orbits.Result.load(HERE / name).save(tmp_path / name)
    assert_same_contents(tmp_path / name, HERE / name, upgraded=name in ORBITS)


@pytest.mark.parametrize("name", FLOWS)
def test_a_flow_goes_on(name, device):
    stored, fresh = load_flow(name, device), FLOWS[name](device)
    assert stored.time == 0.25
    atol = 1e-3
    if name.startswith(
        "flow-1"
    ):  # Their buoyant scalars were carried by another method until then.
        atol = 5e-3
        fresh.run(0.25)
        for scalar in fresh.scalars:
            fresh.scalars[scalar] = stored.scalars[scalar]
    for until in 0.25, 0.5:
        stored.run(until)
        fresh.run(until)
        assert stored.steps == fresh.steps
        assert_allclose(stored.velocity, fresh.velocity, atol=atol)
        assert_allclose(stored.obstacle_forces, fresh.obstacle_forces, atol=atol)
        for scalar in fresh.scalars:
            assert_allclose(stored.scalars[scalar], fresh.scalars[scalar], atol=atol)


def continued_and_fresh(name, device, folder):
    energy, duration, options = ORBITS[name]
    stored = tx.orbits.Result.load(HERE / name).resume(duration, device=device)
    return stored, tx.orbits.trace(*ions(folder, energy), 2 * duration, device=device, **options)


def test_full_orbits_go_on(device, tmp_path):
    stored, fresh = continued_and_fresh("orbits-1.nc", device, tmp_path)
    assert stored.status.tolist() == fresh.status.tolist() == [0, 0, 1]
    assert_allclose(stored.trajectory.position, fresh.trajectory.position, atol=1e-6)
    assert_allclose(stored.wall_load().energy, fresh.wall_load().energy)


def test_guiding_centres_go_on(device, tmp_path):
    stored, fresh = continued_and_fresh("orbits-1-guiding-centre.nc", device, tmp_path)
    assert stored.status.tolist() == fresh.status.tolist() == [0, 0, 1]
    assert stored.orbit_class.tolist() == fresh.orbit_class.tolist()
    assert np.isfinite(stored.poloidal_frequency[:2]).all()
    assert_allclose(stored.trajectory.position, fresh.trajectory.position, atol=1e-6)
    assert_allclose(stored.poincare.R, fresh.poincare.R, atol=1e-6)
    assert_allclose(stored.poloidal_frequency, fresh.poloidal_frequency, rtol=1e-6)
    assert_allclose(stored.toroidal_frequency, fresh.toroidal_frequency, rtol=1e-6)


def test_collisions_go_on(device, tmp_path):
    stored = tx.orbits.Result.load(HERE / "orbits-2.nc").resume(2e-4, device=device)
    fresh = slowing_ions(tmp_path, 4e-4, device)
    assert stored.status.tolist() == fresh.status.tolist()
    assert_allclose(stored.trajectory.position, fresh.trajectory.position, atol=1e-4)
    assert_allclose(stored.energy, fresh.energy, rtol=1e-4)
    assert_allclose(stored.heating.ions, fresh.heating.ions, rtol=1e-3)


def test_field_lines_go_on(device, tmp_path):
    stored, fresh = continued_and_fresh("orbits-1-field-line.nc", device, tmp_path)
    assert stored.time.tolist() == [300, 300, 300]
    assert np.isfinite(stored.poincare.R).all()
    # These are traced in float32, and the resumed run takes other steps from 150 m on.
    assert_allclose(stored.position, fresh.position, atol=2e-3)
    assert_allclose(stored.poincare.R, fresh.poincare.R, atol=1e-3)
    assert_allclose(stored.poloidal_frequency, fresh.poloidal_frequency, rtol=1e-3)
