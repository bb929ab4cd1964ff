"""`Geometry`: the solids of one flow on its device, kept where their motion puts them."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from texels.compiler import Array, Span, where
from texels.fluid._grid import GRAIN, DeviceNumbers, Grid, GridField, GridLayout, packed_or_none
from texels.fluid._setup import Setup
from texels.fluid.bodies._body import REACH, Pose, SampledBody
from texels.fluid.bodies._obstacles import face_drag, nearest_obstacle, solid_cells
from texels.fluid.bodies._placement import (
    ANCHOR,
    TO_SAMPLES,
    WINDOW_HIGH,
    WINDOW_LOW,
    PlacedBodies,
    cut_cells,
    place_bodies,
)
from texels.fluid.bodies._solids import Solids
from texels.fluid.operators._ghosts import GhostRules
from texels.fluid.operators._stencils import add_scaled
from texels.runtime import Native, Packed, compiled, move, pack, to_host


@compiled()
def _extend_pressure(
    span: Span, layout: GridLayout, solids: Solids, pressure: Array, out: Array
) -> None:
    """Give each cell with no open face the mean pressure of its neighbours that have some fluid."""
    assert solids.volume is not None
    offsets = [sign * stride for stride in layout.strides for sign in (-1, 1)]
    for cells in layout.cells(span):
        weights = [cells.load(solids.volume, 0, offset) for offset in offsets]
        total: Any = sum(weights)
        weighted: Any = sum(
            w * cells.load(pressure, 0, at) for w, at in zip(weights, offsets, strict=True)
        )
        mean = where(total > 0, weighted / total, 0)
        cells.store(out, 0, where(solids.diagonal(cells) > 0, cells.load(pressure), mean))


class Geometry:
    """The fields of `Solids`, which is packed in `solids`, and the means to update them."""

    def __init__(self, grid: Grid, setup: Setup) -> None:
        self._grid, self._setup, self._bodies = grid, setup, setup.bodies
        self.moves = any(body.moves for body in self._bodies.values())
        self.poses: Sequence[Pose] = []
        self._cell_ghosts = GhostRules.zero_gradient(grid, setup, 1)
        self.drag = GridField(grid, grid.ndim)
        self._obstacle_drag = self.outside_obstacles = None
        if setup.plain_obstacles:
            self._obstacle_drag = GridField(grid, grid.ndim) if self._bodies else self.drag
            for c in range(grid.ndim):
                self._obstacle_drag.padded[c] = move(face_drag(setup, c), grid.device)
            self.outside_obstacles = GridField(grid, 1)
            self.outside_obstacles.interior[0] = move(~solid_cells(setup), grid.device)
            self._cell_ghosts.fill(self.outside_obstacles)
        self.aperture = self.volume = None
        if self._bodies:
            self.aperture, self.volume = GridField(grid, grid.ndim), GridField(grid, 1)
            self._distance, self._nearest = (GridField(grid, grid.ndim + 1) for _ in range(2))
            self._upload_bodies()
        # A step's scalars need the volume that each cell had at its start.
        self.old_volume = GridField(grid, 1) if self.moves and setup.scalars else None
        self._spare = GridField(grid, 1) if self.moves else None
        velocity = self._nearest if self.moves else None
        fields = self.drag, self.outside_obstacles, self.aperture, self.volume, velocity
        make: Any = Solids
        self.solids: Packed = pack(make(*map(packed_or_none, fields)))

    def _upload_bodies(self) -> None:
        grid, ndim, shapes = self._grid, self._grid.ndim, [b.shape for b in self._bodies.values()]
        self._reach = grid.number(np.float32(REACH * max(grid.spacing)))
        self._host_poses = np.zeros((len(shapes), TO_SAMPLES + 2 * ndim + 1, ndim + 1))
        for rows, number, (distance, *_) in zip(
            self._host_poses, self._bodies, shapes, strict=True
        ):
            for k, n in enumerate(distance.shape):
                is_open = [distance.take(end, k).min() < 0 for end in (0, -1)]
                rows[WINDOW_LOW, k] = -math.inf if is_open[0] else 0
                rows[WINDOW_HIGH, k] = math.inf if is_open[1] else n - 1
            rows[-1, -1] = number
        self._poses = DeviceNumbers(grid.device, self._host_poses.shape, grid.dtype)
        starts = np.cumsum([0, *(shape.distance.size for shape in shapes)])
        grids = np.array([[starts[k], *shape.distance.shape] for k, shape in enumerate(shapes)])
        samples = np.concatenate([shape.distance.ravel() for shape in shapes])
        periods = (n * wraps for n, wraps in zip(grid.shape, self._setup.periodic, strict=True))
        make: Any = PlacedBodies
        self._placed = pack(
            make(
                self._poses.packed,
                move(grids, grid.device, np.int64),
                move(samples, grid.device, grid.dtype),
                self._reach,
                tuple(map(grid.number, periods)),
            )
        )

    def poses_at(self, t: float, interval: float) -> list[Pose]:
        """Give each body's pose. Its rates are differences over `interval`."""
        return [body.pose(t, interval) for body in self._bodies.values()]

    def set_poses(self, poses: Sequence[Pose]) -> None:
        """Send the bodies' poses to the device, for the next `update`."""
        grid, ndim, h = self._grid, self._grid.ndim, np.array(self._grid.spacing)
        for rows, body, pose in zip(self._host_poses, self._bodies.values(), poses, strict=True):
            shape, arm = body.shape, _anchor_arm(body, pose)
            anchor = (pose.centre + arm) / h
            rows[ANCHOR, :ndim] = np.where(self._setup.periodic, anchor % grid.shape, anchor)
            to_samples, velocity = rows[TO_SAMPLES:][:ndim], rows[TO_SAMPLES + ndim : -1]
            to_samples[:, :ndim] = pose.rotation.T * h / shape.spacing[:, None]
            to_samples[:, ndim] = (shape.middle - shape.origin) / shape.spacing
            velocity[:, :ndim], velocity[:, ndim] = pose.spin * h, pose.velocity + pose.spin @ arm
        self._poses.write(self._host_poses)
        self.poses = poses

    def update(self) -> None:
        """Launch the kernels that put the bodies in the poses that were set last."""
        assert self.aperture is not None and self.volume is not None
        grid, distance, nearest = self._grid, self._distance.packed, self._nearest.packed
        place_bodies.run(
            grid.device,
            grid.padded_shape,
            grid.layout,
            self._placed,
            distance,
            nearest,
            grain=GRAIN,
        )
        results = self.aperture.packed, self.drag.packed, self.volume.packed
        all_faces, plain = tuple(n + 1 for n in grid.shape), packed_or_none(self._obstacle_drag)
        fields = self._reach, distance, plain, nearest
        cut_cells.run(grid.device, all_faces, grid.layout, *fields, *results, grain=GRAIN)
        self._cell_ghosts.fill(self.volume)

    def check_fixed_bodies_are_in_the_box(self) -> None:
        """Refuse a body that can never meet the fluid."""
        size = np.array(self._setup.domain.size)
        for body, pose in zip(self._bodies.values(), self.poses, strict=True):
            if not body.moves:
                distance, origin, spacing = body.shape
                arms = origin + np.argwhere(distance < 0) * spacing - body.centre
                points = pose.centre + arms @ pose.rotation.T
                if not ((points >= 0) & (points <= size) | self._setup.periodic).all(1).any():
                    raise ValueError(f"{body.name} lies outside the box, and does not move")

    def keep_volume(self) -> None:
        """Note each cell's volume, before the bodies move."""
        if self.old_volume is not None and self.volume is not None:
            add_scaled(self._grid, self.volume, 0.0, self.volume, self.old_volume)

    def extend_pressure(self, pressure: GridField, ghosts: GhostRules) -> None:
        """Continue the pressure into the bodies, so that a cell that they leave starts with a fair one."""
        assert self._spare is not None
        self._grid.run_on_cells(_extend_pressure, self.solids, pressure.packed, self._spare.packed)
        add_scaled(self._grid, self._spare, 0.0, self._spare, pressure)
        ghosts.fill(pressure)

    def packed_centre_fields(self) -> tuple[Packed, Packed]:
        """Give the distance to the nearest body, and its number, at the cell centres."""
        return self._distance.packed_components[-1], self._nearest.packed_components[-1]

    def nearest_body(self) -> Native:
        """Give the number of the body that is nearest to each cell, as a float, or 0 if none is near."""
        return self._nearest.interior[-1]

    def solid_cells(self) -> np.ndarray:
        """Make a mask, on the host, of the cells whose centres are inside a solid."""
        solid = solid_cells(self._setup)
        return solid | to_host(self._distance.interior[-1] < 0) if self._bodies else solid

    def nonzero_cells(self, field: GridField) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """List the cells in which a field is not zero: their indices, nearest solids and components."""
        grid = self._grid
        cells = grid.xp.nonzero((field.interior != 0).any(axis=0))
        indices = to_host(grid.xp.stack(cells))
        values = to_host(field.interior[(slice(None), *cells)]).astype(float)
        if len(self._setup.obstacles) == 1:
            return indices, np.zeros(indices.shape[1], int), values
        owners, gaps = (each[tuple(indices)] for each in self._nearest_obstacle)
        if self._bodies:
            is_body = to_host(self._distance.interior[-1][cells]) < gaps * max(grid.spacing)
            owners = np.where(is_body, to_host(self.nearest_body()[cells]), owners)
        return indices, owners.astype(int), values

    @cached_property
    def _nearest_obstacle(self) -> tuple[np.ndarray, np.ndarray]:
        return nearest_obstacle(self._setup)

    def pivots(self) -> tuple[np.ndarray, np.ndarray]:
        """Give each solid's centre, and a point about which it lies within half of any period."""
        centres, anchors = np.array([self._centroids] * 2)
        for (k, body), pose in zip(self._bodies.items(), self.poses, strict=True):
            centres[k], anchors[k] = pose.centre, pose.centre + _anchor_arm(body, pose)
        return centres, anchors

    @cached_property
    def _centroids(self) -> np.ndarray:
        centroids = np.zeros((len(self._setup.obstacles), self._grid.ndim))
        for k, distance in self._setup.plain_obstacles.items():
            centroids[k] = (np.argwhere(distance < 0).mean(0) + 0.5) * self._grid.spacing
        return centroids


def _anchor_arm(body: SampledBody, pose: Pose) -> np.ndarray:
    """Give the arm from a body's centre to the middle of its samples."""
    return np.asarray(pose.rotation @ (body.shape.middle - body.centre))
