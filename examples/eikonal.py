"""Train a signed distance grid from points on a circle, with a loss on the grid's own gradient."""

import torch

import texels as tx

SIDE, RADIUS = 32, 0.5
torch.manual_seed(0)
line = torch.linspace(-1, 1, SIDE)
nodes = torch.stack(torch.meshgrid(line, line, indexing="ij"), -1)
# The first guess has the right sign far from the circle, and the wrong shape and slope.
grid = (0.3 * (nodes.abs().amax(-1) ** 2 - 0.1)).requires_grad_()
optimiser = torch.optim.Adam([grid], lr=0.01)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 300)


def distance_field():
    return tx.Texture(grid, None, "bspline", "extrapolate", origin=-1, spacing=2 / (SIDE - 1))


for _ in range(300):
    field, angles = distance_field(), 2 * torch.pi * torch.rand(256)
    surface, anywhere = RADIUS * torch.stack([angles.cos(), angles.sin()], -1), torch.rand(2048, 2)
    eikonal = (field.gradient(2 * anywhere - 1).norm(dim=-1) - 1).square().mean()
    bending = field.hessian(2 * anywhere - 1).square().mean()
    loss = 30 * field.sample(surface).square().mean() + eikonal + 1e-2 * bending
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    schedule.step()

with torch.no_grad():
    error = distance_field().sample(nodes) - (nodes.norm(dim=-1) - RADIUS)
print(f"mean error {error.abs().mean():.4f}, where a cell is {2 / (SIDE - 1):.4f} wide")
assert error.abs().mean() < 0.02
