"""The COCOS conventions for the sign and the scale of psi, and for the direction of phi."""

import math

COCOS = (*range(1, 9), *range(11, 19))


def cocos_factors(cocos: int) -> tuple[float, int]:
    """Give the factors that turn a convention's psi into R A_phi, and its phi into ours.

    Sauter and Medvedev (2013): B = F ∇phi + sigma ∇phi × ∇psi, with psi over 2π from COCOS 11 on.
    """
    if cocos not in COCOS:
        raise ValueError(f"cocos must be 1 to 8, or 11 to 18; not {cocos!r}")
    sigma, handedness = 1 if cocos % 10 in (1, 2, 5, 6) else -1, 1 if cocos % 2 else -1
    return -sigma * handedness / (2 * math.pi if cocos > 10 else 1), handedness


def nearest_psi_scale(ratio: float) -> float:
    """Round a measured factor on psi to one that a convention has: ±1 or ±1/(2π)."""
    return math.copysign(1 if abs(ratio) > (2 * math.pi) ** -0.5 else 1 / (2 * math.pi), ratio)


def format_psi_scale(scale: float) -> str:
    """Write a factor on psi for a message."""
    sign = "+" if scale > 0 else "-"
    return f"{sign}1/(2π)" if math.isclose(abs(scale), 1 / (2 * math.pi)) else f"{scale:+.6g}"
