"""Writing files so that each is whole or absent, and an old file outlives any failure."""

import errno
import os
import shutil
import signal
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from texels.runtime import uninterrupted

PathLike = str | os.PathLike[str]

_DESCRIPTORS = "/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/"
_WRITE_ERRORS = errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.EPIPE


class _Output(NamedTuple):
    name: Path  # as the user gave it
    temporary: Path
    target: Path | None  # the file to replace, behind any links; `None` for a pipe or a device


_finished: ContextVar[list[_Output] | None] = ContextVar("texels outputs", default=None)
_temporaries: set[Path] = set()


def is_stream(path: Path) -> bool:
    """Whether the path names a pipe or a device, which is written through and never replaced."""
    return os.path.abspath(path).startswith(_DESCRIPTORS) or (path.exists() and not path.is_file())


def check_writable(path: PathLike) -> Path:
    """Refuse, before any work is done, a path that cannot take a file."""
    name = Path(path)
    if name.is_dir():
        raise IsADirectoryError(f"cannot write {name}: it is a folder")
    if not is_stream(name):
        folder = Path(os.path.realpath(name)).parent if name.is_symlink() else name.parent
        if not folder.is_dir():
            raise FileNotFoundError(f"cannot write {name}: there is no folder {folder}")
        if not os.access(folder, os.W_OK):
            raise PermissionError(f"cannot write {name}: no permission for {folder}")
    return name


@contextmanager
def atomic_output(path: PathLike) -> Iterator[Path]:
    """Give an empty temporary file with the same suffix, which becomes `path` if all goes well.

    That happens when the block ends, or when the `outputs_together` block around it does. A link is
    followed, an old file's permissions are kept, and a pipe or a device is sent the bytes.
    """
    name = check_writable(path)
    target = None if is_stream(name) else Path(os.path.realpath(name))
    folder = Path(tempfile.gettempdir()) if target is None else target.parent
    temporary = folder / f".{name.stem[:40]}.{os.urandom(4).hex()}{name.suffix}"
    output = _Output(name, temporary, target)
    with outputs_together() as finished:
        _temporaries.add(temporary)
        try:
            with _naming(output):
                is_new = target is not None and not target.exists()
                temporary.touch(0o666 if is_new else 0o600, exist_ok=False)
                yield temporary
            finished.append(output)
        except BaseException:
            _discard(temporary)
            raise


@contextmanager
def outputs_together() -> Iterator[list[_Output]]:
    """Let no file that the block writes take its name until all of them are whole."""
    if (outer := _finished.get()) is not None:
        yield outer
        return
    finished: list[_Output] = []
    token = _finished.set(finished)
    with _cleaning_up_on_sigterm():
        try:
            yield finished
            for output in finished:
                with _naming(output):
                    _prepare(output)
            with uninterrupted():
                for output in finished:
                    if output.target is not None:
                        with _naming(output):
                            output.temporary.replace(output.target)
        finally:
            _finished.reset(token)
            for output in finished:
                _discard(output.temporary)


def _prepare(output: _Output) -> None:
    """Do all that can still fail, before any old file is replaced."""
    if output.target is None:
        with output.temporary.open("rb") as source, output.name.open("ab") as stream:
            shutil.copyfileobj(source, stream)
    elif output.target.exists():
        with output.temporary.open("rb+") as file:
            os.fsync(file.fileno())  # Some file systems report a full disk only now.
        old = output.target.stat()
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(output.temporary, old.st_uid, old.st_gid)
        output.temporary.chmod(stat.S_IMODE(old.st_mode))


def _discard(temporary: Path) -> None:
    temporary.unlink(missing_ok=True)
    _temporaries.discard(temporary)


@contextmanager
def _naming(output: _Output) -> Iterator[None]:
    """Make an error in writing the temporary file name the user's file."""
    try:
        yield
    except OSError as error:
        is_ours = str(error.filename) == str(output.temporary)
        if error.errno and (is_ours or (error.filename is None and error.errno in _WRITE_ERRORS)):
            raise OSError(error.errno, os.strerror(error.errno), str(output.name)) from None
        raise


@contextmanager
def _cleaning_up_on_sigterm() -> Iterator[None]:
    """Remove the temporary files before SIGTERM ends a program that has no handler of its own."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def terminate(*_: object) -> None:
        for temporary in list(_temporaries):
            _discard(temporary)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_temporaries.clear)
