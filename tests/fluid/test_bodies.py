"""Bodies, and what else depends on time, against exact solutions."""

import warnings
from dataclasses import replace
from functools import partial

import bodies
import numpy as np
import pytest
from bodies import ball, outside
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from texels.fluid import Body, Inflow, Scalar, Solver, Wall

DISC = ball((0.5, 0.5), 0.2)


def test_couette_torque(device):
    assert_allclose(bodies.couette(16, device), 1, atol=0.01)


def test_a_towed_cylinder_has_the_smooth_drag_of_a_fixed_one(device):
    drag, ripple = bodies.towed(20, device, box=(4, 3), until=2.5)  # It crosses the periodic side.
    assert drag == pytest.approx(1, abs=0.02) and ripple < 0.02


def test_added_mass(device):
    assert_allclose(bodies.added_mass(32, device), 1, atol=0.03)


def test_a_sphere_that_turns_about_a_slanted_axis_has_stokes_torque(device):
    """It starts from another turn, so its rotation vector does not grow along its axis."""
    spin, start = np.array([0.2, -0.1, 0.2]), Rotation.from_rotvec([0.3, 1.0, -0.4])
    centre = 0.51, 0.5, 0.49
    inner = Body(
        ball(centre, 0.25), angle=lambda t: (Rotation.from_rotvec(spin * t) * start).as_rotvec()
    )
    flow = Solver(
        (24, 24, 24), 1, 0.1, device, obstacles=[inner, Body(outside(ball(centre, 0.45)))]
    )
    flow.run(0.4)
    exact = 8 * np.pi * 0.1 * spin / (0.25**-3 - 0.45**-3)
    assert_allclose(flow.obstacle_torques, [-exact, exact], rtol=0.05)  # 1% with twice the cells


@pytest.mark.parametrize("form", ["function", "level set", "array", "mask"])
def test_every_form_of_shape_bears_archimedes_force_and_its_torque(device, form):
    values = DISC(*(np.indices((32, 32)) + 0.5) / 32)
    shape = {
        "function": DISC,
        "level set": lambda x, y: 1e3 * ((x - 0.5) ** 2 + (y - 0.5) ** 2 - 0.04),
        "array": values,
        "mask": values < 0,
    }[form]
    # A quarter turn about this centre takes the disc to (0.4, 0.6), and then it is moved by 0.1.
    body = Body(shape, centre=(0.4, 0.5), position=(0.1, 0), angle=-1.5 * np.pi)
    plain = ball((0.12, 0.15), 0.08)
    flow = Solver((32, 32), 1, 0.01, device, force=(-10, 0), obstacles=[plain, body])
    flow.run(0.05)
    force = 10 * np.pi * 0.04
    assert_allclose(
        flow.obstacle_forces[1], [force, 0], atol=(0.08 if form == "mask" else 0.015) * force
    )
    assert flow.obstacle_torques[1] == pytest.approx(-0.1 * flow.obstacle_forces[1, 0], rel=0.02)
    assert flow.obstacle_forces[0, 0] == pytest.approx(10 * np.pi * 0.08**2, rel=0.25)
    assert flow.solid[16, 24] and not flow.solid[16, 11] and np.abs(flow.velocity).max() < 1e-3


def test_a_piston_pushes_out_what_it_sweeps(device):
    piston = Body(lambda x, y: x - 0.2, position=lambda t: (t * t / 2, 0))
    flow = Solver((32, 4), None, 0, device, [("no-slip", "outflow"), "free-slip"], obstacles=piston)
    flow.run(0.8)
    assert_allclose(flow.velocity[2:, :, 0], 0.8, rtol=1e-3)
    assert flow.obstacle_forces[0, 0] == pytest.approx(-(0.8 - 0.32) / 8, rel=0.05)


def test_a_moving_plate_that_is_a_cell_thick_does_not_leak(device):
    plate = Body(lambda x, y: np.abs(x + 0.3 * y - 0.5) - 1 / 64, position=lambda t: (t, 0))
    flow = Solver((32, 8), None, 0.01, device, ["outflow", "free-slip"], obstacles=plate)
    speeds = bodies.history(flow, 0.2, lambda flow: flow.velocity[-1, :, 0].mean())[:, 1]
    assert_allclose(speeds, 1, atol=1e-3)


def test_steps_follow_an_oscillation_of_less_than_a_cell(device):
    body = Body(DISC, position=lambda t: (0.002 * (1 - np.cos(2 * np.pi * t)), 0))
    flow = Solver((32, 32), device=device, obstacles=body)
    t, force = bodies.history(flow, 3, lambda flow: flow.obstacle_forces[0, 0]).T
    assert 60 < flow.steps < 400 and np.corrcoef(force, np.cos(2 * np.pi * t))[0, 1] < -0.98


def test_an_oscillating_wall_makes_stokes_layer(device):
    wall = Wall(lambda t: (np.sin(2 * np.pi * t), 0))
    flow = Solver((2, 48), (1, 1), 0.02, device, ["periodic", (wall, "free-slip")])
    flow.run(6.2)
    depth = flow.axes[1] * np.sqrt(np.pi / 0.02)
    assert_allclose(flow.velocity[0, :, 0], np.exp(-depth) * np.sin(0.4 * np.pi - depth), atol=0.01)


@pytest.mark.parametrize(
    "force",
    [
        lambda t: (np.cos(t), 0),
        lambda x, y, t: (np.cos(t) + 0 * y, 0),
        lambda *xs, t: (np.cos(t), 0),
        lambda x, y, t=0: (np.cos(t), 0),
        lambda x, y, a=1, time=0.0: (a * np.cos(time), 0),
        lambda t=0: (np.cos(t), 0),
        lambda *, t: (np.cos(t), 0),
        CubicSpline(np.arange(300) / 50, np.outer(np.cos(np.arange(300) / 50), (1, 0))),
    ],
)
def test_a_force_may_depend_on_time(device, force):
    flow = Solver((8, 8), device=device, sides="periodic", force=force)
    flow.run(2)
    assert_allclose(flow.velocity[..., 0], np.sin(2), atol=2e-3)
    assert_allclose(flow.force[..., 0], np.cos(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"force": lambda t, x, y: (t, 0)}, r"force takes \(t, x, y\).*\(x, y, t\)"),
        ({"sides": Wall(lambda x, t, y: (0, 0))}, r"low side of x takes \(x, t, y\)"),
        ({"scalars": {"dye": Scalar(source=lambda x, y, t: t)}}, "source of dye.*depend on time"),
        ({"velocity": lambda t: (t, 0)}, "velocity failed.*depend on time"),
        ({"scalars": {"dye": 0}, "sides": Wall(scalars={"dye": np.sin})}, "dye at a constant"),
    ],
)
def test_a_time_that_cannot_be_given_is_refused(options, message):
    with pytest.raises(TypeError, match=message):
        Solver((8, 8), **options)


def test_a_function_of_space_that_has_a_t_stays_one():
    with pytest.warns(UserWarning, match="given y as t"):
        assert Solver((8, 8), force=lambda s, t: (t, 0)).force[0, 0, 0] == 1 / 16
    with pytest.warns(UserWarning, match="keeps its default t"):
        assert Solver((8, 8), force=lambda x, y, t=2: (t, 0)).force[0, 0, 0] == 2
    assert Solver((8, 8), force=partial(lambda x, y, t: (t, 0), t=2)).force[0, 0, 0] == 2
    with pytest.warns(UserWarning, match="source of dye cannot depend on time"):
        Solver((8, 8), scalars={"dye": Scalar(source=lambda x, y, t=0: t)})


def test_a_rising_inflow_needs_its_pressure(device):
    sides = [(Inflow(lambda x, y, t: (t * t + 0 * y, 0)), "outflow"), "free-slip"]
    flow = Solver((16, 4), None, 1e-3, device, sides)
    flow.run(1)
    assert_allclose(flow.velocity[..., 0], 1, atol=1e-5)
    assert_allclose(flow.pressure[:, 0], 2 * (1 - flow.axes[0]), rtol=0.02)


def test_an_inflow_that_comes_to_have_no_way_out_is_refused():
    pulse = Inflow(lambda t: (np.sin(np.pi * t), 0))
    flow = Solver((8, 8), sides=[(pulse, "no-slip"), "no-slip"])
    with pytest.raises(ValueError, match=r"net inflow of .* at t = .* has no way out"):
        flow.run(1)
    assert flow.time == 0 and not flow.velocity.any()
    drain = Inflow(lambda t: (np.sin(np.pi * t) * (1 + 1e-9), 0))
    flow = Solver((8, 8), sides=[(pulse, drain), "free-slip"])
    flow.run(0.5)
    assert_allclose(flow.velocity[..., 0], 1, rtol=1e-4)


FUNCTIONS = {
    "sides": [(Inflow(lambda t: (np.sin(3 * t), 0), {"dye": 1}), "outflow"), "no-slip"],
    "obstacles": [Body(DISC, None, lambda t: (0, 0.1 * np.sin(5 * t)), lambda t: t, {"dye": 2})],
    "force": lambda x, y, t: (0, x * t),
}


def test_a_saved_flow_takes_its_functions_again(device, tmp_path):
    scalars = {"dye": Scalar(0, 1, (0, 1), 0.01), "ink": lambda x, y: y}
    flow = Solver((24, 24), 1, 0.01, device, scalars=scalars, **FUNCTIONS)
    flow.run(0.3)
    flow.save(path := tmp_path / "flow.nc")
    with pytest.raises(
        ValueError, match=r"position of obstacle 0 or .* the force.* obstacles=, force="
    ):
        Solver.load(path, sides=FUNCTIONS["sides"])
    with pytest.raises(ValueError, match="obstacles is 1, not 0"):
        Solver.load(path, **FUNCTIONS | {"obstacles": []})
    resumed = Solver.load(path, device, **FUNCTIONS)
    assert_array_equal(resumed.obstacle_forces, flow.obstacle_forces)
    np.testing.assert_equal(resumed.obstacle_fluxes, flow.obstacle_fluxes)
    for each in flow, resumed:
        each.run(0.6)
    assert_array_equal(resumed.velocity, flow.velocity)
    np.testing.assert_equal(dict(resumed.scalars), dict(flow.scalars))
    np.testing.assert_equal(resumed.obstacle_fluxes, flow.obstacle_fluxes)


def test_what_is_given_to_load_is_compared_with_what_was_saved(tmp_path):
    Solver((24, 24), 1, 0.01, scalars={"dye": Scalar(diffusivity=0.01)}, **FUNCTIONS).run(
        0.01, lambda flow: flow.save(tmp_path / "flow.nc")
    )
    (body,), ((inflow, _), _) = FUNCTIONS["obstacles"], FUNCTIONS["sides"]

    def load(**changes):
        return Solver.load(tmp_path / "flow.nc", **FUNCTIONS | changes)

    for changes, lost in [
        ({"obstacles": replace(body, angle=None)}, "the angle of obstacle 0"),
        ({"obstacles": DISC}, "the position of obstacle 0"),
        ({"sides": [(Inflow((1, 0)), "outflow"), "no-slip"]}, "the velocity of the low side of x"),
        ({"force": (0, 1)}, "the force"),
    ]:
        with pytest.raises(ValueError, match=f"needs a function of time for {lost}"):
            load(**changes)
    for changes, difference in [
        ({"obstacles": replace(body, scalars=None)}, "holds the scalars {}"),
        ({"obstacles": replace(body, shape=ball((0.5, 0.5), 0.21))}, "another shape"),
        ({"obstacles": replace(body, centre=(0.4, 0.5))}, "another centre"),
        ({"obstacles": replace(body, position=lambda t: (t, 0))}, "somewhere else at t = 0.01"),
        ({"sides": [(inflow, "outflow"), "free-slip"]}, "low side of y is not the saved one"),
    ]:
        with pytest.warns(UserWarning, match=difference):
            load(**changes)
    with warnings.catch_warnings(action="error"):
        load()
    Solver((24, 24), obstacles=Body(DISC)).save(tmp_path / "fixed.nc")
    with pytest.warns(UserWarning, match="a plain obstacle, not a Body"):
        Solver.load(tmp_path / "fixed.nc", obstacles=DISC)


def test_a_function_that_fails_leaves_a_whole_step():
    flow = Solver((16, 16), obstacles=Body(DISC, position=lambda t: (t if t < 0.1 else np.nan, 0)))
    flow.run(0.09)
    before = flow.velocity
    with pytest.raises(
        ValueError, match=r"position of obstacle 0 at t = 0\.1.* 2 finite components"
    ):
        flow.step(0.02)
    assert flow.time == 0.09
    assert_array_equal(flow.velocity, before)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (Body(DISC, position=lambda t: t + 1), "2 finite components"),
        (Body(DISC, angle=(0, 0, 1)), "one finite number"),
        (Body(DISC, centre=(0, 0, 1)), "centre of obstacle 0 has 3"),
        (Body(DISC, scalars={"heat": 1}), "not among the scalars"),
        (Body(DISC, scale=2), "only a mesh"),
        (Body(ball((5, 5), 0.1)), "covers no cell"),
        (Body(np.zeros((16, 16), bool)), "covers no cell"),
        (Body(DISC, position=(3, 0)), "outside the box"),
        (Body(lambda x, y: np.abs(x - 0.53) - 0.01), "thinner than a cell along x"),
        (Body(DISC, position=lambda t: (0.2 * (t > 0.05), 0)), "jumps at t = 0.05"),
    ],
)
def test_a_bad_body_names_its_cause(body, message):
    with pytest.raises(ValueError, match=message):
        Solver((16, 16), obstacles=body).run(0.1)


@pytest.mark.parametrize("ndim", [2, 3])
def test_an_angle_may_wrap_at_half_a_turn(ndim):
    def turned(angle):
        body = Body(ball((0.5,) * ndim, 0.25), angle=angle)
        flow = Solver((16,) * ndim, viscosity=0.1, obstacles=body)
        for _ in range(30):
            flow.step(0.01)
        return flow.obstacle_torques

    if ndim == 2:
        smooth, wrapped = lambda t: 2.5 + 4 * t, lambda t: np.angle(np.exp(1j * (2.5 + 4 * t)))
    else:
        smooth = lambda t: (2.5 + 4 * t) * np.array([0.6, 0, 0.8])  # noqa: E731
        wrapped = lambda t: Rotation.from_rotvec(smooth(t)).as_rotvec()  # noqa: E731
    assert_allclose(turned(wrapped), turned(smooth), rtol=1e-3, atol=1e-6)


def test_gravity_along_an_outflow_is_warned_of():
    channel = [(Inflow((1, 0)), "outflow"), "free-slip"]
    with pytest.warns(UserWarning, match="not hydrostatic"):
        Solver((16, 8), sides=channel, force=(0, -9.81))
    with warnings.catch_warnings(action="error"):
        Solver((16, 8), sides=channel, force=(1, 0))
