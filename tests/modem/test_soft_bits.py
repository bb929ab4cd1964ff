import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

import texels as tx
from texels.modem import Constellation, constellation, pam, psk, qam
from texels.modem.constellations._separable import find_separable_form

CASES = (
    *(name for name in tx.modem.names() if name.startswith("nr_")),
    *("wifi_16qam", "wifi_64qam", "dvbs2_8psk", "dvbs2_16apsk_2_3", "dvbs2_32apsk_3_4"),
)


def search(points, y, n0, method, prior):
    """The definition: a sum over all points."""
    width = prior.shape[-1]
    bits = np.arange(len(points))[:, None] >> np.arange(width)[::-1] & 1
    scores = -(abs(y[:, None] - points) ** 2) / n0[:, None] - prior @ bits.T
    add = logsumexp if method == "exact" else np.max
    return np.stack([add(scores[:, b == 0], 1) - add(scores[:, b == 1], 1) for b in bits.T], -1)


def assert_close(found, wanted, y, n0):
    """Rounding error grows as (1 + |y|) / N0."""
    bound = 16 * np.finfo(found.dtype).eps * (1 + abs(wanted) + ((1 + abs(y)) / n0)[..., None])
    np.testing.assert_array_less(abs(found - wanted), bound + 2e-12 * (1 + abs(wanted)))


@pytest.mark.parametrize("method", ["exact", "maxlog"])
@pytest.mark.parametrize("name", CASES)
def test_reference_cases(data, device, name, method):
    cases, c = np.load(data / "modem/llr_cases.npz"), constellation(name)
    y, n0 = cases[f"{name}.received"], cases["noise_variance"][:, None]
    for dtype in "f4", "f8":
        found = c.llr(y, n0, method, dtype=dtype, device=device)
        assert found.dtype == dtype
        assert_close(found, cases[f"{name}.{method}"], y, n0)
    found = c.llr(y[5], n0[5], method, cases[f"{name}.prior"], device=device)
    assert_close(found, cases[f"{name}.{method}_with_prior"], y[5], n0[5])


def shuffled(random, i, q):
    return np.add.outer(random.permutation(i), 1j * random.permutation(q)).ravel()


# Each makes tables of one structure: the number of axes that must be found, and how many are even.
TABLES = {
    "any labelling": (lambda r: shuffled(r, np.arange(8) / 4 - 1, np.arange(8) / 5), 2, 2),
    "rectangle": (lambda r: shuffled(r, np.arange(4) / 2 - 1, [-0.3, 0.5]), 2, 2),
    "uneven": (lambda r: shuffled(r, r.normal(size=4), r.normal(size=4)), 2, 0),
    "turned": (lambda r: qam(16).points * np.exp(1j * r.uniform(0.1, 1.4)), 2, 2),
    "upright PAM": (lambda r: 0.3 + 1j * r.permutation(pam(32).points), 1, 1),
    "scattered": (lambda r: r.normal(size=128).view(complex) / 2, 0, 0),
}


@pytest.mark.parametrize("kind", TABLES)
def test_each_fast_path_equals_the_search(device, kind):
    make, axes, even = TABLES[kind]

    @given(st.integers(0, 999), st.integers(1, 70), st.floats(-5, 2))
    def check(seed, count, power):
        random = np.random.default_rng(seed)
        c = Constellation(make(random))
        found = getattr(find_separable_form(c.points, np.dtype("f4")), "axes", ())
        assert (len(found), sum(axis.is_uniform for axis in found)) == (axes, even)
        y = random.normal(size=2 * count).astype("f4").view("c8")
        n0, prior = 10**power * random.uniform(1, 2, count), np.zeros((count, c.bits_per_symbol))
        apart = abs(y[:, None] - c.points) ** 2
        chosen = apart[np.arange(count), c.decide(y, device=device)]
        np.testing.assert_allclose(chosen, apart.min(axis=1), atol=1e-5)
        for method in "exact", "maxlog":
            wanted = search(c.points, y, n0, method, prior)
            assert_close(c.llr(y, n0, method, device=device), wanted, 2 * y, n0)
        prior = random.normal(0, 3, prior.shape)
        flipped = c.llr(y, n0, "maxlog", -prior, positive=1, device=device)
        assert_close(-flipped, search(c.points, y, n0, "maxlog", prior), 2 * y, n0)

    check()


@pytest.mark.parametrize("method", ["exact", "maxlog"])
def test_faults_that_peers_have_had(device, method):
    def llr(name, y, n0, **options):
        return constellation(name).llr(np.complex64(y), n0, method, device=device, **options)

    close = np.testing.assert_allclose
    close(llr("nr_16qam", (1 + 3j) / 10**0.5, 0.001), [400, 1600, 400, -400], rtol=1e-5)
    close(llr("nr_64qam", (7 + 7j) / 42**0.5, 0.01)[0], 152.38, atol=0.005)
    close(llr("nr_qpsk", 0.5 + 0.25j, 0.5), [2.8284, 1.4142], atol=1e-4)
    close(llr("nr_qpsk", 0.5 + 0.25j, 0.5, positive=1), [-2.8284, -1.4142], atol=1e-4)
    for name in "nr_qpsk", "nr_16qam", "dvbs2_32apsk_3_4":
        found = llr(name, [complex(np.nan, 1), complex(1, np.inf), 1], 0.1)
        assert np.isnan(found[:2]).all()
        assert np.isfinite(found[2]).all()


def test_a_bit_that_is_known(device):
    c, y, n0 = constellation("dvbs2_32apsk_3_4"), np.array([0.3 - 0.2j], "c8"), np.array([0.1])
    found = c.llr(y, n0, prior=[np.inf, 0, 0, 0, -np.inf], device=device)
    assert found[0, [0, 4]].tolist() == [np.inf, -np.inf]
    assert_close(found[:, 1:4], search(c.points[1:16:2], y, n0, "exact", np.zeros((1, 3))), y, n0)


def test_against_komm():
    komm = pytest.importorskip("komm")
    theirs, labels = komm.PSKConstellation(8), komm.ReflectedLabeling(3)
    y = np.random.default_rng(0).normal(size=100).view(complex)
    wanted = labels.marginalize(theirs.posteriors(y, 0.4))
    np.testing.assert_allclose(psk(8).llr(y, 0.4).ravel(), wanted, atol=1e-10)


def test_float32_kernels_for_the_gpu(ptx):
    with ptx("modem") as code:
        for c in constellation("nr_64qam"), constellation("dvbs2_32apsk_3_4"):
            y = c.modulate(bytes(15))
            c.demodulate(c.map(c.decide(y)))
            c.llr(y, 0.1, "maxlog")
        c.llr(y, 0.1)
        tx.modem.simulate_ber(c, 3)
        assert not any(".f64" in text for text in code)
        tx.modem.simulate_ber(c, 3, code=tx.coding.ReedSolomon(), channel="rayleigh")
        for name in "qpsk", "oqpsk", "fsk":
            tx.modem.receive(tx.modem.transmit(bytes(range(256)), name, 1), name, 1, 4)


@pytest.mark.parametrize("name", ["qpsk", "nr_64qam", "dvbs2_32apsk_3_4"])
@pytest.mark.parametrize("method", ["exact", "maxlog"])
def test_an_infinite_variance_erases_a_symbol_whatever_its_value(device, name, method):
    c, n0 = constellation(name), [0.1, np.inf, np.inf, np.inf, np.inf]
    y = np.array([1 + 1j, 0, 3 - 1j, np.nan, complex(np.inf, np.nan)], np.complex64)
    for prior in None, np.linspace(-2, 3, c.bits_per_symbol, dtype=np.float32):
        found = c.llr(y, n0, method, prior, device=device)
        np.testing.assert_allclose(found[0], c.llr(y[0], 0.1, method, prior), rtol=1e-5, atol=1e-5)
        assert (found[1:] == (0 if prior is None else prior)).all()
    assert not c.llr(y, np.inf, method, device=device).any()


def test_erasures_compile_for_the_gpu(ptx):
    with ptx() as code:
        qam(16).llr([1, 0], [0.1, np.inf], prior=1.0)
    assert len(code) == 1


def test_double_precision_results_are_rounded_for_jax_in_its_32_bit_mode():
    jnp, c = pytest.importorskip("jax.numpy"), qam(16)
    symbols = c.map(jnp.asarray([3, 9]), dtype=np.complex128)
    np.testing.assert_array_equal(symbols, c.points[[3, 9]].astype(np.complex64), strict=True)
    assert c.modulate(jnp.asarray([0x39], "u1"), dtype=np.complex128).tolist() == symbols.tolist()
    expected = c.llr(np.asarray(symbols), 0.3, dtype=np.float64).astype(np.float32)
    np.testing.assert_array_equal(c.llr(symbols, 0.3, dtype=np.float64), expected, strict=True)
