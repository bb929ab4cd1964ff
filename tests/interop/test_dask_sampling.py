import numpy as np
import pytest

import texels as tx

array = pytest.importorskip("dask.array")


@pytest.mark.parametrize(
    ("shape", "ndim", "points"),
    [((5, 6, 3), 2, (40, 7, 2)), ((5, 6), 2, (40, 2)), ((5,), 1, (40,))],
)
def test_sampling_is_lazy_and_the_same(shape, ndim, points):
    rng = np.random.default_rng(0)
    texture, places = tx.Texture(rng.random(shape), ndim), 5 * rng.random(points)
    lazy = texture.sample(array.from_array(places, (9, 1, 1)[: len(points)]))
    assert isinstance(lazy, array.Array)
    assert sum(str(key).startswith("texture-") for key in lazy.dask) == 1
    assert lazy.shape == texture.sample(places).shape
    np.testing.assert_array_equal(lazy.compute(), texture.sample(places))


def test_a_lazy_sample_is_of_the_values_that_the_texture_had():
    texture = tx.Texture([1.0, 3.0])
    lazy = texture.sample(array.full((4, 1), 0.5))
    texture.update([5.0, 7.0])
    assert (lazy.compute() == 2).all()
