"""The demo's sampling job."""

from pathlib import Path

import numpy as np

from texels.io import new_figure
from texels.texture import Texture


def _wave(points: np.ndarray) -> np.ndarray:
    return np.sin(0.6 * points[..., 0]) * np.cos(0.5 * points[..., 1])  # type: ignore[no-any-return]


def run(folder: Path, device: str) -> str:
    samples = _wave(np.moveaxis(np.mgrid[:16, :16], 0, -1)).astype(np.float32)
    points = np.moveaxis(np.mgrid[0:15:1024j, 0:15:1024j], 0, -1).astype(np.float32, order="C")
    # The bounds are the filters' own errors: h² f''/8 for linear, and about h⁴ f''''/25 for cubic.
    bounds, errors = {"nearest": 0.3, "linear": 0.08, "cubic": 0.008}, []
    with new_figure(folder / "texture.png", (10.5, 3.7)) as figure:
        for k, (filter, bound) in enumerate(bounds.items()):
            found = Texture(samples, 2, filter, "extrapolate", device=device).sample(points)
            error = np.abs(found - _wave(points)).max()
            if not error < bound:
                raise RuntimeError(f"the {filter} filter is off by {error}, which is over {bound}")
            errors.append(f"{filter} {error:.1e}")
            axes = figure.add_subplot(1, 3, k + 1, title=filter, xticks=[], yticks=[])
            axes.imshow(found[::4, ::4], cmap="RdBu")
    return f"a 16×16 wave at 1024² points; largest error: {', '.join(errors)}"
