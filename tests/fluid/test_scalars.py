"""A scalar's total changes only by its sources and its fluxes, and it stays within its bounds."""

import warnings

import bodies
import numpy as np
import pytest
from bodies import ball
from numpy.testing import assert_allclose

from texels.fluid import Body, Inflow, Scalar, Solver, Wall


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cfl": 1.7},
        {"scheme": "linear", "cfl": 3},
        {"scheme": "maccormack", "cfl": 20},
        {"obstacles": bodies.PADDLE.shape},
        {"obstacles": bodies.PADDLE},
        {"obstacles": bodies.PADDLE, "scheme": "linear", "cfl": 5},
    ],
)
def test_dye_in_a_cavity_is_conserved_and_bounded(device, options):
    drift, least, greatest = bodies.stirred_dye(32, 4, device, **options)
    assert drift < 2e-6 and least >= 0 and greatest <= 1 + 1e-6


def test_a_smooth_wave_is_carried_at_second_order(device):
    def error(n):
        wave = {"dye": lambda x, y: np.sin(2 * np.pi * (x + y))}
        flow = Solver((n, n), 1, 0, device, "periodic", velocity=(1, 0.5), scalars=wave)
        start = flow.scalars["dye"]
        flow.run(2 / 3)
        return np.abs(flow.scalars["dye"] - start).mean()

    assert error(64) < min(error(32) / 3.5, 0.005)


@pytest.mark.parametrize("is_body", [False, True])
def test_nothing_is_carried_into_a_solid(device, is_body):
    disc = ball((0.4, 0.26), 0.1)
    sides = [(Inflow((1, 0), {"dye": 1}), "outflow"), "free-slip"]
    dye = Scalar(diffusivity=1e-3 * is_body)
    flow = Solver(
        (48, 24),
        None,
        2e-3,
        device,
        sides,
        obstacles=Body(disc) if is_body else disc,
        scalars={"dye": dye},
    )
    flow.run(1)
    depth = -48 * disc(*np.meshgrid(*flow.axes, indexing="ij"))
    assert not flow.scalars["dye"][depth > 0.75 * is_body].any()
    assert flow.scalars["dye"][:12].min() > 0.9


def test_a_moving_body_leaves_a_uniform_scalar_uniform(device):
    heat = Scalar(300, diffusivity=0.01)
    flow = Solver((32, 32), 1, 0.001, device, obstacles=bodies.PADDLE, scalars={"heat": heat})
    flow.run(0.5)
    assert_allclose(flow.scalars["heat"], 300, rtol=1e-6)


@pytest.mark.parametrize("dt", [0.01, 1.0])
def test_a_body_insulates_and_a_plain_obstacle_conducts(device, dt):
    def after_diffusion(wall):
        heat = Scalar(lambda x, y: x < 0.3, diffusivity=0.1)
        flow = Solver((32, 32), device=device, obstacles=wall, scalars={"heat": heat})
        start = flow.scalars["heat"].sum()
        while flow.time < 2:
            flow.step(dt)
        assert flow.scalars["heat"].sum() == pytest.approx(start, rel=1e-5)
        assert -1e-6 < flow.scalars["heat"].min() <= flow.scalars["heat"].max() <= 1
        return flow.scalars["heat"][24:].max()

    def slanted(x, y):
        return np.abs(x - 0.45 - 0.1 * y) - 0.06

    assert after_diffusion(Body(slanted)) < 1e-6 and after_diffusion(slanted) > 0.1


@pytest.mark.parametrize(("held", "bound"), [({}, 0.005), ({"heat": 2}, 0.005)])
def test_the_total_follows_the_sources_and_the_reported_fluxes(device, held, bound):
    """The sides' fluxes are those of an instant, so their integral has the error of the steps."""
    sides = [(Inflow((1, 0), {"heat": 0.5}), "outflow"), ("no-slip", Wall(scalars={"heat": 1}))]
    scalars = {"heat": Scalar(0.5, lambda x, y: (x < 0.1) & (y < 0.25), diffusivity=0.01)}
    disc = Body(ball((0.4, 0.25), 0.1), scalars=held)
    flow = Solver((48, 24), None, 0.01, device, sides, obstacles=disc, scalars=scalars, cfl=0.05)

    def budget(flow):
        rate = flow.side_fluxes["heat"].sum() + flow.obstacle_fluxes["heat"].sum() + 5 * 12 / 48**2
        return flow.scalars["heat"].sum() / 48**2, rate

    flow.run(0.05)
    t, totals, rates = bodies.history(flow, 0.25, budget).T
    assert totals[-1] - totals[0] == pytest.approx(np.trapezoid(rates, t), rel=bound)
    assert flow.side_fluxes["heat"][0, 0] == pytest.approx(0.25, rel=0.05)


def test_conduction_between_cylinders(device):
    assert_allclose(bodies.conduction(16, device), 1, atol=0.005)


def test_rayleigh_benard_convection(device):
    assert_allclose(bodies.rayleigh_benard(24, device, 60), 2.66, rtol=0.02)


def test_a_scalar_can_be_read_and_written_back_beside_a_body(device):
    flow = Solver(
        (32, 32), 1, 0.001, device, obstacles=bodies.PADDLE, scalars={"dye": lambda x, y: y}
    )
    flow.run(0.3)
    before = flow.scalars["dye"]
    flow.scalars["dye"] = before
    assert_allclose(flow.scalars["dye"], before, atol=1e-7)


@pytest.mark.parametrize(
    ("speed", "diffusivity"), [(0, 0.001), (1, 0.0001), (1, 0.001), (1, 0.05), (1, 5)]
)
def test_each_step_gains_what_the_bodies_report(device, speed, diffusivity):
    """The diffusivities take one substep, several, and an implicit step."""
    hot = Body(ball((0.3, 0.3), 0.15), position=lambda t: (speed * t, 0), scalars={"heat": 3})
    cold = Body(ball((0.5, 0.75), 0.12), scalars={"heat": 1})
    heat = {"heat": Scalar(2, diffusivity=diffusivity)}
    flow = Solver(
        (32, 32),
        1,
        0.01,
        device,
        "periodic",
        velocity=(1 - speed, 0),
        scalars=heat,
        obstacles=[hot, cold],
    )

    def budget(flow):
        return flow.scalars["heat"].mean(dtype=float), *flow.obstacle_fluxes["heat"]

    start, *first = budget(flow)
    t, totals, given, taken = bodies.history(flow, 0.4, budget).T
    dt = np.diff(t, prepend=0)
    assert first[0] > 0 > first[1] and given.min() > 0 > taken.max()
    assert_allclose(totals - start, np.cumsum(dt * (given + taken)), atol=0.01 * dt @ given)


@pytest.mark.parametrize(
    "body",
    [
        Body(ball((1.2, 0.5), 0.1), position=lambda t: (-t, 0)),
        Body(ball((0.5, 0.5), 0.03)),
    ],
)
def test_a_body_that_starts_with_no_whole_cell_keeps_the_bounds(device, body):
    sides = [(Inflow((1, 0), {"dye": 1}), "outflow"), "free-slip"]
    flow = Solver((32, 32), 1, 0.01, device, sides, scalars={"dye": 5}, obstacles=body)
    assert_allclose(flow.scalars["dye"], 5, rtol=1e-6)
    flow.scalars["dye"] = 1
    flow.run(0.4)
    assert flow.solid.any()
    assert_allclose(flow.scalars["dye"], 1, rtol=1e-6)


def test_a_moving_wall_insulates_or_is_warned_of(device):
    middle = ball((0.5, 0.5), 0.25)

    def shaken_ring(cells, **options):
        ring = Body(
            lambda x, y: np.abs(middle(x, y)) - cells / 64,
            position=lambda t: (0.1 * np.sin(4 * t), 0),
        )
        return Solver((32, 32), 1, 0.01, device, obstacles=ring, **options)

    dye = {"dye": Scalar(lambda x, y: middle(x, y) < 0, diffusivity=0.01)}
    with pytest.warns(UserWarning, match="under 3 cells thick, so dye can leak"):
        shaken_ring(2, scalars=dye)
    with warnings.catch_warnings(action="error"):
        shaken_ring(2)
        flow = shaken_ring(3, scalars=dye, scheme="linear", cfl=5)
    flow.run(np.pi / 2)
    assert flow.scalars["dye"][12:20, 12:20].min() > 0.995


@pytest.mark.parametrize(("scheme", "cfl"), [("maccormack", 10), ("linear", 10), ("linear", 40)])
def test_a_source_in_a_stream_leaves_an_even_plume_at_any_cfl(device, scheme, cfl):
    sides, dye = [(Inflow((1, 0)), "outflow"), "free-slip"], Scalar(source=lambda x, y: x < 0.125)
    options = {"velocity": (1, 0), "scalars": {"dye": dye}, "scheme": scheme, "cfl": cfl}
    flow = Solver((64, 4), (4, 0.25), 0, device, sides, **options)
    flow.run(10)
    assert_allclose(flow.scalars["dye"][12:], 0.125, rtol=0.02)


def test_a_scalar_keeps_up_with_the_clock_at_a_huge_cfl():
    def wave(x, y):
        return np.sin(2 * np.pi * x)

    options = {"velocity": (1, 0), "scalars": {"dye": wave}, "scheme": "maccormack", "cfl": 1e4}
    flow = Solver((64, 4), sides="periodic", **options)
    flow.run(6.25)
    assert_allclose(flow.scalars["dye"][:, 0], wave(flow.axes[0] - 0.25, 0), atol=0.1)


def test_settings_of_a_body_that_can_do_nothing_are_warned_of():
    disc = ball((0.5, 0.5), 0.3)
    with pytest.warns(UserWarning, match="holds heat, but with no diffusivity"):
        Solver((16, 16), obstacles=Body(disc, scalars={"heat": 1}), scalars={"heat": 0})
    heater = Scalar(source=lambda x, y: disc(x, y) < -0.1, diffusivity=0.1)
    with pytest.warns(UserWarning, match="source of heat is inside a Body"):
        Solver((16, 16), obstacles=Body(disc), scalars={"heat": heater})
