"""Compressed files, pipes, many files, changing files and several definitions."""

import bz2
import gzip
import io
import os
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from signal_pipes import piped
from telemetry_inputs import container, entry, equals, include, packet, stream, xtce

import texels as tx
from texels.cli import main
from texels.telemetry import PacketType, Plan, batches, decode, index

pytestmark = pytest.mark.filterwarnings("ignore::texels.telemetry.TelemetryWarning")

COMPRESS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
CSV = b"name,data_type,bit_length\nA,uint,8\n"
DATA = stream("05", "06", "07")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("suffix", COMPRESS)
def test_compressed_packets_and_plans(command, suffix):
    Path("plans").mkdir()
    files = {"a.bin": DATA, "plans/apid81.csv": CSV, "d.xml": xtce({"A": 8}).encode()}
    for name, contents in files.items():
        Path(name + suffix).write_bytes(COMPRESS[suffix](contents))
    source = f"a.bin{suffix}"
    for plan in "plans", f"plans/apid81.csv{suffix}", f"d.xml{suffix}":
        (table,) = decode([source, DATA], plan).values()
        assert table["A"].tolist() == [5, 6, 7] * 2
    assert index(source).packets(81).tobytes() == DATA
    assert "3 packets in 21 bytes" in command("telemetry", "info", source).out
    Path(source).write_bytes(COMPRESS[suffix](DATA)[:-5])
    run = command("telemetry", "decode", source, "-o", "out")
    assert (run.status, os.path.exists("out")) == (1, False) and source in run.err


@pytest.mark.parametrize("plan", [CSV, xtce({"A": 8}).encode()], ids=["CSV", "XTCE"])
def test_pipes(command, plan):
    with piped(DATA, plan) as (source, definition):
        run = command("telemetry", "decode", source, "--plan", definition, "-o", "out")
    (table,) = Path("out").glob("*.parquet")
    assert (run.status, pq.read_table(table)["A"].to_pylist()) == (0, [5, 6, 7])
    with piped(DATA, DATA, CSV) as (*sources, definition):
        table = decode(sources, Plan.load(definition, apid=[1, 81]))[81]
    assert table["A"].tolist() == [5, 6, 7] * 2


@pytest.mark.parametrize("format", ["parquet", "csv", "netcdf"])
def test_names_that_are_not_utf8(format):
    source, plan, output = (os.fsdecode(b"caf\xe9" + end) for end in (b".bin", b".csv", b""))
    Path(source).write_bytes(DATA + b"\xff")
    Path(plan).write_bytes(CSV)
    with redirect_stderr(io.StringIO()), pytest.raises(SystemExit, match="0"):
        main(["telemetry", "decode", source, "--plan", plan, "-o", output, "--format", format])
    assert "stray,caf\\xe9.bin,21" in Path(output, "report.csv").read_text()
    assert len(os.listdir(output)) == 2


def test_packets_of_a_file_that_changed_after_indexing():
    data = stream(*[bytes(190)] * 100)
    Path("a").write_bytes(data)
    found = index("a")
    with open("a", "ab") as file:
        file.write(b"more")
    assert found.packets(81).tobytes() == data
    os.truncate("a", 100)
    with pytest.raises(tx.FormatError, match="a has been cut from 19,600 to 100 bytes"):
        found.packets(81)
    Path("a").write_bytes(data[:196] + data)
    with pytest.raises(tx.FormatError, match="a, byte 196: the file has changed"):
        found.packets(81)


def test_small_files_share_a_batch():
    files = [packet([k], count=k) for k in range(100)]
    found = [batch[81] for batch in batches(files, size=7 * 40)]
    assert [table.rows for table in found] == [40, 40, 20]
    assert np.concatenate([table.file for table in found]).tolist() == list(range(100))
    assert found[2].packet_index[0] == found[2]["payload"][0][0] == 80


def test_every_plan_is_used(command):
    Path("a").write_bytes(DATA + packet("09", 5) + packet("01", 6))
    Path("apid5.csv").write_bytes(CSV)
    Path("fields.csv").write_bytes(CSV)
    Path("d.xml").write_text(xtce({"A": 8}))
    words = "telemetry", "decode", "a", "-o", "out", "--plan", "d.xml", "--plan"
    assert "1 × packet with no definition" in command(*words, "apid5.csv").err
    assert pq.read_table("out/P.parquet")["A"].to_pylist() == [5, 6, 7]
    assert pq.read_table("out/apid5.parquet")["A"].to_pylist() == [9]
    assert "both d.xml and d.xml define P" in command(*words, "d.xml").err
    assert "its name must give its APID" in command(*words, "fields.csv").err
    assert "--plan-apid" in command(*words, "apid5.csv", "--plan-apid", "5").err


def test_input_that_is_not_used_gives_a_warning(command):
    Path("a").write_bytes(DATA)
    Path("p.csv").write_text("name,data_type,bit_length,scale,blank\nA,uint,8,0.5,\n")
    with pytest.warns(UserWarning, match="not used: scale$"):
        Plan.load("p.csv")
    run = command("telemetry", "info", "a", "--prefix", 4, "--prefix", 0)
    assert run.status == 0 and "--prefix is given 2 times" in run.err
    run = command("telemetry", "split", "a", "-o", "out", "--apid", 81, "--apid", 9)
    assert (run.status, run.err) == (0, "warning: there are no packets of APID 9\n")


def doubling(leaf, modifier=""):
    """A definition in which each of 30 containers includes the one before it twice."""
    levels = [container(f"C{k}", include(f"C{k - 1}", modifier) * 2) for k in range(1, 30)]
    others = container("C0", leaf) + "".join(levels)
    Path("d.xml").write_text(xtce({"A": 8}, entry("A") + include("C29"), others))
    return "d.xml"


def test_containers_that_double_at_each_level():
    assert decode(DATA, doubling(""))["P"]["A"].tolist() == [5, 6, 7]
    condition = f"<IncludeCondition>{equals('A', 5)}</IncludeCondition>"
    for arguments in [entry("A")], ["", condition]:
        with pytest.raises(tx.FormatError, match="C29: it expands to more than 400,000 entries"):
            Plan.load(doubling(*arguments))


def test_many_types_go_to_the_first_that_matches(device):
    """Enough types to be sorted by APID, which overlap, and of which some test another field."""
    layout, rng = tx.Layout({"kind": "u8"}), np.random.default_rng(0)
    types = [
        PacketType(f"t{k}", rng.integers(1, 50, 1 + k % 3).tolist(), layout, when=when)
        for k, when in enumerate([{"kind": 1}, {}, {"kind": 0}] * 14)
    ]
    rows = rng.integers([1, 0], [55, 3], (600, 2)).tolist()
    expected = {}
    for number, (apid, kind) in enumerate(rows):
        matches = (t.name for t in types if apid in t.apid and t.when.get("kind", kind) == kind)
        expected.setdefault(next(matches, None), []).append(number)
    data = b"".join(packet([kind], apid) for apid, kind in rows)
    found = decode(data, Plan(types), device=device)
    assert [f.offset // 7 for f in found.report["unknown"]] == expected.pop(None)
    assert {name: table.packet_index.tolist() for name, table in found.items()} == expected


def test_many_xtce_containers_with_other_criteria(device):
    def both(k):
        return f"<ComparisonList>{equals('A', k)}{equals('B', 1, '&gt;')}</ComparisonList>"

    children = [container(f"K{k}", "", "P", both(k)) for k in (*range(20), 300)]
    children.insert(3, container("Low", "", "P", equals("A", 6, "&lt;")))
    Path("d.xml").write_text(xtce({"A": 8, "B": 8}, others="".join(children)))
    data = stream("0202", "0200", "0502", "0902", "0900", "2c02", "09")
    found = decode(data, "d.xml", device=device)
    rows = {name: table.packet_index.tolist() for name, table in found.items()}
    assert rows == {"K2": [0], "Low": [1, 2], "K9": [3], "P": [4, 5]}
    assert found.report.counts == {"short": 1}
