"""The ways to advance a particle. Each is a class behind the `Pusher` protocol."""

from texels.orbits.pushers._field_line import FieldLinePusher
from texels.orbits.pushers._full_orbit import FullOrbitPusher
from texels.orbits.pushers._guiding_centre import GuidingCentrePusher
from texels.orbits.pushers._hybrid import HybridPusher
from texels.orbits.pushers._protocol import Pusher
from texels.runtime import one_of

_PUSHERS: dict[str, Pusher] = {
    pusher.name: pusher
    for pusher in (FullOrbitPusher(), GuidingCentrePusher(), HybridPusher(), FieldLinePusher())
}


def find_pusher(method: str) -> Pusher:
    """Give the pusher of this name, which may be spelt with "center" or with underscores."""
    name = str(method).replace("_", "-").replace("center", "centre")
    return _PUSHERS[one_of("method", name, _PUSHERS)]
