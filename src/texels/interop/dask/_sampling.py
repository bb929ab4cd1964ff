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
    axes, channels = tuple(range(rows)), tuple(range(-len(descriptor.channels), 0))
    return dask.array.blockwise(
        PortableTexture.sample,
        axes + channels,
        *(dask.delayed(sent, name=name), None),
        *(placement.device if placement else CPU, None),
        *(points, (*axes, rows)),
        new_axes=dict(zip(channels, descriptor.channels, strict=True)),
        concatenate=True,
        meta=np.empty((0,) * (rows + len(descriptor.channels)), descriptor.result),
    )


frameworks["dask"] = Framework(lambda _: True, _sample)
