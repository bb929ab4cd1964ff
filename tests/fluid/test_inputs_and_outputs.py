"""Damaged and unusual inputs give a result or our own error, and no output is lost."""

from collections import Counter

import netCDF4
import numpy as np
import pytest
import xarray
from harness import peak_bytes
from numpy.testing import assert_array_equal
from physics_inputs import (
    DELIVERIES,
    damaged_text,
    deliver,
    edit_netcdf,
    result_or_clear_error,
    with_flipped_bit,
)

import texels as tx
from texels.fluid import Inflow, Scalar, Solver, Wall, load_scene

SCENE = b"""shape = [16, 8]
size = [2.0, 1.0]
viscosity = 0.01
scheme = "central"
until = 0.1
show = "dye"
velocity = { from = [0, 0], to = [1, 1], value = [1, 0] }
force = [0.1, 0]
[sides]
x = [{ inflow = [1, 0], profile = "parabolic", scalars = { dye = 1 } }, "outflow"]
y = ["free-slip", { wall = [1, 0] }]
[[obstacles]]
centre = [0.7, 0.5]
radius = 0.2
[scalars.dye]
source = { centre = [0.3, 0.5], radius = 0.1, value = 2 }
buoyancy = [0, 1]
diffusivity = 0.01
"""


@pytest.fixture
def scene(tmp_path):
    (tmp_path / "duct.toml").write_bytes(SCENE)
    return tmp_path / "duct.toml"


@pytest.fixture
def saved(scene):
    flow = load_scene(scene).flow
    flow.run(0.1)
    flow.save(scene.with_suffix(".nc"))
    return scene.with_suffix(".nc")


def fields_of(flow):
    return {"velocity": flow.velocity, "pressure": flow.pressure, **flow.scalars}


def step_once(flow):
    """Take a step. A flow that was given absurd numbers may fail in it, but only in our words."""
    try:
        flow.step()
    except (ArithmeticError, ValueError) as error:
        assert str(error).startswith(("in step", "nothing moves"))


def test_mutated_scenes(scene):
    random, outcomes = np.random.default_rng(0), Counter()
    for _ in range(300):
        scene.write_bytes(damaged_text(SCENE, random))
        with result_or_clear_error(scene, outcomes):
            try:
                step_once(load_scene(scene).flow)
            except MemoryError as error:
                assert "GiB" in str(error)
    assert outcomes["result"] and outcomes["error"]


def test_edited_flows(saved):
    edited, random, outcomes = saved.with_stem("edited"), np.random.default_rng(0), Counter()
    for _ in range(100):
        edit_netcdf(saved, edited, random)
        with result_or_clear_error(edited, outcomes):
            step_once(Solver.load(edited))
    assert outcomes["result"] and outcomes["error"]


def test_a_flipped_bit_never_changes_what_is_loaded(saved):
    def after_a_step():
        flow = Solver.load(saved)
        flow.step()
        return fields_of(flow), flow.time, flow.steps

    sound, expected = saved.read_bytes(), after_a_step()
    random, outcomes = np.random.default_rng(0), Counter()
    for _ in range(100):
        saved.write_bytes(with_flipped_bit(sound, random))
        with result_or_clear_error(saved, outcomes):
            np.testing.assert_equal(after_a_step(), expected)
    assert outcomes["error"] > 50  # the other flips are in bytes that hold nothing that is loaded


def test_other_programs_read_a_saved_flow(saved):
    flow = Solver.load(saved)
    expected = fields_of(flow) | dict(zip("xy", flow.axes, strict=True))
    with netCDF4.Dataset(saved) as file:
        assert (file.time, file.steps) == (0.1, flow.steps)
        assert file["velocity"].dimensions == ("x", "y", "component")
        for name, values in expected.items():
            assert not np.ma.is_masked(file[name][...])
            assert_array_equal(file[name][...], values)
    for engine in "netcdf4", "h5netcdf":
        with xarray.open_dataset(saved, engine=engine) as dataset:
            np.testing.assert_equal({name: dataset[name].values for name in expected}, expected)


@pytest.mark.parametrize("how", DELIVERIES)
def test_every_reader_takes_compressed_files_pipes_and_any_name(
    command, monkeypatch, scene, saved, how
):
    monkeypatch.chdir(scene.parent)
    expected = fields_of(Solver.load(saved))
    checkpoint = deliver(saved.rename(saved.with_stem("checkpoint")), how)
    np.testing.assert_equal(fields_of(load_scene(checkpoint).flow), expected)
    run = command("fluid", "run", source := deliver(scene, how))
    assert (run.status, run.err) == (0, "")
    np.testing.assert_equal(fields_of(Solver.load(source.name.partition(".")[0] + ".nc")), expected)
    np.save(velocity := scene.with_name("v.npy"), expected["velocity"])
    assert not command("fluid", "advect", deliver(velocity, how), "--dt=1", "-o", "out.npy").status
    assert_array_equal(np.load("out.npy"), tx.fluid.advect(*[expected["velocity"]] * 2, 1))


def test_an_output_is_never_named_as_compressed_when_it_is_not(command, tmp_path):
    np.save(tmp_path / "v.npy", np.zeros((4, 4, 2)))
    run = command("fluid", "advect", tmp_path / "v.npy", "--dt=1", "-o", tmp_path / "out.npy.gz")
    assert "must be .npy" in run.err


@pytest.mark.parametrize("name", ["smoke", "duct.toml"])
def test_a_scene_that_cannot_fit_is_refused_before_it_allocates(command, monkeypatch, scene, name):
    monkeypatch.chdir(scene.parent)
    monkeypatch.setattr("texels.runtime._devices._host_memory", lambda: 2**28)
    runs = []
    # These need 0.29 GiB and more. Without their scalar and their obstacle they would fit.
    arguments = "fluid", "run", name, "--shape", "1700,1700"
    command(*arguments)
    assert peak_bytes(lambda: runs.append(command(*arguments))) < 1700**2
    assert runs[0].err.startswith("error: a flow of 1700×1700 cells needs")


@pytest.mark.parametrize("failing", ["a.nc", "a.vtk", "a.png", "a.gif"])
def test_if_one_output_fails_none_is_replaced(command, scene, failing):
    paths = [scene.with_name(name) for name in ("a.nc", "a.vtk", "a.png", "a.gif")]
    for path in paths:
        path.symlink_to("/dev/full") if path.name == failing else path.write_text("old")
    run = command("fluid", "run", scene, "--frames=2", *(f"--output={path}" for path in paths))
    assert (run.status, run.err) == (
        1,
        f"error: {scene.parent / failing}: No space left on device\n",
    )
    assert all(path.read_text() == "old" for path in paths if path.name != failing)
    assert len(list(scene.parent.iterdir())) == 5


def test_options_that_do_nothing_are_warned_of(command, scene):
    run = command(
        "fluid", "run", scene, "-o", scene.with_name("a.nc"), "--frames=3", "--show=speed"
    )
    assert "--frames is not used" in run.err and "--show is not used" in run.err


def calls_with(tensor):
    """List every way to pass a number or an array to a flow. `tensor(values)` makes the argument."""
    vector, scalar = np.zeros((4, 4, 2)), np.ones((4, 4))

    def flow(**options):
        return Solver((4, 4), **{"scalars": {"dye": 0}, "sides": "periodic"} | options)

    for name in "size", "viscosity", "cfl", "confinement", "tolerance":
        yield lambda k=name: flow(**{k: tensor(0.5)})
    for name in "velocity", "force":
        yield lambda k=name: flow(**{k: tensor(vector)})
        yield lambda k=name: flow(**{k: lambda x, y: (tensor(scalar[:1, :1]), 0)})
        yield lambda k=name: setattr(flow(), k, tensor(vector))
    yield lambda: flow(obstacles=tensor(np.pad(-scalar[:2, :2], 1, constant_values=1)))
    for name, value in {
        "initial": scalar,
        "source": scalar,
        "buoyancy": [0, 1],
        "diffusivity": 1,
    }.items():
        yield lambda k=name, v=value: flow(scalars={"dye": Scalar(**{k: tensor(v)})})
    yield lambda: flow().scalars.__setitem__("dye", tensor(scalar))
    yield lambda: flow(sides=["periodic", Wall(tensor([1, 0]))])
    yield lambda: flow(sides=["periodic", Wall(scalars={"dye": tensor(1)})])
    yield lambda: flow(sides=["periodic", Inflow(tensor(vector[0]))])
    yield lambda: flow().step(tensor(0.1))
    yield lambda: flow().run(tensor(0.1))
    yield lambda: tx.fluid.move_tracers(tensor([[1, 1]]), vector, 1)
    yield lambda: tx.fluid.move_tracers([[1, 1]], tensor(vector), 1)


def test_a_tensor_that_requires_a_gradient_is_refused_everywhere():
    torch = pytest.importorskip("torch")
    for call in calls_with(lambda values: torch.tensor(values, dtype=torch.float64)):
        call()
    for call in calls_with(lambda x: torch.tensor(x, dtype=torch.float64, requires_grad=True)):
        with pytest.raises((TypeError, ValueError), match=r"requires a gradient|requires_grad"):
            call()


def test_a_flow_in_float64_is_rounded_for_jax_in_32_bit_mode_but_saved_whole(tmp_path):
    jnp = pytest.importorskip("jax.numpy")
    noise = np.random.default_rng(0).normal(size=(8, 8, 2)).astype("float32")
    found, expected = (
        Solver((8, 8), velocity=each, scalars={"dye": 0.1}, dtype="float64")
        for each in (jnp.array(noise), noise)
    )
    for flow in found, expected:
        flow.step()
    assert isinstance(found.velocity, jnp.ndarray)
    np.testing.assert_allclose(found.velocity, expected.velocity, rtol=1e-7)
    found.save(tmp_path / "flow.nc")
    np.testing.assert_equal(fields_of(Solver.load(tmp_path / "flow.nc")), fields_of(expected))
