"""Live sources: pipes, sockets and growing files, whose bytes are taken as they arrive."""

import io
import os
import select
import socket
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

from texels.io import FormatError, is_plain_file, uncompressed_name

LOOPBACK = "127.0.0.1"
READ_BYTES = 1 << 20
GATHER_SECONDS = 0.02  # for which bytes are gathered after the first has arrived
POLL_SECONDS = 0.02
IDLE_SECONDS = 0.5
UDP_BUFFER_BYTES = 8 << 20  # asked of the system, to hold what arrives while a batch is decoded


class TruncatedError(FormatError):
    """A file became shorter while it was followed."""


BREAKS = ConnectionError, TimeoutError, TruncatedError
"""What ends a live source in the middle, and leaves all that came before it good."""


def is_address(item: Any) -> bool:
    """Return whether an input is "-", for standard input, or the address of a socket."""
    return isinstance(item, str) and (item == "-" or item.lower().startswith(("tcp://", "udp://")))


def is_live(item: Any) -> bool:
    """Return whether an input's bytes may arrive over time."""
    if is_address(item) or hasattr(item, "recv_into"):
        return True
    if isinstance(item, str | os.PathLike):
        path = Path(item)
        return (path.is_fifo() or path.is_char_device()) and uncompressed_name(path) == path
    return isinstance(item, io.RawIOBase | io.BufferedReader) and not item.seekable()


class Feed(Protocol):
    """One live source."""

    def read(self, seconds: float) -> bytes | None:
        """Return what arrives within this time: `None` if nothing does, and b"" at the end."""


class _SocketFeed:
    def __init__(self, connection: Any) -> None:
        self.connection = connection

    def read(self, seconds: float) -> bytes | None:
        decrypted = getattr(self.connection, "pending", int)()  # TLS may hold bytes already
        if not decrypted and not select.select([self.connection], [], [], seconds)[0]:
            return None
        received: bytes = self.connection.recv(1 << 16)
        return received or (None if self.connection.type == socket.SOCK_DGRAM else b"")


class _ListenerFeed:
    """Accepts one connection, and reads it to its end."""

    def __init__(self, listener: socket.socket, closing: ExitStack) -> None:
        self.listener, self.closing = listener, closing
        self.accepted: Feed | None = None

    def read(self, seconds: float) -> bytes | None:
        if self.accepted is not None:
            return self.accepted.read(seconds)
        if select.select([self.listener], [], [], seconds)[0]:
            self.accepted = _SocketFeed(self.closing.enter_context(self.listener.accept()[0]))
            self.listener.close()
        return None


class _PipeFeed:
    """Reads a file object. `may_hold_bytes` says that its own buffer may not be empty yet."""

    def __init__(self, file: Any, may_hold_bytes: bool) -> None:
        self.file, self.may_hold_bytes = file, may_hold_bytes
        try:
            self.can_select = file.fileno() >= 0 and os.name == "posix"
        except OSError:
            self.can_select = False

    def read(self, seconds: float) -> bytes | None:
        if self.can_select and not self.may_hold_bytes:
            if not select.select([self.file], [], [], seconds)[0]:
                return None
        elif seconds < POLL_SECONDS and not self.may_hold_bytes:
            return None  # A read could block, and bytes that have arrived are waiting.
        self.may_hold_bytes = False
        received: bytes | None = getattr(self.file, "read1", self.file.read)(READ_BYTES)
        return received


class _GrowingFileFeed:
    def __init__(self, file: Any) -> None:
        self.file = file

    def read(self, seconds: float) -> bytes | None:
        if received := self.file.read(READ_BYTES):
            return bytes(received)
        if os.fstat(self.file.fileno()).st_size < self.file.tell():
            raise TruncatedError(f"{self.file.name}: the file became shorter while it was followed")
        time.sleep(seconds)
        return None


def _open_address(address: str, closing: ExitStack) -> Feed:
    """Connect to a TCP server, or listen for TCP or UDP at the address given and no other."""
    parts, port = urlsplit(address), None
    with suppress(ValueError):
        port = parts.port
    if not port or parts.path.strip("/") or parts.query not in ("", "listen"):
        raise ValueError(
            f"{address} is not an address; write tcp://HOST:PORT to connect, or to listen, "
            "tcp://HOST:PORT?listen or udp://HOST:PORT"
        )
    host = parts.hostname or LOOPBACK
    try:
        if parts.scheme == "tcp" and parts.hostname and not parts.query:
            return _SocketFeed(closing.enter_context(socket.create_connection((host, port))))
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        if parts.scheme == "tcp":
            listener = closing.enter_context(socket.create_server((host, port), family=family))
            return _ListenerFeed(listener, closing)
        receiver = closing.enter_context(socket.socket(family, socket.SOCK_DGRAM))
        with suppress(OSError):  # Some systems refuse so large a buffer, and keep their own size.
            receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, UDP_BUFFER_BYTES)
        receiver.bind((host, port))
        return _SocketFeed(receiver)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), address) from None


@contextmanager
def open_feed(item: Any, follow: bool = False) -> Iterator[Feed]:
    """Open a live source, or with `follow` a file that grows. What the caller opened stays open."""
    with ExitStack() as closing:
        if isinstance(item, str) and item == "-":
            yield _PipeFeed(sys.stdin.buffer, may_hold_bytes=False)
        elif is_address(item):
            yield _open_address(item, closing)
        elif hasattr(item, "recv_into"):
            yield _SocketFeed(item)
        elif isinstance(item, str | os.PathLike):
            file = closing.enter_context(Path(item).open("rb", buffering=0))
            if not is_live(item) and not is_plain_file(item):
                raise ValueError(f"{item} is compressed, so it cannot be followed")
            yield _PipeFeed(file, may_hold_bytes=False) if is_live(item) else _GrowingFileFeed(file)
        elif is_live(item):
            yield _PipeFeed(item, may_hold_bytes=hasattr(item, "read1"))
        elif follow and isinstance(item, io.FileIO | io.BufferedReader) and _is_regular(item):
            yield _GrowingFileFeed(item)
        else:
            raise TypeError(f"only a file can be followed, not {type(item).__name__}")


def _is_regular(file: Any) -> bool:
    return stat.S_ISREG(os.fstat(file.fileno()).st_mode)


def arrivals(feed: Feed, size: int, stop: threading.Event | None) -> Iterator[bytes]:
    """Yield what has arrived, soon after it does, in pieces of up to about `size` bytes.

    It yields b"" now and then while nothing arrives, and ends with the source or when `stop` is set.
    """
    pieces, total, deadline = list[bytes](), 0, time.monotonic()
    while not (stop and stop.is_set()):
        wait = max(deadline - time.monotonic(), 0) if pieces else POLL_SECONDS
        try:
            piece = feed.read(wait)
        except BREAKS:
            yield b"".join(pieces)
            raise
        if piece == b"":
            break
        if piece:
            deadline = deadline if pieces else time.monotonic() + GATHER_SECONDS
            pieces.append(piece)
            total += len(piece)
        late = time.monotonic() - deadline
        if (pieces and (not piece or total >= size or late >= 0)) or late >= IDLE_SECONDS:
            yield b"".join(pieces)
            pieces, total, deadline = [], 0, time.monotonic()
    if pieces:
        yield b"".join(pieces)


def read_to_end(item: Any) -> bytes:
    """Return all the bytes of a live source that ends."""
    is_udp = isinstance(item, str) and item.lower().startswith("udp")
    if is_udp or getattr(item, "type", None) == socket.SOCK_DGRAM:
        raise ValueError("a UDP source never ends, so it cannot be read whole; use `batches`")
    with open_feed(item) as feed:
        return b"".join(arrivals(feed, READ_BYTES, None))
