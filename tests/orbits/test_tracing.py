from dataclasses import asdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texels as tx
from texels.demos import DEMOS
from texels.orbits import Equilibrium, Particles, Result, Status, trace

EQ = Equilibrium.solovev()
METHODS = ["full", "guiding-centre"]


def ions(n=21, **where):
    return Particles.ensemble(EQ, n, species="deuteron", energy=80e3, **where or {"rho": 0.9})


def test_solovev_is_its_formula():
    R, Z, k = np.array([1.2, 1.9]), np.array([0.3, -0.4]), -2 * 1.6 / (2 * 1.7**2 * 1.5)
    exact = [-2 * k * R * Z / 1.6**2, 3.4 / R, k * (2 * Z**2 / 1.6**2 + R**2 - 1.7**2)]
    assert_allclose(EQ.field(R, Z).T, exact, atol=1e-6)


def test_boris_is_of_second_order(device):
    p = ions(rho=0.4)
    a, b, c = (trace(EQ, p, 3e-7, dt=dt, device=device).position for dt in (1e-9, 5e-10, 2.5e-10))
    assert np.linalg.norm(a - b) / np.linalg.norm(b - c) == pytest.approx(4, rel=0.02)


def test_guiding_centre_approaches_the_full_orbit(device):
    gaps = []
    for energy in 16e3, 1e3:
        p = Particles.at(EQ, 2.0, 0, energy, [0.9, -0.8, 0.3], species="deuteron")
        full, centre = (trace(EQ, p, 0.08 / energy**0.5, m, device=device) for m in METHODS)
        gaps.append(abs(full.poloidal_frequency / centre.poloidal_frequency - 1).max())
        assert_allclose(full.toroidal_frequency, centre.toroidal_frequency, rtol=0.05)
        assert list(centre.orbit_class) == ["co-passing", "counter-passing", "trapped"]
    assert gaps[1] < gaps[0] / 3 < 0.003


def test_relativistic_electrons_gyrate_slower_and_have_positive_periods(device):
    p = Particles.at(EQ, 1.7, 0, 1e6, 0, species="electron", relativistic=True)
    period = 2 * np.pi * (1 + 1e6 / 510998.95) * 9.1093837e-31 / (1.602176634e-19 * 2)
    r = trace(EQ, p, period, dt=period / 500, device=device)
    assert_allclose(r.velocity, p.velocity, atol=3e8 * 0.01)
    p = Particles.at(EQ, 2.0, 0, 1e4, [0.2, 0.9], species="electron")
    assert (trace(EQ, p, 2e-5, METHODS[1], device=device).poloidal_frequency > 0).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_nothing_leaks_through_the_wall(method, dtype, device):
    box = [[1.2, -0.5], [2.1, -0.5], [2.1, 0.5], [1.2, 0.5]]
    r = trace(EQ, ions(2001, rho=0.5), 2e-5, method, wall=box, dtype=dtype, device=device)
    R, Z, hit = np.hypot(*r.position.T[:2]), r.position[:, 2], r.status == Status.HIT_WALL
    gap = np.minimum(0.45 - abs(R - 1.65), 0.5 - abs(Z))
    assert 100 < hit.sum() < 1900
    assert abs(gap[hit]).max() < 2e-5
    assert gap[~hit].min() > 0
    assert r.losses().fraction[-1] == pytest.approx(hit.mean())
    load = r.wall_load()
    assert load.particles @ load.area == pytest.approx(hit.sum())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_number_that_overflows_makes_a_particle_invalid(method):
    p = Particles([[2, 0, 0], [1e300, 0, 0]], [[1e300, 0, 0], [0, 1e6, 0]], species="proton")
    with pytest.warns(UserWarning, match="2 of 2"):
        assert "2 invalid" in str(trace(EQ, p, 1e-6, method))


@pytest.mark.parametrize("method", METHODS)
def test_a_nan_is_never_a_loss(method, device):
    p = Particles([[2, 0, 0], [np.nan, 0, 0], [9, 0, 0]], [1e5, 1e6, 0], species="proton")
    with pytest.warns(match="2 of 3"):
        r = trace(EQ, p, 1e-6, method, device=device)
    assert r.status.tolist() == [0, 3, 3]
    assert r.losses().fraction[-1] == 0


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_or_interrupted_run_goes_on_alike(method, device, tmp_path):
    options = {"interval": 1e-6, "poincare": 3, "device": device}
    whole = trace(EQ, ions(), 4e-5, method, **options)
    trace(EQ, ions(), 2e-5, method, **options).save(tmp_path / "half.nc")

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.warns(match="interrupted"):
        part = trace(EQ, ions(), 4e-5, method, progress=interrupt, **options)
    assert part.interrupted
    for r in Result.load(tmp_path / "half.nc").resume(2e-5, device=device), part.resume():
        assert_array_equal(r.status, whole.status)
        assert_allclose(r.time, whole.time, rtol=1e-5)
        assert_allclose(r.trajectory.position, whole.trajectory.position, atol=1e-4)
        assert_allclose(r.poincare.R, whole.poincare.R, atol=1e-4)
    confined = whole.status == Status.CONFINED
    assert_allclose(whole.trajectory.position[confined, -1], whole.position[confined], atol=1e-12)
    saved = pytest.importorskip("xarray").open_dataset(tmp_path / "half.nc", engine="h5netcdf")
    assert saved.equals(Result.load(tmp_path / "half.nc").to_xarray())
    assert saved.velocity.units == "m/s"


def test_field_lines_stay_on_their_surface(device):
    r = trace(EQ, ions(5, rho=0.5), 300, "field-line", poincare=20, device=device)
    assert_allclose(EQ.rho(r.poincare.R, r.poincare.Z), 0.5, atol=1e-4)


def test_the_texture_unit_is_near_exact_linear(device):
    eqs = [Equilibrium.solovev(interpolation="linear", precision=p) for p in ("exact", "hardware")]
    exact, unit = (trace(eq, ions(rho=0.3), 1e-6, device=device).position for eq in eqs)
    assert_allclose(unit, exact, atol=1e-3)


def test_an_even_profile_fills_the_volume():
    p, grid = ions(20000, profile=[1, 1]), np.mgrid[0.8:2.3:300j, -1:1:300j]
    rho = EQ.rho(*grid)
    fraction = grid[0][rho < 0.5].sum() / grid[0][rho < 1].sum()
    found = EQ.rho(np.hypot(*p.position.T[:2]), p.position[:, 2])
    assert np.mean(found < 0.5) == pytest.approx(fraction, abs=0.01)


def test_refusals():
    with pytest.raises(MemoryError, match="saved points"):
        trace(EQ, ions(), 1, interval=1e-12)
    with pytest.raises(ValueError, match="duration"):
        trace(EQ, ions(), np.nan)
    with pytest.raises(ValueError, match="relativistic"):
        Particles.at(EQ, 2, 0, 1e6, 0, species="electron")
    with pytest.raises(ValueError, match="kg"):
        Particles([2, 0, 0], [0, 0, 1], mass=2, charge=1)
    assert len(trace(EQ, ions(0), 1e-6).position) == 0


def test_every_kernel_compiles_for_the_gpu(ptx, tmp_path):
    (tmp_path / "coils").write_text("periods 1\n3 0 0 1e4 1 loop\nend")
    with ptx("orbits"):
        physics = {
            "perturbation": tx.orbits.Field3D.load(tmp_path / "coils", shape=(8, 4, 8)),
            "plasma": tx.orbits.Plasma([0, 1], 1e20, 1e4, 1e4),
            "rotation": 1e4,
        }
        for method in "hybrid", "full":
            trace(EQ, ions(), 1e-7, method, relativistic=True, **physics).resume(1e-7)
        for method in METHODS:
            trace(EQ, ions(), 1e-7, method)


@pytest.mark.parametrize("method", [*METHODS, "field-line"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_pusher_uses_doubles_on_the_gpu_only_if_asked_to(ptx, method, dtype):
    # Starting a run evaluates the field in float64. Going on with one launches only the pusher.
    start = trace(EQ, ions(), 0, method, dtype=dtype)
    with ptx() as code:
        start.resume(1e-7)
    (pusher,) = code
    assert (".f64" in pusher) == (dtype == "float64")


def test_demo(device, tmp_path):
    assert "hit the wall" in DEMOS["orbits"](tmp_path, device)


def test_commands(command, tmp_path):
    run, picture = tmp_path / "run.nc", tmp_path / "run.png"
    assert "96 sides" in command("orbits", "info", "solovev").out
    start = "orbits", "trace", "solovev", "--species", "alpha", "-n", 30, "--time", "2us"
    done = command(*start, "--energy", "3.5MeV", "-o", run, "--plot", picture)
    assert (done.status, picture.exists()) == (0, True)
    assert "collisionless" in done.out
    assert "3e-06 s" in command("orbits", "resume", run, "--time", "1us").out
    assert "MeV" in command(*start, "--energy", "3.5 volts").err
    with pytest.raises(tx.FormatError):
        Result.load(picture)


@pytest.mark.parametrize("method", ["full", "guiding-centre"])
def test_particles_started_in_batches_are_as_if_started_together(monkeypatch, method):
    eq = tx.orbits.Equilibrium.solovev()
    alphas = tx.orbits.Particles.ensemble(eq, 96, species="alpha", energy=3.5e6)
    alphas.position[70] = 9
    results = []
    for batch in 96, 32, 7:
        monkeypatch.setattr("texels.orbits._run.START_BATCH", batch)
        with pytest.warns(UserWarning, match="1 of 96 .* row 70") as caught:
            results.append(tx.orbits.trace(eq, alphas, 1e-6, method, interval=5e-7))
        assert caught[0].filename == __file__
        np.testing.assert_equal(
            asdict(results[-1]._run.markers.state), asdict(results[0]._run.markers.state)
        )


def test_a_complex_duration_is_refused():
    with pytest.raises(TypeError, match="duration must be a real number"):
        trace(EQ, ions(), np.complex128(1e-6 + 1j))
