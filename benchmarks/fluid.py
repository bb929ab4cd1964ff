"""A step of the solver beside JAX-CFD and PhiFlow: float32, with viscosity and linear advection.

PhiFlow needs PhiML 1.14.3. JAX ignores thread counts, so the process keeps to one core.
"""

import os

import numpy as np
from bodies import ball
from harness import arguments, gpu_seconds, heading, peak_bytes, race, row

import texels as tx

VISCOSITY, SIZE = 1e-3, 2 * np.pi


def vortex(x, y, z, xp=np):
    return xp.sin(x) * xp.cos(y) * xp.cos(z), -xp.cos(x) * xp.sin(y) * xp.cos(z), 0 * x


def residual_of(flow):
    """Give the 2-norm of the divergence that a flow with obstacles was left with."""
    return float(np.linalg.norm(flow._stepper.projection._solver.residual.interior))


def ours(side, scheme="linear", device="cpu", **options):
    """Make a flow, and a call that steps it at half a cell a step."""
    flow = tx.fluid.Solver(
        (side,) * 3, SIZE, VISCOSITY, device, "periodic", velocity=vortex, scheme=scheme, **options
    )
    flow.step(SIZE / side / 2)
    return flow, lambda: flow.step(SIZE / side / 2)


def with_jax_cfd(side, linear):
    """Make JAX-CFD's step, with its default convection, van Leer's, or with its cheapest."""
    import jax
    import jax_cfd.base as cfd

    grid = cfd.grids.Grid((side,) * 3, domain=((0, SIZE),) * 3)
    parts = [lambda *x, k=k: vortex(*x, xp=jax.numpy)[k] for k in range(3)]
    state, dt = [cfd.initial_conditions.initial_velocity_field(parts, grid)], SIZE / side / 2

    def convect(v):
        return tuple(cfd.advection.advect_linear(u, v, dt) for u in v)

    step = jax.jit(
        cfd.equations.semi_implicit_navier_stokes(
            1, VISCOSITY, dt, grid, convect if linear else None
        )
    )

    def call():
        state[0] = jax.block_until_ready(step(state[0]))

    call()
    return call, lambda: sum(float((u.data**2).mean()) for u in state[0]) / 2


def with_phiflow(side, tolerance):
    """`tolerance` is on the residual's 2-norm."""
    from phi.jax import flow as phi

    dt, box = SIZE / side / 2, phi.Box(x=SIZE, y=SIZE, z=SIZE)
    sphere = phi.Sphere(x=2, y=3, z=3, radius=1)

    def start(x, y, z):
        return phi.vec(**dict(zip("xyz", vortex(x, y, z, phi.math), strict=True)))

    @phi.jit_compile
    def step(v, p):
        v = phi.diffuse.explicit(phi.advect.semi_lagrangian(v, v, dt), VISCOSITY, dt)
        solve = phi.Solve("CG", 0, tolerance, x0=p, rank_deficiency=0, max_iterations=5000)
        return phi.fluid.make_incompressible(v, sphere, solve)

    cells = {"x": side, "y": side, "z": side, "bounds": box}
    state = [
        phi.StaggeredGrid(start, phi.PERIODIC, **cells),
        phi.CenteredGrid(0, phi.PERIODIC, **cells),
    ]

    def call():
        state[:] = step(*state)
        state[1].values.native("x,y,z").block_until_ready()

    call()
    call()
    return (
        call,
        lambda: (
            sum(float((state[0].values.vector[k].numpy("x,y,z") ** 2).mean()) for k in "xyz") / 2
        ),
    )


def beside_peers():
    heading("ms a step", "texels", "central scheme", "peer", "ratio", "wanted")
    sphere = {"obstacles": lambda x, y, z: np.sqrt((x - 2) ** 2 + (y - 3) ** 2 + (z - 3) ** 2) - 1}
    for name, side, options, wanted in [
        ("128³ periodic, JAX-CFD", 128, {}, 3),
        ("the same, with its linear convection", 128, {}, ""),
        ("64³ with a sphere, PhiFlow", 64, sphere, 10),
    ]:
        (flow, linear), (_, central) = ours(side, **options), ours(side, "central", **options)
        if options:
            linear()
            peer, energy = with_phiflow(side, residual_of(flow))
        else:
            peer, energy = with_jax_cfd(side, linear=not wanted)
        np.testing.assert_allclose(energy(), flow.energy, rtol=0.05)
        took = race({"linear": linear, "central": central, "peer": peer}, patience=8)
        row(name, *(1e3 * t for t in took.values()), took["peer"] / took["linear"], wanted)


def towed_disc_with_phiflow(dt, tolerance):
    """Make PhiFlow's step for `towed_disc`, and a function that gives its velocity along x."""
    from phi.jax import flow as phi

    @phi.jit_compile
    def step(v, p, disc):
        disc = disc.at(disc.geometry.center + disc.velocity * dt)
        v = phi.diffuse.explicit(phi.advect.semi_lagrangian(v, v, dt), VISCOSITY, dt)
        solve = phi.Solve("CG", 0, tolerance, x0=p, rank_deficiency=0, max_iterations=5000)
        return *phi.fluid.make_incompressible(v, disc, solve), disc

    cells = {"x": 192, "y": 64, "bounds": phi.Box(x=3, y=1)}
    state = [
        phi.StaggeredGrid(0, phi.PERIODIC, **cells),
        phi.CenteredGrid(0, phi.PERIODIC, **cells),
        phi.Obstacle(phi.Sphere(x=0.5, y=0.5, radius=0.15), phi.vec(x=1.0, y=0.0), 3.0),
    ]

    def call():
        state[:] = step(*state)
        state[1].values.native("x,y").block_until_ready()

    return call, lambda: state[0].at_centers().values.vector["x"].numpy("x,y")


def towed_disc():
    """A disc that spins as it is towed through a periodic box of 192×64, at 0.25 cells a step."""
    heading("ms a step", "linear", "central", "PhiFlow", "ratio to central", "wanted")
    dt, steps = 1 / 256, {}
    disc = tx.fluid.Body(ball((0.5, 0.5), 0.15), position=lambda t: (t, 0), angle=lambda t: 3 * t)
    for scheme in "linear", "central":
        flow = tx.fluid.Solver(
            (192, 64), (3, 1), VISCOSITY, None, "periodic", obstacles=disc, scheme=scheme
        )
        steps[scheme] = lambda flow=flow: flow.step(dt)
        for _ in range(10):
            flow.step(dt)
    steps["peer"], velocity = towed_disc_with_phiflow(dt, residual_of(flow))
    for _ in range(10):
        steps["peer"]()
    assert np.corrcoef(velocity().ravel(), flow.velocity[..., 0].ravel())[0, 1] > 0.9
    took = race(steps, rounds=30)
    row("towed disc", *(1e3 * t for t in took.values()), took["peer"] / took["central"], 15)


def central_flow(shape, has_obstacle, device):
    """Make vortices in a periodic box, or a stream past a ball at Re 100 that has begun to settle."""
    ndim = len(shape)
    if not has_obstacle:

        def start(x, y, *z):
            return vortex(x, y, *z or [0])[:ndim]

        flow = tx.fluid.Solver(shape, SIZE, VISCOSITY, device, "periodic", velocity=start)
    else:
        sides = [(tx.fluid.Inflow(np.eye(ndim)[0]), "outflow"), *["free-slip"] * (ndim - 1)]
        size, obstacle = (8, 4, 4)[:ndim], ball((2, 2.1, 2)[:ndim], 0.5)
        flow = tx.fluid.Solver(shape, size, 0.01, device, sides, obstacles=obstacle)
    for _ in range(30):
        flow.step()
    return flow


def small_grids():
    heading("ms a step", "central")
    for shape, has_obstacle in ((16, 16), False), ((128, 128), False), ((256, 128), True):
        took = race({"step": central_flow(shape, has_obstacle, "cpu").step}, rounds=100)
        row(f"{shape}, {'with a ball' if has_obstacle else 'periodic'}", 1e3 * took["step"])


def scaling():
    heading("side", "ns a cell", "bytes a cell")
    sides, steps, memory = (96, 128, 160, 208), {}, {}
    for side in sides:
        memory[side] = peak_bytes(lambda side=side: steps.update({side: ours(side)[1]}))
    for side, took in race(steps).items():
        row(f"{side}³", 1e9 * took / side**3, memory[side] / side**3)


def gpu_steps():
    heading("ms a step", "central", "iterations a step", "wanted")
    for shape, has_obstacle, wanted in [
        ((128, 128), False, 0.3),
        ((512, 256), True, 2),
        ((128, 128, 128), False, 1),
        ((256, 128, 128), True, 8),
    ]:
        flow = central_flow(shape, has_obstacle, "cuda")
        projection, steps = flow._stepper.projection, flow.steps
        before, took = projection.iterations, gpu_seconds(flow.step, 10, 5)
        iterations = (projection.iterations - before) / (flow.steps - steps)
        row(
            f"{shape}, {'with a ball' if has_obstacle else 'periodic'}",
            1e3 * took,
            iterations,
            wanted,
        )


def gpu_256():
    gpu_large(256)


def gpu_512():
    gpu_large(512)


def gpu_large(side):
    import cupy as cp

    # Fields read and written in a linear step, if each pass touches each once: advection 12,
    # acceleration 7, divergence twice 7, transforms 14, their result 2, correction 9.
    passes = 51
    heading("ms a step", "linear", "central", "share of copy bandwidth")
    took = [gpu_seconds(ours(side, scheme, "cuda")[1], 5, 5) for scheme in ("linear", "central")]
    a, b = cp.ones((2, side**3), "f4")
    copy = gpu_seconds(lambda: cp.copyto(a, b))
    row(f"{side}³ periodic", *(1e3 * t for t in took), passes / 2 * copy / took[0])


if __name__ == "__main__":
    options = arguments(__doc__)
    parts = [gpu_steps, gpu_256, gpu_512]
    if options.device == "cpu":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        parts = [beside_peers, towed_disc, small_grids, scaling]
    for part in parts:
        if options.only in part.__name__:
            part()
