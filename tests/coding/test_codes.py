"""CRCs, the randomiser and the Reed-Solomon code, against their definitions and against libfec."""

import binascii
import ctypes
import ctypes.util
import zlib
from functools import reduce

import numpy as np
import pytest

from texels.coding import Convolutional, Link, ReedSolomon, crc, randomise

# The rows of the matrix from the conventional basis to the dual one, from the top bit down.
TO_DUAL = 0x8D, 0xEF, 0xEC, 0x86, 0xFA, 0x99, 0xAF, 0x7B


def times(a, b):
    product = 0
    for k in range(8):
        product ^= a * (b >> k & 1)
        a = a << 1 ^ 0x187 * (a >> 7)
    return product


def to_dual(rows):
    bits = np.unpackbits(rows[..., None], axis=-1)
    return np.bitwise_xor.reduce(bits * np.array(TO_DUAL, np.uint8), axis=-1)


def damaged(rng, blocks, errors, interleave=1):
    """Put `errors[row]` wrong symbols in each codeword of each row."""
    words = blocks.reshape(len(blocks), -1, interleave).copy()
    hit = rng.random(words.shape).argsort(axis=1) < np.reshape(errors, (-1, 1, 1))
    return (words ^ hit * rng.integers(1, 256, words.shape, np.uint8)).reshape(blocks.shape)


@pytest.mark.parametrize("length", [0, 1, 15, 16, 17, 1113])
def test_crcs_equal_the_standard_library(device, length):
    rows = np.random.default_rng(length).integers(0, 256, (5, length), np.uint8)
    assert crc(rows, device=device).tolist() == [binascii.crc_hqx(r, 0xFFFF) for r in rows]
    assert crc(rows, "crc32", device=device).tolist() == [zlib.crc32(row) for row in rows]


def test_check_values_and_the_randomiser(device):
    assert crc(b"123456789", "crc32c", device=device) == 0xE3069283
    assert crc(b"123456789", "crc16-x25", device=device) == 0x906E
    sequence = randomise(np.zeros((2, 600), np.uint8), device=device)
    assert sequence[1, :5].tobytes().hex() == "ff480ec09a"
    assert np.array_equal(sequence[0, 255:], sequence[0, :-255])


@pytest.mark.parametrize("length", [1, 114, 223])
def test_codewords_vanish_at_the_roots_of_the_generator(device, length):
    data = np.random.default_rng(0).integers(0, 256, length, np.uint8)
    word = ReedSolomon("conventional").encode(data, device=device)
    root = reduce(times, [2] * (11 * 112 % 255))
    for _ in range(32):
        assert reduce(lambda total, c, x=root: times(total, x) ^ c, word.tolist()) == 0
        root = reduce(times, [2] * 11, root)
    assert np.array_equal(word[:length], data)
    assert np.array_equal(ReedSolomon("dual").encode(to_dual(data), device=device), to_dual(word))


@pytest.mark.parametrize("basis", ["dual", "conventional"])
@pytest.mark.parametrize(("length", "interleave"), [(223, 1), (223, 5), (114, 1), (8, 4), (1, 2)])
def test_sixteen_errors_are_corrected_and_more_are_refused(device, basis, length, interleave):
    rng, code = np.random.default_rng(length), ReedSolomon(basis, interleave)
    data, errors = rng.integers(0, 256, (600, length * interleave), np.uint8), np.arange(600) % 30
    received = damaged(rng, code.encode(data, device=device), errors, interleave)
    decoded, corrected = code.decode(received, device=device)
    good = errors <= 16
    assert np.array_equal(corrected, np.where(good, errors * interleave, -1))
    assert np.array_equal(decoded, np.where(good[:, None], data, received[:, : data.shape[1]]))


def test_against_libfec():
    if not (path := ctypes.util.find_library("fec")):
        pytest.skip("libfec is not installed")
    library, data = ctypes.CDLL(path), np.random.default_rng(0).integers(0, 256, 200, np.uint8)
    for basis, encode in ("dual", library.encode_rs_ccsds), ("conventional", library.encode_rs_8):
        parity = ctypes.create_string_buffer(32)
        encode(data.tobytes(), parity, 23)
        assert ReedSolomon(basis).encode(data)[200:].tobytes() == parity.raw


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ReedSolomon("normal"), "basis"),
        (lambda: ReedSolomon(interleave=0), "interleave"),
        (lambda: ReedSolomon().encode(bytes(224)), "1 to 223"),
        (lambda: ReedSolomon(interleave=4).decode(bytes(1019)), "multiple of 4"),
        (lambda: ReedSolomon().decode(np.zeros(255)), "uint8"),
        (lambda: Link(893, reed_solomon=ReedSolomon(interleave=4)), "a frame has 893"),
        (lambda: Link(10).encode(bytes(15)), "10 bytes"),
        (lambda: crc(b"", "crc8"), "crc16"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_kernels_compile_for_the_gpu(ptx):
    link = Link(8, reed_solomon=ReedSolomon())
    with ptx("coding"):
        Convolutional().decode([1.0, -1.0])
        assert crc(link.decode(link.encode(b"12345678")).frames, "crc32") == zlib.crc32(b"12345678")
