"""The pusher for magnetic field lines, whose time is the length along the line."""

import numpy as np

from texels.compiler import dot, rsqrt, vector
from texels.orbits._background import Background
from texels.orbits._coordinates import cylindrical
from texels.orbits._records import RecordArray
from texels.orbits._state import OrbitRun, Settings
from texels.orbits.field3d._axis import MagneticAxis
from texels.orbits.field3d._field3d import Field3D
from texels.orbits.fields._geometry import Location
from texels.orbits.fields._protocol import zero_like
from texels.orbits.pushers._adaptive import AdaptiveIntegration, AdaptivePusher
from texels.orbits.pushers._dormand_prince import CentreCoordinates, Motion
from texels.orbits.pushers._forces import Forces, Inertia
from texels.orbits.pushers._protocol import ARC_LENGTH, InitialConditions, Problem, PusherStart


def field_line_equations(
    forces: Forces, location: Location, inertia: Inertia, at: CentreCoordinates
) -> Motion:
    """Give d(R, phi, Z, v∥)/ds from dX/ds = v∥ b, where v∥ stays at 1 or -1."""
    B, _, label = forces.magnetic.at(location)
    vR, vphi, vZ = B * rsqrt(dot(B, B)) * at.v_parallel
    return Motion(vector(vR, vphi * location.inverse_R, vZ, zero_like(vR)), label, None)


class FieldLinePusher(AdaptivePusher):
    """Follows the field line through each particle, in the direction of its parallel velocity."""

    name = "field-line"
    clock = ARC_LENGTH
    has_inertia = False
    needs_smooth_field = False

    def start(
        self, background: Background, settings: Settings, particles: InitialConditions
    ) -> PusherStart:
        """A field line has no mass, so its p_phi / q is psi."""
        direction, n = np.where(particles.v_dot_B < 0, -1.0, 1.0), len(particles.position)
        R, phi, Z = cylindrical(particles.position)
        at = CentreCoordinates(R, phi, Z, v_parallel=direction, mu=np.zeros(n), speed=np.ones(n))
        return PusherStart(
            RecordArray.from_columns(at),
            particles.status,
            dt=np.full(n, background.data.flux.spacing.min()),
            mass_per_charge=np.zeros(n),
            v_parallel_sign=direction,
            toroidal_momentum=particles.psi,
        )

    def prepare(self, problem: Problem) -> AdaptiveIntegration:
        field, axis = problem.background.equilibrium, None
        if isinstance(field, Field3D) and problem.active.any() and field._axis is not None:
            axis = MagneticAxis.build(field._axis, field._grid.periods, problem.settings.dtype)
        return AdaptiveIntegration(problem, field_line_equations, axis=axis)

    def preview_duration(self, run: OrbitRun, particle: int, length: float) -> float:
        return length
