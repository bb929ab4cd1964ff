"""Both passes of `tx.grid_sample` beside torch's, on the shapes that networks use."""

import runpy
from functools import partial

import torch
from harness import SKETCHES, arguments, gpu_race, heading, race, row
from torch.nn import functional

import texels as tx

# name: the input's shape, the points of each item, and the ratios wanted for both and one gradient
CPU_SHAPES = {
    "digits": ((128, 1, 28, 28), (28, 28), "1"),
    "images": ((32, 3, 128, 128), (128, 128), "2; 1"),
    "features": ((3, 32, 128, 128), (128, 128), "2; 1"),
    "scattered features": ((3, 32, 128, 128), (1, 1 << 15), ""),
    "volumes": ((2, 1, 64, 64, 64), (64, 64, 64), "3"),
}
GPU_SHAPES = {
    "spatial transformer": ((128, 3, 64, 64), (64, 64)),
    "deformable attention": ((16, 32, 100, 150), (900, 4)),
    "feature warp": ((8, 64, 128, 128), (128, 128)),
    "tri-plane": ((3, 32, 256, 256), (1, 1 << 19)),
    "registration": ((2, 1, 160, 192, 160), (160, 192, 160)),
    "feature volume": ((1, 16, 128, 128, 128), (1, 1, 1 << 21)),
}


def inputs(shape, points, device):
    """An input, a grid and the result's gradient. A grid of the input's size is an affine warp."""
    ndim = len(points)
    if points == shape[2:]:
        matrix = 0.9 * torch.eye(ndim, ndim + 1, device=device).expand(shape[0], -1, -1) + 0.05
        grid = functional.affine_grid(matrix, shape, align_corners=False).contiguous()
    else:
        grid = 2 * torch.rand(shape[0], *points, ndim, device=device) - 1
    values = torch.rand(shape, device=device, requires_grad=True)
    return values, grid.requires_grad_(), torch.rand(*shape[:2], *points, device=device)


def both_passes(function, values, grid, weights):
    wanted = [leaf for leaf in (values, grid) if leaf.requires_grad]
    return torch.autograd.grad(function(values, grid), wanted, weights)


def checked_calls(*tensors):
    functions = {
        "texels": tx.grid_sample,
        "torch": partial(functional.grid_sample, align_corners=False),
    }
    calls = {name: partial(both_passes, f, *tensors) for name, f in functions.items()}
    for ours, theirs in zip(calls["texels"](), calls["torch"](), strict=True):
        # A point that lies exactly on a node may take the slope of either side.
        assert ((ours - theirs).abs() > 1e-3 * theirs.abs().max()).float().mean() < 0.05
    return calls


def on_the_cpu(only):
    torch.set_num_threads(1)
    heading("ms", "texels", "torch", "ratio", "the grid's gradient alone: ratio", "wanted")
    for name, (shape, points, wanted) in CPU_SHAPES.items():
        if only in name:
            values, grid, weights = inputs(shape, points, "cpu")
            ours, theirs = race(checked_calls(values, grid, weights), 15).values()
            alone = race(checked_calls(values.detach(), grid, weights), 15)
            name += f" {'×'.join(map(str, shape))}"
            row(
                name,
                1e3 * ours,
                1e3 * theirs,
                theirs / ours,
                alone["torch"] / alone["texels"],
                wanted,
            )


def as_a_graph(call):
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        expected = [call() for _ in range(3)][-1]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        found = call()
    graph.replay()
    for replayed, direct in zip(found, expected, strict=True):
        assert (replayed - direct).abs().mean() < 1e-3 * direct.abs().mean()
    return graph.replay


def on_the_gpu(only):
    """The sketch is hand-written CUDA in the least autograd function: the limit from Python."""
    sketch = SKETCHES / "training.py"
    by_hand = runpy.run_path(str(sketch))["Sample"].apply if sketch.exists() else None
    columns = "texels", "torch", "by hand", "by hand / texels (0.85 wanted)"
    heading("ms", *columns, "graph: texels", "graph: torch", "ratio (0.9 wanted)")
    for name, (shape, points) in GPU_SHAPES.items():
        if only not in name:
            continue
        calls = checked_calls(*(tensors := inputs(shape, points, "cuda")))
        for wide in [False, True][: 1 + (shape[1] >= 16)] if by_hand else ():
            calls[wide] = partial(both_passes, lambda v, g, w=wide: by_hand(v, g, w), *tensors)
        ours, theirs, *limits = (1e3 * t for t in gpu_race(calls).values())
        limit = min(limits, default=float("nan"))
        fresh = checked_calls(*(t.detach().requires_grad_(t.requires_grad) for t in tensors))
        graphs = [1e3 * t for t in gpu_race({k: as_a_graph(c) for k, c in fresh.items()}).values()]
        row(name, ours, theirs, limit, limit / ours, *graphs, graphs[1] / graphs[0])


if __name__ == "__main__":
    options = arguments(__doc__)
    (on_the_cpu if options.device == "cpu" else on_the_gpu)(options.only)
