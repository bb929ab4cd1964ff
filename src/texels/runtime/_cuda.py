"""GPU memory, streams, launches and texture objects, through CuPy."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from texels.runtime._pool import run_chunks
from texels.runtime._timing import phase

INSTALL = "install texels with its cuda12 or cuda13 extra, to match the driver (see nvidia-smi)"
# Pageable memory uploads at 5.6 GB/s and pinned at 42, on an H100's host.
PINNED_BYTES = 32 << 20
WORTH_PINNING = 4 << 20
# On 16 threads, a million orbits upload a fifth faster than in pieces of 1 MB.
COPY_GRAIN = 2 << 20

_opened_by: int | None = None


@cache
def _survey() -> tuple[int, str]:
    """Count the GPUs, and say why there are none."""
    try:
        import cupy
    except ImportError as error:
        reason = "CuPy is not installed" if error.name == "cupy" else f"CuPy fails to load: {error}"
        return 0, f"{reason}; {INSTALL}"
    try:
        import cuda.bindings  # noqa: F401

        count = cupy.cuda.runtime.getDeviceCount()
    except ImportError:
        return 0, f"NVIDIA's cuda-bindings is not installed; {INSTALL}"
    except RuntimeError as error:
        return 0, f"CUDA finds no GPU ({error}); install NVIDIA's driver, and check nvidia-smi"
    global _opened_by
    _opened_by = os.getpid()
    return count, "" if count else "CUDA finds no GPU"


def survey() -> tuple[int, str]:
    if _opened_by not in (None, os.getpid()):
        return 0, "CUDA does not survive a fork; start workers with the 'spawn' method"
    return _survey()


@cache
def cupy() -> Any:
    import cupy

    return cupy


@cache
def properties(ordinal: int) -> dict[str, Any]:
    return dict(cupy().cuda.runtime.getDeviceProperties(ordinal))


def capability(ordinal: int) -> tuple[int, int]:
    return properties(ordinal)["major"], properties(ordinal)["minor"]


def free_memory() -> int:
    return int(cupy().cuda.runtime.memGetInfo()[0] + cupy().get_default_memory_pool().free_bytes())


def wait() -> None:
    """Wait for the current stream, in a way that Ctrl-C can break."""
    stream, start = cupy().cuda.get_current_stream(), time.perf_counter()
    while not stream.done:
        if time.perf_counter() - start > 0.05:
            time.sleep(5e-4)


def upload(array: np.ndarray) -> Any:
    """Copy a C-ordered array to the current device."""
    cp = cupy()
    with phase("upload", wait):
        if array.nbytes < WORTH_PINNING:
            return cp.asarray(array)
        result = cp.empty(array.shape, array.dtype)
        source, stream = array.reshape(-1).view(np.uint8), cp.cuda.get_current_stream()
        size = min(PINNED_BYTES, source.size)
        stages = _pinned(size), _pinned(size)
        sent = [cp.cuda.Event(disable_timing=True) for _ in stages]
        try:
            for turn, start in enumerate(range(0, source.size, size)):
                stage, piece = stages[turn % 2], source[start : start + size]
                sent[turn % 2].synchronize()
                _copy_on_threads(stage, piece)
                (result.data + start).copy_from_host_async(stage.ctypes.data, piece.size, stream)
                sent[turn % 2].record(stream)
        finally:
            stream.synchronize()
        return result


def _pinned(size: int) -> np.ndarray:
    return np.frombuffer(cupy().cuda.alloc_pinned_memory(size), np.uint8, size)


def _copy_on_threads(target: np.ndarray, source: np.ndarray) -> None:
    run_chunks(lambda a, b: np.copyto(target[a:b], source[a:b]), source.size, COPY_GRAIN)


def download(array: Any) -> np.ndarray:
    with array.device, phase("download", wait):
        wait()
        if array.nbytes < WORTH_PINNING or not array.flags.c_contiguous:
            return array.get()  # type: ignore[no-any-return]
        result = np.empty(array.shape, array.dtype)
        target, size = result.reshape(-1).view(np.uint8), min(PINNED_BYTES, array.nbytes)
        stage, stream = _pinned(size), cupy().cuda.get_current_stream()
        for start in range(0, target.size, size):
            piece = target[start : start + size]
            (array.data + start).copy_to_host_async(stage.ctypes.data, piece.size, stream)
            stream.synchronize()
            _copy_on_threads(piece, stage[: piece.size])
        return result


def wrap_device_memory(
    owner: object,
    address: int,
    ordinal: int,
    shape: tuple[int, ...],
    dtype: np.dtype,
    strides: tuple[int, ...],
) -> Any:
    """Make a CuPy array over another library's memory, which keeps `owner` alive."""
    cp = cupy()
    size = dtype.itemsize + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    if 0 in shape:
        return cp.empty(shape, dtype)
    memory = cp.cuda.MemoryPointer(cp.cuda.UnownedMemory(address, size, owner, ordinal), 0)
    return cp.ndarray(shape, dtype, memory, strides)


def load_function(cubin: bytes) -> Any:
    module = cupy().cuda.Module()
    module.load(cubin)
    return module.get_function("kernel")


def texture_object(values: Any, modes: Sequence[str], fill: Iterable[float]) -> Any:
    """Make a linearly filtered CUDA texture of float32 `values`: a grid of 1, 2 or 4 channels."""
    texture, runtime = cupy().cuda.texture, cupy().cuda.runtime
    *shape, channels = values.shape
    bits = [32 * (k < channels) for k in range(4)]
    layout = texture.ChannelFormatDescriptor(*bits, runtime.cudaChannelFormatKindFloat)
    array = texture.CUDAarray(layout, *reversed(shape))
    stream = cupy().cuda.get_current_stream()
    array.copy_from(values.reshape(*shape[:-1], -1), stream)
    stream.synchronize()
    resource = texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=array)
    description = texture.TextureDescriptor(
        [getattr(runtime, f"cudaAddressMode{mode.title()}") for mode in reversed(modes)],
        runtime.cudaFilterModeLinear,
        runtime.cudaReadModeElementType,
        borderColors=[float(part) for part in fill],
        normalizedCoords=int("wrap" in modes or "mirror" in modes),
    )
    return texture.TextureObject(resource, description)


class _Handle:
    def __init__(self, handle: int) -> None:
        self.handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


@contextmanager
def on_stream(handle: int, ordinal: int) -> Iterator[None]:
    """Make another library's stream, and its GPU, the current ones."""
    cuda = cupy().cuda
    with cuda.Device(ordinal), cuda.Stream.from_external(_Handle(handle)):
        yield


def capture(queue: Callable[[], None]) -> Any:
    """Make a CUDA graph of the work that a function queues on the current stream."""
    with cupy().cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            queue()
        finally:
            graph = stream.end_capture()
    return graph
