import gc
import os
import re
import signal
import threading
import weakref

import flows
import numpy as np
import pytest
from harness import peak_bytes

import texels as tx
from texels.fluid import Body, Inflow, Scalar, Solver, Wall
from texels.runtime import Kernel


def ball(*coordinates):
    return np.sqrt(sum((x - 0.45) ** 2 for x in coordinates)) - 0.2


def swirl(x, y):
    return 0.5 - y, x - 0.5


def test_taylor_green_keeps_its_energy_and_converges_at_second_order(device):
    assert flows.taylor_green_2d(64, device)[0] == pytest.approx(1, abs=0.01)
    coarse, fine = (flows.taylor_green_2d(n, device, 2, drift=1)[1] for n in (32, 64))
    assert np.log2(coarse / fine) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    ("scheme", "bound"), [("central", 0.01), ("maccormack", 0.02), ("linear", 0.03)]
)
def test_cavity_against_ghia(device, data, scheme, bound):
    for *_, gap in flows.cavity(100, 48, 12, device, data / "flow", scheme=scheme):
        assert gap < bound


def test_cylinder_drag(device):
    assert flows.cylinder(20, 10, 4, device)[-1, 1] == pytest.approx(5.58, rel=0.02)


@pytest.mark.parametrize("shape", [(37, 20), (7, 12, 9), (6, 1)])
@pytest.mark.parametrize(
    "sides",
    [
        "periodic",
        "no-slip",
        "outflow",
        [("outflow", "free-slip"), ("no-slip", "outflow"), "periodic"],
    ],
)
def test_projection_leaves_no_divergence_on_any_grid(device, shape, sides):
    noise = np.random.default_rng(0).normal(size=(*shape, len(shape)))
    sides = sides if isinstance(sides, str) else sides[: len(shape)]
    flow = Solver(shape, (1, 2, 3)[: len(shape)], 0, device, sides, velocity=noise)
    flow.step(0.01)
    faces, grid = tx.runtime.to_host(flow._state.velocity.padded), flow._stepper.grid
    derivatives = [
        np.diff(faces[c][grid.all_faces(c)], axis=c) / grid.spacing[c] for c in range(grid.ndim)
    ]
    assert np.abs(sum(derivatives)).max() * min(grid.spacing) <= 1e-5 * np.abs(faces).max()
    assert flow.divergence <= 1e-5


def test_iterations_barely_grow_with_the_grid(device):
    def iterations(n):
        flow = Solver((n, n), device=device, sides="periodic", obstacles=ball, velocity=(1, 0))
        return flow._stepper.projection.iterations

    assert iterations(257) <= 2 * iterations(32) <= 30


def test_viscosity_is_stable_at_any_step(device):
    """Couette flow reaches its straight line, and a shear wave decays, in steps of any size."""
    flow = Solver(
        (4, 16), (1, 1), 10, device, ["periodic", ("no-slip", Wall((1, 0)))], scheme="linear"
    )
    for _ in range(4):
        flow.step(100.0)
    np.testing.assert_allclose(flow.velocity[0, :, 0], flow.axes[1], atol=1e-4)
    wave = Solver(
        (4, 64), 2 * np.pi, 5, device, "periodic", velocity=lambda x, y: (1e-3 * np.sin(y), 0)
    )
    start = wave.energy
    wave.run(0.2)
    assert wave.energy / start == pytest.approx(np.exp(-2), rel=0.01)


def test_a_mask_makes_a_channel_and_bears_its_force(device):
    """Poiseuille flow in 3D and float64, between the faces of a slab."""
    slab = np.zeros((3, 20, 2), bool)
    slab[:, 16:] = True
    flow = Solver(
        slab.shape,
        (1, 1.25, 1),
        0.5,
        device,
        "periodic",
        obstacles=slab,
        force=(0, 0, 4),
        dtype="f8",
    )
    flow.run(4)
    y = flow.axes[1][:16]
    np.testing.assert_allclose(flow.velocity[0, :16, 0, 2], 4 * y * (1 - y), atol=5e-3)
    np.testing.assert_allclose(flow.obstacle_forces, [[0, 0, 4]], atol=1e-5)


def test_each_obstacle_has_its_own_force(device):
    balls = [lambda x, y, at=at: np.hypot(x - 0.5, y - at) - 0.1 for at in (0.25, 0.75)]
    flow = Solver(
        (32, 32), 1, 0.01, device, [(Inflow((1, 0)), "outflow"), "free-slip"], obstacles=balls
    )
    flow.run(0.3)
    low, high = flow.obstacle_forces
    assert low[0] > 0.1
    np.testing.assert_allclose(high, low * [1, -1], atol=1e-3)


def test_a_closed_box_with_buoyancy_and_default_settings(device):
    heat = Scalar(lambda x, y: ball(x, y) < 0, buoyancy=(0, 1))
    flow = Solver((24, 32), device=device, scalars={"heat": heat}, confinement=0.1)
    for _ in range(1000):
        flow.step()
        assert flow.divergence <= 1e-5
    heat = flow.scalars["heat"]
    assert 0 <= heat.min() <= heat.max() <= 1
    assert heat[:, 16:].sum() > heat[:, :16].sum()


def test_fluid_at_rest_under_gravity_stays_at_rest(device):
    flow = Solver((16, 16), 1, 0.01, device, force=(0, -10), obstacles=ball)
    flow.run(0.5)
    assert np.abs(flow.velocity).max() < 1e-4
    assert flow.obstacle_forces[0, 1] == pytest.approx(10 * np.pi * 0.2**2, rel=0.15)  # Archimedes


@pytest.mark.parametrize("dt", [2e-3, 0.2])
def test_scalars_diffuse_between_held_walls_and_gain_their_sources(device, dt):
    sides = [(Wall(scalars={"heat": 1}), Wall(scalars={"heat": 0})), "periodic"]
    flow = Solver(
        (8, 2),
        1,
        0,
        device,
        sides,
        scalars={"heat": Scalar(diffusivity=1), "age": Scalar(source=2)},
    )
    flow.scalars["age"] = 1
    while flow.time < 2:
        flow.step(dt)
    np.testing.assert_allclose(flow.scalars["heat"][:, 0], 1 - flow.axes[0], atol=2e-3)
    np.testing.assert_allclose(flow.scalars["age"], 1 + 2 * flow.time, rtol=1e-4)


def test_inflow_brings_its_scalars(device):
    sides = [(Inflow((1, 0), {"dye": 3}), "outflow"), "free-slip"]
    flow = Solver((50, 4), 1, 0, device, sides, scalars={"dye": 0.0})
    flow.run(0.5)
    assert flow.scalars["dye"].mean() == pytest.approx(1.5, rel=0.05)
    assert flow.scalars["dye"].max() <= 3 + 1e-5


def test_confinement_feeds_vortices(device):
    def energy(confinement):
        start = np.random.default_rng(0).normal(size=(12, 12, 12, 3))
        flow = Solver((12, 12, 12), device=device, velocity=start, confinement=confinement)
        flow.run(0.5)
        return flow.energy

    assert energy(1) > 1.1 * energy(0)


def busy_flow(device):
    sides = [
        (Inflow(lambda x, y: (y * (1 - y), 0.1), {"dye": 1}), "outflow"),
        ("free-slip", Wall((0.2, 0))),
    ]
    scalars = {"dye": Scalar(0.5, lambda x, y: x > 0.8, (0, 0.3), 1e-3)}
    return Solver((24, 20), 1, 0.05, device, sides, scalars=scalars, obstacles=ball, force=(0.1, 0))


def test_a_saved_flow_resumes_to_the_same_result(device, tmp_path):
    flow = busy_flow(device)
    flow.run(0.3)
    flow.save(tmp_path / "flow.nc")
    resumed = Solver.load(tmp_path / "flow.nc", device)
    for each in flow, resumed:
        each.run(0.6)
    assert resumed.steps == flow.steps
    np.testing.assert_array_equal(resumed.velocity, flow.velocity)
    np.testing.assert_array_equal(resumed.scalars["dye"], flow.scalars["dye"])


def test_other_programs_read_the_files(tmp_path):
    xarray, meshio = pytest.importorskip("xarray"), pytest.importorskip("meshio")
    flow = busy_flow("cpu")
    for name in "flow.nc", "flow.vtk":
        flow.save(tmp_path / name)
    with xarray.open_dataset(tmp_path / "flow.nc") as saved:
        np.testing.assert_array_equal(
            saved.velocity.transpose("x", "y", "component"), flow.velocity
        )
    mesh = meshio.read(tmp_path / "flow.vtk")
    centres = mesh.points[mesh.cells[0].data].mean(axis=1)[:, :2]
    expected = tx.Texture(flow.velocity, 2, "nearest", axes=flow.axes).sample(centres)
    np.testing.assert_array_equal(mesh.cell_data["velocity"][0][:, :2], expected)


def test_ctrl_c_leaves_a_whole_step():
    flow, twin = busy_flow("cpu"), busy_flow("cpu")
    for each in flow, twin:
        each.step()
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        while True:
            flow.step()
    while twin.steps < flow.steps:
        twin.step()
    np.testing.assert_array_equal(twin.velocity, flow.velocity)


def test_a_step_allocates_nothing_of_its_own():
    """Cosine transforms work in place, so a closed box shows the solver's own allocations."""
    scalars = {"dye": Scalar(source=ball, buoyancy=(0, 1), diffusivity=1)}
    flow = Solver((300, 300), viscosity=0.1, scalars=scalars, obstacles=ball, confinement=0.1)
    flow.step(1e-3)
    assert peak_bytes(lambda: flow.step(1e-3)) < flow.pressure.nbytes / 2


@pytest.mark.parametrize("scheme", ["central", "maccormack", "linear"])
def test_a_step_of_another_length_is_a_replay(monkeypatch, scheme):
    scalars = {"dye": Scalar(ball, diffusivity=1e-3), "heat": Scalar(source=ball, buoyancy=(0, 1))}
    flow = Solver((8, 8), 1, 1e-3, velocity=swirl, scalars=scalars, scheme=scheme, obstacles=ball)
    flow.step(0.01)
    monkeypatch.setattr(Kernel, "run", None)
    flow.step(0.013)
    assert flow.time == pytest.approx(0.023) and flow.divergence < 1e-5


@pytest.mark.parametrize("shape", [(37, 20), (7, 12, 9)])
@pytest.mark.parametrize("first", ["periodic", "no-slip", ("outflow", "no-slip")])
def test_matrices_and_fast_transforms_agree(device, monkeypatch, shape, first):
    noise = np.random.default_rng(0).normal(size=(*shape, len(shape)))
    sides = [first, "periodic", "free-slip"][: len(shape)]

    def pressure():
        flow = Solver(shape, None, 0.01, device, sides, velocity=noise)
        for _ in range(2):
            flow.step(0.002)
        return flow.pressure

    expected = pressure()
    for limit in "MAX_MEAN_MATRIX_LENGTH", "MAX_GPU_MULTIPLICATIONS":
        monkeypatch.setattr(f"texels.fluid.pressure._poisson.{limit}", 0)
    np.testing.assert_allclose(pressure(), expected, atol=1e-3)
    assert "outflow" in first or abs(expected.mean()) < 1e-5


@pytest.mark.parametrize("longest_matrix", [0, 100])
def test_the_gpus_way_of_transforming_every_axis_agrees(monkeypatch, ptx, longest_matrix):
    noise, sides = np.random.default_rng(0).normal(size=(37, 20, 2)), ["periodic", "no-slip"]
    expected = Solver((37, 20), sides=sides, velocity=noise).velocity
    poisson = "texels.fluid.pressure._poisson"
    monkeypatch.setattr(f"{poisson}._transformed_axes", lambda grid: range(grid.ndim))
    monkeypatch.setattr(f"{poisson}.MAX_MEAN_MATRIX_LENGTH", longest_matrix)
    monkeypatch.setattr("texels.fluid.pressure._matrix_products.CPU_ROWS", 1)
    with ptx():
        found = Solver((37, 20), sides=sides, velocity=noise).velocity
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_settling_flow_needs_few_iterations(device):
    flow = Solver(
        (48, 24), 1, 0.01, device, [(Inflow((1, 0)), "outflow"), "free-slip"], obstacles=ball
    )
    flow.run(0.2)
    steps, iterations = flow.steps, flow._stepper.projection.iterations
    flow.run(0.6)
    assert flow._stepper.projection.iterations - iterations < 6 * (flow.steps - steps)


def test_a_flow_frees_its_memory_with_no_collection():
    flow = busy_flow("cpu")
    flow.step()
    fields = [weakref.ref(each) for each in (flow._state.velocity, flow._state.scalars["dye"])]
    gc.disable()
    del flow
    left = [each() for each in fields]
    gc.enable()
    assert left == [None, None]


def test_failures_are_never_quiet(device, monkeypatch):
    flow = Solver((8, 8), device=device, sides="periodic", force=(3e38, 0), scheme="linear")
    for _ in range(2):
        with pytest.raises(FloatingPointError, match=r"step 1.*no longer finite"):
            flow.step(10.0)
    monkeypatch.setattr("texels.fluid.pressure._conjugate_gradients.MAX_ITERATIONS", 2)
    with pytest.raises(ArithmeticError, match="did not converge"):
        Solver((32, 32), device=device, sides="periodic", obstacles=ball, velocity=(1, 0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sides": [(Inflow((1, 0)), "no-slip"), "no-slip"]}, "no way out"),
        (
            {
                "sides": [(Inflow((1, 0)), "outflow"), "periodic"],
                "obstacles": lambda x, y: abs(x - 0.5) < 0.1,
            },
            "no way out",
        ),
        ({"sides": [("periodic", "no-slip"), "no-slip"]}, "only one side"),
        ({"sides": "noslip"}, "Did you mean 'no-slip'"),
        ({"sides": [Wall((1, 0)), "no-slip"]}, "through itself"),
        ({"velocity": (1, 2, 3)}, "2 components"),
        ({"velocity": (np.nan, 0)}, "not finite"),
        ({"velocity": (1e300, 0)}, "too large for float32"),
        ({"force": (0, -1e300)}, "too large for float32"),
        ({"scalars": {"dye": Scalar(source=1e300)}}, "source of dye .* too large"),
        ({"size": 1e-30}, "spacing"),
        ({"viscosity": -1}, "not negative"),
        ({"obstacles": np.zeros((8, 8), bool)}, "covers no cell"),
        ({"scalars": {"x": 0}}, "cannot name"),
        ({"scalars": {"heat": Scalar(buoyancy=1)}}, "direction"),
        ({"viscosity": 1, "cfl": 3}, "at most 1.7"),
        ({"tolerance": 1e-9}, "float32"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        Solver((8, 8), **options)


def test_a_grid_that_cannot_fit_is_refused_first(device):
    with pytest.raises(MemoryError, match="GiB"):
        Solver((9000, 9000, 9000), device=device, obstacles=ball)


def test_every_kernel_compiles_for_the_gpu_and_float32_stays_float32(ptx, tmp_path):
    field = np.ones((3, 3, 3, 4), "f4")
    pytest.importorskip("trimesh").creation.box((0.3, 0.3, 1)).export(tmp_path / "post.stl")
    post = Body(tmp_path / "post.stl", position=lambda t: (0.8, 0.8 - t), scalars={"dye": 1})
    with ptx("fluid"):
        scalars = {"dye": Scalar(buoyancy=(0, 1), diffusivity=1)}
        flow = Solver((12, 12), 1, 5, scalars=scalars, obstacles=[ball, post], confinement=0.1)
        assert flow.obstacle_fluxes["dye"].any()
        flow.step(0.01)
        assert flow.obstacle_forces.any() and flow.obstacle_fluxes["dye"].any()
        Solver((12, 12), scalars={"dye": Scalar(diffusivity=1e3)}, obstacles=post).step(0.01)
        tx.fluid.advect(field, field, 0.5, "maccormack", order=3)
        tx.fluid.move_tracers(field[..., :3], field, 0.5)
    with ptx() as code:
        Solver(
            (4, 4, 4), scheme="linear", scalars={"dye": 1}, force=(1, 0, 0), sides="periodic"
        ).step(0.1)
    assert not any(re.search(r"\.f64", text) for text in code)


def test_cylinder_sheds_at_the_published_rate():
    assert flows.strouhal(flows.cylinder(100, 10, 5, "cpu"), 3.5) == pytest.approx(0.3, rel=0.03)


def test_implicit_viscosity_keeps_the_order_of_convergence():
    """The finer grid is the first on which the viscous term is too stiff to be explicit."""
    coarse, fine = (
        flows.taylor_green_2d(n, "cpu", 0.5, drift=1, dtype="f8")[1] for n in (128, 256)
    )
    assert np.log2(coarse / fine) == pytest.approx(2, abs=0.1)
