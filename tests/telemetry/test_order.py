import itertools
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from telemetry_inputs import container, entry, equals, packet, xtce

import texels as tx
from texels.telemetry import batches, decode, index

pytestmark = pytest.mark.filterwarnings("ignore::texels.telemetry.TelemetryWarning")


def counted(*counts, apid=81):
    return b"".join(packet(struct.pack(">I", count), apid, count) for count in counts)


def flagged(*flags, apid=81):
    return b"".join(packet(bytes([0xA0 + k] * 2), apid, k, flag) for k, flag in enumerate(flags))


@pytest.mark.parametrize(
    ("data", "packets", "counts"),
    [
        (counted(0, 1, 2, 1, 2, 3), 6, {"repeat": 2}),
        (counted(0, 2, 1, 3), 4, {"order": 1}),
        (counted(16382, 16383, 16385), 3, {"gap": 1}),
        (b"".join(counted(k, apid=64 + k // 3 % 4) for k in range(36)), 36, {}),
        (counted(0, 1) + packet("0102", 0x1000 | 81, 700) + counted(2, 3), 5, {}),
        (flagged(1, 0, 2), 3, {"segment": 3}),
        (flagged(0, 0, 0), 3, {}),
        (flagged(1, 0, 0, 2, apid=0), 4, {"segment": 4}),
    ],
    ids=range(8),
)
def test_findings(data, packets, counts):
    found = decode(data)
    assert (sum(table.rows for table in found.values()), found.report.counts) == (packets, counts)
    assert not decode(data, segments="keep").report["segment"]


def test_random_versions_whose_lengths_chain(tmp_path):
    rng = np.random.default_rng(0)
    heads = zip(rng.integers(0, 8, 100) << 13 | 81, rng.integers(0, 16384, 100), strict=True)
    (tmp_path / "bench").write_bytes(b"".join(packet(rng.bytes(20), *head) for head in heads))
    for found in decode(tmp_path / "bench"), next(batches(tmp_path / "bench")):
        assert found[81].rows == 100 and "version" in found.report.counts


def test_a_plan_that_tests_the_flags_expects_segments(tmp_path):
    first = container("First", entry("A"), "P", equals("FLAGS", 1))
    other = container("Other", entry("A"), "P", equals("FLAGS", 1, "!="))
    (tmp_path / "d.xml").write_text(xtce({"A": 16}, "", first + other))
    assert not decode(flagged(1, 0, 2), tmp_path / "d.xml").report


def test_joining():
    found = decode(flagged(0, 1, 0, 2, 3, 1, 1, 2, 2, 1), segments="join")
    assert [row.tobytes().hex() for row in found[81]["payload"]] == [
        "a0a0",
        "a1a1a2a2a3a3",
        "a4a4",
        "a6a6a7a7",
    ]
    assert [finding.offset for finding in found.report["segment"]] == [40, 64, 72]
    assert found[81].offset.tolist() == [0, 8, 32, 48]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=30), st.integers(1, 29))
def test_joining_does_not_depend_on_the_batches(flags, cut):
    data = flagged(1, 2, *flags)
    whole = decode(data, segments="join")
    parts = list(batches([data[: 8 * cut], data[8 * cut :]], segments="join", size=1))
    assert [row for b in parts if b for row in b[81]["payload"].tolist()] == whole[81][
        "payload"
    ].tolist()
    assert sum(len(batch.report) for batch in parts) == len(whole.report)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_merging_across_the_wrap(order):
    passes = [counted(*range(*ends)) for ends in ((16000, 16390), (16380, 16500), (16490, 16600))]
    found = index([passes[k] for k in order], merge=True)
    assert found.data.tobytes() == counted(*range(16000, 16600)) and not found.report


def test_viirs(data):
    folder = data / "downlink/snpp"
    joined = index(folder / "viirs_packets.dat", segments="join")
    sizes = [[9318, 826], [46152, 821], [37084, 806], [12296, 808], [14788, 809], [45484, 811]]
    assert (joined[:, 1:].tolist(), joined.report.counts) == (sizes, {"segment": 1})
    merged = index([folder / "viirs_merge2.dat", folder / "viirs_merge1.dat"], merge=True)
    assert (len(merged), merged.report.counts) == (244, {})


@pytest.mark.parametrize("damaged", [False, True])
def test_the_parallel_scan_finds_what_one_thread_does(monkeypatch, device, damaged):
    rng = np.random.default_rng(0)
    parts = [packet(rng.bytes(200 + 100 * (k % 3)), 81 + k % 3, k // 3) for k in range(30_000)]
    if damaged:
        parts[9000], parts[20_000] = parts[9000][:50], b"\xff" * 99
    data = np.frombuffer(b"".join(parts), np.uint8)
    wanted = index(data)
    monkeypatch.setattr("texels.telemetry.framing._space_packets.thread_count", lambda: 8)
    found = index(tx.runtime.move(data, tx.runtime.resolve(device)))
    assert np.array_equal(found, wanted) and list(found.report) == list(wanted.report)
    assert len(found) == 30_000 - 2 * damaged


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_later_pass_can_join_two_that_are_far_apart(order):
    ranges = range(10_000), range(9000, 21_000), range(20_000, 30_000)
    passes = [b"".join(packet(k.to_bytes(2), count=k) for k in each) for each in ranges]
    found = index([passes[k] for k in order], merge=True)
    assert found.packets(81)[:, 6:].copy().view(">u2").ravel().tolist() == list(range(30_000))
