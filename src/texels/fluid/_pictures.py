"""Pictures of a flow: a plot, and an animation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from texels.fluid._solver import Solver
from texels.io import PathLike, atomic_output, new_figure
from texels.runtime import one_of, to_host

PIXELS = 480  # along an animation's longer side
SIGNED_QUANTITIES = "vorticity", "pressure"


def choose_quantity(flow: Solver, name: str | None) -> str:
    """Check the name of the quantity to draw. The default is the first scalar, or else the vorticity."""
    choices = [*flow.scalars, "vorticity", "speed", "pressure"]
    return one_of("the quantity to show", choices[0] if name is None else name, choices)


def cross_section(flow: Solver, name: str) -> np.ndarray:
    """Give the quantity on the middle plane of z, in rows of constant y. Solids are NaN."""
    plane: Any = (slice(None), slice(None), *(len(centres) // 2 for centres in flow.axes[2:]))
    if name in ("speed", "vorticity"):
        velocity = to_host(flow.velocity[plane])
        derivatives = [
            np.gradient(velocity[..., 1 - k], centres, axis=k)
            if len(centres) > 1
            else 0 * velocity[..., 0]
            for k, centres in enumerate(flow.axes[:2])
        ]
        values = (
            np.linalg.norm(velocity, axis=-1)
            if name == "speed"
            else derivatives[0] - derivatives[1]
        )
    else:
        values = to_host((flow.pressure if name == "pressure" else flow.scalars[name])[plane])
    return np.where(flow.solid[plane], np.nan, values).T


def _colours(name: str, frames: Sequence[np.ndarray]) -> tuple[Any, float, float]:
    """Choose a colour map and its range, which a few extreme cells do not set."""
    import matplotlib

    low, high = np.nanpercentile(frames, [0.5, 99.5])
    if name in SIGNED_QUANTITIES:
        high = max(-low, high)
        low = -high
    colours = matplotlib.colormaps["RdBu_r" if name in SIGNED_QUANTITIES else "inferno"]
    return colours.with_extremes(bad="0.5"), low, high if high > low else low + 1


def write_plot(flow: Solver, name: str, path: PathLike) -> None:
    """Draw a quantity's cross section, with axes and a colour bar."""
    values, (width, height, *_) = cross_section(flow, name), flow._setup.domain.size
    colours, low, high = _colours(name, [values])
    inches = 7 * np.array([width, height]) / max(width, height)
    with new_figure(path, (inches[0] + 2, inches[1] + 1)) as figure:
        axes = figure.add_subplot(title=f"{name} at t = {flow.time:g}", xlabel="x", ylabel="y")
        extent = 0, width, 0, height
        figure.colorbar(
            axes.imshow(values, colours, vmin=low, vmax=high, origin="lower", extent=extent)
        )


def write_animation(flow: Solver, name: str, frames: Sequence[np.ndarray], path: PathLike) -> None:
    """Write cross sections as the frames of a GIF. The last colour of its palette is for solids."""
    from PIL import Image

    colours, low, high = _colours(name, frames)
    palette = colours(np.append(np.linspace(0, 1, 255), np.nan), bytes=True)[:, :3].tobytes()
    size = np.array(flow._setup.domain.size[:2])
    pixels: Any = np.maximum(PIXELS * size / size.max(), 1).round().astype(int).tolist()
    images = []
    for frame in frames:
        levels = Image.fromarray(
            np.nan_to_num((frame[::-1] - low) / (high - low)).astype(np.float32)
        )
        smooth = np.asarray(levels.resize(pixels, Image.Resampling.BILINEAR)).clip(0, 1)
        solid = np.asarray(Image.fromarray(np.isnan(frame[::-1])).resize(pixels))
        images.append(Image.fromarray(np.where(solid, 255, 254 * smooth).astype(np.uint8)))
        images[-1].putpalette(palette)
    with atomic_output(path) as temporary:
        images[0].save(temporary, save_all=True, append_images=images[1:], duration=60, loop=0)
