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
