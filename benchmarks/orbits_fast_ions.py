"""Collisions beside the collisionless rate, and NCSX beside simsopt if that is installed."""

import os
import time
import warnings
from pathlib import Path

import harness
import numpy as np

import texels as tx
from texels.orbits import Equilibrium, Field3D, Particles, Plasma, Status, trace

FILES = Path(__file__).parents[2] / "shared" / "data" / "fast_ions"
CENTRES = "guiding-centre"
# Both codes tabulate NCSX on this box, which holds the plasma.
BOX = {"R": (1.0, 1.9), "Z": (-0.7, 0.7)}
PROTONS, FLIGHT = 256, 5e-5
CHECKED = slice(None, None, 9)  # the protons whose errors are found


def sparc():
    eq = Equilibrium.load(FILES / "sparc_dn.geqdsk")
    return eq, Plasma.load(FILES / "sparc_transp.txt", eq, ions={"D": 0.5, "T": 0.5})


def collisions(device):
    eq, plasma = sparc()
    gpu = device != "cpu"
    alphas = Particles.fusion_alphas(eq, plasma, 2**18 if gpu else 64)
    harness.heading("SPARC alphas", "M steps/s, collisionless", "with collisions", "ratio of times")
    for method, duration in (CENTRES, 2e-4), ("full", 4e-5):
        calls = {
            name: lambda p=p, m=method, t=duration: trace(eq, alphas, t, m, device=device, plasma=p)
            for name, p in (("without", None), ("with", plasma))
        }
        steps = {name: call().steps.sum() for name, call in calls.items()}  # it also warms up
        took = harness.race(calls, rounds=1 if gpu else 5)
        rates = (steps[name] / took[name] / 1e6 for name in calls)
        harness.row(method, *rates, took["without"] / took["with"])


def slowing_down(device, on_cpu=32):
    eq, plasma = sparc()
    alphas = Particles.fusion_alphas(eq, plasma, on_cpu if device == "cpu" else 10**5)
    trace(eq, alphas, 1e-6, CENTRES, device=device, plasma=plasma)
    start = time.perf_counter()
    result = trace(eq, alphas, 2.0, CENTRES, device=device, plasma=plasma, acceleration=100)
    print(f"\nFrom birth to thermal in {time.perf_counter() - start:.3g} s\n{result}")
    return result


def in_3d(device):
    eq, n = sparc()[0], 256 if device == "cpu" else 2**18
    li383 = Field3D.load(FILES / "wout_li383.nc")
    protons = Particles.ensemble(li383, n, species="proton", energy=1e3, rho=0.5)
    alphas = Particles.ensemble(eq, n, species="alpha", energy=3.5e6)
    cases = {
        "NCSX, VMEC": (li383, protons, 1e-4, {}),
        "SPARC with ripple": (eq, alphas, 1.5e-5, {"perturbation": Field3D.ripple(eq, 18, 0.003)}),
    }
    harness.heading("guiding centres in 3D", "M steps/s, kernels", "whole call", "lost")
    for name, (field, particles, duration, options) in cases.items():
        trace(field, particles, 1e-9, CENTRES, device=device, **options)
        start = time.perf_counter()
        with tx.timed() as times:
            result = trace(field, particles, duration, CENTRES, device=device, **options)
        whole, steps = time.perf_counter() - start, result.steps.sum() / 1e6
        lost = np.mean(result.status != Status.CONFINED)
        harness.row(name, steps / times.compute, steps / whole, lost)


def ncsx_against_simsopt(device):
    """Errors are distances from an orbit in each code's own coils, with no grid or a fine one."""
    try:
        from simsopt.configs import get_data
        from simsopt.field import InterpolatedField, trace_particles
    except ImportError:
        return print("\nsimsopt is not installed")

    R, pitch = np.linspace(1.58, 1.68, PROTONS), np.resize([0.8, -0.6, 0.9, 0.7], PROTONS)
    *_, periods, coils = get_data("ncsx")

    def our_grid(shape=None):
        field = Field3D.load(FILES / "coils.ncsx", **BOX, shape=shape)
        field._grid.texture.sample([1.6, 0, 0])
        return field

    def their_grid(degree, cells):
        ranges = (*BOX["R"], cells), (0, 2 * np.pi / periods, 2 * cells), (0, 0.7, cells * 3 // 4)
        field = InterpolatedField(coils, degree, *ranges, True, nfp=periods, stellsym=True)
        field.set_points(np.array([[1.6, 0.0, 0.0]]))
        field.B(), field.GradAbsB()
        return field

    def ours(field, tolerance, rows=slice(None)):
        protons = Particles.at(
            field, R[rows], 0, 1e3, pitch[rows], species="proton", guiding_centre=True
        )
        return trace(field, protons, FLIGHT, CENTRES, tolerance=tolerance).position

    def theirs(field, tolerance, rows=slice(None)):
        mass, charge = 1.67262192595e-27, 1.602176634e-19
        start, speed = np.outer(R[rows], [1, 0, 0]), np.sqrt(2e3 * charge / mass)
        options = {"mode": "gc_vac", "tol": tolerance, "forget_exact_path": True}
        paths, _ = trace_particles(
            field, start, speed * pitch[rows], FLIGHT, mass, charge, 1e3 * charge, **options
        )
        return np.array([path[-1, 1:4] for path in paths])

    ours(our_grid((8, 8, 8)), 1e-3)
    exact = {
        ours: ours(our_grid((128, 160, 192)), 1e-11, CHECKED),
        theirs: theirs(coils, 1e-10, CHECKED),
    }
    harness.heading("NCSX", "grid, s", "tolerance", "ms an orbit", "median error, mm")
    for name, build, follow in (
        ("texels, 62×60×96", our_grid, ours),
        ("texels, 40×48×60", lambda: our_grid((40, 48, 60)), ours),
        ("simsopt, degree 3, 16 cells", lambda: their_grid(3, 16), theirs),
        ("simsopt, degree 4, 16 cells", lambda: their_grid(4, 16), theirs),
    ):
        start = time.perf_counter()
        field = build()
        built = time.perf_counter() - start
        for tolerance in 1e-6, 1e-7, 1e-8, 1e-9:
            error = np.median(
                np.linalg.norm(follow(field, tolerance, CHECKED) - exact[follow], axis=1)
            )
            took = harness.race({name: lambda f=follow, g=field, t=tolerance: f(g, t)}, rounds=3)
            harness.row(name, built, tolerance, 1e3 * took[name] / PROTONS, 1e3 * error)


def main():
    options = harness.arguments(__doc__)
    if options.device != "cpu":
        tx.set_threads(len(os.sched_getaffinity(0)))
    warnings.simplefilter("ignore", UserWarning)
    for case in collisions, slowing_down, in_3d, ncsx_against_simsopt:
        if options.only in case.__name__:
            case(options.device)


if __name__ == "__main__":
    main()
