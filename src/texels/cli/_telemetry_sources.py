"""The inputs of the `texels telemetry` commands, and the options that say how they are framed."""

import inspect
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import texels
from texels.cli._common import counted, progress

if TYPE_CHECKING:
    from texels.telemetry import FileReading, Frames


def _for_frames(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Transfer frames")


@dataclass(frozen=True)
class SourceOptions:
    """The argument and the options that every telemetry command has."""

    files: Annotated[
        list[str],
        typer.Argument(
            help="Files, in order; - for standard input; tcp://HOST:PORT to connect; "
            "udp://:PORT or tcp://:PORT to listen, on loopback.",
            show_default=False,
        ),
    ]
    prefix: Annotated[int, typer.Option(help="Bytes to pass over before each packet or frame.")] = 0
    sync: Annotated[
        str | None, typer.Option(help="The marker before each packet, in hex: 1acffc1d.")
    ] = None
    segments: Annotated[str | None, typer.Option(help="join or keep segmented packets.")] = None
    merge: Annotated[
        bool, typer.Option("--merge", help="Order passes that overlap, and drop duplicates.")
    ] = False
    follow: Annotated[
        bool, typer.Option("--follow", help="Read the last file as it grows, until Ctrl-C.")
    ] = False
    frames: Annotated[
        int | None,
        _for_frames(metavar="BYTES", help="The length of a TM or AOS frame, with any CRC."),
    ] = None
    frame_crc: Annotated[bool, _for_frames("--frame-crc", help="Frames end with a CRC-16.")] = False
    insert_zone: Annotated[int, _for_frames(metavar="BYTES", help="AOS: the insert zone.")] = 0
    ocf: Annotated[
        bool, _for_frames("--ocf", help="AOS: there is an operational control field.")
    ] = False
    fhec: Annotated[bool, _for_frames("--fhec", help="AOS: headers have error control.")] = False
    virtual_channel: Annotated[list[int] | None, _for_frames(help="Only this one. Repeatable.")] = (
        None
    )
    cadu: Annotated[
        bool, _for_frames("--cadu", help="Each frame follows a sync marker, at any bit.")
    ] = False
    randomised: Annotated[
        bool | None, _for_frames(help="Whether CADUs are randomised, as by default.")
    ] = None
    reed_solomon: Annotated[
        str | None, _for_frames(metavar="BASIS", help="The CADUs' code: dual or conventional.")
    ] = None
    interleave: Annotated[
        int | None, _for_frames(help="The code's depth. By default, the least that holds a frame.")
    ] = None
    readings: list["FileReading"] = field(default_factory=list, init=False)

    @property
    def paths(self) -> list[Path]:
        """The inputs that are files."""
        return [Path(name) for name in self.files if not texels.telemetry.is_address(name)]

    def _frames(self) -> "Frames | None":
        if self.interleave is not None and self.reed_solomon is None:
            raise ValueError("--interleave describes a code: give --reed-solomon too")
        has_link = self.cadu or self.reed_solomon is not None or self.randomised is not None
        format = self.insert_zone, self.frame_crc, self.ocf, self.fhec
        if self.frames is None:
            if has_link or any(format) or self.virtual_channel:
                raise ValueError("these options describe transfer frames: give --frames BYTES too")
            return None
        code = link = None
        if self.reed_solomon is not None:
            depth = -(-self.frames // 223) if self.interleave is None else self.interleave
            code = texels.coding.ReedSolomon(self.reed_solomon, depth)
        if has_link:
            link = texels.coding.Link(
                self.frames, reed_solomon=code, randomised=self.randomised is not False
            )
        return texels.telemetry.Frames(self.frames, *format, link, self.virtual_channel or None)

    @contextmanager
    def reading(self, title: str) -> Iterator["FileReading"]:
        """Give a pass over the inputs, with a progress bar. Ctrl-C ends a live one in good order."""
        from texels.io import is_plain_file
        from texels.telemetry import FileReading, Framing

        try:
            marker = (
                None if self.sync is None else bytes.fromhex(self.sync.lower().removeprefix("0x"))
            )
        except ValueError:
            raise ValueError(
                f"--sync must be hex digits, such as 1acffc1d, not {self.sync!r}"
            ) from None
        framing = Framing(self.prefix, marker, self._frames(), self.segments, self.merge)
        total: Any = sum(path.stat().st_size for path in self.paths)
        if self.follow or sum(map(is_plain_file, self.paths)) < len(self.files):
            total = None  # The bar then shows only that work goes on.
        with progress(title, total) as advance_to:

            def show(size: int, packets: int | None = None) -> None:
                advance_to(size, "" if packets is None else counted(packets, "packet"))

            reading = FileReading(self.files, framing, show, self.follow)
            self.readings.append(reading)
            with _ending_on_ctrl_c(reading):
                yield reading


@contextmanager
def _ending_on_ctrl_c(reading: "FileReading") -> Iterator[None]:
    """Make the first Ctrl-C or SIGTERM end a live source, as if it had closed."""
    numbers = (
        (signal.SIGINT, signal.SIGTERM) if reading.is_live and not reading.framing.merge else ()
    )

    def stop(*_: object) -> None:
        if reading.stop.is_set():
            raise KeyboardInterrupt
        reading.stop.set()

    usual = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def with_source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command, whose first parameter is `SourceOptions`, their fields as its own options."""
    shared = inspect.signature(SourceOptions).parameters
    files, *options = shared.values()
    own = list(inspect.signature(command).parameters.values())[1:]

    @wraps(command)
    def run(**given: Any) -> None:
        command(source := SourceOptions(**{name: given.pop(name) for name in shared}), **given)
        for reading in source.readings:
            if reading.failure:
                raise reading.failure

    parameters = [files, *own, *options]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
