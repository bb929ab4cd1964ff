"""SciPy's `map_coordinates`, on textures."""

from typing import Any

from texels.interop.scipy._kernel import Columns
from texels.interop.scipy._sampling import Interpolation, output_array
from texels.runtime import AnyArray, Call, as_number, eager, flat, planned
from texels.texture import points_on_device


@eager
def map_coordinates(
    input: AnyArray,
    coordinates: AnyArray,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: float = 0.0,
    prefilter: bool = True,
) -> AnyArray:
    """`scipy.ndimage.map_coordinates`, for orders 0, 1 and 3 and up to eight axes, on any device.

    The first axis of `coordinates` holds the components. To sample one array often, keep a `Texture`.

    >>> import texels as tx
    >>> tx.map_coordinates([[0.0, 1.0], [2.0, 3.0]], [[0.5, 2.0], [0.5, 1.0]], order=1)
    array([1.5, 0. ])
    """
    options = order, mode, as_number("cval", cval), prefilter
    return _map_coordinates(input, coordinates, output, *options)


@planned
def _map_coordinates(
    input: AnyArray, coordinates: AnyArray, output: Any, *options: Any
) -> AnyArray:
    with Call(input, coordinates, output_array(output)) as call:
        interpolation = Interpolation(call, input, output, *options)
        columns = call.view(coordinates, "coordinates")
        if columns.shape[:1] != (interpolation.ndim,):
            raise ValueError(
                f"coordinates have shape {columns.shape}, but need a first axis of {interpolation.ndim}"
            )
        points: Any = flat(points_on_device(call, columns))
        count = columns.size // interpolation.ndim
        return interpolation.run(Columns(points, count), count, columns.shape[1:])
