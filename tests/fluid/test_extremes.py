"""Flows at the ends of their ranges, and set-ups that users get nearly right."""

import numpy as np
import pytest

from texels.fluid import Inflow, Scalar, Solver, Wall

CHANNEL = [(Inflow((1, 0)), "outflow"), "no-slip"]


def disc(x, y):
    return np.hypot(x - 0.45, y - 0.45) - 0.2


@pytest.mark.parametrize("obstacles", [(), disc])
def test_a_flow_may_die_away(device, obstacles):
    noise = np.random.default_rng(0).normal(size=(8, 8, 2))
    flow = Solver((8, 8), None, 1, device, velocity=1e-10 * noise, obstacles=obstacles)
    flow.run(2)
    assert np.abs(flow.velocity).max() < 1e-23


def test_a_huge_viscous_step_is_quick_and_right(device):
    sides = ["periodic", ("no-slip", Wall((1, 0), {"heat": 2}))]
    scalars = {"heat": Scalar(diffusivity=1), "dye": Scalar(lambda x, y: y, diffusivity=1)}
    flow = Solver((4, 16), 1, 1e4, device, sides, scheme="linear", scalars=scalars)
    for _ in range(3):
        flow.step(1e9)
    np.testing.assert_allclose(flow.velocity[0, :, 0], flow.axes[1], atol=1e-4)
    np.testing.assert_allclose(flow.scalars["heat"], 2, atol=1e-4)
    assert np.ptp(flow.scalars["dye"]) < 1e-4
    np.testing.assert_allclose(flow.scalars["dye"], 0.5, atol=0.01)


@pytest.mark.parametrize(("initial", "entering"), [(1, 0), (0, 1)])
def test_a_scalar_stays_within_bounds_beside_an_inflow(device, initial, entering):
    sides = [(Inflow((1, 0), {"dye": entering}), "outflow"), "no-slip"]
    flow = Solver((16, 16), None, 0.01, device, sides, scalars={"dye": initial}, obstacles=disc)
    seen = []
    flow.run(0.3, lambda _: seen.append(flow.scalars["dye"]))
    assert np.min(seen) > -1e-6 and np.max(seen) < 1 + 1e-6
    assert seen[-1][0, 8] == pytest.approx(entering, abs=0.01)


def test_a_scalar_that_overflows_is_named(device):
    flow = Solver((8, 8), device=device, scalars={"dye": Scalar(source=1e38)})
    with pytest.raises(FloatingPointError, match="dye is no longer finite"):
        flow.step(10)


def test_a_hot_wall_stirs_a_still_fluid(device):
    heat = Scalar(diffusivity=1e-4, buoyancy=(0, 100))
    sides = [(Wall(scalars={"heat": 1}), "no-slip"), "no-slip"]
    flow, fine = (Solver((16, 16), None, 0, device, sides, scalars={"heat": heat}) for _ in "ab")
    flow.run(0.5)
    for _ in range(100):
        fine.step(0.005)
    assert flow.velocity[0, 8, 1] == pytest.approx(fine.velocity[0, 8, 1], rel=0.15)
    assert fine.velocity[0, 8, 1] > 0.05


def test_time_stays_a_python_float(device):
    flow = Solver((8, 8), device=device)
    flow.step(np.float32(0.5))
    assert type(flow.time) is float
    with pytest.raises(ValueError, match="long enough"):
        flow.step(1e-30)


def test_a_checkpoint_holds_what_was_given_not_what_became_of_it(device, tmp_path):
    force, source, inlet = np.ones((8, 8, 2)), np.ones((8, 8)), np.array([1.0, 0.0])
    sides, scalars = [(Inflow(inlet), "outflow"), "no-slip"], {"dye": Scalar(source=source)}
    flow = Solver((8, 8), device=device, sides=sides, force=force, scalars=scalars)
    force[:], source[:], inlet[:] = 0, 0, 0
    flow.save(tmp_path / "flow.nc")
    again = Solver.load(tmp_path / "flow.nc", device)
    flow.run(0.2)
    again.run(0.2)
    np.testing.assert_array_equal(again.velocity, flow.velocity)
    np.testing.assert_array_equal(again.scalars["dye"], flow.scalars["dye"])
    with pytest.raises(ValueError, match="cannot name a scalar"):
        Solver((8, 8), scalars={"restart": 0})


def test_nothing_enters_an_obstacle_that_covers_an_inflow(device):
    step = np.zeros((16, 8), bool)
    step[:4, :4] = True
    flow = Solver((16, 8), None, 0.01, device, CHANNEL, obstacles=step)
    flow.run(0.1)
    assert not flow.velocity[step].any()
    np.testing.assert_allclose(flow.velocity[..., 0].mean(1), 0.5, atol=1e-4)


def test_set_ups_that_are_nearly_right():
    mask = np.pad(np.ones((2, 2)), 3)
    flows = [Solver((8, 8), sides=CHANNEL, obstacles=each) for each in (mask, mask > 0)]
    np.testing.assert_array_equal(flows[0].velocity, flows[1].velocity)
    assert Solver((8, 8), obstacles=None).obstacle_forces.shape == (0, 2)
    with pytest.raises(TypeError, match="must map names"):
        Solver((8, 8), scalars=["dye"])
    with pytest.raises(AttributeError, match="viscosity is fixed"):
        flows[0].viscosity = 1


def test_a_plate_that_would_leak_is_refused():
    def plate(x, y):
        return np.maximum(abs(x - 0.55) - 0.03, y - 0.5)

    with pytest.raises(ValueError, match="thinner than a cell along x"):
        Solver((8, 8), sides=CHANNEL, obstacles=plate)
    mask = Solver((8, 8), sides=CHANNEL, obstacles=lambda x, y: plate(x, y) < 0)
    assert not mask.velocity[4, :4].any()
