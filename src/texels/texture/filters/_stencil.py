"""`Stencil`: a filter's weights along one axis, right at every edge and around NaN texels."""

from collections.abc import Sequence
from typing import NamedTuple

from texels.compiler import Value, isfinite, where


def times(weight: Value, texel: Value) -> Value:
    """Multiply so that zero wins over NaN and infinity."""
    return where((weight == 0) | (texel == 0), 0, weight * texel)


class Stencil(NamedTuple):
    """Stored texels, and their weights for the value and for each derivative in turn.

    Under `border`, there is one more weight, which is the fill's.
    """

    indices: tuple[Value, ...]
    weights: tuple[tuple[Value, ...], ...]
    undefined: Value  # The coordinate is NaN, or is infinite on a repeating axis.

    def apply(self, texels: Sequence[Value], order: int) -> Value:
        """Give the derivative of this order. Summing differences keeps nodes and constants exact."""
        pivot = self._heaviest(texels)
        pairs = zip(self.weights[order], texels, strict=True)
        first, *rest = (times(weight, texel - pivot) for weight, texel in pairs)
        return sum(rest, first) if order else pivot + sum(rest, first)

    def _heaviest(self, texels: Sequence[Value]) -> Value:
        most, heaviest = self.weights[0][0], texels[0]
        for weight, texel in zip(self.weights[0][1:], texels[1:], strict=True):
            most, heaviest = (
                where(weight > most, weight, most),
                where(weight > most, texel, heaviest),
            )
        return where(isfinite(heaviest), heaviest, 0)
