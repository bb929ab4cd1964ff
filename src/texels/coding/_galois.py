"""The field GF(256) of the CCSDS Reed-Solomon code, and the tables that its kernels read.

The field's polynomial is x⁸ + x⁷ + x² + x + 1, and α is a root of it. The code's generator has the
32 roots γ^112 to γ^143, where γ = α^11. All logarithms here are to the base γ.

Multiplying by a constant, and changing basis, are both linear over the bits of a byte. So each
table can take and give symbols in the basis in which they are sent, at no cost.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from texels.runtime import Native, Packed, move, pack

FIELD_POLYNOMIAL = 0x187
ROOT_STEP, FIRST_ROOT, DUAL_BASIS_POWER = 11, 112, 117
CODEWORD, PARITY = 255, 32
MAX_ERRORS = PARITY // 2
SLICE = 8  # the symbols that one step of the division takes
LOG_OF_ZERO = 2 * CODEWORD  # any sum with it indexes the zeros that end the table of powers


@dataclass(frozen=True)
class Tables:
    """What the kernels look up. Rows of 32 symbols are stored as four words of 64 bits."""

    remainders: Native  # [k, symbol]: the parity of that symbol followed by 7 - k zeros
    syndromes: Native  # [k, half, nibble]: what that part of a remainder's symbol k adds to each
    locator_terms: Native  # [j, half, nibble, degree]: that part of Λ_j, times γ^(-j × degree)
    power: Native
    log: Native
    to_basis: Native


@cache
def _powers_of_alpha() -> np.ndarray:
    powers = [1]
    while len(powers) < CODEWORD:
        powers.append(powers[-1] << 1 ^ (FIELD_POLYNOMIAL if powers[-1] & 0x80 else 0))
    return np.array(powers, np.uint8)


@cache
def _power_and_log() -> tuple[np.ndarray, np.ndarray]:
    power, log = np.zeros(2 * LOG_OF_ZERO + 1, np.uint8), np.full(256, LOG_OF_ZERO, np.int32)
    power[:LOG_OF_ZERO] = _powers_of_alpha()[ROOT_STEP * np.arange(LOG_OF_ZERO) % CODEWORD]
    log[power[:CODEWORD]] = np.arange(CODEWORD)
    return power, log


def _multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    power, log = _power_and_log()
    return np.asarray(power[log[a] + log[b]])


def _to_dual_basis() -> np.ndarray:
    """Return each symbol z in Berlekamp's basis, whose bit j from the top is Tr(z α^(117 j))."""
    exponents = DUAL_BASIS_POWER * np.arange(8) % CODEWORD
    conjugate = _multiply(np.arange(256)[:, None], _powers_of_alpha()[exponents])
    trace = np.zeros_like(conjugate)
    for _ in range(8):
        trace, conjugate = trace ^ conjugate, _multiply(conjugate, conjugate)
    return np.packbits(trace, axis=1)[:, 0]


def _remainders() -> np.ndarray:
    """Return x^(32 + 7 - k) modulo the generator for each k, with the highest coefficient first."""
    power, generator = _power_and_log()[0], np.ones(1, np.uint8)
    for root in power[FIRST_ROOT : FIRST_ROOT + PARITY]:
        generator = np.pad(generator, (0, 1)) ^ np.pad(_multiply(generator, root), (1, 0))
    rows = [generator[1:]]
    while len(rows) < SLICE:
        rows.append(np.pad(rows[-1][1:], (0, 1)) ^ _multiply(generator[1:], rows[-1][0]))
    return np.array(rows[::-1])


@cache
def tables_for(basis: str, device: str) -> Packed:
    """Return the `Tables` for symbols in a basis, on a device and ready for a launch."""
    power, log = _power_and_log()
    to_basis = _to_dual_basis() if basis == "dual" else np.arange(256, dtype=np.uint8)
    from_basis = np.argsort(to_basis)
    nibbles = np.array([np.arange(16), np.arange(16) << 4])[..., None]
    degrees, roots = np.arange(PARITY)[::-1], FIRST_ROOT + np.arange(PARITY)
    at_roots = power[np.outer(degrees, roots) % CODEWORD]
    at_places = power[-np.outer(np.arange(MAX_ERRORS + 1), np.arange(256)) % CODEWORD]
    rows = (
        to_basis[_multiply(from_basis[:, None], _remainders()[:, None, :])],
        _multiply(from_basis[nibbles], at_roots[:, None, None, :]),
        _multiply(nibbles, at_places[:, None, None, :]),
    )
    words = (np.ascontiguousarray(table).reshape(-1).view(np.uint64) for table in rows)
    return pack(Tables(*(move(table, device) for table in (*words, power, log, to_basis))), device)
