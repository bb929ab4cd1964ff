"""Timing and tables for every benchmark."""

import argparse
import statistics
import time
import tracemalloc
from pathlib import Path

import texels as tx

# Hand-written kernels that show the limit. They lie outside the project, and are left out if absent.
SKETCHES = Path(__file__).parents[2] / "shared" / "sketches"


def arguments(description):
    """Parse `--device`, and keep to one thread."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", help="run the cases whose names hold this text")
    options = parser.parse_args()
    tx.set_threads(1)
    print(*(f"{d.name}: {d.detail}" for d in tx.devices() if d.available), sep="; ")
    return options


def race(calls, rounds=7, patience=3.0):
    """The least seconds of each call. They take turns, so that noise falls on all alike.

    A call drops out when it has used `patience` seconds. Warm them up first.
    """
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            if sum(times[name]) < patience:
                start = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - start)
    return {name: min(runs) for name, runs in times.items()}


def gpu_seconds(call, batch=10, batches=7):
    """The median over batches of one call's seconds, waiting for the GPU after each batch."""
    import cupy

    times = []
    for _ in range(batches + 1):
        start = time.perf_counter()
        for _ in range(batch):
            call()
        cupy.cuda.Device().synchronize()
        times.append((time.perf_counter() - start) / batch)
    return statistics.median(times[1:])


def gpu_race(calls, batch=10, rounds=3):
    """The least of some rounds of `gpu_seconds`. The calls take turns."""
    times = [
        {name: gpu_seconds(call, batch, 3) for name, call in calls.items()} for _ in range(rounds)
    ]
    return {name: min(each[name] for each in times) for name in calls}


def peak_bytes(call):
    """The most host memory that Python and NumPy held at once during the call."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def heading(*names):
    print("\n| " + " | ".join(names) + " |\n|" + " --- |" * len(names), flush=True)


def row(*cells):
    print(
        "| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )
