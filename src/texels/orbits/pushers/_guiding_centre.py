"""The pusher for guiding centres, which averages over the gyration."""

import numpy as np

from texels.compiler import Value, Vector, cross, dot, vector, where
from texels.orbits._coordinates import cylindrical, dot_products, norms, r_v_phi
from texels.orbits._equilibrium import Equilibrium
from texels.orbits._events import Status
from texels.orbits._records import RecordArray
from texels.orbits._state import OrbitRun, Settings
from texels.orbits.fields._geometry import Location
from texels.orbits.fields._polygons import encloses
from texels.orbits.fields._protocol import SmoothField
from texels.orbits.pushers._adaptive import AdaptiveIntegration, AdaptivePusher
from texels.orbits.pushers._dormand_prince import CentreCoordinates
from texels.orbits.pushers._protocol import SECONDS, InitialConditions, Problem, PusherStart

# Where |Bphi| / B is under this, the toroidal momentum says too little about v∥.
MIN_TOROIDAL_FRACTION = 0.3


def guiding_centre_equations(
    field: SmoothField, location: Location, mass_per_charge: Value, at: CentreCoordinates
) -> Vector:
    """Give d(R, phi, Z, v∥)/dt by Littlejohn's equations, with mu = v⊥² / 2B:

        B* = B + (m / q) v∥ ∇ × b
        dX/dt = (v∥ B* + (m / q) mu b × ∇B) / (b · B*)
        dv∥/dt = -mu B* · ∇B / (b · B*)

    They break down where b · B* is not positive, and the rates there are NaN.
    """
    B, b, inverse_strength, grad_B, curl_B = field.derivatives_at(location)
    b_cross_grad_b = cross(b, grad_B)
    # ∇ × b = (∇ × B + b × ∇B) / B
    b_star = B + (curl_B + b_cross_grad_b) * (mass_per_charge * at.v_parallel * inverse_strength)
    b_star_parallel = dot(b, b_star)
    inverse = where(b_star_parallel > 0, 1 / b_star_parallel, float("nan"))
    vR, vphi, vZ = (b_star * at.v_parallel + b_cross_grad_b * (mass_per_charge * at.mu)) * inverse
    return vector(vR, vphi * location.inverse_R, vZ, -at.mu * dot(b_star, grad_B) * inverse)


class GuidingCentrePusher(AdaptivePusher):
    """Follows the guiding centre that has each particle's energy and toroidal momentum."""

    name = "guiding-centre"
    clock = SECONDS
    has_inertia = True
    needs_smooth_field = True

    def start(
        self,
        equilibrium: Equilibrium,
        wall: np.ndarray | None,
        settings: Settings,
        particles: InitialConditions,
    ) -> PusherStart:
        """A particle whose guiding centre is off the grid or beyond the wall is lost at once."""
        at = _guiding_centres(equilibrium, particles)
        status, valid = particles.status.copy(), particles.status != Status.INVALID
        status[valid & np.isnan(at.mu)] = Status.LEFT_GRID
        if wall is not None:
            status[valid & ~encloses(wall, at.R, at.Z)] = Status.HIT_WALL
        at = at._replace(mu=np.nan_to_num(at.mu), speed=np.maximum(at.speed, 1))
        coordinates, mass_per_charge = RecordArray.from_columns(at), particles.mass_per_charge
        return PusherStart(
            coordinates,
            status,
            dt=equilibrium._data.flux.spacing.min() / at.speed,
            mass_per_charge=mass_per_charge,
            v_parallel_sign=np.sign(at.v_parallel),
            toroidal_momentum=self.toroidal_momentum(equilibrium, coordinates, mass_per_charge),
        )

    def prepare(self, problem: Problem) -> AdaptiveIntegration:
        return AdaptiveIntegration(problem, guiding_centre_equations)

    def preview_duration(self, run: OrbitRun, particle: int, length: float) -> float:
        return length / max(float(norms(run.particles.velocity[particle])), 1.0)


def _guiding_centres(equilibrium: Equilibrium, particles: InitialConditions) -> CentreCoordinates:
    """Put each centre at x + (m / q) v × B / B², and choose v∥ so that p_phi is unchanged."""
    x, v, B, speed = particles.position, particles.velocity, particles.B, particles.speed
    mass_per_charge = particles.mass_per_charge
    R, phi, Z = cylindrical(x + np.cross(v, B) * (mass_per_charge / dot_products(B, B))[:, None])
    centre = equilibrium._at(R, Z)
    strength, (_, Bphi, _) = norms(centre.B), centre.B.T
    b_phi = Bphi / strength
    matched = (r_v_phi(x, v) + (particles.psi - centre.psi) / mass_per_charge) / (R * b_phi)
    projected = particles.v_dot_B / particles.field_strength
    v_parallel = np.where(abs(b_phi) > MIN_TOROIDAL_FRACTION, matched, projected)
    v_parallel = np.clip(v_parallel, -speed, speed)
    mu = (speed**2 - v_parallel**2) / (2 * strength)
    return CentreCoordinates(R, phi, Z, v_parallel, mu, speed)
