"""Writing a flow in the legacy VTK format, for ParaView."""

import math
from collections.abc import Mapping

import numpy as np

from texels.fluid._setup import Domain
from texels.io import PathLike, atomic_output

_TYPE_OF_SIZE = {1: "unsigned_char", 4: "float", 8: "double"}


def write_vtk(
    path: PathLike, domain: Domain, time: float, fields: Mapping[str, np.ndarray]
) -> None:
    """Write fields at the cell centres. The format is big-endian, with x varying fastest."""
    nodes, spacing = [*(n + 1 for n in domain.shape), 1][:3], [*domain.spacing, 1.0][:3]
    header = [
        f"# vtk DataFile Version 3.0\ntexels flow at t = {time!r}\nBINARY",
        "DATASET STRUCTURED_POINTS\nDIMENSIONS {} {} {}".format(*nodes),
        "ORIGIN 0 0 0\nSPACING {!r} {!r} {!r}".format(*spacing),
        f"CELL_DATA {math.prod(domain.shape)}\n",
    ]
    with atomic_output(path) as temporary, temporary.open("wb") as file:
        file.write("\n".join(header).encode())
        for name, values in fields.items():
            kind = _TYPE_OF_SIZE[values.itemsize]
            if values.ndim > domain.ndim:
                file.write(f"VECTORS {name} {kind}\n".encode())
                values = np.pad(values, [(0, 0)] * domain.ndim + [(0, 3 - domain.ndim)])
            else:
                file.write(f"SCALARS {name} {kind}\nLOOKUP_TABLE default\n".encode())
            x_fastest = values.swapaxes(0, domain.ndim - 1)
            file.write(x_fastest.astype(values.dtype.newbyteorder(">"), order="C").data)
            file.write(b"\n")
