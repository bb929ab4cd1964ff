"""Draw the pictures of the pages on textures and on users' functions, from the pages' own code."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import texels as tx

DOCS = Path(__file__).parents[1]


def first_task(page):
    """Run a page's first block of Python, and give its variables."""
    names = {}
    exec(
        re.search(r"^```python\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S)[1], names
    )
    return SimpleNamespace(**names)


def track(figure):
    task, axes = first_task("textures.md"), figure.add_subplot()
    lat, lon = np.arange(-40, 15, 0.25), np.arange(130, 215, 0.25)
    values = task.sea.sample((task.times[0], lat[:, None], lon))
    figure.colorbar(axes.pcolormesh(lon, lat, values, cmap="RdYlBu_r"), label="°C")
    _, north, east = task.track
    axes.plot(east % 360, north, "ko-")
    for x, y, value in zip(east % 360, north, task.sea.sample(task.track), strict=True):
        axes.annotate(f"{value:.2f}", (x, y), (4, 6), textcoords="offset points")
    axes.set(xlabel="longitude east", ylabel="latitude", facecolor="0.6", aspect=1)


def filters(figure):
    samples, (left, right) = [1.0, 3.0, 2.0, 5.0, 4.0], figure.subplots(1, 2)
    x = np.linspace(0, 4, 400)
    for name in "nearest", "linear", "cubic", "bspline", "catmull-rom", "keys":
        left.plot(x, tx.Texture(samples, filter=name).sample(x), label=name)
    x = np.linspace(-4, 8, 400)
    for name in "clamp", "border", "wrap", "mirror", "reflect", "extrapolate":
        right.plot(x, tx.Texture(samples, address=name).sample(x), label=name)
    for axes in left, right:
        axes.plot(samples, "ko")
        axes.legend(fontsize=8, loc="lower right")


def resample(figure):
    task = first_task("images.md")
    for axes, name in zip(figure.subplots(1, 3), ["aliased", "small", "turned"], strict=True):
        axes.imshow(getattr(task, name))
        axes.set(title=name, xticks=[], yticks=[])


def streamlines(figure):
    task, axes = first_task("kernels.md"), figure.add_subplot()
    paths = [task.starts[:250]]
    for _ in range(40):
        paths.append(task.streamline(paths[-1], task.wind, 0.0005))
    y, x = np.transpose(paths, (2, 0, 1))
    axes.plot(x, y, color="C0", linewidth=0.7)
    axes.plot(x[-1], y[-1], "C1.", markersize=3)
    axes.set(aspect=1, xlim=(0, 6.3), ylim=(0, 6.3))


PICTURES = {
    "textures-track": (track, (6, 3.4)),
    "textures-filters": (filters, (8, 3.2)),
    "textures-resample": (resample, (6, 2.3)),
    "streamlines": (streamlines, (3.8, 3.8)),
}

for name, (draw, size) in PICTURES.items():
    figure = Figure(size, dpi=90, layout="constrained")
    draw(figure)
    figure.savefig(path := DOCS / "images" / f"{name}.png")
    if name in ("textures-resample", "streamlines"):  # These are large in full colour.
        Image.open(path).convert("RGB").quantize(128).save(path)
