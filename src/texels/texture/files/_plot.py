"""A picture of a texture."""

from collections.abc import Sequence

import numpy as np

from texels.io import PathLike, escape_mathtext, new_figure
from texels.runtime import to_host
from texels.texture._texture import Texture
from texels.texture.files._dates import coordinate_columns, date_axes

MOST_PANELS = 12
PIXELS = 400


def plot_texture(
    texture: Texture, names: Sequence[str], points: np.ndarray, path: PathLike
) -> None:
    """Draw a panel for each channel as the filter sees it, with the points. Other axes are cut in half."""
    lines = [np.linspace(nodes.min(), nodes.max(), PIXELS) for nodes in texture._descriptor.axes()]
    shown = _shown_axes(texture, names)
    lines = [x if k in shown else x.mean(keepdims=True) for k, x in enumerate(lines)]
    grid = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
    values = to_host(texture.sample(grid)).reshape(*[PIXELS] * len(shown), -1)
    values = values if shown == sorted(shown) else values.swapaxes(0, 1)
    x, y = lines[shown[0]], lines[shown[-1]]
    values = np.abs(values) if values.dtype.kind == "c" else values
    labels, panels = [escape_mathtext(name) for name in names], min(values.shape[-1], MOST_PANELS)
    for k, epoch in date_axes(texture).items():
        labels[k] += f" [s since {epoch}]" * (k in shown)
    columns, rows = min(panels, 4), -(-panels // 4)
    with new_figure(path, (4.0 * columns, 4.0 * rows)) as figure:
        for k in range(panels):
            axes = figure.add_subplot(rows, columns, k + 1)
            axes.set(title=labels[texture.ndim + k], xlabel=labels[shown[0]])
            if texture.ndim == 1:
                axes.plot(x, values[:, k])
                axes.plot(
                    points[:1000, 0],
                    0 * points[:1000, 0],
                    "k|",
                    transform=axes.get_xaxis_transform(),
                )
                continue
            figure.colorbar(axes.pcolormesh(x, y, values[..., k].T))
            axes.plot(*points[:1000, shown].T, "r+")
            axes.set(ylabel=labels[shown[1]])
        middle = coordinate_columns(texture, np.array([[line[0] for line in lines]]))
        cuts = [(labels[k], at[0]) for k, at in enumerate(middle) if k not in shown]
        figure.suptitle(
            ", ".join(f"{name} = {at:{'' if isinstance(at, str) else 'g'}}" for name, at in cuts)
        )


def _shown_axes(texture: Texture, names: Sequence[str]) -> list[int]:
    """Choose longitude and latitude, or else the first two axes that are not dates."""
    heads = [name.lower() for name in names[: texture.ndim]]
    on_a_map = [k for word in ("lon", "lat") for k, h in enumerate(heads) if h.startswith(word)]
    dates = date_axes(texture)
    return on_a_map if len(on_a_map) == 2 else sorted(range(len(heads)), key=dates.__contains__)[:2]
