"""Profiles: a downlink's modulation, rates and coding, in TOML."""

import tomllib
from importlib import resources
from pathlib import Path
from typing import Any

from texels.coding import Convolutional, Link, ReedSolomon
from texels.io import FormatError, PathLike, read_text
from texels.modem.modulations import MODULATIONS
from texels.runtime import one_of, suggestion

NUMBER = int, float
KEYS: dict[str, Any] = {
    "modulation": str,
    **dict.fromkeys(("symbol_rate", "sample_rate", "rolloff", "carrier", "deviation"), NUMBER),
    "link": {
        "frame_length": int,
        "marker": str,
        "randomised": bool,
        "differential": bool,
        "convolutional": {"polynomials": list, "inverted": list, "rate": str},
        "reed_solomon": {"basis": str, "interleave": int},
    },
    "frames": {
        "insert_zone": int,
        "crc": bool,
        "ocf": bool,
        "fhec": bool,
        "virtual_channels": list,
    },
}
KINDS = {
    str: "text in quotes",
    NUMBER: "a number",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
}


def profile_names() -> list[str]:
    """Return the names of the built-in profiles."""
    files = (resources.files(__package__) / "profiles").iterdir()
    return sorted(file.name.removesuffix(".toml") for file in files)


def profile_text(name_or_path: PathLike) -> str:
    """Return the TOML of a built-in profile, or of a file."""
    name, names = str(name_or_path), profile_names()
    if name in names:
        return (resources.files(__package__) / "profiles" / f"{name}.toml").read_text("utf-8")
    if not Path(name).exists():
        raise FileNotFoundError(
            f"{name} is not a file or a built-in profile ({', '.join(names)})."
            + suggestion(name.lower(), names)
        )
    return read_text(name)


def _check(table: dict[str, Any], kinds: dict[str, Any], prefix: str = "") -> None:
    for key, value in table.items():
        kind = kinds[one_of(f"a key of {prefix[:-1] or 'the profile'}", key, kinds)]
        if isinstance(kind, dict):
            if not isinstance(value, dict):
                raise TypeError(f"{prefix}{key} must be a table, as [{prefix}{key}], not {value!r}")
            _check(value, kind, f"{prefix}{key}.")
        elif not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
            raise TypeError(f"{prefix}{key} must be {KINDS[kind]}, not {value!r}")


def _link(keys: dict[str, Any]) -> Link:
    if "frame_length" not in keys:
        raise ValueError("link needs a frame_length")
    for name, code in ("convolutional", Convolutional), ("reed_solomon", ReedSolomon):
        if name in keys:
            keys[name] = code(**keys[name])
    if "marker" in keys:
        try:
            keys["marker"] = bytes.fromhex(keys["marker"].lower().removeprefix("0x"))
        except ValueError:
            raise ValueError(f"link.marker must be hex digits, not {keys['marker']!r}") from None
    return Link(**keys)


def read_profile(name_or_path: PathLike) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a profile's arguments for `receive`, and those for `telemetry.Frames`."""
    text = profile_text(name_or_path)
    try:
        _check(keys := tomllib.loads(text), KEYS)
        if "modulation" in keys:
            one_of("modulation", keys["modulation"], MODULATIONS)
        if "link" in keys:
            keys["link"] = _link(keys["link"])
    except (ArithmeticError, RecursionError, TypeError, ValueError) as error:
        raise FormatError(f"{name_or_path}: {error}") from None
    frames = keys.pop("frames", {})
    return keys, frames


def profile(name_or_path: PathLike) -> dict[str, Any]:
    """Return the arguments of `receive` or `transmit` that a profile gives.

    The built-in ones are "meteor-lrpt", "by701", "trisat" and "ccsds". Any other name is the path
    of a TOML file, such as one that `texels modem profile NAME` has printed.

    >>> import texels as tx
    >>> settings = tx.modem.profile("meteor-lrpt")
    >>> settings["modulation"], settings["symbol_rate"], settings["link"].frame_length
    ('qpsk', 72000, 892)
    """
    return read_profile(name_or_path)[0]
