"""Opening inputs, writing outputs safely, and the file formats that several tools share.

None of it is public except through `texels` itself.
"""

from texels.io._errors import FormatError
from texels.io._figures import check_picture, drawing, plain
from texels.io._files import PathLike, check_writable, replacing
from texels.io._npy import is_npy, read_npy, write_npy
from texels.io._tables import Table, as_text, read_table, read_text, save_table, write_table

__all__ = [
    "FormatError",
    "PathLike",
    "Table",
    "as_text",
    "check_picture",
    "check_writable",
    "drawing",
    "is_npy",
    "plain",
    "read_npy",
    "read_table",
    "read_text",
    "replacing",
    "save_table",
    "write_npy",
    "write_table",
]
