"""The `texels` command. Each file parses, calls and prints, and imports what it needs when run."""

import io
import re
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

import texels
from texels.cli import _bench, _demo, _devices, _fluid, _modem, _orbits, _sample, _telemetry, _time
from texels.cli._threads import Command

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(_demo.demo)
app.command()(_bench.bench)
app.command()(_devices.devices)
app.command()(_sample.sample)
app.add_typer(_fluid.app, name="fluid")
app.add_typer(_modem.app, name="modem")
app.add_typer(_orbits.app, name="orbits")
app.add_typer(_telemetry.app, name="telemetry")
app.add_typer(_time.app, name="time")
for _group in app, _fluid.app, _modem.app, _orbits.app, _telemetry.app, _time.app:
    for _command in _group.registered_commands:
        _command.cls = Command


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"texels {texels.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Sample grids and unpack bits, on CPU threads or an NVIDIA GPU."""


# The library's messages name Python's arguments. These are the flags for them.
_FLAGS = {
    r"(?<!\S)(address|cocos|filter|interpolation|missing|ndim|precision)=(?:'([\w-]+)'|(\d+))": r"--\1 \2\3",
    r"errors='nat'": "--nat",
    r"antialias=True": "--antialias",
    r"relativistic=True": "--relativistic",
}


def _say(label: str, message: object) -> None:
    line = " ".join(str(message).split())
    for argument, flag in _FLAGS.items():
        line = re.sub(argument, flag, line)
    print(f"{label}: {line}", file=sys.stderr)


def _show_warning(message: object, *_: Any, **__: Any) -> None:
    if not isinstance(message, DeprecationWarning):  # Those are between the libraries that we use.
        _say("warning", message)


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """Let a command save its work and remove its temporary files when it is told to end."""
    received = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        if callable(signal.getsignal(signal.SIGINT)):
            signal.raise_signal(signal.SIGINT)
        else:  # A shell starts background jobs with Ctrl-C ignored.
            raise KeyboardInterrupt

    usual = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        if received:
            sys.exit(128 + signal.SIGTERM)
        raise
    finally:
        signal.signal(signal.SIGTERM, usual)


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file's name may not be UTF-8.
    with warnings.catch_warnings(), _sigterm_as_ctrl_c():
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="texels")
        except OSError as error:
            _say("error", f"{error.filename}: {error.strerror}" if error.filename else error)
            sys.exit(1)
        except (
            ArithmeticError,
            ImportError,
            MemoryError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            _say("error", error)
            sys.exit(1)
