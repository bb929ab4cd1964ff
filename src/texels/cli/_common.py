"""Options and output that every command shares."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress, TextColumn

import texels

INTERRUPTED = 130  # the exit status after Ctrl-C

DeviceOption = Annotated[str, typer.Option(help="Where to run: cpu, cuda or cuda:N.")]
WorkDeviceOption = Annotated[
    str | None,
    typer.Option(help="Where to run: cpu, cuda or cuda:N. By default cpu, or each worker's own."),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Split the work over this Dask cluster; local starts one here."
    ),
]
TimingOption = Annotated[
    bool, typer.Option("--timing", help="Report compile, upload, compute and download times.")
]
AddressOption = Annotated[
    str,
    typer.Option(
        help="Outside the grid: clamp, border, wrap, mirror, reflect or extrapolate; "
        "or one an axis, with commas."
    ),
]
PrecisionOption = Annotated[str, typer.Option(help="exact, or hardware for the texture unit.")]
FillOption = Annotated[float, typer.Option(help="The value outside the grid under border.")]


def check_outputs(output: Path | None, plot: Path | None, *inputs: Path | None) -> None:
    """Refuse, before a long run, what would fail after it or would destroy an input."""
    from texels.io import check_picture, check_writable

    def files(path: Path) -> set[Path]:
        pair = ".sigmf-meta", ".sigmf-data"
        names = [path.with_suffix(end) for end in pair] if path.suffix in pair else [path]
        return {name.resolve() for name in names}

    taken = {name for path in filter(None, inputs) for name in files(path)}
    for target in filter(None, (output, plot)):
        if files(check_writable(target)) & taken:
            raise ValueError(f"{target} would overwrite another file of this command")
        taken |= files(target)
    if plot:
        check_picture(plot)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def modes(address: str) -> str | list[str]:
    return [mode.strip() for mode in address.split(",")] if "," in address else address


def numbers(option: str, text: str, count: int) -> list[float]:
    try:
        found = [float(part) for part in text.split(",")]
    except ValueError:
        found = []
    if len(found) != count:
        raise ValueError(f"{option} takes {count} numbers parted by commas, not {text!r}")
    return found


@contextmanager
def timing(wanted: bool, scheduler: str | None = None) -> Iterator[None]:
    if wanted and scheduler is not None:
        raise ValueError("--timing sees only this process: omit it with --scheduler")
    if not wanted:
        yield
        return
    with texels.timed() as times:
        yield
    print(times, file=sys.stderr)


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[..., None]]:
    """A bar on standard error, if that is a terminal. Call `advance_to(done, note="")`."""
    errors = Console(stderr=True)
    if not errors.is_terminal:
        yield lambda done, note="": None
        return
    columns = *Progress.get_default_columns(), TextColumn("{task.fields[note]}", markup=False)
    with Progress(*columns, console=errors) as bar:
        task = bar.add_task(title, total=total, note="")
        yield lambda done, note="": bar.update(task, completed=done, note=note)


def use_system_allocator_for_arrow() -> None:
    """Call it before Arrow is imported. Its own allocator keeps what it frees, which doubles the peak."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
