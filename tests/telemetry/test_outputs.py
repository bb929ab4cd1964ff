"""Outputs under limits on open files and on disk space, and netCDF in two readers."""

import csv
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import xarray as xr
from telemetry_inputs import integer, packet, stream, xtce

from texels.telemetry import decode
from texels.telemetry.outputs import _folder

resource = pytest.importorskip("resource")
FORMATS = "parquet", "csv", "netcdf"


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def limited(what, limit):
    usual, handler = resource.getrlimit(what), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(what, (limit, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(what, usual)
        signal.signal(signal.SIGXFSZ, handler)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("format", FORMATS)
def test_more_types_and_files_than_can_be_open(command, monkeypatch, format):
    monkeypatch.setattr(_folder, "MAX_BUFFERED_BYTES", 0)
    files = [Path(f"{apid}.bin") for apid in range(1, 61)]
    for apid, file in enumerate(files, 1):
        file.write_bytes(packet([apid], apid))
    with limited(resource.RLIMIT_NOFILE, len(os.listdir("/dev/fd")) + 30):
        run = command("telemetry", "decode", *files, "-o", "out", "--format", format)
        assert len(decode(files)) == 60
    assert (run.status, run.err, len(os.listdir("out"))) == (0, "", 61)
    if format == "parquet":
        assert pq.read_table("out/apid60.parquet")["payload"].to_pylist() == [bytes([60])]


@pytest.mark.parametrize(
    "words", [*(("decode", "--format", format) for format in FORMATS), ("split",)], ids=str
)
@pytest.mark.parametrize("large_apid", [1, 3])
def test_a_disk_that_fills_in_the_last_byte_replaces_nothing(command, words, large_apid):
    rng = np.random.default_rng(0)
    Path("old").write_bytes(b"".join(packet("01", apid) for apid in (1, 2, 3)))
    sizes = {1: 2, 2: 2, 3: 2, large_apid: 30_000}
    Path("new").write_bytes(b"".join(packet(rng.bytes(n), apid) for apid, n in sizes.items()))
    assert not command("telemetry", *words, "old", "-o", "out").status
    assert not command("telemetry", *words, "new", "-o", "trial").status
    before, needed = contents("out"), max(map(len, contents("trial").values()))
    with limited(resource.RLIMIT_FSIZE, needed - 1):
        run = command("telemetry", *words, "new", "-o", "out")
    assert (run.status, run.err.count("\n")) == (1, 1)
    assert run.err.startswith(f"error: out/apid{large_apid}.") and "too large" in run.err
    assert contents("out") == before


def test_netcdf_reads_alike_in_netcdf4_and_xarray(command, monkeypatch):
    netcdf4 = pytest.importorskip("netCDF4")
    monkeypatch.setattr(_folder, "MAX_BUFFERED_BYTES", 0)
    monkeypatch.setattr(_folder, "BATCH_COLUMN_BYTES", 50)
    encoding = f'<Encoding scale="0.001">{integer(16)}</Encoding>'
    time = "AbsoluteTime", f"{encoding}<ReferenceTime><Epoch>2020-01-01</Epoch></ReferenceTime>"
    Path("d.xml").write_text(xtce({"U8": 8, "U16": 16, "U32": 32, "T": time}))
    Path("a").write_bytes(packet("01 0002 00000003 0001", count=0))
    Path("b").write_bytes(packet("ff ffff ffffffff 03e9", count=1))
    words = "a", "b", "--plan", "d.xml", "-o", "out", "--format", "netcdf"
    assert command("telemetry", "decode", *words).status == 0
    integers = {"U8": [1, 255], "U16": [2, 65535], "U32": [3, 2**32 - 1]}
    times = np.array(["2020-01-01T00:00:00.001", "2020-01-01T00:00:01.001"], "M8[us]")
    with netcdf4.Dataset("out/P.nc") as file:
        assert {name: file[name][:].tolist() for name in integers} == integers
        found = netcdf4.num2date(file["T"][:], file["T"].units, file["T"].calendar)
        assert np.array_equal(np.array([t.isoformat() for t in found], "M8[us]"), times)
    for engine in "h5netcdf", "netcdf4":
        with xr.open_dataset("out/P.nc", engine=engine) as file:
            assert {name: file[name].values.tolist() for name in integers} == integers
            assert np.array_equal(file["T"], times)


def test_netcdf_names_stay_distinct(command):
    Path("p.csv").write_text("name,data_type,bit_length\na/b,uint,8\na_b,uint,8\npacket,uint,8\n")
    Path("a").write_bytes(stream("010203", "040506"))
    assert not command(
        "telemetry", "decode", "a", "--plan", "p.csv", "-o", "o", "--format", "netcdf"
    ).status
    with xr.open_dataset("o/apid81.nc", engine="h5netcdf") as file:
        assert [file[name].values.tolist() for name in ("a_b", "a_b_2", "packet")] == [
            [1, 4],
            [2, 5],
            [3, 6],
        ]


def test_csv_of_strings_that_vary_in_length(command):
    size = "<Variable><TerminationChar>00</TerminationChar></Variable>"
    Path("d.xml").write_text(
        xtce({"S": ("String", f"<StringDataEncoding>{size}</StringDataEncoding>")})
    )
    Path("a").write_bytes(stream(b"on\0", b"standby\0"))
    assert not command(
        "telemetry", "decode", "a", "--plan", "d.xml", "-o", "o", "--format", "csv"
    ).status
    assert [row["S"] for row in csv.DictReader(Path("o/P.csv").read_text().splitlines())] == [
        "on",
        "standby",
    ]
