import numpy as np
import pytest

from texels.compiler import fast_exp2, fast_log, join_channels, on_circle, philox
from texels.runtime import Call, compiled


@compiled()
def _apply(span, function, values, out):
    for group in span.groups(8):
        found = function(group.load(values))
        group.store(out, join_channels(found) if isinstance(found, tuple) else found)


@compiled()
def _draw(span, counter, seed, out):
    for group in span.groups():
        group.store(out, join_channels(philox(group.load(counter, 4).split(), seed)))


def apply(function, values, device, shape=(), dtype=None):
    with Call(values, device=device) as call:
        given, out = call.read(values), call.output(values.shape + shape, dtype or values.dtype)
        _apply.run(call.device, len(values), function, given, out)
        return call.result(out)


@pytest.mark.parametrize(("dtype", "reach"), [("f4", 125), ("f8", 1020)])
def test_exp_and_log(device, dtype, reach):
    x, close = np.linspace(-reach, reach, 20001).astype(dtype), 3 * np.finfo(dtype).eps
    np.testing.assert_allclose(apply(fast_exp2, x, device), np.exp2(x.astype("g")), rtol=close)
    y = np.concatenate([np.exp2(x), 1 + x / (2 * reach)])
    np.testing.assert_allclose(apply(fast_log, y, device), np.log(y.astype("g")), rtol=close)
    nan, least = apply(fast_exp2, np.array([np.nan, -np.inf], dtype), device)
    assert np.isnan(nan)
    assert 0 <= least < 1e-37


def test_even_words_go_evenly_round_the_circle(device):
    points = apply(on_circle, np.arange(4096, dtype="u4") << 20 | 1 << 19, device, (2,), "f4")
    points = points.view("c8")[:, 0]
    np.testing.assert_allclose(abs(points), 1, atol=2e-7)
    np.testing.assert_allclose(np.diff(np.sort(np.angle(points))), 2 * np.pi / 4096, atol=1e-6)


@pytest.mark.parametrize(
    ("counter", "seed", "words"),
    [
        ("0 0 0 0", 0, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        (
            "243f6a88 85a308d3 13198a2e 03707344",
            0x299F31D0A4093822,
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    ],
)
def test_philox_gives_the_known_answers_of_random123(device, counter, seed, words):
    with Call(device=device) as call:
        given = call.read(np.array([int(word, 16) for word in counter.split()], "u4"))
        out = call.output((4,), "u4")
        _draw.run(call.device, 1, given, np.uint64(seed), out)
        assert " ".join(f"{word:08x}" for word in call.result(out)) == words
