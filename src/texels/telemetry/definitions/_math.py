"""The operators of XTCE's math operations, which act on a stack of float64 arrays."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from texels.runtime import Native
from texels.telemetry.definitions._model import THIS, MathOperation

FACTORIALS = [*(float(math.factorial(n)) for n in range(171)), math.inf]


def _on_integers(function: Callable[..., Native]) -> Callable[..., Native]:
    return lambda xp, *operands: function(*(x.astype(np.int64) for x in operands))


def _factorial(xp: Any, x: Native) -> Native:
    rows = xp.clip(xp.nan_to_num(x), 0, len(FACTORIALS) - 1).astype(np.int64)
    return xp.where(x >= 0, xp.asarray(FACTORIALS)[rows], np.nan)


# Each operator has its number of operands, and NumPy's name for it or a function of NumPy and them.
OPERATORS: dict[str, tuple[int, Any]] = {
    **{name: (1, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "abs")},
    **{f"a{name}": (1, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{"ln": (1, "log"), "log": (1, "log10"), "e^x": (1, "exp"), "1/x": (1, "reciprocal")},
    **{"int": (1, "trunc"), "x!": (1, _factorial), "!": (1, "logical_not")},
    **{"+": (2, "add"), "-": (2, "subtract"), "*": (2, "multiply"), "/": (2, "divide")},
    **{"%": (2, "fmod"), "^": (2, "power"), "min": (2, "minimum"), "max": (2, "maximum")},
    **{"<": (2, "less"), "<=": (2, "less_equal"), ">": (2, "greater"), ">=": (2, "greater_equal")},
    **{
        "==": (2, "equal"),
        "!=": (2, "not_equal"),
        "&&": (2, "logical_and"),
        "||": (2, "logical_or"),
    },
    "y^x": (2, lambda xp, a, b: b**a),
    "atan2": (2, lambda xp, a, b: xp.arctan2(b, a)),
    "div": (2, lambda xp, a, b: xp.trunc(a / b)),
    "<<": (2, _on_integers(lambda a, b: a << b)),
    ">>": (2, _on_integers(lambda a, b: a >> b)),
    "&": (2, _on_integers(lambda a, b: a & b)),
    "|": (2, _on_integers(lambda a, b: a | b)),
    "xor": (2, _on_integers(lambda a, b: a ^ b)),
    "~": (1, _on_integers(lambda a: ~a)),
}
# These take so many operands, and put back those that are listed.
REARRANGEMENTS = {"swap": (2, (1, 0)), "drop": (1, ()), "dup": (1, (0, 0)), "over": (2, (0, 1, 0))}


def check_steps(operation: MathOperation) -> None:
    """Raise `ValueError` unless the steps are known, and leave exactly one value."""
    depth = 0
    for step in operation.steps:
        taken, given = 0, 1
        if step in REARRANGEMENTS:
            taken, given = REARRANGEMENTS[str(step)][0], len(REARRANGEMENTS[str(step)][1])
        elif isinstance(step, str) and step != THIS:
            if step not in OPERATORS:
                raise ValueError(f"the operator {step!r} is not supported")
            taken = OPERATORS[step][0]
        if depth < taken:
            raise ValueError(f"the operator {step!r} lacks an operand")
        depth += given - taken
    if depth != 1:
        raise ValueError(f"it leaves {depth} values, not one")


def calculate(xp: Any, operation: MathOperation, operand: Callable[[Any], Native]) -> Native:
    """Return a formula's value. `operand` gives the array for a reference or for `THIS`."""
    stack: list[Native] = []
    with np.errstate(all="ignore"):
        for step in operation.steps:
            if isinstance(step, str) and step in REARRANGEMENTS:
                count, order = REARRANGEMENTS[step]
                stack[-count:] = [stack[k - count] for k in order]
            elif isinstance(step, str) and step != THIS:
                count, function = OPERATORS[step]
                given = stack[-count:]
                value = (
                    getattr(xp, function)(*given)
                    if isinstance(function, str)
                    else function(xp, *given)
                )
                stack[-count:] = [xp.asarray(value, np.float64)]
            else:
                stack.append(
                    xp.asarray(step if isinstance(step, float) else operand(step), np.float64)
                )
    return stack[0]
