"""The receiver on real recordings, and on signals whose frames, noise and carrier are known."""

import re
from dataclasses import replace

import numpy as np
import pytest
from radio_channel import CONCATENATED as LINK
from radio_channel import good_frames, impaired, noise, signal

import texels as tx
from texels.modem import receive, transmit

RATE = 9600
WEAK = {"bpsk": 1.0, "qpsk": 4.0, "oqpsk": 4.0, "fsk": 9.0}  # Es/N0, a little above threshold
MODULATIONS = pytest.mark.parametrize("name", WEAK)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("file", "profile"),
    [("meteor_m2_2018_150k", "meteor-lrpt"), ("by701", "by701"), ("trisat", "trisat")],
)
def test_every_known_frame_of_the_real_recordings(data, device, file, profile):
    path = data / "recordings" / f"{file}.wav"
    found = receive(path, **tx.modem.profile(profile), device=device)
    assert found.frames.tobytes() == path.with_suffix(".frames").read_bytes()


def test_the_pulse_is_komm_s_and_the_symbols_are_the_constellation_s(device, rng):
    komm, data = pytest.importorskip("komm"), rng.bytes(40)
    for name in "bpsk", "qpsk":
        symbols, times = tx.modem.constellation(name).modulate(data), np.arange(400) / 3.3 - 16
        pulse = komm.RaisedCosinePulse(0.4).root().waveform
        distance = times[:, None] - np.arange(len(symbols))
        wanted = (pulse(distance) * (abs(distance) < 16)) @ symbols
        found = transmit(data, name, 10, 33, 0.4, device=device)
        np.testing.assert_allclose(found[:400], wanted, atol=1e-3)


def test_a_signal_that_transmit_did_not_make(rng):
    frames = rng.integers(0, 256, (5, 223), np.uint8)
    levels = np.repeat(1 - 2.0 * np.unpackbits(LINK.encode(frames)), 10)
    tones = np.exp(2j * np.pi * np.cumsum(levels) * 0.07)
    for name, samples in ("bpsk", levels), ("fsk", tones):
        found = receive(impaired(rng, samples, 10, 9, 0.3, silence=99), name, 1, 10, link=LINK)
        assert good_frames(found.frames, frames) == 5
    audio = 0.5 + np.pad(levels, 999) + rng.standard_normal(len(levels) + 1998)
    assert good_frames(receive(audio, "fsk", 1, 10, link=LINK).frames, frames) == 5


@MODULATIONS
@pytest.mark.parametrize("per_symbol", [2, 2.083, 5, 21.7])
def test_any_sample_rate_with_offset_drift_and_clock_error(device, rng, name, per_symbol):
    frames, samples = signal(rng, name, 12, per_symbol, ppm=100)
    samples = impaired(rng, samples, per_symbol, WEAK[name], 0.05, 2e-7, silence=3000)
    found = receive(samples, name, RATE, RATE * per_symbol, link=LINK, device=device)
    assert good_frames(found.frames, frames) == 12 and found.lost == 0
    period = LINK.cadu_length * 16 / (2 if "q" in name else 1) / 1.0001
    np.testing.assert_allclose(found.frame_time * RATE, 3016 + period * np.arange(12), atol=60)
    during = (found.time > found.frame_time[1]) & (found.time < found.frame_time[-1])
    middle = len(samples) / per_symbol / 2
    wanted = RATE * (0.05 + 2e-7 * (found.time * RATE - middle))
    np.testing.assert_allclose(
        found.frequency[during], wanted[during], atol=0.05 * RATE if name == "fsk" else 3
    )


def test_the_loss_against_perfect_synchronisation_is_under_half_a_decibel(device, rng):
    frames, samples = signal(rng, "qpsk", 400, ppm=100)
    ideal = 1 - 2.0 * np.unpackbits(LINK.encode(frames))
    ideal += rng.standard_normal(len(ideal)) * 10 ** (-1.6 / 20)
    assert len(LINK.decode(ideal).frames) < 0.99 * 400
    samples = impaired(rng, samples, 4, 2.1, 0.05, 1e-7)
    found = receive(samples, "qpsk", 72e3, 288e3, link=LINK, device=device)
    assert good_frames(found.frames, frames) >= 0.99 * 400


@pytest.mark.parametrize("name", ["bpsk", "qpsk", "oqpsk"])
@pytest.mark.parametrize("esn0_db", [0, 6, 20])
def test_es_n0_and_the_scale_of_the_llrs(device, rng, name, esn0_db):
    samples = impaired(rng, signal(rng, name, 30, ppm=50)[1], 4, esn0_db, 0.05)
    found = receive(samples, name, 72e3, 288e3, device=device)
    assert np.percentile(abs(found.esn0_db - esn0_db), 80) < 0.5
    table = tx.modem.constellation("bpsk" if name == "bpsk" else "qpsk")
    wanted = table.llr(found.symbols, 10 ** (-esn0_db / 10)).ravel()
    assert np.median(found.llr / wanted) == pytest.approx(1, abs=0.12)


@MODULATIONS
def test_interferers_dc_and_real_or_mirrored_samples(device, rng, name):
    frames, samples = signal(rng, name, 10, 8, ppm=-4000)
    time, centred = np.arange(len(samples)) / 8, impaired(rng, samples, 8, WEAK[name] + 1, 0.05)
    neighbour = signal(rng, "qpsk", 21, 7.9)[1][: len(time)] * np.exp(2j * np.pi * 1.6 * time)
    shifted = impaired(rng, samples, 8, WEAK[name] + 4, 1.9)
    cases = [
        (centred + 10 * neighbour + 20, 0),
        (shifted.real, 17e3),
        (1e-6 * shifted.conj(), 17e3),
    ]
    if name != "fsk":
        cases += [(centred + 2 * np.exp(2j * np.pi * 0.2 * time), 0), (shifted.real, 0)]
    for given, carrier in cases:
        found = receive(given, name, RATE, 8 * RATE, carrier=carrier, link=LINK, device=device)
        assert good_frames(found.frames, frames) == 10


@MODULATIONS
def test_a_fade_loses_only_the_frames_in_it(rng, name):
    frames, samples = signal(rng, name, 30)
    frame = np.linspace(0, 30, len(samples))
    samples *= np.clip(abs(frame - 15) - 1, 0, 1)
    found = receive(impaired(rng, samples, 4, WEAK[name] + 6, 0.05), name, 1, 4, link=LINK)
    assert good_frames(found.frames, frames) >= 26
    assert found.esn0_db[len(found.time) // 2] < -4 < found.esn0_db[5]


@pytest.mark.parametrize("name", ["bpsk", "qpsk", "fsk"])
def test_bursts_of_one_frame_each_with_its_own_carrier(rng, name):
    frames, parts = [], []
    for _ in range(6):
        sent, burst = signal(rng, name, 1)
        frames.append(sent[0])
        parts.append(impaired(rng, burst, 4, 12, rng.uniform(-0.02, 0.02), 0, rng.integers(9000)))
    found = receive(np.concatenate(parts), name, RATE, 4 * RATE, link=LINK)
    assert good_frames(found.frames, frames) == 6


def test_a_slow_signal_with_a_fast_doppler_shift(rng):
    frames, samples = signal(rng, "bpsk", 4, 10)
    found = receive(impaired(rng, samples, 10, 7, 0, 150 / 1200**2), "bpsk", 1200, 12e3, link=LINK)
    assert good_frames(found.frames, frames) == 4


@MODULATIONS
def test_the_result_does_not_depend_on_the_batch_size(rng, name):
    samples = impaired(rng, signal(rng, name, 25, ppm=300)[1], 4, WEAK[name], 0.05, silence=9000)
    whole, done = receive(samples, name, 4800, 19200, link=LINK), []
    for size in 1, 100_000:
        found = receive(
            samples, name, 4800, 19200, link=LINK, batch_size=size, progress=done.append
        )
        for field in "symbols", "llr", "frames", "esn0_db", "frequency", "frame_time":
            assert np.array_equal(getattr(found, field), getattr(whole, field)), field
    assert len(done) > 6 and done[-1] == 1


def test_gpu_arrays_stay_on_the_gpu(cupy, rng):
    frames, samples = signal(rng, "qpsk", 40)
    samples = impaired(rng, samples, 4, 8, 0.05)
    here, there = (receive(x, "qpsk", 1, 4, link=LINK) for x in (samples, cupy.asarray(samples)))
    assert np.array_equal(there.frames.get(), frames)
    assert np.median(abs(there.symbols.get() - here.symbols)) < 1e-3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"symbol_rate": 7200}, "timing failed: the signal has a symbol rate of 9,600, not 7,200"),
        ({"modulation": "bpsk"}, "decodes as qpsk"),
        ({"link": replace(LINK, differential=True)}, "differential = false"),
        ({"link": replace(LINK, frame_length=200)}, "259 bytes apart"),
        ({"link": replace(LINK, reed_solomon=tx.coding.ReedSolomon("conventional"))}, '"dual"'),
        ({"link": replace(LINK, marker=b"abcd")}, "marker 61626364 is not in the bits"),
        ({"source": noise(np.random.default_rng(1), 100_000)}, "frequency search failed"),
        ({"source": np.zeros(5000, np.complex64)}, "frequency search failed"),
        ({"source": np.ones(3)}, "failed"),
    ],
)
def test_a_failure_names_its_stage(rng, changes, message):
    samples = impaired(rng, signal(rng, "qpsk", 10)[1], 4, 8, 0.05)
    settings = {"source": samples, "modulation": "qpsk", "symbol_rate": RATE, "link": LINK}
    found = receive(**settings | changes, sample_rate=4 * RATE)
    assert message in found.problem and not len(found.frames)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"modulation": "8psk"}, "must be one of bpsk"),
        ({"sample_rate": None}, "give sample_rate"),
        ({"sample_rate": 1}, "1 samples a symbol"),
        ({"symbol_rate": -1}, "positive"),
        ({"rolloff": 35}, "rolloff"),
        ({"carrier": 137e6}, "not on the air"),
        ({"deviation": 0.5}, "is for fsk"),
        ({"link": "ccsds"}, "must be a texels.coding.Link"),
        ({"format": "cu8"}, "give its path"),
        ({"source": np.ones((9, 3))}, "rows of I and Q"),
        ({"source": np.append(np.ones(70_001, complex), np.nan)}, "sample 70,001: .* not finite"),
    ],
)
def test_bad_arguments(changes, message):
    settings = {"source": np.ones(99), "modulation": "qpsk", "symbol_rate": 1, "sample_rate": 4}
    with pytest.raises((TypeError, ValueError), match=message):
        receive(**settings | changes)


@pytest.mark.parametrize(("name", "esn0_db"), [("fsk", 20), ("qpsk", 8)])
def test_bursts_between_the_zeros_of_a_squelch(device, rng, name, esn0_db):
    sent, parts = [], []
    for _ in range(8):
        frames, samples = signal(rng, name, 1, 5)
        sent.append(frames)
        parts += [impaired(rng, samples, 5, esn0_db, 0.1, silence=100), np.zeros(25_000, "c8")]
    found = receive(np.concatenate(parts), name, RATE, 5 * RATE, link=LINK, device=device)
    assert good_frames(found.frames, np.concatenate(sent)) == 8


def test_a_pause_between_bursts_is_not_lost_frames(rng):
    _, samples = signal(rng, "bpsk", 2, 4)
    period = LINK.cadu_length * 16 * 4
    samples = np.concatenate([np.pad(samples, (0, 30 * period - len(samples))), samples])
    found = receive(impaired(rng, samples, 4, 12), "bpsk", RATE, 4 * RATE, link=LINK)
    assert (len(found.frames), found.lost) == (4, 0)


def test_a_pause_that_is_whole_frames_by_chance_is_not_lost_frames(rng):
    frames = rng.integers(0, 256, (2, 1, LINK.frame_length), np.uint8)
    first, second = (1.0 - 2.0 * np.unpackbits(LINK.encode(each)) for each in frames)
    soft = np.concatenate([np.pad(first, (0, 6 * 16 * LINK.cadu_length - len(first))), second])
    found = receive(
        soft + rng.normal(0, 0.3, len(soft)), "bpsk", RATE, link=LINK, format="soft-f32"
    )
    assert (len(found.frames), found.lost) == (2, 0)


def test_most_weak_bursts_far_from_the_centre(device, rng):
    link, sent, parts = replace(LINK, frame_length=60), [], []
    for _ in range(10):
        sent.append(rng.integers(0, 256, (1, 60), np.uint8))
        data = np.concatenate([rng.integers(0, 256, 16, np.uint8), link.encode(sent[-1]), [0, 9]])
        parts += [tx.modem.transmit(data.astype(np.uint8), "bpsk", 1, 10), np.zeros(220_000, "c8")]
    samples = np.concatenate(parts)
    samples = samples * np.exp(0.8j * np.pi * np.arange(len(samples)))
    samples += noise(rng, len(samples)) * (10 / 10**0.6) ** 0.5
    found = receive(samples, "bpsk", RATE, 10 * RATE, link=link, device=device)
    assert good_frames(found.frames, np.concatenate(sent)) >= 8


@pytest.mark.parametrize("index", [2, 4, 8])
def test_unfiltered_fsk_whose_tones_are_far_apart(device, rng, index):
    frames = rng.integers(0, 256, (4, LINK.frame_length), np.uint8)
    bits = np.pad(np.unpackbits(LINK.encode(frames)), 100, "reflect")
    frequency = 0.4 + (bits.repeat(20) - 0.5) * index
    samples = np.exp(2j * np.pi * np.cumsum(frequency) / 20) + noise(rng, len(frequency))
    found = receive(samples, "fsk", 1, 20, link=LINK, deviation=index / 2, device=device)
    assert np.array_equal(found.frames, frames)
    assert np.median(found.frequency) == pytest.approx(0.4, abs=0.1)


@pytest.mark.parametrize(("deviation", "esn0_db"), [(1.3, 15), (1.5, 15), (2, 15)])
def test_wide_fsk_whose_deviation_is_not_given(rng, deviation, esn0_db):
    frames, samples = signal(rng, "fsk", 6, 24, rolloff=0.5, deviation=deviation)
    found = receive(impaired(rng, samples, 24, esn0_db, 0.3, silence=100), "fsk", 1, 24, link=LINK)
    assert np.array_equal(found.frames, frames)


@MODULATIONS
def test_a_hump_of_noise_at_zero_frequency_is_passed_over(device, rng, name):
    from scipy.signal import butter, lfilter

    frames, samples = signal(rng, name, 8, 26)
    samples = impaired(rng, samples, 26, WEAK[name] + 5, 5.2)
    hump = lfilter(*butter(1, 0.1, fs=26), noise(rng, len(samples)))
    samples += (0.5 * hump / hump.std()).astype(np.complex64)
    found = receive(samples, name, RATE, 26 * RATE, link=LINK, device=device)
    assert good_frames(found.frames, frames) == 8
    one_by_one = receive(samples, name, RATE, 26 * RATE, batch_size=1, device=device)
    np.testing.assert_allclose(one_by_one.llr, found.llr, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize(("distance", "gain"), [(1.6, 3), (2.6, 10)])
def test_fsk_is_not_captured_by_a_stronger_neighbour(device, rng, distance, gain):
    (frames, samples), (_, other) = (signal(rng, "fsk", 6, 10, rolloff=0.5) for _ in range(2))
    samples = impaired(rng, samples, 10, 15) + gain * impaired(rng, other, 10, 99, distance)
    found = receive(samples, "fsk", RATE, 10 * RATE, link=LINK, device=device)
    assert good_frames(found.frames, frames) == 6


@MODULATIONS
def test_noise_is_blamed_on_the_frequency_search(rng, name):
    found = receive(noise(rng, 10**6), name, RATE, 5 * RATE, link=LINK)
    assert "the frequency search failed" in found.problem


@MODULATIONS
@pytest.mark.parametrize("given", [4800, 8640])
def test_the_true_symbol_rate_is_reported(rng, name, given):
    samples = impaired(rng, signal(rng, name, 12, 5)[1], 5, 15, 0.03)
    found = receive(samples, name, given, 5 * RATE, link=LINK)
    assert re.search(rf"a symbol rate of 9,(599|600|601), not {given:,}", found.problem)


def test_the_true_modulation_and_frame_length_are_reported(rng):
    link = replace(LINK, frame_length=220)
    samples = impaired(rng, signal(rng, "oqpsk", 12, 5, link=link)[1], 5, 15, 0.03)
    assert "decodes as oqpsk" in receive(samples, "bpsk", RATE, 5 * RATE, link=link).problem
    assert "frame_length = 220" in receive(samples, "oqpsk", RATE, 5 * RATE, link=LINK).problem
