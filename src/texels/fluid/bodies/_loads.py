"""The force and the torque of the fluid on each solid.

The force is the momentum that the discrete equations pass to the solid: the pressure on its surface,
what the solid part of each face would gain if it were free, and the drag on the open part.
"""

import math

import numpy as np

from texels.compiler import Array, Span, Value, where
from texels.fluid._grid import Grid, GridField, GridLayout
from texels.fluid._setup import Setup
from texels.fluid._state import FlowState, VelocityBuffers
from texels.fluid.bodies._geometry import Geometry
from texels.fluid.bodies._solids import Solids
from texels.fluid.operators._ghosts import GhostRules
from texels.fluid.operators._stencils import convection, face_divergence, laplacian
from texels.runtime import compiled


@compiled()
def _find_slip(span: Span, layout: GridLayout, solids: Solids, u: Array, slip: Array) -> None:
    """Write the velocity relative to the nearest solid."""
    for cells in layout.cells(span):
        for c in layout.axes:
            relative = cells.load(u, c) - solids.speed(cells, c)
            cells.store(slip, c, where(solids.is_closed(cells, c), 0, relative))


@compiled()
def _find_force_density(
    span: Span,
    layout: GridLayout,
    solids: Solids,
    viscosity: Value,
    first_faces: tuple[Value, ...],
    slip: Array,
    pressure: Array,
    out: Array,
) -> None:
    """Write the force on the solids for unit volume. Faces before `first_faces` belong to a side."""
    for cells in layout.cells(span):
        position = cells.padded.position(out.dtype)
        for c, stride in enumerate(layout.strides):
            v, fraction = cells.load(slip, c), solids.open_fraction(cells, c)
            free = viscosity * laplacian(cells, slip, c) - convection(cells, slip, c)
            if solids.aperture is not None:
                free += 0.5 * v * face_divergence(cells, slip, c)
            on_face = (1 - fraction) * free + fraction * viscosity * cells.load(solids.drag, c) * v
            normal = (fraction - solids.open_fraction(cells, c, stride)) * layout.inverse_spacing[c]
            on_face = where(position[c] < first_faces[c], 0, on_face)
            cells.store(out, c, on_face + normal * cells.load(pressure))


def find_loads(
    grid: Grid,
    setup: Setup,
    geometry: Geometry,
    state: FlowState,
    buffers: VelocityBuffers,
    velocity_ghosts: GhostRules,
) -> tuple[np.ndarray, np.ndarray]:
    """Give the force on each solid, and the torque about its centre: a number in 2D, a vector in 3D."""
    slip: GridField = buffers.provisional
    density, count = buffers.explicit_terms, len(setup.obstacles)
    grid.run_on_faces(_find_slip, geometry.solids, state.velocity.packed, slip.packed)
    velocity_ghosts.fill_homogeneous(slip)
    fixed = grid.number(setup.viscosity), tuple(grid.number(not wraps) for wraps in setup.periodic)
    fields = slip.packed, state.pressure.packed, density.packed
    grid.run_on_cells(_find_force_density, geometry.solids, *fixed, *fields)

    indices, owners, forces = geometry.nonzero_cells(density)
    forces *= math.prod(grid.spacing)
    centres, anchors = (points[owners] for points in geometry.pivots())
    # A component's arm along its own axis does not matter, so that of the cell's centre will do.
    arms, size = (indices.T + 0.5) * grid.spacing - anchors, np.array(setup.domain.size)
    arms = (arms - np.rint(arms / size) * size * setup.periodic + (anchors - centres)).T
    planes = [(0, 1)] if grid.ndim == 2 else [(1, 2), (2, 0), (0, 1)]
    moments = [arms[i] * forces[j] - arms[j] * forces[i] for i, j in planes]
    totals = np.array([np.bincount(owners, part, count) for part in (*forces, *moments)], float).T
    return totals[:, : grid.ndim], totals[:, 2] if grid.ndim == 2 else totals[:, 3:]
