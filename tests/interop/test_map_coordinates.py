import numpy as np
import pytest
from scipy import ndimage

import texels as tx

MODES = ["constant", "grid-constant", "nearest", "reflect", "mirror", "grid-wrap"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("order", "prefilter"), [(0, True), (1, True), (3, True), (3, False)])
def test_equals_scipy(device, mode, order, prefilter):
    rng, xp = np.random.default_rng(0), tx.runtime.array_module(device)
    values, places = rng.random(30), rng.uniform(-8, 38, (1, 20, 30))
    places[:, :5] = (2 * places[:, :5]).round() / 2
    options = {"order": order, "mode": mode, "cval": -2.5, "prefilter": prefilter}
    found = tx.runtime.to_host(tx.map_coordinates(xp.asarray(values), places, **options))
    # SciPy pads a spline's samples by only 12 under these modes.
    inexact = order == 3 and mode in ("nearest", "grid-constant")
    np.testing.assert_allclose(
        found, ndimage.map_coordinates(values, places, **options), atol=1e-6 if inexact else 1e-12
    )


@pytest.mark.parametrize(
    ("dtype", "output"), [("u1", None), ("i2", None), ("u1", np.float64), ("f4", "i4")]
)
def test_types_as_scipy_rounds_them(dtype, output):
    rng = np.random.default_rng(0)
    values, places = (255 * rng.integers(0, 2, (9, 8))).astype(dtype), rng.uniform(-1, 9, (2, 200))
    found, expected = (
        f(values, places, output, cval=7.6) for f in (tx.map_coordinates, ndimage.map_coordinates)
    )
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert tx.map_coordinates(values, places, found) is found


@pytest.mark.parametrize(
    ("shape", "options", "named"),
    [((3,), {"order": 2}, "order=2"), ((3,), {"mode": "wrap"}, "'wrap'"), ((2,) * 9, {}, "not 9")],
)
def test_what_it_lacks_is_refused_by_name(shape, options, named):
    with pytest.raises(ValueError, match=named):
        tx.map_coordinates(np.zeros(shape), np.zeros((len(shape), 1)), **options)


@pytest.mark.parametrize(("dtype", "cval"), [("u1", -1), ("u1", 300), (bool, 0)])
def test_narrow_results_are_stored_as_scipy_does(dtype, cval):
    arguments = np.array([0, 1, 0], dtype), [[-2, 0.5, 1, 1.25]], None, 1, "constant", cval
    np.testing.assert_array_equal(
        tx.map_coordinates(*arguments), ndimage.map_coordinates(*arguments)
    )


def test_an_imaginary_part_is_never_dropped():
    with pytest.raises(TypeError, match="complex output"):
        tx.map_coordinates([1j, 2j], [[0.5]], float)
