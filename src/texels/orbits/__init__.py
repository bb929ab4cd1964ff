"""Charged particles in tokamaks, from an equilibrium file to losses.

The model is collisionless and axisymmetric, with no electric field.
"""

from texels.orbits._equilibrium import Equilibrium
from texels.orbits._events import Status
from texels.orbits._particles import Particles
from texels.orbits._result import Result
from texels.orbits._trace import trace

__all__ = ["Equilibrium", "Particles", "Result", "Status", "trace"]
