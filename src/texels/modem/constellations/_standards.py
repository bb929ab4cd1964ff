"""Gray constellations and those of the standards, all with mean energy 1."""

import operator
import re
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from texels.modem.constellations._constellation import MAX_POINTS, Constellation
from texels.modem.constellations._separable import bits_of
from texels.runtime import one_of

# ETSI EN 302 307-1: each outer ring's radius over the innermost's, by code rate.
APSK16_RATIOS = {"2_3": 3.15, "3_4": 2.85, "4_5": 2.75, "5_6": 2.7, "8_9": 2.6, "9_10": 2.57}
APSK32_RATIOS = {
    "3_4": (2.84, 5.27),
    "4_5": (2.72, 4.87),
    "5_6": (2.64, 4.64),
    "8_9": (2.54, 4.33),
    "9_10": (2.53, 4.3),
}
# A ring is its first angle in degrees, and its labels anticlockwise from there.
Ring = tuple[float, Sequence[int]]
PSK8_RINGS = [(0, (1, 0, 4, 6, 2, 3, 7, 5))]
APSK16_RINGS = [(45, (12, 14, 15, 13)), (15, (4, 0, 8, 10, 2, 6, 7, 3, 11, 9, 1, 5))]
APSK32_RINGS = [
    (45, (17, 21, 23, 19)),
    (15, (16, 0, 1, 5, 4, 20, 22, 6, 7, 3, 2, 18)),
    (0, (24, 8, 25, 9, 13, 29, 12, 28, 30, 14, 31, 15, 11, 27, 10, 26)),
]


def _bits_per_symbol(order: int) -> int:
    order = operator.index(order)
    if not 2 <= order <= MAX_POINTS or order & (order - 1):
        raise ValueError(f"the order must be a power of two from 2 to {MAX_POINTS:,}, not {order}")
    return order.bit_length() - 1


def _gray_ranks(width: int) -> np.ndarray:
    """Return each label's position in the reflected Gray code, whose word k is k ^ (k >> 1)."""
    ranks = np.arange(1 << width)
    return np.argsort(ranks ^ ranks >> 1)


def _gray_levels(width: int) -> np.ndarray:
    return np.asarray(2 * _gray_ranks(width) - ((1 << width) - 1))


def psk(order: int, *, phase: float = 0.0) -> Constellation:
    """Return Gray-coded PSK, which runs anticlockwise from label 0 at `phase` radians.

    >>> import texels as tx
    >>> tx.modem.psk(4).decide([1, 1j, -1, -1j])
    array([0, 1, 3, 2], dtype=uint8)
    """
    points = np.exp(1j * (phase + 2 * np.pi * _gray_ranks(_bits_per_symbol(order)) / order))
    components = points.view(float)
    components[np.abs(components) < 1e-15] = 0  # what is left of cos(π/2)
    return Constellation(points, name=f"{order}psk")


def pam(order: int) -> Constellation:
    """Return Gray-coded PAM on the real axis, which rises from label 0.

    >>> import texels as tx
    >>> tx.modem.pam(4).points.real * 5**0.5
    array([-3., -1.,  3.,  1.])
    """
    return Constellation(_gray_levels(_bits_per_symbol(order)), normalise=True, name=f"{order}pam")


def qam(order: int) -> Constellation:
    """Return square Gray-coded QAM. A label's first half chooses I and its second Q, as in `pam`.

    >>> import texels as tx
    >>> tx.modem.qam(4).points * 2**0.5
    array([-1.-1.j, -1.+1.j,  1.-1.j,  1.+1.j])
    """
    return Constellation(_square(order), normalise=True, name=f"{order}qam")


def _square(order: int) -> np.ndarray:
    if _bits_per_symbol(order) % 2:
        raise ValueError(
            f"{order} points do not make a square: the order must be 4, 16, 64 and so on. "
            "Give a cross or a rectangle as a table of points."
        )
    levels = _gray_levels(_bits_per_symbol(order) // 2)
    return np.asarray(levels[:, None] + 1j * levels).ravel()


def _nr(order: int) -> np.ndarray:
    """Return the points of 3GPP TS 38.211, section 5.1, before normalisation.

    With s = 1 - 2b for each bit b, 64-QAM has I = s0 (4 - s2 (2 - s4)), and Q likewise from the odd
    bits.
    """
    signs = 1 - 2 * bits_of(np.arange(order), _bits_per_symbol(order))
    if order == 2:
        return np.asarray(signs[:, 0] * (1 + 1j))
    pairs, levels = signs.reshape(order, -1, 2), np.zeros((order, 2))
    for k in range(pairs.shape[1]):
        levels = pairs[:, -1 - k] * (2**k - levels)
    return levels.view(complex)[:, 0]


def _rings(rings: Sequence[Ring], *ratios: float) -> np.ndarray:
    points = np.empty(sum(len(labels) for _, labels in rings), complex)
    for (first, labels), radius in zip(rings, (1, *ratios), strict=True):
        degrees = first + np.linspace(0, 360, len(labels), endpoint=False)
        points[list(labels)] = radius * np.exp(1j * np.radians(degrees))
    return points


STANDARD_POINTS: dict[str, Callable[[], np.ndarray]] = {
    "nr_bpsk": partial(_nr, 2),
    "nr_qpsk": partial(_nr, 4),
    **{f"nr_{order}qam": partial(_nr, order) for order in (16, 64, 256, 1024)},
    "wifi_qpsk": partial(_square, 4),
    **{f"wifi_{order}qam": partial(_square, order) for order in (16, 64)},
    "dvbs2_8psk": partial(_rings, PSK8_RINGS),
    **{f"dvbs2_16apsk_{k}": partial(_rings, APSK16_RINGS, r) for k, r in APSK16_RATIOS.items()},
    **{f"dvbs2_32apsk_{k}": partial(_rings, APSK32_RINGS, *r) for k, r in APSK32_RATIOS.items()},
}


def names() -> list[str]:
    """Return the names of the standard constellations.

    >>> import texels as tx
    >>> "dvbs2_8psk" in tx.modem.names()
    True
    """
    return list(STANDARD_POINTS)


@cache
def constellation(name: str) -> Constellation:
    """Return one of `names()`, or a Gray constellation such as "qpsk", "8psk" or "4pam".

    >>> import texels as tx
    >>> tx.modem.constellation("dvbs2_16apsk_2_3").bits_per_symbol
    4
    """
    key = re.sub(r"[-/]", "_", str(name).lower())
    if gray := re.fullmatch(
        r"(\d+)_?(psk|pam|qam)", {"bpsk": "2psk", "qpsk": "4qam"}.get(key, key)
    ):
        build: dict[str, Callable[[int], Constellation]] = {"psk": psk, "pam": pam, "qam": qam}
        return build[gray[2]](int(gray[1]))
    family = re.match(r"dvbs2_(16|32)apsk", key)
    if family and key not in STANDARD_POINTS:
        rates = ", ".join(APSK16_RATIOS if family[1] == "16" else APSK32_RATIOS)
        raise ValueError(
            f"{name!r} has no known code rate: {family[0]}_ must end in one of {rates}"
        )
    one_of("a constellation", key, [*STANDARD_POINTS, "bpsk", "qpsk", "<n>psk", "<n>pam", "<n>qam"])
    if key not in STANDARD_POINTS:
        raise ValueError(f"put the order in place of <n> in {name!r}, as in '16qam'")
    return Constellation(STANDARD_POINTS[key](), normalise=True, name=key)
