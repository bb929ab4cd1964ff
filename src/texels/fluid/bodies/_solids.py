"""`Solids`: the obstacles and bodies of a flow, as its kernels see them.

A plain obstacle closes each face whose centre is inside it. A `Body` cuts cells: a face is open by
the fraction of its area that is in the fluid, its aperture, which changes smoothly as the body
moves. Beside either, a face feels the surface at its true distance, through an extra drag in its
viscous term. That is what makes curved walls second order.
"""

from dataclasses import dataclass
from typing import Any

from texels.compiler import Array, Value, cast, where
from texels.fluid._grid import CellGroup
from texels.fluid.operators._stencils import laplacian

CLOSED = -1.0  # the drag that marks a closed face
# A node that is nearer to the surface than this fraction of a cell is taken to be that far.
MIN_WALL_DISTANCE = 0.05


@dataclass(frozen=True)
class Solids:
    """The fields that describe the solids. Each but the drag is `None` in a flow with no use for it."""

    drag: Array  # what adds to the central weight of -∇² on each face, or `CLOSED`
    outside_obstacles: Array | None  # 1 in a cell whose centre is in no plain obstacle, or else 0
    aperture: Array | None  # the fraction of each face that is in no body
    volume: Array | None  # the fraction of each cell that is in no body
    velocity: Array | None  # that of the nearest body on each face, if any body moves

    def is_closed(self, cells: CellGroup, k: int, offset: Any = 0) -> Value:
        """Say whether no fluid passes the low faces across axis `k`, or those `offset` further on."""
        return cells.load(self.drag, k, offset) < 0

    def open_fraction(self, cells: CellGroup, k: int, offset: Any = 0) -> Value:
        """Give the part of each face that fluid can pass."""
        if self.aperture is None:
            return where(self.is_closed(cells, k, offset), 0, cast(1, self.drag.dtype))
        aperture = cells.load(self.aperture, k, offset)
        if self.outside_obstacles is None:
            return aperture
        return where(self.is_closed(cells, k, offset), 0, aperture)

    def speed(self, cells: CellGroup, k: int, offset: Any = 0) -> Any:
        """Give component `k` of the nearest solid's velocity."""
        return 0 if self.velocity is None else cells.load(self.velocity, k, offset)

    def volume_flux(self, cells: CellGroup, u: Array, k: int, offset: Any) -> Value:
        """Give the mean velocity over each face, of the fluid and the solid together."""
        fraction = self.open_fraction(cells, k, offset)
        flux = fraction * cells.load(u, k, offset)
        return (
            flux if self.velocity is None else flux + (1 - fraction) * self.speed(cells, k, offset)
        )

    def diagonal(self, cells: CellGroup) -> Value:
        """Give the central weight of the pressure's -∇², which is zero in a cell with no open face."""
        layout = cells.layout
        terms = [
            (self.open_fraction(cells, k) + self.open_fraction(cells, k, stride)) * (d * d)
            for k, (stride, d) in enumerate(
                zip(layout.strides, layout.inverse_spacing, strict=True)
            )
        ]
        return sum(terms[1:], terms[0])

    def fluid_fraction(self, cells: CellGroup, offset: Any = 0) -> Value:
        """Give the part of each cell into which the flow can carry a scalar."""
        fields = [each for each in (self.outside_obstacles, self.volume) if each is not None]
        first, *others = (cells.load(field, 0, offset) for field in fields)
        return first * others[0] if others else first

    def damped_laplacian(
        self, cells: CellGroup, field: Array, component: int, diffusivity_dt: Value
    ) -> Value:
        """Give the Laplacian of a velocity, over the weight that implicit drag gives each face."""
        weight = 1 + diffusivity_dt * cells.load(self.drag, component)
        return where(
            self.is_closed(cells, component), 0, laplacian(cells, field, component) / weight
        )
