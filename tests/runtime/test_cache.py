"""The disk cache gives old code only when nothing that the code depends on has changed."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numba
import numpy as np
import pytest

import texels as tx
from texels.runtime import _cache


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TEXELS_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(_cache, "_LOADED_AT", float("inf"))
    _cache.package.cache_clear()
    yield tmp_path / "cache"
    _cache.package.cache_clear()


def answer(source, **names):
    """Define `body` afresh, as a new process would, and give its answer and whether it compiled."""
    namespace = {"__name__": "nowhere", "numba": numba, "np": np, **names}
    exec(textwrap.dedent(source), namespace)
    out = np.zeros(1)
    with numba.core.event.install_recorder("numba:compile") as compiles:
        tx.kernel(namespace["body"])[1](out)
    return out[0], bool(compiles.buffer)


SIGNATURE = """
@numba.njit(SIGNATURE)
def helper(x):
    return x / 2
def body(i, out):
    out[i] = helper(3)
"""


def test_a_helpers_signature(cache):
    assert answer(SIGNATURE, SIGNATURE="int64(int64)") == (1, True)
    assert answer(SIGNATURE, SIGNATURE="float64(int64)") == (1.5, True)
    assert answer(SIGNATURE, SIGNATURE="int64(int64)") == (1, False)


EARLY_RUN = """
GAIN = 1
@numba.njit
def helper():
    return GAIN
if EARLY:
    helper()
GAIN = 2
def body(i, out):
    out[i] = helper()
"""


def test_a_helper_that_ran_before_its_global_changed(cache):
    assert answer(EARLY_RUN, EARLY=True) == (2, True)
    assert answer(EARLY_RUN, EARLY=False) == (2, False)


FACTORY = """
def scaling(k):
    return numba.njit(lambda x: k * x)
a, b = scaling(2), scaling(3)
c = a if FIRST else b
def body(i, out):
    out[i] = a(1) + b(10) + c(100)
"""


def test_helpers_from_one_factory(cache):
    assert [answer(FACTORY, FIRST=first)[0] for first in (True, False)] == [232, 332]


def test_a_module_of_the_users_with_a_standard_name(cache, monkeypatch):
    for gain in 2, 3:
        monkeypatch.setitem(sys.modules, "profile", module := type(sys)("profile"))
        exec(f"import numba\nGAIN = {gain}\nf = numba.njit(lambda: {gain}0)", vars(module))
        source = "import profile\ndef body(i, out): out[i] = profile.GAIN + profile.f()"
        assert answer(source) == (11 * gain, True)


OVERLOAD = """
def helper(): ...
numba.extending.overload(helper)(lambda: lambda: GAIN)
def body(i, out):
    out[i] = helper()
"""


def test_what_cannot_be_proved_unchanged_is_not_stored(cache):
    assert [answer(OVERLOAD, GAIN=gain)[0] for gain in (2, 3)] == [2, 3]
    # Numba refers to an array of this size by its address.
    assert answer("def body(i, out): out[i] = TABLE[-1]", TABLE=np.arange(10.0**6))[0] == 999999
    assert not list(cache.glob("*/*"))


def test_an_entry_that_is_damaged_or_does_not_load_is_a_miss(cache):
    source = "def body(i, out): out[i] = 7"
    assert [answer(source), answer(source)] == [(7, True), (7, False)]
    (entry,) = cache.glob("*/*")
    entry.write_bytes(entry.read_bytes()[:-9])
    assert answer(source) == (7, True)
    _cache.store(entry.name, b"whole, but not code")
    assert answer(source) == (7, True)


def test_the_folder_is_bounded_and_loses_only_its_oldest_entries(cache, monkeypatch):
    monkeypatch.setattr(_cache, "MOST_BYTES", 16_000)
    (old_build := cache / ("a" * 16)).mkdir(parents=True)
    for path in old_build / ("b" * 32), cache / "notes.txt":
        path.write_bytes(bytes(1000))
        os.utime(path, (0, 0))
    for k in range(40):
        _cache.store(key := _cache.key_of(str(k)), bytes(1000))
        os.utime(cache / "kernels" / key, (k + 1, k + 1))
        assert _cache.fetch(_cache.key_of("0"), len) == 1000
    assert sum(path.stat().st_size for path in cache.glob("*/*")) <= 16_000
    assert {path.name for path in cache.iterdir()} == {"kernels", "notes.txt"}
    assert [_cache.fetch(_cache.key_of(k), len) for k in ("1", "39")] == [None, 1000]


SCRIPT = """
import sys, texels as tx
from texels import compiler
steps = []
for backend in compiler.CpuBackend, compiler.CudaBackend:
    for name in "trace", "compile":
        def noting(self, subject, name=name, method=getattr(backend, name)):
            steps.append(name)
            return method(self, subject)
        setattr(backend, name, noting)
print(tx.Texture([0.0, 1.0], device=sys.argv[1]).sample(0.25), *steps)
"""


def test_our_kernels_follow_only_the_source_that_they_depend_on(device, cache, tmp_path):
    source = tmp_path / "texels"
    shutil.copytree(Path(tx.__file__).parent, source)

    def after_editing(name, old, new):
        text = (source / name).read_text("utf-8")
        assert old in text
        (source / name).write_text(text.replace(old, new), "utf-8")
        for path in source.rglob("*.py"):
            os.utime(path, (10**9, min(path.stat().st_mtime - 5, 2 * 10**9)))
        command = [sys.executable, "-c", SCRIPT, device]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    assert after_editing("cli/_sample.py", "Interpolate", "Sample") == "0.25 trace compile"
    assert after_editing("cli/_sample.py", "Sample a", "Read a") == "0.25"
    linear = "texture/filters/_linear.py"
    assert after_editing(linear, "Linear interpolation", "Lines") == "0.25 trace"
    assert after_editing(linear, "fma(t, b,", "fma(t, 2 * b,") == "0.5 trace compile"


KERNEL = """
import sys, numpy as np, texels as tx
from numba.core import event

@tx.kernel
def scaled(i, t, out):
    out[i] = 2 * t.at(0.5)

with event.install_recorder("numba:compile") as compiles:
    scaled[1](tx.Texture([0.0, 1.0], device=sys.argv[1]), out := np.zeros(1))
print(out[0], bool(compiles.buffer) or "numba.cuda" in sys.modules)
"""


def test_a_second_process_loads_a_users_kernel_without_its_module(device, cache, tmp_path):
    (tmp_path / "first.py").write_text(KERNEL)

    def run(script):
        command = [sys.executable, "-c", script, device]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert run("import first") == ["1.0", "True"]
    (tmp_path / "first.py").unlink()
    assert run(KERNEL) == ["1.0", "False"]
