import binascii
import io
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from telemetry_inputs import packet, stream

import texels as tx
from texels.demos._telemetry import run as demo
from texels.telemetry import Framing, TelemetryWarning, batches, decode, index

pytestmark = pytest.mark.filterwarnings("ignore::texels.telemetry.TelemetryWarning")


def mixed_packets(rng, count):
    """Packets of two fixed lengths and one that varies, with counts that wrap."""
    counts, found = {81: 16370, 900: 5, 1500: 77}, []
    for apid in rng.choice(list(counts), count).tolist():
        counts[apid] += 1
        size = {81: 190, 900: 26}.get(apid) or rng.integers(1, 400)
        found.append(packet(rng.bytes(size), apid, counts[apid]))
    return found


def findings_in(report):
    return [(finding.kind, finding.offset, finding.length) for finding in report]


def test_the_plain_case(tmp_path, device):
    assert "[0, 196, 81], [196, 196, 81]" in demo(tmp_path, device)


@given(
    st.lists(st.tuples(st.binary(min_size=1, max_size=40), st.integers(1, 2046), st.integers(0, 3)))
)
def test_any_clean_stream_is_cut_at_its_headers(rows):
    packets = [packet(body, apid, 7 * k, flags) for k, (body, apid, flags) in enumerate(rows)]
    found = index(b"".join(packets))
    assert found.length.tolist() == [len(p) for p in packets]
    assert found.apid.tolist() == [apid for _, apid, _ in rows]


def test_packets_carried_inside_others_stay_there():
    inner = [packet(b"abcdefgh", 5, k) for k in range(40)]
    outer = stream(*(b"".join(inner[k : k + 4]) for k in range(0, 40, 4)))
    assert index(outer).apid.tolist() == [81] * 10


@pytest.mark.parametrize("damage", ["garbage", "zeros", "cut", "headless", "version", "length"])
@given(seed=st.integers(0, 2**32), k=st.integers(0, 59))
@settings(max_examples=60)
def test_damage_loses_only_the_damaged_packet(damage, seed, k):
    rng = np.random.default_rng(seed)
    packets = mixed_packets(rng, 60)
    hit, at = packets[k], rng.integers(1, len(packets[k]))
    packets[k] = {
        "garbage": rng.bytes(rng.integers(1, 3000)),
        "zeros": bytes(int(at)),
        "cut": hit[:at],
        "headless": hit[at:],
        "version": b"\xe0" + hit[1:],
        "length": hit[:4] + bytes([hit[4] ^ 1 << at % 8]) + hit[5:],
    }[damage]
    data, starts = b"".join(packets), np.cumsum([0, *map(len, packets)])
    found = index(data)
    good = {(starts[n], len(p)) for n, p in enumerate(packets) if n != k}
    assert good <= set(zip(found.offset.tolist(), found.length.tolist(), strict=True))
    skipped = sum(f.length for f in found.report if f.kind in ("cut", "stray"))
    assert found.length.sum() + skipped == len(data)


def test_the_report_gives_offsets():
    body = bytes(range(100, 110))
    counts = [16382, 16383, 0, 3, 3, 4]
    packets = [packet(body, count=count) for count in counts]
    data = b"\xff\xff" + b"".join(packets[:2]) + b"junk!" + b"".join(packets[2:])[:-3]
    with pytest.warns(TelemetryWarning, match="cut packet"):
        report = decode(data).report
    assert findings_in(report) == [
        ("stray", 0, 2),
        ("stray", 34, 5),
        ("gap", 55, 16),
        ("repeat", 71, 16),
        ("cut", 87, 13),
    ]
    assert report["gap"][0].value == 2
    with pytest.raises(tx.FormatError, match="byte 0"):
        decode(data, strict=True)


@pytest.mark.parametrize(
    ("prefix", "sync"), [(4, None), (0, b"\x1a\xcf\xfc\x1d"), (3, b"\xeb\x90")]
)
def test_leading_bytes(prefix, sync):
    lead, packets = (sync or b"") + bytes(prefix), mixed_packets(np.random.default_rng(0), 50)
    records = [lead + p for p in packets]
    records[20] = records[20][:-1] + records[20][-1:] + b"\xff" * 9
    found = index(b"".join(records), prefix=prefix, sync=sync)
    assert found.length.tolist() == [len(p) for p in packets]
    assert (found.offset[0], found.report.counts) == (len(lead), {"stray": 1})


def test_several_files_and_every_kind_of_source(tmp_path):
    packets = [packet([k], count=k) for k in range(6)]
    paths = [tmp_path / name for name in "abc"]
    for path, part in zip(paths, [packets[:2], [], [*packets[2:], b"\xff"]], strict=True):
        path.write_bytes(b"".join(part))
    found = index(paths)
    assert (found.file.tolist(), found.offset.tolist()) == (
        [0, 0, 2, 2, 2, 2],
        [0, 7, 0, 7, 14, 21],
    )
    assert [(f.file, f.offset) for f in found.report] == [(str(paths[2]), 28)]
    assert decode(paths)[81].offset.tolist() == found.offset.tolist()
    data = b"".join(packets)
    for source in bytearray(data), io.BytesIO(data), np.frombuffer(data, np.uint8):
        assert index(source).sequence.tolist() == list(range(6))
    assert not decode(b"") and not len(index(paths[1]))


def test_batches_equal_the_whole():
    rng = np.random.default_rng(3)
    packets = mixed_packets(rng, 20_000)
    for k in range(100, 20_000, 900):
        packets[k] = packets[k][:-1] if k % 200 else rng.bytes(50)
    packets[5000] = rng.bytes(1_500_000)
    data = b"".join(packets)
    whole, parts = decode(data), list(batches(data, size=300_000))
    assert len(parts) > 5
    assert [p for part in parts for p in findings_in(part.report)] == findings_in(whole.report)
    for name, table in whole.items():
        for what in "packet_index", "offset":
            joined = np.concatenate([getattr(part[name], what) for part in parts if name in part])
            assert np.array_equal(joined, getattr(table, what))


@pytest.mark.parametrize("check", ["crc16", "sum16"])
def test_checks_drop_only_packets_that_fail(device, check):
    rng, packets = np.random.default_rng(0), []
    for k in range(1, 30):
        start = packet(rng.bytes(k + 2), count=k)[:-2]
        value = binascii.crc_hqx(start, 0xFFFF) if check == "crc16" else sum(start)
        packets.append(start + (value ^ (k == 9)).to_bytes(2))
    found = decode(b"".join(packets), check=check, device=device)
    assert found[81].packet_index.tolist() == [k for k in range(29) if k != 8]
    assert findings_in(found.report) == [("checksum", sum(map(len, packets[:8])), 17)]


def test_another_framing(device):
    data, rows = (
        bytes.fromhex("ff 0102 ee 03 0405"),
        [(1, 2, 7000), (4, 1, 9), (5, 2, 7000), (0, 1, 7000)],
    )
    plan = tx.telemetry.Plan({7000: tx.Layout({"x": "u16"})}, header=False)
    found = decode(data, plan, index=rows, device=device)
    assert found[7000]["x"].tolist() == [0x102, 0x405]
    assert findings_in(found.report) == [("short", 0, 1), ("unknown", 4, 1)]
    assert decode(data, index=rows, device=device)[9]["payload"].tolist() == [[3]]
    with pytest.raises(ValueError, match="row 1"):
        decode(data, plan, index=[(0, 1, 1), (6, 2, 1)])


@pytest.mark.parametrize(
    "values", [[0], [1], [8], [0x55], [0xFF], range(2), range(4), range(8), range(32)], ids=str
)
@pytest.mark.parametrize("seed", range(3))
def test_fill_and_small_numbers_are_not_packets(values, seed):
    rng = np.random.default_rng(seed)
    packets, junk = mixed_packets(rng, 60), rng.choice(values, 400_000).astype(np.uint8).tobytes()
    before = b"".join(packets[:30])
    found = index(before + junk + b"".join(packets[30:]))
    assert found.length.tolist() == [len(p) for p in packets]
    assert findings_in(found.report) == [("stray", len(before), len(junk))]
    assert findings_in(index(junk).report) == [("stray", 0, len(junk))]


@pytest.mark.parametrize("count", [1, 2, 5, 300])
def test_real_packets_of_small_bytes_are_kept(count):
    found = index(b"".join(packet(bytes(260), 5, k, flags=0) for k in range(count)))
    assert (len(found), len(found.report)) == (count, 0)


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "<u4", ">u4"])
def test_an_array_of_small_integers_is_not_packets(dtype):
    assert not len(
        index(np.random.default_rng(0).integers(0, 1000, 200_000).astype(dtype).tobytes())
    )


@pytest.mark.parametrize(("flags", "apid"), [(0, 5), (0, 700), (3, 0), (3, 700)])
@pytest.mark.parametrize("count", [3, 50])
def test_a_stream_is_found_after_leading_garbage(flags, apid, count):
    rng = np.random.default_rng(0)
    packets = [packet(rng.bytes(40), apid, k, flags) for k in range(count)]
    assert len(index(rng.bytes(999) + b"".join(packets))) == count


def test_a_segment_of_zeros_is_kept_if_an_unsegmented_packet_follows():
    data = packet(bytes(300), 5, 9, flags=0) + stream("ff", "fe")
    assert index(data).apid.tolist() == [5, 81, 81]


def test_a_framer_can_be_handed_over_between_any_two_buffers():
    """The state is pickled after each buffer, including some in the middle of lost bytes."""
    rng = np.random.default_rng(5)
    packets = mixed_packets(rng, 12_000)
    packets[4000] = rng.bytes(700_000)
    data, starts = np.frombuffer(b"".join(packets), np.uint8), np.cumsum([0, *map(len, packets)])
    framing, pieces = Framing(), []
    framer = framing.framer()
    for end in range(0, len(data), 150_000):
        pieces.append(framer.feed(data[framer.state.position : end]))
        assert end - framer.state.position <= framer.lookahead
        framer = framing.framer(pickle.loads(pickle.dumps(framer.state)))
    pieces.append(framer.flush(data[framer.state.position :]))
    found = np.concatenate([piece.position + piece.offset for piece in pieces])
    assert np.array_equal(found, np.delete(starts[:-1], 4000))
    assert sorted(group.kind for piece in pieces for group in piece.findings) == ["stray"]
    assert framer.state.position == len(data)
