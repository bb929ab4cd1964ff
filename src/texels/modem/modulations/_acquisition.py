"""Choosing among the bands that the frequency search finds."""

from collections.abc import Callable

import numpy as np

from texels.modem.modulations._protocol import Synchronised
from texels.modem.synchronisation._search import NOISE_PEAKS, Spectra
from texels.modem.synchronisation._segments import Segments
from texels.runtime import move, to_host

MOST_BANDS = 3  # that are tried in a segment


def acquired(
    synchronise: Callable[[Segments, Spectra], Synchronised], segments: Segments, spectra: Spectra
) -> Synchronised:
    """Synchronise to the band that the search prefers, or to the next if that has no symbols.

    A receiver's noise near zero frequency, or the edge of an audio filter, can look like a signal.
    """
    result = latest = synchronise(segments, spectra)
    evidence, is_open = to_host(result.evidence), np.ones(segments.count, bool)
    for _ in range(MOST_BANDS - 1):
        is_open &= (evidence[:, 0] > NOISE_PEAKS[1]) & (evidence[:, 1:].min(axis=1) < 1)
        if not is_open.any():
            break
        centre = to_host(latest.frequency.mean(axis=1))
        spectra = spectra._replace(rejected=(*spectra.rejected, centre))
        latest = synchronise(segments, spectra)
        evidence = to_host(latest.evidence)
        if len(rows := np.flatnonzero(is_open & (evidence[:, 1:].min(axis=1) > 1))):
            chosen = move(rows, segments.device)
            for column, replacement in zip(result, latest, strict=True):
                column[chosen] = replacement[chosen]
    return result
