"""Makes formulas callable from functions that Numba types, such as a user's kernel.

To find the type of a call, the formula is traced into a function that is thrown away. To compile
the call, it is traced again.
"""

import hashlib
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, errors, imputils
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import NativeValue, box, lower_builtin, models, register_model, unbox
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype, from_dtype

from texels.compiler._arguments import ArgumentType, ArrayType, placeholder, read_argument, words_at
from texels.compiler._emitter import builder, emitting, on_gpu, target
from texels.compiler._memory import Array
from texels.compiler._tree import Branch, describe, flatten, unflatten
from texels.compiler._value import Value, cast, element_type, is_number, match
from texels.compiler._vector import Complex, Vector, components_of


class NumbaTarget:
    """The target of a formula that is traced into a function of Numba's."""

    register_bytes = 32  # Such a formula has one lane.

    def __init__(self, context: Any, code: ir.IRBuilder) -> None:
        self.context = context
        # No formula that Numba can reach depends on the model of the GPU.
        self.capability = (0, 0) if code.module.triple.startswith("nvptx") else None

    def emit_error(self, message: str) -> None:
        self.context.call_conv.return_user_exc(builder(), ValueError, (message,))


def context() -> Any:
    return target().context


class TreeType(types.Type):  # type: ignore[misc]
    """Numba's type for a tree of scalars."""

    def __init__(self, structure: Hashable, dtypes: tuple[np.dtype, ...]) -> None:
        self.structure, self.dtypes = structure, dtypes
        self.kind = structure.kind  # type: ignore[attr-defined]
        digest = hashlib.sha256(f"{describe(structure)}{dtypes}".encode()).hexdigest()
        super().__init__(f"{self.kind.__name__}_{digest[:16]}")


class VectorType(TreeType, types.IterableType):  # type: ignore[misc]
    @property
    def iterator_type(self) -> Any:
        return result_type(_components, (self,)).iterator_type

    def unify(self, _: Any, other: Any) -> Any:
        """Let a variable that starts as an array's row or a tuple go on as a vector."""
        if isinstance(other, types.Array):
            dtypes = [as_dtype(other.dtype)] * len(self.dtypes) if other.ndim == 1 else []
        elif isinstance(other, types.BaseTuple):
            dtypes = [
                as_dtype(k)
                for k in map(types.unliteral, other)
                if k in types.real_domain | types.integer_domain
            ]
        else:
            is_alike = isinstance(other, VectorType) and other.structure == self.structure
            dtypes = other.dtypes if is_alike else []
        if len(dtypes) != len(self.dtypes):
            return None
        return VectorType(self.structure, (np.result_type(*dtypes, *self.dtypes),) * len(dtypes))


@register_model(TreeType)
@register_model(VectorType)
class _TreeModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, tree: TreeType) -> None:
        super().__init__(manager, tree, ir.LiteralStructType(map(element_type, tree.dtypes)))


def from_numba(kind: Any, code: ir.Value) -> Any:
    """What a formula sees of a Numba value."""
    if isinstance(kind, types.StringLiteral):
        return kind.literal_value
    if isinstance(kind, types.Integer | types.Float | types.Boolean):
        return Value(code, as_dtype(types.unliteral(kind)))
    if isinstance(kind, TreeType):
        codes = (builder().extract_value(code, k) for k in range(len(kind.dtypes)))
        return unflatten(kind.structure, map(Value, codes, kind.dtypes))
    if isinstance(kind, types.BaseTuple):
        return tuple(map(from_numba, kind, cgutils.unpack_tuple(builder(), code, len(kind))))
    if isinstance(kind, types.Array):
        array = context().make_array(kind)(context(), builder(), code)
        lengths = types.UniTuple(types.int64, kind.ndim)
        address = Value(builder().ptrtoint(array.data, ir.IntType(64)), np.uint64)
        shape, strides = from_numba(lengths, array.shape), from_numba(lengths, array.strides)
        return Array(address, shape, as_dtype(kind.dtype), strides, "any")
    raise TypeError(f"texels cannot take a value of type {kind} here")


def numba_type(thing: Any) -> Any:
    if thing is None:
        return types.none
    if is_number(thing):
        return from_dtype(match(thing)[0].dtype)
    if isinstance(thing, Complex):
        return types.complex64 if thing.real.dtype == np.float32 else types.complex128
    if type(thing) is tuple:
        return types.Tuple([numba_type(part) for part in thing])
    leaves, structure = flatten(thing)
    kind = VectorType if isinstance(thing, Vector) else TreeType
    return kind(structure, tuple(match(leaf)[0].dtype for leaf in leaves))


def to_numba(kind: Any, thing: Any) -> ir.Value:
    if thing is None:
        return context().get_dummy_value()
    if is_number(thing):
        return cast(thing, as_dtype(kind)).code
    if isinstance(kind, types.Array):
        return _numba_array(kind, thing)
    if isinstance(kind, types.BaseTuple):
        return context().make_tuple(builder(), kind, list(map(to_numba, kind, thing)))
    return cgutils.make_anonymous_struct(builder(), [match(x)[0].code for x in flatten(thing)[0]])


def _numba_array(kind: Any, array: Array) -> ir.Value:
    result = context().make_array(kind)(context(), builder())
    shape, itemsize = array.shape[: kind.ndim], as_dtype(kind.dtype).itemsize
    strides: Sequence[Any] = array.strides or [
        itemsize * np.prod([1, *shape[k + 1 :]], dtype=object) for k in range(kind.ndim)
    ]
    pointee = context().get_data_type(kind.dtype)
    data = builder().inttoptr(array.address.code, pointee.as_pointer(1 if on_gpu() else 0))
    populate_array(
        result,
        data=builder().addrspacecast(data, pointee.as_pointer()) if on_gpu() else data,
        shape=[length.code for length in shape],
        strides=[cast(stride, np.int64).code for stride in strides[: kind.ndim]],
        itemsize=itemsize,
        meminfo=None,
    )
    return result._getvalue()


@contextmanager
def _type_inference() -> Iterator[None]:
    """Trace formulas for the types of their results alone."""
    cpu = cpu_target.target_context
    signature = cpu.call_conv.get_function_type(types.none, [])
    function = ir.Function(cpu.create_module("inference"), signature, "inference")
    code = ir.IRBuilder(function.append_basic_block())
    with emitting(code, NumbaTarget(cpu, code)):
        yield


@cache
def numba_type_of(kind: ArgumentType) -> Any:
    """Give Numba's type for a kernel's argument."""
    array = kind.structure
    if not isinstance(array, ArrayType):
        with _type_inference():
            return numba_type(placeholder(kind))
    if array.dtype == np.float16:
        raise TypeError("a kernel cannot index a float16 array: make it a Texture, or float32")
    layout = "C" if array.contiguous else "A"
    return types.Array(from_dtype(array.dtype), array.ndim, layout, readonly=not array.writable)


@cache
def result_type(formula: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    with _type_inference():
        undefined = [ir.Constant(context().get_value_type(kind), ir.Undefined) for kind in kinds]
        try:
            return numba_type(formula(*map(from_numba, kinds, undefined)))
        except (TypeError, LookupError) as error:
            raise errors.TypingError(str(error)) from None


def _signature(formula: Callable[..., Any], kinds: Sequence[Any]) -> Any:
    general = tuple(k if isinstance(k, types.StringLiteral) else types.unliteral(k) for k in kinds)
    return result_type(formula, general)(*general)


def lowering(formula: Callable[..., Any]) -> Callable[..., ir.Value]:
    def lower(numba_context: Any, code: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        with emitting(code, NumbaTarget(numba_context, code)):
            result = formula(*map(from_numba, signature.args, arguments))
            return to_numba(signature.return_type, result)

    return lower


def _template(name: Any, generic: Callable[..., Any]) -> type:
    members = {"key": name, "generic": generic, "prefer_literal": True}
    return type("Formula", (templates.AbstractTemplate,), members)


@cache
def _method_template(method: Callable[..., Any]) -> type:
    """Teach Numba to type and compile calls of an `exposed` method."""

    def generic(template: Any, kinds: Sequence[Any], keywords: Any) -> Any:
        if keywords:
            raise errors.TypingError(f"{method.__name__} takes no keywords inside a kernel")
        whole = _signature(method, (template.this, *kinds))
        return templates.signature(whole.return_type, *whole.args[1:], recvr=template.this)

    lower_builtin(method, TreeType, types.VarArg(types.Any))(lowering(method))
    return _template(method, generic)


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):  # type: ignore[misc]
    key = TreeType

    def generic_resolve(self, tree: TreeType, name: str) -> Any:
        member = getattr(tree.kind, name, None)
        if getattr(member, "is_exposed", False):
            return types.BoundFunction(_method_template(member), tree)
        if isinstance(member, property) or name in tree.kind.__annotations__:
            return result_type(operator.attrgetter(name), (tree,))
        return None


@imputils.lower_getattr_generic(TreeType)  # type: ignore[untyped-decorator]
def _attribute(
    numba_context: Any, code: ir.IRBuilder, tree: TreeType, value: ir.Value, name: str
) -> Any:
    read = operator.attrgetter(name)
    return lowering(read)(numba_context, code, _signature(read, (tree,)), (value,))


def expose_operator(name: Any, formula: Callable[..., Any], *patterns: tuple[Any, ...]) -> None:
    def generic(_: Any, kinds: Sequence[Any], keywords: Any) -> Any:
        for pattern in patterns:
            if len(kinds) == len(pattern) and all(map(isinstance, kinds, pattern)):
                return _signature(formula, kinds)
        return None

    templates.infer_global(name, types.Function(_template(name, generic)))
    for pattern in patterns:
        lower_builtin(name, *pattern)(lowering(formula))


@imputils.lower_cast(types.Array, VectorType)  # type: ignore[untyped-decorator]
@imputils.lower_cast(types.BaseTuple, VectorType)  # type: ignore[untyped-decorator]
@imputils.lower_cast(VectorType, VectorType)  # type: ignore[untyped-decorator]
def _as_vector(
    numba_context: Any, code: ir.IRBuilder, old: Any, new: VectorType, value: Any
) -> Any:
    with emitting(code, NumbaTarget(numba_context, code)):
        given = from_numba(old, value)
        is_vector = isinstance(given, Vector)
        parts = flatten(given)[0] if is_vector else components_of(given, len(new.dtypes), "the row")
        return to_numba(new, tuple(map(cast, parts, new.dtypes)))


def _components(vector: Vector) -> tuple[Any, ...]:
    return vector.components


@lower_builtin("getiter", VectorType)  # type: ignore[untyped-decorator]
def _iterate(numba_context: Any, code: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
    as_tuple = _signature(_components, signature.args)
    components = lowering(_components)(numba_context, code, as_tuple, arguments)
    iterate = numba_context.get_function("getiter", signature.return_type(as_tuple.return_type))
    return iterate(code, (components,))


@box(VectorType)  # type: ignore[untyped-decorator]
def _box(vector: VectorType, value: ir.Value, c: Any) -> Any:
    as_tuple = _signature(_components, (vector,))
    return c.box(
        as_tuple.return_type, lowering(_components)(c.context, c.builder, as_tuple, [value])
    )


@unbox(TreeType)  # type: ignore[untyped-decorator]
def _unbox(kind: TreeType, argument: ir.Value, c: Any) -> Any:
    """Pass a texture or a layout from Python to a `numba.njit` function, by its packed words."""
    words = c.pyapi.call_method(argument, "_host_words")
    result = cgutils.alloca_once(c.builder, c.context.get_value_type(kind))
    failed = cgutils.is_null(c.builder, words)
    with (
        c.builder.if_then(c.builder.not_(failed)),
        emitting(c.builder, NumbaTarget(c.context, c.builder)),
    ):
        address = c.builder.ptrtoint(c.pyapi.bytes_as_string(words), ir.IntType(64))
        leaves = read_argument(Branch(tuple, kind.dtypes), words_at(Value(address, np.uint64)))
        c.builder.store(to_numba(kind, leaves), result)
        c.pyapi.decref(words)
    return NativeValue(c.builder.load(result), is_error=failed)
