"""Inputs for the tests of orbits and fluid, and seeded ways to damage a file."""

import bz2
import gzip
import os
import re
import threading
import warnings
from contextlib import contextmanager

import numpy as np
import pyarrow

import texels as tx
from texels.io import NetcdfVariable, read_netcdf, write_netcdf

SOLOVEV = tx.orbits.Equilibrium.solovev()
GRID_R, GRID_Z = np.linspace(0.8, 2.3, 33), np.linspace(-1.1, 1.1, 41)
WALL = np.clip(
    SOLOVEV.wall, [GRID_R[0], GRID_Z[0]], [GRID_R[-1], GRID_Z[-1]]
)  # cut off where the grid ends


def write_geqdsk(
    path, title="EFIT   3  33  41", form="{:16.9E}", scale=1, header=None, wall=WALL, cut=0
):
    """Write the Solov'ev equilibrium, with some `header` numbers changed and `cut` lines dropped."""
    edge = scale * SOLOVEV.psi_boundary
    scalars = [1.5, 2.2, 1.7, 0.8, 0, 1.7, 0, 0, edge, 2]
    scalars += [SOLOVEV.current, 0, 0, 1.7, 0, 0, 0, edge, 0, 0]
    for k, value in (header or {}).items():
        scalars[k] = value

    def rows(numbers):
        cells = [form.format(x) for x in np.ravel(numbers)]
        return ["".join(cells[k : k + 5]) for k in range(0, len(cells), 5)]

    psi = scale * SOLOVEV.psi(GRID_R, GRID_Z[:, None])
    blocks = scalars, [3.4] * 33, [1e-120] * 99, psi, [0] * 33
    lines = [title, *(row for block in blocks for row in rows(block)), f"64 {len(wall)}"]
    lines += rows(SOLOVEV.boundary[::8]) + rows(wall)
    path.write_text("\n".join(lines[: len(lines) - cut]))
    return path


def field_columns(stride=1):
    """Give the columns of a field table of the Solov'ev equilibrium, by name."""
    R, Z = (x.ravel() for x in np.meshgrid(GRID_R[::stride], GRID_Z[::stride]))
    Br, Bt, Bz = SOLOVEV.field(R, Z).T
    return {"R": R, "Z": Z, "Br": Br, "Bz": Bz, "Bt": Bt, "psi": SOLOVEV.psi(R, Z)}


def write_columns(path, columns):
    np.savetxt(
        path,
        np.column_stack(list(columns.values())),
        "%.7f",
        ",",
        header=",".join(columns),
        comments="",
    )
    return path


DELIVERIES = ".gz", ".bz2", ".zst", "pipe", "not UTF-8"


def deliver(path, how):
    """Give the name of a file's bytes in another form: compressed, in a pipe, or oddly named."""
    contents = path.read_bytes()
    if how == "pipe":
        pipe = path.with_name(f"pipe-{path.name}")
        os.mkfifo(pipe)
        threading.Thread(target=pipe.write_bytes, args=[contents], daemon=True).start()
        return pipe
    if how == "not UTF-8":
        other = path.with_name(os.fsdecode(b"caf\xe9-") + path.name)
    else:
        other = path.with_name(path.name + how)
        compress = {".gz": gzip.compress, ".bz2": bz2.compress}.get(how)
        contents = compress(contents) if compress else pyarrow.compress(contents, "zstd", True)
    other.write_bytes(contents)
    return other


_TOKEN = re.compile(rb"[A-Za-z_]{2,}|[+-]?\d+\.?\d*(?:[Ee][+-]\d\d\d?)?")
_AWKWARD = (
    b'1e300 -1e300 1e20 1e9 1e-300 0 -1 0.5 nan inf 99999999999999999999 x true [] {} "" *****'
)


def damaged_text(contents, random):
    """Change one token, byte or line of a text file. Half the changes are near its start."""
    end = len(contents) if random.random() < 0.5 else min(len(contents), 500)
    at, lines = random.integers(end), contents.split(b"\n")
    line = contents.count(b"\n", 0, at)
    match random.integers(8):
        case 0:
            return contents[:at]
        case 1:
            return contents[:at] + random.bytes(1) + contents[at + 1 :]
        case 2:
            return contents[:at] + contents[at + 1 :]
        case 3:
            return b"\n".join(lines[:line] + lines[line + 1 :])
        case 4:
            return b"\n".join(lines[: line + 1] + lines[line:])
    tokens = list(_TOKEN.finditer(contents, 0, end))
    start, stop = tokens[random.integers(len(tokens))].span()
    return b" ".join([contents[:start], random.choice(_AWKWARD.split()), contents[stop:]])


def with_flipped_bit(contents, random):
    changed = bytearray(contents)
    changed[random.integers(len(changed))] ^= 1 << int(random.integers(8))
    return bytes(changed)


def edit_netcdf(source, target, random):
    """Copy a netCDF file with one variable or attribute changed, and with sound checksums."""
    file = read_netcdf(source)
    groups = [file, *file.groups.values()]
    entries = [
        (each, name) for g in groups for each in (g.attributes, g.variables) for name in each
    ]
    owner, name = entries[random.integers(len(entries))]
    if random.random() < 0.15:
        del owner[name]
    elif isinstance(owner[name], NetcdfVariable):
        owner[name] = NetcdfVariable((), _edited_array(owner[name].values, random))
    elif isinstance(owner[name], str) and random.random() < 0.8:
        owner[name] = (
            damaged_text(owner[name].encode() + b" 0", random)
            .decode(errors="replace")
            .removesuffix(" 0")
        )
    else:
        owner[name] = [-1, 0, 1e300, 1e-300, np.nan, "x", np.arange(2)][random.integers(7)]
    for group in groups:
        for name, (_, values, _) in group.variables.items():
            dimensions = tuple(f"{name}_dimension_{k}" for k in range(values.ndim))
            group.variables[name] = NetcdfVariable(dimensions, values)
    write_netcdf(target, file)


def _edited_array(values, random):
    match random.integers(6):
        case 0:
            return values[1:]
        case 1:
            return values[..., None]
        case 2:
            return (
                values.astype(np.float32)
                if values.dtype.kind != "f"
                else np.ones(values.shape, np.int16)
            )
    if values.dtype.kind == "f":
        choices = [np.nan, np.inf, np.finfo(values.dtype).max, -1, 0]
    else:
        choices = [np.iinfo(values.dtype).min + 2, np.iinfo(values.dtype).max, 7]
    values = values.copy()
    values.flat[random.integers(values.size)] = choices[random.integers(len(choices))]
    return values


@contextmanager
def result_or_clear_error(path, outcomes):
    """Let the block end well or with a `FormatError` that names the file, and count which.

    Our own warnings are allowed, but not NumPy's of overflow and the like.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", UserWarning)
        try:
            yield
        except tx.FormatError as error:
            assert path.name in str(error)
            outcomes["error"] += 1
        else:
            outcomes["result"] += 1
