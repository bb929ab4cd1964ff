"""Multiplying every line of a grid by a matrix, in a kernel that a step can record."""

import math
from typing import NamedTuple

from texels.compiler import (
    Array,
    Span,
    Static,
    Value,
    cast,
    minimum,
    on_gpu,
    register_bytes,
    repeat,
    when,
)
from texels.fluid._grid import Grid
from texels.runtime import CPU, Packed, compiled

# The rows of a product that one item computes, which share each load from the right-hand factor.
CPU_ROWS, GPU_ROWS = 8, 4
# The products in one turn of a GPU thread's loop, whose loads are all in flight at once.
PRODUCTS_PER_TURN = 32
# Under this many cells, a GPU has too few threads unless each computes only one row.
MIN_CELLS_FOR_GPU_ROWS = 1 << 16


class ProductShape(NamedTuple):
    """The sizes in a product of (rows × inner) with each of a stack of (inner × columns)."""

    rows: Value
    inner: Value
    columns: Value


@compiled(grain=4096, threads=128)
def _multiply(
    span: Span,
    shape: ProductShape,
    height: int,
    is_wide: bool,
    a: Array,
    b: Array,
    scale: Array | None,
    out: Array,
) -> None:
    """Set out[n] = scale × (a @ b[n]). An item is `height` rows of one column of one product.

    With `is_wide`, the CPU takes two registers of columns at a time.
    """
    (n, block), terms = span.row, PRODUCTS_PER_TURN // height
    rows = [minimum(block * height + k, shape.rows - 1) for k in range(height)]
    a_rows = [a.shifted(row * shape.inner) for row in rows]
    for group in span.groups((1 + is_wide) * register_bytes() // out.dtype.itemsize):
        column = b.shifted(n * shape.inner * shape.columns + group.column)

        def add_term(k: Value, sums: tuple[Value, ...]) -> tuple[Value, ...]:
            b_k = column.load_lanes(k * shape.columns, group.lanes)  # noqa: B023
            return tuple(total + row.load(k) * b_k for total, row in zip(sums, a_rows, strict=True))

        def add_terms(turn: Value, sums: tuple[Value, ...]) -> tuple[Value, ...]:
            for k in range(terms):
                sums = add_term(turn * terms + k, sums)
            return sums

        sums, done = (cast(0, out.dtype).spread(group.lanes),) * height, cast(0, rows[0].dtype)
        if on_gpu():
            sums = repeat(shape.inner // terms, add_terms, sums)
            done = shape.inner // terms * terms
        sums = repeat(shape.inner - done, lambda k, sums: add_term(done + k, sums), sums)  # noqa: B023
        for k, total in enumerate(sums):
            start = (n * shape.rows + rows[k]) * shape.columns + group.column
            if scale is not None:
                total *= scale.load_lanes(start, group.lanes)
            with when(block * height + k < shape.rows):
                group.store(out.shifted(start - group.first), total)


def multiply_along_axis(
    grid: Grid,
    axis: int,
    matrix: Packed,
    transposed: Packed,
    values: Packed,
    scale: Packed | None,
    out: Packed,
) -> None:
    """Multiply each line of `values` along an axis by a matrix, and then each result by `scale`.

    The arrays are flat, have no ghosts, and can be read for two registers past their ends.
    """
    n, before, after = (
        grid.shape[axis],
        math.prod(grid.shape[:axis]),
        math.prod(grid.shape[axis + 1 :]),
    )
    if axis == grid.ndim - 1:
        products, rows, columns, factors = 1, before, n, (values, transposed)
    else:
        products, rows, columns, factors = before, n, after, (matrix, values)
    height = CPU_ROWS
    if grid.device != CPU:
        height = GPU_ROWS if math.prod(grid.shape) >= MIN_CELLS_FOR_GPU_ROWS else 1
    shape, items = ProductShape._make((rows, n, columns)), (products, -(-rows // height), columns)
    _multiply.run(grid.device, items, shape, Static(height), columns >= 32, *factors, scale, out)
