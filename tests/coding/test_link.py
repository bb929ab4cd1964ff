"""Frame synchronisation under errors, inversions and slips."""

import pickle

import numpy as np
import pytest

from texels.coding import Link, LinkDecoder, ReedSolomon

CODED, PLAIN = Link(446, reed_solomon=ReedSolomon(interleave=2)), Link(100)
LINKS = pytest.mark.parametrize("link", [CODED, PLAIN], ids=["coded", "plain"])


def sent(link, count, seed=0):
    """Return a generator, random frames, and a row of bits for the CADU of each."""
    rng = np.random.default_rng(seed)
    frames = rng.integers(0, 256, (count, link.frame_length), np.uint8)
    return rng, frames, np.unpackbits(link.encode(frames)).reshape(count, -1)


def noise(rng, bits):
    return rng.integers(0, 2, bits, np.uint8)


@LINKS
@pytest.mark.parametrize("offset", [0, 1, 7, 1003])
@pytest.mark.parametrize("inverted", [0, 1])
def test_any_offset_and_polarity_with_errors_in_every_marker(device, link, offset, inverted):
    rng, frames, bits = sent(link, 20, offset)
    bits[:, :32] ^= rng.random((20, 32)).argsort(axis=1) < 3
    found = link.decode(np.packbits(np.append(noise(rng, offset), bits) ^ inverted), device=device)
    assert np.array_equal(found.frames, frames)
    assert found.bit_offset.tolist() == [offset + k * bits.shape[1] for k in range(20)]
    assert found.inverted.tolist() == [inverted] * 20 and not len(found.failed)


@LINKS
@pytest.mark.parametrize("lost_bits", [1, 3, 8, 16, 200])
def test_a_slip_loses_only_its_frame(link, lost_bits):
    _, frames, bits = sent(link, 12)
    stream = np.concatenate([*bits[:5], bits[5, :40], bits[5, 40 + lost_bits :], *1 - bits[6:]])
    found = link.decode(np.packbits(stream))
    assert np.array_equal(found.frames, np.delete(frames, 5, axis=0))
    assert found.failed.tolist() == [5 * bits.shape[1]] * (link is CODED)


@pytest.mark.parametrize("at", [1, 2, 7])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_slip_of_whole_bytes_after_the_marker_gives_no_rotated_frame(device, at, count):
    rng, frames, bits = sent(CODED, 5)
    cut = 32 + 8 * at
    gained = [*bits[:2], bits[2, :cut], noise(rng, 8 * count), bits[2, cut:], *bits[3:]]
    lost = [*bits[:4], bits[4, :cut], bits[4, cut + 8 * count :], noise(rng, 800)]
    for parts, row in (gained, 2), (lost, 4):
        found = CODED.decode(np.packbits(np.concatenate(parts)), device=device)
        assert np.array_equal(found.frames, np.delete(frames, row, axis=0))


def test_padding_between_cadus_is_not_taken_for_a_slip():
    rng, frames, bits = sent(CODED, 6)
    bits[:, 32 : 32 + 64] ^= 1
    stream = np.hstack([bits, noise(rng, (6, 64))])
    assert np.array_equal(CODED.decode(np.packbits(stream)).frames, frames)


@pytest.mark.parametrize("damaged", [slice(32, 32 + 256), slice(-256, None)])
def test_a_lone_frame_is_corrected_at_either_end(damaged):
    rng, frames, bits = sent(CODED, 1)
    bits[0, damaged] ^= 1
    found = CODED.decode(np.packbits(np.append(bits, noise(rng, 800))))
    assert np.array_equal(found.frames, frames) and found.corrected.tolist() == [32]


@LINKS
def test_neighbours_vouch_for_badly_damaged_markers(link):
    _, frames, bits = sent(link, 12)
    bits[[0, 11], :6] ^= 1
    bits[4:7, : 16 if link is CODED else 8] ^= 1
    assert np.array_equal(link.decode(np.packbits(bits)).frames, frames)


@LINKS
def test_noise_has_no_frames_and_lone_frames_are_found_in_it(link):
    rng, frames, bits = sent(link, 5)
    stream = np.concatenate([part for row in bits for part in (noise(rng, 200_003), row)])
    assert np.array_equal(link.decode(np.packbits(stream)).frames, frames)
    for nothing in b"", bytes(3), bytes(5000), rng.bytes(100_000):
        assert link.decode(nothing).frames.shape == (0, link.frame_length)


def test_a_marker_inside_frames_is_not_taken():
    link, frames = Link(50, randomised=False), np.zeros((6, 50), np.uint8)
    frames[:, 10:14] = list(link.marker)
    assert np.array_equal(link.decode(link.encode(frames)).frames, frames)


@LINKS
@pytest.mark.parametrize("method", ["feed", "flush"])
def test_pieces_give_what_the_whole_does(link, method):
    rng, frames, bits = sent(link, 60)
    bits[20, 100:500] ^= 1
    data = np.packbits(np.concatenate([noise(rng, 13), *bits[:40], noise(rng, 9001), *bits[40:]]))
    whole, decoder, parts = link.decode(data), LinkDecoder(link), []
    for piece in np.array_split(data, 37):
        parts.append(getattr(decoder, method)(piece))
        decoder = pickle.loads(pickle.dumps(decoder))
    parts.append(decoder.flush(data[:0]))
    assert len(whole.frames) == len(frames) - (link is CODED)
    for name in "frames", "bit_offset", "failed":
        assert np.array_equal(
            np.concatenate([getattr(p, name) for p in parts]), getattr(whole, name)
        )


def test_real_cadus_are_encoded_as_they_were_received(data, device):
    cadus = np.fromfile(data / "downlink/snpp/snpp_synchronized_cadus.dat", np.uint8)
    link = Link(892, reed_solomon=ReedSolomon(interleave=4))
    found = link.decode(cadus, device=device)
    assert found.corrected.tolist() == [0] * 65
    assert np.array_equal(link.encode(found.frames, device=device), cadus)


def test_a_sparse_frame_is_not_also_read_one_bit_late():
    link, frames = Link(223, None, ReedSolomon(), False), np.zeros((20, 223), np.uint8)
    frames[:, 0] = np.arange(20)
    rows = np.unpackbits(link.encode(frames)).reshape(20, -1)
    stream = np.concatenate([np.append(row, [0] * (k % 3 == 1)) for k, row in enumerate(rows)])
    assert np.array_equal(link.decode(np.packbits(stream.astype(np.uint8))).frames, frames)


@pytest.mark.parametrize("gap", [0, 1003])
@pytest.mark.parametrize(
    ("true", "given", "interleave"), [(114, 116, 1), (114, 128, 1), (220, 223, 1), (880, 892, 4)]
)
def test_no_frame_passes_with_a_length_that_is_too_great(device, true, given, interleave, gap):
    link = Link(true, reed_solomon=ReedSolomon(interleave=interleave))
    rng, frames, bits = sent(link, 30)
    stream = np.packbits(np.hstack([bits, noise(rng, (30, gap))]))
    assert np.array_equal(link.decode(stream, device=device).frames, frames)
    longer = Link(given, reed_solomon=link.reed_solomon)
    assert not len(longer.decode(stream, device=device).frames)


@pytest.mark.parametrize("bit", [-3, -1, 29, 31, 40])
def test_an_inversion_beside_a_marker_s_end_gives_no_inverted_frame(bit):
    _, frames, bits = sent(CODED, 6)
    stream = bits.ravel()
    stream[3 * bits.shape[1] + bit :] ^= 1
    found = CODED.decode(np.packbits(stream)).frames
    assert np.array_equal(found, frames if bit < 0 else np.delete(frames, 3, axis=0))
