"""Real packets against values from space_packet_parser and ccsdspy."""

import numpy as np
import pytest
from telemetry_missions import SETS, load

import texels as tx
from texels.telemetry import decode

pytestmark = pytest.mark.filterwarnings("ignore::texels.telemetry.TelemetryWarning")


@pytest.mark.parametrize("which", SETS, ids=lambda which: which[0])
def test_every_value(data, device, which):
    source, plan, expected = load(data, *which)
    raw, packets = (decode(source, plan, raw=raw, device=device) for raw in (True, False))
    groups = {key.split("/")[0] for key in expected if "/" in key}
    assert set(packets) == groups or (which[0] == "padre_meddea" and set(packets) < groups)
    assert packets
    for group, table in packets.items():
        assert np.array_equal(table.packet_index, expected[f"{group}/packet_index"])
        assert {f"{group}/raw/{n}" for n in table} == {k for k in expected if f"{group}/raw/" in k}
        for name, column in raw[group].items():
            if isinstance(column, tx.bits.Ragged):
                assert np.array_equal(column.offsets, expected[f"{group}/offsets/{name}"])
                column = column.values
            elif f"{group}/offsets/{name}" in expected:
                column = column.ravel()
            np.testing.assert_array_equal(column, expected[f"{group}/raw/{name}"], name)
            if (value := expected.get(f"{group}/eng/{name}")) is not None:
                same = np.array_equal if value.dtype.kind == "U" else np.allclose
                assert same(table[name], value), name
    assert not {"cut", "stray", "short"} & set(packets.report.counts)
    if "unrecognized_packet_index" in expected:
        unknown = tx.telemetry.index(source).offset[expected["unrecognized_packet_index"]]
        assert [finding.offset for finding in packets.report["unknown"]] == unknown.tolist()


def test_times_and_checksums(data, device):
    source, plan, expected = load(data, *SETS[0])
    table = decode(source, plan, strict=True)["JPSS_ATT_EPHEM"]
    parts = table["DOY"], table["MSEC"], table["USEC"]
    times = tx.timestamps.CDS().from_fields(*parts, device=device)
    assert np.array_equal(times, expected["JPSS_ATT_EPHEM/time"])

    source, plan, expected = load(data, *SETS[5])
    packets = decode(source, plan, check="sum16", device=device)
    assert "checksum" not in packets.report.counts
    for name, table in packets.items():
        parts = list(table.values())[9:15]
        fields = dict(zip(["year", "doy", "hour", "min", "sec", "usec"], parts, strict=True))
        assert np.array_equal(tx.timestamps.from_fields(fields), expected[f"{name}/time"])

    source, *_ = load(data, *SETS[6])
    assert sum(t.rows for t in decode(source, check="crc16", device=device).values()) == 1030


@pytest.mark.parametrize("which", SETS[:7], ids=lambda which: which[0])
def test_damage_to_real_streams_loses_only_the_damaged_packet(data, which):
    source, *_ = load(data, *which)
    clean, rng = source.read_bytes(), np.random.default_rng(1)
    rows = np.asarray(tx.telemetry.index(clean))[:300]
    packets = [clean[start : start + length] for start, length, _ in rows]
    for trial in range(30):
        k, parts = rng.integers(len(packets)), list(packets)
        cut = packets[k][: rng.integers(1, len(packets[k]))]
        parts[k] = [cut, packets[k][len(cut) :], rng.bytes(rng.integers(1, 500))][trial % 3]
        damaged = b"".join(parts)
        found = {damaged[a : a + n] for a, n, _ in np.asarray(tx.telemetry.index(damaged))}
        assert set(packets[:k] + packets[k + 1 :]) <= found, (trial, k)
