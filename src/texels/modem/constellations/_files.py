"""Constellations from files."""

from pathlib import Path

from texels.io import FormatError, is_npy, read_npy, read_table
from texels.modem.constellations._constellation import Constellation
from texels.modem.constellations._standards import constellation


def load_constellation(name_or_path: str) -> Constellation:
    """Return a constellation by name, or from a file with a row of I and Q for each label."""
    path = Path(name_or_path)
    if not path.suffix and not path.is_file():
        return constellation(name_or_path)
    if is_npy(path):
        return Constellation(read_npy(path), name=path.name)
    rows = read_table(path)
    values, headings = rows.values, [name.lower() for name in rows.names or ()]
    if values.shape[1] > 2:
        raise FormatError(f"{path}: {values.shape[1]} columns; give I and Q, in order of label")
    first_lines: dict[bytes, int] = {}
    for line, point in zip(rows.lines, values, strict=True):
        if (first := first_lines.setdefault(point.tobytes(), line)) != line:
            raise FormatError(
                f"{path}, line {line}: the point is that of line {first}; is a column empty?"
            )
    if headings in (["q", "i"], ["imag", "real"], ["im", "re"]):
        values = values[:, ::-1]
    return Constellation(values[:, 0] if values.shape[1] == 1 else values, name=path.name)
