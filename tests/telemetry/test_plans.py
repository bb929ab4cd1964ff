import numpy as np
import pytest
from telemetry_inputs import packet, stream

import texels as tx
from texels.telemetry import PacketType, Plan, decode

pytestmark = pytest.mark.filterwarnings("ignore::texels.telemetry.TelemetryWarning")
HEAD = "name,data_type,bit_length"


def values(table):
    return [column.tolist()[0] for column in list(table.values())[7:]]


@pytest.mark.parametrize(
    ("fields", "order", "body", "expected"),
    [
        ("i24 <u24", "msb", "ffffa8 010203", [-88, 197121]),
        ("u3 i5 i12 i12", "msb", "5b00cffa", [2, -5, 12, -6]),
        ("u4 f32 u4", "msb", "03f8000000", [0, 1.0, 0]),
        ("u28 u4", "lsb", "67452381", [0x1234567, 8]),
        ("i12[8]", "msb", "ffa" * 8, [[-6] * 8]),
        ("pad8 text24 bool bcd7", "msb", "00 686900 c2", ["hi", True, 42]),
    ],
)
def test_layouts(device, fields, order, body, expected):
    layout = tx.Layout(dict(zip("abcd", fields.split(), strict=False)), order)
    assert (
        values(decode(packet(body), Plan({81: layout}), strict=True, device=device)[81]) == expected
    )


@pytest.mark.parametrize(
    ("text", "body", "expected"),
    [
        (
            f"{HEAD}\nn,uint,32\na,uint(n),8\nm,uint,32\nb,uint(m),8",
            "000000010a000000020b0c",
            [1, [10], 2, [11, 12]],
        ),
        (f"{HEAD}\na,int(expand),12\n,fill,4\nz,uint,4", "00cffa 07", [[12, -6], 7]),
        (
            f'{HEAD}\nf,fill,72\na,"uint(2, 2)",4\ns,str,16',
            "ff" * 9 + "1234 6869",
            [[[1, 2], [3, 4]], "hi"],
        ),
        (
            f"{HEAD},bit_offset,byte_order\nb,uint,16,64,little\na,uint,8,48,\nc,uint,8,,",
            "01 ff 0203 04 ff",
            [0x302, 1, 4],
        ),
        (
            "\ufeffTitle\r\n\r\nData Type;Name;BIT_LENGTH\r\nUINT ; a;8\r\n;;\r\nstr(expand);s;8",
            "05 616263",
            [5, "abc"],
        ),
    ],
)
def test_csv_forms(tmp_path, device, text, body, expected):
    (tmp_path / "p.csv").write_bytes(text.encode())
    assert (
        values(decode(packet(body), tmp_path / "p.csv", strict=True, device=device)[81]) == expected
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,unit,8", "line 2.*uint"),
        ("a,uint,8.5", "line 2.*whole number"),
        ("a,uint,65", "line 2.*64 bits"),
        ("a,uint(b),8", "line 2.*integer field above"),
        ("a,uint(99999999),8", "line 2.*elements"),
        ("a,uint(expand),8\nb,uint(expand),8", "line 3.*expand"),
    ],
)
def test_csv_faults(tmp_path, row, message):
    (tmp_path / "p.csv").write_text(f"{HEAD}\n{row}")
    with pytest.raises(tx.FormatError, match=message):
        Plan.load(tmp_path / "p.csv")


def test_a_csv_with_no_apid_is_not_put_on_a_mixed_stream(tmp_path):
    (tmp_path / "p.csv").write_text(f"{HEAD}\na,uint,8")
    with pytest.raises(ValueError, match="APIDs 1, 2"):
        decode(packet("00", 1) + packet("00", 2), tmp_path / "p.csv")


def test_layouts_share_an_apid_and_misfits_are_reported(device):
    small, large = tx.Layout({"kind": "u8", "x": "u8"}), tx.Layout({"kind": "u8", "y": "u16"})
    plan = Plan(
        [PacketType("s", 81, small, when={"kind": 1}), PacketType("l", 81, large, when={"kind": 2})]
    )
    data = stream("0107", "020102", "0201", "0300", "0108ff") + packet("00", 2047) + packet("00", 5)
    found = decode(data, plan, device=device)
    assert (found["s"]["x"].tolist(), found["s"].packet_index.tolist()) == ([7, 8], [0, 4])
    assert found["l"]["y"].tolist() == [258]
    assert [(f.kind, f.offset) for f in found.report] == [
        ("short", 17),
        ("unknown", 25),
        ("long", 33),
        ("unknown", 49),
    ]
    assert {name: list(table) for name, table in decode(data, plan, fields="y").items()} == {
        "l": ["y"]
    }
    with pytest.raises(ValueError, match=r"no field 'kin'.*'kind'"):
        decode(data, plan, fields=["kin"])


def test_a_new_definition_compiles_nothing():
    decode(packet("0102"), Plan({81: tx.Layout({"a": "u16"})}))
    with tx.timed() as times:
        decode(packet("010203040506"), Plan({81: tx.Layout({"a": "i7", "b": "f32", "c": "u9"})}))
    assert times.compile == 0


def test_gpu_arrays_stay_there(cupy):
    data = stream("0102", "0304")
    table = decode(
        cupy.asarray(np.frombuffer(data, np.uint8)), Plan({81: tx.Layout({"a": "u16"})})
    )[81]
    assert isinstance(table["a"], cupy.ndarray)
    assert table.to_arrow()["a"].to_pylist() == [258, 772]


def test_an_array_in_fortran_order_is_refused_not_misread(tmp_path):
    path = tmp_path / "fields.csv"
    path.write_text('name,data_type,bit_length,array_order\nimage,"uint(2,3)",8,F\n')
    with pytest.raises(tx.FormatError, match="line 2: array_order"):
        tx.telemetry.Plan.load(path, apid=1)
