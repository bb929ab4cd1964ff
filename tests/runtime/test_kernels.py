import math
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

import texels as tx
from texels.runtime import array_module, resolve


@numba.njit
def helper(x):
    return math.sqrt(x)


@tx.kernel
def roots(i, x, out, scale=1.0, signed=False):
    out[i] = scale * helper(abs(x[i]))
    if signed and x[i] < 0:
        out[i] = -out[i]


def test_a_users_kernel_takes_views_lists_and_keywords(device):
    table = np.array([[4.0, 0], [-9, 0]])
    roots[2](table[:, 0], table[:, 1], signed=True, device=device)
    assert table.tolist() == [[4, 2], [-9, -3]]
    roots[2]([16, 25], table[0], 2.0, device=device)
    assert table[0].tolist() == [8, 10]


def test_a_users_mistakes():
    out = np.zeros(3)
    with pytest.raises(IndexError):
        roots[10**6](np.ones(10**6), out)
    with pytest.raises(TypeError, match=r"roots\[n\]"):
        roots(out, out)
    with pytest.raises(TypeError, match="argument 'x'"):
        roots[1]("text", out)


def test_many_threads_at_once(device):
    points = np.random.default_rng(0).random((200_000, 1))

    def error(k):
        found = tx.Texture([0.0, k], address="mirror", device=device).sample(points)
        return np.abs(found - k * points[:, 0]).max()

    with ThreadPoolExecutor(6) as pool:
        assert max(pool.map(error, range(24))) < 1e-14


def large_sum(k):
    return tx.Texture([0.0, k]).sample(np.full((10**6, 1), 0.5)).sum()


def check_in_child():
    assert large_sum(4) == 2e6


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_fork():
    assert large_sum(2) == 1e6
    child = multiprocessing.get_context("fork").Process(target=check_in_child)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@tx.kernel
def spin(i, rounds, done):
    x = 0.0
    for _ in range(rounds):
        x = math.cos(x)
    done[i] = x


def test_ctrl_c_stops_a_long_run():
    done = np.zeros(10**6)
    spin[1](1, done)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        spin[len(done)](10**5, done)
    assert done[-1] == 0


@tx.kernel
def slow_after_a_while(i, cheap, done):
    x = 1.0
    for _ in range(0 if i < cheap else 10**4):
        x = math.cos(x)
    done[i] = x


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_costly_items_that_follow_cheap_ones(threads):
    done = np.zeros(10**6)
    slow_after_a_while[1](1, done)
    tx.set_threads(threads)

    def interrupt():
        while not done[200_000:].any():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            slow_after_a_while[len(done)](200_000, done)
    finally:
        tx.set_threads(None)
    assert np.count_nonzero(done[200_000:]) < 30_000  # A whole chunk would be 100,000 or more.


def test_items_that_were_put_off_are_all_done_once():
    @tx.kernel
    def add(i, totals):
        x = 1.0
        for _ in range(0 if i < 50_000 else 2000):
            x = math.cos(x)
        totals[i] += 1 + (x > 2)

    totals = np.zeros(60_000, int)
    add[len(totals)](totals)
    assert (totals == 1).all()


def test_work_within_a_shared_job_stays_on_its_thread():
    from texels.runtime import run_chunks

    def threads_used(work=lambda: None):
        used = set()

        def note(start, stop):
            used.add(threading.get_ident())
            time.sleep(0.005 * (stop - start))
            work()

        run_chunks(note, 8, grain=1)
        return len(used)

    inner = []
    tx.set_threads(4)
    try:
        assert threads_used(lambda: inner.append(threads_used())) > 1
        assert set(inner[1:]) == {1}  # The first chunk runs before the job is shared.
        assert threads_used() > 1
    finally:
        tx.set_threads(None)


@numba.njit
def write_at(out, k):
    out[k] = 1


@numba.njit("void(float64[:], int64)")
def write_beyond(out, k):
    write_at(out, k + 3)


def test_an_index_out_of_bounds_in_a_helper_raises():
    memory = np.zeros(8)
    write_beyond(memory[:4], 0)  # It is compiled with no checks.
    with pytest.raises(IndexError):
        tx.kernel(lambda i, out: write_beyond(out, i))[4](memory[:4])
    assert not memory[4:].any()


def test_repeated_calls_take_new_numbers_arrays_and_textures(device):
    @tx.kernel
    def shifted(i, t, pair, out, scale=2):
        out[i] = scale * t.at(pair[0]) + pair[1]

    xp = array_module(resolve(device))
    for k in range(4):
        out = xp.zeros(1)
        shifted[1](tx.Texture(xp.asarray([0.0, k])), (0.5, float(k)), out)
        assert out.tolist() == [2 * k]


def test_help_imports_no_numba():
    command = [sys.executable, "-X", "importtime", "-m", "texels", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "typer" in imported
    assert " numba" not in imported


def test_only_a_users_kernel_imports_numba():
    script = "import sys, texels as tx; tx.Texture([1.0, 2]).sample([0.5]); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"False"


def test_a_row_goes_on_as_a_vector_with_numpys_functions(device, ptx):
    @tx.kernel
    def follow(i, t, points, h, out):
        q, r = points[i], (0, 0.0, 0)
        for _ in range(4):
            q = q + h * t.at(q)
            r = r + t.at(q)
        v = t.at(q)
        out[i, 0], out[i, 1], out[i, 2] = np.dot(v, points[i]), np.linalg.norm(q), sum(v)
        out[i, 3], out[i, 4] = np.sum(np.cross(v, r)), t.shape[0] + t.shape[3] / t.ndim

    rng = np.random.default_rng(2)
    t = tx.Texture(rng.random((5, 6, 7, 3), "f4"), 3, "cubic")
    points, out = 3 * rng.random((9, 3), "f4"), np.empty((9, 5))
    follow[9](t, points, 0.25, out, device=device)
    q, r = points, 0
    for _ in range(4):
        q = q + 0.25 * t.sample(q)
        r = r + t.sample(q)
    v = t.sample(q)
    expected = (v * points).sum(1), np.linalg.norm(q, axis=1), v.sum(1), np.cross(v, r).sum(1)
    np.testing.assert_allclose(out, np.stack([*expected, np.full(9, 6)], 1), atol=1e-4)
    if device == "cpu":
        with ptx() as code:
            follow[8](t, points, 0.25, out)
        assert code
