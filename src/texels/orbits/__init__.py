"""Charged particles in tokamaks and stellarators: orbits, losses, slowing down and heating."""

# The names imported `as` themselves serve the command line and the cluster, and are not public.
from texels.orbits._equilibrium import Equilibrium
from texels.orbits._events import Status
from texels.orbits._particles import Particles
from texels.orbits._partition import PartitionedRun as PartitionedRun
from texels.orbits._result import Result
from texels.orbits._result import pusher_of as pusher_of
from texels.orbits._state import checked_duration as checked_duration
from texels.orbits._trace import trace
from texels.orbits.collisions._plasma import Plasma
from texels.orbits.field3d._field3d import Field3D
from texels.orbits.files._formats import holds_3d_field as holds_3d_field
from texels.orbits.files._formats import is_omas as is_omas
from texels.orbits.pushers import find_pusher as find_pusher

__all__ = ["Equilibrium", "Field3D", "Particles", "Plasma", "Result", "Status", "trace"]
