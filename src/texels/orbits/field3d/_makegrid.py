"""MAKEGRID's files: the `coils` text that it reads, and the `mgrid` netCDF that it writes."""

import re
from typing import NamedTuple

import numpy as np

from texels.io import FormatError, PathLike, read_text
from texels.orbits.field3d._coils import Coils
from texels.orbits.field3d._grid import GridData
from texels.orbits.fields._flux import MIN_NODES
from texels.orbits.files._columns import Warn
from texels.orbits.files._formats import Variables
from texels.orbits.files._plausibility import MAX_MAGNITUDE

# A circle becomes a polygon of the same area. Its field is then right to 1e-8 away from the wire.
CIRCLE_SIDES = 720
# With fewer planes in a period than this, an mgrid file cannot hold a stellarator's harmonics.
MIN_MGRID_PLANES = 8
NO_MIRROR = "", "NIL", "NUL", "NULL", "NONE"


class _Coil(NamedTuple):
    rows: np.ndarray
    group: int


def read_coils(path: PathLike, contents: bytes, currents: np.ndarray | None, warn: Warn) -> Coils:
    """Read filaments. `currents` replaces, for each group, the current of its first coil."""
    periods, coils = _parse(path, read_text(path, contents), warn)
    groups = sorted({coil.group for coil in coils})
    scales = dict.fromkeys(groups, 1.0)
    if currents is not None:
        _check_count(path, currents, len(groups))
        for group, current in zip(groups, currents, strict=True):
            own = next(coil.rows[0, 3] for coil in coils if coil.group == group)
            if not own and current:
                raise ValueError(f"{path}: group {group} has no current of its own to be scaled")
            scales[group] = current / own if own else 0.0
    shaped = [coil.rows for coil in coils if len(coil.rows) > 1]
    if count := sum(abs(r[0, :3] - r[-1, :3]).max() > 1e-4 * np.ptp(r[:, :3]) for r in shaped):
        warn(f"{count} of its coils do not end where they start, and are left open")
    rows = np.concatenate([_filament(coil.rows) * [1, 1, 1, scales[coil.group]] for coil in coils])
    x, y, z, _ = (np.concatenate(shaped) if shaped else rows).T
    R, height = np.hypot(x, y), float(abs(z).max())
    is_centred = abs(z.max() + z.min()) < 0.1 * height
    heights = (-height, height) if is_centred else (float(z.min()), float(z.max()))
    low = max(R.min(), 0.02 * R.max()) if shaped else 0.02 * R.max()
    return Coils(rows, periods, len(shaped), (float(low), float(R.max()), *heights))


def _parse(path: PathLike, text: str, warn: Warn) -> tuple[int, list[_Coil]]:
    header = re.search(r"(?im)^\s*periods\s+(\d+)", text)
    if header is None or not int(header[1]):
        raise FormatError(f"{path}: a coils file needs a line such as 'periods 3'")
    coils, rows = [], []
    first = text.count("\n", 0, header.end()) + 2
    for number, line in enumerate(text[header.end() :].split("\n")[1:], first):
        words = re.split(r"[#!]", line)[0].replace(",", " ").split()
        if words and words[0].lower() == "mirror" and "".join(words[1:]).upper() not in NO_MIRROR:
            warn(f"line {number}, {' '.join(words)!r}, is not used: each coil must be listed")
        if not words or words[0].lower() in ("begin", "mirror"):
            continue
        if words[0].lower() == "end":
            break
        try:
            x, y, z, current = (float(word.lower().replace("d", "e")) for word in words[:4])
            group = int(words[4]) if len(words) > 4 else None
        except ValueError:
            raise FormatError(
                f"{path}, line {number}: expected x y z current, and perhaps a group and a name"
            ) from None
        if not all(abs(value) < 1e12 for value in (x, y, z, current)):
            raise FormatError(f"{path}, line {number}: a number is not finite, or is far too large")
        rows.append((x, y, z, current))
        if group is not None and len(rows) == 1 and (y or not x):
            raise FormatError(
                f"{path}, line {number}: a coil of one row is a circle, with its radius as x and 0 "
                "as y. Only the last row of any other coil has a group"
            )
        if group is not None:
            coils.append(_Coil(np.array(rows), group))
            rows = []
    else:
        warn("it has no line 'end', so it may have been cut short")
    if rows or not coils:
        raise FormatError(f"{path}: the file ends before a coil's last row, which has its group")
    return int(header[1]), coils


def _filament(rows: np.ndarray) -> np.ndarray:
    """Give a coil's rows with no current in the last. A coil of one row is a circle."""
    if len(rows) == 1:
        radius, _, height, current = rows[0]
        step = 2 * np.pi / CIRCLE_SIDES
        angle, radius = step * np.arange(CIRCLE_SIDES + 1), radius * np.sqrt(step / np.sin(step))
        columns = radius * np.cos(angle), radius * np.sin(angle), height, current
        rows = np.column_stack(np.broadcast_arrays(*columns))
    return np.vstack([rows[:-1], rows[-1] * [1, 1, 1, 0]])


def _check_count(path: PathLike, currents: np.ndarray, groups: int) -> None:
    if currents.shape != (groups,):
        raise ValueError(f"{path} has {groups} coil groups, but {currents.size} currents are given")


def read_mgrid(
    path: PathLike, file: Variables, currents: np.ndarray | None, warn: Warn
) -> GridData:
    """Sum each group's field times its current, as VMEC does with EXTCUR.

    The default gives the field of the coils file from which it was made. A file in scaled mode
    holds the field of one ampere, and any other holds that of the coils' own currents.
    """
    groups, periods = int(file["nextcur"].item()), int(file["nfp"].item())
    if currents is None:
        is_scaled = "mgrid_mode" in file and file["mgrid_mode"].tobytes().upper().startswith(b"S")
        currents = np.ravel(file["raw_coil_cur"]) if is_scaled else np.ones(groups)
        listed = ", ".join(f"{current:g}" for current in currents)
        warn(f"no currents are given, so its coil groups are multiplied by {listed}")
    _check_count(path, currents, groups)
    fields = ([file[f"{part}_{k + 1:03}"] for part in ("br", "bp", "bz")] for k in range(groups))
    B = sum(current * np.array(parts) for current, parts in zip(currents, fields, strict=True))
    B = np.transpose(B, (3, 1, 2, 0))
    R = np.linspace(file["rmin"].item(), file["rmax"].item(), B.shape[0])
    Z = np.linspace(file["zmin"].item(), file["zmax"].item(), B.shape[2])
    if not (
        min(len(R), len(Z)) >= MIN_NODES and 0 <= R[0] < R[-1] and Z[0] < Z[-1] and periods > 0
    ):
        raise ValueError("its grid is impossible, or is smaller than 4×4")
    if not (abs(B) < MAX_MAGNITUDE).all():
        raise ValueError("its field is not finite everywhere")
    if 1 < B.shape[1] < MIN_MGRID_PLANES:
        warn(f"it has only {B.shape[1]} planes in a period, which is too coarse to trace in")
    return GridData(R, Z, np.pad(B, [(0, 0)] * 3 + [(0, 1)]).astype(np.float32), periods)
