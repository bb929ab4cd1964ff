"""What a user's function sees under `vectorize`: NumPy's rules on top of the kernel language."""

from texels.compiler.traced._function import ItemFunction, Parameter
from texels.compiler.traced._loops import fori_loop, is_tracing, map_state, while_loop

__all__ = ["ItemFunction", "Parameter", "fori_loop", "is_tracing", "map_state", "while_loop"]
