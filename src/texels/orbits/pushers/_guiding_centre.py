"""The pusher for guiding centres, which averages over the gyration."""

import numpy as np

from texels.compiler import cross, dot, vector, where
from texels.orbits._background import Background
from texels.orbits._coordinates import cylindrical, norms
from texels.orbits._records import RecordArray
from texels.orbits._state import OrbitRun, Settings
from texels.orbits.fields._evaluation import LocalField
from texels.orbits.fields._geometry import Location
from texels.orbits.fields._protocol import field_derivatives
from texels.orbits.pushers._adaptive import AdaptiveIntegration, AdaptivePusher
from texels.orbits.pushers._centres import Conversion, status_after_move
from texels.orbits.pushers._dormand_prince import CentreCoordinates, Motion
from texels.orbits.pushers._forces import Forces, Inertia
from texels.orbits.pushers._protocol import SECONDS, InitialConditions, Problem, PusherStart


def guiding_centre_equations(
    forces: Forces, location: Location, inertia: Inertia, at: CentreCoordinates
) -> Motion:
    """Give d(R, phi, Z, v∥)/dt by Littlejohn's equations, with mu = v⊥² / 2B:

        B* = B + (m / q) v∥ ∇ × b
        dX/dt = (v∥ B* + (m / q) mu b × ∇B + E × b) / (b · B*)
        dv∥/dt = B* · ((q / m) E - mu ∇B) / (b · B*)

    They break down where b · B* is not positive, and the rates there are NaN.
    """
    jacobian, mass_per_charge = forces.magnetic.jacobian_at(location), inertia.mass_per_charge
    B, (b, inverse_strength, grad_B, curl_B) = (
        jacobian.B,
        field_derivatives(jacobian, location.inverse_R),
    )
    b_cross_grad_b = cross(b, grad_B)
    # ∇ × b = (∇ × B + b × ∇B) / B
    b_star = B + (curl_B + b_cross_grad_b) * (mass_per_charge * at.v_parallel * inverse_strength)
    b_star_parallel = dot(b, b_star)
    inverse = where(b_star_parallel > 0, 1 / b_star_parallel, float("nan"))
    magnetic = inertia.scaled(inverse, at.v_parallel**2 + 2 * at.mu * dot(b, B))
    velocity = (b_star * at.v_parallel + b_cross_grad_b * (mass_per_charge * at.mu)) * magnetic
    acceleration = -at.mu * dot(b_star, grad_B) * magnetic
    if forces.electric is not None:
        E = forces.electric.at(jacobian.label, jacobian.grad_label) * inverse
        velocity = velocity + cross(E, b)
        acceleration = acceleration + dot(b_star, E) * (1 / mass_per_charge)
    vR, vphi, vZ = velocity
    rate = vector(vR, vphi * location.inverse_R, vZ, acceleration)
    return Motion(rate, jacobian.label, jacobian.grad_label)


class GuidingCentrePusher(AdaptivePusher):
    """Follows the guiding centre that has each particle's energy and toroidal momentum."""

    name = "guiding-centre"
    clock = SECONDS
    has_inertia = True
    needs_smooth_field = True

    def start(
        self, background: Background, settings: Settings, particles: InitialConditions
    ) -> PusherStart:
        """A particle whose guiding centre is off the grid or beyond the wall is lost at once."""
        x, v, status = particles.position, particles.velocity, particles.status
        if particles.are_centres:
            speed, strength = particles.speed, particles.field_strength
            v_parallel = np.clip(particles.v_dot_B / strength, -speed, speed)
            mu = (speed**2 - v_parallel**2) / (2 * strength)
            at = CentreCoordinates(*cylindrical(x), v_parallel, mu, speed)
        else:
            conversion = Conversion(background, particles.mass_per_charge, settings.direction)
            at = conversion.centres(x, v, LocalField(particles.B, particles.psi, particles.label))
            status = status_after_move(background, status, at.R, at.phi, at.Z)
        at = at._replace(mu=np.nan_to_num(at.mu), speed=np.maximum(at.speed, 1))
        coordinates, mass_per_charge = RecordArray.from_columns(at), particles.mass_per_charge
        return PusherStart(
            coordinates,
            status,
            dt=background.data.flux.spacing.min() / at.speed,
            mass_per_charge=mass_per_charge,
            v_parallel_sign=np.sign(at.v_parallel),
            toroidal_momentum=self.toroidal_momentum(background, coordinates, mass_per_charge),
        )

    def prepare(self, problem: Problem) -> AdaptiveIntegration:
        return AdaptiveIntegration(problem, guiding_centre_equations)

    def preview_duration(self, run: OrbitRun, particle: int, length: float) -> float:
        return length / max(float(norms(run.particles.velocity[particle])), 1.0)
