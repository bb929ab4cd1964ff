"""Naming devices, and saying which there are."""

import os
import platform
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from texels.compiler import processor_name
from texels.runtime import _cuda
from texels.runtime._pool import thread_count

CPU = "cpu"


@dataclass(frozen=True)
class Device:
    """A place to run. `name` is for `device=`; `detail` says what it is, or why it is absent."""

    name: str
    available: bool
    detail: str


def devices() -> list[Device]:
    """List the CPU and every GPU. With no usable GPU, the last entry says why.

    >>> import texels as tx
    >>> tx.devices()[0].name
    'cpu'
    """
    processor = f"{platform.machine()} {processor_name()}, {thread_count()} threads"
    found = [Device(CPU, True, processor)]
    count, reason = _cuda.survey()
    for k in range(count):
        gpu = _cuda.properties(k)
        detail = f"{gpu['name'].decode()}, {gpu['totalGlobalMem'] / 2**30:.0f} GiB"
        found.append(Device(f"cuda:{k}", True, detail))
    return found if count else [*found, Device("cuda", False, reason)]


def resolve(device: object) -> str:
    """Give the device's full name, such as "cuda:0". An absent GPU is an error."""
    name = str(device)
    if name == CPU:
        return CPU
    if name != "cuda" and not re.fullmatch(r"cuda:\d+", name):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    count, reason = _cuda.survey()
    if not count:
        raise RuntimeError(f"device '{name}' is not available: {reason}")
    number = _cuda.cupy().cuda.runtime.getDevice() if name == "cuda" else ordinal(name)
    if number >= count:
        raise RuntimeError(f"device '{name}' is not available: the last GPU is 'cuda:{count - 1}'")
    return f"cuda:{number}"


@cache
def ordinal(device: str) -> int:
    return int(device.removeprefix("cuda:"))


def _host_memory() -> float:
    if not hasattr(os, "sysconf"):
        return float("inf")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    container = Path("/sys/fs/cgroup/memory.max")
    limit = container.read_text().strip() if container.is_file() else ""
    return min(memory, int(limit)) if limit.isdigit() else memory


def check_fits(size: float, device: str, what: str) -> None:
    """Refuse, before allocating it, `size` bytes that the device cannot hold."""
    if device == CPU:
        available = _host_memory()
    else:
        with _cuda.cupy().cuda.Device(ordinal(device)):
            available = _cuda.free_memory()
    if size > available:
        raise MemoryError(
            f"{what} needs {size / 2**30:,.1f} GiB, but '{device}' has {available / 2**30:,.1f} GiB"
        )
