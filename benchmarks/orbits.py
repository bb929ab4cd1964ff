"""Steps a second in float64 with the wall test on, beside a NumPy Boris on SciPy's spline."""

import os
import time
from pathlib import Path

import harness
import numpy as np
from scipy.interpolate import CubicSpline, RectBivariateSpline

import texels as tx
from texels.orbits import Equilibrium, Particles, Status, trace

FILES = Path(__file__).parents[2] / "shared" / "data" / "equilibria"
DT = 3.5e-9  # a twentieth of a deuteron's gyration in DIII-D


def numpy_boris(eq, particles, dt, steps):
    """Take the same Boris steps in NumPy, inside the plasma, with no wall and no diagnostics."""
    p = eq._data
    psi = RectBivariateSpline(p.R, p.Z, p.psi).ev
    F = CubicSpline(np.linspace(0, 1, len(p.F)), p.F)
    x, v = particles.position, particles.velocity
    turn_per_tesla = (0.5 * dt * particles.charge / particles.mass)[:, None]
    for _ in range(steps):
        x = x + 0.5 * dt * v
        (X, Y, Z), R = x.T, np.hypot(x[:, 0], x[:, 1])
        BR, BZ = -psi(R, Z, dy=1) / R, psi(R, Z, dx=1) / R
        Bphi = F(np.minimum((psi(R, Z) - p.psi_axis) / p.psi_range, 1)) / R
        t = turn_per_tesla * np.column_stack([(BR * X - Bphi * Y) / R, (BR * Y + Bphi * X) / R, BZ])
        v = v + np.cross(v + np.cross(v, t), t) * 2 / (1 + (t * t).sum(axis=1, keepdims=True))
        x = x + 0.5 * dt * v
    return x


def deuterons(eq, n, **where):
    return Particles.ensemble(eq, n, species="deuteron", energy=80e3, **where)


def against_numpy(eq):
    ions = deuterons(eq, 10_000, rho=0.5)
    ours = trace(eq, ions, 40 * DT, dt=DT).position
    np.testing.assert_allclose(ours, numpy_boris(eq, ions, DT, 40), atol=1e-9)
    ions = deuterons(eq, 10_000)
    steps = trace(eq, ions, 2000 * DT, dt=DT).steps.sum()
    took = harness.race(
        {
            "texels": lambda: trace(eq, ions, 2000 * DT, dt=DT),
            "numpy": lambda: numpy_boris(eq, ions, DT, 40),
        },
        rounds=4,
    )
    fast, slow = steps / took["texels"], 40 * len(ions) / took["numpy"]
    memory = [harness.peak_bytes(lambda k=k: trace(eq, ions, k * DT, dt=DT)) for k in (20, 2000)]
    harness.heading("texels, M steps/s", "NumPy", "ratio", "MB, 20 steps", "MB, 2,000")
    harness.row(fast / 1e6, slow / 1e6, fast / slow, *(size / 1e6 for size in memory))


def half_lost(eq, n):
    """Every other particle starts near the outer wall, and is lost within a microsecond or so."""
    ions = deuterons(eq, n)
    ions.position[::2], ions.velocity[::2] = [eq.wall[:, 0].max() - 0.03, 0, 0], [2.7e6, 0, 0]
    return ions


def measure(name, eq, particles, duration, device, **options):
    few = Particles(particles.position[1], particles.velocity[1], species="proton")
    trace(eq, few, 1e-9, device=device, **options)
    runs = []
    while len(runs) < 2 and sum(seconds for seconds, _ in runs) < 4:  # A short case is run twice.
        start = time.perf_counter()
        with tx.timed() as times:
            result = trace(eq, particles, duration, device=device, **options)
        runs.append((time.perf_counter() - start, times.compute))
    (whole, in_kernels), steps = min(runs), result.steps.sum()
    lost = np.mean(result.status == Status.HIT_WALL)
    drift = np.nanmedian(abs(result.momentum_drift))
    harness.row(
        name, len(particles), steps / in_kernels / 1e9, steps / whole / 1e9, whole, lost, drift
    )


def main():
    options = harness.arguments(__doc__)
    device, gpu = options.device, options.device != "cpu"
    diiid = Equilibrium.load(FILES / "diiid_g184833.03600")
    sparc = Equilibrium.load(FILES / "sparc_lsn_prd.geqdsk")
    if gpu:  # The host's part of the call has all its threads, as it has by default.
        tx.set_threads(len(os.sched_getaffinity(0)))
    else:
        against_numpy(diiid)
    n, duration = (2**20, 1e5 * DT) if gpu else (2000, 1e4 * DT)
    ions = deuterons(diiid, n)
    alphas = Particles.ensemble(sparc, 10**6 if gpu else 32, species="alpha", energy=3.5e6)
    cases = {
        "DIII-D, full": (diiid, ions, duration, {"dt": DT}),
        "DIII-D, full, four times as long": (diiid, ions, 4 * duration, {"dt": DT}),
        "DIII-D, full, half lost": (diiid, half_lost(diiid, n), duration, {"dt": DT}),
        "DIII-D, full, float32": (diiid, ions, duration, {"dt": DT, "dtype": "float32"}),
        "DIII-D, guiding centre": (diiid, ions, duration, {"method": "guiding-centre"}),
        "SPARC 1 ms, guiding centre": (sparc, alphas, 1e-3, {"method": "guiding-centre"}),
        "SPARC 1 ms, full": (sparc, alphas, 1e-3, {}),
    }
    harness.heading(
        "case", "n", "G steps/s, kernels", "whole call", "seconds", "lost", "p_phi drift"
    )
    for name, (eq, particles, seconds, more) in cases.items():
        if options.only in name:
            measure(name, eq, particles, seconds, device, **more)


if __name__ == "__main__":
    main()
