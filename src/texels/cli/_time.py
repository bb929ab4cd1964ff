"""The `texels time` commands."""

import re
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

app = typer.Typer(no_args_is_help=True, help="Pack and unpack time codes.")

CodeOption = Annotated[
    str,
    typer.Option(
        help="date-hour; cuc or cds, with sizes in bytes if not cuc4.2 and cds2.2; "
        "or calendar fields, as in year=u12,day_of_year=u9,hour=u5."
    ),
]
EpochOption = Annotated[
    str | None, typer.Option(help="For cuc and cds: a date, ccsds, gps, j2000 or unix.")
]
ScaleOption = Annotated[
    str | None, typer.Option(help="For cuc and cds: the clock, as utc, tai or gps.")
]
BitOrderOption = Annotated[str, typer.Option(help="For calendar fields: msb or lsb.")]


def _time_code(text: str, epoch: str | None, scale: str | None, bit_order: str) -> Any:
    """Return the `Calendar`, `CUC` or `CDS` that the options describe."""
    from texels import timestamps
    from texels.bits import Layout

    if bit_order != "msb" and "=" not in text:
        warnings.warn("--bit-order has an effect only on a list of calendar fields", stacklevel=1)
    if found := re.fullmatch(r"(cuc|cds)(?:(\d+)\.(\d+))?", text.lower()):
        sizes = map(int, found.groups()[1:]) if found[2] else ()
        clock = {"scale": scale} | ({"epoch": epoch} if epoch else {})
        return getattr(timestamps, found[1].upper())(*sizes, **clock)
    if epoch or scale:
        raise ValueError("--epoch and --scale are for the codes cuc and cds")
    if text.lower().replace("_", "-") == "date-hour":
        return timestamps.DATE_HOUR
    pairs = [part.strip().partition("=") for part in text.split(",")]
    if not all(mark for _, mark, _ in pairs):
        raise ValueError(f"--code is date-hour, cuc, cds or a list of name=type, not {text!r}")
    if len({name for name, _, _ in pairs}) < len(pairs):
        raise ValueError(f"--code has two fields of the same name: {text!r}")
    return timestamps.Calendar(Layout({name: kind for name, _, kind in pairs}, bit_order))


def _parse_each(given: list[str] | None, parse: Callable[[str], Any], what: str) -> list[Any]:
    """Parse each argument or, if there is none, each line of standard input."""
    found = []
    for text in given or filter(None, map(str.strip, sys.stdin)):
        try:
            found.append(parse(text))
        except (ValueError, OverflowError):
            raise ValueError(f"row {len(found)}: {text[:60]!r} is not {what}") from None
    return found


@app.command()
def pack(
    times: Annotated[
        list[str] | None, typer.Argument(help="ISO 8601 times; or lines of input.")
    ] = None,
    code: CodeOption = "date-hour",
    epoch: EpochOption = None,
    scale: ScaleOption = None,
    bit_order: BitOrderOption = "msb",
) -> None:
    """Print each time's code: a number, in hexadecimal if it has over 32 bits."""
    from texels.timestamps import parse_time

    time_code = _time_code(code, epoch, scale, bit_order)
    parsed = _parse_each(times, parse_time, "a time that exists, such as 2017-04-21T00:00")
    bits, order = time_code.layout.bits, "big" if time_code.layout.bit_order == "msb" else "little"
    for packed in time_code.encode(parsed):
        number = int.from_bytes(packed.tobytes(), order) if bits > 64 else int(packed)  # type: ignore[arg-type]
        print(number if bits <= 32 else f"0x{number:0{-(-bits // 8) * 2}x}")


@app.command()
def unpack(
    codes: Annotated[
        list[str] | None, typer.Argument(help="Numbers, or 0x...; or lines of input.")
    ] = None,
    code: CodeOption = "date-hour",
    epoch: EpochOption = None,
    scale: ScaleOption = None,
    bit_order: BitOrderOption = "msb",
    nat: Annotated[bool, typer.Option("--nat", help="Print NaT for an impossible date.")] = False,
) -> None:
    """Print each code's time, in UTC."""
    import numpy as np

    time_code = _time_code(code, epoch, scale, bit_order)
    bits, order = time_code.layout.bits, "big" if time_code.layout.bit_order == "msb" else "little"
    size = -(-bits // 8)

    def parse(text: str) -> int:
        number = int(text, 16 if text.lower().startswith("0x") else 10)
        if number >> (8 * size if bits > 64 else bits):
            raise OverflowError
        return number

    numbers = _parse_each(codes, parse, f"a number of {bits} bits")
    packed = (
        b"".join(n.to_bytes(size, order) for n in numbers)
        if bits > 64
        else np.array(numbers, np.uint64)
    )
    for time in time_code.decode(packed, errors="nat" if nat else "raise"):
        print(time)
