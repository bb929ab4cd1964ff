"""The G-EQDSK format, read as a stream of numbers: few writers keep to its fixed columns."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from texels.io import FormatError, PathLike
from texels.orbits.fields._flux import FEWEST_NODES

# An exponent ends before the digit that starts a touching number. Fortran drops the E from one of
# three digits, and fills a field that overflows with stars.
_END = r"(?=\d\.|[^\d.]|$)"
_NUMBER = re.compile(
    rf"[+-]?(?:(?:\d+\.\d*|\.\d+)(?:[ed][+-]?\d{{1,3}}?{_END}|[+-]\d{{3}}{_END})?"
    r"|\d+(?:[ed][+-]?\d+)?|nan|inf(?:inity)?)|\*{3,}",
    re.IGNORECASE,
)
_BARE_EXPONENT = re.compile(r"(?<=[\d.])(?=[+-])")
SCALARS = 20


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
    limiter_promised: int


def read_geqdsk(path: PathLike) -> Geqdsk | None:
    """`None` if the file is some other kind."""
    lines = Path(path).read_text(encoding="utf-8-sig", errors="replace").split("\n")
    top = next((k for k, line in enumerate(lines) if line.strip()), 0)
    sizes = _sizes(lines[top])
    if not sizes:
        return None
    rows, stop = _tokens(lines, top + 1)
    tokens = [token for row in rows for token in row]
    widths = Counter(len(row) for row in rows if row).most_common(1)
    usual = widths[0][0] if widths else 0
    fitting = [size for size in sizes if _fits(tokens, *size)]
    if usual != 5 and (not fitting or all(len(row) in (0, 6) for row in rows)):
        return None
    columns, heights = (fitting or sizes)[0]
    needed = SCALARS + 4 * columns + columns * heights
    if len(tokens) < needed:
        ending = "the file ends" if stop is None else f"line {stop + 1} is not numbers, and comes"
        raise FormatError(
            f"{path}: {ending} after {len(tokens):,} numbers, but a G-EQDSK file with a "
            f"{columns}×{heights} grid has {needed:,} up to the end of its flux map"
        )
    numbers = np.array([_value(token) for token in tokens])
    used = np.r_[0, 1, 3, 4, SCALARS : SCALARS + columns, needed - columns * heights : needed]
    if not np.isfinite(numbers[used]).all():
        bad = used[np.argmin(np.isfinite(numbers[used]))]
        line = top + 2 + np.searchsorted(np.cumsum([len(row) for row in rows]), bad, "right")
        raise FormatError(f"{path}, line {line}: {tokens[bad]!r} in the grid, F or the flux map")
    if min(numbers[:2]) <= 0 or numbers[3] < 0:
        raise FormatError(
            f"{path}, line {top + 2}: the grid's width and height must be positive, at R ≥ 0"
        )
    after = tokens[needed + columns : needed + columns + 2]
    if not all(float(_value(token)).is_integer() and _value(token) >= 0 for token in after):
        raise FormatError(
            f"{path}: {' and '.join(after)} stand where the counts of boundary and limiter points "
            f"should. Numbers are missing or extra, or the grid is not {columns}×{heights}"
        )
    return _unpack(lines[top].strip(), numbers, columns, heights)


def _sizes(title: str) -> list[tuple[int, int]]:
    """Pairs of the first line's last integers that could be the grid's, last first."""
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
    return [pair for pair in pairs if min(pair) >= FEWEST_NODES]


def _tokens(lines: list[str], start: int) -> tuple[list[list[str]], int | None]:
    """Each line's numbers, up to the first line with anything else, and that line's index."""
    rows: list[list[str]] = []
    for k in range(start, len(lines)):
        if _NUMBER.sub("", lines[k]).strip(" \t,\x1a"):
            return rows, k
        rows.append(_NUMBER.findall(lines[k]))
    return rows, None


def _fits(tokens: list[str], columns: int, heights: int) -> bool:
    """Whether the two counts, or the end of the file, come where this grid puts them."""
    counts = SCALARS + 5 * columns + columns * heights
    if len(tokens) <= counts:
        return len(tokens) in (counts, counts - columns)
    return all(token.isdecimal() for token in tokens[counts : counts + 2])


def _value(token: str) -> float:
    try:
        return float(token)
    except ValueError:
        return (
            np.nan
            if "*" in token
            else float(_BARE_EXPONENT.sub("e", token.lower().replace("d", "e")))
        )


def _unpack(title: str, numbers: np.ndarray, columns: int, heights: int) -> Geqdsk:
    lengths = [SCALARS, columns, 3 * columns, columns * heights, columns, 2]
    head, F, _, psi, q, counts, rest = np.split(numbers, np.cumsum(lengths))
    width, height, _, left, middle = head[:5]
    on_boundary, on_limiter = (int(count) for count in (*counts, 0, 0)[:2])
    points = rest[: len(rest) // 2 * 2].reshape(-1, 2)
    return Geqdsk(
        title=title,
        R=left + np.linspace(0, width, columns),
        Z=middle + np.linspace(-height / 2, height / 2, heights),
        psi=np.ascontiguousarray(psi.reshape(heights, columns).T),
        F=F,
        q=q if len(q) == columns and np.any(q) else None,
        axis=head[5:7],
        psi_axis=(head[7], head[11]),
        psi_boundary=(head[8], head[17]),
        vacuum_field=head[9],
        current=head[10],
        boundary=points[:on_boundary] if len(points) >= on_boundary else points[:0],
        limiter=points[on_boundary : on_boundary + on_limiter],
        limiter_promised=on_limiter,
    )
