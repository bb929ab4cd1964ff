"""`texels modem receive` and `profile`, on files of every kind, and estimates of noise in `demap`."""

import json
import tracemalloc

import numpy as np
import pyarrow.parquet
import pytest
import soundfile
from radio_channel import CONCATENATED as LINK
from radio_channel import impaired, signal
from scipy.io import wavfile

import texels as tx


@pytest.fixture(scope="module")
def sent():
    """Frames, and rows of I and Q that carry them by the plain CCSDS profile at 48 kHz."""
    rng = np.random.default_rng(0)
    frames, samples = signal(rng, "bpsk", 5, 5)
    return frames, impaired(rng, samples, 5, 9, 1.2, silence=500).view(np.float32).reshape(
        -1, 2
    ) / 6


def write_24_bits(path, pairs):
    wavfile.write(path, 48000, (pairs * 2**31).astype("<i4"))
    whole = path.read_bytes()
    data = np.frombuffer(whole[44:], np.uint8).reshape(-1, 4)[:, 1:].tobytes()
    sizes = np.array([48000 * 6], "<u4").tobytes() + np.array([6, 24], "<u2").tobytes()
    counts = [np.array([n], "<u4").tobytes() for n in (36 + len(data), len(data))]
    path.write_bytes(b"RIFF" + counts[0] + whole[8:28] + sizes + b"data" + counts[1] + data)


def write_sigmf(path, pairs):
    (pairs * 2**15).astype("<i2").tofile(path.with_suffix(".sigmf-data"))
    facts = {"core:datatype": "ci16_le", "core:sample_rate": 48000, "core:version": "1.0.0"}
    path.write_text(json.dumps({"global": facts, "captures": [], "annotations": []}))


WRITERS = {
    "stereo.wav": lambda path, pairs: wavfile.write(path, 48000, (pairs * 2**15).astype(np.int16)),
    "mono.wav": lambda path, pairs: wavfile.write(path, 48000, pairs[:, 0].copy()),
    "copied.wav": lambda path, pairs: wavfile.write(
        path, 48000, pairs[:, :1] * np.float32([0.8, -1])
    ),
    "satnogs.ogg": lambda path, pairs: soundfile.write(path, pairs[:, 0], 48000),
    "stereo.flac": lambda path, pairs: soundfile.write(path, pairs, 48000),
    "mono.mp3": lambda path, pairs: soundfile.write(path, pairs[:, 0], 48000),
    "deep.wav": write_24_bits,
    "pass.sigmf-meta": write_sigmf,
    "raw.cu8": lambda path, pairs: (pairs * 127 + 128).astype(np.uint8).tofile(path),
    "raw.s8": lambda path, pairs: (pairs * 127).astype(np.int8).tofile(path),
    "raw.cf32": lambda path, pairs: pairs.tofile(path),
    "raw_pairs.npy": np.save,
    "raw_audio.npy": lambda path, pairs: np.save(path, (pairs[:, 0] * 2**15).astype(np.int16)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_kind_of_file(command, tmp_path, sent, name):
    WRITERS[name](source := tmp_path / name, sent[1])
    rate = ["--sample-rate", 48000] if "raw" in name else []
    done = command("modem", "receive", source, "--profile", "ccsds", *rate, "-o", tmp_path / "out")
    assert (done.status, done.err) == (0, "") and done.out.startswith("5 frames found")
    assert (tmp_path / "out").read_bytes() == sent[0].tobytes()


def test_a_wav_file_that_was_cut_short(command, tmp_path, sent):
    WRITERS["stereo.wav"](source := tmp_path / "cut.wav", sent[1])
    source.write_bytes(source.read_bytes()[:-1001])
    done = command("modem", "receive", source, "--profile", "ccsds")
    assert done.out.startswith("5 frames found") and "shorter than its header" in done.err


def test_compressed_audio_that_is_damaged(command, tmp_path, sent):
    WRITERS["satnogs.ogg"](source := tmp_path / "satnogs.ogg", sent[1])
    source.write_bytes(source.read_bytes()[:100])
    done = command("modem", "receive", source, "--profile", "ccsds")
    assert done.status == 1 and "satnogs.ogg: the audio cannot be read" in done.err


def test_compressed_audio_that_is_read_in_part_is_warned_of(tmp_path, sent):
    for name in "satnogs.ogg", "stereo.flac":
        WRITERS[name](tmp_path / name, sent[1])
    (tmp_path / "two.ogg").write_bytes(2 * (tmp_path / "satnogs.ogg").read_bytes())
    with pytest.warns(UserWarning, match="only the first is read"):
        tx.modem.Recording(tmp_path / "two.ogg")
    (tmp_path / "cut.flac").write_bytes((tmp_path / "stereo.flac").read_bytes()[:-9000])
    with pytest.warns(UserWarning, match="cut short"):
        assert 0.8 < len(tx.modem.Recording(tmp_path / "cut.flac")) / len(sent[1]) < 1


@pytest.mark.parametrize("phase", [0, 0.7])
def test_clean_bpsk_at_zero_frequency_is_iq(tmp_path, phase):
    frames, samples = signal(np.random.default_rng(0), "bpsk", 5, 5)
    pairs = (samples * np.exp(1j * phase)).astype(np.complex64).view(np.float32).reshape(-1, 2)
    wavfile.write(source := tmp_path / "clean.wav", 48000, pairs)
    assert np.array_equal(tx.modem.receive(source, "bpsk", 9600, link=LINK).frames, frames)


def test_a_discriminator_s_audio_in_stereo_ogg(tmp_path, sent):
    audio = np.pad(np.unpackbits(LINK.encode(sent[0])) - 0.5, 99).repeat(5)
    soundfile.write(source := tmp_path / "fm.ogg", np.outer(audio, [1, -0.5]), 48000)
    assert np.array_equal(tx.modem.receive(source, "fsk", 9600, link=LINK).frames, sent[0])


def test_pairs_of_i_and_q_under_the_suffix_of_real_samples(command, tmp_path, sent):
    (sent[1] * 2**15).astype("<i2").tofile(source := tmp_path / "baseband.s16")
    words = "modem", "receive", source, "--profile", "ccsds", "--sample-rate", 48000
    assert "they decode as pairs of I and Q" in command(*words).err
    assert command(*words, "--format", "cs16").out.startswith("5 frames found")


def test_integers_that_are_read_as_floats_give_no_warning_from_numpy(command, tmp_path, sent):
    (sent[1][:50_000] * 2**15).astype("<i2").tofile(source := tmp_path / "pass.raw")
    done = command("modem", "receive", source, "--profile", "ccsds", "--sample-rate", 48000)
    assert "is not finite" in done.err and "encountered" not in done.err


def test_settings_that_a_recording_does_not_need_give_warnings(tmp_path, sent):
    wavfile.write(source := tmp_path / "pass.wav", 44100, sent[1])
    with pytest.warns(UserWarning, match="its sample rate is 44,100, but the 48,000"):
        assert len(tx.modem.receive(source, "bpsk", 9600, 48000, link=LINK).frames) == 5
    levels = 2.0 * np.unpackbits(LINK.encode(sent[0])) - 1
    with pytest.warns(UserWarning, match="deviation is not used"):
        found = tx.modem.receive(
            np.pad(levels, 99).repeat(4), "fsk", 1, 4, link=LINK, deviation=0.25
        )
    assert np.array_equal(found.frames, sent[0])
    with pytest.warns(UserWarning) as caught:
        found = tx.modem.receive(np.append(levels, 1), "qpsk", 1, 4, link=LINK, format="soft-f32")
    assert "sample_rate is not used" in str(caught[0].message)
    assert "last soft bit" in str(caught[1].message) and np.array_equal(found.frames, sent[0])


def test_soft_symbols_out_and_in_again(command, tmp_path, sent):
    WRITERS["stereo.wav"](source := tmp_path / "pass.wav", sent[1])
    signal_options = "--modulation", "bpsk", "--symbol-rate", 9600
    done = command("modem", "receive", source, *signal_options, "-o", soft := tmp_path / "llr")
    assert done.out.startswith("Es/N0 9.0 dB; carrier from")
    np.clip(np.fromfile(soft, np.float32), -127, 127).astype(np.int8).tofile(tmp_path / "pass.s")
    for words in [soft, "--format", "soft-f32"], [tmp_path / "pass.s"]:
        outputs = "-o", tmp_path / "frames", "--plot", tmp_path / "pass.png"
        assert command("modem", "receive", *words, "--profile", "ccsds", *outputs).status == 0
        assert (tmp_path / "frames").read_bytes() == sent[0].tobytes()


def test_meteor_s_packets_as_tables(command, data, tmp_path):
    source, plan = data / "recordings/meteor_m2_2018_150k.wav", tmp_path / "plan.csv"
    plan.write_text("name,data_type,bit_length\nday,uint,16\nmilliseconds,uint,32\n")
    wanted = tx.telemetry.index(source.with_suffix(".packets"))
    apids = [word for apid in (64, 65, 66, 68, 70) for word in ("--plan-apid", apid)]
    words = source, "--profile", "meteor-lrpt", "--plan", plan, *apids, "-o", tmp_path / "tables"
    assert command("modem", "receive", *words).status == 0
    tables = [pyarrow.parquet.read_table(path) for path in tmp_path.glob("tables/*.parquet")]
    assert sum(map(len, tables)) == len(wanted) == 36
    found = tx.telemetry.Frames(892, insert_zone=2).packets(tmp_path / "tables/frames.bin")
    assert found.data.tobytes() == source.with_suffix(".packets").read_bytes()


def test_a_failure_keeps_the_old_output_and_still_draws(command, tmp_path, sent):
    WRITERS["stereo.wav"](source := tmp_path / "pass.wav", sent[1])
    (output := tmp_path / "frames").write_text("old")
    words = "--symbol-rate", 4800, "-o", output, "--plot", tmp_path / "pass.png"
    done = command("modem", "receive", source, "--profile", "ccsds", *words)
    assert done.status == 1 and "symbol rate of 9,600, not 4,800" in done.err
    assert output.read_text() == "old" and len(list(tmp_path.iterdir())) == 3
    assert (
        "overwrite" in command("modem", "receive", source, "--profile", "ccsds", "-o", source).err
    )
    assert "give --modulation" in command("modem", "receive", source).err


def test_memory_does_not_grow_with_the_file(tmp_path):
    rng, peaks = np.random.default_rng(0), []
    samples = impaired(rng, signal(rng, "qpsk", 130)[1], 4, 9)
    for copies in 4, 12:
        np.tile(samples, copies).tofile(source := tmp_path / "pass.cf32")
        tracemalloc.start()
        options = {"link": LINK, "output": tmp_path / "frames", "batch_size": 1 << 19}
        found = tx.modem.receive(source, "qpsk", 1, 4, **options, keep_symbols=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert len(found.frame_time) >= 128 * copies
    assert peaks[1] < peaks[0] + 10e6


@pytest.mark.parametrize("name", ["meteor-lrpt", "by701", "trisat", "ccsds"])
def test_a_printed_profile_reads_back(command, tmp_path, name):
    text = command("modem", "profile", name).out
    (path := tmp_path / "mine.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    settings = tx.modem.profile(path)
    assert settings == tx.modem.profile(name)
    frames = np.random.default_rng(0).integers(0, 256, (2, settings["link"].frame_length), np.uint8)
    settings["sample_rate"] = 5 * settings["symbol_rate"]
    found = tx.modem.receive(tx.modem.transmit(frames, **settings), **settings)
    assert np.array_equal(found.frames, frames)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("symbolrate = 1", "Did you mean 'symbol_rate'"),
        ('symbol_rate = "72k"', "symbol_rate must be a number"),
        ("[link]\nrandomised = true", "needs a frame_length"),
        ('[link]\nframe_length = 9\nrandomised = "no"', "link.randomised must be true or false"),
        ("[link]\nframe_length = 9\nconvolutional = true", "must be a table"),
        ('[link]\nframe_length = 9\nmarker = "1ACX"', "hex digits"),
        ("modulation = qpsk", "line 1"),
    ],
)
def test_a_bad_profile(tmp_path, text, message):
    (path := tmp_path / "bad.toml").write_text(text)
    with pytest.raises(tx.FormatError, match=f"bad.toml: .*{message}"):
        tx.modem.profile(path)
    with pytest.raises(FileNotFoundError, match="Did you mean 'meteor-lrpt'"):
        tx.modem.profile("meteor_lrpt")


@pytest.mark.parametrize(
    ("name", "esn0_db", "gain"), [("bpsk", 0, 1), ("qpsk", 0, 1), ("16qam", 5, 1), ("qpsk", 6, 30)]
)
def test_demap_estimates_the_noise_as_it_changes(command, tmp_path, name, esn0_db, gain):
    table, rng = tx.modem.constellation(name), np.random.default_rng(0)
    variance = 10 ** (-np.repeat([esn0_db, esn0_db + 10 * (gain == 1)], 1 << 14) / 10)
    symbols = table.map(rng.integers(0, len(table), len(variance)))
    symbols += rng.standard_normal(2 * len(variance)).view(complex) * np.sqrt(variance / 2)
    np.save(source := tmp_path / "symbols.npy", gain * symbols)
    words = "-c", name, "--llr", "maxlog", "-o", tmp_path / "llr.npy", *["--normalise"] * (gain > 1)
    assert "estimated Es/N0" in command("modem", "demap", source, *words).out
    ratios = np.load(tmp_path / "llr.npy") / table.llr(symbols, variance, "maxlog")
    assert abs(10 * np.log10(np.median(ratios.reshape(8, -1), axis=1))).max() < 0.5


def test_the_demo_s_chain(tmp_path, device, monkeypatch):
    from texels.demos._downlink import run

    monkeypatch.setattr("texels.demos._telemetry.PACKETS", 500)
    assert "500 packets sent" in run(tmp_path, device) and (tmp_path / "downlink.png").exists()


@pytest.mark.parametrize("channels", [(1, 1), (1, 0), (0, 1), None])
def test_a_discriminator_s_audio_as_people_save_it(command, tmp_path, sent, channels):
    levels = np.pad(np.repeat(2.0 * np.unpackbits(LINK.encode(sent[0])) - 1, 5), 999)
    audio = (4000 * levels + np.random.default_rng(0).normal(0, 999, len(levels))).astype("<i2")
    if channels:
        wavfile.write(source := tmp_path / "a.wav", 48000, np.outer(audio, np.int16(channels)))
    else:
        audio.tofile(source := tmp_path / "a.s16")
    words = "--profile", "ccsds", "--modulation", "fsk", "--sample-rate", 48000
    assert command("modem", "receive", source, *words, "-o", tmp_path / "out.npy").status == 0
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), sent[0])


def test_soft_symbols_in_npy_and_as_unsigned_bytes(command, tmp_path, sent):
    WRITERS["stereo.wav"](source := tmp_path / "pass.wav", sent[1])
    signal_options = "--modulation", "bpsk", "--symbol-rate", 9600
    command("modem", "receive", source, *signal_options, "-o", soft := tmp_path / "llr.npy")
    np.clip(128 + 2 * np.load(soft), 0, 255).astype(np.uint8).tofile(unsigned := tmp_path / "u8")
    for words in [soft, "--format", "soft-f32"], [unsigned, "--format", "soft-u8"]:
        done = command("modem", "receive", *words, "--profile", "ccsds")
        assert done.out.startswith("5 frames found")
        done = command("modem", "receive", *words, "--profile", "ccsds", "--carrier", 5)
        assert done.status == 1 and "do not apply to soft symbols" in done.err


def test_a_rolloff_for_fsk_gives_a_warning(command, tmp_path, sent):
    WRITERS["stereo.wav"](source := tmp_path / "pass.wav", sent[1])
    words = "--modulation=fsk", "--symbol-rate=9600", "--rolloff=0.9"
    assert "--rolloff is not used" in command("modem", "receive", source, *words).err


@pytest.mark.parametrize("dtype", [np.complex64, np.float32])
def test_a_compressed_npy_is_not_read_into_memory(tmp_path, sent, dtype):
    import gzip

    from harness import peak_bytes

    samples = np.pad(sent[1], ((0, 12_000_000), (0, 0))).view(dtype).squeeze()
    with gzip.open(path := tmp_path / "pass.npy.gz", "wb", 1) as stream:
        np.save(stream, samples)

    def receive():
        options = {"link": LINK, "keep_symbols": False, "batch_size": 1}
        found = tx.modem.receive(path, "bpsk", 9600, 48000, **options)
        assert np.array_equal(found.frames, sent[0])

    assert peak_bytes(receive) < samples.nbytes
