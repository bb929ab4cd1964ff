"""`Reception`, the result of `receive`, and its picture."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from texels.io import PathLike, new_figure
from texels.modem.receiver._signal import Signal
from texels.runtime import AnyArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WEAKEST_DB = -4  # Under this Es/N0 the plot leaves out the frequency, which is then that of noise.


@dataclass(frozen=True, eq=False, repr=False)
class Reception:
    """What `receive` found. Printing it gives a summary.

    Attributes:
        symbols: The synchronised symbols as complex64, scaled to a signal energy of 1. Their phase
            is known only up to the constellation's symmetry.
        llr: Their soft bits in one row, as float32, scaled by the Es/N0 at their time.
        frames: The good frames as uint8, one in each row.
        time: The seconds from the start for `esn0_db` and `frequency`, every 512 symbols.
        esn0_db: Es/N0. For FSK it is that of the discriminator's output, which is lower.
        frequency: The carrier's frequency in the recording, in Hz.
        frame_time: The seconds from the start to each good frame.
        corrected: The bytes that the Reed-Solomon code corrected in each good frame.
        lost: The frames that could not be corrected, or are missing from an unbroken run.
        problem: If nothing decoded, the stage that failed and what was seen. Otherwise `None`.

    >>> import texels as tx
    >>> link = tx.coding.Link(50, reed_solomon=tx.coding.ReedSolomon())
    >>> samples = tx.modem.transmit(bytes(range(200)), "bpsk", 1200, link=link)
    >>> r = tx.modem.receive(samples, "bpsk", 1200, 4800, link=link)
    >>> r.frames.shape, r.lost, r.frame_time.round(1).tolist()
    ((4, 50), 0, [0.0, 0.6, 1.2, 1.7])
    """

    symbols: AnyArray
    llr: AnyArray
    frames: AnyArray
    time: np.ndarray
    esn0_db: np.ndarray
    frequency: np.ndarray
    frame_time: np.ndarray
    corrected: np.ndarray
    lost: int
    problem: str | None
    _signal: Signal
    _spectrum: np.ndarray | None
    _plotted: np.ndarray

    def __repr__(self) -> str:
        return f"<Reception of {self._signal.name}: {len(self.frame_time):,} frames>"

    def __str__(self) -> str:
        if self.problem:
            return f"nothing decoded: {self.problem}"
        lines, during = [], self.esn0_db >= min(WEAKEST_DB, self.esn0_db.max())
        if good := len(self.frame_time):
            lines.append(
                f"{good:,} frame{'s' * (good != 1)} found, {np.count_nonzero(self.corrected):,} "
                f"corrected ({self.corrected.sum():,} bytes), {self.lost:,} lost"
            )
            # Two entries on, a frame's neighbourhood is clear of the start of its burst.
            during = np.minimum(np.searchsorted(self.time, self.frame_time) + 1, len(self.time) - 1)
        line = f"Es/N0 {np.median(self.esn0_db[during]):.1f} dB"
        if self._spectrum is not None and not self._signal.modulation.is_baseband:
            first, last = (round(hz) for hz in self.frequency[during][[0, -1]].tolist())
            line += f"; carrier from {first:,} to {last:,} Hz"
        return "\n".join([*lines, line])

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the spectrum, the constellation, and Es/N0 and frequency with the frames marked.

        >>> import texels as tx
        >>> samples = tx.modem.transmit(bytes(range(256)), "qpsk", 1200)
        >>> len(tx.modem.receive(samples, "qpsk", 1200, 4800).plot().axes)
        4
        """
        with new_figure(path, (9.0, 6.0)) as figure:
            (spectrum, plane), (quality, drift) = figure.subplots(2, 2)
            figure.suptitle(str(self).partition("\n")[0].partition(":")[0])
            spectrum.set(title="Spectrum", xlabel="frequency (kHz)", ylabel="power (dB)")
            if self._spectrum is not None:
                hertz = np.fft.fftfreq(len(self._spectrum), 1 / self._signal.sample_rate)
                order = np.argsort(hertz)[len(hertz) // 2 * self._signal.is_real :]
                relative = (self._spectrum + 1e-300) / (self._spectrum.max() + 1e-300)
                spectrum.plot(
                    hertz[order] / 1e3, 10 * np.log10(relative[order] + 1e-12), linewidth=1
                )
            points = self._plotted
            if self._signal.modulation.symmetry == 1:
                plane.hist(points.real, 80, (-2.5, 2.5))
                plane.set(title="Symbols", xlabel="level", ylabel="count")
            else:
                plane.plot(points.real, points.imag, ".", markersize=1.5, alpha=0.4)
                plane.set(title="Constellation", xlabel="I", ylabel="Q", aspect="equal")
                plane.set(xlim=(-2.2, 2.2), ylim=(-2.2, 2.2))
            is_known = self._spectrum is not None and not self._signal.modulation.is_baseband
            shown = np.where((self.esn0_db > WEAKEST_DB) & is_known, self.frequency, np.nan)
            if not is_known:
                drift.text(
                    0.5, 0.5, "the input has no carrier", ha="center", transform=drift.transAxes
                )
            for axes, track, label in (
                (quality, self.esn0_db, "Es/N0 (dB)"),
                (drift, shown, "carrier (Hz)"),
            ):
                axes.plot(self.time, track, linewidth=1)
                marks = np.interp(self.frame_time, self.time, track)
                axes.plot(
                    self.frame_time, marks, "o", markersize=3, color="C2", label="good frames"
                )
                axes.set(xlabel="time (s)", ylabel=label, xlim=(0, self.time[0] + self.time[-1]))
                axes.ticklabel_format(useOffset=False)
                axes.grid(alpha=0.3)
            quality.legend(loc="lower center")
        return figure
