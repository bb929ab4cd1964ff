"""Users' own functions: `tx.vectorize` beside `tx.kernel`, a NumPy loop around `sample`, and Dr.Jit."""

import numpy as np
from harness import arguments, gpu_race, heading, race, row
from texture import ORDERS, swirl

import texels as tx

rng = np.random.default_rng(0)
STEPS, H = 100, np.float32(0.05)


@tx.vectorize
def streamline(p, wind):
    return tx.fori_loop(0, STEPS, lambda k, p: p + H * wind.at(p + H / 2 * wind.at(p)), p)


@tx.kernel
def streamline_kernel(i, points, wind, out):
    p = points[i]
    for _ in range(STEPS):
        p = p + H * wind.at(p + np.float32(0.5) * H * wind.at(p))
    out[i] = p


@tx.vectorize
def march(start, direction, density):
    def step(k, state):
        p, light = state
        return p + direction, light * np.exp(-H * density.at(p))

    return tx.fori_loop(0, STEPS, step, (start, 1.0))[1]


@tx.kernel
def march_kernel(i, starts, directions, density, out):
    x, y, z, light = starts[i, 0], starts[i, 1], starts[i, 2], np.float32(1)
    for _ in range(STEPS):
        light *= np.exp(-H * density.at((x, y, z)))
        x, y, z = x + directions[i, 0], y + directions[i, 1], z + directions[i, 2]
    out[i] = light


def in_drjit(values, step, *starts):
    """Give a call that runs `state = step(at, *state)` in a loop that Dr.Jit compiles."""
    import drjit as dr
    from drjit.llvm import Array3f, Float, TensorXf, Texture3f, UInt32

    dr.set_thread_count(1)
    texture = Texture3f(TensorXf(values))
    first = [Array3f(x.T.copy()) if x.ndim == 2 else Float(x) for x in starts]

    def at(p):
        return texture.eval((p.zyx + 0.5) * (1 / len(values)))

    def call():
        state = UInt32(0), *(type(x)(x) for x in first)
        last = dr.while_loop(state, lambda k, *_: k < STEPS, lambda k, *s: (k + 1, *step(at, *s)))
        dr.eval(last[-1])
        dr.sync_thread()
        return last[-1].numpy().T

    return call


def streamlines(count=2**14):
    from drjit.llvm import Array3f

    values, points = swirl(64)[..., :3].copy(), 63 * rng.random((count, 3), np.float32)
    wind, out = tx.Texture(values, 3), np.empty_like(points)

    def with_numpy(p=points):
        for _ in range(STEPS):
            p = p + H * wind.sample(p + H / 2 * wind.sample(p))
        return p

    def step(at, p):
        return (p + float(H) * Array3f(at(p + float(H) / 2 * Array3f(at(p)))),)

    return 2 * STEPS * count, {
        "vectorize": lambda: streamline(points, wind),
        "kernel": lambda: streamline_kernel[count](points, wind, out) or out,
        "NumPy loop": with_numpy,
        "Dr.Jit": in_drjit(values, step, points),
    }


def rays(side=256):
    import drjit as dr

    values, ones = rng.random((128, 128, 128, 1), np.float32), np.ones(side**2, np.float32)
    across = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j].reshape(2, -1).T
    starts = np.c_[ones, 64 + 40 * across].astype(np.float32)
    directions = np.c_[1.2 * ones, 0.2 * across].astype(np.float32)
    density, out = tx.Texture(values[..., 0]), np.empty_like(ones)

    def with_numpy(p=starts, light=ones):
        for _ in range(STEPS):
            p, light = p + directions, light * np.exp(-H * density.sample(p))
        return light

    def step(at, p, direction, light):
        return p + direction, direction, light * dr.exp(-float(H) * at(p)[0])

    return STEPS * side**2, {
        "vectorize": lambda: march(starts, directions, density),
        "kernel": lambda: march_kernel[side**2](starts, directions, density, out) or out,
        "NumPy loop": with_numpy,
        "Dr.Jit": in_drjit(values, step, starts, directions, ones),
    }


def on_the_cpu():
    heading("ns a sample", "vectorize", "kernel", "NumPy loop", "Dr.Jit", "ratio (1× wanted)")
    for name, case in {"RK2 streamlines, 64³×3": streamlines, "ray march, 128³": rays}.items():
        samples, calls = case()
        for who, call in calls.items():
            np.testing.assert_allclose(call(), calls["NumPy loop"](), atol=5e-3, err_msg=who)
        ns = {who: 1e9 * took / samples for who, took in race(calls, rounds=11).items()}
        row(name, *ns.values(), ns["Dr.Jit"] / ns["vectorize"])


def on_the_gpu(count=2**24):
    import cupy as cp

    lookup = tx.vectorize(lambda p, t: t.at(p))
    heading("ms, 2²⁴ points", "points", "vectorize", "Texture.sample", "ratio (0.9× wanted)")
    for channels in 1, 4:
        t = tx.Texture(cp.asarray(rng.random((128, 128, 128, channels), np.float32)), 3)
        for order, make in ORDERS.items():
            p = cp.asarray(make((128,) * 3, count))
            calls = {"ours": lambda p=p, t=t: lookup(p, t), "sample": lambda p=p, t=t: t.sample(p)}
            assert abs(calls["ours"]() - calls["sample"]()).max() < 1e-5
            ours, plain = gpu_race(calls).values()
            row(f"128³×{channels}", order, 1e3 * ours, 1e3 * plain, plain / ours)


if __name__ == "__main__":
    on_the_cpu() if arguments(__doc__).device == "cpu" else on_the_gpu()
