"""`texels bench`."""

import time

import texels
from texels.cli._common import DeviceOption

ROUNDS = 5


def bench(device: DeviceOption = "cpu") -> None:
    """Print this machine's rates beside its copy bandwidth: the best of five runs of each.

    GB/s counts the bytes read and the bytes written.
    """
    from texels.cli._workloads import WORKLOADS
    from texels.runtime import Call, wait

    with Call(device=device) as call:
        print(*(f"{d.name}: {d.detail}" for d in texels.devices() if d.name == call.device))
        copy_rate = None
        for make in WORKLOADS:
            work, times = make(call.device), []
            for _ in range(1 + ROUNDS):
                start = time.perf_counter()
                work.call()
                wait(call.device)
                times.append(time.perf_counter() - start)
            line = f"{work.name:30}{work.items / min(times) / 1e6:>12,.1f} M {work.unit + '/s':10}"
            if work.moved:
                rate = work.moved / min(times)
                copy_rate = copy_rate or rate
                line += f"{rate / 1e9:>9,.1f} GB/s, {rate / copy_rate:4.0%} of copy"
            print(line, flush=True)
