"""The error for a bad file."""


class FormatError(ValueError):
    """A file is not what it should be. The message names the file, and the line or byte offset.

    >>> import os, texels as tx
    >>> tx.Texture.from_table(os.devnull, ndim=1)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    texels.FormatError: ...: no rows of numbers
    """

    __module__ = "texels"
