"""Seeded damage to the inputs of telemetry, timestamps and the modem, and a check of the outcome."""

import re
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import texels

ODD_WORDS = [
    *(b"", b"0", b"-1", b"1", b"7", b"64", b"65", b"0.5", b"1e308", b"1e-320", b"nan", b"inf"),
    *(b"16777216", b"4294967296", b"9" * 19, b"9" * 400, b"0x10", b"x", b" ", "²".encode()),
]


def mutate_bytes(rng, data):
    """Flip a bit, overwrite a word, or cut, remove or repeat a stretch."""
    at = int(rng.integers(len(data)))
    end, before = at + int(rng.integers(1, 40)), data[:at]
    return [
        before + bytes([data[at] ^ 1 << int(rng.integers(8))]) + data[at + 1 :],
        before + bytes([rng.choice([0, 255])] * 4) + data[at + 4 :],
        before + rng.bytes(1) + data[at + 1 :],
        before,
        before + data[end:],
        data[:end] + data[at:],
    ][rng.integers(6)]


def mutate_words(rng, text, word=rb"[\w.+-]+"):
    """Replace a word or two by odd numbers or by other words of the text. Sometimes damage bytes."""
    if rng.random() < 0.2:
        return mutate_bytes(rng, text)
    for _ in range(rng.integers(1, 3)):
        if words := list(re.finditer(word, text)):
            target, other = (words[k] for k in rng.integers(len(words), size=2))
            new = other[0] if rng.random() < 0.4 else ODD_WORDS[rng.integers(len(ODD_WORDS))]
            text = text[: target.start()] + new + text[target.end() :]
    return text


def is_own_error(error):
    """Whether a `raise` statement in texels made the error, and not a library or a slip."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    inside = Path(frame.filename).is_relative_to(Path(texels.__file__).parent)
    return inside and frame.line.startswith("raise ") and isinstance(error, ValueError | TypeError)


def check_mutants(read, original, mutate, count):
    """Read mutants of an input. Each must give a result or our own error, and some must fail."""
    outcomes = Counter()
    for seed in range(-1, count):
        mutant = original if seed < 0 else mutate(np.random.default_rng(seed), original)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", RuntimeWarning)
            try:
                read(mutant)
                outcomes["result"] += 1
            except Exception as error:
                if seed < 0 or not is_own_error(error):
                    error.add_note(f"seed {seed}: {mutant[:3000]!r}")
                    raise
                outcomes["error"] += 1
    assert outcomes["error"], "no mutant was refused"
