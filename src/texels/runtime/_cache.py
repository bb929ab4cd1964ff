"""Compiled kernels on disk, keyed on everything that their code depends on."""

import hashlib
import os
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numba

_DIGEST_BYTES = 32


@cache
def _build() -> str:
    """A digest of the package's source and of the compilers."""
    digest = hashlib.sha256(f"{sys.version}{numba.__version__}{llvmlite.__version__}".encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("TEXELS_CACHE_DIR") or Path(caches, "texels"))


def digest_of(description: str) -> str:
    return hashlib.sha256(f"{_build()}{description}".encode()).hexdigest()[:32]


def remembered(digest: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gave for this digest, in any process. A damaged or unwritable cache is a miss."""
    path = folder() / _build() / digest
    with suppress(OSError):
        stored = path.read_bytes()
        check, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if check == hashlib.sha256(code).digest():
            return code
    code = make()
    with suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        temporary = path.with_name(f"{digest}.{secrets.token_hex(4)}")
        temporary.write_bytes(hashlib.sha256(code).digest() + code)
        temporary.replace(path)
    return code
