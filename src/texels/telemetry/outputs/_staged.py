"""`StagedFile`, an output that is appended to many times before it takes its name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from texels.io import atomic_output


class StagedFile:
    """The temporary file for `target`. Make it inside `outputs_together`, which renames it.

    It is open only while it is written, so there can be more than the limit on open files.
    """

    def __init__(self, target: Path) -> None:
        with atomic_output(target) as temporary:
            self.target, self.temporary = target, temporary

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Make an error in writing the temporary file name the user's file."""
        try:
            yield
        except OSError as error:
            if not error.errno:
                raise
            raise OSError(error.errno, os.strerror(error.errno), str(self.target)) from None

    def append(self, *blocks: bytes | memoryview) -> None:
        with self.naming_errors(), self.temporary.open("ab") as file:
            file.writelines(blocks)
