"""A repeated call replays a plan, and gives what the first call's checks and launches would."""

import numpy as np
import pytest

import texels as tx
from texels.runtime import (
    Call,
    LaunchSequence,
    Variable,
    array_module,
    compiled,
    constant,
    flat,
    in_sequence,
    on_host,
    planned,
    resolve,
)


@compiled()
def add_reversed(span, a, b, scale, out):
    for group in span.groups():
        group.store(out, scale * group.load(a) + b[b.size - 1 - group.first])


@pytest.fixture
def xp(device):
    return array_module(resolve(device))


def counted(second_operand=lambda call, b: call.read(call.view(b, "b"))):
    """Give a planned function, and a list that grows whenever its Python runs."""
    runs = []

    @planned
    def function(a, b, scale=1.0, out=None):
        runs.append(1)
        with Call(a, b, out) as call:
            first, second = call.read(call.view(a, "a")), second_operand(call, b)
            result = call.output(first.shape, first.dtype, out)
            add_reversed.run(
                call.device, first.size, flat(first), flat(second), scale, flat(result)
            )
            return call.result(result)

    return function, runs


def test_later_calls_run_no_python_and_use_their_own_arrays(xp):
    function, runs = counted()
    results = [function(xp.full(3, k, float), xp.arange(3.0)) for k in range(6)]
    assert [r.tolist() for r in results] == [[k + 2, k + 1, k] for k in range(6)]
    assert len(runs) == 2


def test_each_shape_type_option_and_layout_has_its_own_plan(xp):
    function, _ = counted()
    wide = xp.arange(8.0)
    cases = [(wide[:4], 1.0), (wide[:4], 2.0), (wide[::2], 1.0), (wide[1:5], 1.0), (wide, 1.0)]
    for a, scale in 4 * [*cases, (wide.astype("f4"), 1.0)]:
        found = function(a, xp.ones(len(a)), scale)
        assert (found.tolist(), found.dtype) == ((scale * a + 1).tolist(), a.dtype)


def test_arguments_that_are_one_array_or_overlap_the_result(xp):
    function, runs = counted()
    for _ in range(4):
        memory, out = xp.arange(8.0), xp.empty(4)
        a, b = memory[:4], memory[4:]
        assert function(a, a, out=out).tolist() == [3, 3, 3, 3]
        assert function(a, b, out=out) is out and out.tolist() == [7, 7, 7, 7]
    before = len(runs)
    assert function(a, b, out=memory[2:6]).tolist() == [7, 7, 7, 7]
    assert len(runs) == before + 1


def test_a_temporary_array_makes_no_plan_but_a_constant_table_does(xp, device):
    function, runs = counted(lambda call, b: 2 * call.read(b))
    assert [function(xp.zeros(1), xp.full(1, k)).item() for k in range(5)] == [0, 2, 4, 6, 8]
    assert len(runs) == 5
    table = constant(np.array([10.0]), resolve(device))
    function, runs = counted(lambda call, b: table)
    assert [function(xp.full(1, k), None).item() for k in range(5)] == [10, 11, 12, 13, 14]
    assert len(runs) == 2


def test_checks_still_refuse_after_a_plan_is_made():
    texture, points, out = tx.Texture([1.0, 2.0]), np.full((2, 1), 0.5), np.empty(2)
    for _ in range(3):
        texture.sample(points, out)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        texture.sample(points, out)
    with tx.timed() as times:
        texture.sample(points)
    assert times.compute > 0


@pytest.mark.parametrize("options", [{}, {"filter": "cubic"}, {"axes": [[0.0, 1.0, 5.0]]}])
def test_textures_of_one_kind_share_a_plan_but_not_their_values(xp, options):
    kept, point = tx.Texture(xp.zeros(3), **options), xp.ones(1)
    for k in range(5):
        values = xp.asarray([0.0, k, 0.0])
        kept.update(values)
        for texture in kept, tx.Texture(values, **options):
            assert texture.sample(point).item() == pytest.approx(k)
            assert texture.splat(point, xp.asarray(1.0 + k))[1].item() == pytest.approx(1 + k)


def test_a_sequence_repeats_kernels_and_other_steps_in_order(xp, device):
    with Call(device=device) as call:
        a, b, total = xp.ones(4), xp.arange(4.0), xp.zeros(4)

        def steps():
            add_reversed.run(call.device, 4, a, b, 2.0, total)
            in_sequence(call.device, lambda: xp.add(total, total, out=a))
            add_reversed.run(call.device, 0, a, b, 2.0, total)

        sequence = LaunchSequence(call.device, steps)
        expected = 2 * (2 + np.arange(4.0)[::-1])
        for k in range(3):
            assert a.tolist() == expected.tolist()
            b[...] = k
            sequence.replay()
            expected = 2 * (2 * expected + k)
        twice = LaunchSequence(call.device, lambda: [sequence.replay(), sequence.replay()])
        assert len(twice) == 2 * len(sequence)


def test_a_step_on_the_host_decides_again_at_each_replay(xp, device):
    with Call(device=device) as call:
        total, ones = xp.zeros(1), xp.ones(1)

        def count_to_a_multiple_of_five():
            while total.item() % 5:
                add_reversed.run(call.device, 1, total, ones, 1.0, total)

        def steps():
            add_reversed.run(call.device, 1, total, ones, 2.0, total)
            on_host(call.device, count_to_a_multiple_of_five)
            add_reversed.run(call.device, 1, total, ones, 1.0, total)

        sequence, seen = LaunchSequence(call.device, steps), []
        for _ in range(3):
            seen.append(total.item())
            sequence.replay()
        assert (len(sequence), seen) == (3, [6, 16, 36])


def test_a_variable_changes_with_no_new_plan(xp):
    function, runs = counted()
    a, b = xp.arange(4.0), xp.zeros(4)
    for scale in 1.5, 0.0, 3.25, 0.0, -7.0, 1e-300:
        assert function(a, b, Variable(scale)).tolist() == [scale * k for k in range(4)]
    assert len(runs) == 2


def test_advect_follows_its_time_step_from_call_to_call(xp):
    dye, wind = xp.arange(8.0)[None], xp.broadcast_to(xp.asarray([0.0, 1.0]), (1, 8, 2)).copy()
    for scheme in "linear", "maccormack":
        for dt in 0.5, 0.25, 0.75, 1.0, -0.5:
            assert float(tx.fluid.advect(dye, wind, dt, scheme)[0, 4]) == 4 - dt


def test_a_plan_follows_slices_of_its_arguments_and_its_result(xp):
    runs = []

    @planned
    def halves(a):
        runs.append(1)
        with Call(a) as call:
            given, out = call.read(call.view(a, "a")), call.output((8,), float)
            for part in slice(0, 4), slice(4, 8):
                add_reversed.run(call.device, 4, given[part], given[4:], 1.0, out[part])
            return call.result(out)

    kept = [xp.arange(8.0) * k for k in range(5)]
    for a in kept:
        assert halves(a).tolist() == (a + xp.tile(a[:3:-1], 2)).tolist()
    assert len(runs) == 2
