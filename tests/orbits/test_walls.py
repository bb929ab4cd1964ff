"""Walls as machines' files give them, and particles that start on them."""

import json
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from physics_inputs import GRID_R, GRID_Z, SOLOVEV

from texels.orbits import Equilibrium, Field3D, Particles, Plasma, Status, trace

ANGLES = np.linspace(0, 2 * np.pi, 40, endpoint=False)
WALL = np.column_stack([1.7 + 0.62 * np.cos(ANGLES), 0.9 * np.sin(ANGLES)])
LOOP = np.vstack([WALL, WALL[:1]])
ANTENNA = np.array([(2.27, -0.1), (2.29, -0.1), (2.29, 0.1), (2.27, 0.1)])


def unit(points, **more):
    return {"outline": {"r": points[:, 0].tolist(), "z": points[:, 1].tolist()}, **more}


def from_omas(folder, description, order=1):
    """Load SOLOVEV's flux with this wall and a varying F, and give it with its warnings."""
    psi = -2 * np.pi * SOLOVEV.psi(GRID_R[:, None], GRID_Z)
    levels = np.linspace(0, -2 * np.pi * SOLOVEV.psi_boundary, 3).tolist()
    now = {
        "profiles_2d": [{"grid": {"dim1": [*GRID_R], "dim2": [*GRID_Z]}, "psi": psi.tolist()}],
        "profiles_1d": {"psi": levels[::order], "f": [3.5, 3.45, 3.4][::order]},
        "global_quantities": {"psi_axis": levels[0], "psi_boundary": levels[-1]},
    }
    tree = {"equilibrium": {"time_slice": [now]}, "wall": {"description_2d": [description]}}
    (path := folder / "ods.json").write_text(json.dumps(tree))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return Equilibrium.load(path), " ".join(str(each.message) for each in caught)


@pytest.mark.parametrize(
    ("units", "contours"),
    [
        ([unit(LOOP[25:]), unit(LOOP[:11][::-1]), unit(LOOP[11:26])], 1),
        ([unit(LOOP[:18]), unit(LOOP[8:33]), unit(LOOP[24:])], 1),
        ([unit(ANTENNA, closed=1), unit(LOOP[:21]), unit(LOOP[20:])], 2),
        ([unit(ANTENNA), unit(LOOP[:21]), unit(LOOP[20:])], 2),
        ([unit(1.1 * LOOP - (0.17, 0)), unit(LOOP), unit(ANTENNA[[0, 1, 2, 3, 0]])], 3),
    ],
    ids=["shuffled", "overlapping", "closed antenna", "open antenna", "vessel"],
)
def test_the_units_of_an_omas_limiter_give_the_wall(tmp_path, units, contours):
    eq, said = from_omas(tmp_path, {"limiter": {"unit": units}})
    steps = np.diff([np.hypot(*(WALL - corner).T).argmin() for corner in eq.wall]) % len(WALL)
    assert sorted(eq.wall.tolist()) == sorted(WALL.tolist()) and set(steps) in ({1}, {39})
    assert (f"{contours} separate contours" in said) == (contours > 1) and "gap" not in said


def test_wide_gaps_and_mobile_units_are_reported(tmp_path):
    units = [unit(WALL[:15]), unit(WALL[20:35])]
    _, said = from_omas(tmp_path, {"limiter": {"unit": units}, "mobile": {"unit": [{"name": "a"}]}})
    assert "across a gap of" in said and "mobile units" in said


@pytest.mark.parametrize("order", [1, -1])
def test_omas_profiles_may_run_either_way(tmp_path, order):
    eq, _ = from_omas(tmp_path, {}, order)
    assert_allclose([R * eq.field(R, 0.0)[1] for R in (eq.axis[0], GRID_R[-2])], [3.5, 3.4], 1e-4)


def test_an_ion_s_charge_may_be_given_as_a_profile(tmp_path):
    def ion(label, density, **more):
        return {"label": label, "density": [density] * 2, "temperature": [1e3] * 2, **more}

    now = {
        "grid": {"rho_tor_norm": [0, 1]},
        "electrons": {"density": [1e19] * 2, "temperature": [1e3] * 2},
        "ion": [ion("D", 9.7e18), ion("C", 1e17, z_ion_1d=[3, 3])],
    }
    (path := tmp_path / "ods.json").write_text(
        json.dumps({"core_profiles": {"profiles_1d": [now]}})
    )
    assert Plasma.load(path, SOLOVEV)._profiles.species[2].charge == 3


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_start_where_the_wall_steps_back_on_itself(device, dtype):
    wall = [(1.1, -0.9), (2.3, -0.9), (2.3, 0.9), (1.1, 0.9), (1.1, 0.1), (1.1, 0.2)]
    ions = Particles([1.1, 0, 0.15], [[2e6, 0, 0], [-2e6, 0, 0]], species="deuteron")
    result = trace(SOLOVEV, ions, 1e-9, wall=wall, dtype=dtype, device=device)
    assert result.status.tolist() == [Status.CONFINED, Status.HIT_WALL]


def test_a_start_on_the_last_closed_surface(data, device):
    field = Field3D.load(data / "fast_ions" / "wout_circular_tokamak.nc")
    outwards = np.column_stack([np.cos(ANGLES), 0 * ANGLES, np.sin(ANGLES)])
    for speed, status in (-1e7, Status.CONFINED), (1e7, Status.LEFT_GRID):
        protons = Particles((6, 0, 0) + 2 * outwards, speed * outwards, species="proton")
        assert (trace(field, protons, 1e-9, device=device).status == status).all()
    beyond = Particles((6, 0, 0) + 2.02 * outwards, -1e6 * outwards, species="proton")
    with pytest.warns(UserWarning, match="40 of 40 particles are invalid"):
        trace(field, beyond, 1e-8, device=device)


@pytest.mark.parametrize("corners", [3, 8, 500])
def test_points_within_a_wall_are_those_that_matplotlib_finds(corners):
    from matplotlib.path import Path

    from texels.orbits.fields._polygons import encloses

    rng = np.random.default_rng(corners)
    angles, radii = np.sort(rng.uniform(0, 2 * np.pi, corners)), rng.uniform(0.2, 1, corners)
    wall = np.column_stack([2 + radii * np.cos(angles), radii * np.sin(angles)]).round(2)
    points = rng.uniform((0.9, -1.1), (3.1, 1.1), (20_000, 2))
    points[:10] = np.nan
    inside = encloses(wall, *points.T)
    assert inside.any() and np.array_equal(inside, Path(wall).contains_points(points))
