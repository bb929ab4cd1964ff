import bz2
import gc
import gzip
import io
import json
import os
import tarfile
import tempfile
import wave
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from scipy.io import wavfile
from signal_mutations import check_mutants, mutate_bytes, mutate_words
from signal_pipes import piped

from texels import FormatError
from texels.modem import Recording

SAMPLES = np.array([0.5 - 0.25j, -1 + 0j, 0.125 + 0.75j, -0.5j, 0.25], np.complex64)
COMPONENTS = SAMPLES.view(np.float32)
RAW = {
    "cf32": COMPONENTS,
    "cf64": COMPONENTS.astype("<f8"),
    "ci16": (32768 * COMPONENTS).astype("<i2"),
    "ci8": (128 * COMPONENTS).astype("i1"),
    "cu8": (128 * COMPONENTS + 128).astype("u1"),
}


@pytest.mark.parametrize("format", RAW)
def test_raw_samples_by_suffix_or_by_format(tmp_path, format):
    for name, options in (f"a.{format}", {}), ("a.bin", {"format": format}):
        (tmp_path / name).write_bytes(RAW[format].tobytes())
        samples = Recording(tmp_path / name, **options).read()
        np.testing.assert_array_equal(samples, SAMPLES, strict=True)


def test_reading_part_of_a_recording(tmp_path):
    np.savez(tmp_path / "a.npz", noise=np.zeros(3), symbols=SAMPLES)
    recording = Recording(str(tmp_path / "a.npz"), key="symbols")
    assert len(recording) == 5
    assert recording.read(1, 2).tolist() == SAMPLES[1:3].tolist()
    assert recording.read(4, 9).tolist() == [0.25] and not recording.read(5).size
    assert [len(block) for block in recording.blocks(2)] == [2, 2, 1]
    with pytest.raises(ValueError, match="start must be from 0 to 5"):
        recording.read(-1)
    with pytest.raises(ValueError, match="noise, symbols"):
        Recording(tmp_path / "a.npz")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def wav_of(components, width=2, channels=2):
    """Integer samples from Python's own writer. Those of one byte are unsigned."""

    def save(file):
        numbers = (components * 2.0 ** (8 * width - 1)).astype(int) + 128 * (width == 1)
        with wave.open(file, "wb") as writer:
            writer.setparams((channels, width, 48000, 0, "NONE", ""))
            writer.writeframes(numbers.astype("<i8").view("u1").reshape(-1, 8)[:, :width].tobytes())

    return saved(save)


def metadata(datatype):
    facts = {"core:datatype": datatype, "core:version": "1.2.0", "core:num_channels": 1}
    captures, annotations = [{"core:sample_start": 0}], [{"core:sample_start": 1}]
    return json.dumps({"global": facts, "captures": captures, "annotations": annotations}).encode()


def tar_of(members, mode="w"):
    def save(file):
        with tarfile.open(fileobj=file, mode=mode, format=tarfile.USTAR_FORMAT) as tar:
            for name, data in members.items():
                info = tarfile.TarInfo(name)
                info.size = len(data)
                tar.addfile(info, io.BytesIO(data))

    return saved(save)


def zip_of(members):
    def save(file):
        with zipfile.ZipFile(file, "w") as archive:
            for name, data in members.items():
                archive.writestr(zipfile.ZipInfo(name), data)

    return saved(save)


ONE = {"a/a.sigmf-meta": metadata("ci16_le"), "a/a.sigmf-data": RAW["ci16"].tobytes()}
OTHER = {"b/b.sigmf-meta": metadata("cf32_le"), "b/b.sigmf-data": (2 * SAMPLES).tobytes()}
WITH_HEADERS = {
    "a.wav": wav_of(COMPONENTS),
    "a.npy": saved(lambda file: np.save(file, SAMPLES)),
    "a.npz": saved(lambda file: np.savez(file, SAMPLES)),
    "small.npz": saved(lambda file: np.savez_compressed(file, SAMPLES)),
    "a.sigmf": tar_of(ONE),
}
FILES = WITH_HEADERS | {
    "a.ci16": RAW["ci16"].tobytes(),
    "a.sigmf.zip": zip_of(ONE),
    "a.sigmf.xz": tar_of(ONE, "w:xz"),
}
COMPRESS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("suffix", COMPRESS)
@pytest.mark.parametrize("name", FILES)
def test_every_format_plain_and_compressed(here, name, suffix):
    Path(name + suffix).write_bytes(COMPRESS[suffix](FILES[name]))
    np.testing.assert_array_equal(Recording(name + suffix).read(), SAMPLES, strict=True)


@pytest.mark.parametrize("name", WITH_HEADERS)
def test_a_header_is_known_in_a_pipe_and_under_any_name(here, name):
    Path("a.cf32").write_bytes(FILES[name])
    with piped(FILES[name]) as (pipe,):
        for path in pipe, "a.cf32":
            np.testing.assert_array_equal(Recording(path).read(), SAMPLES)
    with pytest.raises(ValueError, match="says what its samples are"):
        Recording("a.cf32", format="cf32")


@pytest.mark.parametrize(("meta", "data"), [("", ".gz"), (".zst", ".bz2"), (".gz", "")])
def test_a_compressed_sigmf_pair_leaves_no_temporary_file(here, monkeypatch, meta, data):
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("temporary"))
    names = f"a.sigmf-meta{meta}", f"a.sigmf-data{data}"
    for name, suffix, contents in zip(names, (meta, data), ONE.values(), strict=True):
        Path(name).write_bytes(COMPRESS[suffix](contents))
    for name in names:
        np.testing.assert_array_equal(Recording(name).read(), SAMPLES)
    gc.collect()
    assert not os.listdir("temporary")


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_wav_of_each_width(here, width):
    Path("iq.wav").write_bytes(wav_of(COMPONENTS, width))
    Path("real.wav").write_bytes(wav_of(COMPONENTS, width, channels=1))
    np.testing.assert_array_equal(Recording("iq.wav").read(1), SAMPLES[1:])
    np.testing.assert_array_equal(Recording("real.wav").read(), COMPONENTS)


def test_wav_of_floats_of_many_channels_or_cut_short(here):
    wavfile.write("a.wav", 8000, COMPONENTS.reshape(-1, 2))
    np.testing.assert_array_equal(Recording("a.wav").read(), SAMPLES)
    Path("a.wav").write_bytes(wav_of(COMPONENTS, channels=5))
    with pytest.raises(FormatError, match="5 channels"):
        Recording("a.wav")
    Path("a.wav").write_bytes(wav_of(COMPONENTS)[:-4])
    with pytest.warns(UserWarning, match="shorter than its header"):
        np.testing.assert_array_equal(Recording("a.wav").read(), SAMPLES[:-1])


def test_real_wav_files_against_the_standard_library(data):
    for path in (data / "recordings").glob("*.wav"):
        with wave.open(str(path)) as file:
            numbers = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
            expected = numbers.view(complex) if file.getnchannels() == 2 else numbers
        np.testing.assert_array_equal(Recording(path).read(), expected)


@pytest.mark.parametrize(("name", "pack"), [("two.sigmf", tar_of), ("two.sigmf.zip", zip_of)])
def test_an_archive_of_two_recordings_needs_a_name(here, name, pack):
    Path(name).write_bytes(pack(ONE | OTHER))
    with pytest.raises(ValueError, match=r"choose one of the recordings.*: a, b"):
        Recording(name)
    np.testing.assert_array_equal(Recording(name, key="a").read(), SAMPLES)
    np.testing.assert_array_equal(Recording(name, key="b").read(), 2 * SAMPLES)
    Path(name).write_bytes(pack({"b/b.sigmf-data": bytes(8), "a/a.sigmf-meta": metadata("ci8")}))
    with pytest.raises(FormatError, match=r"a\.sigmf-data, are missing"):
        Recording(name)


def test_real_samples_and_unknown_suffixes(here, command):
    levels = np.array([-3, -1, 3, 1, 1, 3, -1, -3], "<f4") / np.float32(5**0.5)
    for name in "a.f32", "a.bin":
        levels.tofile(name)
    Path("a.wav").write_bytes(saved(lambda file: wavfile.write(file, 8000, levels)))
    for source in ["a.f32"], ["a.wav"], ["a.bin", "--format", "f32"]:
        run = command("modem", "demap", *source, "-c", "4pam", "-o", "out")
        assert (run.status, run.err, Path("out").read_bytes().hex()) == (0, "", "1be4")
    run = command("modem", "demap", "a.bin", "-c", "qpsk")
    assert run.out.startswith("4 symbols") and "read as cf32" in run.err
    assert "needs both I and Q" in command("modem", "demap", "a.f32", "-c", "qpsk").err
    assert "cannot write" in command("modem", "map", "a.bin", "-c", "4pam", "-o", "b.f32").err


def test_map_takes_a_pipe_and_sends_a_compressed_file_as_it_is(here, command):
    payload = gzip.compress(b"payload")
    Path("a.gz").write_bytes(payload)
    with piped(payload) as (pipe,):
        for source in pipe, "a.gz":
            assert not command("modem", "map", source, "-c", "qpsk", "-o", "s.npy").status
            assert not command("modem", "demap", "s.npy", "-c", "qpsk", "-o", "out").status
            assert Path("out").read_bytes() == payload


@pytest.mark.parametrize("name", ["a.wav", "a.npy", "a.ci16", "a.sigmf"])
def test_a_file_that_is_cut_after_it_is_opened(here, name):
    Path(name).write_bytes(FILES[name])
    recording = Recording(name)
    os.truncate(name, 0)
    with pytest.raises(FormatError, match="has become shorter"):
        recording.read()


@pytest.mark.parametrize("name", ["a.npz", "small.npz"])
def test_no_flipped_bit_in_a_npz_changes_a_sample(here, name):
    for at in range(len(FILES[name])):
        damaged = bytearray(FILES[name])
        damaged[at] ^= 1 << at % 8
        Path(name).write_bytes(damaged)
        try:
            np.testing.assert_array_equal(Recording(name).read(), SAMPLES)
        except FormatError as error:
            assert name in str(error)


@pytest.mark.parametrize("name", [*FILES, "a.sigmf-meta"])
def test_mutants_give_samples_or_our_own_error(here, name):
    def read(contents):
        Path(name).write_bytes(contents)
        recording = Recording(name)
        assert sum(map(len, recording.blocks())) == len(recording)

    Path("a.sigmf-data").write_bytes(RAW["ci16"].tobytes())
    if name in FILES:  # A tar file ends in a long run of zeros, where damage has no effect.
        check_mutants(read, FILES[name][:2560], mutate_bytes, 100)
    else:
        check_mutants(read, metadata("ci16_le"), mutate_words, 100)
