"""Pictures, drawn with no window and none of pyplot's global state."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from texels.runtime._files import PathLike, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@contextmanager
def drawing(path: PathLike | None, size: tuple[float, float] = (6.0, 4.5)) -> Iterator["Figure"]:
    """A figure of `size` inches, saved to `path`, if given, when the block ends.

    Pass names from users' files through `plain`.
    """
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, layout="constrained")
    yield figure
    if path is not None:
        with replacing(path) as temporary:
            figure.savefig(temporary, dpi=110)


def plain(text: str) -> str:
    """The text, kept from being read as mathematics."""
    return text.replace("$", r"\$")
