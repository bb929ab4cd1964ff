"""Collisions against a quadrature of the Fokker-Planck equation, ASCOT5 and the Maxwellian."""

import json
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from physics_inputs import SOLOVEV
from scipy import constants, integrate, special, stats

import texels as tx
from texels.orbits import Equilibrium, Particles, Plasma, Result, Status, trace
from texels.runtime import resolve

pytestmark = pytest.mark.filterwarnings("ignore:with acceleration")
# It is large enough that no alpha from its core is lost.
REACTOR = Equilibrium.solovev(major_radius=6.2, minor_radius=2.0, field=5.3)
UNIFORM = Plasma([0, 1], 1e20, 1e4, 1e4)
E = constants.e


def alphas(n, **options):
    return Particles.at(REACTOR, np.full(n, 6.5), 0, 3.5e6, 0.9, species="alpha", **options)


def assert_mean(values, expected, error=0.0):
    """Within three standard errors, of the sample and of the reference, or 1%."""
    allowed = max(3 * np.hypot(stats.sem(values), error), 0.01 * abs(expected))
    assert abs(np.mean(values) - expected) < allowed


def power(energy, mass, charge, species, T):
    """The mean rate at which each of (mass, charge, density) takes energy, in eV/s."""
    m, q, n = np.transpose(species) * [[1], [E], [1]]
    v, thermal = np.sqrt(2 * energy * E / mass), np.sqrt(2 * T * E / m)
    u, reduced, eps = np.hypot(v, thermal), mass * m / (mass + m), constants.epsilon_0
    closest = abs(charge * q) / (4 * np.pi * eps * reduced * u**2)
    closest = np.maximum(closest, constants.hbar / (2 * reduced * u))
    logarithm = np.log(np.sqrt(eps * T * E / (n * q**2).sum()) / closest)
    x, gamma = v / thermal, n * (charge * q) ** 2 * logarithm / (4 * np.pi * eps**2 * mass)
    slope = 2 / np.sqrt(np.pi) * x * np.exp(-x * x)
    return gamma / v * (mass / m * (special.erf(x) - slope) - slope) / E


@pytest.mark.parametrize("method", ["guiding-centre", "full"])
def test_alphas_slow_down_as_in_ascot5(method, device):
    options = {"plasma": UNIFORM, "acceleration": 1e4, "stop_energy": 1e5, "device": device}
    early = trace(REACTOR, alphas(300), 0.2, method, **options)
    x, y, z = early.position.T
    R = np.hypot(x, y)
    BR, Bphi, BZ = REACTOR.field(R, z).T
    B = np.column_stack([(BR * x - Bphi * y) / R, (BR * y + Bphi * x) / R, BZ])
    pitch = (
        (B * early.velocity).sum(1)
        / np.linalg.norm(B, axis=1)
        / np.linalg.norm(early.velocity, axis=1)
    )
    assert (early.time == 0.2).all()
    assert_mean(early.energy, 1.026e6, 4e3)
    assert early.energy.std() == pytest.approx(0.135e6, rel=0.12)
    assert_mean(pitch, 0.867, 0.01)  # the pitch also varies a little along these orbits

    late = early.resume(1.0, device=device)
    balance = late.energy_balance
    assert (late.status == Status.THERMALISED).all() and (late.energy < 1e5).all()
    assert_mean(late.time, 0.38525)
    assert balance.electrons / (balance.electrons + balance.ions) == pytest.approx(0.822, rel=0.01)
    assert sum(balance[1:]) == pytest.approx(balance.initial, rel=1e-6)
    assert late.heating.ions @ late.heating.volume == pytest.approx(balance.ions)
    _, energy, cones, density = late.distribution
    cell = late.heating.volume[:, None, None] * np.diff(energy)[0] * np.diff(cones)[0]
    assert (density * cell).sum() == pytest.approx(late.time.sum(), rel=0.01)


@pytest.mark.parametrize("dt", [None, 2e-9])
def test_a_beam_among_impurities_follows_the_quadrature(dt):
    plasma = Plasma([0, 1], 5e19, 3e3, 3e3, {"proton": 0.7, "carbon": 0.05})
    species = [(constants.m_e, -1, 5e19), (constants.m_p, 1, 3.5e19), (1.994e-26, 6, 2.5e18)]
    beam = Particles.at(REACTOR, np.full(400, 6.5), 0, 3e5, 0.9, species="deuteron")

    def seconds_per_ev(energy):
        return 1 / power(energy, beam.mass[0], E, species, 3e3).sum()

    options = {"plasma": plasma, "stop_energy": 6e4, "acceleration": 2e4}
    result = trace(REACTOR, beam, 5.0, "guiding-centre", dt, **options)
    assert_mean(result.time, integrate.quad(seconds_per_ev, 6e4, 3e5)[0])


@pytest.mark.parametrize("method", ["guiding-centre", "full"])
def test_a_maxwellian_stays_maxwellian(method, device):
    n, sigma = 3000, np.sqrt(1e4 * E / 6.6447e-27)
    ions = Particles(
        [6.3, 0, 0], np.random.default_rng(1).normal(0, sigma, (n, 3)), species="alpha"
    )
    options = {"plasma": UNIFORM, "stop_energy": 0, "acceleration": 1e5, "device": device}
    result = trace(REACTOR, ions, 0.02, method, **options)
    assert abs(np.corrcoef(result.energy, ions.energy)[0, 1]) < 0.3
    assert_mean(result.energy, 1.5e4)
    assert stats.kstest(result.energy / 1e4, stats.gamma(1.5).cdf).pvalue > 0.003


@pytest.mark.parametrize("method", ["guiding-centre", "full"])
def test_a_resumed_or_divided_run_is_the_same_run(method, device, tmp_path):
    options = {"plasma": UNIFORM, "acceleration": 1e4, "stop_energy": 1e5, "seed": 7}
    whole = trace(REACTOR, alphas(12), 0.05, method, device=device, **options)
    trace(REACTOR, alphas(12), 0.0217, method, **options).save(tmp_path / "part.nc")
    resumed = Result.load(tmp_path / "part.nc").resume(0.0283, device=device)
    assert_allclose(resumed.energy, whole.energy, rtol=1e-4)
    assert_allclose(resumed.position, whole.position, atol=0.01)
    assert resumed.energy_balance.ions == pytest.approx(whole.energy_balance.ions, rel=1e-3)

    parts = tx.orbits.PartitionedRun(trace(REACTOR, alphas(12), 0, method, **options), 0.05)
    for rows in slice(0, None, 2), slice(1, None, 2):
        parts.put_rows(
            rows, parts.advance_rows(parts.shared, resolve(device), parts.take_rows(rows))
        )
    assert_array_equal(parts.result().energy, whole.energy)
    assert_allclose(parts.result().heating.electrons, whole.heating.electrons)
    other = trace(REACTOR, alphas(12), 0.05, method, **options | {"seed": 8})
    assert len(set(other.energy) | set(whole.energy)) == 24


def test_alphas_end_when_thermal_and_the_power_balances():
    plasma = Plasma([0, 1], [2e20, 5e19], [1.5e4, 2e3], [1.5e4, 2e3])
    born = Particles.fusion_alphas(REACTOR, plasma, 100, relativistic=True)
    result = trace(
        REACTOR, born, 5.0, "guiding-centre", plasma=plasma, acceleration=2e4, rotation=2e4
    )
    assert (result.status == Status.THERMALISED).all()
    assert 2e3 < result.energy.min() < result.energy.max() < 1.5 * 1.5e4
    assert abs(result.energy_drift).max() < 1e-6
    assert sum(result.energy_balance[1:]) == pytest.approx(born.weight.sum() * 3.52e6 * E, 1e-6)
    assert " W: " in str(result) and result.to_xarray().ion_heating.units == "W/m3"


def test_the_source_has_bosch_and_hales_reactivity():
    R, Z = np.mgrid[0.9:2.3:600j, -1:1:600j]
    volume = (2 * np.pi * R)[SOLOVEV.rho(R, Z) < 1].sum() * 1.4 * 2 / 599**2
    for temperature, reactivity in (2e3, 2.977e-25), (1e4, 1.136e-22), (2e4, 4.330e-22):
        born = Particles.fusion_alphas(SOLOVEV, Plasma([0, 1], 1e20, 1e4, temperature), 10)
        assert born.weight.sum() == pytest.approx(0.25e40 * reactivity * volume, rel=0.003)


def test_acceleration_warns_only_when_a_bounce_is_not_short():
    with pytest.warns(UserWarning, match="a bounce lasts"):
        trace(REACTOR, alphas(1), 0, plasma=UNIFORM, acceleration=1e5)
    with warnings.catch_warnings(action="error"):
        trace(REACTOR, alphas(1), 0, plasma=UNIFORM, acceleration=100)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Plasma([0, 1], 4.0, 1e4, 1e4), "1/m³"),
        (lambda: Plasma([1, 0], 1e20, 1e4, 1e4), "rise"),
        (lambda: Plasma([0, 1], 1e20, [1e4, -1], 1e4), "electron temperature"),
        (lambda: Plasma([0, 1], [1e20] * 3, 1e4, 1e4), "shape"),
        (lambda: Plasma([0, 1], 1e20, 1e4, 1e4, {"deutron": 1}), "deuteron"),
        (lambda: trace(REACTOR, alphas(1), -1e-6, plasma=UNIFORM), "backwards"),
        (lambda: trace(REACTOR, alphas(1), 1e-6, stop_energy=1e5), "plasma="),
        (lambda: trace(REACTOR, alphas(1), 1, "field-line", plasma=UNIFORM), "field lines"),
        (lambda: trace(REACTOR, alphas(1), 0).heating, "no collisions"),
        (lambda: Particles.fusion_alphas(REACTOR, Plasma(0, 1e20, 1, 1, {"D": 1}), 1), "tritons"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "text",
    [
        "rho,ne,Te,Ti\n0,1e20,8000,7000\n0.5,6e19,4000,3000\n1,2e19,500,400\n",
        "Shot 1\r\npsi_n;Ti [keV];TE (keV);ne [1e19 m^-3]\r\n1;0.4;0.5;2\r\n\r\n.25;3;4;6\r\n0;7;8;10",
        "0 1e20 8000 7000\n0.5 6e19 4000 3000\n1 2e19 500 400\n",
    ],
)
def test_tables_read_alike(text, tmp_path):
    (tmp_path / "profiles.csv").write_text(text, newline="")
    plasma = Plasma.load(tmp_path / "profiles.csv", ions={"D": 1})
    found = plasma.rho, plasma.density, plasma.electron_temperature, plasma.ion_temperature
    assert_allclose(found, [[0, 0.5, 1], [1e20, 6e19, 2e19], [8e3, 4e3, 500], [7e3, 3e3, 400]])


def test_gacode_has_toroidal_rho_and_keeps_rotation_along_the_current(tmp_path):
    blocks = {
        "nexp": "3",
        "type": "[therm] [fast]",
        "mass": "2.5 4.0",
        "z": "1 2",
        "current | MA": "1.0",
        "rho | -": "1 0\n2 0.5\n3 1",
        "w0 | rad/s": "1 3E+04\n2 2E+04\n3 1.0-101",
        "ne | 10^19/m^3": "1 9\n2 8\n3 7",
        "ni | 10^19/m^3": "1 9 .1\n2 8 .1\n3 7 .1",
        "te | keV": "1 9\n2 5\n3 1",
        "ti | keV": "1 8 900\n2 4 900\n3 1 900",
    }
    path = tmp_path / "input.gacode"
    path.write_text("".join(f"# {name}\n{rows}\n" for name, rows in blocks.items()))
    with pytest.warns(UserWarning, match="fast ions"):
        plasma = Plasma.load(path, SOLOVEV)
    assert repr(plasma) == "<Plasma of deuteron, triton>"
    assert_allclose(plasma.rho, SOLOVEV.rho_from_toroidal([0, 0.5, 1]))
    assert plasma.rotation(0.0) == 3e4 * np.sign(SOLOVEV.current)
    with pytest.raises(ValueError, match="toroidal rho"):
        Plasma.load(path)
    with pytest.raises(tx.FormatError, match=r"GACODE.*Plasma\.load"):
        Equilibrium.load(path)


@pytest.mark.parametrize(
    "units",
    ["-,1e19 m^-3,keV,keV,krad/s", ",10^19/m^3,keV,keV,krad/s", "-,10¹⁹ m⁻³,keV,keV,krad/s"],
)
@pytest.mark.parametrize("mark", [",", "\t"])
def test_a_row_of_units_under_the_header_is_used(tmp_path, units, mark):
    (path := tmp_path / "p.csv").write_text(
        f"rho,ne,Te,Ti,omega\n{units}\n0,9,8,7,50\n1,1,1,1,0".replace(",", mark), "utf-8"
    )
    plasma = Plasma.load(path, ions={"D": 1})
    found = plasma.density[0], plasma.electron_temperature[0], plasma.ion_temperature[0]
    assert (*found, plasma.rotation(0)) == (9e19, 8e3, 7e3, 5e4)


def test_an_ion_temperature_that_may_be_in_kev_is_warned_of(tmp_path):
    (path := tmp_path / "p.csv").write_text("rho,ne,Te [keV],Ti\n0,1e20,10,10\n1,1e19,1,1")
    with pytest.warns(UserWarning, match="temperatures are read as eV"):
        Plasma.load(path, ions={"D": 1})


def test_gacode_s_kinds_of_ion_and_units(tmp_path):
    text = "# nexp\n2\n# mass\n2 1\n# z\n1 1\n# type\n[therm][fast]\n# rho | -\n1 0\n2 1\n"
    text += "# ne | 10^19/m^3\n1 5\n2 1\n# ni | 10^19/m^3\n1 4 1\n2 1 0\n"
    text += "# te | keV\n1 3\n2 1\n# ti | keV\n1 2 50\n2 1 50\n"
    (path := tmp_path / "input.gacode").write_text(text)
    eq = tx.orbits.Equilibrium.solovev()
    with pytest.warns(UserWarning, match=r"fast ions \(proton\)"):
        assert repr(Plasma.load(path, eq)) == "<Plasma of deuteron>"
    path.write_text(text.replace("10^19/m^3", "1e19 m^-3").replace("[fast]", "[therm]"))
    assert Plasma.load(path, eq).density[0] == 5e19
    path.write_text(text.replace("te | keV", "te | eV"))
    with pytest.raises(tx.FormatError, match="te is always in keV, but its head says eV"):
        Plasma.load(path, eq)


def test_omas_ions_by_label_and_without_their_fast_part(tmp_path):
    ions = [
        {"label": "D", "density": [5e19, 1e19], "density_fast": [1e19, 0], "temperature": [9, 1]},
        {
            "label": "He",
            "density_thermal": [0, 0],
            "density_fast": [-9e40] * 2,
            "temperature": [0, 0],
        },
    ]
    electrons = {"density": [5e19, 1e19], "temperature": [9, 1]}
    now = {"grid": {"rho_tor": [0, 0.8]}, "electrons": electrons, "ion": ions}
    (path := tmp_path / "ods").write_text(json.dumps({"core_profiles": {"profiles_1d": [now]}}))
    with pytest.warns(UserWarning) as caught:
        plasma = Plasma.load(path, tx.orbits.Equilibrium.solovev())
    assert "fast ions (deuteron)" in str(caught[0].message) and len(caught) == 2
    assert plasma.rho.tolist() == [0, 1] and "deuteron  4e+19 to 1e+19" in str(plasma)
