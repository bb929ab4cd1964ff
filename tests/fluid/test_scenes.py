import signal

import numpy as np
import pytest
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
    [("smoke", "16,24"), ("cavity", "16,16"), ("cylinder", "110,20"), ("taylor-green", "8,8,8")],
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
