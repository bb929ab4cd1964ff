"""Electric and three-dimensional fields, and the ways to start and to trace, on exact cases."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from physics_inputs import GRID_R, GRID_Z, SOLOVEV, write_geqdsk
from scipy import constants, integrate, special

import texels as tx
from texels.orbits import Equilibrium, Field3D, Particles, Plasma, Result, Status, trace

PSI = SOLOVEV.psi(GRID_R[:, None], GRID_Z)


def deuterons(R=2.0, energy=1e4, pitch=(0.2, 0.9), field=SOLOVEV, **options):
    return Particles.at(field, R, 0.0, energy, pitch, species="deuteron", **options)


def sampled(equilibrium):
    """An equilibrium's field, as a `Field3D` of three periods."""
    R, phi, Z = np.linspace(1.1, 2.3, 49), np.arange(6) * np.pi / 9, np.linspace(-0.9, 0.9, 61)
    return Field3D(R, phi, Z, np.repeat(equilibrium.field(R[:, None], Z)[:, None], 6, axis=1))


@pytest.mark.parametrize("method", ["guiding-centre", "full"])
def test_rotation_adds_to_the_precession_and_conserves_energy(method, device):
    ions = deuterons(pitch=0.25, guiding_centre=True)
    still, turning = (
        trace(SOLOVEV, ions, 5e-4, method, device=device, rotation=omega) for omega in (0, 1e4)
    )
    change = 2 * np.pi * (turning.toroidal_frequency - still.toroidal_frequency)
    assert change == pytest.approx(1e4, rel=0.03)
    assert abs(turning.energy_drift) < 1e-4 < abs(turning.energy / 1e4 - 1)
    assert abs(turning.momentum_drift) < 1e-4


def test_a_relativistic_orbit_in_an_electric_field_solves_the_lorentz_equation():
    start = Particles.at(SOLOVEV, 1.9, 0, 2e7, 0.5, species="electron", relativistic=True)
    m, c, omega = constants.m_e, constants.c, 5e7

    def rate(_, y):
        R, v = np.hypot(*y[:2]), y[3:] / np.sqrt(1 + y[3:] @ y[3:] / c**2)
        BR, Bphi, BZ = SOLOVEV.field(R, y[2])
        B = np.array([BR * y[0] - Bphi * y[1], BR * y[1] + Bphi * y[0], BZ * R]) / R
        # E = -Ω ∇psi vanishes in the frame that turns at Ω.
        return [*v, *(-constants.e / m * np.cross(v - omega * np.array([-y[1], y[0], 0]), B))]

    first = [*start.position[0], *start.velocity[0] * (1 + 2e7 * constants.e / (m * c**2))]
    exact = integrate.solve_ivp(rate, (0, 2e-9), first, "DOP853", rtol=1e-9).y[:3, -1]
    result = trace(SOLOVEV, start, 2e-9, dt=2e-13, rotation=omega)
    assert_allclose(result.position[0], exact, atol=1e-5)
    assert abs(result.energy_drift) < 1e-6 < 1e-4 < abs(result.energy / 2e7 - 1)


@pytest.mark.parametrize("method", ["guiding-centre", "full"])
def test_tracing_back_returns_to_the_start(method, device):
    centres = {"guiding_centre": method != "full"}
    ions, options = deuterons(**centres), {"device": device, "rotation": 2e4, "dt": 2e-9}
    there = trace(SOLOVEV, ions, 1e-5, method, **options)
    again = Particles(there.position, there.velocity, species="deuteron", **centres)
    back = trace(SOLOVEV, again, -6e-6, method, interval=2e-6, **options).resume(-4e-6)
    assert_allclose(back.position, ions.position, atol=1e-6)
    assert_allclose(back.velocity, ions.velocity, atol=10)
    assert_allclose(back.time, -1e-5)
    assert_allclose(back.trajectory.time, -2e-6 * np.arange(6))
    with pytest.raises(ValueError, match="goes back"):
        back.resume(1e-6)


def test_particles_on_the_wall_fly_inwards_and_hit_outwards(device):
    ions = Particles.ensemble(SOLOVEV, 400, species="deuteron", energy=8e4, rho=0.95)
    lost = trace(SOLOVEV, ions, 1e-5, dt=1e-9, device=device)
    hit = (lost.status == Status.HIT_WALL) & (lost.time > 1e-7)
    on_wall = Particles(lost.position[hit], lost.velocity[hit], species="deuteron")
    assert hit.sum() > 20
    assert (trace(SOLOVEV, on_wall, -1e-7, dt=1e-9, device=device).status == Status.CONFINED).all()
    onwards = trace(SOLOVEV, on_wall, 1e-7, dt=1e-9, device=device)
    assert (onwards.status == Status.HIT_WALL).all() and np.quantile(onwards.time, 0.8) < 1e-12


def test_hybrid_losses_are_those_of_full_orbits(device, tmp_path):
    ions = Particles.ensemble(SOLOVEV, 1500, species="deuteron", energy=8e4, rho=0.9)
    full, centres, hybrid = (
        trace(SOLOVEV, ions, 2e-5, method, device=device, interval=5e-6)
        for method in ("full", "guiding-centre", "hybrid")
    )
    assert (hybrid.status != full.status).sum() < 0.25 * (centres.status != full.status).sum()
    assert hybrid.steps.sum() < full.steps.sum()
    assert abs(hybrid.energy_drift).max() < 1e-6 and np.nanmax(abs(hybrid.momentum_drift)) < 2e-3
    both = (hybrid.status == 0) & (full.status == 0)
    assert np.median(abs(hybrid.trajectory.position - full.trajectory.position)[both]) < 0.03
    trace(SOLOVEV, ions, 5e-6, "hybrid", device=device, interval=5e-6).save(tmp_path / "part.nc")
    resumed = Result.load(tmp_path / "part.nc").resume(1.5e-5, device=device)
    assert_allclose(resumed.trajectory.position, hybrid.trajectory.position, atol=1e-5)
    assert_array_equal(resumed.steps, hybrid.steps)


def test_a_guiding_centre_starts_where_it_is_put():
    centres = deuterons(energy=8e4, guiding_centre=True)
    assert_allclose(trace(SOLOVEV, centres, 0, "guiding-centre").position, centres.position)
    start = trace(SOLOVEV, centres, 0)
    assert np.linalg.norm(start.position - centres.position, axis=1).min() > 0.01
    particles = Particles(start.position, start.velocity, species="deuteron")
    assert_allclose(
        trace(SOLOVEV, particles, 0, "guiding-centre").position, centres.position, atol=1e-5
    )


@pytest.mark.parametrize("method", ["guiding-centre", "full"])
def test_a_grid_of_an_equilibrium_gives_its_orbits(method, device, tmp_path):
    ions = deuterons(guiding_centre=method != "full", phi=1.0)
    exact = trace(SOLOVEV, ions, 2e-5, method, 1e-9)
    trace(sampled(SOLOVEV), ions, 1e-5, method, 1e-9, device).save(tmp_path / "part.nc")
    found = Result.load(tmp_path / "part.nc").resume(1e-5, device=device)
    assert_allclose(found.position, exact.position, atol=5e-3)
    assert abs(found.energy_drift).max() < 1e-7


def test_a_field_without_surfaces_takes_only_a_uniform_plasma(tmp_path):
    ions, field = deuterons(), sampled(SOLOVEV)
    found, expected = (
        trace(each, ions, 1e-5, dt=2e-9, plasma=Plasma([0, 1], 1e20, 1e3, 1e3))
        for each in (field, SOLOVEV)
    )
    assert_allclose(found.energy, expected.energy, rtol=1e-6)
    found.save(tmp_path / "run.nc")
    with pytest.raises(ValueError, match="uniform"):
        trace(field, ions, 1e-5, plasma=Plasma([0, 1], [1e20, 1e19], 1e3, 1e3))


def test_a_field_line_that_runs_into_a_sink_ends():
    R, Z = np.linspace(1, 2, 5), np.linspace(-0.5, 0.5, 5)
    B = np.stack(np.broadcast_arrays(1.5 - R[:, None, None], 0, -Z), axis=-1)
    field = Field3D(R, [0], Z, B)
    line = deuterons(R=1.7, pitch=1, field=field)
    assert trace(field, line, 100.0, "field-line").status == Status.INVALID


def test_the_magnetic_moment_in_3d_does_not_depend_on_the_gyrophase():
    field = sampled(SOLOVEV)
    path = trace(field, deuterons(pitch=0.7), 1e-6, dt=2e-10, interval=1e-8).trajectory
    points = Particles(path.position[0], path.velocity[0], species="deuteron")
    mu = trace(field, points, 0, "guiding-centre")._run.markers.state.coordinates.columns.mu
    assert mu.std() < 3e-4 * mu.mean()  # with v∥ = v·b, it would be 6e-3


def test_field_lines_give_the_rotational_transform(device, tmp_path):
    lines = deuterons(R=[1.72, 2.0], pitch=1)
    exact = trace(SOLOVEV, lines, 200.0, "field-line")
    found = trace(sampled(SOLOVEV), lines, 200.0, "field-line", device=device, poincare=10)
    assert exact.rotational_transform[0] == pytest.approx(1 / 1.5, rel=1e-3)
    assert_allclose(found.rotational_transform, exact.rotational_transform, rtol=1e-4)
    assert np.ptp(SOLOVEV.rho(*found.poincare[:2]), axis=1).max() < 1e-4
    assert "field lines" in str(found) and "particles" not in str(found) + repr(found)
    assert not any("load" in axes.get_ylabel() for axes in exact.plot().axes)


def test_ripple_is_the_gradient_of_its_potential_and_moves_trapped_orbits(device):
    ripple = Field3D.ripple(SOLOVEV, 12, 0.02, 2.2)

    def potential(x):
        return 3.4 * 0.02 * (((x[0] + 1j * x[1]) / 2.2) ** 12).imag / 12

    point = np.array([1.3, -1.6, 0.2])
    exact = [(potential(point + h) - potential(point - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    assert_allclose(ripple.at(point), exact, atol=1e-6)
    ions = Particles.ensemble(SOLOVEV, 200, species="deuteron", energy=8e4, rho=0.97, pitch=-0.2)
    result = trace(SOLOVEV, ions, 3e-5, "guiding-centre", device=device, perturbation=ripple)
    assert abs(result.energy_drift).max() < 1e-5 < 1e-3 < np.median(abs(result.momentum_drift))
    tiles, rings = result.wall_map(20, 12), result.wall_load(20)
    assert rings.energy.any()
    assert_allclose((tiles.energy * tiles.area).sum(axis=1), rings.energy * rings.area)


def test_a_circular_coil_has_its_exact_field(tmp_path, device):
    path = tmp_path / "coils.loop"
    path.write_text(
        "A title\r\nPERIODS 1\r\nbegin filament\r\nmirror NIL\r\n1.0D0 0 0.1 1e6 1 loop\r\nend"
    )
    field = Field3D.load(path, R=(0.2, 0.7), Z=(-0.3, 0.3), currents=[2e6], device=device)
    m, far, near = 4 * 0.5 / (1.5**2 + 0.04), np.hypot(1.5, 0.2), 0.5**2 + 0.04
    BZ = 0.4 / far * (special.ellipk(m) + (1 - 0.25 - 0.04) / near * special.ellipe(m))
    assert field.at([0.5, 0, 0.3])[2] == pytest.approx(BZ, rel=1e-6)
    assert field._local(0.5, 1.0, 0.3).B[2] == pytest.approx(BZ, rel=1e-5)
    with pytest.raises(tx.FormatError, match=r"MAKEGRID.*Field3D\.load"):
        Equilibrium.load(path)


def test_equilibria_from_arrays_and_omas_match(tmp_path):
    arrays = Equilibrium.from_arrays(GRID_R, GRID_Z, PSI, 3.4, psi_boundary=SOLOVEV.psi_boundary)
    now = {
        "profiles_2d": [
            {"grid": {"dim1": [*GRID_R], "dim2": [*GRID_Z]}, "psi": (-2 * np.pi * PSI).tolist()}
        ],
        "profiles_1d": {"psi": [0, -2 * np.pi * SOLOVEV.psi_boundary], "f": [3.4, 3.4]},
        "global_quantities": {"ip": SOLOVEV.current, "magnetic_axis": {"r": 1.7, "z": 0}},
    }
    (tmp_path / "ods.json").write_text(json.dumps({"equilibrium": {"time_slice": [now]}}))
    omas = Equilibrium.load(tmp_path / "ods.json")
    for found in arrays, omas:
        assert_allclose(found.field(2.0, 0.2), SOLOVEV.field(2.0, 0.2), atol=1e-4)
        assert found.rho(2.0, 0.2) == pytest.approx(SOLOVEV.rho(2.0, 0.2), abs=1e-4)


def test_what_other_codes_leave_out_of_an_omas_file(tmp_path):
    inside = SOLOVEV.rho(GRID_R[:, None], GRID_Z) < 1
    psi = np.where(inside, -2 * np.pi * PSI, np.nan)
    levels = [0, -np.pi * SOLOVEV.psi_boundary, -2 * np.pi * SOLOVEV.psi_boundary]
    now = {
        "profiles_2d": [{"grid": {"dim1": [*GRID_R], "dim2": [*GRID_Z]}, "psi": psi.tolist()}],
        "profiles_1d": {"psi": levels, "f": [3.4] * 3, "q": [1.5, 2, np.nan]},
        "global_quantities": {"ip": -9e40},
    }
    (path := tmp_path / "ods.json").write_text(json.dumps({"equilibrium": {"time_slice": [now]}}))
    with pytest.warns(UserWarning) as caught:
        eq = Equilibrium.load(path)
    assert_allclose(eq.field(2.0, 0.2), SOLOVEV.field(2.0, 0.2), atol=1e-3)
    said = " ".join(str(each.message) for each in caught)
    assert "gives no plasma current" in said and "nan" not in said

    for values in psi, -2 * np.pi * PSI:
        values[len(GRID_R) // 2, len(GRID_Z) // 2] = np.nan
        now["profiles_2d"][0]["psi"] = values.tolist()
        path.write_text(json.dumps({"equilibrium": {"time_slice": [now]}}))
        with pytest.raises(tx.FormatError, match="psi must be finite"):
            Equilibrium.load(path)

    now["profiles_2d"][0]["psi"] = (-2 * np.pi * PSI).tolist()
    box = {"outline": {"r": [1.05, 2.3, 2.3, 1.05], "z": [-0.9, -0.9, 0.9, 0.9]}}
    wall = {"description_2d": [{"vessel": {}}, {"limiter": {"unit": [box]}}]}
    path.write_text(json.dumps({"equilibrium": {"time_slice": [now]}, "wall": wall}))
    with pytest.warns(UserWarning):
        assert Equilibrium.load(path).wall[:, 0].tolist() == box["outline"]["r"]


def test_coils_that_would_give_a_wrong_field(tmp_path):
    path, head = tmp_path / "coils.loop", "periods 1\nbegin filament\nmirror NIL\n"
    for text, words in (head, "no line 'end'"), (head.replace("NIL", "Z"), "is not used"):
        path.write_text(text + "1 0 0 1e6 1 loop\n" + "end" * ("Z" in text))
        with pytest.warns(UserWarning, match=words):
            Field3D.load(path)
    path.write_text(head + "1 0 0 1e6 1 a\n0 1 0 1e6 1 a\nend")
    with pytest.raises(tx.FormatError, match="line 5: a coil of one row is a circle"):
        Field3D.load(path)
    with pytest.raises(tx.FormatError, match="a MAKEGRID coils file, not a table of a wall"):
        trace(SOLOVEV, deuterons(), 0, wall=path)
    with pytest.raises(tx.FormatError, match="a MAKEGRID coils file, not a table of particles"):
        Particles.load(path, SOLOVEV)


def test_the_flags_for_a_box_an_ion_and_a_slice(tmp_path, command):
    (coils := tmp_path / "coils.loop").write_text("periods 1\n3 0 0 1e6 1 loop\nend")
    done = command("orbits", "info", coils, "--box", "1,2,-0.5,0.25", "--grid", "8,1,8")
    assert "R 1 to 2 m, Z -0.5 to 0.25 m" in done.out
    for field in coils, "solovev":
        assert "--slice is for OMAS" in command("orbits", "info", field, "--slice", "1s").err
    (table := tmp_path / "p.csv").write_text("rho,ne,Te,Ti\n0,1e20,1e4,1e4\n1,5e19,2e3,2e3\n")
    words = "orbits", "trace", "solovev", "--time=1us", "--species=alpha", "--energy=1MeV", "-n2"
    words += "--plasma", table, "-o", tmp_path / "run.nc", "--ions"
    assert command(*words, "D=0.96,183.8:40=1e-3").status == 0
    plasma = tx.orbits.Result.load(tmp_path / "run.nc")._run.background.plasma
    assert repr(plasma) == "<Plasma of deuteron, (183.8 u, 40 e)>"
    assert "twice" in command(*words, "D=0.5,D=0.5").err
    assert "p.csv" not in command(*words, "W=1").err


def test_toroidal_rho_passes_nan_on():
    assert_allclose(SOLOVEV.toroidal_rho(SOLOVEV.rho([1.7, 99], 0)), [0, np.nan], atol=1e-3)


def test_constant_psi_outside_keeps_the_edge_field_and_ends_orbits(tmp_path, monkeypatch):
    psi = SOLOVEV.psi
    monkeypatch.setattr(SOLOVEV, "psi", lambda R, Z: np.maximum(psi(R, Z), SOLOVEV.psi_boundary))
    with pytest.warns(UserWarning, match="constant outside the plasma") as caught:
        eq = Equilibrium.load(write_geqdsk(tmp_path / "g"))
    assert len(caught) == 1
    assert_allclose(eq.field(*SOLOVEV.boundary.T), SOLOVEV.field(*SOLOVEV.boundary.T), atol=0.01)
    ions = Particles.ensemble(eq, 100, species="deuteron", energy=8e4, rho=0.9)
    for wall in True, False:
        result = trace(eq, ions, 1e-5, wall=wall)
        x, y, z = result.position[result.status != Status.CONFINED].T
        assert len(z) > 10
        assert_allclose(SOLOVEV.rho(np.hypot(x, y), z), 1, atol=0.005)


def test_a_wall_beyond_the_grid_is_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="wall extends 0.068 m beyond the grid"):
        Equilibrium.load(write_geqdsk(tmp_path / "g", wall=SOLOVEV.wall))
    with pytest.warns(UserWarning, match="wall extends .* beyond the grid"):
        trace(SOLOVEV, deuterons(), 0, wall=[(1, -1), (5, -1), (5, 1), (1, 1)])


def test_the_command_passes_every_option_on(tmp_path, command):
    table, output = tmp_path / "profiles.csv", tmp_path / "run.nc"
    table.write_text("rho_tor,ne,Te,Ti,omega\n0,1e20,1e4,1e4,2e4\n1,5e19,2e3,2e3,0\n")
    flags = (
        "--time 1ms --fusion -n 20 --seed 3 --ions D=0.6,T=0.4 --acceleration 200 --bins 5,4,3 "
        "--stop-energy 100keV --rotation plasma --ripple 18,0.01 --method guiding-centre -n 20"
    )
    files = ["--plasma", str(table), "-o", str(output), "--plot", str(tmp_path / "run.png")]
    done = command("orbits", "trace", "solovev", *flags.split(), *files)
    assert done.status == 0 and "--number is given 2 times" in done.err
    plasma = Plasma.load(table, SOLOVEV, ions={"D": 0.6, "T": 0.4})
    expected = trace(
        SOLOVEV,
        Particles.fusion_alphas(SOLOVEV, plasma, 20, seed=3),
        1e-3,
        "guiding-centre",
        plasma=plasma,
        stop_energy=1e5,
        acceleration=200,
        seed=3,
        rotation=plasma.rotation,
        perturbation=Field3D.ripple(SOLOVEV, 18, 0.01),
        bins=(5, 4, 3),
    )
    saved = Result.load(output)
    assert_array_equal(saved.position, expected.position)
    assert_allclose(saved.distribution.density, expected.distribution.density)
    assert str(saved) == str(expected)


@pytest.mark.parametrize("method", ["guiding-centre", "hybrid"])
def test_the_length_of_a_launch_changes_nothing(method, device, monkeypatch):
    plasma = Plasma([0, 1], [1e20, 5e19], [1e4, 2e3], [1e4, 2e3])
    alphas = Particles.fusion_alphas(SOLOVEV, plasma, 40, seed=3)
    ripple, ends = Field3D.ripple(SOLOVEV, 18, 0.01), []
    for steps in 7, 10_000:
        for limit in "MIN_LAUNCH_STEPS", "MAX_LAUNCH_STEPS":
            monkeypatch.setattr(f"texels.orbits._run.{limit}", steps)
        options = {"plasma": plasma, "acceleration": 200, "rotation": 2e4, "perturbation": ripple}
        ends.append(trace(SOLOVEV, alphas, 4e-3, method, device=device, **options).position)
    assert_array_equal(*ends)


def test_a_full_orbit_that_is_resumed_within_a_step_has_the_same_collisions(device):
    plasma = Plasma([0, 1], 5e19, 3e3, 3e3)
    ions = Particles.ensemble(SOLOVEV, 20, species="deuteron", energy=8e4, rho=0.4)
    options = {"plasma": plasma, "acceleration": 100, "poincare": 9, "device": device}
    whole = trace(SOLOVEV, ions, 0.01, **options)
    just_past_the_plane = np.nanmax(whole.poincare.time[:, 1]) + 1e-9
    resumed = trace(SOLOVEV, ions, just_past_the_plane, **options)
    assert (
        np.isfinite(resumed.poincare.time[:, 1]) == np.isfinite(whole.poincare.time[:, 1])
    ).all()
    resumed = resumed.resume(0.01 - just_past_the_plane, device=device)
    assert_allclose(resumed.position, whole.position, atol=1e-7)
    assert_allclose(resumed.poincare, whole.poincare, atol=1e-7)
