"""Five real equilibria, against orbits that SciPy's DOP853 integrated."""

import json

import numpy as np
import pytest
import scipy.constants
from numpy.testing import assert_allclose

from texels.orbits import Equilibrium, Particles, Status, trace
from texels.orbits.files._geqdsk import read_geqdsk

pytestmark = pytest.mark.filterwarnings("ignore:.*COCOS 02")
MAST, NSTX, DIIID = "mast.geqdsk", "nstxu_g204700.00238", "diiid_g184833.03600"
SPARC, ITER = "sparc_lsn_prd.geqdsk", "iter_hybrid_cocos11.eqdsk"
STEPS = 2000  # a gyration


@pytest.fixture(params=[MAST, NSTX, DIIID, SPARC, ITER, "Bfile.txt"], scope="module")
def machine(request, data):
    reference = json.loads((data / "equilibria/reference_orbits.json").read_text())["equilibria"]
    path = data / "equilibria" / request.param
    return Equilibrium.load(path), reference.get(request.param, reference[MAST]), path


def particle(orbit):
    return Particles(orbit["x0"], orbit["v0"], mass=orbit["mass"], charge=orbit["charge"])


def test_field_points(machine):
    eq, reference, path = machine
    assert eq.psi_scale == pytest.approx(reference["psi_scale"])
    assert eq.rho(*eq.axis) < 1e-6
    for p in reference["field_points"]:
        # The table's psi is rounded by 5e-7, and the spline's slope weighs that by 3 over a cell.
        tolerance = (
            3 * p["quintic_dB"] + 3 * 5e-7 / (0.03 * p["R"]) if path.suffix == ".txt" else 1e-9
        )
        assert_allclose(eq.field(p["R"], p["Z"]), [p["BR"], p["Bphi"], p["BZ"]], 0, tolerance)


def test_orbits_classes_and_hits(machine, device):
    eq, reference, path = machine
    rounding = 1e-4 * (path.suffix == ".txt")  # six decimals, for each ten gyrations
    for orbit in reference["orbits"]:
        period, hit = orbit["gyro_period"], orbit["hit"]

        def tolerance(state, period=period, radius=orbit["larmor_radius"]):
            n = state["t"] / period
            return 3 * state["quintic_dx"] + 84 * n / STEPS**2 * radius + rounding * n / 10 + 1e-8

        for state in orbit["states"]:
            r = trace(eq, particle(orbit), state["t"], dt=period / STEPS, device=device)
            assert np.linalg.norm(r.position[0] - state["x"]) < tolerance(state)
        if hit:
            r = trace(eq, particle(orbit), 2 * hit["t"], dt=period / STEPS, device=device)
            assert r.status[0] == (Status.LEFT_GRID if eq.wall is None else Status.HIT_WALL)
            assert np.linalg.norm(r.position[0] - hit["x"]) < tolerance(hit)
            assert r.time[0] == pytest.approx(hit["t"], rel=1e-4)
        r = trace(eq, particle(orbit), 5000 * period, device=device)
        assert r.orbit_class[0].endswith(orbit["orbit_class"])


def stated_q(path):
    """Read the file's own |q| at normalised flux 0.25. The table was made from MAST's file."""
    path = path.with_name(MAST) if path.suffix == ".txt" else path
    profile = read_geqdsk(path, path.read_bytes()).q
    return abs(np.interp(0.25, np.linspace(0, 1, len(profile)), profile))


def test_field_lines_give_the_files_q(machine, device):
    eq, reference, path = machine
    R = np.linspace(eq.axis[0], eq.boundary[:, 0].max(), 400)
    normalised_flux = (eq.psi(R, eq.axis[1]) - reference["psi_axis"]) / (
        reference["psi_boundary"] - reference["psi_axis"]
    )
    line = Particles.at(eq, np.interp(0.25, normalised_flux, R), eq.axis[1], 1, 1, species="proton")
    r = trace(eq, line, 500, "field-line", device=device)
    assert abs(r.toroidal_frequency / r.poloidal_frequency) == pytest.approx(
        stated_q(path), rel=0.01
    )


@pytest.mark.parametrize("name", [DIIID, SPARC])
def test_the_reader_agrees_with_freeqdsk(data, name):
    path = data / "equilibria" / name
    with path.open() as file:
        ours, theirs = (
            read_geqdsk(path, path.read_bytes()),
            pytest.importorskip("freeqdsk.geqdsk").read(file),
        )
    assert (ours.psi == theirs.psi).all()
    assert (theirs.fpol == ours.F).all()


def test_the_field_has_the_signs_and_sizes_of_the_files_current_and_F(machine):
    """The file's current and F at the edge are recorded in reference_orbits.json."""
    eq, reference, _ = machine
    corners = eq.boundary
    sides = np.roll(corners, -1, axis=0) - corners
    R, Z = (corners + sides / 2).T
    BR, Bphi, BZ = eq.field(R, Z).T
    assert np.median(R * Bphi) == pytest.approx(reference["F_edge"], rel=1e-3)
    # By Ampère's law. R × Z points along -phi, so a path that is anticlockwise in (R, Z) has -I.
    anticlockwise = np.sign(R @ sides[:, 1])
    current = -anticlockwise * (BR @ sides[:, 0] + BZ @ sides[:, 1]) / scipy.constants.mu_0
    assert current == pytest.approx(reference["plasma_current"], rel=0.01)


def test_the_field_is_nan_off_the_grid(machine):
    eq, _, _ = machine
    assert np.isnan(eq.field([20, eq.axis[0]], [0, 20])).all()


def test_momentum_is_kept_by_the_spline_and_not_by_linear(data, device):
    drifts = []
    for interpolation in "cubic", "linear":
        eq = Equilibrium.load(data / "equilibria" / DIIID, interpolation=interpolation)
        ions = Particles.ensemble(eq, 64, species="deuteron", energy=80e3, rho=0.5)
        r = trace(eq, ions, 3.5e-4, dt=3.5e-9, device=device)
        drifts.append(np.median(abs(r.momentum_drift)))
    assert drifts[0] < 1e-5
    assert drifts[1] > 100 * drifts[0]
