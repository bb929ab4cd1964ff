"""`Texture.sample` of a Dask array of points."""

from typing import Any

import dask
import dask.array
import numpy as np
from dask.base import tokenize

from texels.runtime import to_host
from texels.texture import Texture
from texels.texture._frameworks import Framework, frameworks


def _sample_block(points: Any, texture: Texture) -> Any:
    return texture.sample(points)


def _sample(texture: Texture, points: dask.array.Array) -> dask.array.Array:
    """The texture is one task of the graph, so each worker is sent it once."""
    recipe = texture._recipe
    rows = len(recipe.rows_of(points.shape))
    points = points[..., None] if rows == points.ndim else points.rechunk({rows: -1})
    name = f"texture-{tokenize(to_host(texture._values), texture._spelling, texture.device)}"
    axes = tuple(range(rows))
    return dask.array.blockwise(
        _sample_block,
        axes + (-1,) * len(recipe.channels),
        points,
        (*axes, rows),
        dask.delayed(texture, name=name),
        None,
        new_axes=dict(zip([-1], recipe.channels, strict=False)),
        concatenate=True,
        meta=np.empty((0,) * (rows + len(recipe.channels)), recipe.result),
    )


frameworks["dask"] = Framework(lambda _: True, _sample)
