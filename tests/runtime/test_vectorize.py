"""`tx.vectorize`, against the same function run by NumPy on one item at a time."""

import math
import subprocess
import sys

import numpy as np
import pytest

import texels as tx
from texels.compiler.traced._numbers import FUNCTIONS

rng = np.random.default_rng(6)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
UFUNCS = [f for f in FUNCTIONS if isinstance(f, np.ufunc) and f.nout == 1 and not f.signature]


def check(device, function, *arguments, in_axes=0, tolerance=1e-5):
    axes = in_axes if isinstance(in_axes, tuple) else [in_axes] * len(arguments)
    mapped = [axis == 0 and np.ndim(a) > 0 for a, axis in zip(arguments, axes, strict=True)]
    rows = [
        function(
            *(a[k] if is_mapped else a for a, is_mapped in zip(arguments, mapped, strict=True))
        )
        for k in range(len(arguments[mapped.index(True)]))
    ]
    found = tx.vectorize(function, in_axes)(*arguments, device=device)
    assert len(found) == len(rows[0])
    for k, (ours, theirs) in enumerate(
        zip(found, map(np.array, zip(*rows, strict=True)), strict=True)
    ):
        if theirs.dtype.kind == "f":
            rtol = 2e-3 if theirs.dtype == "f2" else tolerance
            assert ours.dtype == np.result_type(theirs, "f4"), k
            np.testing.assert_allclose(ours, theirs, rtol, 1e-37, err_msg=f"result {k}")
        else:
            np.testing.assert_array_equal(ours, theirs, f"result {k}", strict=True)


def awkward(dtype, count=37):
    if np.dtype(dtype).kind == "f":
        special = [0, -0.0, 1, -1, 0.5, 2.5, np.inf, -np.inf, np.nan, 1e-40, 88.5, -100, 1e30, 7e3]
        return rng.permutation([*special, *rng.normal(0, 3, count - 14)]).astype(dtype)
    if dtype is bool:
        return rng.random(count) < 0.5
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    ends = np.array([low, high, 0, 1, max(low, -1)], dtype)
    return rng.permutation(np.r_[ends, rng.integers(max(low, -9), 10, count - 5).astype(dtype)])


@pytest.mark.parametrize(
    "types", [("f4", "f4"), ("f8", "i2"), ("i4", "u1"), ("i8", "i8"), ("u1", "u1"), (bool, bool)]
)
def test_every_elementwise_function_is_numpys(device, types):
    a, b = map(awkward, types)
    if b.dtype.kind != "f":
        b[b == 0] = 3
        b[a == a.min()] = b.max() if b.dtype.kind != "i" else -1

    def is_defined(ufunc):
        try:
            dtype = ufunc(*(a, b)[: ufunc.nin]).dtype
        except (TypeError, ValueError):
            return False
        return dtype != "f2" and not (ufunc is np.power and dtype.kind != "f")

    ufuncs = list(filter(is_defined, UFUNCS))
    assert len(ufuncs) > 25
    tolerance = 5e-7 if "f4" in types or "u1" in types else 1e-15
    check(device, lambda *x: tuple(f(*x[: f.nin]) for f in ufuncs), a, b, tolerance=tolerance)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_polynomials_are_good_to_three_units_in_the_last_place(dtype):
    x = (rng.normal(size=20000) * 10 ** rng.uniform(-3, 3.5, 20000)).astype(dtype)
    x[:3000] = np.pi / 2 * np.arange(3000)
    functions = np.exp, np.log, np.sin, np.cos
    for function, ours in zip(
        functions, tx.vectorize(lambda x: tuple(f(x) for f in functions))(x), strict=True
    ):
        exact = function(x.astype(np.longdouble)).astype(dtype)
        np.testing.assert_allclose(ours, exact, 3 * np.finfo(dtype).eps, np.finfo(dtype).tiny)


def test_python_numbers_take_the_type_of_what_they_meet(device):
    def mixed(x, byte, big, h, n):
        compared = byte < 300, byte > -n, big > -1, big == n, -n < big
        return h * x, 0.1 * x + n, byte + n, byte * h, x**3, x**-1.5, 2**x, byte**2, *compared

    x, big = 1 + rng.random(21, "f4"), np.array([2**63 + 1, 7, 0] * 7, "u8")
    check(device, mixed, x, rng.integers(0, 256, 21, "u1"), big, 0.1, 7)


def test_vectors_and_matrices(device):
    def geometry(a, b, m, k):
        x, y, z = a
        unit = a / np.linalg.norm(a)
        return (
            *(np.dot(a, b), np.cross(a, b), m @ a, a @ m.T, np.outer(a, b), unit, sum(a), a[::-1]),
            *(np.stack([y, -x]), np.array([z, x]) * 2, np.sqrt(np.array([x * x, y * y])), a[k]),
            *(np.where(a > b, a, 0), np.clip(a, -0.5, b * b), m.sum(axis=0), np.trace(m), a.max()),
            *((a > 0).sum(), (a > 0).any(), np.all(a > -1), np.argmin(a), a.mean(), m[k, 1:]),
            *(
                np.concatenate([a, b[:1]]),
                np.zeros_like(a),
                np.linalg.norm(m, 1, 1),
                np.round(a, 1),
            ),
            *(np.floor(9 * x).astype(int), np.cumsum(a), a + np.array([1.0, 0, 0]), *divmod(k, 2)),
        )

    a, b, m = (rng.normal(size=shape) for shape in [(19, 3), (19, 3), (3, 3)])
    check(device, geometry, a, b, m, rng.integers(-3, 3, 19), in_axes=(0, 0, None, 0))


def test_each_item_leaves_nested_loops_on_its_own(device):
    def walk(n, x, table):
        def collatz(k, state):
            def step(s):
                return np.where(s[0] % 2 == 1, 3 * s[0] + 1, s[0] // 2), s[1] + 1

            steps = tx.while_loop(lambda s: s[0] != 1, step, (n - k, 0))[1]
            # An item that has left would index past the table, divide by 0 and never reach 1.
            return {
                "steps": state["steps"] + steps + 40 // (n - k),
                "sum": state["sum"] + x * table[k, 1],
            }

        found = tx.fori_loop(0, n, collatz, {"steps": 0, "sum": 0.0})
        return np.int64(1) * found["steps"], x * 0 + found["sum"]

    n = np.r_[0, 30, rng.integers(0, 31, 35)]
    check(device, walk, n, rng.random(37, "f4"), rng.random((30, 2), "f4"), in_axes=(0, 0, None))


@pytest.mark.parametrize("channels", [(), (3,), (4,)])
def test_a_texture_gives_its_samples_and_derivatives(device, channels):
    values = rng.random((6, 7, *channels), "f4")
    values[2, 2] = np.nan
    t, points = tx.Texture(values, 2, address=("wrap", "border")), rng.uniform(-3, 9, (99, 2))
    lookup = tx.vectorize(lambda p, t: (t.at((p[0], p[1])), t.gradient(p), t.shape[1] * p[0]))
    for _ in range(3):
        found = lookup(points.astype("f4"), t, device=device)
        expected = t.sample(points), t.gradient(points), 7 * points[:, 0]
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_layouts(device):
    stamp = tx.Layout({"hour": "u5", "day": "u5", "month": "u4", "year": "u18"})
    packet = tx.Layout({"head": "u12", "rest": "pad300", "level": "i16"})
    rows, hours = rng.integers(0, 256, (21, 41), "u1"), rng.integers(0, 24, 21)

    @tx.vectorize
    def both(row, hour, packet, stamp):
        word = stamp.pack(hour, 2, 3, 2026)
        return packet.unpack(row)["level"], word, stamp.unpack(word)["hour"]

    levels, words, back = both(rows, hours, packet, stamp, device=device)
    assert levels.tolist() == packet.unpack(rows)["level"].tolist()
    assert back.tolist() == stamp.unpack(words)["hour"].tolist() == hours.tolist()
    with pytest.raises(ValueError, match="item 20: a value does not fit field 'hour'"):
        both(rows, np.r_[hours[:20], 32], packet, stamp, device=device)


def test_calling_conventions(device):
    inner = tx.vectorize(lambda x, scale=2.0: scale * x)
    outer = tx.vectorize(in_axes=(1, None))(lambda column, shift: inner(column, scale=3) + shift)
    x = rng.random((2, 5))
    np.testing.assert_allclose(outer(x, shift=(1.0, 2.0), device=device), 3 * x.T + [1, 2])
    assert inner(np.empty((0, 4), "f2"), device=device).shape == (0, 4)
    for scale in 1.0, 1.0, 1.0, 5.0:
        assert inner([1, 2], scale, device=device).tolist() == [scale, 2 * scale]
    torch = pytest.importorskip("torch")
    assert inner(torch.ones(3, device=device)).device.type == device
    with pytest.raises((TypeError, ValueError), match="gradient"):
        inner(torch.ones(3, requires_grad=True))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda k, table, t: table[k * 9], "item 17: an index is out of bounds"),
        (lambda k, table, t: table[:3][k], "item 17: an index is out of bounds"),
        (lambda k, table, t: 1 // (k - 5), "item 17: an integer is divided by zero"),
        (lambda k, table, t: np.sqrt(4.0 - k).astype(int), "item 17: a float that is NaN"),
        (lambda k, table, t: t.at(k), "item 17: a point is outside"),
    ],
)
def test_a_failure_names_its_item_on_both_devices(device, function, message):
    k, rest = np.ones(19, int), (np.arange(20.0), tx.Texture([0.0, 1, 2], address="raise"))
    vectorized = tx.vectorize(function, (0, None, None))
    for _ in range(3):
        assert len(vectorized(k, *rest, device=device)) == 19
    k[17] = 5
    with pytest.raises(ValueError, match=message):
        vectorized(k, *rest, device=device)


def leaks(x):
    kept = []
    tx.fori_loop(0, 3, lambda k, s: kept.append(s + x) or s, x)
    return kept[-1]


def adds_in_place(x):
    total = np.zeros(2)
    total += x
    return total


GLOBAL = tx.Texture([0.0, 1.0])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x[0] > 0 else -x, r"Write np.where\(condition"),
        (lambda x: max(x[0], x[1]), "np.maximum"),
        (lambda x: math.sqrt(x[0]), r"np.sqrt\(x\) for math.sqrt"),
        (lambda x: sum(range(x[0].astype(int))), "tx.fori_loop"),
        (lambda x: np.ones(3)[x[0].astype(int)], "in_axes None"),
        (lambda x: x.__setitem__(0, 1), "cannot write"),
        (lambda x: x[2], "out of bounds"),
        (lambda x: np.sort(x), "np.sort cannot be used"),
        (lambda x: x * 1j, "cannot compute with complex"),
        (lambda x: None, "must return"),
        (lambda x: tx.fori_loop(0, 3, lambda k, s: s[0], x), "state like the one"),
        (lambda x: tx.fori_loop(0, x[0], lambda k, s: s, x), "must be integers"),
        (lambda x: tx.while_loop(lambda s: s > 0, lambda s: s, x), "one boolean"),
        (lambda x: GLOBAL.at(x), "pass the Texture as an argument"),
        (leaks, "outside the loop's body"),
        (adds_in_place, r"write a = a \+ b"),
    ],
)
def test_misuse_says_what_to_write(function, message):
    with pytest.raises((TypeError, IndexError), match=message):
        tx.vectorize(function)(np.ones((3, 2)))


def test_arrays_of_different_lengths():
    with pytest.raises(ValueError, match="'a' has 3, 'b' has 4"):
        tx.vectorize(lambda a, b: a + b)(np.ones(3), np.ones(4))


def test_it_compiles_for_the_gpu(ptx):
    def march(p, t, table):
        p = tx.while_loop(lambda p: t.at(p) < 1, lambda p: p + np.tanh(np.exp(p)) ** 1.5, p)
        return table[p[0].astype(int)], np.ceil(np.sin(p)), np.hypot(*p) % 2

    t = tx.Texture(np.ones((3, 3), "f4"), address="raise")
    with ptx() as code:
        tx.vectorize(march, (0, None, None))(np.ones((2, 2), "f4"), t, np.ones(50))
    assert len(code) == 1


def test_the_disk_cache_follows_the_function(tmp_path, monkeypatch):
    monkeypatch.setenv("TEXELS_CACHE_DIR", str(tmp_path))
    program = (
        "import sys, texels as tx; s = int(sys.argv[1]); print(*tx.vectorize(lambda x: s * x)([2]))"
    )
    for scale, entries in (3, 1), (3, 1), (4, 2):
        run = subprocess.run([sys.executable, "-c", program, str(scale)], capture_output=True)
        assert (int(run.stdout), len(list(tmp_path.glob("*/*")))) == (2 * scale, entries)


def test_a_loop_whose_body_draws_random_numbers_or_counts_is_refused():
    rng, counter = np.random.default_rng(0), iter(range(99))
    for body in lambda k, x: x + rng.normal(), lambda k, x: x + next(counter):
        walk = tx.vectorize(lambda x: tx.fori_loop(0, 9, body, x))  # noqa: B023
        with pytest.raises(TypeError, match="cannot draw random numbers"):
            walk(np.zeros(3))


def test_reductions_keep_their_axes():
    def shares(m):
        return m / m.sum(1, keepdims=True) + np.linalg.norm(m, axis=0, keepdims=True)

    matrices = np.random.default_rng(0).random((5, 2, 3))
    np.testing.assert_allclose(tx.vectorize(shares)(matrices), list(map(shares, matrices)))
