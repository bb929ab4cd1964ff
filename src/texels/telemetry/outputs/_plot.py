"""Plots of fields against time."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from texels import timestamps
from texels.bits import Ragged
from texels.io import PathLike, escape_mathtext, new_figure
from texels.runtime import one_of
from texels.telemetry.decoding._table import Table
from texels.telemetry.definitions._model import INVALID, LEVELS, AbsoluteTime, Limits
from texels.telemetry.definitions._plan import Plan

TIME_CODES = "cds", "seconds", "calendar"
FIELD_COUNTS = {None: range(2), "cds": range(2, 4), "seconds": range(1, 3), "calendar": range(2, 7)}
MAX_POINTS = 4000  # that one line gets from each batch
MAX_PIECES = 64  # the batches of a line that are kept before they are thinned together
LIMIT_COLOURS = (
    "gray",
    "tab:olive",
    "goldenrod",
    "tab:orange",
    "tab:red",
    "darkred",
    "gray",
)  # by level
MAX_LINES = 16  # that one array field may draw


class TimeAxis(NamedTuple):
    """The fields that give a packet's time, and the code that they are in, if any."""

    fields: Sequence[str]
    code: str | None = None
    epoch: str | None = None
    scale: str | None = None

    def fields_needed(self, plan: Plan) -> list[str]:
        """Return the fields to decode: those given, or else the plan's absolute times."""
        if self.code is not None:
            one_of("the time code", self.code, TIME_CODES)
        if (self.epoch or self.scale) and self.code not in ("cds", "seconds"):
            message = "--epoch and --scale have an effect only on the time codes cds and seconds"
            warnings.warn(message, stacklevel=2)
        if len(self.fields) not in FIELD_COUNTS[self.code]:
            raise ValueError(
                "a time is one field; or, by --time-code, cds: DAY,MILLISECOND[,MICROSECOND]; or seconds: "
                "SECONDS[,BINARY_FRACTION]; or calendar: "
                "YEAR,DAY_OF_YEAR[,HOUR,MINUTE,SECOND,MICROSECOND]"
            )
        parameters = (p for container in plan._containers() for p in container.parameters.values())
        return list(self.fields) or [
            p.name for p in parameters if isinstance(p.conversion, AbsoluteTime)
        ]

    def values_in(self, table: Table) -> tuple[str, np.ndarray]:
        """Return the axis's title, and its value for each packet of a table."""
        if not self.fields:
            times = [n for n in table if getattr(table[n], "dtype", None) == "datetime64[ns]"]
            return ("time (UTC)", table[times[0]]) if times else ("packet", table.packet_index)
        if missing := [name for name in self.fields if name not in table]:
            raise ValueError(f"{table.name} has no time field {missing[0]}")
        if self.code is None:
            return self.fields[0], table[self.fields[0]]
        parts = [table.raw[name] for name in self.fields]
        if self.code == "cds":
            code = timestamps.CDS(epoch=self.epoch or "1958-01-01", scale=self.scale)
            return "time (UTC)", code.from_fields(*parts, errors="nat")
        if self.code == "calendar":
            roles = "year", "day_of_year", "hour", "minute", "second", "microsecond"
            named = dict(zip(roles, parts, strict=False))
            return "time (UTC)", timestamps.from_fields(named, errors="nat")
        seconds = parts[0].astype(np.float64)
        if len(parts) > 1:
            seconds += parts[1] / 2.0 ** table._parameters[self.fields[1]].field.bits
        return "time (UTC)", timestamps.from_counts(
            seconds, epoch=self.epoch or "ccsds", scale=self.scale, errors="nat"
        )


def _decimate(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep the minimum and maximum of each bin of points, so that no spike is lost."""
    bin_size = len(y) // (MAX_POINTS // 2)
    if bin_size < 2:
        return x.copy(), y.copy()
    binned = len(y) // bin_size * bin_size
    rows, firsts = y[:binned].reshape(-1, bin_size), np.arange(0, binned, bin_size)
    extremes = (
        np.where(np.isnan(rows), np.inf, rows).argmin(1),
        np.nan_to_num(rows, nan=-np.inf).argmax(1),
    )
    kept = np.unique(
        np.concatenate([firsts + extremes[0], firsts + extremes[1], np.arange(binned, len(y))])
    )
    return x[kept], y[kept]


def _numbers(table: Table, name: str) -> np.ndarray:
    values = table.raw[name] if table._labels(name) else table[name]
    if isinstance(values, Ragged) or values.dtype.kind not in "biuf" or values[0].size > MAX_LINES:
        raise ValueError(f"{name} is not a number, or an array of up to {MAX_LINES} of them")
    numbers: np.ndarray = np.ma.filled(values.astype(np.float64), np.nan)
    return numbers.reshape(table.rows, -1)


def _draw_limits(panel: Any, limits: Limits) -> bool:
    """Draw the ends of the ranges, dotted for those of a context, and return whether there are any."""
    alarms = [
        (limits.default, "--", ""),
        *((alarm, ":", " in a context") for _, alarm in limits.contexts),
    ]
    lines = [(r.level, r.interval, style, note) for a, style, note in alarms if a for r in a.ranges]
    lines += [(INVALID, limits.valid, "-", "")] if limits.valid else []
    labels, (low, high) = set(), panel.get_ylim()
    for level, interval, style, note in lines:
        for end in filter(np.isfinite, (float(interval.low), float(interval.high))):
            if level == INVALID and not low <= end <= high:
                continue  # A valid range is often so wide that it would flatten the plot.
            label = LEVELS[level] + note
            with_label = {} if label in labels else {"label": label}
            panel.axhline(
                end, color=LIMIT_COLOURS[level], linestyle=style, linewidth=1, **with_label
            )
            labels.add(label)
    return bool(labels)


def plot_fields(
    tables: Iterable[Table], fields: Sequence[str], time: TimeAxis, path: PathLike
) -> None:
    """Draw a panel for each field, with a line for each packet type that has it."""
    lines: dict[str, dict[str, list[Any]]] = {name: defaultdict(list) for name in fields}
    units: dict[str, str] = {}
    enumerations: dict[str, Any] = {}
    limits: dict[str, Limits] = {}
    axis_titles = set()
    for table in tables:
        for name in (name for name in fields if name in table):
            (title, x), numbers = time.values_in(table), _numbers(table, name)
            axis_titles.add(title)
            units |= table.units
            conversion = table._parameters[name].conversion
            if table._labels(name):
                enumerations[name] = conversion
            elif name in table._limits and not (table._is_raw and conversion):
                is_scale_different = table._limits[name].is_valid_raw and conversion
                limits[name] = (
                    replace(table._limits[name], valid=None)
                    if is_scale_different
                    else table._limits[name]
                )
            for k, y in enumerate(numbers.T):
                label = table.name + f" [{k}]" * (numbers.shape[1] > 1)
                (pieces := lines[name][label]).append(_decimate(x, y))
                if len(pieces) > MAX_PIECES:
                    pieces[1:] = [_decimate(*map(np.concatenate, zip(*pieces[1:], strict=True)))]
                    if len(pieces[0][0]) > MAX_PIECES * MAX_POINTS:
                        pieces[0] = _decimate(*pieces[0])
                    pieces[:] = [tuple(map(np.concatenate, zip(*pieces, strict=True)))]
    if absent := [name for name in fields if not lines[name]]:
        raise ValueError(f"no packet has the field {absent[0]}")
    if len(axis_titles) > 1:
        raise ValueError("only some of these packet types have a time; name a field as the time")
    with new_figure(path, (9, 0.8 + 2 * len(lines))) as figure:
        panels = figure.subplots(len(lines), sharex=True, squeeze=False)[:, 0]
        for panel, (name, found) in zip(panels, lines.items(), strict=True):
            for label, pieces in found.items():
                x, y = map(np.concatenate, zip(*pieces, strict=True))
                panel.plot(
                    x, y, ".", markersize=3 if len(x) > 200 else 6, label=escape_mathtext(label)
                )
            panel.set_title(escape_mathtext(name), loc="left", fontsize="medium")
            panel.set_ylabel(escape_mathtext(units.get(name, "")))
            if name in enumerations and len(ranges := enumerations[name].ranges) <= 20:
                panel.set_yticks([r[0] for r in ranges], [escape_mathtext(r[2]) for r in ranges])
            if (name in limits and _draw_limits(panel, limits[name])) or len(found) > 1:
                panel.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
        if x.dtype.kind == "M":
            from matplotlib.dates import ConciseDateFormatter

            dates: Any = ConciseDateFormatter
            panel.xaxis.set_major_formatter(dates(panel.xaxis.get_major_locator()))
        panel.set_xlabel(escape_mathtext(axis_titles.pop()))
