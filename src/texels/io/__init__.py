"""Opening inputs, writing outputs safely, and the file formats that several tools share.

None of it is public except through `texels` itself.
"""

from texels.io._delimiters import detect_delimiter, split_cells
from texels.io._errors import FormatError
from texels.io._figures import check_picture, escape_mathtext, new_figure
from texels.io._inputs import (
    is_plain_file,
    open_input,
    printable,
    read_bytes,
    read_text,
    uncompressed_name,
)
from texels.io._netcdf import NetcdfGroup, NetcdfVariable, append_netcdf, read_netcdf, write_netcdf
from texels.io._npy import is_npy, read_npy, write_npy
from texels.io._outputs import PathLike, atomic_output, check_writable, is_stream, outputs_together
from texels.io._tables import TextTable, escape_formula, read_table, save_table, write_table
from texels.io._units import (
    ANGLE,
    CHARGE,
    DALTON,
    DIMENSIONLESS,
    DURATION,
    ELEMENTARY_CHARGE,
    ENERGY,
    LENGTH,
    MAGNETIC_FIELD,
    MASS,
    SPEED,
    TIME,
    Units,
    find_columns,
    parse_quantity,
    split_unit,
    unit_size,
)

__all__ = [
    "ANGLE",
    "CHARGE",
    "DALTON",
    "DIMENSIONLESS",
    "DURATION",
    "ELEMENTARY_CHARGE",
    "ENERGY",
    "LENGTH",
    "MAGNETIC_FIELD",
    "MASS",
    "SPEED",
    "TIME",
    "FormatError",
    "NetcdfGroup",
    "NetcdfVariable",
    "PathLike",
    "TextTable",
    "Units",
    "append_netcdf",
    "atomic_output",
    "check_picture",
    "check_writable",
    "detect_delimiter",
    "escape_formula",
    "escape_mathtext",
    "find_columns",
    "is_npy",
    "is_plain_file",
    "is_stream",
    "new_figure",
    "open_input",
    "outputs_together",
    "parse_quantity",
    "printable",
    "read_bytes",
    "read_netcdf",
    "read_npy",
    "read_table",
    "read_text",
    "save_table",
    "split_cells",
    "split_unit",
    "uncompressed_name",
    "unit_size",
    "write_netcdf",
    "write_npy",
    "write_table",
]
