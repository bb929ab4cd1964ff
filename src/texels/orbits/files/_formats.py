"""Recognising the files of plasma physics by their contents, and reading netCDF of either kind."""

import io
import os
import re
from enum import Enum
from typing import NamedTuple

import numpy as np

from texels.io import FormatError, PathLike, read_bytes

Variables = dict[str, np.ndarray]
_HDF5 = b"\x89HDF"


class _Description(NamedTuple):
    name: str
    advice: str


class Format(Enum):
    """A kind of file, with what a user can do with it."""

    VMEC = _Description("a VMEC wout file", "Field3D.load reads it")
    MGRID = _Description("an mgrid file", "Field3D.load reads it")
    COILS = _Description("a MAKEGRID coils file", "Field3D.load reads it")
    OMAS = _Description("JSON", "Equilibrium.load and Plasma.load read that of OMAS")
    GACODE = _Description("a GACODE file of profiles", "Plasma.load reads it")
    GEQDSK = _Description("a G-EQDSK file", "Equilibrium.load reads it")
    RESULT = _Description("a result saved by texels", "Result.load reads it")
    VMEC_INPUT = _Description("an input file of VMEC", "Run VMEC, and load its wout file")
    VMEC_TEXT = _Description("a VMEC wout file in text", "Only the netCDF form is read")
    BOOZER = _Description("a BOOZ_XFORM file", "Load the wout file from which it was made")
    P_FILE = _Description("an Osborne p-file", "texels does not read it: convert it to a table")
    MATLAB = _Description("a MATLAB file", "texels does not read it: pass its arrays")
    NUMPY = _Description("a NumPy or zip file", "texels does not read it: pass its arrays")
    HDF5 = _Description(
        "an HDF5 file, as of ASCOT5, DESC or IMAS, or a damaged one",
        "texels does not read it: export G-EQDSK, OMAS JSON or a VMEC wout file",
    )
    NETCDF = _Description(
        "a netCDF file that is damaged, or is of another code such as TRANSP",
        "Only whole files of VMEC and MAKEGRID are read",
    )


_MARKER_VARIABLES = {
    "bmnc_b": Format.BOOZER,
    "rmnc": Format.VMEC,
    "br_001": Format.MGRID,
    "orbit_class": Format.RESULT,
}
_PATTERNS = {
    Format.MATLAB: rb"\AMATLAB \d",
    Format.NUMPY: rb"\A(\x93NUMPY|PK\x03\x04)",
    Format.OMAS: rb'\A\s*\{\s*["}]',
    Format.COILS: rb"^\s*periods\s+\d+",
    Format.VMEC_INPUT: rb"^\s*&indata",
    Format.VMEC_TEXT: rb"\A\s*VMEC VERSION",
    Format.GACODE: rb"^#\s*(nexp\s*$|rho\s*\|\s*-\s*$)",
    Format.P_FILE: rb"\A\s*\d+\s+psinorm\s",
    Format.GEQDSK: rb"\A.*\s\d+\s+\d+\s*\n( ?[ -]?\d?\.\d+e[+-]\d\d){5}\s*$",
}


def identify(contents: bytes) -> Format | None:
    """Say what kind of file this is, if it is of a kind that is known."""
    if contents.startswith((b"CDF\x01", b"CDF\x02", b"CDF\x05", _HDF5)):
        unknown = Format.HDF5 if contents.startswith(_HDF5) else Format.NETCDF
        try:
            names = read_variables(contents, names_only=True)
        except ValueError:
            return unknown
        return next((kind for name, kind in _MARKER_VARIABLES.items() if name in names), unknown)
    head = contents[: 1 << 15].removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"\n")
    head = re.sub(rb"\n\s*\n", b"\n", head)
    flags = re.IGNORECASE | re.MULTILINE
    return next((kind for kind, text in _PATTERNS.items() if re.search(text, head, flags)), None)


def holds_3d_field(path: PathLike) -> bool:
    """Say whether a file is one for `Field3D`. A pipe can be read only once, so its name decides."""
    if not os.path.isfile(path):
        return os.path.basename(path).startswith(("wout", "mgrid", "coils"))
    return identify(read_bytes(path)) in (Format.VMEC, Format.MGRID, Format.COILS)


def is_omas(path: PathLike) -> bool:
    """Say whether a file is OMAS JSON. For a pipe, its name decides."""
    if not os.path.isfile(path):
        return ".json" in os.path.basename(path).lower()
    return identify(read_bytes(path)) is Format.OMAS


def wrong_format(path: PathLike, kind: Format | None, wanted: str) -> FormatError:
    """Make the error for a file that is not of a kind which a reader takes."""
    if kind is None:
        return FormatError(f"{path}: it is not {wanted}")
    return FormatError(f"{path}: it is {kind.value.name}, not {wanted}. {kind.value.advice}")


def refuse_known_format(path: PathLike, contents: bytes, wanted: str) -> None:
    """Raise an error if a file that should be a table is of some known kind."""
    if kind := identify(contents):
        raise wrong_format(path, kind, wanted)


def read_variables(contents: bytes, names_only: bool = False) -> Variables:
    """Read the variables at the root of a classic netCDF file or a netCDF-4 file."""
    import h5py
    from scipy.io import netcdf_file

    try:
        if contents.startswith(_HDF5):
            with h5py.File(io.BytesIO(contents), "r") as file:
                names = [name for name in file if isinstance(file[name], h5py.Dataset)]
                return {name: np.asarray(() if names_only else file[name][()]) for name in names}
        with netcdf_file(io.BytesIO(contents), mmap=False) as file:
            return {
                name: variable.data.astype(variable.data.dtype.newbyteorder("="))
                for name, variable in file.variables.items()
            }
    except (LookupError, MemoryError, OSError, OverflowError, RuntimeError, TypeError) as error:
        raise ValueError(f"it is not a whole netCDF file ({error})") from None
