import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import texels as tx
from texels.modem import Constellation, constellation, pam, psk, qam


def test_the_standards_tables(data):
    tables = json.loads((data / "modem/constellations.json").read_text())
    assert tx.modem.names() == list(tables)
    for name, table in tables.items():
        wanted = np.array(table["points"]) @ [1, 1j]
        np.testing.assert_allclose(constellation(name).points, wanted, atol=3e-15, err_msg=name)


@pytest.mark.parametrize("c", [psk(2), psk(8), psk(64), pam(2), pam(32), qam(4), qam(256)], ids=str)
def test_gray_neighbours_differ_in_one_bit(c):
    apart = abs(c.points[:, None] - c.points) + 9 * np.eye(len(c))
    a, b = np.nonzero(apart < apart.min() * 1.001)
    assert len(a) >= len(c)
    assert (np.bitwise_count(a ^ b) == 1).all()
    assert c.energy == pytest.approx(1)


@pytest.mark.parametrize(("name", "evm"), [("qpsk", -29.7), ("16qam", -30.8), ("64qam", -30.6)])
def test_real_wifi_symbols(data, device, name, evm):
    c, arrays = constellation(f"wifi_{name}"), np.load(data / "modem/wifi/symbols.npz")
    received, sent = arrays[f"wifi_{name}.received"], arrays[f"wifi_{name}.sent"]
    np.testing.assert_array_equal(c.decide(received, device=device), sent)
    bits = np.unpackbits(sent[..., None], axis=-1)[..., -c.bits_per_symbol :]
    np.testing.assert_array_equal(c.llr(received, 1e-3, "maxlog", device=device) < 0, bits)
    assert 20 * np.log10(c.evm(received, sent, device=device)) == pytest.approx(evm, abs=0.06)


def test_the_plain_case(device):
    table = 2**0.5 * np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)])
    labels = np.zeros((8, 8), int)
    labels.flat[:16] = 2, 1, 0, 3, 1, 2, 1, 0, 1, 2, 1, 0, 0, 0, 3, 3
    c, wanted = Constellation(table), (table @ [1, 1j]).astype("c8")[labels]
    words = np.array([0xF01919C6, 0, 0, 0], "u4")
    np.testing.assert_array_equal(c.modulate(words, "lsb", device=device).reshape(8, 8), wanted)
    np.testing.assert_array_equal(c.map(labels, device=device), wanted)
    np.testing.assert_array_equal(c.map(labels.T * 1.0, device=device), wanted.T)
    assert Constellation(table, normalise=True).energy == pytest.approx(1)
    assert pickle.loads(pickle.dumps(c)).map(3) == c.map(3)


@pytest.mark.parametrize("order", ["msb", "lsb"])
@pytest.mark.parametrize("width", [1, 3, 5, 6, 8, 10, 15])
def test_bytes_and_back(device, width, order):
    c = Constellation(np.arange(1 << width))
    weights = 1 << np.arange(width)[:: -1 if order == "msb" else 1]

    @given(st.integers(0, 2500), st.sampled_from([(), (3,)]))
    def check(size, rows):
        data = np.random.default_rng(size).integers(0, 256, (*rows, size), "u1")
        bits = np.unpackbits(data, axis=-1, bitorder="big" if order == "msb" else "little")
        bits = np.pad(bits, [(0, 0)] * len(rows) + [(0, -8 * size % width)])
        symbols = c.modulate(data, order, pad=True, device=device)
        wanted = bits.reshape(*rows, bits.shape[-1] // width, width) @ weights
        np.testing.assert_array_equal(symbols, wanted)
        back = c.demodulate(symbols, order, device=device)
        assert back.shape[-1] == -(-bits.shape[-1] // 8)
        np.testing.assert_array_equal(back[..., :size], data)
        assert not back[..., size:].any()
        trimmed = c.demodulate(symbols, order, trim=True, device=device)
        np.testing.assert_array_equal(trimmed, back[..., : bits.shape[-1] // 8])

    check()


def test_single_bits(device):
    c, bits = psk(8), np.array([[1, 1, 0, 0, 1], [0, 0, 1, 1, 1]], bool)
    symbols = c.modulate_bits(bits, pad=True, dtype=complex, device=device)
    np.testing.assert_array_equal(symbols, c.points[[[6, 2], [1, 6]]])
    back = c.demodulate_bits(symbols, device=device)
    np.testing.assert_array_equal(back, np.pad(bits, [(0, 0), (0, 1)]))


def test_any_number_of_points(device):
    c = Constellation([0, 1, 1j])
    assert c.decide(c.map([2, 0, 1], device=device) + 0.2, device=device).tolist() == [2, 0, 1]
    with pytest.raises(ValueError, match="power of two"):
        c.modulate(b"a")


def test_gpu_arrays_stay_there(cupy):
    c, data = constellation("nr_64qam"), cupy.arange(255, dtype="u1")
    symbols = c.modulate(data)
    soft = c.llr(symbols, cupy.full(symbols.shape, 0.01), prior=np.zeros(6))
    assert (c.demodulate(symbols) == data).all()
    assert (c.modulate_bits((soft < 0).ravel()) == symbols).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda c, on: c.map([[0, 1], [8, 9]], **on), r"labels\[1, 0\] is 8: outside 0 to 7"),
        (lambda c, on: c.map([0, -1], **on), r"labels\[1\] is -1"),
        (lambda c, on: c.map([0, 1, 1.5], **on), r"labels\[2\] is 1.5: not a whole"),
        (lambda c, on: c.map([np.nan], **on), r"labels\[0\] is nan"),
        (lambda c, on: c.modulate_bits([0, 2, 1], **on), r"bits\[1\] is 2"),
        (lambda c, on: c.modulate_bits([0, 1], **on), "pad=True"),
        (lambda c, on: c.modulate(b"ab", **on), "16 bits do not fill symbols of 3"),
        (lambda c, on: c.modulate(b"abc", "big", **on), "bit_order"),
        (lambda c, on: c.modulate(np.arange(3), **on), "modulate_bits"),
        (lambda c, on: c.decide([1, np.nan], **on), r"symbols\[1\]"),
        (lambda c, on: c.demodulate([1] * 20 + [np.inf], **on), r"symbols\[20\]"),
        (lambda c, on: c.llr([1], 0, **on), "noise_variance is 0.0: not positive"),
        (lambda c, on: c.llr([1, 1], [1, -1], **on), r"noise_variance\[1\]"),
        (lambda c, on: c.llr([1], np.nan, **on), "not positive"),
        (lambda c, on: c.llr([1], 1e-50, dtype="f4", **on), "range for float32"),
        (lambda c, on: c.llr([1, 1], [1, 1, 1], **on), "does not broadcast"),
        (lambda c, on: c.llr([1], 1, "max-log", **on), "maxlog"),
        (lambda c, on: constellation("dvbs2_32apsk_2_3"), "code rate.*3_4"),
        (lambda c, on: constellation("nr16qam"), "nr_16qam"),
        (lambda c, on: qam(32), "square"),
        (lambda c, on: psk(6), "power of two"),
        (lambda c, on: Constellation([1, np.inf]), r"points\[1\]"),
        (lambda c, on: tx.modem.simulate_ber(c, [1, np.nan]), r"ebn0_db\[1\]"),
    ],
)
def test_refusals(device, call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call(psk(8), {"device": device})


def test_a_pickle_holds_no_addresses_of_this_process():
    c = Constellation([1, 1j, -1, -1j])
    unused = pickle.dumps(c)
    c.decide([0.9j])
    assert pickle.dumps(c) == unused
