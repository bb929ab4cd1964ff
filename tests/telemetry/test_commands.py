import csv

import numpy as np
import pyarrow.parquet as pq
import pytest
import xarray as xr
from telemetry_inputs import dynamic, integer, packet, stream, xtce

from texels.telemetry.outputs import _folder

TYPES = {
    "T": (
        "AbsoluteTime",
        f"<Encoding>{integer(8)}</Encoding><ReferenceTime><Epoch>UNIX</Epoch></ReferenceTime>",
    ),
    "V": ("Integer", f"<UnitSet><Unit>mV</Unit></UnitSet>{integer(8, 'signed')}"),
    "E": (
        "Enumerated",
        f'{integer(8)}<EnumerationList><Enumeration value="0" label="=1+1"/></EnumerationList>',
    ),
    "B": (
        "Binary",
        f"<BinaryDataEncoding><SizeInBits>{dynamic('LENGTH', 8, -16)}</SizeInBits>"
        "</BinaryDataEncoding>",
    ),
}


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_folder, "MAX_BUFFERED_BYTES", 0)
    (tmp_path / "a").write_bytes(stream("01ff000102", "020501") + packet("00", 7))
    (tmp_path / "b").write_bytes(packet("03060009", count=5))
    (tmp_path / "d.xml").write_text(xtce(TYPES).replace('name="P"', 'name="../P"'))
    return "a", "b", "--plan", "d.xml"


def test_info_and_split(command, inputs, tmp_path):
    lines = command("telemetry", "info", "a", "b").out.splitlines()
    assert lines[2].split() == ["81", "3", "30", "9-11", "1", "3", "0"]
    assert command("telemetry", "split", "a", "b", "-o", "out").status == 0
    assert (tmp_path / "out/apid7.bin").read_bytes() == packet("00", 7)
    assert "overwritten" in command("telemetry", "split", "out/apid7.bin", "-o", "out").err
    assert "no space packets" in command("telemetry", "info", "d.xml").err


def test_parquet(command, inputs):
    result = command("telemetry", "decode", *inputs, "-o", "out")
    assert result.status == 0 and "report.csv" in result.err
    table = pq.read_table("out/_._P.parquet")
    assert table["B"].to_pylist() == [b"\1\2", b"", b"\t"]
    assert (table["E"].to_pylist(), table["E_raw"].to_pylist()) == (
        ["=1+1", None, "=1+1"],
        [0, 1, 0],
    )
    assert table["packet_index"].to_pylist() == [0, 1, 3]
    assert table.field("V").metadata == {b"units": b"mV"}


def test_csv_keeps_text_as_text(command, inputs, tmp_path):
    assert command("telemetry", "decode", *inputs, "-o", "out", "--format", "csv").status == 0
    rows = list(csv.DictReader((tmp_path / "out/_._P.csv").read_text().splitlines()))
    assert [rows[0][name] for name in "VEB"] == ["-1", "'=1+1", "0x0102"] and len(rows) == 3
    report = csv.DictReader((tmp_path / "out/report.csv").read_text().splitlines())
    assert [row["kind"] for row in report] == ["label", "unknown", "gap"]


def test_netcdf(command, inputs):
    assert command("telemetry", "decode", *inputs, "-o", "out", "--format", "netcdf").status == 0
    with xr.open_dataset("out/_._P.nc", engine="h5netcdf") as found:
        assert np.array_equal(found["T"], np.array([1, 2, 3], "datetime64[s]"))
        assert (found["B"].values.tolist(), found["B_count"].values.tolist()) == (
            [1, 2, 9],
            [2, 0, 1],
        )
        assert (found["V"].units, found["E"].values.tolist()) == ("mV", ["=1+1", "", "=1+1"])


def test_strict_writes_nothing(command, inputs, tmp_path):
    result = command("telemetry", "decode", *inputs, "-o", "out", "--strict")
    assert result.status == 1 and "a, byte 11" in result.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "time",
    [
        [],
        ["--time-field", "COUNT,LENGTH", "--time-code", "cds"],
        ["--time-field", "COUNT", "--epoch", "gps"],
    ],
)
def test_plot(command, inputs, tmp_path, time):
    assert command("telemetry", "plot", *inputs, "--field", "V,E", "-o", "p.png", *time).status == 0
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
