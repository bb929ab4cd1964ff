"""Packing and unpacking bits."""

# Those that are not in `__all__` are for the other packages, and not promised to users.
from texels.bits._columns import field_reader as field_reader
from texels.bits._columns import read_fields as read_fields
from texels.bits._columns import read_runs as read_runs
from texels.bits._fields import Field
from texels.bits._fields import bits_of as bits_of
from texels.bits._fields import meaning as meaning
from texels.bits._labels import cut_labels as cut_labels
from texels.bits._labels import join_labels as join_labels
from texels.bits._layout import Layout
from texels.bits._packed import bytes_of as bytes_of
from texels.bits._packed import pack, unpack
from texels.bits._ragged import Ragged
from texels.bits._ragged import element_starts as element_starts
from texels.bits._ragged import offsets_of as offsets_of
from texels.bits._ragged import owners as owners
from texels.bits._values import over_nine as over_nine
from texels.bits._writing import field_bits as field_bits
from texels.bits._writing import write_fields as write_fields
from texels.bits._writing import write_runs as write_runs

__all__ = ["Field", "Layout", "Ragged", "pack", "unpack"]
