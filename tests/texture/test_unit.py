"""`precision="hardware"`."""

import numpy as np
import pytest
from sampling_reference import scattered

import texels as tx

UNIT_MODES = ["clamp", "border", "wrap", "mirror"]


@pytest.mark.parametrize("mode", UNIT_MODES)
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_the_answers_recorded_on_an_h100(device, data, ndim, mode):
    recording = np.load(data / "texture_unit/h100.npz")
    grid, points = recording[f"grid{ndim}"], recording[f"points{ndim}_{mode}"]
    points = points.reshape(-1, ndim)[:, ::-1].astype(float)
    points = points * (grid.shape if mode in ("wrap", "mirror") else 1) - 0.5
    found = tx.Texture(grid, address=mode, precision="hardware", device=device).sample(points)
    off = np.abs(found - recording[f"values{ndim}_{mode}"])
    assert (off > 2e-7).sum() <= (mode in ("wrap", "mirror"))


@pytest.mark.parametrize(
    ("filter", "modes", "channels", "dtype"),
    [
        ("linear", ["border", "wrap"], (3,), "f4"),
        ("linear", ["clamp"], (2,), "c8"),
        ("linear", ["mirror", "clamp"], (), "u1"),
        ("bspline", ["mirror", "border"], (4,), "f2"),
        ("cubic", ["clamp", "border", "wrap"], (), "f4"),
    ],
)
def test_near_the_exact_filter_and_alike_on_both_devices(device, filter, modes, channels, dtype):
    shape = (6, 7, 5)[: len(modes)]
    values = np.random.default_rng(0).uniform(0, 200, shape + channels).astype(dtype)
    options = len(shape), filter, modes, 50.0
    points = scattered(shape, 999).astype("f4")
    found = tx.Texture(values, *options, precision="hardware", device=device).sample(points)
    assert 0 < np.abs(found - tx.Texture(values, *options).sample(points)).max() < 4
    model = tx.Texture(values, *options, precision="hardware").sample(points)
    assert (np.abs(found - model) > 1e-3).mean() < 0.005  # a coordinate can round either way


def test_nan_and_infinity(device):
    values = np.float32([1, np.nan, 3, 4])
    texture = tx.Texture(values, address="wrap", precision="hardware", device=device)
    found = texture.sample(np.float32([np.nan, np.inf, 0, 2.5, 2.0**100]))
    np.testing.assert_array_equal(found, [np.nan, np.nan, 1, 3.5, 1])


@pytest.mark.parametrize(
    ("values", "options", "named"),
    [
        (np.zeros(4), {}, "float64"),
        (np.zeros(4, "f4"), {"address": "reflect"}, "reflect"),
        (np.zeros(4, "f4"), {"filter": "catmull-rom"}, "catmull-rom"),
        (np.zeros((4, 5), "f4"), {"ndim": 1}, "4 channels"),
        (np.zeros(70000, "f4"), {}, "65536"),
        (np.zeros(3, "f4"), {"axes": [[0, 1, 5]]}, "evenly"),
    ],
)
def test_what_the_unit_lacks_is_refused(values, options, named):
    with pytest.raises(ValueError, match=named):
        tx.Texture(values, precision="hardware", **options)
