"""Control flow, the lanes at the end of the work, and the errors for misusing the language."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from texels import compiler as k
from texels.compiler import Static
from texels.runtime import Call, Kernel, compiled


def run(kernel, device, size, out, *inputs):
    with Call(device=device) as call:
        moved = [call.read(x) if isinstance(x, np.ndarray) else x for x in (out, *inputs)]
        kernel.run(call.device, size, *moved)
        return call.result(moved[0])


@compiled()
def collatz_steps(span, out, starts):
    """Each lane leaves the loop on its own, by masking."""
    for group in span.groups(8):

        def step(state):
            n, steps = state
            following = k.where(n & 1 == 0, n >> 1, 3 * n + 1)
            return k.choose(n > 1, (following, steps + 1), state)

        start = group.load(starts)
        group.store(out, k.loop(lambda s: k.any_of(s[0] > 1), step, (start, 0 * start))[1])


def test_a_loop_with_a_condition(device):
    starts = np.array([1, 2, 3, 6, 7, 9, 27, 97, 871, 6171, 12])
    found = run(collatz_steps, device, 11, np.zeros(11, int), starts)
    assert found.tolist() == [0, 1, 7, 8, 16, 19, 111, 118, 178, 261, 9]


@compiled()
def branches(span, out, limits):
    for group in span.groups():
        n = limits[group.first]
        out[group.first, 0] = k.repeat(n, lambda j, total: total + j * j, 0)
        out[group.first, 1] = k.either(n % 2 == 0, lambda: {"x": n // 2}, lambda: {"x": -n})["x"]  # noqa: B023
        for j in k.count(1, n, 3):
            with k.when(j % 2 == 0):
                for _ in k.count(0, j):
                    out[group.first, 2] = out[group.first, 2] + 1


def test_nested_loops_and_branches(device):
    limits = np.arange(-2, 20)
    expected = [
        [sum(j * j for j in range(n)), -n if n % 2 else n // 2, sum(range(4, n, 6))] for n in limits
    ]
    assert run(branches, device, 22, np.zeros((22, 3), int), limits).tolist() == expected


@compiled(grain=16)
def doubled(span, out, source, lanes, two_passes):
    if two_passes:
        for group, prepared in span.in_two_passes(lambda g: g.load(source, 3).split(), 16, lanes):
            group.store(out, 2 * k.join_channels(prepared(0, group.lanes)))
    else:
        for group in span.groups(lanes):
            group.store(out, 2 * group.load(source, 3))


@pytest.mark.parametrize("lanes", [1, 4, 16])
@pytest.mark.parametrize("two_passes", [False, True])
@given(items=st.integers(0, 600))
def test_the_last_lanes_write_nothing_past_the_end(device, lanes, two_passes, items):
    source, out = np.arange(3.0 * items).reshape(-1, 3), np.full((items + 20, 3), -1.0)
    found = run(doubled, device, items, out, source, Static(lanes), two_passes)
    assert (found[:items] == 2 * source).all() and (found[items:] == -1).all()


@compiled(grain=5)
def positions(span, out):
    for group in span.groups(4):
        group.store(out, k.join_channels(group.position(np.int64)))


@given(shape=st.lists(st.integers(1, 19), min_size=1, max_size=3).map(tuple))
def test_a_launch_over_a_shape_visits_each_position(device, shape):
    found = run(positions, device, shape, np.zeros((*shape, len(shape)), int))
    assert (found == np.moveaxis(np.indices(shape), 0, -1)).all()


@compiled()
def count_even(span, out, numbers):
    for group in span.groups(8):
        for item in group.items_where(~(group.load(numbers) & 1 == 1)):
            out.atomic_add(numbers[item.first] % 3, 1)


def test_rare_items_are_visited_one_by_one_and_dead_lanes_never(device):
    numbers = np.arange(1, 14)
    assert run(count_even, device, 13, np.zeros(3, int), numbers).tolist() == [2, 2, 2]


@compiled(team=True, threads=64)
def reversed_rows(team, out, rows):
    staged = k.shared(np.int64, 100)
    for j in team.share(100):
        staged[j] = rows[team.index, j]
    team.wait()
    for j in team.share(100):
        out[team.index, j] = staged[99 - j]


def test_a_team_shares_memory(device):
    rows = np.arange(300).reshape(3, 100)
    assert (run(reversed_rows, device, 3, 0 * rows, rows) == rows[:, ::-1]).all()


def test_an_error_in_a_cpu_kernel_is_raised():
    kernel = Kernel(lambda span, out: k.require(out[0] > 0, "it must be positive"))
    kernel.run("cpu", 1, np.ones(1))
    with pytest.raises(ValueError, match="it must be positive"):
        kernel.run("cpu", 1, np.zeros(1))


def number_assigned_in_a_branch(span, out):
    x = 1.0
    with k.when(out[0] > 5):
        x = 2.0
    out[0] = x


def constant_from_a_branch(span, out):
    x = k.cast(1.0, out.dtype)
    with k.when(out[0] > 5):
        x = k.cast(2.0, out.dtype)
    out[0] = x


def sum_carried_through_count(span, out):
    total = 0.0
    for j in k.count(0, 3):
        total = total + out[j]
    out[0] = total


def value_from_the_other_side(span, out):
    made = []
    k.either(out[0] > 0, lambda: made.append(out[1]), lambda: out.store(0, made[0]))


def break_from_count(span, out):
    for j in k.count(0, 3):
        out[j] = 1
        break


def python_if(span, out):
    if out[0] > 0:
        out[0] = 1


def branch_on_lanes(span, out):
    for group in span.groups(4):
        with k.when(group.load(out) > 0):
            out[0] = 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (number_assigned_in_a_branch, "'x' is assigned inside a when"),
        (constant_from_a_branch, r"made inside a when\(\) block"),
        (sum_carried_through_count, "made inside a loop"),
        (value_from_the_other_side, "made inside a side of either"),
        (break_from_count, "break or return"),
        (python_if, "not known when compiling"),
        (branch_on_lanes, "any_of"),
        (lambda span, out: k.repeat(3, lambda j, total: total + out[j], 0), "becomes a float"),
        (lambda span, out: k.repeat(3, lambda j, s: (s, s), 0), "state of the kind"),
        (lambda span, out: k.either(out[0] > 0, lambda: 1, lambda: (1, 2)), "different kinds"),
        (lambda span, out: k.either(out[0], lambda: 1, lambda: 2), "boolean"),
        (lambda span, out: span.first * 0.5, "needs a float operand"),
        (lambda span, out: out[0] & 1, "takes integers"),
    ],
)
def test_misuse_is_a_clear_error(body, message):
    out = np.zeros(4)
    with pytest.raises(TypeError, match=message):
        Kernel(body).run("cpu", 1, out)
    assert not out.any()


def test_a_value_cannot_pass_to_another_kernel():
    kept = []
    Kernel(lambda span, out: kept.append(out[0])).run("cpu", 1, np.zeros(1))
    with pytest.raises(TypeError, match="made inside another kernel"):
        Kernel(lambda span, out: out.store(0, kept[0])).run("cpu", 1, np.zeros(1))
