"""Layouts, held to Python's big integers."""

import math
import struct

import numpy as np
import pytest
from harness import peak_bytes
from hypothesis import given
from hypothesis import strategies as st

import texels as tx
from texels.bits import Field, Ragged


def reference(record, field, offset, bit_order):
    """One element of a record, from its bytes."""
    order = "big" if bit_order == "msb" else "little"
    shift = 8 * len(record) - offset - field.bits if bit_order == "msb" else offset
    raw = int.from_bytes(record, order) >> shift & ((1 << field.bits) - 1)
    if field.kind == "bytes":
        return list(raw.to_bytes(-(-field.bits // 8), order))
    if field.byte_order not in (None, order):
        raw = int.from_bytes(raw.to_bytes(field.bits // 8, order), field.byte_order)
    half = 1 << (field.bits - 1)
    if field.kind == "float":
        code = {16: ">e", 32: ">f", 64: ">d"}[field.bits]
        return struct.unpack(code, raw.to_bytes(field.bits // 8, "big"))[0]
    negative = {"signed": raw - 2 * half, "ones": raw - 2 * half + 1, "sign-magnitude": half - raw}
    return negative[field.kind] if field.kind in negative and raw >= half else raw


@st.composite
def fields(draw):
    kind = draw(
        st.sampled_from(["unsigned", "signed", "ones", "sign-magnitude", "float", "bytes", "pad"])
    )
    sizes = {
        "float": st.sampled_from([16, 32, 64]),
        "bytes": st.integers(1, 90),
        "pad": st.integers(1, 3000),
    }
    bits = draw(sizes.get(kind, st.integers(1, 64)))
    shape = draw(st.sampled_from([(), (), (), (11,), (2, 3)]))
    order = draw(st.sampled_from([None, "big", "little"])) if bits % 8 == 0 else None
    return Field(kind, bits, shape, order)


layouts = st.builds(
    lambda found, order: tx.Layout({f"f{k}": f for k, f in enumerate([*found, "u3"])}, order),
    st.lists(fields(), max_size=12),
    st.sampled_from(["msb", "lsb"]),
)


@given(layouts, st.sampled_from([1, 9, 300]))
def test_unpack_equals_big_integers_and_pack_inverts_it(device, layout, count):
    rows = np.random.default_rng(count).integers(0, 256, (count, -(-layout.bits // 8)), np.uint8)
    columns = layout.unpack(rows.tobytes(), device=device)
    again = layout.unpack(layout.pack(columns), device=device)
    for name, column in columns.items():
        field = layout.fields[name]
        offsets = [field.offset + k * field.bits for k in range(math.prod(field.shape))]
        for i in {0, count // 2, count - 1}:
            expected = [reference(rows[i].tobytes(), field, at, layout.bit_order) for at in offsets]
            np.testing.assert_array_equal(
                column[i].ravel(), np.array(expected, column.dtype).ravel()
            )
        np.testing.assert_array_equal(again[name], column)


@pytest.mark.parametrize(
    ("types", "order", "body", "expected"),
    [
        ("i24", "msb", "ffffa8", [-88]),
        ("<u24", "msb", "010203", [197121]),
        ("u3 i5 i12 i12", "msb", "5b00cffa", [2, -5, 12, -6]),
        ("u4 f32 u4", "msb", "03f8000000", [0, 1.0, 0]),
        ("u28 u4", "lsb", "67452381", [0x1234567, 8]),
        ("bytes64", "msb", "0102030405060000", [[1, 2, 3, 4, 5, 6, 0, 0]]),
        ("bcd12 bool bool3 ones8 sm8", "msb", "9878fe81", [987, True, False, -1, -1]),
        ("u4 text24 u4 f16", "msb", "0486900f3c00", [0, "Hi", 15, 1.0]),
    ],
)
def test_known_records(device, types, order, body, expected):
    layout = tx.Layout({f"f{k}": t for k, t in enumerate(types.split())}, order)
    columns = layout.unpack(bytes.fromhex(body), device=device)
    assert [column[0].tolist() for column in columns.values()] == expected
    assert tx.bits.pack(columns, layout).tobytes().hex() == body


def test_words_and_smallest_types():
    layout = tx.Layout({"a": "u3", "b": "i9", "gap": "pad2", "c": "bcd12"})
    word = layout.pack(a=5, b=[-1, 2], c=999)
    assert word.dtype == np.uint32
    assert word.tolist() == [5 << 23 | 511 << 14 | 0x999, 5 << 23 | 2 << 14 | 0x999]
    assert [c.dtype for c in layout.unpack(word).values()] == [np.uint8, np.int16, np.uint16]
    wide = tx.Layout({"a": "u64"})
    assert wide.unpack([2**64 - 1, 1])["a"].tolist() == [2**64 - 1, 1]
    assert layout.unpack(np.zeros((0, 3), "u4"))["b"].shape == (0, 3)


def test_lsb_is_c_bit_fields():
    import ctypes

    class Stamp(ctypes.LittleEndianStructure):
        _fields_ = (("a", ctypes.c_int32, 5), ("b", ctypes.c_int32, 9), ("c", ctypes.c_int32, 18))

    layout = tx.Layout({"a": "i5", "b": "i9", "c": "i18"}, "lsb")
    assert layout.pack(a=-3, b=200, c=-7).tobytes() == bytes(Stamp(-3, 200, -7))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": 1}, "missing: b"),
        ({"a": 1, "b": 1, "bb": 1}, "Did you mean 'b'"),
        ({"a": [1, 8], "b": 0}, "field 'a', row 1: 8 does not fit in u3"),
        ({"a": np.array([1, 257]), "b": 0}, "row 1: 257 does not fit"),
        ({"a": -1, "b": 0}, "-1 does not fit"),
        ({"a": 1.5, "b": 0}, "not a whole number"),
        ({"a": np.nan, "b": 0}, "not a whole number"),
        ({"a": 0, "b": [0, 2**63]}, "field 'b', row 1"),
        ({"a": 0, "b": 2**70}, "does not fit in 64 bits"),
        ({"a": [0, 1], "b": [0, 1, 2]}, "do not match"),
    ],
)
def test_pack_refuses(columns, message):
    with pytest.raises(ValueError, match=message):
        tx.Layout({"a": "u3", "b": "i64"}).pack(columns)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tx.Layout({"a": "u65"}), "at most 64"),
        (lambda: tx.Layout({"a": "uint8"}), "not a field"),
        (lambda: tx.Layout({"a": "<u12"}), "whole bytes"),
        (lambda: tx.Layout({"a": "text12"}), "8 to a character"),
        (lambda: tx.Layout({"a": "u16"}).unpack(b"abc"), "not a whole number of records"),
        (lambda: tx.Layout({"a": "u16"}).unpack([70000]), "not a uint16 word"),
        (lambda: tx.Layout({"a": "bcd8"}).unpack(b"\x12\x1a"), "row 1: 26 has a BCD digit"),
        (lambda: tx.Layout({"a": "text16"}).pack(a=["ab", "abc"]), "row 1: abc is over 2"),
        (lambda: tx.Layout({"a": "f16"}).pack(a=1e6), "does not fit"),
        (lambda: tx.Layout({"a": "u8", "b": "u8@4"}).pack(a=1, b=1), "overlap"),
        (lambda: tx.bits.unpack(bytes(4), "i12"), "trim=True"),
        (lambda: tx.bits.unpack(bytes(4), "i12", count=3), "too few"),
        (lambda: tx.bits.unpack(Ragged(np.array([0, 9]), np.zeros(3, "u1")), "u8"), "beyond"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@given(st.integers(1, 64), st.sampled_from(["msb", "lsb"]), st.integers(0, 70))
def test_packed_arrays(device, bits, order, count):
    field = Field("signed", bits)
    rows = np.random.default_rng(bits).integers(0, 256, (3, -(-count * bits // 8)), np.uint8)
    values = tx.bits.unpack(rows, field, bit_order=order, count=count, device=device)
    assert values.tolist() == [
        [reference(r.tobytes(), field, k * bits, order) for k in range(count)] for r in rows
    ]
    packed = tx.bits.pack(values, field, bit_order=order)
    assert packed.shape == rows.shape
    np.testing.assert_array_equal(packed[:, :-1], rows[:, :-1])


def test_ragged_columns_and_repeated_records(device):
    column = Ragged(
        np.array([0, 3, 3, 9]), np.frombuffer(bytes.fromhex("00cffa001002fff800"), "u1")
    )
    values = tx.bits.unpack(column, "i12", device=device)
    assert [row.tolist() for row in values] == [[12, -6], [], [1, 2, -1, -2048]]
    events = tx.bits.unpack(column, tx.Layout({"flag": "u4", "size": "u8"}), device=device)
    assert [row.tolist() for row in events["size"]] == [[12, 250], [], [1, 2, 255, 0]]
    assert tx.bits.unpack(column, "u8", device=device).values.tolist() == column.values.tolist()


def test_wider_words_are_cut_from_the_end_that_the_bit_order_names():
    word = np.array([0xF01919C6], np.uint32)
    assert tx.bits.unpack(word, "u2", bit_order="lsb")[:4].tolist() == [2, 1, 0, 3]
    assert tx.bits.unpack(word, "u8").tolist() == [0xF0, 0x19, 0x19, 0xC6]


def test_nothing_is_read_past_the_end():
    """The data ends where a page that cannot be read begins."""
    import ctypes
    import mmap

    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    memory = np.frombuffer(pages, np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, 0) == 0
    last = memory[mmap.PAGESIZE - 12 : mmap.PAGESIZE]
    last[:] = 255
    assert tx.bits.unpack(last, "i12").tolist() == [-1] * 8
    assert tx.Layout({"a": "u7", "b": "i64", "c": "u25"}).unpack(last)["b"] == -1


@tx.kernel
def next_day(i, layout, words, out):
    date = layout.unpack(words[i])
    out[i] = layout.pack(date["day"] + 1, date["offset"])


@tx.kernel
def total(i, layout, rows, out):
    record = layout.unpack(rows[i])
    out[i] = record["pair"][1] + record["level"]


def test_layouts_inside_kernels(device):
    layout = tx.Layout({"day": "u5", "gap": "pad1", "offset": "<sm16"})
    words, out = layout.pack(day=[1, 30], offset=[-300, 7]), np.empty(2, "u4")
    next_day[2](layout, words, out, device=device)
    np.testing.assert_array_equal(out, layout.pack(day=[2, 31], offset=[-300, 7]))

    long = tx.Layout({"gap": "pad3", "pair": "i12[2]", "level": "f64"}, "lsb")
    sums = np.empty(1)
    total[1](long, long.pack(pair=[[5, -9]], level=0.5), sums, device=device)
    assert sums == -8.5


def test_a_misfit_inside_a_kernel_raises():
    layout = tx.Layout({"day": "u5", "gap": "pad1", "offset": "<sm16"})
    with pytest.raises(ValueError, match="does not fit field 'day'"):
        next_day[1](layout, layout.pack(day=[31], offset=0), np.empty(1, "u4"))


def test_columns_stay_on_the_gpu(cupy):
    layout = tx.Layout({"a": "i3", "b": "bcd12", "c": "f16", "d": "u40[2]", "e": "bytes16"})
    host = {"a": [-4, 3], "b": [12, 999], "c": [0.5, 2], "d": [[1, 2**39]] * 2, "e": [[1, 2]] * 2}
    rows = layout.pack({name: cupy.asarray(column) for name, column in host.items()})
    np.testing.assert_array_equal(rows.get(), layout.pack(host))
    assert {name: column.get().tolist() for name, column in layout.unpack(rows).items()} == host
    short = tx.Layout({"a": "i3", "b": "u9"})
    assert short.unpack(short.pack(a=cupy.asarray([-4]), b=7))["b"].get() == 7


def test_every_kernel_compiles_for_the_gpu(ptx):
    with ptx("bits") as code:
        layout = tx.Layout({"day": "u5", "offset": "i12"})
        words = layout.pack(day=[1], offset=2)
        layout.unpack(words)
        tx.bits.unpack(bytes(3), "i12")
        tx.bits.unpack(Ragged(np.array([0, 3]), np.zeros(3, "u1")), "i12")
        next_day[1](layout, words, words)
    assert any("ld.shared.v4" in text for text in code)


def test_packing_bits_takes_little_more_memory_than_they_do():
    bits = np.random.default_rng(0).integers(0, 2, 4_000_003, "u1")
    assert (tx.bits.pack(bits, "u1") == np.packbits(bits)).all()
    assert peak_bytes(lambda: tx.bits.pack(bits, "u1")) < 1.5 * bits.nbytes
    bits[3_000_001] = 2
    with pytest.raises(ValueError, match="row 3000001: 2 does not fit"):
        tx.bits.pack(bits, "u1")
