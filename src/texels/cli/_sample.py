"""`texels sample`."""


def sample() -> None:
    raise NotImplementedError
