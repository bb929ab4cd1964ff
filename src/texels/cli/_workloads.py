"""The work that `texels bench` times. Its inputs are made on the device, before the clock starts."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import texels as tx
from texels.runtime import CPU, array_module, move, run_chunks


class Work(NamedTuple):
    name: str
    call: Callable[[], Any]
    items: int
    unit: str
    moved: int | None  # the bytes that it must read and write, where those set its limit


def _scale(device: str) -> int:
    """How many times more work a device needs, to be kept busy for some milliseconds."""
    return 1 if device == CPU else 8


def _noise(device: str, shape: tuple[int, ...], dtype: Any = np.float32) -> Any:
    rng = np.random.default_rng(0)
    return move(
        rng.random(shape, dtype) if dtype == np.float32 else rng.integers(0, 256, shape, dtype),
        device,
    )


def copying(device: str) -> Work:
    xp = array_module(device)
    source, target = xp.ones((2, _scale(device) << 27), np.uint8)

    def call() -> None:
        if device == CPU:
            run_chunks(lambda a, b: np.copyto(target[a:b], source[a:b]), source.size, 1 << 22)
        else:
            xp.copyto(target, source)

    return Work("copy", call, source.size, "bytes", 2 * source.size)


def sampling(device: str) -> Work:
    values, points = (
        _noise(device, (128, 128, 128, 4)),
        127 * _noise(device, (_scale(device) << 21, 3)),
    )
    texture = tx.Texture(values, ndim=3)
    return Work(
        "sample 128³×4 at random",
        lambda: texture.sample(points),
        len(points),
        "points",
        values.nbytes + 28 * len(points),
    )


def advecting(device: str) -> Work:
    field = _noise(device, (128 if device == CPU else 256,) * 3 + (4,))
    call = partial(tx.fluid.advect, field, field, 1.0)
    return Work(f"advect {len(field)}³×4", call, field.size // 4, "cells", 2 * field.nbytes)


def unpacking(device: str) -> Work:
    layout = tx.Layout({f"field{k}": f"u{(3, 12, 21, 13)[k % 4]}" for k in range(128)})
    records = _noise(device, (_scale(device) << 18, layout.bits // 8), np.uint8)
    moved = records.nbytes + sum(column.nbytes for column in layout.unpack(records).values())
    return Work(
        "unpack 128 fields of 196 B", lambda: layout.unpack(records), len(records), "records", moved
    )


def demapping(device: str) -> Work:
    constellation = tx.modem.constellation("nr_256qam")
    symbols = (_noise(device, (_scale(device) << 22,)) - 0.5).view(np.complex64)
    call = partial(constellation.llr, symbols, 0.01, method="maxlog")
    return Work("max-log soft bits, 256-QAM", call, len(symbols), "symbols", 40 * len(symbols))


def tracing(device: str) -> Work:
    field, count = tx.orbits.Equilibrium.solovev(), 1000 if device == CPU else 1 << 17
    particles = tx.orbits.Particles.ensemble(field, count, species="deuteron", energy=1e4, rho=0.3)
    call = partial(tx.orbits.trace, field, particles, 1e-5 * _scale(device), device=device)
    return Work("full orbits", call, int(call().steps.sum()), "steps", None)


def flowing(device: str) -> Work:
    side = 96 if device == CPU else 256
    flow = tx.fluid.Solver(
        (side,) * 3,
        2 * np.pi,
        1e-3,
        device,
        "periodic",
        scheme="linear",
        velocity=lambda x, y, z: (np.sin(y), np.sin(z), np.sin(x)),
    )
    return Work(f"a step of flow, {side}³", flow.step, side**3, "cells", None)


WORKLOADS = copying, sampling, advecting, unpacking, demapping, tracing, flowing
