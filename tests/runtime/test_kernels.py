import math
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

import texels as tx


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


SCRIPT = """
import sys, numpy as np, texels as tx
from numba.core import event

@tx.kernel
def scaled(i, t, out):
    out[i] = SCALE * t.at(0.5)

with event.install_recorder("numba:compile") as compiles:
    t, out = tx.Texture([0.0, 1.0], device=DEVICE), np.zeros(1)
    scaled[1](t, out)
    print(out[0] + t.sample([1.0]), bool(compiles.buffer), "numba.cuda" in sys.modules)
"""


def test_a_second_process_compiles_nothing_unless_the_code_changed(device, tmp_path):
    def run(scale):
        script = f"SCALE, DEVICE = {scale}, {device!r}\n{SCRIPT}"
        environment = {**os.environ, "TEXELS_CACHE_DIR": str(tmp_path)}
        value, *compiled = subprocess.check_output(
            [sys.executable, "-c", script], env=environment
        ).split()
        return float(value), b"True" in compiled

    assert [run(2), run(2)] == [(2, True), (2, False)]
    for stored in tmp_path.glob("*/*"):
        stored.write_bytes(stored.read_bytes()[:-9])
    assert run(4) == (3, True)


def test_a_cached_kernel_outlives_the_module_that_it_was_written_in(tmp_path):
    body = f"SCALE, DEVICE = 2, 'cpu'\n{SCRIPT}"
    (tmp_path / "first.py").write_text(body)
    options = {"env": {**os.environ, "TEXELS_CACHE_DIR": str(tmp_path / "cache")}, "cwd": tmp_path}
    subprocess.run([sys.executable, "-c", "import first"], check=True, **options)
    (tmp_path / "first.py").unlink()
    for script in body, f"exec({body!r}, {{'__name__': 'nowhere'}})":
        output = subprocess.check_output([sys.executable, "-c", script], **options)
        assert output.split()[:2] == [b"2.0", b"False"]


def test_help_imports_no_numba():
    command = [sys.executable, "-X", "importtime", "-m", "texels", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "typer" in imported
    assert " numba" not in imported
