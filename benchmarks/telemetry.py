"""Decoding packets and timestamps, against ccsdspy, space_packet_parser, NumPy and pandas."""

import contextlib
import io
import logging
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from harness import arguments, gpu_seconds, heading, peak_bytes, race, row

import texels as tx
from texels.bits import Field
from texels.cli import main
from texels.telemetry import Plan, decode, index

DATA = Path(__file__).parents[2] / "shared" / "data" / "telemetry"
LENGTH, SIZE = 196, 100_000_000
HEADER = [(0, 3), (3, 1), (4, 1), (5, 11), (16, 2), (18, 14), (32, 16)]


def synthetic(count):
    """Packets of 196 bytes, and a layout of about 100 unaligned integers that fills them."""
    rng, widths = np.random.default_rng(0), []
    while (left := 8 * (LENGTH - 6) - sum(widths)) > 0:
        widths.append(min(int(rng.integers(3, 28)), left))
    layout = tx.Layout({f"f{k}": f"{'uui'[k % 3]}{bits}" for k, bits in enumerate(widths)})
    packets = np.frombuffer(bytearray(rng.bytes(count * LENGTH)), ">u2").reshape(count, -1)
    packets[:, 0], packets[:, 1], packets[:, 2] = 81, 0xC000 | np.arange(count) % 16384, LENGTH - 7
    return packets.tobytes(), layout


def tiled(path, size=SIZE):
    """Copies of a file, with sequence counts that run on."""
    one, found = np.fromfile(path, np.uint8), index(path)
    copies = max(size // len(one), 1)
    data = np.tile(one, (copies, 1))
    for apid in np.unique(found.apid):
        at = found.offset[found.apid == apid]
        counts = np.arange(copies * len(at)).reshape(copies, -1) % 16384
        data[:, at + 2], data[:, at + 3] = 0xC0 | counts >> 8, counts & 255
    return data.tobytes()


def by_hand(data, layout, block=2048):
    """NumPy that is told the packets' length, in blocks that stay in the cache."""
    count = len(data) // LENGTH
    columns = {name: np.empty(count, field.dtype) for name, field in layout.fields.items()}
    for first in range(0, count, block):
        rows = min(block, count - first)
        for name, field in layout.fields.items():
            bit, kind = 48 + field.offset, "i" if field.kind == "signed" else "u"
            size = 4 if bit % 8 + field.bits <= 32 else 8
            byte = min(bit // 8, LENGTH - size)
            words = np.ndarray(rows, f">{kind}{size}", data, first * LENGTH + byte, LENGTH)
            columns[name][first : first + rows] = (words << bit - 8 * byte) >> 8 * size - field.bits
    return columns


def ccsdspy_of(fields):
    """A function from bytes to columns, for rows of (name, type, bits, offset, byte order)."""
    import ccsdspy

    logging.getLogger("ccsdspy").setLevel(logging.ERROR)
    definition = ccsdspy.FixedLength([ccsdspy.PacketField(*field) for field in fields])
    return lambda data: definition.load(io.BytesIO(data), include_primary_header=True)


def csv_fields(path):
    cells = [[*line.split(","), None, "big"][:5] for line in path.read_text().split()[1:]]
    return [(name, kind, int(bits), at and int(at), order) for name, kind, bits, at, order in cells]


def parser_of(path):
    import space_packet_parser as spp

    definition = spp.load_xtce(path)
    return lambda data: [definition.parse_bytes(packet) for packet in spp.ccsds_generator(data)]


def agree(ours, theirs):
    for name, column in theirs.items():
        np.testing.assert_array_equal(ours[name][: len(column)], column, name)


def compare(title, data, plan, peers):
    """Each peer is (function, its bytes): a slow one gets a part of the stream."""
    calls = {"texels": lambda: decode(data, plan)}
    calls |= {name: lambda f=f, part=part: f(part) for name, (f, part) in peers.items()}
    seconds = race(calls)
    ours, memory = len(data) / seconds["texels"], peak_bytes(calls["texels"]) / 1e6
    for name, (_, part) in peers.items():
        theirs = len(part) / seconds[name]
        row(
            title,
            f"{ours / 1e6:,.0f}",
            name,
            theirs / 1e6,
            f"{ours / theirs:,.1f}×",
            f"{memory:.0f}",
        )


def unaligned():
    data, layout = synthetic(500_000)
    kinds = {"signed": "int", "unsigned": "uint"}
    peer = ccsdspy_of((name, kinds[f.kind], f.bits) for name, f in layout.fields.items())
    plan = Plan({81: layout})
    agree(decode(data, plan)[81], peer(data[: 5000 * LENGTH]))
    agree(decode(data, plan)[81], by_hand(data, layout))
    peers = {"ccsdspy": (peer, data), "NumPy by hand": (lambda part: by_hand(part, layout), data)}
    compare(f"500,000 × 196 B, {len(layout.fields)} fields", data, plan, peers)


def jpss():
    definition, source = next(DATA.glob("jpss/*.xml")), next(DATA.glob("jpss/*.DAT1"))
    data, part, plan = tiled(source), tiled(source, 0), Plan.load(definition)
    peer, parser = ccsdspy_of(csv_fields(next(DATA.glob("jpss/*.csv")))), parser_of(definition)
    table, parsed = decode(data, plan)["JPSS_ATT_EPHEM"], parser(part)
    agree(table, {name: column for name, column in peer(part).items() if "CCSDS" not in name})
    agree(table, {name: [packet[name] for packet in parsed] for name in table})
    compare(
        "JPSS, XTCE", data, plan, {"ccsdspy": (peer, data), "space_packet_parser": (parser, part)}
    )


def cygnss():
    from ccsdspy.utils import split_by_apid

    files = {int(p.stem[4:].split("_")[0]): p for p in DATA.glob("cygnss/*.csv")}
    readers = {apid: ccsdspy_of(csv_fields(path)) for apid, path in files.items()}

    def peer(data):
        streams = split_by_apid(io.BytesIO(data))
        return {apid: read(streams[apid].getvalue()) for apid, read in readers.items()}

    data, plan = tiled(next(DATA.glob("cygnss/*.tlm"))), Plan.load(DATA / "cygnss")
    ours = decode(data, plan)
    for apid, columns in peer(data[: 100 * 14820]).items():
        agree(ours[apid], columns)
    compare("CYGNSS, mixed APIDs", data, plan, {"ccsdspy": (peer, data)})


def idex():
    definition, source = next(DATA.glob("idex/*.xml")), next(DATA.glob("idex/sciData*"))
    data, part, plan = tiled(source), tiled(source, SIZE // 20), Plan.load(definition)
    parser = parser_of(definition)
    waves = b"".join(packet.get("IDX__SCI0RAW", b"") for packet in parser(part))
    assert decode(data, plan)["Sci0TypeNonZero"]["IDX__SCI0RAW"].values.tobytes().startswith(waves)
    compare("IDEX, dynamic binary", data, plan, {"space_packet_parser": (parser, part)})


def date_hour():
    import pandas as pd

    hours = np.random.default_rng(0).integers(0, 10**6, 10**7).astype("datetime64[h]")
    words = tx.timestamps.DATE_HOUR.encode(hours)

    def peer():
        fields = {"year": words >> 14, "month": words >> 10 & 15, "day": words >> 5 & 31}
        return pd.to_datetime(fields | {"hour": words & 31})

    calls = {"texels": lambda: tx.timestamps.DATE_HOUR.decode(words), "pandas": peer}
    assert all(np.array_equal(call(), hours) for call in calls.values())
    ours, theirs = (1e9 * seconds / len(words) for seconds in race(calls).values())
    memory = f"{peak_bytes(calls['texels']) / 1e6:.0f}"
    row(
        "10⁷ DATE_HOUR words",
        f"{ours:.2f} ns",
        "pandas",
        f"{theirs:.0f} ns",
        f"{theirs / ours:.1f}×",
        memory,
    )


def stream_of(count, length, types):
    """Packets of random bytes that take each of `types` APIDs in turn."""
    words = np.frombuffer(bytearray(np.random.default_rng(0).bytes(count * length)), ">u2")
    packets, number = words.reshape(count, -1), np.arange(count)
    packets[:, 0], packets[:, 1] = 1 + number % types, 0xC000 | number // types % 16384
    packets[:, 2] = length - 7
    return packets.tobytes()


def run_decode(words, new_process):
    """Run `texels telemetry decode` into a new folder."""
    with tempfile.TemporaryDirectory() as output:
        words = ["telemetry", "decode", *map(str, words), "-o", output]
        if new_process:
            subprocess.run(
                [sys.executable, "-m", "texels", *words], check=True, capture_output=True
            )
            return
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                main(words)
        except SystemExit as ending:
            assert not ending.code


def twins(title, hard, simple):
    """Time two sets of arguments, as whole commands and then without Python's start-up."""
    run_decode(simple, new_process=False)
    cells = []
    for new_process in True, False:
        calls = {
            k: partial(run_decode, words, new_process) for k, words in enumerate([hard, simple])
        }
        slow, fast = race(calls, rounds=3, patience=15).values()
        cells += [slow, fast, f"{slow / fast:.1f}×"]
    row(title, *cells)


def growth():
    """The command on many packet types, files and fields, each beside its simple twin."""
    heading("`decode` command", "seconds", "twin", "ratio", "less start-up", "twin", "ratio")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for types in 20, 2000:
            (folder / f"{types}.bin").write_bytes(stream_of(1_000_000, 62, types))
        twins("62 MB as 2,000 types, and as 20", [folder / "2000.bin"], [folder / "20.bin"])

        data, files = stream_of(10_000, 62, 10), [folder / f"file{k}" for k in range(1000)]
        for k, file in enumerate(files):
            file.write_bytes(data[620 * k : 620 * (k + 1)])
        (folder / "whole").write_bytes(data)
        twins("620 kB as 1,000 files, and as one", files, [folder / "whole"])

        arguments_of = []
        for fields in 1000, 100:
            plan, packets = folder / f"{fields}.csv", folder / f"fields{fields}"
            rows = "".join(f"f{k},uint,16\n" for k in range(fields))
            plan.write_text(f"name,data_type,bit_length\n{rows}")
            packets.write_bytes(stream_of(100, 6 + 2 * fields, 1))
            arguments_of.append([packets, "--plan", plan, "--format", "netcdf"])
        twins("1,000 fields to netCDF, and 100", *arguments_of)


def gpu(device):
    import cupy

    data, layout = synthetic(1 << 22)
    plan, found = Plan({81: layout}), index(data)
    resident = cupy.asarray(np.frombuffer(data, np.uint8))
    table = decode(resident, plan, index=found)[81]
    agree(
        {name: column[:5000].get() for name, column in table.items()},
        by_hand(data[: 5000 * LENGTH], layout),
    )
    heading("2²² × 196 B", "ms", "GB/s")
    seconds = {"resident and indexed": gpu_seconds(lambda: decode(resident, plan, index=found))}
    starts = cupy.asarray(8 * found.offset)
    fields = [Field("unsigned", bits, offset=at) for at, bits in HEADER]
    fields += [replace(field, offset=field.offset + 48) for field in layout.fields.values()]
    alone = gpu_seconds(lambda: tx.bits.read_fields("cuda:0", resident, starts, fields))
    seconds["of which extraction"] = alone
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "packets").write_bytes(data)

        def kept_there():
            decode(cupy.asarray(np.memmap(path, mode="r")), plan, index=index(path))
            cupy.cuda.Device().synchronize()

        for threads in 1, None:
            tx.set_threads(threads)
            calls = {
                "file to host columns, on the GPU": lambda: decode(path, plan, device=device),
                "file to GPU columns": kept_there,
                "file to host columns, on the CPU": lambda: decode(path, plan),
            }
            label = "one thread" if threads else "all threads"
            seconds |= {f"{name}, {label}": took for name, took in race(calls, rounds=3).items()}
    for name, took in seconds.items():
        row(name, 1e3 * took, len(data) / took / 1e9)


if __name__ == "__main__":
    options = arguments(__doc__)
    warnings.simplefilter("ignore")
    if options.device != "cpu":
        gpu(options.device)
    else:
        heading("work", "texels, MB/s", "peer", "MB/s", "ratio", "texels' peak, MB")
        for case in unaligned, jpss, cygnss, idex, date_hour:
            if options.only in case.__name__:
                case()
        if options.only in "growth":
            growth()
