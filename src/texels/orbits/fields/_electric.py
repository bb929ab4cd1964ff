"""The radial electric field, E = -∇Φ, of a potential that is constant on each flux surface."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline

from texels.compiler import Value, Vector, clip
from texels.runtime import real_number, to_host
from texels.texture import Texture, derivatives

LABELS = np.linspace(0, 1, 513)
"""The flux labels at which a potential is tabulated."""


def tabulate_potential(rotation: Any, psi: np.ndarray) -> np.ndarray:
    """Integrate `rotation`, which is dΦ/dpsi, from the axis. `psi` is the flux at `LABELS`."""
    if callable(rotation):
        omega = to_host(rotation(np.sqrt(LABELS)))
        if omega.dtype.kind not in "iuf" or omega.shape not in ((), LABELS.shape):
            raise ValueError("the function rotation must give a real number for each rho")
    elif np.ndim(rotation):
        raise TypeError("rotation must be a number in rad/s, or a function of rho")
    else:
        omega = np.array(real_number("rotation", rotation))
    if not np.isfinite(omega).all():
        raise ValueError("rotation must be finite for every rho from 0 to 1")
    return np.asarray(cumulative_trapezoid(np.broadcast_to(omega, psi.shape), psi, initial=0))


def potential_at(table: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Give Φ in volts on the host. Beyond the boundary it keeps the slope that it has there."""
    spline, inside = CubicSpline(LABELS, table), np.clip(label, 0, 1)
    return np.asarray(spline(inside) + spline(inside, 1) * (label - inside))


@dataclass(frozen=True)
class ElectricField:
    """The same spline of Φ over the flux label, as an argument for kernels."""

    potential: Any

    @classmethod
    def build(cls, table: np.ndarray, dtype: np.dtype) -> Self:
        """Make the field for kernels that compute in `dtype`."""
        spacing = float(LABELS[1])
        return cls(Texture(table.astype(dtype), None, "cubic", "extrapolate", spacing=spacing))

    def at(self, label: Value, grad_label: Vector) -> Vector:
        """Inside a kernel, give (ER, Ephi, EZ)."""
        return grad_label * -derivatives(self.potential, (clip(label, 0, 1),), 1)[1,]
