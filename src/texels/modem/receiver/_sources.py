"""The receiver's inputs: samples or soft symbols, in a file or in an array."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from texels.io import FormatError, is_npy, read_npy, uncompressed_name
from texels.modem.recordings._numpy import mapped_npy
from texels.modem.recordings._raw import FORMATS, usual_name
from texels.modem.recordings._recording import Recording
from texels.modem.recordings._samples import LocalFile
from texels.runtime import Call, Native, first_true, move, one_of

SOFT_FORMATS = {"soft-i8": "i1", "soft-u8": "u1", "soft-f32": "<f4"}
SOFT_SUFFIXES = ".s", ".soft"  # of int8, as the Meteor decoders and SatDump write
# A stereo file is judged by this many stretches. Its channels are multiples of one another to this
# share of their amplitude, of which Vorbis leaves up to 0.17.
PROBES, PROBE_SAMPLES, FAINT = 64, 1024, 0.25


class Source(NamedTuple):
    """`read(start, stop)` returns complex64 samples, or float32 soft bits, on the device."""

    name: str
    length: int
    read: Callable[[int, int], Native]
    is_real: bool
    is_soft: bool = False
    sample_rate: float | None = None
    is_on_gpu: bool = False

    def refuse_not_finite(self, start: int, stop: int, xp: Any) -> None:
        """Raise an error that names the first value in this range that cannot be used."""
        values = self.read(start := max(start, 0), min(stop, self.length))
        (at,) = first_true(~xp.isfinite(values)) or (int(abs(values).argmax()),)
        problem = "is too large" if xp.isfinite(values[at]) else "is not finite"
        raise ValueError(f"{self.name}, sample {start + at:,}: {values[at]} {problem}")


def is_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike | Recording)


def soft_format(path: Path, format: str | None) -> str | None:
    """Return the format of a file of soft symbols, as given or by its suffix, or `None` for samples."""
    if format is None and uncompressed_name(path).suffix.lower() in SOFT_SUFFIXES:
        return "soft-i8"
    return format if format in SOFT_FORMATS else None


def open_source(
    call: Call, source: Any, format: str | None, key: str | None, bpsk_rate: float | None
) -> Source:
    """Open any input. `bpsk_rate` is the symbol rate if the signal is BPSK."""
    if format is not None:
        format = one_of("format", usual_name(format), [*FORMATS, *SOFT_FORMATS])
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        format = soft_format(path, format) or format
        if format in SOFT_FORMATS and key is None and is_npy(path):
            return _array(read_npy(path), True, call.device)._replace(name=str(path))
        if format in SOFT_FORMATS and key is None:
            return _soft_file(path, np.dtype(SOFT_FORMATS[format]), call.device)
        if format is None and key is None and is_npy(path):
            return _npy_file(LocalFile(path), call.device, bpsk_rate)
        source, format, key = Recording(path, format=format, key=key), None, None
    if key is not None or format in FORMATS or (format and isinstance(source, Recording)):
        raise ValueError("format and key say how to read a file, so give its path")
    if isinstance(source, Recording):
        return _recorded(source, call.device, bpsk_rate)
    return _array(call.view(source, "the samples"), format is not None, call.device)


def _npy_file(file: LocalFile, device: str, bpsk_rate: float | None) -> Source:
    """Read real samples, or rows of I and Q, as the same array is read. `Recording` would flatten it."""
    array = mapped_npy(file)
    if array.dtype.kind in "iuf" and array.size > 0 and array.shape[1:] in ((), (2,)):
        return _array(array, False, device)._replace(name=str(file.name))
    return _recorded(Recording._of(file), device, bpsk_rate)


def _recorded(recording: Recording, device: str, bpsk_rate: float | None) -> Source:
    is_real = recording._samples.is_real
    audio = None if is_real else _audio_channel(recording, bpsk_rate)

    def read(start: int, stop: int) -> Native:
        samples = recording.read(start, stop - start)
        return move(samples if audio is None else audio(samples), device, np.complex64)

    name, rate = str(recording.path), recording.sample_rate
    return Source(name, len(recording), read, is_real or audio is not None, sample_rate=rate)


def _audio_channel(
    recording: Recording, bpsk_rate: float | None
) -> Callable[[np.ndarray], np.ndarray] | None:
    """Return what picks the audio from a stereo file whose other channel is a multiple of it.

    I and Q of BPSK at zero frequency are multiples too, but audio has its power around a carrier.
    """
    if not recording._samples.may_be_audio:
        return None
    starts = np.linspace(0, len(recording), PROBES, endpoint=False, dtype=np.int64).tolist()
    probe = np.concatenate([recording.read(start, PROBE_SAMPLES) for start in starts])
    with np.errstate(all="ignore"):
        (left, shared), (_, right) = np.cov(probe.real, probe.imag, bias=True)
        # The determinant over the square of the trace is about the ratio of the eigenvalues.
        if not left * right - shared**2 < (FAINT * (left + right)) ** 2:
            return None
        if bpsk_rate and recording.sample_rate:
            power = abs(np.fft.fft(probe - probe.mean())) ** 2
            frequency = np.fft.fftfreq(len(probe), 1 / recording.sample_rate)
            if power[abs(frequency) < 0.3 * bpsk_rate].sum() > 0.4 * power.sum():
                return None
    return np.real if left >= right else np.imag


def _soft_numbers(values: Native, device: str) -> Native:
    """Return soft symbols as float32. Unsigned bytes are offset by half their range."""
    numbers = move(values, device, np.float32)
    return numbers - np.float32(127.5) if values.dtype == np.uint8 else numbers


def _array(array: Native, is_soft: bool, device: str) -> Source:
    is_real = array.dtype.kind != "c"
    is_pairs = is_real and array.ndim == 2 and array.shape[1] == 2
    if not array.size or not (array.ndim == 1 or is_pairs):
        raise ValueError(
            f"the samples must be one row, or rows of I and Q, not of shape {array.shape}"
        )
    if is_soft and not is_real:
        raise TypeError("soft symbols must be real: give rows of I and Q")
    if is_soft:
        array = array.reshape(-1)

    def read(start: int, stop: int) -> Native:
        if is_soft:
            return _soft_numbers(array[start:stop], device)
        if is_pairs:
            return move(array[start:stop], device, np.float32).reshape(-1).view(np.complex64)
        return move(array[start:stop], device, np.complex64)

    return Source(
        "the samples",
        len(array),
        read,
        is_real and not is_pairs,
        is_soft,
        None,
        not isinstance(array, np.ndarray),
    )


def _soft_file(path: Path, dtype: np.dtype, device: str) -> Source:
    file = LocalFile(path)
    length, spare = divmod(file.path.stat().st_size, dtype.itemsize)
    if spare or not length:
        raise FormatError(
            f"{path}: the file {'ends part way through a number' if spare else 'is empty'}"
        )

    def read(start: int, stop: int) -> Native:
        values = np.fromfile(file.path, dtype, stop - start, offset=start * dtype.itemsize)
        return _soft_numbers(values, device)

    return Source(str(path), length, read, True, True)
