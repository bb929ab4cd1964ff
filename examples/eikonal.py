"""Train a signed distance grid from points on a circle, with a loss on the grid's own gradient."""

import torch

import texels as tx

SIDE, RADIUS, STEPS = 16, 0.5, 300
SPACING = 2 / (SIDE - 1)
torch.manual_seed(0)
line = torch.linspace(-1, 1, SIDE)
nodes = torch.stack(torch.meshgrid(line, line, indexing="ij"), -1)
grid = (0.5 * nodes.abs().amax(-1) - 0.1).requires_grad_()  # a small square, with half the slope
optimiser = torch.optim.Adam([grid], lr=0.03)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)


def distance_field():
    return tx.Texture(grid, filter="bspline", address="extrapolate", origin=-1, spacing=SPACING)


def mean_error():
    with torch.no_grad():
        return (distance_field().sample(nodes) - (nodes.norm(dim=-1) - RADIUS)).abs().mean()


print(f"mean error at first {mean_error():.4f}, where a cell is {SPACING:.4f} wide")
for _ in range(STEPS):
    field, angles = distance_field(), 2 * torch.pi * torch.rand(256)
    surface, anywhere = RADIUS * torch.stack([angles.cos(), angles.sin()], -1), torch.rand(2048, 2)
    eikonal = (field.gradient(2 * anywhere - 1).norm(dim=-1) - 1).square().mean()
    loss = 10 * field.sample(surface).square().mean() + eikonal
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    schedule.step()

print(f"mean error after {STEPS} steps {mean_error():.4f}")
assert mean_error() < 0.1 * SPACING
