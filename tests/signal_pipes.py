"""Pipes as inputs."""

import os
from contextlib import contextmanager


@contextmanager
def piped(*contents):
    """Give the path of a pipe for each few bytes, as a shell's `<(...)` does."""
    pipes = [os.pipe() for _ in contents]
    try:
        for (_, writing), data in zip(pipes, contents, strict=True):
            with open(writing, "wb") as file:
                file.write(data)
        yield [f"/dev/fd/{reading}" for reading, _ in pipes]
    finally:
        for reading, _ in pipes:
            os.close(reading)
