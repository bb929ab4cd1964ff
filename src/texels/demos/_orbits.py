"""The demo: beam ions in the Solov'ev equilibrium, checked against its exact flux."""

from pathlib import Path

import numpy as np

from texels.orbits import Equilibrium, Particles, Status, trace

R0, B0, ELONGATION, Q0 = 1.7, 2.0, 1.6, 1.5


def _toroidal_momentum(particles: Particles, x: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Give p_phi / q, from the formula for psi and not from the grid."""
    square, height = x[:, 0] ** 2 + x[:, 1] ** 2, x[:, 2] / ELONGATION
    psi = -B0 * ELONGATION / (2 * R0**2 * Q0) * (square * height**2 + (square - R0**2) ** 2 / 4)
    return np.asarray(particles.mass / particles.charge * np.cross(x, v)[:, 2] + psi)


def run(folder: Path, device: str) -> str:
    """Trace the ions, draw them in `folder`, and say how well they kept their invariants."""
    eq = Equilibrium.solovev(major_radius=R0, field=B0, elongation=ELONGATION, q0=Q0)
    ions = Particles.ensemble(eq, 200, species="deuteron", energy=80e3, rho=0.97)
    result = trace(eq, ions, 5e-5, device=device)
    before = _toroidal_momentum(ions, ions.position, ions.velocity)
    change = (_toroidal_momentum(ions, result.position, result.velocity) - before) / eq.psi_boundary
    drift = abs(change[result.status == Status.CONFINED]).max()
    if not (drift < 1e-3 and abs(result.energy_drift).max() < 1e-12):
        raise ArithmeticError(f"orbits: energy or toroidal momentum is not kept ({drift:.1e})")
    result.plot(folder / "orbits.png")
    _, fraction, error = result.losses(5e-5)
    return (
        f"{len(ions)} deuterons of 80 keV, {result.steps.sum():,} steps; {100 * fraction:.0f} ± "
        f"{100 * error:.0f} % hit the wall; toroidal momentum kept to {drift:.0e}"
    )
