"""The plain case: 10,000 packets of 196 bytes, of APID 81."""

from pathlib import Path

import numpy as np

from texels.bits import Layout
from texels.io import new_figure
from texels.telemetry import Plan, decode, index

PACKETS, LENGTH, APID = 10_000, 196, 81


def example_packets() -> tuple[bytes, Plan, np.ndarray]:
    """Return the packets, their definition, and the values of their field `volts`."""
    count = np.arange(PACKETS)
    volts = np.rint(2000 * np.sin(count / 400) * np.exp(-count / 6000)).astype(np.int16)
    stream = np.zeros((PACKETS, LENGTH // 2), ">u2")
    stream[:, 0], stream[:, 1], stream[:, 2] = APID, 0xC000 | count, LENGTH - 7
    stream[:, 3] = 5 << 12 | volts & 0xFFF
    plan = Plan({APID: Layout({"mode": "u4", "volts": "i12", "spare": f"pad{8 * (LENGTH - 8)}"})})
    return stream.tobytes(), plan, volts


def run(folder: Path, device: str) -> str:
    """Index, decode and plot the packets, check the results, and return a line about them."""
    data, plan, volts = example_packets()
    found = index(data)
    table = decode(data, plan, index=found, strict=True, device=device)[APID]
    is_correct = (
        found[:2].tolist() == [[0, LENGTH, APID], [LENGTH, LENGTH, APID]]
        and found.packets(APID, device=device).tobytes() == data
        and np.array_equal(table["volts"], volts)
    )
    if not is_correct:
        raise ArithmeticError("the decoded packets are not those that were sent")
    with new_figure(folder / "telemetry.png") as figure:
        axes = figure.subplots()
        axes.plot(table["CCSDS_SEQUENCE_COUNT"], table["volts"])
        axes.set(xlabel="sequence count", ylabel="signed 12-bit field", title=f"APID {APID}")
    return f"{len(found):,} packets decoded, from {found[0].tolist()}, {found[1].tolist()}"
