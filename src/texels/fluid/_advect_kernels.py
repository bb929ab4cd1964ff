"""Semi-Lagrangian advection: each node takes the value from where its fluid came."""

from texels.runtime import Array, Group, Span, Value, compiled
from texels.texture import Sampler, store_samples


@compiled(grain=16384, threads=128, resident=12)
def carry(
    span: Span,
    field: Sampler,
    velocity: Array,
    width: int,
    order: tuple[int, ...],
    dt: Value,
    out: Array,
) -> None:
    """`velocity` has `width` numbers a node; `order` says which of them lies along each axis."""

    def departure(group: Group) -> tuple[Value, ...]:
        speeds = group.load(velocity, width).split()
        return tuple(
            x - dt * speeds[k] for x, k in zip(group.position(dt.dtype), order, strict=True)
        )

    store_samples(span, field, departure, out)
