import numpy as np
import pytest

import texels as tx

jax = pytest.importorskip("jax")


def ours(values, points):
    return tx.Texture(values, address="wrap").sample(points)


def theirs(values, points):
    from jax.scipy.ndimage import map_coordinates

    return map_coordinates(values, list(points.T), order=1, mode="wrap")


def loss(f):
    return lambda values, points: (f(values, points) ** 2).sum()


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: jax.jit(lambda v, p: f(v[0], p[0])),
        lambda f: lambda v, p: jax.grad(loss(f), (0, 1))(v[0], p[0]),
        lambda f: jax.vmap(f),
        lambda f: lambda v, p: jax.vmap(jax.vmap(f, (None, 0)), (None, 0))(v[0], p),
        lambda f: lambda v, p: jax.jit(jax.vmap(jax.grad(loss(f), (0, 1)), (None, 0)))(v[0], p),
        lambda f: lambda v, p: jax.vmap(jax.grad(loss(f), (0, 1)), (0, None))(v, p[0]),
    ],
)
def test_under_each_transformation_it_equals_jaxs_own(device, transform):
    rng = np.random.default_rng(0)
    arrays = rng.random((3, 4, 5), "f4"), 9 * rng.random((3, 7, 2), "f4") - 2
    arrays = jax.device_put(arrays, jax.devices(device)[0])
    found, expected = (jax.tree.leaves(transform(f)(*arrays)) for f in (ours, theirs))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


def test_a_texture_from_outside_the_trace():
    texture = tx.Texture(np.array([1, 4, 9]))
    assert jax.jit(jax.grad(texture.sample))(1.5) == 5
    with pytest.raises(NotImplementedError, match="differentiable once"):
        jax.grad(jax.grad(texture.sample))(1.5)
    with pytest.raises(TypeError, match="can only be sampled"):
        jax.jit(lambda values: tx.Texture(values).gradient([0.5]))(np.ones(3))
