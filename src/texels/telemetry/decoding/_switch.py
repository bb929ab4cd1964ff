"""`Switch`, which finds the packets for each of many containers with one sort.

Testing each container's condition on every packet would cost their product.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from texels.runtime import Native, move, to_host
from texels.telemetry.decoding._scope import Scope
from texels.telemetry.definitions._model import Comparison, Condition, Container, Reference

# A sort costs about as much as this many comparisons of a column.
MIN_CHILDREN = 16


class Case(NamedTuple):
    """A child, and the rows whose key lets it match. `rows` is `None` if it ignores the key.

    `is_decided` says that the child's condition is known to hold in those rows.
    """

    child: Container
    rows: Native | None
    is_decided: bool


class Switch(NamedTuple):
    """The parameter that best tells a container's children apart, and each child's values of it."""

    key: Reference
    children: Sequence[Container]
    values: Sequence[set[int] | None]

    def cases(self, scope: Scope) -> Iterator[Case]:
        """Yield in order the children that any packet of the scope may match."""
        xp, (keys, present) = scope.xp, scope.fetch(self.key)
        if keys.dtype.kind not in "iu":
            yield from (Case(child, None, False) for child in self.children)
            return
        order, limits = xp.argsort(keys, kind="stable"), np.iinfo(keys.dtype)
        wanted = {
            v for values in self.values for v in values or () if limits.min <= v <= limits.max
        }
        ordered, sought = keys[order], move(np.array(list(wanted), keys.dtype), scope.device)
        bounds = (
            to_host(xp.searchsorted(ordered, sought, side)).tolist() for side in ("left", "right")
        )
        rows_by_key = {v: order[a:b] for v, a, b in zip(wanted, *bounds, strict=True) if a < b}
        for child, values in zip(self.children, self.values, strict=True):
            if values is None:
                yield Case(child, None, child.condition is None)
            elif found := [rows_by_key[value] for value in values if value in rows_by_key]:
                rows = found[0] if len(found) == 1 else xp.sort(xp.concatenate(found))
                yield Case(child, rows, present is True and _tests_only_equality(child.condition))


def find_switch(container: Container, scope: Scope) -> Switch | None:
    """Return a switch for a container's children, or `None` if it would not save time."""
    if len(container.children) < MIN_CHILDREN:
        return None
    required = [_required_values(child.condition) for child in container.children]
    distinct: dict[Reference, set[int]] = defaultdict(set)
    for by_parameter in required:
        for reference, values in by_parameter.items():
            distinct[reference] |= values
    key = max(distinct, key=lambda reference: len(distinct[reference]), default=None)
    if key is None or len(distinct[key]) < MIN_CHILDREN or scope.constant(key) is not None:
        return None
    return Switch(key, container.children, [by_parameter.get(key) for by_parameter in required])


def _required_values(condition: Condition | None) -> dict[Reference, set[int]]:
    """Return, for some raw parameters, the only values with which a condition can hold."""
    if condition is None:
        return {}
    if isinstance(condition, Comparison):
        is_raw_equality = condition.operator == "==" and not condition.left.calibrated
        if is_raw_equality and isinstance(condition.right, int):
            return {condition.left: {condition.right}}
        return {}
    if condition.negated:
        return {}
    parts = [_required_values(operand) for operand in condition.operands]
    if condition.require_all or not parts:
        return {reference: values for part in parts for reference, values in part.items()}
    common = (reference for reference in parts[0] if all(reference in part for part in parts))
    return {reference: set().union(*(part[reference] for part in parts)) for reference in common}


def _tests_only_equality(condition: Condition | None) -> bool:
    """Return whether a condition that has required values asks for nothing else."""
    if condition is None or isinstance(condition, Comparison):
        return True
    is_choice = not condition.require_all or len(condition.operands) == 1
    return (
        is_choice and not condition.negated and all(map(_tests_only_equality, condition.operands))
    )
