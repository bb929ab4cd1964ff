"""`Texture.sample` of a Dask array of points."""

import dask
import dask.array
import numpy as np
from dask.base import tokenize

from texels.runtime import CPU, Native, placement_of
from texels.texture import Framework, PortableTexture, frameworks, recorded_sampling


def _sample(values: Native, points: dask.array.Array, options: str) -> dask.array.Array:
    """The texture is one task of the graph, which a worker keeps while blocks are waiting for it."""
    descriptor = recorded_sampling(values.shape, values.dtype, options).descriptor
    sent, placement = PortableTexture(values, options), placement_of(values)
    rows = len(descriptor.rows_of(points.shape))
    points = points[..., None] if rows == points.ndim else points.rechunk({rows: -1})
    name = f"texture-{tokenize(sent.values, options)}"
    axes = tuple(range(rows))
    return dask.array.blockwise(
        PortableTexture.sample,
        axes + (-1,) * len(descriptor.channels),
        *(dask.delayed(sent, name=name), None),
        *(placement.device if placement else CPU, None),
        *(points, (*axes, rows)),
        new_axes=dict(zip([-1], descriptor.channels, strict=False)),
        concatenate=True,
        meta=np.empty((0,) * (rows + len(descriptor.channels)), descriptor.result),
    )


frameworks["dask"] = Framework(lambda _: True, _sample)
