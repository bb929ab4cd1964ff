"""Constellations from files: a .npy array, or a text table with a row for each point."""

import math
import warnings
from pathlib import Path

import numpy as np

from texels.io import (
    ANGLE,
    DIMENSIONLESS,
    FormatError,
    TextTable,
    Units,
    find_columns,
    is_npy,
    printable,
    read_npy,
    read_table,
    split_unit,
)
from texels.modem.constellations._constellation import Constellation
from texels.modem.constellations._standards import constellation

_DEGREE = ANGLE["deg"]
_PHASE: Units = {**ANGLE, "radians": 1, "degrees": _DEGREE, "degree": _DEGREE, "°": _DEGREE}
_LINEAR: Units = {**DIMENSIONLESS, "V": 1, "linear": 1, "a.u.": 1}
COLUMNS: dict[str, tuple[tuple[str, ...], Units | None]] = {
    "I": (("i", "re", "real", "inphase", "in-phase", "x"), None),
    "Q": (("q", "im", "imag", "imaginary", "quadrature", "y"), None),
    "level": (("level", "levels", "amplitude", "amp", "value"), _LINEAR),
    "magnitude": (("magnitude", "mag", "radius", "r", "abs", "modulus"), _LINEAR),
    "phase": (("phase", "angle", "theta", "phi", "arg", "argument"), _PHASE),
    "label": (("label", "index", "idx", "id", "symbol", "k", "n"), DIMENSIONLESS),
    "bits": (("bits", "binary"), DIMENSIONLESS),
}
_EXPECTED = "I and Q, a level, or magnitude and phase; and perhaps a label or bits"


def load_constellation(name_or_path: str) -> Constellation:
    """Return a constellation by its name, or read one from a file."""
    path = Path(name_or_path)
    if not path.suffix and (path.is_dir() or not path.exists()):
        return constellation(name_or_path)
    points = read_npy(path) if is_npy(path) else _read_points(path)
    try:
        return Constellation(points, name=printable(path.name))
    except (TypeError, ValueError) as error:
        raise FormatError(f"{path}: {error}") from None


def _read_points(path: Path) -> np.ndarray:
    """Return the complex points of a text table, in order of label."""
    table = read_table(path)
    if not (finite := np.isfinite(table.values).all(axis=1)).all():
        raise FormatError(f"{path}, line {table.lines[finite.argmin()]}: a number is not finite")
    found = find_columns(path, table.names or (), COLUMNS)
    columns = _named_columns(path, table, found) if found else _unnamed_columns(path, table)
    orders = [
        _label_order(path, name, columns.pop(name)) for name in ("label", "bits") if name in columns
    ]
    if len(orders) == 2 and not np.array_equal(orders[0], orders[1]):
        raise FormatError(f"{path}: the labels and the bits do not agree")
    if set(columns) in ({"I"}, {"level"}, {"I", "Q"}):
        points = columns.get("I", columns.get("level", 0)) + 1j * columns.get("Q", 0)
    elif set(columns) in ({"magnitude", "phase"}, {"level", "phase"}):
        phase, (magnitude,) = columns.pop("phase"), columns.values()
        points = magnitude * np.exp(1j * phase)
    else:
        names = ", ".join(table.names or ())
        raise FormatError(f"{path}: the columns are {names}, but must be {_EXPECTED}")
    first_lines: dict[complex, int] = {}
    for line, point in zip(table.lines, np.asarray(points).tolist(), strict=True):
        if (first := first_lines.setdefault(point, line)) != line:
            raise FormatError(
                f"{path}, line {line}: the point is that of line {first}; is a column empty?"
            )
    return np.asarray(points)[orders[0] if orders else ...]


def _named_columns(
    path: Path, table: TextTable, found: dict[str, tuple[int, float]]
) -> dict[str, np.ndarray]:
    """Return the known columns, with any phase in radians. No other column is allowed."""
    names, used = table.names or (), {position for position, _ in found.values()}
    if unknown := [name for position, name in enumerate(names) if position not in used]:
        raise FormatError(f"{path}: {unknown[0]!r} is not a known column; give {_EXPECTED}")
    columns = {name: table.values[:, k] * unit for name, (k, unit) in found.items()}
    if "phase" in found and abs(columns["phase"]).max() > 2 * math.pi + 0.01:
        heading = names[found["phase"][0]]
        if not split_unit(heading, lambda *_: True)[1]:
            raise FormatError(
                f"{path}: {heading} goes beyond 2π, so give its unit, as in '{heading} [deg]'"
            )
    return columns


def _unnamed_columns(path: Path, table: TextTable) -> dict[str, np.ndarray]:
    """Take one column as levels and two as I and Q, and warn if they seem to be otherwise."""
    rows, width = table.values.shape
    if width > 2:
        raise FormatError(f"{path}: {width} columns; give I and Q, or name the columns")
    if width == 2 and table.names:
        message = f"{' and '.join(table.names)} are not known columns, and are read as I and Q"
        warnings.warn(f"{path}: {message}", stacklevel=1)
    elif width == 2 and rows > 2 and np.array_equal(table.values[:, 0], np.arange(rows)):
        message = "the first column counts from 0 but is read as I; if it is not, head it 'label'"
        warnings.warn(f"{path}: {message}", stacklevel=1)
    return dict(zip("IQ", table.values.T, strict=False))


def _label_order(path: Path, name: str, labels: np.ndarray) -> np.ndarray:
    """Return the row of each label. Labels in binary were read as decimals, so 3 is 11."""
    order, decimal = np.argsort(labels), np.arange(len(labels))
    binary = [float(f"{label:b}") for label in decimal]
    if not (np.array_equal(labels[order], binary) or np.array_equal(labels[order], decimal)):
        raise FormatError(
            f"{path}: the {name} column must have each number from 0 to {len(labels) - 1} once"
        )
    return order
