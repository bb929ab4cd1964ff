"""The demo's fluid job."""

from pathlib import Path

import numpy as np

from texels.fluid import FlowOutputs, advect, load_scene


def run(folder: Path, device: str) -> str:
    """Advect a large velocity, draw smoke in `folder`, and say how well each checks."""
    # A velocity that is linear in position is interpolated exactly, so its advection is known.
    gradient, dt = (
        np.array([[0, 0, 0], [0, 0, -0.02], [0, 0.02, 0], [0.01, 0.01, 0]], np.float32),
        0.5,
    )
    position = np.moveaxis(np.indices((128,) * 3, np.float32), 0, -1) - 63.5
    field = position @ gradient.T
    moved = advect(field, field, dt, device=device)
    error = np.abs(moved - (position - dt * field[..., :3]).clip(-63.5, 63.5) @ gradient.T).max()
    flow = load_scene("smoke", device, [64, 96]).flow
    FlowOutputs([folder / "smoke.png", folder / "smoke.gif"]).run(flow, 3.0, 30, "smoke")
    if not (error < 1e-5 and flow.divergence < 1e-5):
        raise RuntimeError(f"advection is off by {error}, and the divergence is {flow.divergence}")
    return (
        f"a 128³×4 velocity advected by itself, within {error:.1e}; "
        f"{flow.steps} steps of smoke, with divergence {flow.divergence:.1e}"
    )
