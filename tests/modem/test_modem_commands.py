import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from texels.modem import constellation


@pytest.fixture
def modem(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.bin").write_bytes(np.random.default_rng(0).bytes(200_002))
    return lambda line, *more: command("modem", *line.split(), *more)


@pytest.mark.parametrize("name", ["s.sigmf-meta", "s.cf32", "s.cf64", "s.npy"])
def test_there_and_back(modem, device, name):
    if name.endswith(("meta", "32", "64")):
        pytest.importorskip("sigmf")
    options = f"-c nr_64qam --bit-order lsb --device {device}"
    assert "266,670 symbols" in modem(f"map in.bin -o {name} --pad {options}").out
    assert "EVM 0.00%" in modem(f"demap {name} -o out.bin {options}").out
    assert Path("out.bin").read_bytes() == Path("in.bin").read_bytes()


def test_sigmf_is_valid(modem):
    sigmf = pytest.importorskip("sigmf")
    modem("map in.bin -c qpsk -o s.sigmf-data --sample-rate 1e6 --plot table.png")
    file = sigmf.fromfile("s.sigmf-meta")
    file.validate()
    wanted = constellation("qpsk").modulate(Path("in.bin").read_bytes())
    np.testing.assert_array_equal(file.read_samples(), wanted)
    assert file.sample_rate == 1e6
    file.archive("whole.sigmf")
    modem("demap whole.sigmf -c qpsk -o out.bin")
    assert Path("out.bin").read_bytes() == Path("in.bin").read_bytes()
    Path("s.sigmf-data").write_bytes(bytes(80))
    assert "not a whole SigMF" in modem("demap s.sigmf-meta -c qpsk").err
    Path("s.sigmf-data").unlink()
    assert "s.sigmf-data" in modem("demap s.sigmf-meta -c qpsk").err


def test_soft_bits_of_real_symbols(modem, data, device):
    path, key = data / "modem/wifi/symbols.npz", "wifi_16qam.received"
    line = f"demap -c wifi_16qam --key {key} --llr maxlog --noise-variance 0.01 --device {device}"
    assert "(-30.8 dB)" in modem(line, path, "-o", "soft.npy", "--plot", "p.png").out
    wanted = constellation("wifi_16qam").llr(np.load(path)[key].ravel(), 0.01, "maxlog")
    np.testing.assert_allclose(np.load("soft.npy"), wanted, atol=1e-4)
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_integer_samples_and_a_table_of_ones_own(modem):
    pytest.importorskip("sigmf")
    Path("table.csv").write_text(
        "My table\r\nI;Q\r\n-1,5;-1,5\r\n1,5;-1,5\r\n-1,5;1,5\r\n1,5;1,5\r\n"
    )
    np.array([-90, 90, 90, -90, -90, -90, 90, 90], "<i2").tofile("s.cs16")
    assert "EVM 0.00%" in modem("demap s.cs16 -c table.csv --normalise -o out.bin").out
    assert Path("out.bin").read_bytes() == bytes([0b10_01_00_11])


def test_memory_is_bounded(modem):
    pytest.importorskip("sigmf")
    lines = "map in.bin -c qpsk -o s.cf32", "demap s.cf32 -c qpsk -o out.bin"
    assert not any(modem(line).status for line in lines)
    Path("in.bin").write_bytes(bytes(2_000_000))
    tracemalloc.start()
    assert not any(modem(line).status for line in lines)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("s.cf32").stat().st_size / 3


def test_ber(modem, device):
    run = modem(f"ber -c qpsk --ebn0 0:12:6 --max-bits 1e6 -o r.csv --plot r.png --device {device}")
    assert "7.86e-02" in run.out
    rows = np.genfromtxt("r.csv", delimiter=",", names=True)
    assert rows["ebn0_db"].tolist() == [0, 6, 12]
    np.testing.assert_allclose(rows["ber"], rows["ber_theory"], rtol=0.2, atol=2e-6)
    assert Path("r.png").exists()


def test_help_says_what_demap_takes(modem):
    assert "synchronised symbols, one sample each" in " ".join(modem("demap --help").out.split())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("map in.bin -c 8psk -o s.cf32", "--pad"),
        ("map in.bin -c qpsk -o in.bin", "overwrite"),
        ("map in.bin -c qpsk -o s.ci16", "cannot write"),
        ("map in.bin -c dvbs2_16apsk_1_2 -o s.cf32", "code rate"),
        ("demap in.bin -c qpsk -o out.bin", "byte 200000: ends part way"),
        ("demap nan.npy -c qpsk -o out.bin", "symbol 1:"),
        ("demap nan.npy -c qpsk --noise-variance 1 -o out.bin", "--llr"),
        ("demap absent.cf32 -c qpsk", "No such file"),
        ("ber -c qpsk --ebn0 0:9:0", "--ebn0"),
        ("ber -c qpsk --channel rician", "rayleigh"),
    ],
)
def test_a_failure_is_one_line_and_writes_nothing(modem, line, cause):
    pytest.importorskip("sigmf")
    np.save("nan.npy", [1j, np.nan])
    run = modem(line)
    assert (run.status, run.out, run.err.count("\n")) == (1, "", 1)
    assert cause in run.err
    assert len(list(Path().iterdir())) == 2
