"""Decode a damaged downlink, give each packet its time, and unpack the 12-bit samples inside."""

import struct
import warnings

import numpy as np

import texels as tx

CLOCK = tx.timestamps.CUC(4, 2, epoch="gps")
SCIENCE = tx.Layout({"seconds": "u32", "fraction": "u16", "samples": "bytes1536"})


def downlink() -> bytes:
    """A minute of a waveform, with noise in place of one packet and the last one cut off."""
    codes = CLOCK.layout.unpack(CLOCK.encode(np.datetime64("2024-05-10T09:27:00") + np.arange(60)))
    wave = np.rint(1500 * np.sin(np.arange(60 * 128) / 50)).astype(int).reshape(60, 128)
    samples = tx.bits.pack(wave, "i12")
    bodies = SCIENCE.pack(seconds=codes["coarse"], fraction=codes["fine"], samples=samples)
    packets = [
        struct.pack(">HHH", 81, 0xC000 | count, len(body) - 1) + body.tobytes()
        for count, body in enumerate(bodies)
    ]
    packets[20] = np.random.default_rng(0).bytes(77)
    return b"".join(packets)[:-10]


warnings.simplefilter("ignore", tx.telemetry.TelemetryWarning)  # the report is printed below
packets = tx.telemetry.decode(downlink(), tx.telemetry.Plan({81: SCIENCE}))
table = packets[81]
times = CLOCK.from_fields(table["seconds"], table["fraction"])
samples = tx.bits.unpack(table["samples"], "i12")

print(f"{table.rows} packets from {times[0]} to {times[-1]} UTC")
print(f"{samples.size} samples, from {samples.min()} to {samples.max()}")
print(*packets.report, sep="\n")
