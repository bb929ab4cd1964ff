"""Kernels for the terms of the momentum equation but pressure's, on the staggered grid."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from texels.compiler import (
    Array,
    LaneGroup,
    Span,
    Value,
    Vector,
    clip,
    cross,
    floor,
    maximum,
    norm,
    where,
)
from texels.fluid._grid import GHOSTS, Cells, Mesh
from texels.runtime import compiled


def laplacian(cells: Cells, fields: Array, index: Any) -> Value:
    mesh, centre = cells.mesh, cells.get(fields, index)
    terms = [
        ((cells.get(fields, index, s) - centre) + (cells.get(fields, index, -s) - centre)) * (d * d)
        for s, d in zip(mesh.strides, mesh.density, strict=True)
    ]
    return sum(terms[1:], terms[0])


def convection(cells: Cells, u: Array, c: int) -> Value:
    """The divergence of u u_c, by central differences. It conserves momentum and energy."""
    strides = cells.mesh.strides

    def flux(k: int, at: Any) -> Value:
        carried = cells.get(u, c, at) + cells.get(u, c, at - strides[k])
        return carried * (cells.get(u, k, at) + cells.get(u, k, at - strides[c]))

    terms = [
        (flux(k, strides[k]) - flux(k, 0)) * (0.25 * d) for k, d in enumerate(cells.mesh.density)
    ]
    return sum(terms[1:], terms[0])


class Stage(NamedTuple):
    """Weights, with the time step in them, of one Runge-Kutta stage."""

    now: Value  # of this stage's explicit terms
    before: Value  # of the last stage's
    length: Value
    explicit_viscosity: Value
    implicit_viscosity: Value
    kept: Value  # 1 to write the new velocity, or 0 to write only its change


@compiled()
def accelerate(
    span: Span,
    mesh: Mesh,
    stage: Stage,
    u: Array,
    pressure: Array,
    push: Array | None,
    drag: Array | None,
    memory: Array | None,
    out: Array,
) -> None:
    """One stage. Convection is included if there is a `memory` for the explicit terms."""
    viscosity = stage.explicit_viscosity + stage.implicit_viscosity
    for cells in mesh.cells(span):
        speeds, terms = [], []
        for c, (stride, density) in enumerate(zip(mesh.strides, mesh.density, strict=True)):
            here, diffusion = cells.get(u, c), laplacian(cells, u, c)
            explicit = stage.explicit_viscosity * diffusion
            if push is not None:
                explicit += 0.5 * (cells.get(push, c) + cells.get(push, c, -stride))
            slope = (cells.get(pressure) - cells.get(pressure, 0, -stride)) * density
            change = stage.length * (stage.implicit_viscosity * diffusion - slope)
            if memory is not None:
                explicit -= convection(cells, u, c)
                change += where(stage.before == 0, 0, stage.before * cells.get(memory, c))
            change += stage.now * explicit
            if drag is not None:  # it can be stiff, so it is implicit
                rate = stage.length * viscosity * cells.get(drag, c)
                change = where(cells.get(drag, c) < 0, -here, (change - rate * here) / (1 + rate))
            speeds.append(stage.kept * here + change)
            terms.append(explicit)
        for c in mesh.axes:  # after every load, since a GPU will not move a load past a store
            cells.put(out, c, speeds[c])
            if memory is not None:
                cells.put(memory, c, terms[c])


@compiled()
def diffuse(span: Span, mesh: Mesh, fields: Array, amount: Value, kept: Value, out: Array) -> None:
    """out = kept * field + amount * its Laplacian, for one field."""
    for cells in mesh.cells(span):
        cells.put(out, 0, kept * cells.get(fields) + amount * laplacian(cells, fields, 0))


class Sweep(NamedTuple):
    """A step of Chebyshev's iteration for (1 - amount ∇² / D) x = wanted. D is 1 + friction × drag."""

    amount: Value
    friction: Value
    pace: Value
    momentum: Value


@compiled()
def relax(
    span: Span,
    mesh: Mesh,
    sweep: Sweep,
    count: int,
    wanted: Array,
    drag: Array | None,
    latest: Array,
    older: Array,
) -> None:
    """The next guess replaces the older."""
    for cells in mesh.cells(span):
        for c in range(count):
            x, spread = cells.get(latest, c), sweep.amount * laplacian(cells, latest, c)
            if drag is not None:
                spread = where(
                    cells.get(drag, c) < 0, 0, spread / (1 + sweep.friction * cells.get(drag, c))
                )
            better = x + sweep.pace * (cells.get(wanted, c) - x + spread)
            cells.put(older, c, better + sweep.momentum * (better - cells.get(older, c)))


@compiled(grain=16384)
def add_scaled(span: Span, source: Array, factor: Value, target: Array) -> None:
    for group in span.groups(8):
        group.store(target, group.load(target) + factor * group.load(source))


def _curl(cells: Cells, u: Array) -> Vector:
    """At the cell centres. In 2D it has only a z component."""
    mesh = cells.mesh

    def slope(c: int, k: int) -> Any:
        if max(c, k) not in mesh.axes:
            return 0
        ahead, behind = (
            cells.get(u, c, s) + cells.get(u, c, s + mesh.strides[c])
            for s in (mesh.strides[k], -mesh.strides[k])
        )
        return (ahead - behind) * (0.25 * mesh.density[k])

    return Vector(
        tuple(slope((k + 2) % 3, (k + 1) % 3) - slope((k + 1) % 3, (k + 2) % 3) for k in range(3))
    )


@compiled()
def swirl(span: Span, mesh: Mesh, u: Array, out: Array) -> None:
    """The size of the vorticity."""
    for cells in mesh.cells(span):
        cells.put(out, 0, norm(_curl(cells, u)))


@compiled()
def confine(span: Span, mesh: Mesh, u: Array, size: Array, strength: Value, push: Array) -> None:
    """Add strength × (n × vorticity), where n is the direction in which its `size` grows."""
    for cells in mesh.cells(span):
        pairs = zip(mesh.strides, mesh.density, strict=True)
        rise = [(cells.get(size, 0, s) - cells.get(size, 0, -s)) * d for s, d in pairs]
        uphill = Vector((*rise, 0)[:3])
        force = cross(uphill / maximum(norm(uphill), 1e-18), _curl(cells, u)) * strength
        for c in mesh.axes:
            cells.put(push, c, cells.get(push, c) + force[c])


class Limits(NamedTuple):
    """Where a field's nodes can come from along an axis. `turns` is 1 / period, or 0."""

    low: Value
    high: Value
    turns: Value


@dataclass(frozen=True)
class StaggeredPaths:
    """Straight paths back from one field's nodes. Each speed is the mean of four faces."""

    mesh: Mesh
    velocity: Array
    faces: tuple[tuple[Value, ...], ...]  # for each component, the steps to those faces
    step: tuple[Value, ...]  # dt / spacing
    limits: tuple[Limits, ...]

    def nodes(self, span: Span) -> Span:
        return self.mesh.padded(span)

    def departure(self, group: LaneGroup) -> tuple[Value, ...]:
        cells, point = Cells(self.mesh, group, group), []
        for k, i in enumerate(group.position(self.step[0].dtype)):
            a, b, c, d = (cells.get(self.velocity, k, step) for step in self.faces[k])
            x = (i + GHOSTS) - 0.25 * self.step[k] * ((a + b) + (c + d))
            low, high, turns = self.limits[k]
            point.append(clip(x - (high - low) * floor((x - low) * turns), low, high))
        return tuple(point)
