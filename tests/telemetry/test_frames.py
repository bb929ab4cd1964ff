import hashlib
import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from telemetry_inputs import frames_of, packet

import texels as tx
from texels.coding import Link, ReedSolomon
from texels.telemetry import Frames, batches, decode, index

pytestmark = pytest.mark.filterwarnings("ignore::texels.telemetry.TelemetryWarning")
SNPP = Link(892, reed_solomon=ReedSolomon(interleave=4))
MISSIONS = {
    "snpp": ("downlink/snpp/snpp_synchronized_cadus.dat", Frames(link=SNPP)),
    "euclid": ("downlink/euclid/frames.u8", Frames(1113)),
    "psyche": ("downlink/psyche/frames.u8", Frames(1113)),
}


def some_packets(count=60, apid=81, seed=0):
    rng = np.random.default_rng(seed)
    return [packet(rng.bytes(rng.choice([1, 9, 40, 300])), apid, k) for k in range(count)]


@pytest.mark.parametrize("mission", MISSIONS)
def test_missions(data, mission):
    (path, frames), expected = (
        MISSIONS[mission],
        json.loads((data / "downlink/expected.json").read_text()),
    )
    found = frames.packets(data / path)
    assert hashlib.sha256(found.data).hexdigest() == expected[mission]["sha256"]
    rows = sum(
        t.rows for batch in batches(data / path, frames=frames, size=5000) for t in batch.values()
    )
    assert rows == expected[mission]["packets"]
    with pytest.raises(tx.FormatError, match=r"look like .*frames of 1,?(113|024) bytes"):
        decode(data / path)


def test_meteor_shares_one_count_and_euclid_checks_by_apid(data):
    name = data / "recordings/meteor_m2_2018_150k"
    found = Frames(892, insert_zone=2).packets(name.with_suffix(".frames"))
    assert found.data.tobytes() == name.with_suffix(".packets").read_bytes()
    assert not index(name.with_suffix(".packets")).report
    path, frames = MISSIONS["euclid"]
    found = decode(data / path, frames=frames, check={"default": "crc16", 0: None, 15: None})
    assert sum(table.rows for table in found.values()) == 2041


@given(st.integers(30, 200), st.booleans(), st.booleans(), st.booleans(), st.booleans())
def test_every_option_on_two_channels(length, aos, has_zone, ocf, crc):
    sent, before = [some_packets(20, 81), some_packets(20, 82, 1)], b"\2ab" * has_zone
    channels = [frames_of(p, length, k, aos, before, ocf, crc) for k, p in enumerate(sent)]
    data = b"".join(filter(None, itertools.chain(*itertools.zip_longest(*channels))))
    options = {"insert_zone": len(before) * aos, "ocf": ocf and aos, "crc": crc}
    found = Frames(length, **options).packets(data)
    assert not found.report and len(found) == 40
    assert all(data[at] == 0 for at in found.offset)
    for k in 0, 1:
        assert Frames(length, **options, virtual_channels=[k]).packets(
            data
        ).data.tobytes() == b"".join(sent[k])


@pytest.mark.parametrize("damage", ["lost", "crc", "code"])
@pytest.mark.parametrize("size", [150, 1 << 20])
def test_a_bad_frame_loses_only_the_packets_that_touch_it(damage, size):
    sent, link = some_packets(), Link(108, reed_solomon=ReedSolomon()) if damage == "code" else None
    frames, ends = frames_of(sent, 108, crc=True), np.cumsum([len(p) for p in sent])
    if link:
        frames = [link.encode(frame).tobytes() for frame in frames]
    frames[7] = b"" if damage == "lost" else frames[7][:20] + bytes(30) + frames[7][50:]
    kept = [p for p, end in zip(sent, ends, strict=True) if end <= 700 or end - len(p) >= 800]
    found = list(batches(b"".join(frames), frames=Frames(108, crc=True, link=link), size=size))
    assert [bytes(row) for b in found if b for row in b[81]["payload"]] == [p[6:] for p in kept]
    offsets = {f.kind: f.offset for batch in found for f in batch.report}
    assert offsets["lost"] // len(frames[0]) == 7 + (damage != "lost")
    assert damage == "lost" or offsets["frame"] == 7 * len(frames[0])


def test_idle_frames_and_zero_fill():
    sent, head = packet("0102"), bytes.fromhex("02a20000")
    idle = head[:3] + b"\1\x1f\xfe" + b"\x55" * 34
    found = Frames(40).packets(head + b"\x18\0" + sent.ljust(34, b"\0") + idle)
    assert (found.data.tobytes(), found.report.counts) == (sent, {})


def test_frames_are_not_taken_for_packets_or_for_other_frames():
    for aos in False, True:
        data = b"".join(frames_of(some_packets(), 120, aos=aos))
        with pytest.raises(tx.FormatError, match="frames of 120 bytes"):
            index(data)
        with pytest.raises(tx.FormatError, match="frames of 120 bytes"):
            Frames(117).packets(data)


def test_an_index_of_frames_and_columns_on_either_device(device):
    data = b"".join(frames_of(sent := some_packets(), 120))
    for options in {"frames": Frames(120)}, {"index": Frames(120).packets(data)}:
        table = decode(data, device=device, **options)[81]
        assert table["payload"].values.tobytes() == b"".join(p[6:] for p in sent)
        assert table.offset[0] == 6


def test_commands(command, tmp_path):
    sent, link = some_packets(), Link(200, reed_solomon=ReedSolomon())
    cadus = link.encode(b"".join(frames_of(sent, 200, channel=5)))
    cadus[50:53] ^= 1
    (source := tmp_path / "pass").write_bytes(
        np.packbits(np.append([1, 0, 1], np.unpackbits(~cadus)))
    )
    options = source, "--frames", 200, "--reed-solomon", "dual"
    row = command("telemetry", "info", *options).out.splitlines()[1].split()
    assert row == ["TM", "42", "5", str(len(cadus) // 236), "0", "0", "3"]
    assert not command("telemetry", "split", *options, "-o", tmp_path).status
    assert (tmp_path / "apid81.bin").read_bytes() == b"".join(sent)
    assert "60 packets" in command("telemetry", "decode", *options, "-o", tmp_path / "out").out
    assert "--frames BYTES" in command("telemetry", "info", source, "--cadu").err


@pytest.mark.parametrize("aos", [False, True])
@pytest.mark.parametrize("damage", ["cut", "inserted", "long noise", "late start"])
def test_bare_frames_are_found_again(damage, aos):
    packets = some_packets(300)
    frames, noise = frames_of(packets, 256, aos=aos), np.random.default_rng(1).bytes(2000)
    rows = {
        "cut": [*frames[:10], frames[10][:100], *frames[11:]],
        "inserted": [*frames[:10], noise[:37], *frames[10:]],
        "long noise": [*frames[:10], noise, *frames[10:]],
        "late start": [frames[0][100:], *frames[1:]],
    }[damage]
    expected = Frames(256).packets(b"".join(row for row in rows if len(row) == 256))
    found = Frames(256).packets(data := b"".join(rows))
    assert found.data.tobytes() == expected.data.tobytes() and len(found) > 290
    reported = [*found.report["frame"], *found.report["stray"]]
    assert sum(f.length for f in reported if "frame" in f.detail) == len(data) - 256 * sum(
        len(row) == 256 for row in rows
    )
    for size in 100, 700, 3001:
        pieces = batches(data, frames=Frames(256), size=size)
        offsets = [table.offset for batch in pieces for table in batch.values()]
        assert np.concatenate(offsets).tolist() == found.offset.tolist()


def test_options_that_do_not_fit_the_frames_are_named():
    data = b"".join(frames_of(some_packets(), 256, channel=1))
    (finding,) = Frames(256, virtual_channels=[3]).packets(data).report
    assert finding.detail.endswith("they have 1")
    with pytest.raises(tx.FormatError, match="TM frames, which have no"):
        Frames(256, fhec=True).packets(data)
