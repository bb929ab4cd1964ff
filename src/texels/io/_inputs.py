"""Opening inputs, which may be compressed or may be pipes."""

import io
from pathlib import Path
from typing import Any, BinaryIO

from texels.io._errors import FormatError
from texels.io._outputs import PathLike

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def uncompressed_name(path: PathLike) -> Path:
    """Give the path without its `.gz`, `.bz2` or `.zst`, so that its suffix names the format."""
    name = Path(path)
    return name.with_suffix("") if name.suffix.lower() in _CODECS else name


def is_plain_file(path: PathLike) -> bool:
    """Whether the input is an uncompressed file, which has a size and can be read twice."""
    return Path(path).is_file() and Path(path).suffix.lower() not in _CODECS


class _Decompressed(io.RawIOBase):
    def __init__(self, path: PathLike, codec: str) -> None:
        self.name, self._codec, self._file = str(path), codec, Path(path).open("rb")  # noqa: SIM115
        import pyarrow

        self._stream = pyarrow.input_stream(self._file, codec)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto(buffer))
        except OSError as error:
            raise FormatError(f"{self.name}: not a whole {self._codec} file ({error})") from None

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()


def open_input(path: PathLike) -> BinaryIO:
    """Open a file or a pipe to read its bytes in order, decompressed if its suffix says so."""
    codec = _CODECS.get(Path(path).suffix.lower())
    return (
        io.BufferedReader(_Decompressed(path, codec), 1 << 16) if codec else Path(path).open("rb")
    )


def read_bytes(path: PathLike) -> bytes:
    with open_input(path) as file:
        return file.read()


def read_text(path: PathLike, contents: bytes | None = None) -> str:
    """Read a UTF-8 file, with every kind of line end as a newline.

    `contents` is the file's bytes, if the caller has read them: a pipe cannot be read twice.
    """
    stream = open_input(path) if contents is None else io.BytesIO(contents)
    try:
        with io.TextIOWrapper(stream, encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError as error:
        raise FormatError(
            f"{path}, byte {error.start}: not UTF-8 text. If it is the right file, save it as UTF-8"
        ) from None


def printable(text: object) -> str:
    """Give text that can be written as UTF-8, even if it holds a file name that is not."""
    return str(text).encode(errors="surrogateescape").decode(errors="backslashreplace")
