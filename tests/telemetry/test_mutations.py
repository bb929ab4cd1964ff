"""Damaged definitions and streams give a result or our own error."""

import numpy as np
import pytest
from lxml import etree
from signal_mutations import check_mutants, mutate_bytes, mutate_words
from telemetry_inputs import container, dynamic, entry, equals, include, integer, stream, xtce

from texels.telemetry import Plan, decode, index

pytestmark = pytest.mark.filterwarnings("ignore::texels.telemetry.TelemetryWarning")

POLYNOMIAL = '<PolynomialCalibrator><Term coefficient="2" exponent="2"/></PolynomialCalibrator>'
SPLINE = (
    '<SplineCalibrator order="1"><SplinePoint raw="0" calibrated="1"/>'
    '<SplinePoint raw="9" calibrated="5"/></SplineCalibrator>'
)
CALIBRATORS = (
    f"<DefaultCalibrator>{POLYNOMIAL}</DefaultCalibrator><ContextCalibratorList><ContextCalibrator>"
    f"<ContextMatch>{equals('N', 2)}</ContextMatch><Calibrator>{SPLINE}</Calibrator>"
    "</ContextCalibrator></ContextCalibratorList>"
)
TYPES = {
    "N": 8,
    "V": ("Float", '<UnitSet><Unit power="2">V</Unit></UnitSet>' + integer(8, inside=CALIBRATORS)),
    "F": ("Float", '<FloatDataEncoding sizeInBits="32" encoding="MILSTD_1750A"/>'),
    "E": (
        "Enumerated",
        integer(8)
        + '<EnumerationList><Enumeration value="1" maxValue="4" label="ON"/></EnumerationList>',
    ),
    "T": (
        "AbsoluteTime",
        f'<Encoding scale="0.5" offset="3" units="seconds">{integer(16)}</Encoding>'
        "<ReferenceTime><Epoch>GPS</Epoch></ReferenceTime>",
    ),
    "S": (
        "String",
        '<StringDataEncoding encoding="UTF-8"><Variable maxSizeInBits="32">'
        "<TerminationChar>00</TerminationChar></Variable></StringDataEncoding>",
    ),
    "L": (
        "String",
        '<StringDataEncoding><Variable><LeadingSize sizeInBitsOfSizeTag="8"/></Variable>'
        "</StringDataEncoding>",
    ),
    "B": (
        "Binary",
        f"<BinaryDataEncoding><SizeInBits>{dynamic('N', 8)}</SizeInBits></BinaryDataEncoding>",
    ),
    "A": (
        "Array",
        "<DimensionList><Dimension><StartingIndex><FixedValue>0</FixedValue></StartingIndex>"
        "<EndingIndex><FixedValue>1</FixedValue></EndingIndex></Dimension></DimensionList>",
        'arrayTypeRef="E"',
    ),
    "G": ("Aggregate", '<MemberList><Member name="a" typeRef="V"/></MemberList>'),
}
REPEAT = f"<RepeatEntry><Count>{dynamic('N')}</Count></RepeatEntry>"
CONDITION = f"<IncludeCondition>{equals('E', 'ON')}</IncludeCondition>"
LOCATION = (
    '<LocationInContainerInBits referenceLocation="previousEntry"><FixedValue>8</FixedValue>'
    "</LocationInContainerInBits>"
)
ENTRIES = "".join(map(entry, "NVFETSLA")) + entry("B", LOCATION) + entry("G", CONDITION)
XTCE = xtce(TYPES, ENTRIES + include("R", REPEAT), container("R", entry("E") + entry("S"))).encode()
CSV = (
    b"name,data_type,bit_length,bit_offset,byte_order\nn,uint,8,48,\nf,float,32,,little\n"
    b'm,"int(2, 3)",4,,\n,fill,8,,\ns,str,16,,\nv,uint(n),8,,\nr,int(expand),8,,\nz,uint,8,,\n'
)
PACKETS = stream(*(bytes([k % 3]) + bytes([1, 2, 0, 1] * 12) for k in range(6)))


def decode_and_export(source, plan):
    for table in decode(source, plan).values():
        assert table.to_arrow().num_rows == table.rows


def mutate_values(rng, text):
    return mutate_words(rng, text, rb'(?<==")[^"]*|(?<=>)[^<\n]+')


def mutate_elements(rng, text):
    """Remove an element or an attribute, or move or rename an element."""
    root = etree.fromstring(text)
    elements = list(root.iterdescendants())
    target, other = (elements[k] for k in rng.integers(len(elements), size=2))
    action = rng.integers(4)
    if action == 0:
        target.getparent().remove(target)
    elif action == 1 and target.attrib:
        del target.attrib[rng.choice(target.keys())]
    elif action == 2 and other not in target.iter():
        other.append(target)
    else:
        target.tag = other.tag
    return etree.tostring(root)


@pytest.mark.parametrize(
    ("original", "mutate"),
    [(XTCE, mutate_values), (XTCE, mutate_elements), (CSV, mutate_words)],
    ids=["XTCE values", "XTCE elements", "CSV"],
)
def test_definitions(tmp_path, original, mutate):
    def read(text):
        (tmp_path / "plan").write_bytes(text)
        decode_and_export(PACKETS, Plan.load(tmp_path / "plan"))

    check_mutants(read, original, mutate, 300)


@pytest.mark.parametrize("definition", [XTCE, CSV], ids=["XTCE", "CSV"])
def test_every_byte_of_a_damaged_stream_is_accounted_for(tmp_path, definition):
    (tmp_path / "plan").write_bytes(definition)
    plan = Plan.load(tmp_path / "plan", apid=81 if definition is CSV else None)
    assert [table.rows for table in decode(PACKETS, plan).values()] == [6]
    for seed in range(150):
        rng = np.random.default_rng(seed)
        data = mutate_bytes(rng, mutate_bytes(rng, PACKETS) or PACKETS)
        found = index(data)
        lost = sum(f.length for f in found.report if f.kind in ("cut", "stray"))
        assert found.length.sum() + lost == len(data)
        decode_and_export(data, plan)
