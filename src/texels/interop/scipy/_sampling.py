"""SciPy's orders, modes and output types, in terms of a texture."""

from typing import Any

import numpy as np

from texels.interop.scipy._kernel import Coordinates, sample_as_scipy
from texels.runtime import AnyArray, Call, copy_into, flat, one_of
from texels.texture import Storage, descriptor_for

_MODES = {
    "constant": "reflect",  # It shapes the spline inside. Outside is `cval`, with no blending.
    "grid-constant": "border",
    "nearest": "clamp",
    "reflect": "mirror",
    "grid-mirror": "mirror",
    "mirror": "reflect",
    "grid-wrap": "wrap",
}


def output_array(output: Any) -> AnyArray | None:
    """Give SciPy's `output` if it is an array, and not a type."""
    return output if hasattr(output, "shape") and not isinstance(output, type | np.dtype) else None


class Interpolation:
    """An input and SciPy's options for it, checked and on the device of a call."""

    def __init__(
        self,
        call: Call,
        input: AnyArray,
        output: Any,
        order: int,
        mode: str,
        cval: complex,
        prefilter: bool,
    ) -> None:
        if order not in (0, 1, 3):
            raise ValueError(f"order={order} is not supported: it must be 0, 1 or 3")
        if mode == "wrap":
            raise ValueError(
                "mode='wrap', which overlaps the end samples, is not supported: use 'grid-wrap'"
            )
        address = _MODES[one_of("mode", mode, _MODES)]
        filter = {0: "nearest", 1: "linear", 3: "cubic" if prefilter else "bspline"}[order]
        values, self._call, self._out = call.view(input, "input"), call, output_array(output)
        self.ndim, self.shape = values.ndim, values.shape
        wanted = output if self._out is None else call.view(output, "output").dtype
        self._dtype = dtype = np.dtype(values.dtype if output is None else wanted).newbyteorder("=")
        if dtype.kind != "c" and (values.dtype.kind == "c" or np.iscomplexobj(cval)):
            raise TypeError(f"a complex input or cval needs a complex output, not {dtype}")
        # An integer is rounded from a double, as in SciPy. The nearest one is copied whole.
        is_copied = order == 0 and address != "border" and values.dtype == dtype
        is_double = dtype.kind in "biu" or dtype.itemsize > (8 if dtype.kind == "c" else 4)
        needs_floats = dtype.kind == "c" or (order == 0 and not is_copied)
        least = np.result_type(
            np.float64 if is_double else np.float32, 1j if dtype.kind == "c" else 1
        )
        values = call.read(values, np.result_type(values.dtype, least) if needs_floats else None)
        options = None, filter, address, cval if address == "border" else 0
        descriptor = descriptor_for(values.shape, values.dtype, *options, least_type=least.name)
        self._sampler = Storage(descriptor, values, call.device).sampler
        parts = np.array([cval], np.result_type(least, np.float64)).view(np.float64)
        self._cval = tuple(parts) if mode == "constant" else None

    def run(
        self, coordinates: Coordinates, size: int | tuple[int, ...], shape: tuple[int, ...]
    ) -> AnyArray:
        """Give the result of this shape, from a launch over `size`."""
        call = self._call
        result = call.output(shape, self._dtype, self._out)
        found = call.scratch(shape, np.float32) if self._dtype == np.float16 else result
        sample_as_scipy.run(call.device, size, self._sampler, coordinates, self._cval, flat(found))
        if found is not result:
            copy_into(result, found)
        return call.result(result, may_round=True)
