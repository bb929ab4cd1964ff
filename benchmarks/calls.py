"""Small calls, start-up and edges: the cases in which Python or a slow path could set the time."""

import subprocess
import sys

import numpy as np
from harness import SKETCHES, arguments, gpu_race, heading, race, row
from scipy import ndimage
from texture import coherent_points, random_points, swirl

import texels as tx

rng = np.random.default_rng(0)
SHAPE = (64, 64, 64)


def repeated(call, times=300):
    def run():
        for _ in range(times):
            call()

    return run


def small_calls():
    heading("µs a call, 64³", "texels", "SciPy", "ratio", "wanted")
    values = rng.random(SHAPE, np.float32)
    texture = tx.Texture(values)
    for name, count, wanted in (
        ("sample", 1, 0.8),
        ("sample", 100, 1),
        ("map_coordinates", 100, 0.5),
    ):
        points = random_points(SHAPE, count)
        given = values, points.T.copy(), None, 1, "nearest"
        calls = {
            "sample": lambda p=points: texture.sample(p),
            "map_coordinates": lambda given=given: tx.map_coordinates(*given),
            "SciPy": lambda given=given: ndimage.map_coordinates(*given),
        }
        np.testing.assert_allclose(calls[name](), calls["SciPy"](), atol=1e-5)
        ours, theirs = race({who: repeated(calls[who]) for who in (name, "SciPy")}, 15).values()
        row(f"{name}, {count} points", ours / 300e-6, theirs / 300e-6, theirs / ours, wanted)


def start_up():
    programs = {
        "texels": "import numpy as np, texels as tx; tx.Texture(np.ones((9, 9))).sample([[1.5, 2]])",
        "SciPy": "import numpy as np, scipy.ndimage as nd\n"
        "nd.map_coordinates(np.ones((9, 9)), [[1.5], [2]], order=1)",
    }
    calls = {
        name: lambda text=text: subprocess.run([sys.executable, "-c", text], check=True)
        for name, text in programs.items()
    }
    calls["texels"]()
    ours, theirs = race(calls, 9, 10).values()
    heading("s", "texels", "SciPy", "ratio", "wanted")
    row("process start to first sample, warm cache", ours, theirs, theirs / ours, 0.9)


def edges(count=2**20):
    heading(
        "speed / clean clamp's", "30% outside", "all outside", "23% NaN in a patch", "scattered"
    )
    for shape, order in ((1024, 1024), coherent_points), (SHAPE, random_points):
        values, points = rng.random(shape, np.float32), order(shape, count)
        land, speckled = values.copy(), np.where(rng.random(shape) < 0.23, np.nan, values)
        land[: round(0.23 * shape[0])] = np.nan
        some, every = points.copy(), points + np.float32(2 * shape[0])
        some[rng.random(count) < 0.3] += 2 * shape[0]
        border = tx.Texture(values, address="border")
        cases = [(tx.Texture(values), points), (border, some), (border, every)]
        cases += [(tx.Texture(land), points), (tx.Texture(speckled), points)]
        calls = {k: lambda t=t, p=p: t.sample(p) for k, (t, p) in enumerate(cases)}
        clean, *others = race(calls, 15).values()
        name = f"{'×'.join(map(str, shape))}, {order.__name__.split('_')[0]}: {1e9 * clean / count:.2g} ns"
        row(name, *(clean / took for took in others))
    row("wanted", 0.66, 0.66, 0.5, 0.5)


@tx.kernel
def look_up(i, texture, points, out):
    out[i] = texture.at(points[i])


def on_the_gpu():
    import cupy as cp

    texture = tx.Texture(cp.asarray(rng.random(SHAPE, np.float32)))
    points, out = cp.asarray(random_points(SHAPE, 1000)), cp.empty(1000, np.float32)
    bare = cp.RawKernel(
        'extern "C" __global__ void copy(const float* p, float* out, int n) {'
        "int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) out[i] = p[3 * i]; }",
        "copy",
    )
    took = gpu_race(
        {
            "bare": lambda: bare((4,), (256,), (points, out, np.int32(1000))),
            "bare, allocating its result": lambda: bare(
                (4,), (256,), (points, cp.empty(1000, np.float32), np.int32(1000))
            ),
            "sample": lambda: texture.sample(points),
            "sample, with out": lambda: texture.sample(points, out),
            "a user's kernel": lambda: look_up[1000](texture, points, out),
        },
        batch=500,
    )
    heading("µs a call, 1,000 points", "time", "bare CuPy launch / it (0.6 wanted)")
    for name, seconds in took.items():
        row(name, 1e6 * seconds, took["bare"] / seconds)

    field, steps = cp.asarray(swirl(128)), iter(np.linspace(0.9, 1, 10**5).tolist())
    calls = {
        "advect": lambda: tx.fluid.advect(field, field, 1.0, components="xyz"),
        "advect, a new dt each time": lambda: tx.fluid.advect(field, field, next(steps)),
    }
    if (SKETCHES / "limit.cu").exists():
        limit = cp.RawKernel((SKETCHES / "limit.cu").read_text(), "advect_soft")
        moved = cp.empty_like(field)
        launch = (4, 32, 64), (32, 4, 2), (field, moved, np.int32(128), np.float32(1))
        calls["CUDA C"] = lambda: limit(*launch)
        calls["CUDA C"]()
        cp.testing.assert_allclose(calls["advect"](), moved, atol=1e-4)
    took = gpu_race(calls, batch=200)
    heading("µs, 128³×4 by itself", "time", "CUDA C / it (0.85 wanted)")
    for name, seconds in took.items():
        row(name, 1e6 * seconds, took.get("CUDA C", np.nan) / seconds)


if __name__ == "__main__":
    options = arguments(__doc__)
    for part in (small_calls, start_up, edges) if options.device == "cpu" else (on_the_gpu,):
        if options.only in part.__name__:
            part()
