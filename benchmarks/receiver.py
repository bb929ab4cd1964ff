"""The Viterbi decoder and the receiver beside GNU Radio, and the receiver's loss in decibels.

GNU Radio runs in the system's Python, which is where Debian's `gnuradio` package puts it.
"""

import subprocess
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from harness import arguments, gpu_seconds, heading, peak_bytes, row
from radio_channel import CONCATENATED, impaired, signal

import texels as tx

RATE = 1e6


def gnuradio(work, values, dtype):
    """Return GNU Radio's seconds and result, or NaN and nothing if it is not installed."""
    script = Path(__file__).with_name("receiver_gnuradio.py")
    with tempfile.TemporaryDirectory() as folder:
        values.tofile(source := Path(folder) / "input")
        command = [
            "/usr/bin/python3",
            "-E",
            script,
            work,
            source,
            target := Path(folder) / "output",
        ]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            print("GNU Radio is left out:", done.stderr.strip().splitlines()[-1])
            return np.nan, None
        return float(done.stdout.split()[-1]), np.fromfile(target, dtype)


def seconds(call, device="cpu"):
    """On the CPU, the least processor time of a few calls, which is how GNU Radio is timed too."""
    if device != "cpu":
        return gpu_seconds(call, 1, 5)
    return min(timeit.repeat(call, timer=time.process_time, number=1, repeat=6))


def resident(values, device, copies):
    if device == "cpu":
        return values
    import cupy

    return cupy.tile(cupy.asarray(values), copies)


def viterbi(device):
    heading("Viterbi", "Mbit/s", "error rate", "GNU Radio", "its error rate", "ratio")
    for rate, length, db in ("1/2", 1 << 23, 3), ("1/2", 1 << 13, 3), ("7/8", 7 << 20, 5):
        code, rng = tx.coding.Convolutional(rate=rate), np.random.default_rng(0)
        bits = rng.integers(0, 2, length, np.uint8)
        llr = 1 - 2 * code.encode(bits).astype(np.float32)
        llr += (
            rng.standard_normal(len(llr), np.float32)
            * (len(llr) / length / 2 / 10 ** (db / 10)) ** 0.5
        )
        given = resident(llr, device, 16 if length > 1 << 20 else 1)
        speed = (
            length * len(given) / len(llr) / seconds(lambda c=code, g=given: c.decode(g), device)
        )
        cells = [round(speed / 1e6), (code.decode(llr, device=device) != bits).mean()]
        if device == "cpu" and length == 1 << 23:
            taken, found = gnuradio("viterbi", llr, np.uint8)
            if found is not None:
                wrong = min((found[k : k + 8_000_000] != bits[:8_000_000]).mean() for k in range(8))
                cells += [len(found) / taken / 1e6, wrong, speed * taken / len(found)]
        row(f"rate {rate}, {length:,} bits, {db} dB", *cells)


def demodulator(device):
    heading("Samples to soft bits", "Msample/s", "GNU Radio", "ratio")
    cases = [("qpsk", 10, 1000), ("qpsk", 3, 1000), ("qpsk", 10, 8), ("bpsk", 10, 500)]
    for name, db, frames in [*cases, ("oqpsk", 10, 1000), ("fsk", 10, 100)]:
        rng = np.random.default_rng(0)
        samples = impaired(rng, signal(rng, name, frames, ppm=100)[1], 4, db, 0.001)
        given = resident(samples, device, 32 if frames > 8 else 1)
        call = lambda n=name, g=given: tx.modem.receive(g, n, RATE, 4 * RATE)  # noqa: E731
        cells = [speed := len(given) / seconds(call, device) / 1e6]
        if device == "cpu" and (name, frames) == ("qpsk", 1000):
            peer = len(samples) / gnuradio("demodulator", samples, np.complex64)[0] / 1e6
            cells += [peer, speed / peer]
        row(f"{name}, {len(given):,} samples, Es/N0 {db} dB", *cells)


def whole(device):
    heading("A file to frames", "Msample/s", "peak MB")
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for frames in 1000, 4000:
            samples = impaired(rng, signal(rng, "qpsk", frames, ppm=100)[1], 4, 10, 0.05)
            samples.tofile(path := Path(folder) / "pass.cf32")

            def call(path=path):
                options = {"link": CONCATENATED, "keep_symbols": False, "device": device}
                tx.modem.receive(
                    path, "qpsk", RATE, 4 * RATE, output=path.with_suffix(".bin"), **options
                )

            row(
                f"{len(samples):,} samples",
                len(samples) / seconds(call) / 1e6,
                peak_bytes(call) / 1e6,
            )


def loss(device):
    """Frame error rates with an offset of 5%, drift and 100 ppm, and with perfect synchronisation."""
    heading("Es/N0 (dB)", "perfect", "qpsk", "oqpsk")
    table, link, frames = tx.modem.constellation("qpsk"), CONCATENATED, 2000
    levels, rates = np.array([1.7, 1.9, 2.1]), []
    for db in levels:
        ebn0 = db - 10 * np.log10(link.frame_length / link.cadu_length)
        options = {"errors": None, "max_bits": 4 * frames * 8 * link.frame_length, "device": device}
        cells = [float(tx.modem.simulate_ber(table, ebn0, code=link, **options).fer)]
        for name in "qpsk", "oqpsk":
            rng = np.random.default_rng(0)
            samples = impaired(rng, signal(rng, name, frames, ppm=100)[1], 4, db, 0.05, 1e-8)
            found = tx.modem.receive(samples, name, RATE, 4 * RATE, link=link, device=device)
            cells.append(1 - len(found.frames) / frames)
        rates.append(cells)
        row(db, *cells)
    needed = [np.interp(2, -np.log10(column + 1e-6), levels) for column in np.array(rates).T]
    row("for 1e-2", *needed)


if __name__ == "__main__":
    options = arguments(__doc__)
    for case in viterbi, demodulator, whole, loss:
        if options.only in case.__name__:
            case(options.device)
