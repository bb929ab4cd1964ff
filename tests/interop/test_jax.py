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
        lambda f: lambda v, p: jax.vmap(jax.vmap(f, (0, None)), (None, 0))(v, p),
        lambda f: lambda v, p: jax.grad(lambda v: jax.vmap(loss(f), (None, 0))(v, p).sum())(v[0]),
        lambda f: lambda v, p: jax.jvp(f, (v[0], p[0]), (v[1], p[1])),
        lambda f: lambda v, p: jax.hessian(loss(f), (0, 1))(v[0], p[0]),
    ],
)
def test_under_each_transformation_it_equals_jaxs_own(device, transform):
    rng = np.random.default_rng(0)
    arrays = rng.random((3, 4, 5), "f4"), 9 * rng.random((3, 7, 2), "f4") - 2
    arrays = jax.device_put(arrays, jax.devices(device)[0])
    found, expected = (jax.tree.leaves(transform(f)(*arrays)) for f in (ours, theirs))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5)


def test_a_texture_from_outside_the_trace():
    texture = tx.Texture(np.array([1, 4, 9]))
    assert jax.jit(jax.grad(texture.sample))(1.5) == 5
    with pytest.raises(TypeError, match="can only be sampled"):
        jax.jit(lambda values: tx.Texture(values).shape)(np.ones(3))


@pytest.mark.parametrize("method", ["sample", "gradient", "splat"])
@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_second_derivatives_in_both_modes_match_differences(device, method, dtype):
    from jax.test_util import check_grads

    rng = np.random.default_rng(0)
    values, points = rng.random((5, 6, 2)).astype(dtype), 6 * rng.random((5, 2)) - 1
    options = {"ndim": 2, "filter": "cubic", "address": ["border", "wrap"], "fill": 2}

    def function(v, p):
        if method == "splat":
            return tx.Texture(v, **options).splat(p, v[:, 0])
        return getattr(tx.Texture(v, **options), method)(p)

    with jax.enable_x64(True):
        arrays = jax.device_put((values, points), jax.devices(device)[0])
        check_grads(jax.jit(function), arrays, order=2, eps=1e-6)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: tx.timestamps.from_counts(a([1167264018]), epoch="gps"),
        lambda a: tx.bits.unpack(a([1, 2, 3, 4, 5], "u1"), "u40"),
        lambda a: tx.bits.unpack(a(np.array([0.1], ">f8").view("u1")), "f64"),
        lambda a: tx.Layout({"x": "u8", "y": "u32"}).pack(x=a([1]), y=0),
        lambda a: tx.Texture([2**40], filter="nearest").sample(a([0.0])),
        lambda a: jax.jit(tx.Texture([2**40], filter="nearest").sample)(a([0.0])),
    ],
)
def test_a_result_that_jax_would_truncate_is_refused(call):
    with pytest.raises(ValueError, match="jax_enable_x64"):
        call(jax.numpy.asarray)
    with jax.enable_x64(True):
        assert call(jax.numpy.asarray).dtype.itemsize == 8


def test_64_bit_results_that_jax_can_hold_are_kept():
    data = jax.numpy.asarray([1, 2, 3, 4, 5], "u1")
    with jax.enable_x64(True):
        assert tx.bits.unpack(data, "u40").tolist() == [4328719365]
    assert tx.bits.unpack(data.at[0].set(0), "u40").tolist() == [33752069]
    assert tx.Texture([0.0, 0.1]).sample(jax.numpy.asarray([1.0])) == np.float32(0.1)
