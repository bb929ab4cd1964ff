"""Undo a lens's barrel distortion, and check the result against the scene that was photographed."""

import numpy as np

import texels as tx

STRENGTH, SIDE = 0.15, 512


def scene(places):
    """Soft coloured checks, at places from -1 to 1."""
    return np.sin(9 * places[..., :1] + np.arange(3)) * np.sin(9 * places[..., 1:])


def stretch(places):
    return 1 + STRENGTH * (places**2).sum(-1, keepdims=True)


pixels = np.moveaxis(np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j], 0, -1)
photograph = scene(pixels * stretch(pixels))

sources = pixels  # where the lens put each pixel of the scene
for _ in range(20):
    sources = pixels / stretch(sources)

for filter in "nearest", "linear", "cubic":
    texture = tx.Texture(photograph, ndim=2, filter=filter, origin=-1, spacing=2 / (SIDE - 1))
    print(f"{filter:8} largest error {np.abs(texture.sample(sources) - scene(pixels)).max():.1e}")
