"""Five real equilibria, against orbits that SciPy's DOP853 integrated."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from texels.orbits import Equilibrium, Particles, Status, trace
from texels.orbits.files._geqdsk import read_geqdsk

pytestmark = pytest.mark.filterwarnings("ignore:.*COCOS 02")
MAST, NSTX, DIIID = "mast.geqdsk", "nstxu_g204700.00238", "diiid_g184833.03600"
SPARC, ITER = "sparc_lsn_prd.geqdsk", "iter_hybrid_cocos11.eqdsk"
STEPS = 2000  # a gyration


@pytest.fixture(params=[MAST, NSTX, DIIID, SPARC, ITER, "Bfile.txt"], scope="module")
def machine(request, data):
    known = json.loads((data / "equilibria/reference_orbits.json").read_text())["equilibria"]
    path = data / "equilibria" / request.param
    return Equilibrium.load(path), known.get(request.param, known[MAST]), path


def particle(orbit):
    return Particles(orbit["x0"], orbit["v0"], mass=orbit["mass"], charge=orbit["charge"])


def test_field_points(machine):
    eq, known, path = machine
    assert eq.psi_scale == pytest.approx(known["psi_scale"])
    assert eq.rho(*eq.axis) < 1e-6
    for p in known["field_points"]:
        # The table's psi is rounded by 5e-7, and the spline's slope weighs that by 3 over a cell.
        slack = 3 * p["quintic_dB"] + 3 * 5e-7 / (0.03 * p["R"]) if path.suffix == ".txt" else 1e-9
        assert_allclose(eq.field(p["R"], p["Z"]), [p["BR"], p["Bphi"], p["BZ"]], 0, slack)


def test_orbits_classes_and_hits(machine, device):
    eq, known, path = machine
    rounding = 1e-4 * (path.suffix == ".txt")  # six decimals, for each ten gyrations
    for orbit in known["orbits"]:
        period, hit = orbit["gyro_period"], orbit["hit"]

        def slack(state, period=period, radius=orbit["larmor_radius"]):
            n = state["t"] / period
            return 3 * state["quintic_dx"] + 84 * n / STEPS**2 * radius + rounding * n / 10 + 1e-8

        for state in orbit["states"]:
            r = trace(eq, particle(orbit), state["t"], dt=period / STEPS, device=device)
            assert np.linalg.norm(r.position[0] - state["x"]) < slack(state)
        if hit:
            r = trace(eq, particle(orbit), 2 * hit["t"], dt=period / STEPS, device=device)
            assert r.status[0] == (Status.LEFT_GRID if eq.wall is None else Status.HIT_WALL)
            assert np.linalg.norm(r.position[0] - hit["x"]) < slack(hit)
            assert r.time[0] == pytest.approx(hit["t"], rel=1e-4)
        r = trace(eq, particle(orbit), 5000 * period, device=device)
        assert r.orbit_class[0].endswith(orbit["orbit_class"])


def test_field_lines_give_the_files_q(machine, device):
    eq, _, path = machine
    ours = read_geqdsk(path)
    if ours is None:
        return
    R = np.linspace(eq.axis[0], eq.boundary[:, 0].max(), 400)
    start = np.interp(0.5, eq.rho(R, eq.axis[1]), R)
    line = Particles.at(eq, start, eq.axis[1], 1, 1, species="proton")
    r = trace(eq, line, 500, "field-line", device=device)
    q = ours.q[len(ours.q) // 4]
    assert abs(r.toroidal_frequency / r.poloidal_frequency) == pytest.approx(abs(q), rel=0.01)


@pytest.mark.parametrize("name", [DIIID, SPARC])
def test_the_reader_agrees_with_freeqdsk(data, name):
    path = data / "equilibria" / name
    with path.open() as file:
        ours, theirs = read_geqdsk(path), pytest.importorskip("freeqdsk.geqdsk").read(file)
    assert (ours.psi == theirs.psi).all()
    assert (theirs.fpol == ours.F).all()


@pytest.mark.parametrize(
    ("name", "R", "component", "tesla"),
    [
        (DIIID, 2, 2, 0.19711),
        (DIIID, 2, 1, -1.75735),
        (NSTX, 1.3, 2, -0.14041),
        (MAST, 1.2, 1, 0.38797),
        (SPARC, 2.2, 2, -2.73918),
    ],
)
def test_signs(data, name, R, component, tesla):
    eq = Equilibrium.load(data / "equilibria" / name)
    assert eq.field(R, 0)[component] == pytest.approx(tesla, abs=1e-5)
    assert np.isnan(eq.field([9, R], [0, 9])).all()


def test_momentum_is_kept_by_the_spline_and_not_by_linear(data, device):
    drifts = []
    for interpolation in "cubic", "linear":
        eq = Equilibrium.load(data / "equilibria" / DIIID, interpolation=interpolation)
        ions = Particles.ensemble(eq, 64, species="deuteron", energy=80e3, rho=0.5)
        r = trace(eq, ions, 3.5e-4, dt=3.5e-9, device=device)
        drifts.append(np.median(abs(r.momentum_drift)))
    assert drifts[0] < 1e-5
    assert drifts[1] > 100 * drifts[0]
