"""`Program`: a kernel's body with all that its machine code depends on."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from texels.compiler._arguments import ArgumentType, read_argument
from texels.compiler._value import Value


@dataclass(frozen=True)
class Program:
    """A body `body(span, *arguments)` for a launch over `ndim` axes, with arguments of `types`.

    `threads` is the size of a GPU block. `resident` is the number of blocks that must fit on a
    multiprocessor, or a function of the body's arguments that gives it. With `team`, the body is
    given a `Team` for each item in place of a `Span`.

    The launch's words are its shape, its first GPU block along each axis, and then the arguments.
    """

    body: Callable[..., None]
    ndim: int
    types: tuple[ArgumentType, ...]
    threads: int
    resident: int | Callable[..., int | None] | None
    team: bool

    @property
    def word_count(self) -> int:
        return 2 * self.ndim + sum(len(kind.is_address) for kind in self.types)

    def read(
        self, words: Iterator[Value]
    ) -> tuple[tuple[Value, ...], tuple[Value, ...], tuple[Any, ...]]:
        """Read the launch's shape, its first blocks and the body's arguments."""
        shape, first_blocks = (tuple(itertools.islice(words, self.ndim)) for _ in range(2))
        return shape, first_blocks, tuple(read_argument(t.structure, words) for t in self.types)
