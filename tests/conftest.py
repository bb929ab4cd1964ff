import importlib
import os
import pkgutil
import signal
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import texels as tx
from texels.cli import main
from texels.runtime import Kernel, pack

# JAX would take most of the GPU's memory in each of the processes that run the tests.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# A shell starts a job in the background with Ctrl-C ignored, and the tests of it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("quick", deadline=None, derandomize=True, database=None, max_examples=40)
settings.load_profile("quick")

DATA = Path(__file__).parents[2] / "shared" / "data"
GPU = tx.devices()[-1]
needs_gpu = pytest.mark.skipif(not GPU.available, reason="no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)], scope="session")
def device(request):
    return request.param


@pytest.fixture(scope="session")
def cupy():
    if not GPU.available:
        pytest.skip("no GPU")
    return importlib.import_module("cupy")


@pytest.fixture(scope="session")
def data():
    """The folder of real inputs, which lies outside the project."""
    if not DATA.is_dir():
        pytest.skip("the real inputs are not in ../shared/data")
    return DATA


@pytest.fixture
def command(capsys):
    """Run `texels ...` in this process, for its `status`, `out` and `err`."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ending.value.code, out=out, err=err)

    return run


def kernels_of(package_name):
    package = importlib.import_module(f"texels.{package_name}")
    names = [
        module.name for module in pkgutil.walk_packages(package.__path__, f"texels.{package_name}.")
    ]
    things = [thing for name in names for thing in vars(importlib.import_module(name)).values()]
    kernels = {thing for thing in things if isinstance(thing, Kernel)}
    return {
        k for k in kernels if k.body.__module__.startswith(package.__name__) and not k.host_only
    }


@pytest.fixture
def ptx(monkeypatch):
    """`with ptx(package_name) as code:` compiles for the GPU every kernel that the block runs on the CPU.

    `code` is a list of PTX texts. If a package_name is named, the block must run each of its kernels.
    """
    pytest.importorskip("numba_cuda")
    run = Kernel.run

    @contextmanager
    def compiling(package_name=None):
        code, seen = [], set()

        def run_and_compile(kernel, device, size, *arguments, **options):
            ndim = len(size) if isinstance(size, tuple) else 1
            key = kernel, ndim, *(pack(argument).type for argument in arguments)
            if key not in seen and not kernel.host_only:
                seen.add(key)
                code.append(kernel.ptx(ndim, arguments))
                assert ".entry" in code[-1]
            run(kernel, device, size, *arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(Kernel, "run", run_and_compile)
            yield code
        missed = kernels_of(package_name) - {key[0] for key in seen} if package_name else ()
        assert not missed, f"never compiled: {[kernel.body.__name__ for kernel in missed]}"

    return compiling
