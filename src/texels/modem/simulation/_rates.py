"""`ErrorRates`, the result of a simulation, and its confidence intervals."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from texels.io import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class ErrorRates:
    """Counts and rates of bit and symbol errors, with an entry for each value of `ebn0_db`.

    An interval has a last axis of two: its low end, then its high end. Theory is NaN for a
    constellation that has no formula. Printing gives a table.

    With a code, the bits are the decoded ones, the symbols are still the channel's, and `frames`,
    `frame_errors`, `fer` and `fer_interval` are given too.

    >>> import texels as tx
    >>> rates = tx.modem.simulate_ber(tx.modem.psk(2), [0, 4], errors=10_000)
    >>> rates.ber.round(2).tolist(), rates.ber_interval.shape
    ([0.08, 0.01], (2, 2))
    """

    name: str
    channel: str
    confidence: float
    ebn0_db: np.ndarray
    bits: np.ndarray
    bit_errors: np.ndarray
    ber: np.ndarray
    ber_interval: np.ndarray
    ber_theory: np.ndarray
    symbols: np.ndarray
    symbol_errors: np.ndarray
    ser: np.ndarray
    ser_interval: np.ndarray
    ser_theory: np.ndarray
    frames: np.ndarray | None = None
    frame_errors: np.ndarray | None = None
    fer: np.ndarray | None = None
    fer_interval: np.ndarray | None = None

    def columns(self) -> dict[str, np.ndarray]:
        """Return the results as flat columns by name, for a CSV file or a data frame.

        >>> import texels as tx
        >>> list(tx.modem.simulate_ber(tx.modem.psk(2), 0).columns())[:4]
        ['ebn0_db', 'bits', 'bit_errors', 'ber']
        """
        found = {"ebn0_db": self.ebn0_db}
        units = {"bit": "ber", "symbol": "ser"} | ({} if self.fer is None else {"frame": "fer"})
        for unit, rate in units.items():
            interval = getattr(self, f"{rate}_interval")
            found |= {name: getattr(self, name) for name in (f"{unit}s", f"{unit}_errors", rate)}
            found |= {f"{rate}_low": interval[..., 0], f"{rate}_high": interval[..., 1]}
            if unit != "frame":
                found[f"{rate}_theory"] = getattr(self, f"{rate}_theory")
        return {name: np.ravel(column) for name, column in found.items()}

    def __str__(self) -> str:
        def rate(value: float, low: float, high: float, theory: float) -> str:
            known = "-" if np.isnan(theory) else f"{theory:.2e}"
            return f"{value:.2e} ({low:.2e}, {high:.2e}) {known:>9}"

        if self.fer is not None:
            return self._coded_table()
        heads = [f"{name:<8} {f'{100 * self.confidence:g}% interval':<23} theory" for name in RATES]
        lines = [f"Eb/N0 dB     bits   errors {' '.join(heads)}"]
        for db, bits, errors, *rest in zip(*self.columns().values(), strict=True):
            lines.append(f"{db:8g} {bits:8.1e} {errors:8} {rate(*rest[:4])} {rate(*rest[6:])}")
        return "\n".join(lines)

    def _coded_table(self) -> str:
        columns, title = self.columns(), f"{100 * self.confidence:g}% interval"
        lines = [
            f"Eb/N0 dB     bits   errors {'BER':<8} {title:<20}   frames   errors {'FER':<8} {title}"
        ]
        for k, db in enumerate(columns["ebn0_db"]):
            cells = [f"{db:8g}"]
            for unit, name in ("bit", "ber"), ("frame", "fer"):
                rate, low, high = (columns[name + end][k] for end in ("", "_low", "_high"))
                cells.append(f"{columns[f'{unit}s'][k]:8.1e} {columns[f'{unit}_errors'][k]:8}")
                cells.append(f"{rate:.2e} ({low:.2e}, {high:.2e})")
            lines.append(" ".join(cells))
        return "\n".join(lines)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Plot both rates with their intervals and theory, and save to `path` if given.

        >>> import texels as tx
        >>> tx.modem.simulate_ber(tx.modem.psk(2), [0, 4]).plot().axes[0].get_xlabel()
        'Eb/N0 (dB)'
        """
        from texels.modem._plots import plot_rates

        return plot_rates(self.columns(), f"{self.name}, {self.channel}", path)


RATES = "BER", "SER"


def interval(errors: np.ndarray, trials: np.ndarray, confidence: float) -> np.ndarray:
    """Return the Clopper-Pearson interval for a proportion. The counts may be fractions."""
    from scipy.special import betaincinv

    tail, successes = (1 - confidence) / 2, trials - errors
    low = np.where(errors > 0, betaincinv(errors, successes + 1, tail), 0)
    high = np.where(successes > 0, betaincinv(errors + 1, successes, 1 - tail), 1)
    return np.stack([low, high], axis=-1)


def variance_inflation(
    errors: np.ndarray, squares: np.ndarray, symbols: np.ndarray, bits: int
) -> np.ndarray:
    """Return the variance of the bit error count over what it would be for independent bits.

    Bit errors within a symbol are correlated. With no errors to estimate from, the result is the
    worst case, in which all the bits of a symbol are wrong together.
    """
    mean = errors / symbols
    observed, independent = squares / symbols - mean**2, mean * (1 - mean / bits)
    ratio = np.divide(
        observed, independent, out=np.full(mean.shape, float(bits)), where=independent > 0
    )
    return np.asarray(np.maximum(ratio, 1))
