"""Opening inputs, writing outputs safely, and the file formats that several tools share.

None of it is public except through `texels` itself.
"""

from texels.io._errors import FormatError
from texels.io._figures import check_picture, escape_mathtext, new_figure
from texels.io._files import PathLike, atomic_output, check_writable
from texels.io._npy import is_npy, read_npy, write_npy
from texels.io._tables import (
    TextTable,
    escape_formula,
    read_table,
    read_text,
    save_table,
    write_table,
)

__all__ = [
    "FormatError",
    "PathLike",
    "TextTable",
    "atomic_output",
    "check_picture",
    "check_writable",
    "escape_formula",
    "escape_mathtext",
    "is_npy",
    "new_figure",
    "read_npy",
    "read_table",
    "read_text",
    "save_table",
    "write_npy",
    "write_table",
]
