"""The fields that act on a particle, and its inertia, as kernels see them."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from texels.compiler import Value, rsqrt
from texels.orbits._background import Background
from texels.orbits._constants import LIGHT_SPEED
from texels.orbits._state import ParticleState, Settings
from texels.orbits.fields._electric import ElectricField


@dataclass(frozen=True)
class Forces:
    """The magnetic field, and perhaps an electric one.

    To trace backwards, the velocity, the charge and the electric field are all reversed.
    """

    magnetic: Any
    electric: ElectricField | None
    ends_at_boundary: bool  # whether an orbit ends where the flux label is over 1

    @classmethod
    def build(cls, background: Background, settings: Settings) -> Self:
        """Make the forces of a run."""
        electric, dtype = None, settings.dtype
        if background.potential is not None:
            electric = ElectricField.build(settings.direction * background.potential, dtype)
        magnetic = background.kernel_field(dtype, settings.tolerance)
        return cls(magnetic, electric, background.ends_at_boundary)


class Inertia(NamedTuple):
    """A particle's mass, when it may depend on its energy.

    A pusher's "velocity" is w = p / (γ0 m), where γ0 is the Lorentz factor at the start. That is
    the true velocity unless the run is relativistic and the energy changes. Only then is
    `inverse_gamma_squared`, which is 1 / γ0², not `None`.
    """

    mass_per_charge: Value  # γ0 m / q
    inverse_gamma_squared: Value | None

    @classmethod
    def of(cls, state: ParticleState, particle: Value) -> "Inertia":
        """Load it for each lane."""
        inverse = state.inverse_gamma_squared
        return cls(state.mass_per_charge[particle], None if inverse is None else inverse[particle])

    def scaled(self, quantity: Any, w_squared: Value) -> Any:
        """Multiply a quantity by γ0 / γ, which turns w into the true velocity."""
        if self.inverse_gamma_squared is None:
            return quantity
        return quantity * rsqrt(self.inverse_gamma_squared + w_squared * LIGHT_SPEED**-2)


def velocity_scale(state: ParticleState, w_squared: np.ndarray) -> np.ndarray:
    """On the host, give γ0 / γ for an array whose first axis runs over the particles."""
    inverse = state.inverse_gamma_squared.reshape(-1, *[1] * (w_squared.ndim - 1))
    return np.asarray(1 / np.sqrt(inverse + w_squared / LIGHT_SPEED**2))
