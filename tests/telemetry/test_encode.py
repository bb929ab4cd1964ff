import binascii
import struct
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from telemetry_inputs import dynamic, entry, equals, integer, packet, stream, xtce
from telemetry_missions import SETS, load

import texels as tx
from texels.telemetry import PacketType, Plan, decode, encode, index


def plan_of(tmp_path, *definition):
    (tmp_path / "d.xml").write_text(xtce(*definition))
    return Plan.load(tmp_path / "d.xml")


def polynomial(*coefficients):
    terms = "".join(f'<Term exponent="{k}" coefficient="{c}"/>' for k, c in enumerate(coefficients))
    return f"<DefaultCalibrator><PolynomialCalibrator>{terms}</PolynomialCalibrator></DefaultCalibrator>"


def test_headers_and_the_type_are_filled_in():
    layout = tx.Layout({"kind": "u8", "x": "f32", "y": "<i16", "tail": "u16[...]"})
    plan = Plan([PacketType("hk", 81, layout, when={"kind": 7})])
    found = encode(plan, "hk", {"x": [1.5, -2], "y": -3, "tail": [[1], [2, 3]]})
    start = [b"\7" + struct.pack(">f", x) + struct.pack("<h", -3) for x in (1.5, -2)]
    assert found == stream(start[0] + b"\0\1", start[1] + b"\0\2\0\3")
    assert decode(found, plan)["hk"]["tail"].tolist() == [[1], [2, 3]]


@given(st.lists(st.integers(1, 64), min_size=1, max_size=12), st.integers(1, 40), st.booleans())
def test_any_widths_match_python_integers(widths, rows, is_lsb):
    rng = np.random.default_rng(rows)
    columns = {f"f{k}": rng.integers(0, 2**w, rows, np.uint64) for k, w in enumerate(widths)}
    layout = tx.Layout({f"f{k}": f"u{w}" for k, w in enumerate(widths)}, "lsb" if is_lsb else "msb")
    size, bodies = -(-sum(widths) // 8), []
    for row in zip(*columns.values(), strict=True):
        ends = np.cumsum(widths).tolist()
        shifts = [e - w if is_lsb else 8 * size - e for e, w in zip(ends, widths, strict=True)]
        number = sum(int(value) << shift for value, shift in zip(row, shifts, strict=True))
        bodies.append(number.to_bytes(size, "little" if is_lsb else "big"))
    assert encode(Plan({81: layout}), "apid81", columns) == stream(*bodies)


def test_many_packets_and_a_checksum():
    plan, values = Plan({81: tx.Layout({"a": "u32", "sum": "u16"})}), np.arange(70_000)
    rows = index(encode(plan, "apid81", {"a": values}, check="crc16")).packets(81)
    for k in 0, 16384, 69_999:
        start = packet(struct.pack(">IH", k, 0), count=k)[:-2]
        assert rows[k].tobytes() == start + binascii.crc_hqx(start, 0xFFFF).to_bytes(2)


def test_engineering_values_counts_and_conditions(tmp_path):
    labels = (
        '<EnumerationList><Enumeration value="4" label="ON"/><Enumeration value="5" label="OFF"/>'
    )
    types = {
        "mode": ("Enumerated", f"{integer(8)}{labels}</EnumerationList>"),
        "volt": ("Float", integer(8, inside=polynomial(1, 0.5))),
        "cube": ("Float", integer(8, inside=polynomial(0, 0, 0, 1))),
        "when": (
            "AbsoluteTime",
            f"<Encoding>{integer(32)}</Encoding><ReferenceTime><Epoch>GPS</Epoch></ReferenceTime>",
        ),
        "n": 8,
        "samples": 8,
        "extra": 8,
    }
    entries = "".join(map(entry, list(types)[:5]))
    entries += entry("samples", f"<RepeatEntry><Count>{dynamic('n')}</Count></RepeatEntry>")
    entries += entry("extra", f"<IncludeCondition>{equals('mode', 'ON')}</IncludeCondition>")
    columns = {"mode": ["ON", "OFF"], "volt": [2, 3.4], "cube": 27, "when": "2017-01-01"}
    columns |= {"samples": [[1, 2], [3]], "extra": 9}
    seconds = f"{1_167_264_018:08x}"
    wanted = stream(f"040203{seconds}02010209", f"050503{seconds}0103")
    assert encode(plan_of(tmp_path, types, entries), "P", columns) == wanted


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": 1}, "square cannot be encoded: there is no column"),
        (
            {"a": 256, "square": 4},
            "a cannot be encoded: 256 does not fit|a cannot be encoded: row 0",
        ),
        (
            {"a": 1, "square": 4},
            "square cannot be encoded: its calibrator gives one value for several",
        ),
        ({"a": 1, "sqare": 4}, "no field 'sqare'"),
        ({"a": [1, 2], "square": [1, 2, 3]}, "differ in length"),
    ],
)
def test_refusals(tmp_path, columns, message):
    types = {"a": 8, "square": ("Float", integer(8, "twosComplement", polynomial(0, 0, 1)))}
    with pytest.raises(ValueError, match=message):
        encode(plan_of(tmp_path, types), "P", columns)


def test_values_that_contradict_the_plan(tmp_path):
    plan = plan_of(tmp_path, {"a": 8})
    with pytest.raises(ValueError, match="not of this type, by APID"):
        encode(plan, "P", {"a": 1, "APID": 82})
    with pytest.raises(ValueError, match="LENGTH gives row 0 a length of 12"):
        encode(plan, "P", {"a": 1, "LENGTH": 5})


@pytest.mark.parametrize("which", SETS, ids=lambda which: which[0])
def test_missions_give_back_their_bytes(data, which):
    source, plan, _ = load(data, *which)
    contents, found = source.read_bytes(), index(source)
    with warnings.catch_warnings(action="ignore"):
        packets = decode(source, plan)
    long = {finding.offset for finding in packets.report["long"]}
    tables = [table for table in packets.values() if not long & set(table.offset.tolist())]
    assert tables
    for table in tables:
        wanted = b"".join(contents[at : at + n] for at, n, _ in found[table.packet_index])
        assert encode(plan, table.name, table) == wanted
        assert encode(plan, table.name, dict(table.raw), raw=True) == wanted
