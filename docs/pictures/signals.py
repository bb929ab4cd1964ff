"""Draw the pictures of the pages on telemetry, coding, layouts and timestamps.

Those of real missions need their files in ../shared/data.
"""

import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import texels as tx

DOCS = Path(__file__).parents[1]
DATA = DOCS.parents[1] / "shared" / "data"


def first_task(page):
    """Run a page's first block of Python, and give its variables."""
    names, text = {}, (DOCS / page).read_text("utf-8")
    exec(re.search(r"^```python\n(.*?)^```", text, re.M | re.S)[1], names)
    return SimpleNamespace(**names)


def shrink(path):
    picture = Image.open(path).convert("RGB")
    picture.thumbnail((720, 720))
    picture.quantize(64).save(path)


def plot_command(name, *words):
    path = DOCS / "images" / f"{name}.png"
    subprocess.run(
        [sys.executable, "-m", "texels", "telemetry", "plot", *words, "-o", path], check=True
    )
    shrink(path)


def orbit():
    source, plan = (next(DATA.glob(f"telemetry/jpss/*.{end}")) for end in ("DAT1", "xml"))
    time = "--time-field", "DOY,MSEC,USEC", "--time-code", "cds"
    plot_command("telemetry-orbit", source, "--plan", plan, "--field", "ADGPSPOSX,ADGPSVELX", *time)


def limits():
    plan, name = DATA / "xtce/databases/BogusSAT-2.xml", "CCSDS_SpacePacket1"
    real = tx.telemetry.decode(plan.with_suffix(".bin"), plan)[name].raw
    columns = {field: values[0] for field, values in real.items() if "CCSDS" not in field}
    columns["Battery_Voltage"] = 13.6 - 1.8 * np.linspace(0, 1, 300) ** 2
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder) / "packets").write_bytes(
            tx.telemetry.encode(plan, name, columns, True)
        )
        plot_command("telemetry-limits", source, "--plan", plan, "--field", "Battery_Voltage")


def euclid(axes):
    found = tx.telemetry.Frames(1113).packets(DATA / "downlink/euclid/frames.u8")
    apids, rows = np.unique(found.apid, return_inverse=True)
    axes.plot(found.offset / 1e6, rows, "|")
    lost = [finding.offset / 1e6 for finding in found.report["lost"]]
    axes.vlines(lost, -0.5, len(apids) - 0.5, "C3", "dashed", label="frames lost")
    axes.set_yticks(range(len(apids)), apids)
    axes.set(xlabel="offset in the file (MB)", ylabel="APID")
    axes.legend(loc="upper center")


def frames(axes):
    task, rates = first_task("coding.md"), np.geomspace(1e-5, 1e-2, 25)
    for label, link in {"no code": tx.coding.Link(892), "Reed-Solomon": task.link}.items():
        bits, sent = np.unpackbits(link.encode(task.frames)), set(map(bytes, task.frames))
        found = (link.decode(np.packbits(bits ^ (task.rng.random(bits.size) < p))) for p in rates)
        lost = [100 - 100 * len(sent & set(map(bytes, one.frames))) / len(sent) for one in found]
        axes.semilogx(rates, lost, ".-", label=label)
    axes.set(xlabel="share of bits that are wrong", ylabel="frames lost or wrong (%)")
    axes.legend()


def spectrum(axes):
    axes.stairs(first_task("bits.md").spectrum, 32 * np.arange(129), fill=True)
    axes.set(xlabel="energy (channel)", ylabel="photons")


def leap(axes):
    seconds = np.linspace(0, 4, 200)
    utc = tx.timestamps.from_counts(0x6EFAA522 + seconds, epoch="ccsds")
    axes.plot(seconds, (utc - np.datetime64("2017-01-01")) / np.timedelta64(1, "s"))
    axes.set_yticks([-2, -1, 0, 1], ["23:59:58", "23:59:59", "00:00:00", "00:00:01"])
    axes.set(xlabel="seconds on the spacecraft's clock", ylabel="UTC")


warnings.simplefilter("ignore", tx.telemetry.TelemetryWarning)
orbit()
limits()
PICTURES = {
    "downlink-euclid": euclid,
    "coding-frames": frames,
    "bits-spectrum": spectrum,
    "timestamps-leap": leap,
}
for name, draw in PICTURES.items():
    figure = Figure((6, 2.6), dpi=90, layout="constrained")
    draw(figure.add_subplot())
    figure.savefig(path := DOCS / "images" / f"{name}.png")
    shrink(path)
