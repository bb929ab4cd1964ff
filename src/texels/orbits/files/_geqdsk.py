"""The G-EQDSK format, read as a stream of numbers: few writers keep to its fixed columns."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from texels.io import FormatError, PathLike
from texels.orbits.fields._flux import MIN_NODES
from texels.orbits.files._plausibility import (
    MAX_GEQDSK_OUTLIER,
    MAX_MAGNITUDE,
    find_outlier,
    grid_fault,
)

# An exponent ends before the digit that starts a touching number. Fortran drops the E from one of
# three digits, and fills a field that overflows with stars.
_END = r"(?=\d\.|[^\d.]|$)"
_NUMBER = re.compile(
    rf"[+-]?(?:(?:\d+\.\d*|\.\d+)(?:[ed][+-]?\d{{1,3}}?{_END}|[+-]\d{{3}}{_END})?"
    r"|\d+(?:[ed][+-]?\d+)?|nan|inf(?:inity)?)|\*{3,}",
    re.IGNORECASE,
)
_BARE_EXPONENT = re.compile(r"(?<=[\d.])(?=[+-])")


class _Header(NamedTuple):
    """The numbers between the first line and the profile of F, in their order."""

    width: float
    height: float
    R_vacuum_field: float
    R_left: float
    Z_middle: float
    R_axis: float
    Z_axis: float
    psi_axis: float
    psi_boundary: float
    vacuum_field: float
    current: float
    psi_axis_again: float
    unused_1: float
    R_axis_again: float
    unused_2: float
    Z_axis_again: float
    unused_3: float
    psi_boundary_again: float
    unused_4: float
    unused_5: float


HEADER_NUMBERS = len(_Header._fields)


@dataclass(frozen=True)
class Geqdsk:
    """The file's own numbers. The axis and boundary flux are each given twice."""

    title: str
    R: np.ndarray
    Z: np.ndarray
    psi: np.ndarray
    F: np.ndarray
    q: np.ndarray | None
    axis: np.ndarray
    psi_axis: tuple[float, float]
    psi_boundary: tuple[float, float]
    vacuum_field: float
    current: float
    boundary: np.ndarray
    limiter: np.ndarray
    declared_limiter_points: int


def read_geqdsk(path: PathLike, contents: bytes) -> Geqdsk | None:
    """Parse the contents of a G-EQDSK file, or give `None` if the file is of some other kind."""
    lines = re.split(r"\r\n?|\n", contents.decode("utf-8-sig", errors="replace"))
    top = next((k for k, line in enumerate(lines) if line.strip()), 0)
    sizes = _candidate_sizes(lines[top])
    if not sizes:
        return None
    rows, stop = _read_tokens(lines, top + 1)
    tokens = [token for row in rows for token in row]
    widths = Counter(len(row) for row in rows if row).most_common(1)
    numbers_per_line = widths[0][0] if widths else 0
    fitting = [size for size in sizes if _fits(tokens, *size)]
    if numbers_per_line != 5 and (not fitting or all(len(row) in (0, 6) for row in rows)):
        return None

    n_R, n_Z = (fitting or sizes)[0]
    psi_end = HEADER_NUMBERS + 4 * n_R + n_R * n_Z
    if len(tokens) < psi_end:
        ending = "the file ends" if stop is None else f"line {stop + 1} is not numbers, and comes"
        raise FormatError(
            f"{path}: {ending} after {len(tokens):,} numbers, but a G-EQDSK file with a "
            f"{n_R}×{n_Z} grid has {psi_end:,} up to the end of its flux map"
        )
    numbers = np.array([_parse_number(token) for token in tokens])
    numbers[~(abs(numbers) < MAX_MAGNITUDE)] = np.nan  # as if it had overflowed its field
    if fault := _find_bad_number(numbers, n_R, n_Z):
        index, reason = fault
        line = top + 2 + np.searchsorted(np.cumsum([len(row) for row in rows]), index, "right")
        raise FormatError(f"{path}, line {line}: {tokens[index]!r} {reason}")
    counts = slice(psi_end + n_R, psi_end + n_R + 2)
    if not all(count.is_integer() and count >= 0 for count in numbers[counts].tolist()):
        raise FormatError(
            f"{path}: {' and '.join(tokens[counts])} stand where the counts of boundary and limiter "
            f"points should. Numbers are missing or extra, or the grid is not {n_R}×{n_Z}"
        )
    header = _Header(*numbers[:HEADER_NUMBERS])
    if min(header.width, header.height) <= 0 or header.R_left < 0:
        raise FormatError(
            f"{path}, line {top + 2}: the grid's width and height must be positive, at R ≥ 0"
        )
    file = _unpack(lines[top].strip(), header, numbers[HEADER_NUMBERS:], n_R, n_Z)
    if problem := grid_fault(file.R, file.Z):
        raise FormatError(f"{path}, line {top + 2}: {problem}")
    return file


def _find_bad_number(numbers: np.ndarray, n_R: int, n_Z: int) -> tuple[int, str] | None:
    """Give the index of an impossible number among those that make the field, and what is wrong."""
    grid = [_Header._fields.index(name) for name in ("width", "height", "R_left", "Z_middle")]
    F = HEADER_NUMBERS + np.arange(n_R)
    psi = HEADER_NUMBERS + 4 * n_R + np.arange(n_R * n_Z)
    for name, indices in ("the grid's extent", np.array(grid)), ("F", F), ("the flux map", psi):
        if (is_bad := np.isnan(numbers[indices])).any():
            return int(indices[is_bad.argmax()]), f"is not a possible value in {name}"
    for name, indices, centre in ("F", F, 0.0), ("the flux map", psi, np.median(numbers[psi])):
        if (k := find_outlier(numbers[indices], float(centre), MAX_GEQDSK_OUTLIER)) is not None:
            return int(indices[k]), f"is far beyond the other values in {name}"
    return None


def _candidate_sizes(title: str) -> list[tuple[int, int]]:
    """List the pairs among the first line's last integers that could be the grid's size, last first."""
    words = re.split(r"[\s,]+", title.strip())
    while words and not words[-1].isdecimal():
        words.pop()  # a remark after the sizes
    numbers: list[int] = []
    while words and words[-1].isdecimal():
        numbers.insert(0, int(words.pop()))
    pairs = list(pairwise(numbers))[::-1]
    fixed = re.search(r"([ \d]{3}\d)([ \d]{3}\d)\s*$", title)  # sizes of four digits touch
    if fixed and all(field.strip().isdecimal() for field in fixed.groups()):
        pairs.append((int(fixed[1]), int(fixed[2])))
    return [pair for pair in pairs if min(pair) >= MIN_NODES]


def _read_tokens(lines: list[str], start: int) -> tuple[list[list[str]], int | None]:
    """Give each line's numbers, up to the first line with anything else, and that line's index."""
    rows: list[list[str]] = []
    for k in range(start, len(lines)):
        if _NUMBER.sub("", lines[k]).strip(" \t,\x1a"):
            return rows, k
        rows.append(_NUMBER.findall(lines[k]))
    return rows, None


def _fits(tokens: list[str], n_R: int, n_Z: int) -> bool:
    """Say whether the two counts, or the end of the file, come where this grid puts them."""
    counts = HEADER_NUMBERS + 5 * n_R + n_R * n_Z
    if len(tokens) <= counts:
        return len(tokens) in (counts, counts - n_R)
    return all(token.isdecimal() for token in tokens[counts : counts + 2])


def _parse_number(token: str) -> float:
    """Read a number as Fortran writes it. One that overflowed its field is NaN."""
    try:
        return float(token)
    except ValueError:
        return (
            np.nan
            if "*" in token
            else float(_BARE_EXPONENT.sub("e", token.lower().replace("d", "e")))
        )


def _unpack(title: str, header: _Header, numbers: np.ndarray, n_R: int, n_Z: int) -> Geqdsk:
    """Divide the numbers after the header among F, three unused profiles, psi, q and the outlines."""
    F, _, psi, q, counts, rest = np.split(numbers, np.cumsum([n_R, 3 * n_R, n_R * n_Z, n_R, 2]))
    n_boundary, n_limiter = (int(count) for count in (*counts, 0, 0)[:2])
    points = rest[: len(rest) // 2 * 2].reshape(-1, 2)
    return Geqdsk(
        title=title,
        R=header.R_left + np.linspace(0, header.width, n_R),
        Z=header.Z_middle + np.linspace(-header.height / 2, header.height / 2, n_Z),
        psi=np.ascontiguousarray(psi.reshape(n_Z, n_R).T),
        F=F,
        q=q if len(q) == n_R and np.any(q) else None,
        axis=np.array([header.R_axis, header.Z_axis]),
        psi_axis=(header.psi_axis, header.psi_axis_again),
        psi_boundary=(header.psi_boundary, header.psi_boundary_again),
        vacuum_field=header.vacuum_field,
        current=header.current,
        boundary=points[:n_boundary] if len(points) >= n_boundary else points[:0],
        limiter=points[n_boundary : n_boundary + n_limiter],
        declared_limiter_points=n_limiter,
    )
