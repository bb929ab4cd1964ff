"""The plain case of each tool, on built-in inputs.

Each demo is a function of a folder for its pictures and a device. It checks its answers, raises if
one is wrong, and returns a line about them.
"""

from collections.abc import Callable
from pathlib import Path

from texels.demos import _downlink, _fluid, _modem, _orbits, _telemetry, _texture, _timestamps

DEMOS: dict[str, Callable[[Path, str], str]] = {
    "texture": _texture.run,
    "timestamps": _timestamps.run,
    "telemetry": _telemetry.run,
    "modem": _modem.run,
    "downlink": _downlink.run,
    "orbits": _orbits.run,
    "fluid": _fluid.run,
}
