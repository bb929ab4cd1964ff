"""`Plasma`: the checked interface to the background that fast particles collide with."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from texels.io import FormatError, PathLike, printable
from texels.orbits._equilibrium import Equilibrium
from texels.orbits.collisions._files import read_profiles
from texels.orbits.collisions._profiles import Profiles, Species, profiles_from_shares
from texels.orbits.field3d._field3d import Field3D
from texels.runtime import AnyArray

DEUTERIUM_TRITIUM = {"deuteron": 0.5, "triton": 0.5}
# The ions' charge may differ from the electrons' by this fraction without a warning.
NEUTRALITY_TOLERANCE = 0.2


class Plasma:
    """Maxwellian electrons and ions at rest, with profiles that are linear between values of rho.

    A profile keeps its last value up to rho = 1. Beyond that and the last `rho` there is no plasma.

    Args:
        rho: As `Equilibrium.rho`, the root of normalised poloidal flux. In VMEC it is √s.
        density: The electrons', in 1/m³. Like each profile, a number or one value for each rho.
        electron_temperature, ion_temperature: In eV.
        ions: Each ion's density over the electrons'. An ion is a species, an element up to argon
            such as "carbon" or "C", or a pair (mass in u, charge in e). The default is 50:50 D-T.

    Attributes:
        rotation: If a file gave it, the function of rho to pass to `trace` as `rotation`.

    >>> import texels as tx
    >>> plasma = tx.orbits.Plasma([0, 1], [1e20, 2e19], [1e4, 500], 8e3, {"D": 0.88, "C": 0.02})
    >>> plasma
    <Plasma of deuteron, carbon>
    """

    rotation: Callable[[Any], Any] | None = None
    _source = "arrays"

    def __init__(
        self,
        rho: AnyArray,
        density: AnyArray,
        electron_temperature: AnyArray,
        ion_temperature: AnyArray,
        ions: Mapping[Any, AnyArray] | None = None,
    ) -> None:
        ions = DEUTERIUM_TRITIUM if ions is None else ions
        given = rho, density, electron_temperature, ion_temperature
        self._profiles = profiles = profiles_from_shares(*given, ions)
        charge = (np.array(profiles.species)[:, 1:] * profiles.density).sum(axis=1)
        if abs(charge.sum()) > NEUTRALITY_TOLERANCE * -charge[0]:
            ratio = charge[1:].sum() / -charge[0]
            warnings.warn(f"the ions have {ratio:.3g} times the electrons' charge", stacklevel=2)

    @classmethod
    def _made(cls, profiles: Profiles, source: str) -> Plasma:
        plasma = cls.__new__(cls)
        plasma._profiles, plasma._source = profiles, source
        return plasma

    @classmethod
    def load(
        cls,
        path: PathLike,
        equilibrium: Equilibrium | Field3D | None = None,
        *,
        ions: Mapping[Any, AnyArray] | None = None,
        time: float | None = None,
    ) -> Plasma:
        """Read a GACODE file, OMAS JSON, or a table with the columns `rho ne Te Ti`.

        Args:
            equilibrium: It converts toroidal rho, which GACODE and OMAS give. Without it, the
                file's own poloidal flux is used.
            ions: In place of the file's ions. If neither names any, they are 50:50 D-T.
            time: For OMAS, the slice that is nearest to this time in seconds is used.

        >>> import pathlib, tempfile, texels as tx
        >>> path = pathlib.Path(tempfile.mkdtemp()) / "profiles.csv"
        >>> _ = path.write_text("rho,ne,Te [keV],Ti [keV]\\n0,1e20,10,10\\n1,2e19,1,1")
        >>> tx.orbits.Plasma.load(path, ions={"deuteron": 1})
        <Plasma of deuteron>
        """
        if not isinstance(equilibrium, Equilibrium | Field3D | None):
            raise TypeError("the profiles are mapped onto an Equilibrium or a Field3D")
        for ion in ions or ():
            Species.named(ion)  # A wrong name is not the file's fault.
        name, messages = printable(Path(path).name), list[str]()
        file = read_profiles(path, time, messages.append)
        rho, (density, *_), temperature = file.rho_in(equilibrium), file.density, file.temperature
        if ions is None and len(file.species) == 1:
            messages.append("it names no ions, so they are taken to be 50:50 D-T")
        try:
            if ions is None and len(file.species) > 1:
                profiles = Profiles(
                    rho, file.species, np.array(file.density), np.array(temperature)
                )
            else:
                profiles = cls(rho, density, temperature[0], temperature[1], ions)._profiles
        except ValueError as error:
            raise FormatError(f"{path}: {error}") from None
        plasma = cls._made(profiles, name)
        if (rotation := file.rotation_in(equilibrium)) is not None:
            plasma.rotation = partial(np.interp, xp=rho, fp=rotation)
        for message in messages:
            warnings.warn(f"{name}: {message}", stacklevel=2)
        return plasma

    @property
    def rho(self) -> np.ndarray:
        """The values of rho at which the profiles are given.

        >>> import texels as tx
        >>> tx.orbits.Plasma([0, 1], 1e20, 1e4, 8e3).rho
        array([0., 1.])
        """
        return self._profiles.rho.copy()

    @property
    def density(self) -> np.ndarray:
        """The density of electrons at each `rho`, in 1/m³.

        >>> import texels as tx
        >>> tx.orbits.Plasma([0, 1], 1e20, 1e4, 8e3).density
        array([1.e+20, 1.e+20])
        """
        return np.array(self._profiles.density[0])

    @property
    def electron_temperature(self) -> np.ndarray:
        """The temperature of electrons at each `rho`, in eV.

        >>> import texels as tx
        >>> tx.orbits.Plasma([0, 1], 1e20, 1e4, 8e3).electron_temperature
        array([10000., 10000.])
        """
        return np.array(self._profiles.temperature[0])

    @property
    def ion_temperature(self) -> np.ndarray:
        """The temperature of the first kind of ion at each `rho`, in eV.

        >>> import texels as tx
        >>> tx.orbits.Plasma([0, 1], 1e20, 1e4, 8e3).ion_temperature
        array([8000., 8000.])
        """
        return np.array(self._profiles.temperature[1])

    def __repr__(self) -> str:
        return f"<Plasma of {', '.join(map(str, self._profiles.species[1:]))}>"

    def __str__(self) -> str:
        p = self._profiles
        lines = (
            f"  {species!s:10}{n[0]:.3g} to {n[-1]:.3g} /m³, {T[0]:.5g} to {T[-1]:.5g} eV"
            for species, n, T in zip(p.species, p.density, p.temperature, strict=True)
        )
        return "\n".join([f"{self._source}, from rho = {p.rho[0]:g} to {p.rho[-1]:g}", *lines])
