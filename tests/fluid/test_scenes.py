import signal

import numpy as np
import pytest
import trimesh
from PIL import Image

import texels as tx

SCENE = """\
Shape = [16, 8]
viscosity = 0.01
until = 0.2
[sides]
x = [{ inflow = [1, 0], scalars = { dye = 1 } }, "Outflow"]
[[obstacles]]
from = [0.3, 0.2]
to = [0.5, 0.3]
[scalars.dye]
initial = { center = [0.8, 0.25], radius = 0.1, value = 2 }
"""


@pytest.mark.parametrize(
    ("scene", "shape"),
    [
        ("smoke", "16,24"),
        ("cavity", "16,16"),
        ("cylinder", "110,20"),
        ("foil", "96,48"),
        ("taylor-green", "8,8,8"),
    ],
)
def test_built_in_scenes_write_every_format(command, device, tmp_path, scene, shape):
    names = "a.nc", "a{frame}.vtk", "a.png", "a.gif"
    outputs = [word for name in names for word in ("-o", tmp_path / name)]
    run = command(
        "fluid",
        "run",
        scene,
        "--shape",
        shape,
        "--until",
        0.3,
        "--frames",
        3,
        "--device",
        device,
        *outputs,
    )
    assert "t = 0.3" in run.out, run.err
    assert Image.open(tmp_path / "a.gif").n_frames == 3
    assert len(list(tmp_path.iterdir())) == 6


def test_a_users_scene_equals_python_and_resumes(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "duct.toml").write_bytes(("\ufeff" + SCENE).replace("\n", "\r\n").encode())
    assert "Force on obstacle 0" in command("fluid", "run", "duct.toml").out
    assert not command("fluid", "run", "duct.nc", "--until", 0.4).status
    flow = tx.fluid.Solver(
        (16, 8),
        viscosity=0.01,
        sides=[(tx.fluid.Inflow((1, 0), {"dye": 1}), "outflow"), "no-slip"],
        obstacles=lambda x, y: np.maximum(abs(x - 0.4) - 0.1, abs(y - 0.25) - 0.05),
        scalars={"dye": lambda x, y: 2 * (np.hypot(x - 0.8, y - 0.25) < 0.1)},
    )
    for until in 0.2, 0.4:
        flow.run(until)
    np.testing.assert_allclose(
        tx.fluid.Solver.load("duct.nc").scalars["dye"], flow.scalars["dye"], atol=1e-5
    )


def test_a_scene_is_loaded_from_python(tmp_path):
    (tmp_path / "duct.toml").write_text(SCENE)
    flow, until, show = tx.fluid.load_scene(tmp_path / "duct.toml", shape=np.array([32, 16]))
    assert (flow.time, until, show) == (0, 0.2, None)
    x, y = np.meshgrid(*flow.axes, indexing="ij")
    np.testing.assert_array_equal(flow.scalars["dye"], 2 * (np.hypot(x - 0.8, y - 0.25) < 0.1))
    flow.run(0.1)
    flow.save(tmp_path / "duct.nc")
    assert tx.fluid.load_scene(tmp_path / "duct.nc").flow.time == 0.1
    with pytest.raises(ValueError, match="Did you mean 'smoke'"):
        tx.fluid.load_scene("smok")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("viscosity", "viscocity", "'viscocity'. Did you mean 'viscosity'"),
        ("radius", "raduis", "'raduis'"),
        ("0.01", "0,01", "line 2"),
        ("0.01", '"thick"', "viscosity must be a number"),
        ('"Outflow"', '"no-slip"', "no way out"),
        ("until = 0.2", "", "--until"),
    ],
)
def test_a_fault_in_a_scene_is_named(command, tmp_path, monkeypatch, old, new, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "duct.toml").write_text(SCENE.replace(old, new))
    run = command("fluid", "run", "duct.toml")
    assert run.status == 1
    assert cause in run.err
    assert len(list(tmp_path.iterdir())) == 1


def test_ctrl_c_while_writing_loses_nothing(command, tmp_path, monkeypatch):
    save = tx.fluid.Solver.save

    def interrupted(flow, path):
        signal.raise_signal(signal.SIGINT)
        save(flow, path)

    monkeypatch.setattr(tx.fluid.Solver, "save", interrupted)
    outputs = "-o", tmp_path / "a.gif", "-o", tmp_path / "a.nc"
    command("fluid", "run", "cavity", "--shape", "8,8", "--until", 0.1, "--frames", 2, *outputs)
    assert tx.fluid.Solver.load(tmp_path / "a.nc").time == 0.1
    assert (tmp_path / "a.gif").exists()


FLAP = """\
shape = [48, 24]
size = [2.0, 1.0]
viscosity = 0.01
until = 0.2
[[obstacles]]
mesh = "flap.stl"
scale = 0.001
pivot = [0, 0]
position = { offset = [0.7, 0.5], rate = [0.5, 0], amplitude = [0, 0.1], frequency = 1, phase = 90 }
angle = { rate = 180 }
"""


@pytest.fixture
def flap(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trimesh.creation.box((400, 150, 10)).export("flap.stl")
    (tmp_path / "flap.toml").write_text(FLAP)
    return tmp_path / "flap.toml"


def test_a_moving_mesh_equals_python_and_resumes_without_its_file(command, flap):
    run = command("fluid", "run", flap, "-o", "flap.nc", "-o", "flap.csv")
    assert "Torque on obstacle 0" in run.out, run.err
    body = tx.fluid.Body(
        "flap.stl",
        (0, 0),
        lambda t: (0.7 + 0.5 * t, 0.5 + 0.1 * np.cos(2 * np.pi * t)),
        lambda t: np.pi * t,
        scale=0.001,
    )
    flow, rows = tx.fluid.Solver((48, 24), (2, 1), 0.01, obstacles=body), []
    flow.run(0.2, lambda f: rows.append([f.time, *f.obstacle_forces[0], *f.obstacle_torques]))
    table = np.genfromtxt("flap.csv", delimiter=",", names=True)
    assert table.dtype.names == ("time", "force_x_0", "force_y_0", "torque_z_0")
    np.testing.assert_allclose(table.tolist(), rows, atol=1e-3)
    flap.with_suffix(".stl").unlink()
    assert not command("fluid", "run", "flap.nc", "--until", 0.3).status
    flow.run(0.3)
    np.testing.assert_allclose(tx.fluid.Solver.load("flap.nc").velocity, flow.velocity, atol=1e-3)


def test_resuming_keeps_the_earlier_forces_and_warns_of_old_frames(command, flap):
    def run(scene, *more):
        done = command(
            "fluid", "run", scene, "-o", "flap.csv", "-o", "{frame}.vtk", "--frames=1", *more
        )
        return np.loadtxt("flap.csv", delimiter=",", skiprows=1), done.err

    first, said = run(flap, "-o", "flap.nc")
    assert not said
    whole, said = run("flap.nc", "--until", 0.3)
    assert "0001.vtk and those after it are replaced" in said
    np.testing.assert_array_equal(whole[: len(first)], first)
    assert whole[-1, 0] == 0.3 and (np.diff(whole[:, 0]) > 0).all()
    np.testing.assert_array_equal(run("flap.nc", "--until", 0.3)[0], whole)


def test_a_picture_draws_a_body_where_it_is(command, flap):
    command("fluid", "run", flap, "-o", "flap.gif", "--until", 1, "--frames", 2)
    with Image.open("flap.gif") as animation:
        for frame, expected in enumerate([(0.95, 0.4), (1.2, 0.6)]):
            animation.seek(frame)
            rows, columns = np.nonzero((np.asarray(animation.convert("RGB")) == 127).all(-1))
            assert (columns.mean() / 240, 1 - rows.mean() / 240) == pytest.approx(
                expected, abs=0.02
            )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (", frequency = 1", "", "both an amplitude and a frequency"),
        ("[0.5, 0]", "0.5", "needs a direction"),
        ("scale = 0.001", "radius = 1", "a mesh, and also radius"),
        ("flap.stl", "flop.stl", "flop.stl"),
        (FLAP[FLAP.index("[[") :], "", "there are none"),
    ],
)
def test_a_fault_in_a_body_is_named(command, flap, old, new, cause):
    flap.write_text(FLAP.replace(old, new))
    run = command("fluid", "run", flap, "-o", "flap.csv")
    assert run.status == 1 and cause in run.err


def test_a_run_that_fails_keeps_its_forces(tmp_path):
    body = tx.fluid.Body(
        lambda x, y: np.hypot(x - 0.4, y - 0.5) - 0.2,
        position=lambda t: (t if t < 0.15 else np.nan, 0),
    )
    flow = tx.fluid.Solver((16, 16), obstacles=body)
    files = tx.fluid.FlowOutputs([tmp_path / "forces.csv", tmp_path / "flow.nc"])
    with pytest.raises(ValueError, match="position"), pytest.warns(UserWarning, match="forces.csv"):
        files.run(flow, 1, 1, None)
    times = np.genfromtxt(tmp_path / "forces.csv", delimiter=",", names=True)["time"]
    assert len(times) == flow.steps > 1 and times[-1] == pytest.approx(flow.time)
    assert not (tmp_path / "flow.nc").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[sides]\ny = { wall = { amplitude = [1, 0], frequency = 1 } }", "velocity is constant"),
        ('[[obstacles]]\nmesh = "mask.npy"', 'write file = "mask.npy"'),
        (
            "[[obstacles]]\ncentre = [0.5, 0.5]\nradius = 0.2\nangle = { rate = [0, 0, 90] }",
            "in 2D, the rate of the angle is one number",
        ),
    ],
)
def test_a_scene_s_mistakes_with_motion_and_meshes(tmp_path, text, message):
    (path := tmp_path / "scene.toml").write_text("shape = [16, 16]\n" + text)
    with pytest.raises(tx.FormatError, match=message):
        tx.fluid.load_scene(path)
