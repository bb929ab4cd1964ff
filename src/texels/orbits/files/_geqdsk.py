"""The G-EQDSK format, read as a stream of numbers: few writers keep to its fixed columns."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from texels.io import FormatError, PathLike
from texels.orbits.fields._flux import MIN_NODES

# An exponent ends before the digit that starts a touching number. Fortran drops the E from one of
# three digits, and fills a field that overflows with stars.
_END = r"(?=\d\.|[^\d.]|$)"
_NUMBER = re.compile(
    rf"[+-]?(?:(?:\d+\.\d*|\.\d+)(?:[ed][+-]?\d{{1,3}}?{_END}|[+-]\d{{3}}{_END})?"
    r"|\d+(?:[ed][+-]?\d+)?|nan|inf(?:inity)?)|\*{3,}",
    re.IGNORECASE,
)
_BARE_EXPONENT = re.compile(r"(?<=[\d.])(?=[+-])")
# The scalars that come between the first line and the profile of F.
HEADER_NUMBERS = 20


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


def read_geqdsk(path: PathLike) -> Geqdsk | None:
    """Parse a G-EQDSK file, or give `None` if the file is of some other kind."""
    lines = Path(path).read_text(encoding="utf-8-sig", errors="replace").split("\n")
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
    needed = HEADER_NUMBERS + 4 * n_R + n_R * n_Z
    if len(tokens) < needed:
        ending = "the file ends" if stop is None else f"line {stop + 1} is not numbers, and comes"
        raise FormatError(
            f"{path}: {ending} after {len(tokens):,} numbers, but a G-EQDSK file with a "
            f"{n_R}×{n_Z} grid has {needed:,} up to the end of its flux map"
        )
    numbers = np.array([_parse_number(token) for token in tokens])
    used = np.r_[0, 1, 3, 4, HEADER_NUMBERS : HEADER_NUMBERS + n_R, needed - n_R * n_Z : needed]
    if not np.isfinite(numbers[used]).all():
        bad = used[np.argmin(np.isfinite(numbers[used]))]
        line = top + 2 + np.searchsorted(np.cumsum([len(row) for row in rows]), bad, "right")
        raise FormatError(f"{path}, line {line}: {tokens[bad]!r} in the grid, F or the flux map")
    if min(numbers[:2]) <= 0 or numbers[3] < 0:
        raise FormatError(
            f"{path}, line {top + 2}: the grid's width and height must be positive, at R ≥ 0"
        )
    after = tokens[needed + n_R : needed + n_R + 2]
    if not all(
        float(_parse_number(token)).is_integer() and _parse_number(token) >= 0 for token in after
    ):
        raise FormatError(
            f"{path}: {' and '.join(after)} stand where the counts of boundary and limiter points "
            f"should. Numbers are missing or extra, or the grid is not {n_R}×{n_Z}"
        )
    return _unpack(lines[top].strip(), numbers, n_R, n_Z)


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


def _unpack(title: str, numbers: np.ndarray, n_R: int, n_Z: int) -> Geqdsk:
    """Divide the numbers among the header, F, three unused profiles, psi, q and the outlines."""
    lengths = [HEADER_NUMBERS, n_R, 3 * n_R, n_R * n_Z, n_R, 2]
    header, F, _, psi, q, counts, rest = np.split(numbers, np.cumsum(lengths))
    width, height, _, left, middle = header[:5]
    n_boundary, n_limiter = (int(count) for count in (*counts, 0, 0)[:2])
    points = rest[: len(rest) // 2 * 2].reshape(-1, 2)
    return Geqdsk(
        title=title,
        R=left + np.linspace(0, width, n_R),
        Z=middle + np.linspace(-height / 2, height / 2, n_Z),
        psi=np.ascontiguousarray(psi.reshape(n_Z, n_R).T),
        F=F,
        q=q if len(q) == n_R and np.any(q) else None,
        axis=header[5:7],
        psi_axis=(header[7], header[11]),
        psi_boundary=(header[8], header[17]),
        vacuum_field=header[9],
        current=header[10],
        boundary=points[:n_boundary] if len(points) >= n_boundary else points[:0],
        limiter=points[n_boundary : n_boundary + n_limiter],
        declared_limiter_points=n_limiter,
    )
