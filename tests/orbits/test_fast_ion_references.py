"""Real files against ASCOT5, simsopt and their own contents."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import netcdf_file

import texels as tx
from texels.orbits import Equilibrium, Field3D, Particles, Plasma, Status, trace

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def files(data):
    return data / "fast_ions"


def test_precession_in_diiid(files, device):
    eq = Equilibrium.load(files / "g145419.02100")
    ions = Particles.at(eq, 2.1, 0, 1e4, [0.2, 0.3], species="deuteron", guiding_centre=True)
    for omega, expected in (None, [5060, 4690]), (2e4, [25031, 24651]):
        result = trace(eq, ions, 1e-3, "guiding-centre", device=device, rotation=omega)
        assert_allclose(2 * np.pi * result.toroidal_frequency, expected, rtol=0.01)


def test_losses_with_the_rotation_of_an_omas_file(files, device):
    eq = Equilibrium.load(files / "D3D_standard_Lmode.json")
    plasma = Plasma.load(files / "D3D_standard_Lmode.json", eq)
    ions = Particles.load(files / "efield_markers.txt", species="deuteron", relativistic=True)
    assert repr(plasma) == "<Plasma of deuteron, carbon>"
    for rotation, expected in (None, 30), (plasma.rotation, 28):
        result = trace(eq, ions, 5e-5, device=device, rotation=rotation)
        assert abs((result.status == Status.HIT_WALL).sum() - expected) <= 2
        assert np.nanmax(abs(result.energy_drift)) < 1e-3


@pytest.mark.parametrize(("amplitude", "lost", "spread"), [(0.003, 0, 0.0045), (0.015, 2, 0.033)])
def test_ripple_in_sparc(files, device, amplitude, lost, spread):
    eq = Equilibrium.load(files / "sparc_dn.geqdsk")
    given = Particles.load(files / "ripple_markers.txt", species="alpha")
    # Strong ripple makes orbits chaotic, so the figures are taken over slightly displaced copies.
    copies = 16 if lost else 1
    position = np.concatenate([given.position * (1 + 1e-7 * k) for k in range(copies)])
    alphas = Particles(position, np.tile(given.velocity, (copies, 1)), species="alpha")
    ripple = Field3D.ripple(eq, 18, amplitude, 2.42)
    options = {"device": device, "perturbation": ripple, "tolerance": 1e-7}
    result = trace(eq, alphas, 1e-3, "guiding-centre", **options)
    confined = result.status == Status.CONFINED
    assert abs((~confined).sum() / copies - lost) <= 2
    assert 1 / 1.5 < np.sqrt(np.mean(result.momentum_drift[confined] ** 2)) / spread < 1.5


def test_toroidal_rho_converts_as_the_profiles_own_flux(files):
    eq = Equilibrium.load(files / "sparc_dn.geqdsk")
    converted, own = (Plasma.load(files / "sparc_transp.txt", each) for each in (eq, None))
    assert_allclose(converted.rho, own.rho, atol=0.02)
    assert repr(Plasma.load(files / "example.input.gacode")) == "<Plasma of deuteron, argon, neon>"


def test_ncsx_coils(files, device):
    field = Field3D.load(files / "coils.ncsx", device=device)
    expected = [[0, 1.449873, 0.185483], [-1.039274, 1.023259, -0.097306]]
    assert_allclose(field.at([[1.6, 0, 0], [1.2, 0.8, 0.1]]), expected, atol=2e-6)
    proton = Particles.at(field, 1.65, 0, 1e3, 0.8, species="proton", guiding_centre=True)
    end = trace(field, proton, 5e-5, "guiding-centre", device=device).position[0]
    assert np.linalg.norm(end - [0.7424, -1.1212, -0.1396]) < 5e-3
    assert "periods  3" in str(Field3D.load(files / "mgrid_ncsx_lowres_test.nc"))


def test_li383_has_its_own_iota_and_ends_orbits_at_its_boundary(files, device):
    field = Field3D.load(files / "wout_li383.nc")
    with netcdf_file(files / "wout_li383.nc", mmap=False) as file:
        iota = file.variables["iotaf"].data
    for rho in 0.1, 0.5, 0.97:
        lines = Particles.ensemble(field, 2, species="proton", energy=1, rho=rho, pitch=1)
        found = trace(field, lines, 3000.0, "field-line", device=device).rotational_transform
        assert_allclose(found, np.interp(rho**2, np.linspace(0, 1, len(iota)), iota), rtol=0.01)
    for rho, error in (0, 0.02), (0.05, 1e-4), (0.5, 1e-6), (1, 1e-5):
        drawn = Particles.ensemble(field, 100, species="proton", energy=1, rho=rho)
        assert_allclose(field.rho(drawn.position), rho, atol=error)
    ions = Particles.ensemble(field, 50, species="proton", energy=5e4, rho=0.9)
    for method in "full", "guiding-centre", "hybrid":
        result = trace(field, ions, 2e-5, method, device=device)
        lost = (result.status == Status.LEFT_GRID) & (result.time > 0)
        assert lost.sum() > 5
        assert_allclose(field.rho(result.position[lost]), 1, atol=5e-3)
    with pytest.raises(tx.FormatError, match="VMEC"):
        Equilibrium.load(files / "wout_li383.nc")


def test_an_axisymmetric_vmec_file_keeps_toroidal_momentum(files, device):
    field = Field3D.load(files / "wout_circular_tokamak.nc")
    alphas = Particles.ensemble(field, 16, species="alpha", energy=3.5e6, rho=0.5)
    result = trace(field, alphas, 2e-4, "guiding-centre", device=device)
    assert abs(result.momentum_drift).max() < 1e-4


def test_precise_quasisymmetry_confines_alphas(files, device):
    field = Field3D.load(files / "wout_precise_qa.nc")
    options = {"energy": 3.5e6, "rho": 0.3**0.5, "guiding_centre": True}
    alphas = Particles.ensemble(field, 100, species="alpha", **options)
    result = trace(field, alphas, 1e-3, "guiding-centre", device=device, tolerance=1e-7)
    assert (result.status != Status.CONFINED).sum() <= 2


@pytest.mark.parametrize("name", ["mast.geqdsk", "nstxu_g204700.00238", "sparc_lsn_prd.geqdsk"])
@pytest.mark.parametrize("is_given", [True, False])
def test_psi_that_is_clipped_at_the_boundary_keeps_the_edge_field(data, name, is_given):
    eq = Equilibrium.load(data / "equilibria" / name)
    R, Z, psi = eq._data.R, eq._data.Z, eq._data.psi
    clipped = np.where(eq._data.normalised(psi) < 1, psi, eq.psi_boundary)
    with pytest.warns(UserWarning, match="constant outside the plasma") as caught:
        found = Equilibrium.from_arrays(
            R, Z, clipped, eq._data.F, psi_boundary=eq.psi_boundary if is_given else None
        )
    points = (eq.axis + 0.985 * (eq.boundary - eq.axis)).T
    poloidal = eq.field(*points)[:, ::2]
    assert len(caught) == 1 and found.psi_boundary == pytest.approx(eq.psi_boundary, rel=0.01)
    assert_allclose(found.field(*points)[:, ::2], poloidal, atol=0.04 * abs(poloidal).max())


def test_loads_on_the_last_closed_surface_of_vmec(files, tmp_path):
    field = Field3D.load(path := files / "wout_li383.nc")
    protons = Particles.ensemble(field, 300, species="proton", energy=6e4, rho=0.9)
    result = trace(field, protons, 1e-5, "guiding-centre")
    lost, tiles, rings = (
        result.status == Status.LEFT_GRID,
        result.wall_map(8, 6),
        result.wall_load(8),
    )
    assert lost.sum() > 30
    assert (tiles.energy * tiles.area).sum() == pytest.approx(result.energy_balance.lost)
    assert_allclose((tiles.particles * tiles.area).sum(axis=1), rings.particles * rings.area)
    x, y, _ = result.position[lost].T
    by_angle = np.histogram(np.arctan2(y, x) % (2 * np.pi), 6, (0, 2 * np.pi))[0]
    assert_allclose((tiles.particles * tiles.area).sum(axis=0), by_angle)

    # The area and the cross-section at phi = 0, from the file's own harmonics.
    with netcdf_file(path, mmap=False) as file:
        m, n, rmnc, zmns = (file.variables[key].data for key in ("xm", "xn", "rmnc", "zmns"))
    theta, phi = np.mgrid[0 : 2 * np.pi : 201j, 0 : 2 * np.pi : 301j]
    angle = theta[..., None] * m - phi[..., None] * n
    R, Z = np.cos(angle) @ rmnc[-1], np.sin(angle) @ zmns[-1]
    points = np.stack([R * np.cos(phi), R * np.sin(phi), Z], axis=-1)
    normals = np.cross(points[1:, 1:] - points[:-1, :-1], points[1:, :-1] - points[:-1, 1:])
    assert tiles.area.sum() == pytest.approx(np.linalg.norm(normals, axis=-1).sum() / 2, rel=0.01)
    gaps = np.hypot(R[:, :1] - rings.R, Z[:, :1] - rings.Z).min(axis=0)
    assert gaps.max() < 0.015 and rings.Z[0] > 0 > rings.Z[-1]
    result.plot(tmp_path / "run.png")
