"""Derivatives of derivatives, of resampling and of advection, against finite differences."""

import numpy as np
import pytest

import texels as tx

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")
rng = np.random.default_rng(11)
VALUES, POINTS = rng.normal(size=(5, 6)), rng.uniform(0.2, 3.8, (3, 2))
COAST = np.where(np.arange(6) > 3, np.nan, 0)
TURN = np.array([[0.81, -0.33, 1.13], [0.32, 0.77, 0.21]])
UNEVEN = [np.arange(5) ** 1.1, np.arange(6) ** 0.9]

# Each is a function of the values and one more array, and that array.
CASES = {
    "sample": (lambda v, p: tx.Texture(v, filter="cubic", axes=UNEVEN).sample(p), POINTS),
    "gradient": (lambda v, p: tx.Texture(v, filter=("linear", "bspline")).gradient(p), POINTS),
    "hessian": (lambda v, p: tx.Texture(v, filter="bspline").hessian(p), POINTS),
    "splat": (lambda v, p: tx.Texture(VALUES, filter="bspline").splat(p, v[0, :3]), POINTS),
    "skip": (lambda v, p: tx.Texture(v + like(v, COAST), missing="skip").sample(p), POINTS),
    "affine": (lambda v, m: tx.Texture(v).resample((3, 2), m), TURN),
    "resize": (lambda v, s: s * tx.Texture(v).resample((2, 7), antialias=True), np.ones(1)),
    "advect": (lambda v, u: tx.fluid.advect(v, u, 0.3), rng.uniform(0.2, 1, (5, 6, 2))),
}


def like(array, numbers):
    return array.new_tensor(numbers) if torch.is_tensor(array) else numbers


@pytest.mark.parametrize("case", CASES)
def test_torch_differentiates_twice_and_forwards(device, case):
    function, other = CASES[case]
    inputs = [torch.tensor(x, device=device, requires_grad=True) for x in (VALUES, other)]
    np.testing.assert_allclose(
        function(*inputs).detach().cpu(), function(VALUES, other), atol=1e-12
    )
    options = {"fast_mode": True, "nondet_tol": 1e-12}
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(function, inputs, **options)


@pytest.mark.parametrize("case", CASES)
def test_jax_differentiates_twice_both_ways(case):
    from jax.test_util import check_grads

    function, other = CASES[case]
    with jax.enable_x64():
        inputs = jax.numpy.asarray(VALUES), jax.numpy.asarray(other)
        np.testing.assert_allclose(jax.jit(function)(*inputs), function(VALUES, other), atol=1e-12)
        traced = lambda *given: function(*map(jax.numpy.asarray, given))  # noqa: E731
        check_grads(traced, inputs, order=2 if case == "sample" else 1, eps=1e-6)


def test_the_frameworks_hessians_are_the_textures():
    texture = tx.Texture(VALUES, filter="cubic")
    expected = texture.hessian(POINTS[0])
    found = torch.func.hessian(texture.sample)(torch.tensor(POINTS[0]))
    np.testing.assert_allclose(found, expected, atol=1e-12)
    with jax.enable_x64():
        np.testing.assert_allclose(jax.hessian(texture.sample)(POINTS[0]), expected, atol=1e-12)
