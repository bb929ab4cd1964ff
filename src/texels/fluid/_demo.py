"""The demo's fluid job."""

from pathlib import Path

import numpy as np

from texels.fluid._advect import advect
from texels.runtime import drawing


def run(folder: Path, device: str) -> str:
    # A velocity that is linear in position is interpolated exactly, so its advection is known.
    turn, dt = np.array([[0, 0, 0], [0, 0, -0.02], [0, 0.02, 0], [0.01, 0.01, 0]], np.float32), 0.5
    place = np.moveaxis(np.indices((128,) * 3, np.float32), 0, -1) - 63.5
    field = place @ turn.T
    moved = advect(field, field, dt, device=device)
    error = np.abs(moved - (place - dt * field[..., :3]).clip(-63.5, 63.5) @ turn.T).max()
    if not error < 1e-5:
        raise RuntimeError(f"advection is off by {error}")
    with drawing(folder / "advection.png", (5.2, 4.2)) as figure:
        axes = figure.add_subplot(title="change of speed in one step")
        figure.colorbar(axes.imshow(np.linalg.norm((moved - field)[64, ..., :3], axis=-1)))
    return f"a 128³×4 velocity advected by itself; largest error {error:.1e}"
