"""Nothing that is given is dropped in silence, and nothing that was computed is lost."""

import pkgutil
import signal

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from physics_inputs import DELIVERIES, SOLOVEV, deliver, field_columns, write_columns, write_geqdsk

import texels as tx
from texels.orbits import Equilibrium, Particles, Result, trace

POINTS = [1.3, 2.0], [0.2, -0.3]
IONS = Particles.at(SOLOVEV, [1.8, 2.0, 2.19], 0, 8e4, [0.9, 0.3, -0.5], species="deuteron")
ION_COLUMNS = {"R": [2.0, 1.9], "Z": [0.0, 0.1], "energy": [8e4, 4e4], "pitch": [0.5, -1.0]}
BOX = {"R": [1.2, 2.2, 2.2, 1.2], "Z": [-0.5, -0.5, 0.5, 0.5]}
TRACE = "orbits", "trace", "solovev", "--species=D", "--energy=80keV", "-n", 8, "--time=1us"


def wall_of(path):
    result = trace(SOLOVEV, IONS, 0, wall=path).to_xarray()
    return {"R": result.wall_R.values.tolist(), "Z": result.wall_Z.values.tolist()}


def test_an_extra_column_in_a_field_table_is_warned_of(tmp_path):
    columns = field_columns()
    path = write_columns(tmp_path / "field.csv", columns | {"Er": columns["R"]})
    with pytest.warns(UserWarning, match="field.csv: these columns are not used: Er"):
        eq = Equilibrium.load(path)
    assert "not used: Er" in str(eq)
    assert_allclose(eq.field(*POINTS), SOLOVEV.field(*POINTS), atol=2e-4)


def test_a_column_that_is_taken_by_its_position_is_warned_of_and_keeps_its_unit(tmp_path):
    columns = field_columns()
    columns["Bt"] *= 1e3
    names = "R", "Z", "Br", "Bz", "toroidal [mT]", "psi"
    path = write_columns(tmp_path / "field.csv", dict(zip(names, columns.values(), strict=True)))
    with pytest.warns(UserWarning, match="toroidal .* is taken for Bt"):
        assert_allclose(Equilibrium.load(path).field(*POINTS), SOLOVEV.field(*POINTS), atol=2e-4)


def test_a_walls_columns(tmp_path):
    path = tmp_path / "wall.csv"
    with pytest.warns(UserWarning, match="not used: tile") as caught:
        assert wall_of(write_columns(path, {"tile": range(4), "Z": BOX["Z"], "R": BOX["R"]})) == BOX
    assert caught[0].filename == __file__
    with pytest.raises(tx.FormatError, match="a wall holds R Z, not Z, radius"):
        wall_of(write_columns(path, {"Z": BOX["Z"], "radius": BOX["R"]}))


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize(
    ("more", "unused"),
    [
        ({"mu": [1.0, 2.0]}, "mu"),
        ({"vx": [1.0, 2.0]}, "vx"),
        ({"vR": [0.0] * 2, "vphi": [1e6] * 2, "vZ": [0.0] * 2}, "energy, pitch"),
        ({"mass": [3e-27] * 2, "charge": [2e-19] * 2}, "species"),
    ],
)
def test_every_unused_column_of_particles_is_warned_of(tmp_path, suffix, more, unused):
    frame, path = (
        pd.DataFrame(ION_COLUMNS | more | {"species": ["D", "T"]}),
        tmp_path / f"p{suffix}",
    )
    frame.to_csv(path) if suffix == ".csv" else frame.to_parquet(path)
    with pytest.warns(UserWarning, match=f"p{suffix}: these columns are not used: {unused}$"):
        assert len(Particles.load(path, SOLOVEV)) == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("header", ["charge [e],species", "species,charge [e]"])
def test_a_column_of_charge_overrides_the_species_in_either_order(tmp_path, header):
    row = "1,alpha" if header.startswith("charge") else "alpha,1"
    (path := tmp_path / "p.csv").write_text(f"R,Z,energy,pitch,{header}\n2,0,1e3,1,{row}\n")
    ion = Particles.load(path, SOLOVEV)
    assert (ion.mass[0], ion.charge[0]) == (6.644657345e-27, 1.602176634e-19)


@pytest.mark.filterwarnings("error")
def test_pandas_row_numbers_are_not_data(tmp_path):
    path = tmp_path / "table"
    pd.DataFrame(field_columns()).to_csv(path)
    assert_allclose(Equilibrium.load(path).field(*POINTS), SOLOVEV.field(*POINTS), atol=2e-4)
    pd.DataFrame(BOX).to_csv(path)
    assert wall_of(path) == BOX
    for write in pd.DataFrame.to_csv, pd.DataFrame.to_parquet:
        write(pd.DataFrame(ION_COLUMNS), path, index=True)
        assert_allclose(Particles.load(path, SOLOVEV, species="D").energy, ION_COLUMNS["energy"])


def test_options_that_do_nothing_are_warned_of(command, tmp_path):
    with pytest.warns(UserWarning, match="tolerance is not used"):
        trace(SOLOVEV, IONS, 0, tolerance=1e-6)
    assert "--cocos is not used" in command("orbits", "info", "solovev", "--cocos", 1).err
    table = write_columns(tmp_path / "p.csv", ION_COLUMNS)
    run = command(*TRACE[:4], "--time=0", "--particles", table, "--seed", 1)
    assert "--seed is not used" in run.err


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("how", DELIVERIES)
def test_every_reader_takes_compressed_files_pipes_and_any_name(tmp_path, how):
    for path in write_geqdsk(tmp_path / "g"), write_columns(tmp_path / "B.csv", field_columns()):
        eq = Equilibrium.load(deliver(path, how))
        assert_array_equal(eq.field(*POINTS), Equilibrium.load(path).field(*POINTS))
    pd.DataFrame(ION_COLUMNS).to_parquet(tmp_path / "p.parquet")
    for path in tmp_path / "p.parquet", write_columns(tmp_path / "p.csv", ION_COLUMNS):
        assert_allclose(Particles.load(deliver(path, how), eq, species="D").energy, [8e4, 4e4])
    assert wall_of(deliver(write_columns(tmp_path / "wall.csv", BOX), how)) == BOX
    result = trace(eq, IONS, 1e-7)
    result.save(tmp_path / "run.nc")
    assert str(Result.load(deliver(tmp_path / "run.nc", how))) == str(result)


def test_a_command_takes_names_that_are_not_utf_8(command, tmp_path):
    source = deliver(write_geqdsk(tmp_path / "g"), "not UTF-8")
    saved, picture = source.with_suffix(".nc"), source.with_suffix(".png")
    run = command(*TRACE[:2], source, *TRACE[3:], "-o", saved, "--plot", picture)
    assert (run.status, run.err, picture.exists()) == (0, "", True)
    assert r"8 particles in caf\xe9-g" in command("orbits", "resume", saved).out


@pytest.mark.parametrize("method", ["full", "field-line"])
def test_other_programs_read_a_saved_result(tmp_path, method):
    duration = 2e-6 if method == "full" else 30
    result = trace(SOLOVEV, IONS, duration, method, interval=duration / 2, poincare=2)
    result.save(path := tmp_path / "run.nc")
    expected = result.to_xarray()
    with netCDF4.Dataset(path) as file:
        assert vars(file) == expected.attrs
        for name, variable in expected.variables.items():
            assert not np.ma.is_masked(file[name][...])
            assert file[name].dimensions == variable.dims
            assert_array_equal(file[name][...], variable.values)
            np.testing.assert_equal(vars(file[name]), variable.attrs)
    for engine in "netcdf4", "h5netcdf":
        with xarray.open_dataset(path, engine=engine) as saved:
            xarray.testing.assert_identical(saved, expected)


@pytest.mark.parametrize(
    "during",
    [
        "texels.orbits.pushers._full_orbit._FixedStepIntegration.download",
        "texels.orbits.Result.save",
        "texels.orbits.Result.plot",
    ],
)
def test_ctrl_c_after_the_tracing_loses_nothing(command, tmp_path, monkeypatch, during):
    owner, _, name = during.rpartition(".")
    method = getattr(pkgutil.resolve_name(owner), name)

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return method(*arguments)

    monkeypatch.setattr(during, interrupted)
    run = command(*TRACE, "-o", tmp_path / "run.nc", "--plot", tmp_path / "run.png")
    assert (run.status, "8 particles" in run.out) == (130, True)
    assert not Result.load(tmp_path / "run.nc").interrupted
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run.nc", "run.png"]


def test_if_the_picture_fails_the_old_result_is_kept(command, tmp_path):
    (saved := tmp_path / "run.nc").write_text("old")
    (picture := tmp_path / "run.png").symlink_to("/dev/full")
    run = command(*TRACE, "-o", saved, "--plot", picture)
    assert (run.status, run.err) == (1, f"error: {picture}: No space left on device\n")
    assert "8 particles" in run.out
    assert (saved.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)


def calls_with(tensor):
    """List every way to pass a number or an array to orbits. `tensor(values)` makes the argument."""
    at = {
        "R": 2.0,
        "Z": 0.0,
        "energy": 1e3,
        "pitch": 0.5,
        "phi": 0.0,
        "gyrophase": 0.0,
        "weight": 1.0,
    }
    x, v, result = IONS.position, IONS.velocity, trace(SOLOVEV, IONS, 0)

    def ensemble(energy=1e3, **options):
        return Particles.ensemble(SOLOVEV, 2, species="D", energy=energy, **options)

    yield from (
        lambda f=f: f(tensor([2.0]), 0.0) for f in (SOLOVEV.field, SOLOVEV.psi, SOLOVEV.rho)
    )
    yield lambda: SOLOVEV.field(2.0, tensor([0.0]))
    yield lambda: Equilibrium.solovev(field=tensor(2.0))
    yield lambda: Particles(tensor(x), v, species="D")
    yield lambda: Particles(x, tensor(v), species="D")
    yield lambda: Particles(x, v, mass=tensor(3e-27), charge=2e-19)
    yield lambda: Particles(x, v, mass=3e-27, charge=tensor(2e-19))
    yield lambda: Particles(x, v, species="D", weight=tensor(1.0))
    yield from (
        lambda k=k: Particles.at(SOLOVEV, species="D", **at | {k: tensor(at[k])}) for k in at
    )
    yield from (lambda k=k: ensemble(**{k: tensor(0.5)}) for k in ("energy", "rho", "pitch"))
    yield lambda: ensemble(profile=tensor([1.0, 0.0]))
    yield lambda: ensemble(profile=lambda rho: tensor(rho))
    yield lambda: trace(SOLOVEV, IONS, tensor(1e-8))
    for name in "dt", "tolerance", "interval":
        yield lambda k=name: trace(SOLOVEV, IONS, 1e-8, "guiding-centre", **{k: tensor(1e-8)})
    yield lambda: trace(SOLOVEV, IONS, 0, wall=tensor(SOLOVEV.wall))
    yield lambda: result.resume(tensor(1e-8))
    yield lambda: result.losses(tensor([0.0]))


def test_a_tensor_that_requires_a_gradient_is_refused_everywhere():
    torch = pytest.importorskip("torch")
    for call in calls_with(lambda values: torch.tensor(values, dtype=torch.float64)):
        call()
    for call in calls_with(lambda x: torch.tensor(x, dtype=torch.float64, requires_grad=True)):
        with pytest.raises((TypeError, ValueError), match="requires a gradient"):
            call()


def test_results_are_rounded_for_jax_in_32_bit_mode():
    jnp = pytest.importorskip("jax.numpy")
    R, Z = jnp.array(POINTS, "float32")
    for function in SOLOVEV.field, SOLOVEV.psi, SOLOVEV.rho:
        assert isinstance(function(R, Z), jnp.ndarray)
        assert_allclose(function(R, Z), function(np.array(R), np.array(Z)), rtol=1e-7)
    x = IONS.position.astype("float32")
    found, expected = (
        trace(SOLOVEV, Particles(each, IONS.velocity, species="D"), 1e-7)
        for each in (jnp.array(x), x)
    )
    for name in "position", "velocity", "time", "status":
        assert isinstance(getattr(found, name), jnp.ndarray)
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-7)
