import numpy as np
import pytest
from telemetry_inputs import (
    container,
    dynamic,
    entry,
    equals,
    include,
    integer,
    metadata,
    stream,
    xtce,
)

import texels as tx
from texels.telemetry import Plan, decode

pytestmark = pytest.mark.filterwarnings("ignore::texels.telemetry.TelemetryWarning")

TERMS = '<Term coefficient="5" exponent="0"/><Term coefficient="-20" exponent="1"/>'
LINE = f"<PolynomialCalibrator>{TERMS}</PolynomialCalibrator>"
POINTS = "".join(
    f'<SplinePoint raw="{x}" calibrated="{y}"/>' for x, y in [(2, 0), (4, 10), (8, 12)]
)
LABELS = '<Enumeration value="0" label="OFF"/><Enumeration value="1" label="=ON"/>'
STATE = "Enumerated", f"{integer(8)}<EnumerationList>{LABELS}</EnumerationList>"


def calibrated(curve, bits=8):
    return "Float", integer(bits, inside=f"<DefaultCalibrator>{curve}</DefaultCalibrator>")


def binary(size):
    return "Binary", f"<BinaryDataEncoding><SizeInBits>{size}</SizeInBits></BinaryDataEncoding>"


def string(size, encoding="UTF-8"):
    return "String", f'<StringDataEncoding encoding="{encoding}">{size}</StringDataEncoding>'


def fixed(number):
    return f"<FixedValue>{number}</FixedValue>"


def array(of, *lasts):
    ends = (
        f"<StartingIndex>{fixed(0)}</StartingIndex><EndingIndex>{n}</EndingIndex>" for n in lasts
    )
    inside = "".join(f"<Dimension>{pair}</Dimension>" for pair in ends)
    return "Array", f"<DimensionList>{inside}</DimensionList>", f'arrayTypeRef="{of}"'


def aggregate(**members):
    inside = "".join(f'<Member name="{name}" typeRef="{kind}"/>' for name, kind in members.items())
    return "Aggregate", f"<MemberList>{inside}</MemberList>"


def time(bits, since, scale=1):
    encoding = f'<Encoding scale="{scale}">{integer(bits)}</Encoding>'
    return "AbsoluteTime", f"{encoding}<ReferenceTime>{since}</ReferenceTime>"


def repeat(count):
    return f"<RepeatEntry><Count>{count}</Count></RepeatEntry>"


def only_if(condition):
    return f"<IncludeCondition>{condition}</IncludeCondition>"


def located(anchor, bits):
    tag = "LocationInContainerInBits"
    return f'<{tag} referenceLocation="{anchor}">{bits}</{tag}>'


@pytest.fixture
def run(tmp_path, device):
    def decoded(definition, *bodies, **options):
        (tmp_path / "d.xml").write_text(definition)
        return decode(stream(*bodies), Plan.load(tmp_path / "d.xml"), device=device, **options)

    return decoded


SCALARS = [
    (("Integer", integer(8, "signed")), "fe", -2),
    (("Integer", integer(8, "onesComplement")), "fe", -1),
    (("Integer", integer(8, "signMagnitude")), "83", -3),
    (("Integer", integer(16, "packedBCD")), "1234", 1234),
    (("Integer", integer(24, "BCD")), "010203", 123),
    (("Integer", integer(24, more='byteOrder="leastSignificantByteFirst"')), "010203", 197121),
    (("Float", '<FloatDataEncoding sizeInBits="16"/>'), "3e00", 1.5),
    (("Float", '<FloatDataEncoding encoding="MILSTD_1750A"/>'), "9fffff04", -12.000001907348633),
    (
        ("Float", '<FloatDataEncoding encoding="MILSTD_1750A" sizeInBits="48"/>'),
        "a00000ff0000",
        -0.375,
    ),
    (("Boolean", integer(8)), "02", True),
    (calibrated(LINE, 16), "0032", -995),
    (calibrated(f"<SplineCalibrator>{POINTS}</SplineCalibrator>"), "06", 11),
    (calibrated(f'<SplineCalibrator order="0">{POINTS}</SplineCalibrator>'), "07", 10),
    (calibrated(f'<SplineCalibrator extrapolate="true">{POINTS}</SplineCalibrator>'), "00", -10),
    (binary(fixed(64)), "0102030405060000", [1, 2, 3, 4, 5, 6, 0, 0]),
    (binary(fixed(12)), "abc0", [0x0A, 0xBC]),
    (binary(dynamic("LENGTH", 8, 4)), "abc0", [0x0A, 0xBC]),
    (
        string(
            f"<SizeInBits><Fixed>{fixed(32)}</Fixed><TerminationChar>3b</TerminationChar></SizeInBits>"
        ),
        "68693b78",
        "hi",
    ),
    (string(f"<SizeInBits><Fixed>{fixed(32)}</Fixed></SizeInBits>", "UTF-16LE"), "e9006100", "éa"),
    (string('<Variable><LeadingSize sizeInBitsOfSizeTag="8"/></Variable>'), "02c3a9", "é"),
    (string(f"<Variable>{dynamic('_yamcs_ignore')}<LeadingSize/></Variable>"), "00026869", "hi"),
    *(
        (string(f"<SizeInBits><Fixed>{fixed(40)}</Fixed><LeadingSize/></SizeInBits>"), body, "hi")
        for body in ("0002686978", "0010686978")
    ),
    (("Integer", integer(8) + "<ValidRangeSet/>"), "07", 7),
    (string("<Variable><TerminationChar>00</TerminationChar></Variable>"), "686900", "hi"),
    (string(f"<Variable>{dynamic('LENGTH', 8, 8)}</Variable>"), "6869", "hi"),
    (time(32, "<Epoch>GPS</Epoch>"), f"{1167264018:08x}", 1483228800 * 10**9),
    (
        time(48, "<Epoch>2020-01-01T00:00:00Z</Epoch>", 0.001),
        "00ffffffffff",
        (1577836800000 + 2**40 - 1) * 10**6,
    ),
    (("RelativeTime", f'<Encoding scale="0.5">{integer(8)}</Encoding>'), "03", 1.5),
]


@pytest.mark.parametrize(("kind", "body", "expected"), SCALARS)
def test_types(run, kind, body, expected):
    assert run(xtce({"X": kind}), body, body, strict=True)["P"]["X"].tolist() == [expected] * 2


def test_values_with_no_label_or_beyond_a_spline_are_reported(run):
    types = {"E": STATE, "X": calibrated(f"<SplineCalibrator>{POINTS}</SplineCalibrator>")}
    found = run(xtce(types), "0008", "0209")
    assert (found["P"]["E"].tolist(), found["P"].raw["E"].tolist()) == (["OFF", ""], [0, 2])
    np.testing.assert_array_equal(found["P"]["X"], [12, np.nan])
    assert [(f.kind, f.offset, f.value) for f in found.report] == [("label", 8, 2), ("range", 8, 9)]


def test_context_calibrators_and_offset_times(run):
    context = f"<ContextMatch>{equals('E', '=ON')}</ContextMatch><Calibrator>{LINE}</Calibrator>"
    context = f"<ContextCalibrator>{context}</ContextCalibrator>"
    inside = f"<ContextCalibratorList>{context}</ContextCalibratorList>"
    types = {
        "E": STATE,
        "X": ("Float", integer(8, inside=inside)),
        "T": time(8, "<Epoch>UNIX</Epoch>"),
    }
    types["U"] = time(8, '<OffsetFrom parameterRef="T"/>', 0.25)
    table = run(xtce(types), "00020103", "01020200")["P"]
    assert table["X"].tolist() == [2, -35]
    assert table["U"].tolist() == [1_750_000_000, 2_000_000_000]


def test_arrays_and_aggregates(run):
    types = {"N": 8, "nibble": 4, "grid": array("nibble", fixed(1), fixed(1))}
    types |= {
        "pair": aggregate(a="nibble", b="nibble"),
        "pairs": array("pair", dynamic("N", 1, -1)),
    }
    types |= {"two": array("pair", fixed(1)), "Z": 8}
    definition = xtce(types, "".join(map(entry, ["N", "grid", "pairs", "two", "Z"])))
    found = run(definition, "02 1234 5678 9abc ff", "00 0000 1234 07", "ff 0000 1234 07")
    table = found["P"]
    assert table["grid"][0].tolist() == [[1, 2], [3, 4]]
    assert (table["pairs.b"].tolist(), table["two.a"].tolist()) == ([[6, 8], []], [[9, 11], [1, 3]])
    assert (table["Z"].tolist(), found.report.counts) == ([255, 7], {"short": 1})
    assert list(run(definition, "00 0000 1234 07", fields=["two"])["P"]) == ["two.a", "two.b"]


def test_repeats_of_varying_size_and_conditions(run):
    types = {"N": 8, "M": 8, "B": binary(dynamic("M", 8)), "E": STATE, "Z": 8}
    entries = entry("N") + include("Item", repeat(dynamic("N")))
    entries += entry("E", only_if(equals("N", 1, "&gt;"))) + entry("Z")
    definition = xtce(types, entries, container("Item", entry("M") + entry("B")))
    bodies = "02 01aa 02bbcc 01 07", "00 08", "01 09aa 00", "01 00 09"
    found = run(definition, *bodies)
    table = found["P"]
    assert table["B"].tolist() == [[[0xAA], [0xBB, 0xCC]], [], [[]]]
    assert (table["E"].tolist(), table["Z"].tolist()) == (["=ON", None, None], [7, 8, 9])
    assert found.report.counts == {"short": 1}
    assert run(definition, *bodies, fields=["Z"])["P"]["Z"].tolist() == [7, 8, 9]
    assert table.to_arrow()["B"].to_pylist() == [[b"\xaa", b"\xbb\xcc"], [], [b""]]
    assert table.to_pandas()["E"].isna().tolist() == [False, True, True]
    assert table.to_xarray()["B"].values.tolist() == [0xAA, 0xBB, 0xCC]


def test_locations(run):
    entries = entry("A", located("containerStart", fixed(56))) + include("Inner")
    entries += entry("A", located("previousEntry", fixed(8))) + entry(
        "Z", located("containerEnd", fixed(0))
    )
    inner = container(
        "Inner",
        entry("B", located("containerStart", fixed(8)))
        + entry("C", located("containerStart", fixed(0))),
    )
    table = run(
        xtce(dict.fromkeys("ABCZ", 8), entries, inner),
        "00010203040506",
        "0001020304050607",
        strict=True,
    )["P"]
    assert [table[name].tolist() for name in ("A", "B", "C", "A_2", "Z")] == [
        [1, 1],
        [3, 3],
        [2, 2],
        [5, 5],
        [6, 7],
    ]


def test_nested_systems_and_paths(run):
    heir = container(
        "Q", entry("../X") + entry("X") + entry("/S/Sub/X"), "/S/Root", equals("../APID", "0x51")
    )
    system = f'<SpaceSystem name="Sub">{metadata({"X": 4}, heir)}</SpaceSystem>'
    table = run(
        xtce({"X": 8}, systems=system).replace('value="81"', 'value="80"'), "0123", strict=True
    )["Q"]
    assert [table[name][0] for name in ("X", "X_2", "X_3")] == [1, 2, 3]


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        (
            xtce({"X": 8}, '<ParameterSegmentRefEntry parameterRef="X"/>'),
            r"line \d+: ParameterSegmentRefEntry",
        ),
        (xtce({"X": 8}, entry("X", located("nextEntry", fixed(0)))), "nextEntry is not supported"),
        (xtce({"X": ("Float", '<FloatDataEncoding encoding="DEC"/>')}), "line 8.*DEC"),
        (xtce({}, include("A"), container("A", include("A"))), "A → A"),
        (xtce({}, include("A"), container("A", "", "B") + container("B", "", "A")), "goes round"),
        (xtce({"X": aggregate(x="X")}), "contains itself"),
        (xtce({"N": 8, "X": array("N", fixed(2**40))}), "elements"),
        (xtce({"X": binary(dynamic("N")), "N": 8}), "N does not come earlier"),
        ('<!DOCTYPE s [<!ENTITY e SYSTEM "part.xml">]><SpaceSystem>&e;</SpaceSystem>', "entity"),
        ("<SpaceSystem>\n<a>", "line 2"),
    ],
    ids=range(10),
)
def test_refusals(tmp_path, definition, message):
    (tmp_path / "d.xml").write_text(definition)
    with pytest.raises(tx.FormatError, match=message):
        Plan.load(tmp_path / "d.xml")


def test_a_calibrator_that_is_not_supported_leaves_raw_values(run):
    definition = xtce({"X": calibrated("<MathOperationCalibrator/>")})
    assert run(definition, "07", raw=True)["P"]["X"].tolist() == [7]
    with pytest.raises(ValueError, match="line 8: MathOperationCalibrator"):
        run(definition, "07")


def test_kernels_compile_for_the_gpu(ptx, tmp_path, monkeypatch):
    types = {
        "X": calibrated(LINE),
        "Y": calibrated(f"<SplineCalibrator>{POINTS}</SplineCalibrator>"),
    }
    (tmp_path / "d.xml").write_text(xtce(types))
    with ptx("telemetry"):
        assert decode(stream("0002"), tmp_path / "d.xml")["P"]["X"].tolist() == [5]
        assert not decode(stream("0002"), check="crc16")
        assert not decode(stream("0002"), check="sum16")
        monkeypatch.setattr("texels.telemetry.framing._space_packets.thread_count", lambda: 8)
        assert decode(stream(*[bytes(60)] * 70_000))[81].rows == 70_000


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "count", [None, "<FixedValue>1</FixedValue>", dynamic("N")], ids=["one", "fixed", "dynamic"]
)
@pytest.mark.parametrize(("encoding", "good"), [("packedBCD", "0099"), ("BCD", "0909")])
def test_a_bcd_digit_over_nine_is_reported(tmp_path, device, encoding, good, count, raw):
    repeat = f"<RepeatEntry><Count>{count}</Count></RepeatEntry>" if count else ""
    types = {"N": 8, "X": ("Integer", integer(16, encoding))}
    (tmp_path / "p.xml").write_text(xtce(types, entry("N") + entry("X", repeat)))
    data = stream("01" + good, "01 0a01", "01 000f")
    found = decode(data, tmp_path / "p.xml", raw=raw, device=device)
    assert found["P"]["X"].tolist()[0] in (99, [99])
    assert [(f.kind, f.offset, f.value) for f in found.report] == [
        ("digit", 9, 0xA01),
        ("digit", 18, 0xF),
    ]
