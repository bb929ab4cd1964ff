"""Packets, frames, Reed-Solomon and `encode`, beside a copy of the same bytes, ccsdspy and libfec."""

import ctypes
import socket
import statistics
import time
import warnings

import numpy as np
from harness import arguments, gpu_seconds, heading, race, row
from telemetry import DATA, ccsdspy_of, csv_fields, tiled

import texels as tx
from texels.telemetry import Frames, Plan, batches, decode, encode

SIZE = 100_000_000


def jpss(size=SIZE):
    return tiled(next(DATA.glob("jpss/*.DAT1")), size), Plan.load(next(DATA.glob("jpss/*.xml")))


def beside(title, size, calls):
    """Print the first call's rate beside each of the others'."""
    for call in calls.values():
        call()
    (_, ours), *others = race(calls).items()
    for name, theirs in others:
        row(title, f"{size / ours / 1e6:,.0f}", name, f"{size / theirs / 1e6:,.0f}", theirs / ours)


def copies_of(data):
    """A copy to new memory, which is what a call that returns arrays must do, and one to old."""
    source = np.frombuffer(data, np.uint8)
    target = source.copy()
    return {"a copy": source.copy, "a copy to used memory": lambda: np.copyto(target, source)}


def packets():
    data, plan = jpss()
    calls = {"texels": lambda: decode(data, plan)} | copies_of(data)
    try:
        peer = ccsdspy_of(csv_fields(next(DATA.glob("jpss/*.csv"))))
        calls["ccsdspy"] = lambda: peer(data)
    except ImportError:
        pass
    beside("JPSS, bytes to columns", len(data), calls)
    table = decode(data, plan)["JPSS_ATT_EPHEM"]
    assert encode(plan, table.name, table) == data
    calls = {"texels": lambda: encode(plan, table.name, table), "decode": calls["texels"]}
    beside("JPSS, columns to bytes", len(data), calls)


def threads():
    data, plan = jpss(4 * SIZE)

    def on(count):
        tx.set_threads(count)
        decode(data, plan)

    beside(
        "JPSS, all threads", len(data), {"texels": lambda: on(None), "one thread": lambda: on(1)}
    )
    tx.set_threads(1)


def tm_frames(data, length, packet_length):
    """TM frames of packets that all have one length."""
    size = length - 6
    number = np.arange(len(data) // size)
    frames = np.empty((len(number), length), np.uint8)
    frames[:, 6:] = np.frombuffer(data, np.uint8, len(number) * size).reshape(-1, size)
    pointer = -number * size % packet_length
    words = np.broadcast_arrays(
        42 << 4, number % 256, 0x1800 | np.where(pointer < size, pointer, 0x7FF)
    )
    frames[:, :6] = np.column_stack(words).astype(">u2").view(np.uint8)
    return frames.tobytes()


def frames():
    inputs = {"JPSS's 71-byte packets": tm_frames(jpss()[0], 1113, 71)}
    for mission in "euclid", "psyche":
        one = (DATA.parent / "downlink" / mission / "frames.u8").read_bytes()
        inputs[f"{mission.title()}, tiled"] = one * (SIZE // len(one))
    for title, data in inputs.items():
        calls = {"texels": lambda data=data: Frames(1113).packets(data).data} | copies_of(data)
        beside(f"Frames to packets: {title}", len(data), calls)


def damaged_blocks(count, errors):
    rng = np.random.default_rng(0)
    data = rng.integers(0, 256, (count, 223), np.uint8)
    blocks = tx.coding.ReedSolomon().encode(data)
    places = (rng.integers(0, 255, (count, 1)) + 29 * np.arange(errors)) % 255
    blocks[np.arange(count)[:, None], places] ^= rng.integers(1, 256, places.shape, np.uint8)
    return data, blocks


def reed_solomon():
    code = tx.coding.ReedSolomon()
    try:
        libfec = ctypes.CDLL("libfec.so.0")
    except OSError:
        print("libfec is not installed, so Reed-Solomon is left out")
        return

    def peer(blocks):
        blocks = blocks.copy()
        for address in range(blocks.ctypes.data, blocks.ctypes.data + blocks.size, 255):
            libfec.decode_rs_ccsds(ctypes.c_void_p(address), None, 0, 0)
        return blocks[:, :223]

    for errors in 0, 8, 16:
        data, blocks = damaged_blocks(10_000, errors)
        assert np.array_equal(code.decode(blocks)[0], data) and np.array_equal(peer(blocks), data)
        calls = {"texels": lambda b=blocks: code.decode(b), "libfec": lambda b=blocks: peer(b)}
        beside(f"Reed-Solomon, {errors} errors a codeword", data.size, calls)


def latency():
    data, plan = jpss(0)
    calls = {"one": lambda: [decode(data[:71], plan) for _ in range(200)]}
    heading("work", "time")
    row("`decode` of one packet", f"{race(calls, rounds=15)['one'] / 200 * 1e6:.0f} µs")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        found, delays = batches(ours, plan), []
        for k in range(30):
            start = time.perf_counter()
            theirs.sendall(data[71 * k : 71 * (k + 1)])
            next(found)
            delays.append(time.perf_counter() - start)
    row("from a socket to a batch, median", f"{1e3 * statistics.median(delays):.0f} ms")


def gpu():
    import cupy

    heading("resident on the GPU", "GB/s")
    for size in SIZE, 10 * SIZE:
        data, plan = jpss(size)
        resident = cupy.asarray(np.frombuffer(data, np.uint8))
        ours, wanted = (decode(source, plan)["JPSS_ATT_EPHEM"] for source in (resident, data))
        assert all(np.array_equal(ours[name].get(), wanted[name]) for name in wanted)
        seconds = gpu_seconds(lambda resident=resident, plan=plan: decode(resident, plan), 5, 3)
        row(f"JPSS, {len(data) / 1e6:,.0f} MB, with no index", len(data) / seconds / 1e9)
    for errors in 0, 8:
        data, blocks = damaged_blocks(500_000, errors)
        code, resident = tx.coding.ReedSolomon(), cupy.asarray(blocks)
        assert np.array_equal(code.decode(resident)[0].get(), data)
        seconds = gpu_seconds(lambda code=code, resident=resident: code.decode(resident), 5, 3)
        row(f"Reed-Solomon, {errors} errors a codeword", data.size / seconds / 1e9)


if __name__ == "__main__":
    options = arguments(__doc__)
    warnings.simplefilter("ignore")
    if options.device != "cpu":
        gpu()
    else:
        heading("work", "texels, MB/s", "beside", "MB/s", "ratio")
        for case in packets, threads, frames, reed_solomon, latency:
            if options.only in case.__name__:
                case()
