"""Reading a launch's words inside a function that Numba types."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from texels.compiler._arguments import words_at
from texels.compiler._emitter import emitting
from texels.compiler._program import Program
from texels.compiler._span import gpu_index
from texels.compiler._value import Value
from texels.compiler.numba_bridge._types import NumbaTarget, numba_type_of, to_numba

CPU_WORDS = types.Bytes(types.uint8, 1, "C", readonly=True)


class GpuWords(types.Type):  # type: ignore[misc]
    """The block of words as a single CUDA parameter."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Words{count}")


@register_model(GpuWords)
class _GpuWordsModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, words: GpuWords) -> None:
        super().__init__(manager, words, ir.ArrayType(ir.IntType(64), words.count))


def reader(program: Program) -> Any:
    """Make a function from the words to (this GPU thread's item, all the items, the arguments)."""
    arguments_type = types.Tuple([numba_type_of(kind) for kind in program.types])
    result = types.Tuple([types.int64, types.int64, arguments_type])

    def lower(context: Any, code: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        (kind,), (block,) = signature.args, values
        with emitting(code, NumbaTarget(context, code)):
            if isinstance(kind, GpuWords):
                words = (Value(code.extract_value(block, k), np.int64) for k in range(kind.count))
                (items,), (first_block,), arguments = program.read(words)
                return to_numba(result, (gpu_index("x", first_block), items, arguments))
            data = context.make_array(kind)(context, code, block).data
            address = Value(code.ptrtoint(data, ir.IntType(64)), np.uint64)
            (items,), _, arguments = program.read(words_at(address))
            return to_numba(result, (0, items, arguments))

    return intrinsic(lambda _, words: (result(words), lower))
