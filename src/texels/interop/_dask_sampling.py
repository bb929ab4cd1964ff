"""`Texture.sample` of a Dask array of points."""

import dask
import dask.array
import numpy as np
from dask.base import tokenize

from texels.interop._travelling import Travelling
from texels.texture import Texture
from texels.texture._frameworks import Framework, frameworks


def _sample(texture: Texture, points: dask.array.Array) -> dask.array.Array:
    """The texture is one task of the graph, which a worker keeps while blocks are waiting for it."""
    recipe, sent = texture._recipe, Travelling(texture)
    rows = len(recipe.rows_of(points.shape))
    points = points[..., None] if rows == points.ndim else points.rechunk({rows: -1})
    name = f"texture-{tokenize(sent.values, texture._spelling)}"
    axes = tuple(range(rows))
    return dask.array.blockwise(
        Travelling.sample,
        axes + (-1,) * len(recipe.channels),
        *(dask.delayed(sent, name=name), None),
        *(texture.device, None),
        *(points, (*axes, rows)),
        new_axes=dict(zip([-1], recipe.channels, strict=False)),
        concatenate=True,
        meta=np.empty((0,) * (rows + len(recipe.channels)), recipe.result),
    )


frameworks["dask"] = Framework(lambda _: True, _sample)
