"""Reading the raw values of a parameter whose location in each packet is known."""

from typing import Any, NamedTuple

import numpy as np

from texels.bits import Ragged, read_fields, read_runs
from texels.runtime import Native
from texels.telemetry.decoding._columns import decode_strings, map_values
from texels.telemetry.decoding._selection import Selection
from texels.telemetry.definitions._model import BYTE, Parameter


class Location(NamedTuple):
    """A parameter at bit `base + offset` of the data. A `base` of `None` is each packet's start.

    If the parameter's size varies, `counts` is its elements, or its bits if it has a `size`.
    """

    parameter: Parameter
    base: Native | None
    offset: int
    counts: Native | None

    def bases(self, packets: Selection) -> Native:
        return packets.starts if self.base is None else self.base

    def end_offset(self) -> Any:
        """Return the bits from the base to the parameter's end: a number, or one for each row."""
        element_bits = self.parameter.field.total_bits
        if self.counts is None:
            return self.offset + element_bits
        return self.counts * (element_bits if self.parameter.size is None else 1)


def read_raw(data: Native, packets: Selection, location: Location) -> Any:
    """Return the column of raw values at a location, which must lie within the packets."""
    parameter, starts, device = location.parameter, location.bases(packets), packets.all.device
    if location.counts is None:
        field = parameter.field_at(location.offset)
        column = read_fields(device, data, starts, [field], parameter.bit_order)[0]
    elif parameter.size is not None:
        column = _read_bit_strings(data, packets, starts, location.counts)
    else:
        column = Ragged(
            *read_runs(device, data, starts, location.counts, parameter.field, parameter.bit_order)
        )
    return finish_raw(parameter, column)


def finish_raw(parameter: Parameter, column: Any) -> Any:
    """Turn what a parameter's `Field` reads into raw values, by decoding text or a rare encoding."""
    if parameter.text:
        return decode_strings(parameter.text, column)
    return map_values(parameter.codec.decode, column) if parameter.codec else column


def _read_bit_strings(data: Native, packets: Selection, starts: Native, bits: Native) -> Ragged:
    """Read strings of any number of bits as bytes, padded with zero bits at the front."""
    xp, device, padding = packets.all.xp, packets.all.device, -bits % 8
    if not padding.any():
        return Ragged(*read_runs(device, data, starts, bits >> 3, BYTE))
    if (starts < padding).any():  # the padding would be read from before the data
        data, starts = xp.concatenate([xp.zeros(1, np.uint8), data]), starts + 8
    offsets, values = read_runs(device, data, starts - padding, (bits + 7) >> 3, BYTE)
    values[offsets[:-1][bits > 0]] &= (255 >> padding[bits > 0]).astype(np.uint8)
    return Ragged(offsets, values)
