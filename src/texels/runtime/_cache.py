"""Compiled kernels on disk, each under a digest of everything that its code depends on."""

import hashlib
import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")

MOST_BYTES = 256 << 20
"""The size that the folder is kept under. The entries that were used least recently go first."""

_CHECKSUM_BYTES = 32
_ENTRY_NAME = re.compile(r"(kernels|[0-9a-f]{16})/[0-9a-f]{32}(\.\w+)?")
_IMPORTED_PACKAGE = re.compile(rb"from texels\.(\w+)")
_SOURCE = Path(__file__).parents[1]
# Source that changed after this time may not be what Python loaded.
_LOADED_AT = time.time() - 1

_unchecked_bytes: int | None = None  # written by this process since it last measured the folder


class _Package(NamedTuple):
    digest: str
    is_loaded: bool  # whether the source that was digested is older than this process's copy
    imported: frozenset[str]


@cache
def package(name: str) -> _Package:
    """Read the source of one of the packages in texels."""
    paths = sorted((_SOURCE / name).rglob("*.py"))
    source = b"".join(path.read_bytes() for path in paths)
    return _Package(
        hashlib.sha256(source).hexdigest(),
        bool(paths) and all(path.stat().st_mtime < _LOADED_AT for path in paths),
        frozenset(found.decode() for found in _IMPORTED_PACKAGE.findall(source)),
    )


def source_digest(names: Iterable[str]) -> str | None:
    """Give a digest of these packages and all that they import, unless one has just changed."""
    digests, waiting = dict[str, str](), set(names)
    while waiting:
        found = package(name := waiting.pop())
        if not found.is_loaded:
            return None
        digests[name] = found.digest
        waiting |= found.imported - digests.keys()
    return key_of(repr(sorted(digests.items())))


def key_of(description: str) -> str:
    return hashlib.sha256(description.encode()).hexdigest()[:32]


def folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("TEXELS_CACHE_DIR") or Path(caches, "texels"))


def fetch(key: str | None, load: Callable[[bytes], T]) -> T | None:
    """Load an entry. One that is absent, damaged or cannot be loaded is a miss."""
    if key is None:
        return None
    path = folder() / "kernels" / key
    with suppress(Exception):
        stored = path.read_bytes()
        checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum == hashlib.sha256(code).digest():
            with suppress(OSError):
                os.utime(path)
            return load(code)
    return None


def store(key: str | None, code: bytes) -> None:
    """Write an entry, whole or not at all. A folder that cannot be written is no error."""
    if key is None:
        return
    path = folder() / "kernels" / key
    temporary = path.with_suffix(f".{os.urandom(4).hex()}")
    with suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        try:
            temporary.write_bytes(hashlib.sha256(code).digest() + code)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
        _limit_size(len(code))


def _limit_size(added: int) -> None:
    """Remove the oldest entries, on a process's first write and then once in a while."""
    global _unchecked_bytes
    slack = MOST_BYTES // 16
    if _unchecked_bytes is not None and _unchecked_bytes + added < slack:
        _unchecked_bytes += added
        return
    _unchecked_bytes, entries = 0, []
    for path in folder().glob("*/*"):
        if _ENTRY_NAME.fullmatch(f"{path.parent.name}/{path.name}"):
            with suppress(FileNotFoundError):  # Another process may be removing entries too.
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
    excess = sum(size for _, size, _ in entries) - (MOST_BYTES - slack)
    for _, size, path in sorted(entries):
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= size
        with suppress(OSError):
            path.parent.rmdir()
