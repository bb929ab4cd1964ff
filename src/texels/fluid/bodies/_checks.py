"""Checking the obstacles that a user gives."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from texels.fluid._setup import (
    AXES,
    Body,
    Domain,
    Scalar,
    Setup,
    Spatial,
    checked_held_values,
    evaluate_on_grid,
    insulated_scalars,
)
from texels.fluid.bodies._body import Harmonic, SampledBody, SampledShape
from texels.fluid.bodies._shapes import (
    MIN_INSULATING_THICKNESS,
    has_thin_wall,
    is_mask,
    sample_array,
    sample_function,
    sample_mesh,
    thickened,
)
from texels.runtime import positive, to_host
from texels.texture import per_axis

# Signed distances are held in float32, in which the sum of two this large is still finite.
MAX_DISTANCE = np.float64(1e38)


def obstacle_list(obstacles: Any) -> list[Any]:
    """Give one obstacle, several or `None` as a list, without evaluating any. A path is a `Body`."""
    if obstacles is None:
        return []
    given = obstacles if isinstance(obstacles, list | tuple) else [obstacles]
    return [Body(each) if isinstance(each, str | os.PathLike) else each for each in given]


def checked_obstacles(
    obstacles: list[Any],
    domain: Domain,
    periodic: list[bool],
    scalars: Mapping[str, Scalar],
    device: str,
) -> list[np.ndarray | SampledBody]:
    """Give each plain obstacle as a signed distance at the cell centres, and each body sampled."""
    return [
        _checked_body(f"obstacle {k}", given, domain, periodic, scalars, device)
        if isinstance(given, Body)
        else _checked_plain_obstacle(f"obstacle {k}", given, domain)
        for k, given in enumerate(obstacles)
    ]


def check_placed(setup: Setup, solid: np.ndarray) -> None:
    """Check a flow with bodies against the mask of its solid cells at the start."""
    if solid.all():
        raise ValueError("the obstacles cover every cell centre: set their scale and position")
    if len(setup.bodies) == len(setup.obstacles) and not any(
        b.moves for b in setup.bodies.values()
    ):
        for name, scalar in setup.scalars.items():
            if (
                scalar.source.any()
                and not np.broadcast_to(scalar.source, solid.shape)[~solid].any()
            ):
                message = (
                    f"the source of {name} is inside a Body, where it adds nothing to the fluid"
                )
                warnings.warn(message, stacklevel=3)


def _checked_plain_obstacle(name: str, given: Spatial, domain: Domain) -> np.ndarray:
    """The surface of a mask lies on the faces of its cells."""
    values = evaluate_on_grid(name, given, domain.centres())
    if is_mask(values):
        values = np.where(values, -0.5, 0.5)
    if values.min() >= 0 or values.max() < 0:
        raise ValueError(
            f"{name} covers {'no' if values.min() >= 0 else 'every'} cell centre. It must be "
            "a bool mask that is true inside, or a signed distance that is negative inside."
        )
    for axis in range(domain.ndim):
        rows = np.moveaxis(values, axis, 0)
        if (rows[1:] + rows[:-1] > 0).all() and (rows[[0, -1]] > 0).all():
            raise ValueError(
                f"{name} is thinner than a cell along {AXES[axis]}, so fluid would pass "
                "through it: use a finer grid, or a bool mask"
            )
    return np.asarray(np.clip(values, -MAX_DISTANCE, MAX_DISTANCE), np.float32)


def _checked_body(
    name: str,
    body: Body,
    domain: Domain,
    periodic: list[bool],
    scalars: Mapping[str, Scalar],
    device: str,
) -> SampledBody:
    held = checked_held_values(name, {} if body.scalars is None else body.scalars, scalars)
    if idle := [scalar for scalar in held if not scalars[scalar].diffusivity]:
        message = (
            f"{name} holds {' and '.join(idle)}, but with no diffusivity none reaches the fluid"
        )
        warnings.warn(message, stacklevel=2)
    centre = (
        None if body.centre is None else per_axis(f"the centre of {name}", body.centre, domain.ndim)
    )
    shape = _sampled_shape(name, body, domain, periodic, device)
    position, angle = (
        given if callable(given) else Harmonic(0.0 if given is None else to_host(given).tolist())
        for given in (body.position, body.angle)
    )
    pivot = shape.centroid() if centre is None else np.array(centre)
    sampled = SampledBody(name, shape, pivot, position, angle, held)
    sampled.coordinates(0.0)
    _check_thickness(sampled, domain)
    if sampled.moves and shape is not body.shape:
        kept_out = insulated_scalars(sampled, scalars)
        if kept_out and has_thin_wall(shape, domain):
            warnings.warn(
                f"{name} moves, and is in part under {MIN_INSULATING_THICKNESS:g} cells thick, so "
                f"{' and '.join(kept_out)} can leak through it: use a finer grid, or a thicker shape",
                stacklevel=2,
            )
        return replace(sampled, shape=thickened(shape, domain))
    return sampled


def _sampled_shape(
    name: str, body: Body, domain: Domain, periodic: list[bool], device: str
) -> SampledShape:
    is_placed = body.position is not None or body.angle is not None
    is_confined = [not (is_placed or wraps) for wraps in periodic]
    if isinstance(body.shape, str | os.PathLike):
        scale = positive(f"the scale of {name}", body.scale)
        return sample_mesh(body.shape, scale, domain, is_confined, device)
    if body.scale != 1:
        raise ValueError(f"{name} has a scale, but only a mesh can be scaled")
    if isinstance(body.shape, SampledShape):
        return body.shape
    if callable(body.shape):
        return sample_function(name, body.shape, domain, is_confined)
    return sample_array(name, body.shape, domain, periodic)


def _check_thickness(body: SampledBody, domain: Domain) -> None:
    distance, _, spacing = body.shape
    for axis, h in enumerate(domain.spacing):
        # The samples are half a cell or a whole cell apart.
        inside = np.moveaxis(distance < 0, axis, 0)
        if spacing[axis] < 0.75 * h and not (inside[1:] & inside[:-1]).any():
            raise ValueError(
                f"{body.name} is thinner than a cell along {AXES[axis]}, so fluid would pass "
                "through it: use a finer grid, or a thicker shape"
            )
