"""The convolutional code beside komm and an exhaustive search, and links that have it."""

import itertools
import pickle

import numpy as np
import pytest

import texels as tx
from texels.coding import Convolutional, Link, LinkDecoder, ReedSolomon, SoftDecoder

RATES = "1/2", "2/3", "3/4", "5/6", "7/8"
PATTERNS = {  # CCSDS 131.0-B: C1 and then C2, for each data bit
    "1/2": "11",
    "2/3": "11 01",
    "3/4": "11 01 10",
    "5/6": "11 01 10 01 10",
    "7/8": "11 01 01 01 10 01 10",
}


def noisy(rng, bits, sigma):
    return (1 - 2.0 * bits + sigma * rng.standard_normal(bits.shape)).astype(np.float32)


@pytest.mark.parametrize("rate", RATES)
def test_the_encoder_agrees_with_komm(device, rate):
    komm = pytest.importorskip("komm")
    bits = np.random.default_rng(0).integers(0, 2, 421)
    # komm's lowest bit is the newest.
    wanted = komm.ConvolutionalCode([[0o117, 0o155]]).encode(bits).reshape(-1, 2)
    sent = np.resize([digit == "1" for digit in PATTERNS[rate].replace(" ", "")], wanted.shape)
    found = Convolutional(rate=rate).encode(bits, device=device)
    assert np.array_equal(found, (wanted ^ [0, rate == "1/2"])[sent])
    found = Convolutional((0o133, 0o171), (True, False)).encode(bits, device=device)
    assert np.array_equal(found, (wanted[:, ::-1] ^ [1, 0]).ravel())


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("polynomials", [(0o171, 0o133), (0o133, 0o171)])
def test_streams_of_any_length_come_back(device, rate, polynomials):
    rng = np.random.default_rng(1)
    for length in 0, 1, 2, 5, 13, 839, 840, 841, 15_000:
        code = Convolutional(polynomials, rng.integers(0, 2, 2), rate)
        bits = rng.integers(0, 2, (2, length))
        assert np.array_equal(code.decode(code.encode(bits), device=device), bits)


def test_the_decoder_finds_the_most_likely_path(device):
    code, rng = Convolutional(), np.random.default_rng(2)
    inputs = np.array(list(itertools.product((0, 1), repeat=16)))
    words = 1 - 2.0 * code.encode(inputs)[:, 12:]  # ten bits, from every state
    llr = rng.standard_normal((50, 20)).astype(np.float32)
    wanted = inputs[(llr @ words.T).argmax(axis=1), 6:]
    for scale in 1e-12, 1, 1e12:
        assert np.array_equal(code.decode(llr * scale, device=device), wanted)


def test_the_error_rate_at_3_db_is_the_same_on_every_device(device):
    code, rng = Convolutional(), np.random.default_rng(3)
    bits = rng.integers(0, 2, 4_000_000, np.uint8)
    llr = noisy(rng, code.encode(bits), 10**-0.15)
    found = code.decode(llr, device=device)
    assert 3e-4 < (found != bits).mean() <= 4e-4
    assert np.array_equal(found, code.decode(llr))


def test_erasures_and_certain_bits(device):
    code, bits = Convolutional(), np.random.default_rng(4).integers(0, 2, 3000)
    llr = 1 - 2.0 * code.encode(bits)
    llr[5::7], llr[::11] = np.nan, llr[::11] * np.inf
    assert np.array_equal(code.decode(llr, device=device), bits)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Convolutional((171, 133)), "octal"),
        (lambda: Convolutional(rate="4/5"), "rate must be one of"),
        (lambda: Convolutional(inverted=True), "two booleans"),
        (lambda: Convolutional().encode([0, 2]), r"at \[1\] is 2"),
        (lambda: Convolutional().decode([1.0] * 5), "part way"),
        (lambda: Convolutional().decode(np.array([0, 200], np.uint8)), "hard bits"),
        (lambda: Convolutional().decode([1j, 1j]), "real"),
        (lambda: Link(5, ReedSolomon()), "must be a Convolutional"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def sent(link, count, sigma=0.3):
    rng = np.random.default_rng(5)
    frames = rng.integers(0, 256, (count, link.frame_length), np.uint8)
    return rng, frames, noisy(rng, np.unpackbits(link.encode(frames)), sigma)


@pytest.mark.parametrize("rate", [None, *RATES])
@pytest.mark.parametrize("differential", [False, True])
def test_every_turn_mirror_image_and_pairing_is_found(device, rate, differential):
    code = rate and Convolutional(rate=rate)
    link = Link(100, code, ReedSolomon(), differential=differential)
    rng, frames, soft = sent(link, 4)
    assert np.array_equal(link.decode(link.encode(frames), device=device).frames, frames)
    for turn, mirrored, late in itertools.product(range(4), (0, 1), (0, 1)):
        padded = np.concatenate([rng.standard_normal(late), soft, rng.standard_normal(late)])
        symbols = padded.view(complex) * 1j**turn
        lead = rng.standard_normal(rng.integers(0, 9))
        stream = np.append(lead, (symbols.conj() if mirrored else symbols).view(float))
        found = link.decode(stream, device=device)
        assert np.array_equal(found.frames, frames) and not len(found.failed)
        assert abs(found.bit_offset[0] - len(lead) - late) <= 1


@pytest.mark.parametrize("rate", ["1/2", "3/4"])
def test_a_slip_loses_at_most_its_own_frame(rate):
    link = Link(223, Convolutional(rate=rate), ReedSolomon())
    _, frames, soft = sent(link, 12)
    period = len(soft) // 12
    soft[int(7.5 * period) :: 2] *= -1
    found = link.decode(np.delete(soft, int(3.5 * period)))
    assert np.array_equal(found.frames, np.delete(frames, [3, 7], axis=0))
    assert np.rint(found.failed / period).tolist() == [3, 7]


def test_dropouts_and_inversions_give_no_false_frames():
    link = Link(223, reed_solomon=ReedSolomon())
    _, frames, soft = sent(link, 12, 0)
    rows = soft.reshape(12, -1)
    rows[2, 32:], rows[4] = 1, 0
    soft[8 * rows.shape[1] + 80 :] *= -1
    assert np.array_equal(link.decode(soft).frames, np.delete(frames, [2, 4, 8], axis=0))
    assert not len(Link(100, Convolutional()).decode(noisy(_, np.full(10**6, 0.5), 1)).frames)


@pytest.mark.parametrize("method", ["feed", "flush"])
def test_pieces_give_what_the_whole_does(monkeypatch, method):
    monkeypatch.setattr("texels.coding._soft_decoder.WINDOW_BLOCKS", 1)
    link = Link(60, Convolutional(), ReedSolomon(), differential=True)
    _, frames, soft = sent(link, 300, 0.6)
    soft = np.delete(soft, [70_001, 300_000])
    whole = link.decode(soft)
    assert len(whole.frames) >= len(frames) - 2
    for decoder, stream in (SoftDecoder(link), soft), (LinkDecoder(link), np.packbits(soft < 0)):
        parts = []
        for piece in np.array_split(stream, 23):
            parts.append(getattr(decoder, method)(piece))
            decoder = pickle.loads(pickle.dumps(decoder))
        parts.append(decoder.flush(stream[:0]))
        for name in "frames", "bit_offset":
            found = np.concatenate([getattr(part, name) for part in parts])
            assert np.array_equal(found, getattr(link.decode(stream), name))


def test_telemetry_reads_coded_bits():
    frame = bytes.fromhex("02a0 0000 1800 0051c00000002a 000000")
    link = Link(16, Convolutional())
    packets = tx.telemetry.Frames(link=link).packets(link.encode(frame))
    assert packets.data.tobytes().hex() == "0051c00000002a" and not packets.report.counts


def test_the_decoder_compiles_for_the_gpu(ptx):
    with ptx() as code:
        Convolutional().decode([1.0, -1.0])
    assert len(code) == 1 and ".local" not in code[0]
