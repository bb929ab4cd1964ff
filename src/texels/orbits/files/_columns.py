"""Matching the columns of a table to the quantities that a reader needs, by name or in order."""

from collections.abc import Callable, Mapping, Sequence

from texels.io import FormatError, PathLike, Units, find_columns, split_unit, unit_size

Columns = Mapping[str, tuple[Sequence[str], Units | None]]
"""For each quantity: the names, in lower case, that its column may have, and its units."""

Warn = Callable[[str], None]
"""A function that is told of whatever in a file is doubtful, or is not used."""


def unused_columns_message(headers: Sequence[str]) -> str:
    """Word the warning that every table gives of the columns that are not used."""
    return f"these columns are not used: {', '.join(headers)}"


def match_columns(
    path: PathLike,
    what: str,
    headers: Sequence[str] | None,
    width: int,
    needed: Columns,
    warn: Warn,
) -> list[tuple[int, float]]:
    """Give the position, and the size of the unit, of each needed column.

    If the headers do not name them all, the table must have just those columns, in their order.
    `what` is the kind of table, for errors.
    """
    found = find_columns(path, headers or (), needed)
    if headers and len(found) == len(needed):
        used = {position for position, _ in found.values()}
        if unused := [header for k, header in enumerate(headers) if k not in used]:
            warn(unused_columns_message(unused))
        return [found[name] for name in needed]

    in_order = all(found[name][0] == k for k, name in enumerate(needed) if name in found)
    if width != len(needed) or not in_order:
        given = ", ".join(headers) if headers else f"{width} columns"
        raise FormatError(f"{path}: {what} holds {' '.join(needed)}, not {given}")
    for k, (name, (_, units)) in enumerate(needed.items()):
        if name in found:
            continue
        found[name] = k, 1.0
        if headers:
            warn(f"the column {headers[k]!r} is taken for {name}, by its position")
            size = 1.0 if units is None else unit_size(split_unit(headers[k])[1], units)
            if size is None:
                choices = ", ".join(units or ())
                raise FormatError(f"{path}: the unit of {headers[k]!r} must be one of {choices}")
            found[name] = k, size
    return [found[name] for name in needed]
