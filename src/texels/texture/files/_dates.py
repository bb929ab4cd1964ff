"""Dates in the text of points, which become the seconds that a texture counts."""

import re
from typing import Any

import numpy as np

from texels.io import DURATION, parse_quantity
from texels.texture._texture import Texture
from texels.texture._times import seconds_since

DATE = re.compile(r"(?<![\w.])(\d{4}-\d\d-\d\d(?:[T ]\d\d(?::\d\d){1,2}(?:\.\d+)?|T\d\d)?)Z?")


def date_axes(texture: Texture) -> dict[int, Any]:
    """Give the first date of each axis of dates."""
    epochs = enumerate(texture._times.epochs if texture._times else ())
    return {k: e for k, e in epochs if e is not None and not isinstance(e, np.timedelta64)}


def with_seconds(text: str, epoch: Any, name: str) -> str:
    """Replace each date in a text by the seconds to it from an epoch."""
    if not (dates := DATE.findall(text)):
        raise ValueError(f"{name} needs a date for the axis of dates, such as 2026-01-31T12:00")
    seconds = iter(seconds_since(epoch, dates, name).tolist())
    return DATE.sub(lambda _: repr(next(seconds)), text)


def parse_point(texture: Texture, text: str, option: str) -> list[float]:
    """Read a point from numbers, dates and durations that are parted by commas."""
    cells, dates = text.split(","), date_axes(texture)
    durations = [k for k, nodes in enumerate(texture.axes) if nodes.dtype.kind == "m"]
    for k, cell in enumerate(cells if len(cells) == texture.ndim else ()):
        if k in dates:
            cells[k] = with_seconds(cell, dates[k], option)
        elif k in durations:
            cells[k] = repr(parse_quantity(option, cell, DURATION))
    try:
        if len(cells) == texture.ndim:
            return [float(cell) for cell in cells]
    except ValueError:
        pass
    raise ValueError(f"{option} takes {texture.ndim} numbers parted by commas, not {text!r}")


def coordinate_columns(texture: Texture, points: np.ndarray) -> list[np.ndarray]:
    """Give a column for each axis, with dates as text."""
    columns = list(points.T)
    for k, epoch in date_axes(texture).items():
        if isinstance(epoch, np.datetime64):
            dates = epoch.astype("M8[us]") + np.rint(columns[k] * 1e6).astype("m8[us]")
            is_whole = (dates == dates.astype("M8[s]")).all()
            columns[k] = np.datetime_as_string(dates, "s" if is_whole else "us")
        else:
            columns[k] = np.array([texture._times.label(k, x) for x in columns[k]])  # type: ignore[union-attr]
    return columns
