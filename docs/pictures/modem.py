"""Draw the pictures of the pages on the modem. That of BY70-1 needs ../shared/data."""

import os
import re
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import texels as tx

DOCS = Path(__file__).resolve().parents[1]
RECORDINGS = DOCS.parents[1] / "shared" / "data" / "recordings"


def first_task(page):
    """Run a page's first block of Python, and give its variables."""
    names, text = {}, (DOCS / page).read_text("utf-8")
    exec(re.search(r"^```python\n(.*?)^```", text, re.M | re.S)[1], names)
    return SimpleNamespace(**names)


def by701(path):
    tx.modem.receive(RECORDINGS / "by701.wav", **tx.modem.profile("by701")).plot(path)


def profile(path):
    first_task("modem-profiles.md").r.plot(path)


def qam16(path):
    task = first_task("modem-constellations.md")
    tx.modem.plot_symbols(task.c, task.received, task.c.name, path)


def qam64(path):
    tx.modem.plot_symbols(tx.modem.constellation("nr_64qam"), np.zeros(0), "nr_64qam", path)


def rates(path):
    task, figure = first_task("modem-error-rates.md"), Figure((6, 3), dpi=90, layout="constrained")
    axes = figure.add_subplot(yscale="log", xlabel="Eb/N0 (dB)", ylabel="bit error rate")
    for label, found in {"QPSK alone": task.plain, "with the code": task.coded}.items():
        bars = abs(found.ber_interval.T - found.ber)
        axes.errorbar(found.ebn0_db, found.ber, bars, marker=".", capsize=3, label=label)
    axes.legend()
    figure.savefig(path)


PICTURES = {"by701": by701, "profile": profile, "16qam": qam16, "64qam": qam64, "rates": rates}
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    for name, draw in PICTURES.items():
        draw(path := DOCS / "images" / f"modem-{name}.png")
        picture = Image.open(path).convert("RGB")
        picture.thumbnail((860, 860))
        picture.quantize(128, Image.Quantize.FASTOCTREE).save(path)
