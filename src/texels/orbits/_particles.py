"""`Particles`: where orbits start."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from texels.io import ELEMENTARY_CHARGE, FormatError, PathLike
from texels.orbits._constants import LIGHT_SPEED, mass_and_charge
from texels.orbits._coordinates import (
    cartesian,
    dot_products,
    rotate_to_cartesian,
    velocity_from_pitch,
)
from texels.orbits._equilibrium import Equilibrium
from texels.orbits.collisions._fusion import ALPHA_ENERGY, fusion_rate
from texels.orbits.collisions._plasma import Plasma
from texels.orbits.field3d._field3d import Field3D
from texels.orbits.fields._random_positions import SHELLS, default_profile
from texels.orbits.files._particle_table import (
    CARTESIAN,
    CYLINDRICAL,
    ENERGY_AND_PITCH,
    read_particle_table,
)
from texels.runtime import CPU, HOST, AnyArray, check_fits, placement_of, real_number, to_host

# Beyond these, a mass or charge was surely given in atomic units. A dust grain is still lighter.
MAX_MASS, MAX_CHARGE = 1e-6, 1e-6
# Under this, the square of the total weight is finite.
MAX_WEIGHT = 1e100
BYTES_PER_DRAWN_PARTICLE = 400


class Particles:
    """Charged particles at one instant.

    Args:
        position: Cartesian, in metres, of shape (n, 3) or (3,).
        velocity: The same, in m/s.
        species: "electron", "positron", "proton", "deuteron", "triton", "helion" or "alpha".
        mass, charge: In kg and coulombs, in place of `species`; one for all, or one each.
        weight: How many real particles each stands for, in losses and loads.
        relativistic: Whether energy is (γ - 1) m c², and `trace` relativistic by default.
        guiding_centre: Whether the positions are those of guiding centres, not of the particles.

    >>> import texels as tx
    >>> p = tx.orbits.Particles([2.0, 0, 0], [0, 1e6, 0], species="proton")
    >>> len(p), p.energy.round()
    (1, array([5220.]))
    """

    _per_second = False  # whether the weights are known to be rates

    def __init__(
        self,
        position: AnyArray,
        velocity: AnyArray,
        *,
        species: str | None = None,
        mass: AnyArray = None,
        charge: AnyArray = None,
        weight: AnyArray = 1.0,
        relativistic: bool = False,
        guiding_centre: bool = False,
    ) -> None:
        self.guiding_centre = bool(guiding_centre)
        self._placement = placement_of(position) or HOST
        x, v = _as_vectors("position", position), _as_vectors("velocity", velocity)
        if len(x) != len(v) and 1 not in (len(x), len(v)):
            raise ValueError(f"there are {len(x)} positions but {len(v)} velocities")
        self.position, self.velocity = (np.array(a) for a in np.broadcast_arrays(x, v))
        mass, charge = _checked_mass_and_charge(species, mass, charge)
        self.mass, self.charge = (
            _per_particle("mass", mass, len(self)),
            _per_particle("charge", charge, len(self)),
        )
        self.weight, self.relativistic = (
            _per_particle("weight", weight, len(self)),
            bool(relativistic),
        )
        if not ((self.weight >= 0) & (self.weight < MAX_WEIGHT)).all():
            raise ValueError("weight must be finite and not negative, and under 1e100")

    @classmethod
    def at(
        cls,
        equilibrium: Equilibrium | Field3D,
        R: AnyArray,
        Z: AnyArray,
        energy: AnyArray,
        pitch: AnyArray,
        *,
        species: str | None = None,
        mass: AnyArray = None,
        charge: AnyArray = None,
        phi: AnyArray = 0.0,
        gyrophase: AnyArray = 0.0,
        weight: AnyArray = 1.0,
        relativistic: bool = False,
        guiding_centre: bool = False,
    ) -> Particles:
        """Make particles at (R, phi, Z), with `energy` in eV and `pitch` v·B / (|v| |B|).

        The arguments are broadcast together. The position is the particle's own, unless
        `guiding_centre` is set. At `gyrophase` 0 the velocity across B points outwards, along R.

        >>> import texels as tx
        >>> eq = tx.orbits.Equilibrium.solovev()
        >>> tx.orbits.Particles.at(eq, 2.0, 0.0, 20e3, [0.9, 0.2], species="deuteron")
        <Particles: 2>
        """
        mass, charge = _checked_mass_and_charge(species, mass, charge)
        given = {
            "R": R,
            "Z": Z,
            "energy": energy,
            "pitch": pitch,
            "phi": phi,
            "gyrophase": gyrophase,
        }
        given |= {"mass": mass, "charge": charge, "weight": weight}
        arrays = {name: _as_floats(name, value) for name, value in given.items()}
        try:
            flat = [array.ravel() for array in np.broadcast_arrays(*arrays.values())]
        except ValueError:
            shapes = ", ".join(f"{name} {a.shape}" for name, a in arrays.items() if a.ndim)
            raise ValueError(f"these shapes do not broadcast together: {shapes}") from None
        R, Z, energy, pitch, phi, gyrophase, mass, charge, weight = flat
        if (abs(pitch) > 1).any():
            raise ValueError(f"pitch is v∥/v, from -1 to 1; not {pitch[abs(pitch) > 1][0]:g}")
        speed = _speed_from_energy(energy, mass, relativistic)
        v_parallel, v_perpendicular = speed * pitch, speed * np.sqrt(1 - pitch**2)
        velocity = velocity_from_pitch(
            equilibrium._local(R, phi, Z).B, v_parallel, v_perpendicular, gyrophase
        )
        return cls(
            cartesian(R, phi, Z),
            rotate_to_cartesian(velocity, phi),
            mass=mass,
            charge=charge,
            weight=weight,
            relativistic=relativistic,
            guiding_centre=guiding_centre,
        )

    @classmethod
    def ensemble(
        cls,
        equilibrium: Equilibrium | Field3D,
        n: int,
        *,
        energy: AnyArray,
        species: str | None = None,
        mass: AnyArray = None,
        charge: AnyArray = None,
        rho: float | None = None,
        profile: Callable[[np.ndarray], AnyArray] | AnyArray = None,
        pitch: AnyArray = None,
        seed: int = 0,
        relativistic: bool = False,
        guiding_centre: bool = False,
    ) -> Particles:
        """Draw `n` random particles of `energy` eV, isotropic unless `pitch` is given.

        They lie on the flux surface `rho`, or their number in unit volume follows `profile`: a
        function of rho, or its values at even steps from 0 to 1. The default is (1 - rho²)².

        >>> import texels as tx
        >>> eq = tx.orbits.Equilibrium.solovev()
        >>> tx.orbits.Particles.ensemble(eq, 100, species="alpha", energy=3.5e6, rho=0.5)
        <Particles: 100>
        """
        if operator.index(n) < 0:
            raise ValueError(f"the number of particles cannot be negative: {n}")
        if rho is not None and profile is not None:
            raise ValueError("give rho or profile, but not both")
        mass, charge = _checked_mass_and_charge(species, mass, charge)
        check_fits(BYTES_PER_DRAWN_PARTICLE * n, CPU, f"drawing {n:,} particles")
        random, rho = np.random.default_rng(seed), None if rho is None else real_number("rho", rho)
        profile = default_profile if profile is None else profile
        R, phi, Z = equilibrium._draw(rho, profile, n, random).T
        gyrophase = random.uniform(0, 2 * np.pi, n)
        pitch = random.uniform(-1, 1, n) if pitch is None else _per_particle("pitch", pitch, n)
        options = {"mass": mass, "charge": charge, "phi": phi, "gyrophase": gyrophase}
        energy = _per_particle("energy", energy, n)
        options |= {"relativistic": relativistic, "guiding_centre": guiding_centre}
        return cls.at(equilibrium, R, Z, energy, pitch, **options)

    @classmethod
    def fusion_alphas(
        cls,
        equilibrium: Equilibrium | Field3D,
        plasma: Plasma,
        n: int,
        *,
        seed: int = 0,
        relativistic: bool = False,
    ) -> Particles:
        """Draw `n` isotropic alphas of 3.52 MeV from the plasma's rate of D-T fusion.

        The rate is n_D n_T <σv>, with Bosch and Hale's reactivity. Each weight is in particles a
        second, so that heating comes out in W/m³ and wall loads in W/m².

        >>> import texels as tx
        >>> eq, plasma = tx.orbits.Equilibrium.solovev(), tx.orbits.Plasma([0, 1], 1e20, 1e4, 1e4)
        >>> alphas = tx.orbits.Particles.fusion_alphas(eq, plasma, 1000)
        >>> print(f"{alphas.weight.sum():.1e} alphas a second")
        5.3e+18 alphas a second
        """
        if not isinstance(plasma, Plasma):
            raise TypeError("fusion_alphas takes an equilibrium, a Plasma and a number")
        rate, edges = partial(fusion_rate, plasma._profiles), np.linspace(0, 1, SHELLS + 1)
        total = rate((edges[1:] + edges[:-1]) / 2) @ np.diff(equilibrium._volume(edges))
        if not total > 0:
            raise ValueError("this plasma has no D-T fusion")
        options: dict[str, Any] = {"profile": rate, "seed": seed, "relativistic": relativistic}
        alphas = cls.ensemble(equilibrium, n, species="alpha", energy=ALPHA_ENERGY, **options)
        alphas.weight[:], alphas._per_second = total / max(n, 1), True
        return alphas

    @classmethod
    def load(
        cls,
        path: PathLike,
        equilibrium: Equilibrium | Field3D | None = None,
        *,
        species: str | None = None,
        relativistic: bool = False,
        guiding_centre: bool = False,
    ) -> Particles:
        """Read a CSV or Parquet table with one of these sets of columns, in any order.

        - `x y z vx vy vz`, or `R Z vR vphi vZ` and perhaps `phi`
        - `R Z energy pitch`, and perhaps `phi` and `gyrophase`; these need the `equilibrium`

        `species`, or `mass` and `charge`, may be columns too, as may `weight`. Units are SI and
        eV, unless a column's header gives another, as in `energy [keV]`. There is a warning of
        any column that is not used. The file may be a pipe, or be compressed.

        >>> import pathlib, tempfile, texels as tx
        >>> path = pathlib.Path(tempfile.mkdtemp()) / "beam.csv"
        >>> _ = path.write_text("R,Z,energy [keV],pitch\\n2.0,0,80,0.6")
        >>> tx.orbits.Particles.load(path, tx.orbits.Equilibrium.solovev(), species="deuteron")
        <Particles: 1>
        """
        messages: list[str] = []
        column_set, columns = read_particle_table(path, messages.append)
        for message in messages:
            warnings.warn(f"{path}: {message}", stacklevel=2)
        if not {"mass", "charge"} <= columns.keys():
            if species is None:
                raise FormatError(f"{path} has no species, nor mass and charge: name the species")
            columns = (
                dict(zip(("mass", "charge"), map(np.array, mass_and_charge(species)), strict=True))
                | columns
            )
        elif species is not None:
            raise ValueError(f"{path} says what its particles are, so no species may be named")
        if column_set is ENERGY_AND_PITCH and equilibrium is None:
            raise ValueError(f"{path} gives pitches, which need the equilibrium")

        def vectors(*names: str) -> np.ndarray:
            return np.column_stack([columns[name] for name in names])

        options: dict[str, Any] = {
            k: columns[k] for k in ("mass", "charge", "weight") if k in columns
        }
        options |= {"relativistic": relativistic, "guiding_centre": guiding_centre}
        try:
            # A row that is not finite makes an invalid particle, of which `trace` warns.
            with np.errstate(invalid="ignore", over="ignore"):
                if column_set is CARTESIAN:
                    return cls(vectors("x", "y", "Z"), vectors("vx", "vy", "vZ"), **options)
                R, Z = columns["R"], columns["Z"]
                phi = columns.get("phi", np.zeros(len(R)))
                if column_set is CYLINDRICAL:
                    velocity = rotate_to_cartesian(vectors("vR", "vphi", "vZ"), phi)
                    return cls(cartesian(R, phi, Z), velocity, **options)
                assert equilibrium is not None
                options |= {"phi": phi, "gyrophase": columns.get("gyrophase", 0.0)}
                return cls.at(equilibrium, R, Z, columns["energy"], columns["pitch"], **options)
        except ValueError as error:
            raise FormatError(f"{path}: {error}") from None

    @property
    def energy(self) -> np.ndarray:
        """Each particle's kinetic energy, in eV.

        >>> import texels as tx
        >>> tx.orbits.Particles([2.0, 0, 0], [0, 1e6, 0], species="proton").energy.round()
        array([5220.])
        """
        return kinetic_energy(
            self.mass, dot_products(self.velocity, self.velocity), self.relativistic
        )

    def __len__(self) -> int:
        return len(self.position)

    def __repr__(self) -> str:
        return f"<Particles: {len(self):,}>"


def lorentz_factor(speed_squared: np.ndarray) -> np.ndarray:
    """Give γ = 1 / sqrt(1 - v² / c²)."""
    return np.asarray(1 / np.sqrt(1 - speed_squared / LIGHT_SPEED**2))


def kinetic_energy(mass: np.ndarray, speed_squared: np.ndarray, relativistic: bool) -> np.ndarray:
    """Give (γ - 1) m c² in eV, as m v² γ² / (γ + 1), which keeps its digits at low speed."""
    gamma = lorentz_factor(speed_squared) if relativistic else 1.0
    return np.asarray(mass * speed_squared * gamma**2 / (gamma + 1) / ELEMENTARY_CHARGE)


def _speed_from_energy(energy: np.ndarray, mass: np.ndarray, relativistic: bool) -> np.ndarray:
    """Give the speed of particles whose kinetic energy is `energy` eV."""
    if (energy < 0).any():
        raise ValueError(f"energy cannot be negative: {energy[energy < 0][0]:g} eV")
    ratio = energy * ELEMENTARY_CHARGE / (mass * LIGHT_SPEED**2)
    if relativistic:
        return np.asarray(LIGHT_SPEED * np.sqrt(ratio * (ratio + 2)) / (ratio + 1))
    if (ratio >= 0.5).any():
        raise ValueError(
            f"{np.nanmax(energy):g} eV is faster than light in Newton's mechanics: "
            "pass relativistic=True"
        )
    return np.asarray(LIGHT_SPEED * np.sqrt(2 * ratio))


def _checked_mass_and_charge(
    species: str | None, mass: AnyArray, charge: AnyArray
) -> tuple[Any, Any]:
    """Check that particles are described in just one way, and give their mass and charge."""
    if species is not None and mass is None and charge is None:
        return mass_and_charge(species)
    if species is not None or mass is None or charge is None:
        raise ValueError("give either species, or both mass and charge")
    mass, charge = _as_floats("mass", mass), _as_floats("charge", charge)
    if ((mass <= 0) | (mass > MAX_MASS)).any():
        raise ValueError("mass must be positive and in kg: a proton's is 1.67e-27")
    if ((charge == 0) | (abs(charge) > MAX_CHARGE)).any():
        raise ValueError("charge must be in coulombs and not zero: a proton's is 1.60e-19")
    return mass, charge


def _as_floats(name: str, given: AnyArray) -> np.ndarray:
    array = to_host(given)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array.astype(float, copy=False)


def _as_vectors(name: str, given: AnyArray) -> np.ndarray:
    array = _as_floats(name, given)
    if array.shape[-1:] != (3,) or array.ndim > 2:
        raise ValueError(f"{name} must have shape (n, 3), not {array.shape}")
    return array.reshape(-1, 3)


def _per_particle(name: str, given: AnyArray, n: int) -> np.ndarray:
    array = _as_floats(name, given)
    if array.shape not in ((), (1,), (n,)):
        raise ValueError(f"{name} has shape {array.shape}, but there are {n} particles")
    return np.array(np.broadcast_to(array, n))
