"""The whole chain: the telemetry demo's packets, sent as noisy QPSK and decoded again."""

from pathlib import Path

import numpy as np

from texels.coding import Convolutional, Link, ReedSolomon
from texels.demos._telemetry import APID, LENGTH, example_packets
from texels.modem import receive, transmit
from texels.telemetry import Frames, decode, encode

LINK = Link(1115, Convolutional(rate="7/8"), ReedSolomon(interleave=5))
HEADER_BYTES, SPACECRAFT = 6, 42
SYMBOL_RATE, SAMPLE_RATE, CARRIER, ESN0_DB = 1e6, 2.2e6, 30e3, 7.5


def _tm_frames(packets: np.ndarray) -> np.ndarray:
    """Lay the packets across TM frames, and fill the last with an idle packet."""
    size = LINK.frame_length - HEADER_BYTES
    idle = np.zeros(-(len(packets) + 7) % size + 7, np.uint8)
    idle[:6] = np.array([0x07FF, 0xC000, len(idle) - 7], ">u2").view(np.uint8)
    fields = np.concatenate([packets, idle]).reshape(-1, size)
    number = np.arange(len(fields))
    headers = np.empty((len(fields), 3), ">u2")
    first_packet = np.where(number * size <= len(packets), -number * size % LENGTH, 0x7FF)
    headers[:, 0], headers[:, 1] = SPACECRAFT << 4, number % 256 * 0x101
    headers[:, 2] = 0x1800 | first_packet
    return np.hstack([headers.view(np.uint8), fields])


def run(folder: Path, device: str) -> str:
    """Encode, frame, transmit, receive and decode the packets, and check that they are equal."""
    data, plan, volts = example_packets()
    columns = {"mode": np.full(len(volts), 5), "volts": volts}
    frames = _tm_frames(np.frombuffer(encode(plan, f"apid{APID}", columns), np.uint8))
    settings = "qpsk", SYMBOL_RATE, SAMPLE_RATE
    samples = transmit(frames, *settings, carrier=CARRIER, link=LINK, device=device)
    deviation = np.float32((SAMPLE_RATE / SYMBOL_RATE / 10 ** (ESN0_DB / 10) / 2) ** 0.5)
    rng = np.random.default_rng(0)
    for piece in np.array_split(samples.view(np.float32), 64):
        piece += deviation * rng.standard_normal(len(piece), np.float32)

    reception = receive(samples, *settings, link=LINK, keep_symbols=False, device=device)
    reception.plot(folder / "downlink.png")
    framing = Frames(LINK.frame_length)
    table = decode(reception.frames, plan, frames=framing, strict=True)[APID]
    packets = framing.packets(reception.frames).data
    if packets.tobytes() != data or not np.array_equal(table["volts"], volts):
        raise ArithmeticError("the packets that were received are not those that were sent")
    lines = f"{len(volts):,} packets sent as {len(samples):,} noisy samples, and decoded equal"
    return "\n    ".join([lines, *str(reception).splitlines()])
