"""A picture of a texture."""

from collections.abc import Sequence

import numpy as np

from texels.io import PathLike, escape_mathtext, new_figure
from texels.runtime import to_host
from texels.texture._texture import Texture

MOST_PANELS = 12
PIXELS = 400


def plot_texture(
    texture: Texture, names: Sequence[str], points: np.ndarray, path: PathLike
) -> None:
    """Draw a panel for each channel as the filter sees it, with the points. A volume is cut in half."""
    lines = [np.linspace(nodes.min(), nodes.max(), PIXELS) for nodes in texture.axes]
    if texture.ndim == 3:
        lines[2] = lines[2].mean(keepdims=True)
    grid = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
    values = to_host(texture.sample(grid)).reshape(*grid.shape[:2][: texture.ndim], -1)
    values = np.abs(values) if values.dtype.kind == "c" else values
    labels, panels = [escape_mathtext(name) for name in names], min(values.shape[-1], MOST_PANELS)
    columns, rows = min(panels, 4), -(-panels // 4)
    with new_figure(path, (4.0 * columns, 4.0 * rows)) as figure:
        for k in range(panels):
            axes = figure.add_subplot(rows, columns, k + 1)
            axes.set(title=labels[texture.ndim + k], xlabel=labels[0])
            if texture.ndim == 1:
                axes.plot(lines[0], values[:, k])
                axes.plot(
                    points[:1000, 0],
                    0 * points[:1000, 0],
                    "k|",
                    transform=axes.get_xaxis_transform(),
                )
                continue
            figure.colorbar(axes.pcolormesh(lines[0], lines[1], values[..., k].T))
            axes.plot(*points[:1000, :2].T, "r+")
            axes.set(ylabel=labels[1])
        if texture.ndim == 3:
            figure.suptitle(f"{labels[2]} = {lines[2][0]:g}")
