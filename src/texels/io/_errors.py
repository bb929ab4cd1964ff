"""The error for a bad file."""


class FormatError(ValueError):
    """A file is not what it should be. The message names the file, and the line or byte offset."""

    __module__ = "texels"
