"""The plain case: a matrix of 2-bit labels through a table of four points."""

from pathlib import Path

import numpy as np

from texels.modem import Constellation, plot_symbols
from texels.runtime import CPU, timed

TABLE = np.sqrt(2) * np.array([-1 - 1j, 1 - 1j, -1 + 1j, 1 + 1j])
WORD = 0xF01919C6
LABELS = 2, 1, 0, 3, 1, 2, 1, 0, 1, 2, 1, 0, 0, 0, 3, 3
SIDES = 8, 4096


def run(folder: Path, device: str) -> str:
    """Map the matrices on the CPU and on `device`, check the symbols, and return the times."""
    qpsk, lines = Constellation(TABLE), []
    for side in SIDES:
        words, labels = np.zeros(side * side // 16, np.uint32), np.zeros(side * side, np.uint8)
        words[0], labels[:16] = WORD, LABELS
        wanted, timings = TABLE.astype(np.complex64)[labels], []
        for where in dict.fromkeys([CPU, device]):
            qpsk.modulate(words, "lsb", device=where)
            with timed() as times:
                symbols = qpsk.modulate(words, "lsb", device=where)
            if not np.array_equal(symbols, wanted):
                raise ArithmeticError(f"the symbols on {where} are not the table's")
            copies = f" + upload {1e3 * times.upload:.3f} + download {1e3 * times.download:.3f}"
            timings.append(f"{where} {1e3 * times.compute:.3f}{'' if where == CPU else copies} ms")
        lines.append(f"{side}×{side}: {'; '.join(timings)}")
    rng = np.random.default_rng(0)
    noise = 0.35 * rng.standard_normal(8000).view(complex)
    noisy = qpsk.map(rng.integers(0, 4, len(noise))) + noise
    plot_symbols(qpsk, noisy, "The table, and 4,000 of its symbols in noise", folder / "qpsk.png")
    return "\n    ".join([f"{WORD:#x} is labels {' '.join(map(str, LABELS))}, then zeros", *lines])
