"""A radio channel for tests and benchmarks of the receiver. Rates are relative to the symbol rate."""

import numpy as np

import texels as tx

CONCATENATED = tx.coding.Link(223, tx.coding.Convolutional(), tx.coding.ReedSolomon())


def noise(rng, length):
    """Return complex Gaussian noise of power 1."""
    return rng.standard_normal(2 * length, np.float32).view(np.complex64) * np.float32(0.5**0.5)


def signal(rng, modulation, count, per_symbol=4, ppm=0, link=CONCATENATED, **options):
    """Return random frames, and their samples from a transmitter whose clock is fast by `ppm`."""
    frames = rng.integers(0, 256, (count, link.frame_length), np.uint8)
    rate = 1 + ppm * 1e-6
    return frames, tx.modem.transmit(frames, modulation, rate, per_symbol, link=link, **options)


def impaired(rng, samples, per_symbol, esn0_db, offset=0.0, drift=0.0, silence=0):
    """Add a carrier offset that drifts about its middle value, symbols of silence, and noise."""
    time = (np.arange(len(samples)) - len(samples) / 2) / per_symbol
    turns = rng.random() + offset * time + drift / 2 * time**2
    samples = np.pad(samples * np.exp(2j * np.pi * turns), round(silence * per_symbol))
    deviation = (per_symbol / 10 ** (esn0_db / 10)) ** 0.5
    return (samples + deviation * noise(rng, len(samples))).astype(np.complex64)


def good_frames(found, sent):
    """Count the frames that were found, none of which may be false."""
    found = [frame.tobytes() for frame in found]
    assert set(found) <= {frame.tobytes() for frame in sent} and len(set(found)) == len(found)
    return len(found)
