"""Packets and XTCE definitions for tests."""

import binascii
import itertools
import struct

HEADER = {
    "VERSION": 3,
    "TYPE": 1,
    "SECONDARY": 1,
    "APID": 11,
    "FLAGS": 2,
    "COUNT": 14,
    "LENGTH": 16,
}


def packet(body, apid=81, count=0, flags=3):
    body = bytes.fromhex(body) if isinstance(body, str) else bytes(body)
    return struct.pack(">HHH", apid, flags << 14 | count % 16384, len(body) - 1) + body


def stream(*bodies, apid=81):
    return b"".join(packet(body, apid, count) for count, body in enumerate(bodies))


def frames_of(packets, length, channel=1, aos=False, before=b"", ocf=False, crc=False):
    """TM or AOS frames, ended by an idle packet. `before` is a secondary header or an insert zone."""
    size = length - 6 - len(before) - 2 * aos - 4 * ocf - 2 * crc
    spare = -(sum(map(len, packets)) + 7) % size
    packets = [*packets, packet(bytes(spare + 1), 2047)]
    data, starts = b"".join(packets), list(itertools.accumulate(map(len, packets), initial=0))
    frames, k = [], 0
    for count, at in enumerate(range(0, len(data), size)):
        while starts[k] < at:
            k += 1
        pointer = starts[k] - at if starts[k] < at + size else 0x7FF
        if aos:
            head = struct.pack(">HI", 0x4000 | 42 << 6 | channel, count << 8) + before
            head += pointer.to_bytes(2)
        else:
            status = bool(before) << 15 | 0x1800 | pointer
            head = (
                struct.pack(">HBBH", 42 << 4 | channel << 1 | ocf, 0, count % 256, status) + before
            )
        frame = head + data[at : at + size] + b"\xee" * 4 * ocf
        frames.append(frame + binascii.crc_hqx(frame, 0xFFFF).to_bytes(2) * crc)
    return frames


def integer(bits, encoding="unsigned", inside="", more=""):
    attributes = f'sizeInBits="{bits}" encoding="{encoding}" {more}'
    return f"<IntegerDataEncoding {attributes}>{inside}</IntegerDataEncoding>"


def dynamic(name, slope=1, intercept=0):
    line = f'<LinearAdjustment slope="{slope}" intercept="{intercept}"/>'
    return f'<DynamicValue><ParameterInstanceRef parameterRef="{name}"/>{line}</DynamicValue>'


def equals(name, value, symbol="=="):
    return f'<Comparison parameterRef="{name}" value="{value}" comparisonOperator="{symbol}"/>'


def entry(name, inside=""):
    return f'<ParameterRefEntry parameterRef="{name}">{inside}</ParameterRefEntry>'


def include(name, inside=""):
    return f'<ContainerRefEntry containerRef="{name}">{inside}</ContainerRefEntry>'


def container(name, entries, base=None, criteria="", abstract=False):
    criteria = criteria and f"<RestrictionCriteria>{criteria}</RestrictionCriteria>"
    link = f'<BaseContainer containerRef="{base}">{criteria}</BaseContainer>' if base else ""
    head = f'<SequenceContainer name="{name}" abstract="{abstract}">'
    return f"{head}<EntryList>{entries}</EntryList>{link}</SequenceContainer>\n"


def metadata(types, containers):
    """Each type is its bits, or (family, inside, attributes), and has a parameter of its name."""
    kinds = ""
    for name, kind in types.items():
        family, inside, *more = ("Integer", integer(kind)) if isinstance(kind, int) else kind
        tag = f"{family}ParameterType"
        kinds += f'<{tag} name="{name}" {"".join(more)}>{inside}</{tag}>\n'
    parameters = "".join(f'<Parameter name="{n}" parameterTypeRef="{n}"/>' for n in types)
    return (
        f"<TelemetryMetaData><ParameterTypeSet>{kinds}</ParameterTypeSet>"
        f"<ParameterSet>{parameters}</ParameterSet>"
        f"<ContainerSet>{containers}</ContainerSet></TelemetryMetaData>"
    )


def xtce(types, entries=None, others="", systems=""):
    """A definition in which container P, of APID 81, has the entries, or one for each type."""
    root = container("Root", "".join(map(entry, HEADER)), abstract=True)
    entries = "".join(map(entry, types)) if entries is None else entries
    ours = container("P", entries, "Root", equals("APID", 81))
    inside = metadata(HEADER | types, root + ours + others)
    return f'<SpaceSystem name="S">{inside}{systems}</SpaceSystem>'
