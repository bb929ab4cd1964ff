"""Helpers for figures, which are drawn with no window and none of pyplot's global state."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from texels.io._inputs import printable
from texels.io._outputs import PathLike, atomic_output, check_writable
from texels.runtime import one_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def check_picture(path: PathLike) -> None:
    """Refuse, before any work is done, a path that cannot take a picture."""
    from matplotlib.backend_bases import FigureCanvasBase

    suffix = check_writable(path).suffix[1:].lower()
    one_of(f"the picture type of {path}", suffix, FigureCanvasBase.get_supported_filetypes())


@contextmanager
def new_figure(path: PathLike | None, size: tuple[float, float] = (6.0, 4.5)) -> Iterator["Figure"]:
    """Give a figure of `size` inches, saved to `path`, if given, when the block ends.

    Pass names from users' files through `escape_mathtext`.
    """
    from matplotlib.figure import Figure

    if path is not None:
        check_picture(path)
    figure = Figure(figsize=size, layout="constrained")
    yield figure
    if path is not None:
        with atomic_output(path) as temporary:
            figure.savefig(temporary, dpi=110)


def escape_mathtext(text: str) -> str:
    """Keep Matplotlib from reading text between dollar signs as mathematics."""
    return printable(text).replace("$", r"\$")
