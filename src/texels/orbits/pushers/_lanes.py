"""The particles that one pass of a pusher's kernel advances together, one in each lane."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from texels.compiler import Array, LaneGroup, Value, map_leaves

T = TypeVar("T")


@dataclass(frozen=True)
class ParticleLanes:
    """A group of lanes over `running`, the list of the particles that a launch advances.

    Each method loads the indices afresh. Were they kept, the compiler would work out the address of
    every array that a rare branch touches before the loop of steps, and hold each in a register.
    """

    group: LaneGroup
    running: Array

    def particles(self) -> Value:
        """Load the index of each lane's particle."""
        return self.running[self.group.index()]

    def each(self, mask: Value, values: T) -> Iterator[tuple[Value, T]]:
        """Loop over the particles for which a rare mask holds, with their own lane of `values`."""
        for item in self.group.items_where(mask):
            yield self.running[item.first], _lane_of(values, item.first - self.group.first)


def _lane_of(tree: T, lane: Value) -> T:
    return map_leaves(lambda value: value.lane(lane), tree)
