"""The pusher for magnetic field lines, whose time is the length along the line."""

import numpy as np

from texels.compiler import Value, Vector, cast, dot, rsqrt, vector
from texels.orbits._coordinates import cylindrical
from texels.orbits._equilibrium import Equilibrium
from texels.orbits._records import RecordArray
from texels.orbits._state import OrbitRun, Settings
from texels.orbits.fields._geometry import Location
from texels.orbits.fields._protocol import MagneticField
from texels.orbits.pushers._adaptive import AdaptiveIntegration, AdaptivePusher
from texels.orbits.pushers._dormand_prince import CentreCoordinates
from texels.orbits.pushers._protocol import ARC_LENGTH, InitialConditions, Problem, PusherStart


def field_line_equations(
    field: MagneticField, location: Location, mass_per_charge: Value, at: CentreCoordinates
) -> Vector:
    """Give d(R, phi, Z, v∥)/ds from dX/ds = v∥ b, where v∥ stays at 1 or -1."""
    B = field.at(location).B
    vR, vphi, vZ = B * rsqrt(dot(B, B)) * at.v_parallel
    return vector(vR, vphi * location.inverse_R, vZ, cast(0, vR.dtype).spread(vR.lanes))


class FieldLinePusher(AdaptivePusher):
    """Follows the field line through each particle, in the direction of its parallel velocity."""

    name = "field-line"
    clock = ARC_LENGTH
    has_inertia = False
    needs_smooth_field = False

    def start(
        self,
        equilibrium: Equilibrium,
        wall: np.ndarray | None,
        settings: Settings,
        particles: InitialConditions,
    ) -> PusherStart:
        """A field line has no mass, so its p_phi / q is psi."""
        direction, n = np.where(particles.v_dot_B < 0, -1.0, 1.0), len(particles.position)
        R, phi, Z = cylindrical(particles.position)
        at = CentreCoordinates(R, phi, Z, v_parallel=direction, mu=np.zeros(n), speed=np.ones(n))
        return PusherStart(
            RecordArray.from_columns(at),
            particles.status,
            dt=np.full(n, equilibrium._data.flux.spacing.min()),
            mass_per_charge=np.zeros(n),
            v_parallel_sign=direction,
            toroidal_momentum=particles.psi,
        )

    def prepare(self, problem: Problem) -> AdaptiveIntegration:
        return AdaptiveIntegration(problem, field_line_equations)

    def preview_duration(self, run: OrbitRun, particle: int, length: float) -> float:
        return length
