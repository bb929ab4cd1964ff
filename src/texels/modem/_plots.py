"""Pictures of constellations and error rates."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from texels.io import PathLike, escape_mathtext, new_figure
from texels.modem.constellations._constellation import Constellation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_LABELLED = 64


def plot_symbols(
    constellation: Constellation, symbols: np.ndarray, title: str, path: PathLike
) -> None:
    """Draw the symbols under the constellation's points, which are labelled if they are few."""
    with new_figure(path, (5.5, 5.5)) as figure:
        axes = figure.add_subplot(title=escape_mathtext(title), xlabel="I", ylabel="Q")
        axes.set_aspect("equal", adjustable="datalim")
        axes.plot(symbols.real, symbols.imag, ".", markersize=2, alpha=0.4)
        axes.plot(constellation.points.real, constellation.points.imag, "r+")
        axes.margins(0.1)
        for label, point in enumerate(
            constellation.points if len(constellation) <= MAX_LABELLED else ()
        ):
            text, position = f"{label:0{constellation.bits_per_symbol}b}", (point.real, point.imag)
            axes.annotate(text, position, (0, 6), textcoords="offset points", ha="center", size=7)


def plot_rates(columns: Mapping[str, np.ndarray], title: str, path: PathLike | None) -> "Figure":
    """Draw error rates against Eb/N0. With no errors, a triangle marks the interval's top."""
    order = np.argsort(columns["ebn0_db"])
    x, floor = columns["ebn0_db"][order], columns["ber_high"].min() / 100
    with new_figure(path) as figure:
        axes = figure.add_subplot(
            title=escape_mathtext(title), xlabel="Eb/N0 (dB)", ylabel="error rate"
        )
        for name, colour in ("ber", "C0"), ("fer" if "fer" in columns else "ser", "C1"):
            rate, low, high = (columns[name + part][order] for part in ("", "_low", "_high"))
            theory = columns.get(f"{name}_theory", np.full(len(x), np.nan))[order]
            seen, bars = rate > 0, np.stack([rate - low, high - rate])
            style = {"color": colour, "label": name.upper(), "markersize": 4, "capsize": 3}
            axes.errorbar(x[seen], rate[seen], bars[:, seen], fmt="o", **style)  # type: ignore[arg-type]
            axes.plot(x[~seen], high[~seen], "v", color=colour, fillstyle="none")
            if np.isfinite(theory).any():
                axes.plot(x, theory, color=colour, linewidth=1, label=f"{name.upper()}, theory")
        axes.set(yscale="log", ylim=(floor, 1))
        axes.grid(alpha=0.3)
        axes.legend()
    return figure
