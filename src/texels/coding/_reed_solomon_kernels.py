"""The kernels of the Reed-Solomon code. An item is one codeword.

Both start by dividing the data by the generator, which gives its parity. A received word whose
parity matches is clean. Otherwise the difference gives the syndromes, the Berlekamp-Massey
algorithm gives the error locator Λ, a Chien search finds its roots, and Forney's formula gives
the error at each. Polynomials and rows of 32 symbols are worked on as four words of 64 bits.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from texels.coding._galois import CODEWORD, FIRST_ROOT, MAX_ERRORS, PARITY, SLICE, Tables
from texels.compiler import (
    Array,
    Span,
    Value,
    any_of,
    bitwise_count,
    cast,
    count,
    either,
    join_channels,
    loop,
    maximum,
    minimum,
    repeat,
    scratch,
    when,
    where,
)
from texels.runtime import compiled

WORDS = PARITY // 8
LOW_SEVEN_BITS = 0x7F7F7F7F7F7F7F7F


class Codeword(NamedTuple):
    """The symbols of one codeword, which are `interleave` bytes apart."""

    memory: Array
    interleave: Value

    @classmethod
    def number(cls, rows: Array, item: Value, interleave: Value) -> "Codeword":
        row = item // interleave
        return cls(rows.shifted(row * rows.shape[1] + item - row * interleave), interleave)

    def symbol(self, k: Value) -> Value:
        return self.memory.load(k * self.interleave)

    def set(self, k: Value, symbol: Value) -> None:
        self.memory.store(k * self.interleave, symbol)


def _int32(number: int) -> Value:
    return cast(number, np.int32)


def _zero_row() -> Value:
    return cast(0, np.uint64).spread(1, WORDS)


def _row(table: Array, number: Value) -> Value:
    return table.load(WORDS * number, WORDS, WORDS)


def _parity(word: Codeword, length: Value, tables: Tables) -> Value:
    """Return the remainder of the first `length` symbols, times x³², on division by the generator."""

    def divide(remainder: Value, symbol_at: Callable[[int], Value]) -> Value:
        top, *rest = remainder.split()
        feedback = ((top >> 8 * k & 255) ^ symbol_at(k) for k in range(SLICE))
        terms = [_row(tables.remainders, 256 * k + symbol) for k, symbol in enumerate(feedback)]
        return reduce(operator.xor, terms, join_channels([*rest, cast(0, np.uint64)]))

    def after_zeros(k: int) -> Value:
        return where(head + k >= SLICE, word.symbol(maximum(head + k - SLICE, 0)), 0)

    def next_slice(step: Value, remainder: Value) -> Value:
        return divide(remainder, lambda k: word.symbol(head + SLICE * step + k))

    head = length & (SLICE - 1)
    return repeat(length // SLICE, next_slice, divide(_zero_row(), after_zeros))


def _syndrome_logs(remainder: Array, tables: Tables) -> Array:
    """Return the logarithms of a remainder's values at the roots of the generator."""

    def add(k: Value, total: Value) -> Value:
        symbol = remainder[k].astype(np.int32)
        low, high = 32 * k + (symbol & 15), 32 * k + 16 + (symbol >> 4)
        return total ^ _row(tables.syndromes, low) ^ _row(tables.syndromes, high)

    syndromes, logs = scratch(np.uint8, PARITY), scratch(np.int32, PARITY)
    syndromes.view(np.uint64).store(0, repeat(_int32(PARITY), add, _zero_row()))
    for k in count(0, PARITY):
        logs[k] = tables.log[syndromes[k]]
    return logs


def _product_coefficient(
    locator: Array, syndrome_logs: Array, n: Value, terms: Value, tables: Tables
) -> Value:
    """Return the coefficient of xⁿ in Λ(x) S(x), from the first `terms` coefficients of Λ."""

    def add(j: Value, total: Value) -> Value:
        return total ^ tables.power[tables.log[locator[j]] + syndrome_logs[n - j]]  # type: ignore[no-any-return]

    return repeat(terms, add, cast(0, np.uint8))


def _modulo_255(log: Value) -> Value:
    return (log.astype(np.uint32) % CODEWORD).astype(np.int32)


def _berlekamp_massey(syndrome_logs: Array, tables: Tables) -> tuple[Array, Value]:
    """Return the shortest Λ that generates the syndromes, and the number of errors it implies."""
    locator, previous, saved = (scratch(np.uint64, 2 * WORDS) for _ in range(3))
    for polynomial in locator, previous:
        polynomial.store(0, cast(0, np.uint64).spread(1, 2 * WORDS))
        polynomial[0] = 1
    coefficients, previous_coefficients = locator.view(np.uint8), previous.view(np.uint8)
    State = tuple[Value, Value, Value, Value]

    def step(n: Value, state: State) -> State:
        errors, previous_errors, shift, previous_log = state
        discrepancy = _product_coefficient(coefficients, syndrome_logs, n, errors + 1, tables)

        def lengthen() -> State:
            previous.store(0, saved.load(0, 2 * WORDS))
            return n + 1 - errors, errors, _int32(1), tables.log[discrepancy]

        def keep_length() -> State:
            return errors, previous_errors, shift + 1, previous_log

        def update() -> State:
            saved.store(0, locator.load(0, 2 * WORDS))
            scale = _modulo_255(tables.log[discrepancy] + CODEWORD - previous_log)
            for j in count(0, previous_errors + 1):
                coefficients[j + shift] ^= tables.power[
                    scale + tables.log[previous_coefficients[j]]
                ]
            return either(2 * errors <= n, lengthen, keep_length)

        return either(discrepancy != 0, update, keep_length)

    start = _int32(0), _int32(0), _int32(1), _int32(0)
    return coefficients, repeat(_int32(PARITY), step, start)[0]


def _chien_search(
    locator: Array, errors: Value, size: Value, tables: Tables
) -> tuple[Array, Value]:
    """Return the degrees d below `size` at which Λ(γ^-d) is 0, and how many there are."""
    values, degrees = scratch(np.uint64, 256 // 8), scratch(np.int32, MAX_ERRORS + 1)
    for part in count(_int32(0), 256 // PARITY):

        def add(j: Value, total: Value, part: Value = part) -> Value:
            coefficient = locator[j].astype(np.int32)
            low, high = 32 * j + (coefficient & 15), 32 * j + 16 + (coefficient >> 4)
            terms = tables.locator_terms
            return total ^ _row(terms, 8 * low + part) ^ _row(terms, 8 * high + part)

        values.store(WORDS * part, repeat(errors + 1, add, _zero_row()))

    def scan(k: Value, found: Value) -> Value:
        def take_lowest(state: tuple[Value, Value]) -> tuple[Value, Value]:
            zeros, found = state
            degree = 8 * k + (bitwise_count((zeros - 1) & ~zeros) >> 3).astype(np.int32)
            degrees[minimum(found, MAX_ERRORS)] = degree
            return zeros & (zeros - 1), found + (degree < size)

        word = values[k]
        # This sets the top bit of each byte that is zero, and no other bit.
        zeros = ~((word & LOW_SEVEN_BITS) + LOW_SEVEN_BITS | word | LOW_SEVEN_BITS)
        return loop(lambda state: state[0] != 0, take_lowest, (zeros, found))[1]

    return degrees, repeat(_int32(256 // 8), scan, _int32(0))


def _forney(
    locator: Array, evaluator_logs: Array, errors: Value, degree: Value, tables: Tables
) -> Value:
    """Return the error at a degree: X^-112 Ω(1/X) / (Λ'(1/X) / X), where X is γ^degree."""
    inverse = CODEWORD - degree
    State = tuple[Value, Value, Value]

    def add(j: Value, state: State) -> State:
        numerator, denominator, exponent = state
        following = exponent + inverse
        following = where(following >= CODEWORD, following - CODEWORD, following)
        odd_term = tables.power[tables.log[locator[j + 1]] + following]
        numerator ^= tables.power[evaluator_logs[j] + exponent]
        return numerator, denominator ^ where(j & 1 == 0, odd_term, 0), following

    zero = cast(0, np.uint8)
    numerator, denominator, _ = repeat(errors, add, (zero, zero, _int32(0)))
    scale = _modulo_255(FIRST_ROOT * inverse + 2 * CODEWORD - tables.log[denominator])
    return tables.power[tables.log[numerator] + scale]  # type: ignore[no-any-return]


def _correct(remainder: Array, data: Codeword, length: Value, tables: Tables) -> Value:
    """Correct the data of a word with this remainder, and return its errors, or -1 if too many."""
    size, syndrome_logs = (length + PARITY).astype(np.int32), _syndrome_logs(remainder, tables)
    locator, errors = _berlekamp_massey(syndrome_logs, tables)
    degrees, roots = _chien_search(locator, minimum(errors, MAX_ERRORS), size, tables)
    is_correctable = (roots == errors) & (errors <= MAX_ERRORS)
    with when(is_correctable):
        evaluator_logs = scratch(np.int32, MAX_ERRORS)
        for n in count(0, errors):
            coefficient = _product_coefficient(locator, syndrome_logs, n, n + 1, tables)
            evaluator_logs[n] = tables.log[coefficient]
        for k in count(0, errors):
            with when(degrees[k] >= PARITY):
                error = _forney(locator, evaluator_logs, errors, degrees[k], tables)
                place = size - 1 - degrees[k]
                data.set(place, data.symbol(place) ^ tables.to_basis[error])
    return where(is_correctable, errors, -1)


@compiled(grain=256, threads=128)
def add_parity(span: Span, length: Value, interleave: Value, tables: Tables, rows: Array) -> None:
    """Write the parity after the `length` symbols of data of each codeword."""
    for group in span.groups():
        word, parity = Codeword.number(rows, group.first, interleave), scratch(np.uint8, PARITY)
        parity.view(np.uint64).store(0, _parity(word, length, tables))
        for k in count(0, PARITY):
            word.set(length + k, parity[k])


@compiled(grain=256, threads=128)
def correct_errors(
    span: Span,
    received: Array,
    length: Value,
    interleave: Value,
    tables: Tables,
    data: Array,
    corrected: Array,
) -> None:
    """Correct `data`, which is a copy of the received rows without their parity."""
    for group in span.groups():
        word = Codeword.number(received, group.first, interleave)
        remainder = scratch(np.uint8, PARITY)
        for k in count(0, PARITY):
            remainder[k] = word.symbol(length + k)
        words = remainder.view(np.uint64)
        difference = _parity(word, length, tables) ^ words.load(0, WORDS)
        group.store(corrected, _int32(0))
        with when(any_of(difference != 0)):
            words.store(0, difference)
            target = Codeword.number(data, group.first, interleave)
            group.store(corrected, _correct(remainder, target, length, tables))
