"""Every operation on a `Value`, against NumPy, in every type and with one lane or several."""

import operator
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from texels import compiler as k
from texels.runtime import Call, Kernel

SIGNED, UNSIGNED, FLOATS = ["i1", "i2", "i4", "i8"], ["u1", "u2", "u4", "u8"], ["f4", "f8"]
INTEGERS = SIGNED + UNSIGNED
NUMBERS = INTEGERS + FLOATS
ITEMS = 11  # Eight lanes leave a tail.

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@cache
def kernel_of(formulas, lanes):
    def body(span, inputs, outputs):
        for group in span.groups(lanes):
            # Dead lanes repeat a live one, so that they do not divide by zero.
            values = [array.load(group.index()) for array in inputs]
            for formula, out in zip(formulas, outputs, strict=True):
                result = formula(*values)
                assert result.dtype == out.dtype, formula
                group.store(out, result)

    return Kernel(body)


def check(device, cases, *inputs, rtol=0):
    """Each case is our formula and NumPy's, or one function that serves as both."""
    pairs = [case if isinstance(case, tuple) else (case, case) for case in cases.values()]
    formulas, references = zip(*pairs, strict=True)
    expected = [reference(*inputs) for reference in references]
    for lanes in (1, 8) if device == "cpu" else (1,):
        with Call(device=device) as call:
            moved = tuple(map(call.read, inputs))
            outputs = tuple(call.output(e.shape, e.dtype) for e in expected)
            kernel_of(formulas, lanes).run(call.device, len(inputs[0]), moved, outputs)
            found = list(map(call.result, outputs))
        for name, ours, theirs in zip(cases, found, expected, strict=True):
            if rtol:
                floor = 4 * np.finfo(ours.dtype).smallest_normal
                np.testing.assert_allclose(ours, theirs, rtol, floor, err_msg=name)
            else:
                np.testing.assert_array_equal(ours, theirs, name, strict=True)


def draw(data, dtype, count=2, **elements):
    return [data.draw(arrays(dtype, ITEMS, elements=elements or None)) for _ in range(count)]


def operators(*names):
    return {name: getattr(operator, name) for name in names}


def unary(*names):
    def of_the_first(function):
        return lambda a, b: function(a)

    return {name: tuple(of_the_first(getattr(m, name)) for m in (k, np)) for name in names}


ARITHMETIC = {
    **operators("add", "sub", "mul", "lt", "le", "gt", "ge", "eq", "ne"),
    "neg": lambda a, b: -a,
    "abs": lambda a, b: abs(a),
    "square": lambda a, b: a**2,
    "literals": lambda a, b: 3 - a,
    "where": (lambda a, b: k.where(a < b, b, a), lambda a, b: np.where(a < b, b, a)),
    # NaN in either gives the second.
    "minimum": (k.minimum, lambda a, b: np.where(a < b, a, b)),
    "maximum": (k.maximum, lambda a, b: np.where(a > b, a, b)),
    "clip": (lambda a, b: k.clip(a, 1, 9), lambda a, b: np.fmin(np.fmax(a * 1, 1), 9)),
}
BITWISE = {
    **operators("and_", "or_", "xor"),
    "invert": lambda a, b: ~a,
    "left": lambda a, b: a << (b & (8 * a.dtype.itemsize - 1)),
    "right": lambda a, b: a >> (b & (8 * a.dtype.itemsize - 1)),
    "byteswap": (lambda a, b: k.byteswap(a), lambda a, b: a.byteswap()),
    "count": (
        lambda a, b: k.bitwise_count(a),
        lambda a, b: np.bitwise_count(a.view(f"u{a.itemsize}")).astype(a.dtype),
    ),
}
DIVISION = operators("floordiv", "mod", "truediv")
LOGIC = {**operators("and_", "or_", "xor", "eq", "ne"), "invert": lambda a, b: ~a}
EXACT_MATHS = {
    **operators("truediv", "mod"),
    "copysign": (lambda a, b: k.copysign(a, b), np.copysign),
    **unary("floor", "rint", "sqrt", "isnan", "isfinite"),
}
ROUNDED_MATHS = {
    "arctan2": (k.arctan2, np.arctan2),
    "rsqrt": (lambda a, b: k.rsqrt(a), lambda a, b: 1 / np.sqrt(a)),
    "fma": (lambda a, b: k.fma(a, b, b), lambda a, b: a * b + b),
    "cube": lambda a, b: a**3,
    **unary("exp", "log", "sin", "cos"),
}
few = settings(max_examples=15)


@pytest.mark.parametrize("dtype", NUMBERS)
@few
@given(data=st.data())
def test_arithmetic_and_comparisons(device, dtype, data):
    check(device, ARITHMETIC, *draw(data, dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
@few
@given(data=st.data())
def test_bits_and_integer_division(device, dtype, data):
    a, b = draw(data, dtype)
    check(device, BITWISE, a, b)
    is_undefined = (b == 0) | ((a == np.iinfo(dtype).min) & (b.astype("i8") == -1))
    check(device, DIVISION, a, np.where(is_undefined, 7, b))


@few
@given(data=st.data())
def test_logic(device, data):
    check(device, LOGIC, *draw(data, "?"))


@pytest.mark.parametrize("dtype", FLOATS)
@few
@given(data=st.data())
def test_mathematical_functions(device, dtype, data):
    a, b = draw(data, dtype)
    check(device, EXACT_MATHS, a, np.where(np.isnan(b), 1, b))
    a, b = draw(data, dtype, min_value=2.0**-10, max_value=50)
    check(device, ROUNDED_MATHS, a, b, rtol=4 * np.finfo(dtype).eps)


FLOOR_DIVISION = operators("floordiv")


@pytest.mark.parametrize("dtype", FLOATS)
@few
@given(data=st.data())
def test_floor_division_of_floats_is_whole(device, dtype, data):
    a, b = draw(data, dtype, min_value=2.0**-4, max_value=1000)
    check(device, FLOOR_DIVISION, a * np.resize(np.array([1, -1], dtype), ITEMS), b)


CONVERSIONS = {name: lambda a, name=name: a.astype(name) for name in [*NUMBERS, "?"]}
VIEWS = {
    size: {kind: lambda a, name=f"{kind}{size}": a.view(name) for kind in "iuf"[: 2 + (size > 2)]}
    for size in (1, 2, 4, 8)
}


@pytest.mark.parametrize("dtype", [*NUMBERS, "?"])
@few
@given(data=st.data())
def test_conversions_and_views(device, dtype, data):
    # A float that an integer cannot hold converts to anything.
    (a,) = draw(data, dtype, 1, **({"min_value": 0, "max_value": 127} if dtype in FLOATS else {}))
    check(device, CONVERSIONS, a)
    if dtype != "?":
        check(device, VIEWS[a.itemsize], a)


HALF = {"half": (k.from_half, lambda bits: bits.view("f2").astype("f4"))}


def test_every_half_precision_number(device):
    check(device, HALF, np.arange(2**16).astype("u2"))


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        ("i1", "i4", "i4"),
        ("i4", "u4", "u4"),
        ("i8", "f4", "f4"),
        ("f4", "f8", "f8"),
        ("?", "i2", "i2"),
    ],
)
def test_mixed_types_never_widen_beyond_an_operand(device, a, b, result):
    cases = {"add": (operator.add, lambda x, y: (x + y).astype(result))}
    check(device, cases, np.ones(ITEMS, a), np.arange(ITEMS).astype(b))


GRID = np.arange(32, dtype="f4").reshape(8, 4)
REARRANGEMENTS = {
    "pick": (lambda v: v.pick([7, 0, 0]), GRID[[7, 0, 0]]),
    "lane": (lambda v: v.lane(5), GRID[5]),
    "lane chosen as it runs": (lambda v: v.lane(k.cast(6, "i4")), GRID[6]),
    "channel": (lambda v: v.channel(1, 2), GRID[:, 1:3]),
    "split and join": (lambda v: k.join_channels(v.split()[::-1]), GRID[:, ::-1]),
    "join lanes": (lambda v: k.join_lanes([v.lane(j) for j in (2, 1, 4)]), GRID[[2, 1, 4]]),
    "broadcast": (lambda v: v.channel(0) * v.lane(1), GRID[:, :1] * GRID[1]),
    "spread": (lambda v: v.lane(1).spread(3, 4), GRID[[1, 1, 1]]),
    "transpose": (lambda v: k.join_lanes(k.transpose([v.lane(j) for j in range(4)])), GRID[:4].T),
    "any": (lambda v: k.join_channels([k.any_of(v > 30), k.any_of(v > 31)]), [1, 0]),
    "all": (lambda v: k.join_channels([k.all_of(v >= 0), k.all_of(v > 0)]), [1, 0]),
    "wider view": (lambda v: v.view("u8").channel(1).view("f4"), GRID[:, 2:]),
}


@pytest.mark.parametrize("name", REARRANGEMENTS)
def test_lanes_and_channels(device, name):
    formula, expected = REARRANGEMENTS[name]

    def body(span, source, out):
        result = formula(source.load_lanes(0, 8, 4)).astype("f4")
        out.store(0, result.shuffle(range(result.size), 1))

    with Call(device=device) as call:
        out = call.output((np.size(expected),), "f4")
        Kernel(body).run(call.device, 1, call.read(GRID), out)
        assert call.result(out).tolist() == np.ravel(expected).tolist()


def test_vector_algebra(device):
    a, b = np.random.default_rng(0).normal(size=(2, ITEMS, 3))

    def body(span, a, b, out):
        for group in span.groups(4):
            u, v = (k.Vector(group.load(array, 3).split()) for array in (a, b))
            parts = *k.cross(u, v), *(2 * u - v / 4 + -u * v), k.dot(u, v), k.norm(u)
            group.store(out, k.join_channels(parts))

    with Call(device=device) as call:
        out = call.output((ITEMS, 8), "f8")
        Kernel(body).run(call.device, ITEMS, call.read(a), call.read(b), out)
        columns = np.cross(a, b), 2 * a - b / 4 - a * b, (a * b).sum(1), np.linalg.norm(a, axis=1)
        np.testing.assert_allclose(call.result(out), np.column_stack(columns), atol=1e-14)


def test_every_operation_compiles_for_the_gpu(ptx):
    with ptx() as code:
        check("cpu", ARITHMETIC | BITWISE | DIVISION, *np.ones((2, 1), "i2"))
        check("cpu", ARITHMETIC | EXACT_MATHS, *np.ones((2, 1), "f4"))
        check("cpu", ROUNDED_MATHS, *np.ones((2, 1), "f8"), rtol=1e-15)
    assert len(code) == 6


def test_zero_times_nan_is_nan_even_in_a_sum(device):
    x = np.array([np.nan, np.inf, 1.0])
    check(device, {"carry": lambda a, b: 0 * a + b}, x, np.ones(3))
