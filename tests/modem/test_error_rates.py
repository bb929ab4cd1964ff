import numpy as np
import pytest
from scipy.special import erfc
from scipy.stats import binomtest

import texels as tx
from texels.modem import Constellation, constellation, pam, psk, qam, simulate_ber

UNEVEN = Constellation(np.add.outer([0, 5, 2, 9], [3j, -1j]).ravel())


@pytest.mark.parametrize("channel", ["awgn", "rayleigh"])
@pytest.mark.parametrize("c", [psk(2), psk(8), pam(4), qam(4), qam(64), UNEVEN], ids=str)
def test_intervals_hold_theory(device, c, channel):
    found = simulate_ber(
        c, [-5, 3, 8], channel=channel, errors=5000, confidence=0.9999, device=device
    )
    assert ((found.bit_errors >= 5000) & (found.bit_errors < 40_000)).all()
    for (low, high), theory in (
        (found.ber_interval.T, found.ber_theory),
        (found.ser_interval.T, found.ser_theory),
    ):
        assert ((low < theory) & (theory < high) & (high < 1.3 * low)).all()


def test_theory_is_the_textbooks():
    snr = 10 ** (np.array([0, 6, 13]) / 10)

    def theory(c, channel="awgn"):
        return simulate_ber(c, [0, 6, 13], channel=channel, max_bits=1)

    q = [erfc(k * np.sqrt(0.4 * snr)) / 2 for k in (1, 3, 5)]
    np.testing.assert_allclose(theory(qam(4)).ber_theory, erfc(np.sqrt(snr)) / 2)
    np.testing.assert_allclose(theory(qam(16)).ber_theory, (3 * q[0] + 2 * q[1] - q[2]) / 4)
    np.testing.assert_allclose(theory(qam(16)).ser_theory, 3 * q[0] - 2.25 * q[0] ** 2)
    faded = theory(psk(2), "rayleigh")
    np.testing.assert_allclose(faded.ber_theory, (1 - np.sqrt(snr / (1 + snr))) / 2)
    np.testing.assert_allclose(faded.ser_theory, faded.ber_theory)


def test_intervals_cover_as_often_as_they_say(device):
    runs = [simulate_ber(qam(64), 15, k, channel="rayleigh", device=device) for k in range(400)]
    held = [run.ber_interval[0] < run.ber_theory < run.ber_interval[1] for run in runs]
    assert 0.92 < np.mean(held) < 0.985
    exact = binomtest(runs[0].symbol_errors, runs[0].symbols).proportion_ci()
    np.testing.assert_allclose(runs[0].ser_interval, exact)


def test_a_table_with_no_theory_against_numpy(device):
    c, random, count = constellation("dvbs2_16apsk_2_3"), np.random.default_rng(0), 200_000
    sent = random.integers(0, 16, count)
    fade, noise = random.normal(0, 0.5**0.5, (2, 2 * count)).view(complex)
    y = fade * c.points[sent] + noise / 40**0.5
    chosen = abs(y[:, None] - fade[:, None] * c.points).argmin(axis=1)
    found = simulate_ber(c, 10, channel="rayleigh", errors=10**5, device=device)
    assert found.ber == pytest.approx(np.bitwise_count(sent ^ chosen).mean() / 4, rel=0.025)
    assert np.isnan(found.ber_theory)


def test_a_seed_fixes_the_counts(device):
    found = simulate_ber(qam(64), [9, 12], 7, errors=20_000, device=device).bit_errors
    tx.set_threads(1)
    try:
        assert simulate_ber(qam(64), 12, 7, errors=20_000).bit_errors == found[1]
    finally:
        tx.set_threads(None)
    assert simulate_ber(qam(64), 12, 8, errors=20_000).bit_errors != found[1]


def test_no_errors_gives_an_upper_bound(device):
    found = simulate_ber(qam(4), 30, max_bits=256_000, device=device)
    assert (found.bits, found.ber, found.ber_interval[0]) == (256_000, 0, 0)
    assert found.ser_interval[1] == pytest.approx(-np.log(0.025) / 128_000, rel=1e-4)


def test_coded_rates_agree_with_the_code_s_known_curve(device):
    options = {"errors": 4000, "device": device, "code": tx.coding.Convolutional()}
    rates = tx.modem.simulate_ber(tx.modem.qam(4), [2, 3], **options)
    assert rates.ber_interval[1, 0] < 3.6e-4 < rates.ber_interval[1, 1]  # as libfec measures
    np.testing.assert_allclose(rates.ser, rates.ser_theory, rtol=0.01)
    assert (rates.fer_interval[:, 0] < rates.fer).all() and "FER" in str(rates)


@pytest.mark.parametrize("channel, ebn0_db", [("awgn", 5.7), ("rayleigh", 15.0)])
def test_reed_solomon_s_frame_error_rate_is_binomial(device, channel, ebn0_db):
    from scipy.stats import binom

    link = tx.coding.Link(223, reed_solomon=tx.coding.ReedSolomon())
    options = {"errors": None, "max_bits": 2e6, "confidence": 0.999, "channel": channel}
    for code in link, link.reed_solomon:
        rates = tx.modem.simulate_ber(tx.modem.psk(2), ebn0_db, code=code, device=device, **options)
        wanted = binom.sf(16, 255, 1 - (1 - rates.ser_theory) ** 8)
        assert rates.fer_interval[0] < wanted < rates.fer_interval[1] and wanted > 0.01
