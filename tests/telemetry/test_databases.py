"""XTCE as operators write it: beside Yamcs, with alarms, and over several files and packets."""

import math
import warnings

import numpy as np
import pyarrow.parquet as pq
import pytest
from telemetry_inputs import (
    container,
    dynamic,
    entry,
    equals,
    integer,
    metadata,
    packet,
    stream,
    xtce,
)

from texels.telemetry import Plan, batches, decode, encode

pytestmark = pytest.mark.filterwarnings("ignore::texels.telemetry.TelemetryWarning")

# For each case, some of its columns, or else the kind of finding that its only packet gives.
CASES = {
    **dict.fromkeys(
        ["absent_count", "leading_little", "leading_over_max", "max_is_content"], "short"
    ),
    **{
        name: {"A": [7]}
        for name in [
            "base_boolean",
            "compare_element",
            "compare_enums",
            "compare_float",
            "compare_member",
            "compare_padded",
            "constant_parameter",
            "other_packet",
            "time_compare",
        ]
    },
    "base_calibrator": {"V": [129.0]},
    "base_encoding": {"V": [-1.0]},
    "base_enum": {"F": ["", "Y"]},
    "bit_order": {"V": [128]},
    "container_size": {"B": [2]},
    "container_size_quiet": {"B": [2], "Z": [3]},
    "container_size_top": {"A": [2]},
    "derived": {"w": [12.0]},
    "heir_after_back": {"Z": [2]},
    "ibm": {"V": [1.0]},
    "included_plain_heir": {"B": [2], "Z": [3]},
    "included_start": {"A": [3], "Z": [4]},
    "included_two_heirs": {"A": [7], "B": [None], "Z": [8]},
    "leading_too_long": {"T": ["ab", "ab"]},
    "lookup_default": {"D": [[0xAA], [0xAA, 0xBB]], "Z": [7, 7]},
    "math": {"V": [2.0]},
    "time_offset_leap": {"U": [int(np.datetime64("2017-01-01T00:00:12", "ns").astype(int))]},
    "twice_conditional": {"D": [[170, 187]] * 2, "Z": [7, 7]},
    "unterminated": {"T": ["abc"]},
    "utf16_bom": {"T": ["OK", "OK"]},
}
RANGES = (
    '<StaticAlarmRanges><WarningRange minInclusive="20" maxExclusive="30"/>'
    '<CriticalRange maxInclusive="40"/></StaticAlarmRanges>'
)


def case(data, name, root=None, **options):
    path = data / "xtce/cases" / name
    return decode(
        path.with_suffix(".bin"), Plan.load(path.with_suffix(".xml"), root=root), **options
    )


@pytest.mark.parametrize("name", CASES)
def test_cases(data, device, name):
    found = case(data, name, device=device)
    if isinstance(CASES[name], str):
        assert (len(found), found.report.counts) == (0, {CASES[name]: 1})
    else:
        columns = {
            key: column.tolist() for table in found.values() for key, column in table.items()
        }
        assert {key: columns[key] for key in CASES[name]} == CASES[name]


def test_cases_with_warnings_and_marks(data):
    for name in "little_nibbles", "little_unaligned":
        with pytest.warns(UserWarning, match="Yamcs reads these otherwise: A"):
            case(data, name)
    for name in "valid_range", "validity_condition", "enum_calibrated", "bool_calibrated":
        with warnings.catch_warnings(action="ignore"):
            assert [level for *_, level in case(data, name, strict=True).alarms] == ["invalid"]
    assert case(data, "rootchild", root="other").report.counts == {"unknown": 1}


def test_whole_databases(data, device):
    folder = data / "xtce/databases"
    with pytest.warns(UserWarning, match="cannot be used.*DynamicRepeatPacket"):
        assert len(Plan.load(folder / "GovSat_2_0_1.xml").fields) == 214
    found = decode(folder / "BogusSAT-2.bin", folder / "BogusSAT-2.xml", device=device)
    table = found["CCSDS_SpacePacket1"]
    wanted = {"Battery_Voltage": 12.3, "Battery_Current": 0.5, "Solar_Array_Voltage_2": 23}
    assert {name: table[name][0] for name in wanted} == pytest.approx(wanted)
    assert found.alarms == {("CCSDS_SpacePacket1", "Battery_Voltage", "critical"): 1}


@pytest.fixture
def load(tmp_path):
    def load(*definitions):
        for k, text in enumerate(definitions):
            (tmp_path / f"{k}.xml").write_text(text)
        return Plan.load([tmp_path / f"{k}.xml" for k in range(len(definitions))])

    return load


def test_alarms_in_tables_outputs_and_plots(load, device, command, tmp_path):
    labels = '<Enumeration value="0" label="OK"/><Enumeration value="1" label="SAFE"/>'
    labels = f"<EnumerationList>{labels}</EnumerationList>"
    by_label = '<EnumerationAlarm enumerationLabel="SAFE" alarmLevel="watch"/>'
    by_label = f"<EnumerationAlarmList>{by_label}</EnumerationAlarmList>"
    context = (
        '<ContextAlarmList><ContextAlarm><StaticAlarmRanges rangeForm="inside">'
        '<SevereRange minInclusive="25"/></StaticAlarmRanges>'
        f"<ContextMatch>{equals('mode', 'SAFE')}</ContextMatch></ContextAlarm></ContextAlarmList>"
    )
    volt = f'{integer(8)}<ValidRange maxInclusive="200"/><DefaultAlarm>{RANGES}</DefaultAlarm>{context}'
    mode = f"{integer(8)}{labels}<DefaultAlarm>{by_label}</DefaultAlarm>"
    plan = load(xtce({"volt": ("Float", volt), "mode": ("Enumerated", mode)}))
    data = stream([20, 0], [30, 0], [41, 0], [201, 0], [5, 1], [25, 1])
    wanted = ["normal", "warning", "critical", "invalid", "normal", "severe"]
    for raw in False, True:
        table = decode(data, plan, strict=True, raw=raw, device=device)["P"]
        assert table.alarms["volt"].tolist() == wanted
        assert table.alarms["mode"].tolist() == ["normal"] * 4 + ["watch"] * 2
    (tmp_path / "in").write_bytes(data)
    given = tmp_path / "in", "--plan", tmp_path / "0.xml"
    run = command("telemetry", "decode", *given, "--alarms", "--strict", "-o", tmp_path / "out")
    assert ["P", "mode", "watch", "2"] in [line.split() for line in run.out.splitlines()]
    assert pq.read_table(tmp_path / "out/P.parquet")["volt_alarm"].to_pylist() == wanted
    assert not command(
        "telemetry", "plot", *given, "--field", "volt", "-o", tmp_path / "p.png"
    ).status


def test_a_size_from_another_packet_across_batches(load, device):
    sized = entry("D", f"<RepeatEntry><Count>{dynamic('N')}</Count></RepeatEntry>")
    plan = load(
        xtce({"N": 8, "D": 8}, entry("N"), container("Q", sized, "Root", equals("APID", 82)))
    )
    parts = [
        packet("09", 82),
        packet("02"),
        packet("0a0b", 82, 1),
        packet("01", 81, 1),
        packet("0c", 82, 2),
    ]
    whole = decode(b"".join(parts), plan, device=device)
    assert (whole["Q"]["D"].tolist(), whole.report.counts) == ([[10, 11], [12]], {"short": 1})
    assert [b["Q"]["D"].tolist() for b in batches(parts, plan, size=1) if "Q" in b] == [
        [[10, 11]],
        [[12]],
    ]


def test_several_files_and_an_unusable_container(load):
    good = container("Q", entry("/S/A") + entry("B"), "/S/Root", equals("/S/APID", 82))
    bad = container("Bad", entry("missing"), "/S/Root", equals("/S/APID", 83))
    with pytest.warns(UserWarning, match=r"Bad \(.*0.xml, line \d+.*no parameter 'missing'"):
        plan = load(
            f'<SpaceSystem name="T">{metadata({"B": 8}, good + bad)}</SpaceSystem>', xtce({"A": 8})
        )
    found = decode(packet("01") + packet("0203", 82) + packet("04", 83), plan)
    assert (found["P"]["A"][0], found["Q"]["B"][0]) == (1, 3)
    assert "Bad" in found.report["unknown"][0].detail


@pytest.mark.parametrize(
    ("steps", "wanted"),
    [
        ("x 2 - 4 /", 0.75),
        ("2 x y^x", 25),
        ("x dup * 1 swap -", -24),
        ("x x! ln", math.log(120)),
        ("x 1 <<", 10),
    ],
)
def test_math_operations(load, device, steps, wanted):
    def step(word):
        tag = "ValueOperand" if word.isdigit() else "Operator"
        return (
            "<ThisParameterOperand/>"
            if word == "x"
            else f"<{tag}>{word.replace('<', '&lt;')}</{tag}>"
        )

    inside = (
        f"<MathOperationCalibrator>{''.join(map(step, steps.split()))}</MathOperationCalibrator>"
    )
    plan = load(
        xtce(
            {"X": ("Float", integer(8, inside=f"<DefaultCalibrator>{inside}</DefaultCalibrator>"))}
        )
    )
    assert decode(stream("05"), plan, device=device)["P"]["X"][0] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("encoding", "words", "values"),
    [
        ("IBM", ["c276a000", "41100000"], [-118.625, 1]),
        ("MILSTD_1750A", ["50000004", "80000000", "9fffff04"], [10, -1, -12.000001907348633]),
    ],
)
def test_rare_floats_in_both_directions(load, encoding, words, values):
    plan = load(xtce({"X": ("Float", f'<FloatDataEncoding encoding="{encoding}"/>')}))
    assert decode(stream(*words), plan)["P"]["X"].tolist() == values
    assert encode(plan, "P", {"X": values}) == stream(*words)
