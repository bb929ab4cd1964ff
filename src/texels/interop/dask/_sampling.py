"""`Texture.sample` of a Dask array of points."""

import dask
import dask.array
import numpy as np
from dask.base import tokenize

from texels.texture import Framework, PortableTexture, Texture, frameworks


def _sample(texture: Texture, points: dask.array.Array, options: str) -> dask.array.Array:
    """The texture is one task of the graph, which a worker keeps while blocks are waiting for it."""
    descriptor, sent = texture._descriptor, PortableTexture(texture)
    rows = len(descriptor.rows_of(points.shape))
    points = points[..., None] if rows == points.ndim else points.rechunk({rows: -1})
    name = f"texture-{tokenize(sent.values, options)}"
    axes = tuple(range(rows))
    return dask.array.blockwise(
        PortableTexture.sample,
        axes + (-1,) * len(descriptor.channels),
        *(dask.delayed(sent, name=name), None),
        *(texture.device, None),
        *(points, (*axes, rows)),
        new_axes=dict(zip([-1], descriptor.channels, strict=False)),
        concatenate=True,
        meta=np.empty((0,) * (rows + len(descriptor.channels)), descriptor.result),
    )


frameworks["dask"] = Framework(lambda _: True, _sample)
