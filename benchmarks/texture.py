"""Sampling and advection beside SciPy, torch, Dr.Jit, interpn and OpenCV, on one thread."""

import numpy as np
from harness import arguments, gpu_seconds, heading, peak_bytes, race, row
from peers import advect_with_torch, samplers

import texels as tx

# name: grid shape, channels, filter, {peer: the ratio wanted}
CASES = {
    "128³×4 linear": ((128,) * 3, 4, "linear", {"torch": 6, "Dr.Jit": 2}),
    "128³×1 linear": ((128,) * 3, 1, "linear", {"interpn": 4, "Dr.Jit": 2}),
    "128³×1 bspline": ((128,) * 3, 1, "bspline", {"SciPy": 12, "Dr.Jit": 3}),
    "65²×4 linear": ((65, 65), 4, "linear", {"OpenCV": 1.1}),
    "2048²×1 linear": ((2048, 2048), 1, "linear", {"OpenCV": 1.1}),
}
rng = np.random.default_rng(0)


def random_points(shape, count):
    return rng.random((count, len(shape)), np.float32) * (np.float32(shape) - 1)


def coherent_points(shape, count):
    """One raster scan of the grid, displaced by a sine of 1.5 texels, and kept on the grid."""
    sides = [2 ** ((count.bit_length() - 1 + k) // len(shape)) for k in range(len(shape))]
    lines = [np.linspace(0, n - 1, side, dtype="f4") for n, side in zip(shape, sides, strict=True)]
    nodes = np.stack(np.meshgrid(*lines, indexing="ij"), -1).reshape(count, -1)
    points = nodes + 1.5 * np.sin(0.1 * np.roll(nodes, 1, -1))
    return np.clip(points, 0, np.array(shape) - 1).astype(np.float32)


ORDERS = {"random": random_points, "coherent": coherent_points}


def swirl(side):
    """A smooth velocity of up to 1.5 cells, with a fourth channel."""
    z, y, x = np.ogrid[:side, :side, :side]
    waves = [np.sin(0.1 * (a + 0.3 * b)).astype("f4") for a, b in [(y, x), (x, z), (z, y), (x, y)]]
    return 1.5 * np.stack(np.broadcast_arrays(*waves), -1)


def beside_peers(only, count=2**21):
    heading("ns a point", "points", "texels", "peers (ratio, wanted)", "memory / result")
    for name, (shape, channels, filter, wanted) in CASES.items():
        values = rng.random((*shape, channels), np.float32)
        texture = tx.Texture(values, len(shape), filter)
        for order, make in ORDERS.items():
            if only not in f"{name} {order}":
                continue
            points = make(shape, count)
            calls = {"texels": lambda t=texture, p=points: t.sample(p)}
            ours = calls["texels"]()
            for peer in wanted:
                calls[peer], as_rows = samplers[peer](values, points, filter)
                np.testing.assert_allclose(as_rows(calls[peer]()), ours, atol=1e-3, err_msg=peer)
            ns = {who: 1e9 * took / count for who, took in race(calls, rounds=15).items()}
            peers = [
                f"{p} {ns[p]:.3g} ({ns[p] / ns['texels']:.1f}×, {r}×)" for p, r in wanted.items()
            ]
            row(
                name,
                order,
                ns["texels"],
                "; ".join(peers),
                peak_bytes(calls["texels"]) / ours.nbytes,
            )


def advection():
    field = swirl(128)
    calls = {
        "texels": lambda: tx.fluid.advect(field, field, 1.0),
        "torch": advect_with_torch(field),
    }
    np.testing.assert_allclose(
        calls["torch"]()[0].permute(1, 2, 3, 0), calls["texels"](), atol=1e-3
    )
    took = race(calls)
    heading("ms", "texels", "torch", "ratio (5× wanted)")
    row(
        "self-advection 128³×4",
        1e3 * took["texels"],
        1e3 * took["torch"],
        took["torch"] / took["texels"],
    )


def threads():
    texture = tx.Texture(rng.random((128, 128, 128, 4), np.float32), 3)
    points = coherent_points((128,) * 3, 2**21)

    def on(count):
        tx.set_threads(count)
        texture.sample(points)

    took = race({1: lambda: on(1), 2: lambda: on(2)}, rounds=40)
    tx.set_threads(1)
    heading("ms", "one thread", "two", "ratio (1.7× wanted)")
    row("128³×4 linear, coherent", 1e3 * took[1], 1e3 * took[2], took[1] / took[2])


def address_modes():
    modes = ["clamp", "border", "wrap", "mirror", "reflect", "extrapolate"]
    heading("time / clamp's (1.5 at most)", *modes[1:])
    for name, (shape, channels, filter, _) in CASES.items():
        values, points = rng.random((*shape, channels), np.float32), coherent_points(shape, 2**21)
        textures = {mode: tx.Texture(values, len(shape), filter, mode) for mode in modes}
        took = race({m: lambda t=t, p=points: t.sample(p) for m, t in textures.items()}, 10, 10)
        row(name, *(took[mode] / took["clamp"] for mode in modes[1:]))


def on_the_gpu(count=2**24):
    import cupy as cp
    import torch

    heading("ms, 2²⁴ points", "points", "exact", "hardware", "torch", "wrap", "border")
    for name, (shape, channels, filter, _) in CASES.items():
        values = cp.asarray(rng.random((*shape, channels), np.float32))
        for order, make in ORDERS.items():
            points = cp.asarray(make(shape, count))
            kinds = [{}, {"precision": "hardware"}, {"address": "wrap"}, {"address": "border"}]
            textures = [tx.Texture(values, len(shape), filter, **kind) for kind in kinds]
            ms = [1e3 * gpu_seconds(lambda t=t, p=points: t.sample(p)) for t in textures]
            exact, peer = textures[0].sample(points), ""
            assert abs(textures[1].sample(points) - exact).max() < 2e-2
            if filter == "linear":
                call, as_rows = samplers["torch"](*map(torch.as_tensor, (values, points)), filter)
                assert abs(cp.asarray(as_rows(call())) - exact).max() < 1e-3
                peer = 1e3 * gpu_seconds(call)
            row(name, order, *ms[:2], peer, *ms[2:])

    heading("ms", "texels", "torch", "copy", "texels / copy")
    for side in 128, 256:
        field = cp.asarray(swirl(side))
        out = cp.empty_like(field)
        ours = gpu_seconds(lambda f=field: tx.fluid.advect(f, f, 1.0), 50)
        copy = gpu_seconds(lambda f=field, o=out: cp.copyto(o, f), 50)
        peer = gpu_seconds(advect_with_torch(torch.as_tensor(field)))
        row(f"self-advection {side}³×4", 1e3 * ours, 1e3 * peer, 1e3 * copy, ours / copy)
    texture, point = tx.Texture(field, 3), cp.ones((1, 3), "f4")
    print(f"\nA call on one point: {1e6 * gpu_seconds(lambda: texture.sample(point), 2000):.1f} µs")


if __name__ == "__main__":
    options = arguments(__doc__)
    if options.device != "cpu":
        on_the_gpu()
    else:
        beside_peers(options.only)
        for part in advection, threads, address_modes:
            if options.only in part.__name__:
                part()
