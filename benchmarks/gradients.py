"""Sampling 128³×4 forward and backward, to values and points, beside torch's `grid_sample`."""

import numpy as np
import torch
from harness import arguments, gpu_seconds, heading, race, row
from texture import ORDERS

import texels as tx


def compare(device, order, count):
    values = torch.rand(128, 128, 128, 4, device=device, requires_grad=True)
    points = torch.tensor(ORDERS[order]((128,) * 3, count), device=device).clip(0.01, 126.99)
    planes = values.detach().movedim(-1, 0)[None].contiguous().requires_grad_()
    grid = (points / 63.5 - 1).flip(-1)[None, None, None].requires_grad_()
    weights = torch.rand(count, 4, device=device)
    their_weights = weights.T.reshape(1, 4, 1, 1, count).contiguous()
    points.requires_grad_()

    def through(function, weights):
        found = function(planes, grid, "bilinear", "border", True)
        return torch.autograd.grad(found, [planes, grid], weights)

    calls = {
        "Texture": lambda: torch.autograd.grad(
            tx.Texture(values, 3).sample(points), [values, points], weights
        ),
        "grid_sample": lambda: through(tx.grid_sample, weights.T.reshape(their_weights.shape)),
        "torch": lambda: through(torch.nn.functional.grid_sample, their_weights),
    }
    ours, alike, theirs = (call() for call in calls.values())
    torch.testing.assert_close(ours[0].movedim(-1, 0), theirs[0][0], atol=1e-2, rtol=1e-3)
    assert np.median((alike[1] - theirs[1]).abs().cpu()) < 1e-2
    took = (
        race(calls, 5, 8)
        if device == "cpu"
        else {k: gpu_seconds(c, 3, 5) for k, c in calls.items()}
    )
    row(f"{count:,} {order}", *(1e3 * t for t in took.values()), took["torch"] / took["Texture"])


if __name__ == "__main__":
    device = arguments(__doc__).device
    torch.set_num_threads(1)
    heading(
        "ms", "Texture", "tx.grid_sample", "torch", "torch / Texture (3× wanted; 1.5× on a GPU)"
    )
    for order in ORDERS:
        compare(device, order, 2**21 if device == "cpu" else 2**24)
    if device != "cpu":
        compare(device, "random", 64)  # so few that Python sets the time
