"""Every damaged file gives a result or our own error: no crash, no noise and no endless trace."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from physics_inputs import (
    SOLOVEV,
    damaged_text,
    edit_netcdf,
    field_columns,
    result_or_clear_error,
    with_flipped_bit,
    write_columns,
    write_geqdsk,
)

import texels as tx
from texels.orbits import Equilibrium, Particles, Result, trace

IONS = Particles.at(SOLOVEV, [1.8, 2.0, 2.2], 0, 8e4, [0.9, 0.3, -0.5], species="deuteron")
PARTICLES = b"""# Beam ions
species,R [cm],Z,energy [keV],pitch,phi [deg],weight,note
D,200,0,80,0.5,10,1e10,full
alpha,190,0.1,3500,-1,0,2e10,born
"""


def trace_briefly(eq):
    """Trace for what should be about 30 steps, and check that it would not be very many more."""
    start = trace(eq, IONS, 0)
    assert (1e-7 / start._run.markers.state.dt).max() < 1e6
    str(eq), str(start.resume(1e-7))


def mutate(path, damage, use, times, capfd):
    """Damage a file in many seeded ways, and `use` each copy. Both outcomes must be seen."""
    contents, random, outcomes = path.read_bytes(), np.random.default_rng(0), Counter()
    for _ in range(times):
        path.write_bytes(damage(contents, random))
        with result_or_clear_error(path, outcomes):
            use(path)
    assert outcomes["result"] and outcomes["error"]
    assert capfd.readouterr() == ("", "")  # LAPACK prints its complaints


def test_mutated_geqdsk(tmp_path, capfd):
    path = write_geqdsk(tmp_path / "g.eqdsk")
    mutate(path, damaged_text, lambda path: trace_briefly(Equilibrium.load(path)), 60, capfd)


def test_mutated_field_tables(tmp_path, capfd):
    path = write_columns(tmp_path / "field.csv", field_columns(stride=4))
    mutate(path, damaged_text, lambda path: trace_briefly(Equilibrium.load(path)), 60, capfd)


def test_mutated_particle_tables(tmp_path, capfd):
    def use(path):
        str(trace(SOLOVEV, Particles.load(path, SOLOVEV), 1e-8))

    (path := tmp_path / "ions.csv").write_bytes(PARTICLES)
    mutate(path, damaged_text, use, 200, capfd)
    columns = {"R": [2, 1.9], "Z": [0, 0.1], "energy": [8e4, 4e4], "pitch": [0.5, -1]}
    pyarrow.parquet.write_table(pyarrow.table(columns | {"species": ["D", "T"]}), path)
    mutate(path, with_flipped_bit, use, 100, capfd)


def test_mutated_walls(tmp_path, capfd):
    (path := tmp_path / "wall.txt").write_text("R [cm] Z [cm]\n120 -50\n230 -50\n230 50\n120 50\n")
    mutate(path, damaged_text, lambda path: trace(SOLOVEV, IONS, 1e-8, wall=path), 60, capfd)


@pytest.mark.parametrize("method", ["full", "guiding-centre"])
def test_edited_results(tmp_path, method):
    sound, edited = tmp_path / "sound.nc", tmp_path / "edited.nc"
    eq = Equilibrium.load(write_geqdsk(tmp_path / "g"))
    trace(eq, IONS, 2e-6, method, interval=1e-6, poincare=2).save(sound)
    random, outcomes = np.random.default_rng(0), Counter()
    for _ in range(25):
        edit_netcdf(sound, edited, random)
        with result_or_clear_error(edited, outcomes), np.errstate(all="ignore"):
            str(Result.load(edited).resume(1e-6))
    assert outcomes["result"] and outcomes["error"]


def test_edited_results_with_collisions_and_fields(tmp_path):
    random, outcomes, path = np.random.default_rng(0), Counter(), tmp_path / "edited.nc"
    for _ in range(30):
        edit_netcdf(Path(__file__).parents[1] / "stored" / "orbits-2.nc", path, random)
        with result_or_clear_error(path, outcomes):
            str(Result.load(path))
    assert outcomes["error"] and outcomes["result"]


def test_a_flipped_bit_never_changes_what_is_loaded(tmp_path):
    def contents(result):
        data, markers = result._run.background.data, result._run.markers
        return (
            dict(result.to_xarray().to_dict()),
            asdict(data),
            asdict(markers.state),
            markers.initial,
        )

    path = tmp_path / "run.nc"
    trace(SOLOVEV, IONS, 2e-6, interval=1e-6, poincare=2).save(path)
    sound, expected = path.read_bytes(), contents(Result.load(path))
    random, outcomes = np.random.default_rng(0), Counter()
    for _ in range(100):
        path.write_bytes(with_flipped_bit(sound, random))
        with result_or_clear_error(path, outcomes):
            np.testing.assert_equal(contents(Result.load(path)), expected)
    assert outcomes["error"] > 50  # the other flips are in bytes that hold nothing that is loaded


@pytest.mark.parametrize("number", ["1e300", "-1e20", "1e6"])
@pytest.mark.parametrize(
    ("line", "column", "words"),
    [
        (2, 0, "line 2: .*(extent|too thin)"),
        (2, 3, "line 2: .*(extent|too thin)"),
        (2, 4, "line 2: .*(extent|too thin)"),
        (8, 2, "line 8: .* in F"),
        (33, 0, "line 33: .* in the flux map"),
        (168, 1, "line 168: .* in the flux map"),
    ],
)
def test_one_huge_number_in_the_field_is_named(tmp_path, capfd, number, line, column, words):
    lines = write_geqdsk(path := tmp_path / "g", form=" {:.9E}").read_text().split("\n")
    cells = lines[line - 1].split()
    cells[column] = number if line > 2 else number.lstrip("-")
    lines[line - 1] = " ".join(cells)
    path.write_text("\n".join(lines))
    with pytest.raises(tx.FormatError, match=words):
        Equilibrium.load(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("number", [1e300, 1e20])
@pytest.mark.parametrize("position", [5, 6, 7, 8, 10, 11, 17])
def test_one_huge_number_that_the_flux_map_can_replace_is_warned_of(tmp_path, position, number):
    with pytest.warns(UserWarning) as caught:
        eq = Equilibrium.load(write_geqdsk(tmp_path / "g", header={position: number}))
    assert {warning.category for warning in caught} == {UserWarning}
    np.testing.assert_allclose(abs(eq.field(2.0, 0.3)), abs(SOLOVEV.field(2.0, 0.3)), atol=2e-4)


@pytest.mark.parametrize(("name", "number"), [("Br", 1e300), ("Bt", 1e6), ("psi", -1e6)])
def test_one_huge_number_in_a_field_table_is_named(tmp_path, name, number):
    columns = field_columns(stride=4)
    columns[name][9] = number
    with pytest.raises(tx.FormatError, match=rf"{name} is .* at \(0.8, -0.88\)"):
        Equilibrium.load(write_columns(tmp_path / "field.csv", columns))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_dipoles_steep_flux_is_not_taken_for_damage(tmp_path):
    R, Z = np.mgrid[0.02:4:100j, -4:4:101j].reshape(2, -1)
    r = np.hypot(R, Z)
    columns = {"R": R, "Z": Z, "Br": 3 * R * Z / r**5, "Bz": (2 * Z**2 - R**2) / r**5, "Bt": 0 * R}
    eq = Equilibrium.load(write_columns(tmp_path / "dipole.csv", columns | {"psi": R**2 / r**3}))
    np.testing.assert_allclose(eq.field(2.0, 0.0), [0, 0, -1 / 8], atol=1e-4)
