"""Laying a texture's values out on a device, as a `Sampler`."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from texels.compiler import Static
from texels.runtime import (
    CPU,
    Native,
    Packed,
    Signature,
    address_of,
    array_module,
    first_true,
    flat_at,
    move,
    pack,
    texture_object,
)
from texels.texture._axis import REPEATING, Axis, Uniform
from texels.texture._descriptor import Descriptor
from texels.texture._nodes import Nodes
from texels.texture.sampling._sampler import Sampler
from texels.texture.sampling._texels import WIDEST_TEXEL
from texels.texture.sampling._unit import MARGIN, TextureUnit

# Offsets are 32-bit, and coordinates may be float32, only under these.
MOST_FOR_INT32 = 2**30
LONGEST_FOR_FLOAT32 = 2**22


def as_real(array: Native) -> Native:
    """View a complex array as one with a last axis of two parts."""
    return array[..., None].view(array.real.dtype) if array.dtype.kind == "c" else array


def kernel_axes(d: Descriptor, device: str) -> tuple[Axis, ...]:
    """Give the axes of the stored texels as a kernel's argument."""
    axes = _plain_axes(d, d.stored_grid)
    return tuple(replace(axis, **_geometry(d, k, device)) for k, axis in enumerate(axes))


def _plain_axes(d: Descriptor, shape: Sequence[int]) -> tuple[Axis, ...]:
    index: Any = np.int32 if math.prod(shape) * d.numbers < MOST_FOR_INT32 else np.int64
    strides = [math.prod(shape[k + 1 :]) * d.numbers for k in range(len(shape))]
    axes = zip(shape, strides, d.modes, strict=True)
    return tuple(Axis(index(length), index(stride), mode) for length, stride, mode in axes)


def _geometry(d: Descriptor, k: int, device: str) -> dict[str, Any]:
    axis, fields = d.geometry[k], dict[str, Any](normalised=d.normalised)
    if d.address[k] == "raise":
        fields["bounds"] = tuple(sorted(axis.coordinates(d.shape[k])[[0, -1]].astype(np.float64)))
    if axis.nodes is not None:
        fields["nodes"] = Nodes.on_device(axis.nodes, axis.period, device)
    elif (axis.origin, axis.spacing) != (0, 1):
        exact = np.array([axis.origin, axis.spacing, 1 / axis.spacing])
        with np.errstate(over="ignore"):
            fields["uniform"] = Uniform(*exact.astype(np.float32)), Uniform(*exact)
    return fields


class Storage:
    """The memory of a texture on one device, and the kernel argument that points into it.

    `values` may have leading axes beyond the descriptor's shape, which make it a batch of textures.
    The sampler is then that of the first.
    """

    def __init__(self, descriptor: Descriptor, values: Native, device: str) -> None:
        self.descriptor, self.device = descriptor, device
        self.values = move(values, device)
        self.texels = self._prefiltered(self._distinct())
        self.signature: Signature | None = None
        if descriptor.hardware and not descriptor.is_nearest:
            unit, texture = self._unit()  # CuPy's texture object must outlive its handle.
            template = pack(self._sampler(unit))
            template = template._replace(owner=(template.owner, texture))
        else:
            if device not in descriptor.samplers:
                descriptor.samplers[device] = pack(self._sampler(None))
            template = descriptor.samplers[device]
            self.signature = descriptor, address_of(self.texels), self.texels.nbytes
        words = address_of(self.texels).to_bytes(8, sys.byteorder) + template.words[8:]
        self.sampler = Packed(template.type, words, (self.texels, template.owner))

    def _sampler(self, unit: TextureUnit | None) -> Sampler:
        """Build a sampler whose values have no address yet."""
        d = self.descriptor
        windowed = d.numbers > WIDEST_TEXEL
        needs_float64 = (
            d.fill_parts.dtype == np.float64
            or max(d.stored_grid) > LONGEST_FOR_FLOAT32
            or any(axis.nodes is not None for axis in d.geometry)
        )
        size = math.prod(d.stored_grid) * d.numbers
        values: Any = flat_at(0, size, as_real(self.texels).dtype, None)
        return Sampler(
            values=values,
            axes=kernel_axes(d, self.device),
            filters=tuple(filter.on_device(self.device) for filter in d.filters),
            width=Static(WIDEST_TEXEL // 2 if windowed else d.numbers),
            fill=tuple(d.fill_parts),
            coordinate_type=np.dtype(np.float64 if needs_float64 else np.float32),
            is_half=self.texels.dtype == np.float16,
            has_short_axis=any(n < f.taps for n, f in zip(d.stored_grid, d.filters, strict=True)),
            windowed=windowed,
            alignment=Static(1 if windowed else d.numbers),
            skips_missing=d.skips_missing,
            transform=None,
            has_channel_axis=bool(d.channels),
            shape=d.shape,  # type: ignore[arg-type]
            unit=unit,
        )

    def _distinct(self) -> Native:
        """Give the values without the repeated end of any period."""
        d = self.descriptor
        if d.distinct_grid == d.shape[: d.ndim]:
            return self.values
        kept = self.values[..., *map(slice, d.distinct_grid + d.channels)]
        return array_module(self.device).ascontiguousarray(kept)

    def _prefiltered(self, values: Native) -> Native:
        d, xp = self.descriptor, array_module(self.device)
        if not d.has_prefilter:
            return values
        samples = values.astype(d.filtered, copy=False)
        if (at := first_true(~xp.isfinite(samples))) is not None:
            name = next(filter.name for filter in d.filters if filter.has_prefilter)
            raise ValueError(
                f"values{list(at)} is {samples[at]}, which filter='{name}' would "
                "spread over the whole grid. 'catmull-rom', 'bspline' and 'linear' keep it local."
            )
        texels, first_axis = as_real(samples), values.ndim - len(d.shape)
        for axis, (filter, mode) in enumerate(zip(d.filters, d.modes, strict=True), first_axis):
            texels = filter.prefilter(self.device, texels, axis, mode, d.fill_parts)
        return xp.ascontiguousarray(texels)

    def _unit(self) -> tuple[TextureUnit, Any]:
        """Copy the texels to the texture unit, or to its model, and give CuPy's object too."""
        d, xp = self.descriptor, array_module(self.device)
        values = self._distinct().astype(d.filtered, copy=False)
        values = values.reshape(d.distinct_grid + d.channels)
        along = list(zip(d.filters, d.modes, strict=True))
        margins = [
            MARGIN * (filter.has_prefilter and mode not in REPEATING) for filter, mode in along
        ]
        for axis, (mode, margin) in enumerate(zip(d.modes, margins, strict=True)):
            if margin:
                widths = [(margin * (k == axis),) * 2 for k in range(values.ndim)]
                how = {"constant_values": d.fill} if mode == "border" else {"mode": "edge"}
                values = xp.pad(values, widths, **how)
        shape = values.shape[: d.ndim]
        texels = as_real(self._prefiltered(values)).reshape(*shape, d.numbers)
        handle, texture = 0, None
        if self.device != CPU:
            if d.numbers == 3:
                texels = xp.concatenate([texels, texels[..., :1]], axis=-1)
            texture = texture_object(texels, d.modes, np.resize(d.fill_parts, 4))
            texels, handle = xp.empty(0, np.float32), texture.ptr
        axes = _plain_axes(d, shape)
        unit: Any = np.uint64(handle), texels.reshape(-1), axes, tuple(map(Static, margins))
        return TextureUnit(*unit), texture
