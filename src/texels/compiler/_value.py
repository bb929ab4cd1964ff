"""`Value`: a number inside a kernel, or a vector register of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from texels.compiler._emitter import builder, call, current_scope, on_gpu

Number: TypeAlias = "Value | float | np.generic"
BOOL = np.dtype(bool)
INT32 = ir.IntType(32)


def element_type(dtype: np.dtype) -> ir.Type:
    if dtype.kind == "f":
        return {4: ir.FloatType(), 8: ir.DoubleType()}[dtype.itemsize]
    return ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)


def llvm_type(dtype: np.dtype, size: int = 1) -> ir.Type:
    return element_type(dtype) if size == 1 else ir.VectorType(element_type(dtype), size)


def _operator(floats: str | None, signed: str, unsigned: str | None = None) -> Binary:
    def apply(a: Number, b: Number) -> Value:
        if not (is_number(a) and is_number(b)):
            return NotImplemented  # type: ignore[no-any-return]
        x, y = match(a, b)
        if x.dtype.kind != "f":
            name = signed if x.dtype.kind == "i" else unsigned or signed
            return x.like(getattr(builder(), name)(x.code, y.code))
        if floats is None:
            raise TypeError(f"'{signed}' takes integers, not {x.dtype}")
        # NVVM fuses products with sums unasked. Given the flag, it would also take 0 * NaN for 0.
        flags = [] if on_gpu() else ["contract"]
        return x.like(getattr(builder(), floats)(x.code, y.code, flags=flags))

    return apply


def _comparison(symbol: str) -> Binary:
    def apply(a: Number, b: Number) -> Value:
        x, y = match(a, b)
        code = builder()
        floats = code.fcmp_unordered if symbol == "!=" else code.fcmp_ordered
        compare = {"f": floats, "i": code.icmp_signed}.get(x.dtype.kind, code.icmp_unsigned)
        return x.like(compare(symbol, x.code, y.code), BOOL)

    return apply


def _shift(signed: str, unsigned: str) -> Binary:
    shift = _operator(None, signed, unsigned)

    def apply(a: Number, b: Number) -> Value:
        return shift(a, cast(b, a.dtype) if isinstance(a, Value | np.generic) else b)

    return apply


def _both_ways(apply: Binary) -> tuple[Binary, Binary]:
    return apply, lambda a, b: apply(b, a)


Binary: TypeAlias = Callable[[Any, Any], "Value"]
_quotient = _operator("fdiv", "sdiv", "udiv")
_remainder = _operator("frem", "srem", "urem")


def _divide(a: Number, b: Number) -> Value:
    if not (is_number(a) and is_number(b)):
        return NotImplemented  # type: ignore[no-any-return]
    x, y = match(a, b)
    return _quotient(x if x.dtype.kind == "f" else x.astype(np.float64), y)


def _modulo(a: Number, b: Number) -> Value:
    x, y = match(a, b)
    rest = libdevice("fmod", x, y) if x.dtype.kind == "f" and on_gpu() else _remainder(x, y)
    if x.dtype.kind == "u":
        return rest
    return where((rest != 0) & ((rest < 0) ^ (y < 0)), rest + y, rest)


def _floor_divide(a: Number, b: Number) -> Value:
    x, y = match(a, b)
    if x.dtype.kind == "f":
        return elementwise("rint", (x - x % y) / y)
    if x.dtype.kind == "u":
        return _quotient(x, y)
    rest = _remainder(x, y)  # The instruction rounds towards zero, and Python rounds down.
    return _quotient(x, y) - ((rest != 0) & ((rest < 0) ^ (y < 0)))


class Value:
    """`lanes` × `channels` numbers of one type. Its operators emit instructions.

    Lanes are separate work items. Channels belong to one item and lie side by side. An operand with
    one lane or one channel is broadcast. Nothing widens by accident: a Python number takes the
    other operand's type, an integer takes a float's, and two integers follow C's rule.
    """

    __slots__ = ("_code", "_scope", "channels", "dtype", "lanes")
    __array_ufunc__ = None

    def __init__(self, code: ir.Value, dtype: DTypeLike, lanes: int = 1, channels: int = 1) -> None:
        self._code, self._scope = code, current_scope()
        self.dtype, self.lanes, self.channels = np.dtype(dtype), lanes, channels

    @property
    def code(self) -> ir.Value:
        """The instruction that makes this value. Every use of the value passes through here."""
        if not self._scope.is_open:
            raise TypeError(
                f"a value that was made inside {self._scope.construct} is used outside it. Give a "
                "branch's result through either(), and a loop's through loop() or repeat()."
            )
        return self._code

    @property
    def is_in_scope(self) -> bool:
        return self._scope.is_open

    __add__, __radd__ = _both_ways(_operator("fadd", "add"))
    __sub__, __rsub__ = _both_ways(_operator("fsub", "sub"))
    __mul__, __rmul__ = _both_ways(_operator("fmul", "mul"))
    __truediv__, __rtruediv__ = _both_ways(_divide)
    __floordiv__, __rfloordiv__ = _both_ways(_floor_divide)
    __mod__, __rmod__ = _both_ways(_modulo)
    __and__, __rand__ = _both_ways(_operator(None, "and_"))
    __or__, __ror__ = _both_ways(_operator(None, "or_"))
    __xor__, __rxor__ = _both_ways(_operator(None, "xor"))
    __lshift__, __rlshift__ = _both_ways(_shift("shl", "shl"))
    __rshift__, __rrshift__ = _both_ways(_shift("ashr", "lshr"))
    __lt__, __gt__ = _both_ways(_comparison("<"))
    __le__, __ge__ = _both_ways(_comparison("<="))
    __eq__: Binary = _comparison("==")  # type: ignore[assignment]
    __ne__: Binary = _comparison("!=")  # type: ignore[assignment]

    def __neg__(self) -> Value:
        return (-0.0 if self.dtype.kind == "f" else 0) - self

    def __invert__(self) -> Value:
        return self ^ (True if self.dtype == BOOL else -1)

    def __abs__(self) -> Value:
        if self.dtype.kind == "f":
            return elementwise("fabs", self)
        return where(self < 0, -self, self)

    def __pow__(self, exponent: int) -> Value:
        if not isinstance(exponent, int) or exponent < 1:
            raise TypeError("the exponent must be a positive integer, known when compiling")
        return self if exponent == 1 else self * self ** (exponent - 1)

    def __bool__(self) -> bool:
        raise TypeError("a Value is not known when compiling: use where, either or when")

    @property
    def size(self) -> int:
        return self.lanes * self.channels

    def like(self, code: ir.Value, dtype: DTypeLike | None = None) -> Value:
        return Value(code, self.dtype if dtype is None else dtype, self.lanes, self.channels)

    def astype(self, dtype: DTypeLike) -> Value:
        """Convert as C does. Clip a float first: NaN or overflow gives an undefined integer."""
        old, new = self.dtype, np.dtype(dtype)
        if new == old:
            return self
        if new == BOOL:
            return self != 0
        if old.kind == "f" and new.kind == "f":
            name = "fpext" if new.itemsize > old.itemsize else "fptrunc"
        elif old.kind == "f":
            name = "fptosi" if new.kind == "i" else "fptoui"
        elif new.kind == "f":
            name = "sitofp" if old.kind == "i" else "uitofp"
        elif new.itemsize < old.itemsize:
            name = "trunc"
        else:
            name = "sext" if old.kind == "i" else "zext"
        return self.like(getattr(builder(), name)(self.code, llvm_type(new, self.size)), new)

    def view(self, dtype: DTypeLike) -> Value:
        """Give the same bits as another type. A change of width changes the number of channels."""
        new = np.dtype(dtype)
        channels = self.channels * self.dtype.itemsize // new.itemsize
        code = builder().bitcast(self.code, llvm_type(new, self.lanes * channels))
        return Value(code, new, self.lanes, channels)

    def shuffle(self, order: Sequence[int], lanes: int) -> Value:
        """Give the elements at `order`, shared out among `lanes`."""
        if list(order) == list(range(self.size)):
            code = self.code
        elif len(order) == 1:
            code = builder().extract_element(self.code, INT32(order[0]))
        else:
            code = _shuffle(self, self, order)
        return Value(code, self.dtype, lanes, len(order) // lanes)

    def spread(self, lanes: int, channels: int = 1) -> Value:
        """Broadcast to this many lanes and channels."""
        if self.lanes not in (1, lanes) or self.channels not in (1, channels):
            raise TypeError(f"cannot broadcast {self.lanes}×{self.channels} to {lanes}×{channels}")
        order = [
            lane % self.lanes * self.channels + channel % self.channels
            for lane in range(lanes)
            for channel in range(channels)
        ]
        return self.shuffle(order, lanes)

    def pick(self, lanes: Sequence[int]) -> Value:
        """Give these lanes, in this order."""
        order = [int(lane) * self.channels + k for lane in lanes for k in range(self.channels)]
        return self.shuffle(order, len(lanes))

    def permute(self, lanes: Value) -> Value:
        """Give the lanes that a value names, of one channel. LLVM makes it one instruction."""
        codes = (
            builder().extract_element(self.code, lanes.lane(k).code) for k in range(lanes.lanes)
        )
        result = ir.Constant(llvm_type(self.dtype, lanes.lanes), ir.Undefined)
        for k, code in enumerate(codes):
            result = builder().insert_element(result, code, INT32(k))
        return Value(result, self.dtype, lanes.lanes)

    def lane(self, lane: int | Value) -> Value:
        """Give one work item's numbers."""
        if self.lanes == 1:
            return self
        if isinstance(lane, Value):
            picks = [lane * self.channels + k for k in range(self.channels)]
            codes = [builder().extract_element(self.code, pick.code) for pick in picks]
            return join_channels([Value(code, self.dtype) for code in codes])
        return self.pick([lane])

    def channel(self, first: int, count: int = 1) -> Value:
        """Give `count` channels from `first`, in every lane."""
        starts = range(first, self.size, self.channels)
        return self.shuffle([start + k for start in starts for k in range(count)], self.lanes)

    def split(self) -> tuple[Value, ...]:
        """Give each channel as a value of its own."""
        return tuple(self.channel(k) for k in range(self.channels))


def is_number(thing: object) -> bool:
    return isinstance(thing, Value | int | float | np.generic)


def cast(number: Number, dtype: DTypeLike) -> Value:
    """Make a `Value` of this type, from another or from a constant."""
    if isinstance(number, Value):
        return number.astype(dtype)
    kind = np.dtype(dtype)
    constant = np.array(number, kind).item() if kind.kind == "f" else int(number)
    return Value(element_type(kind)(constant), kind)


def common_type(*numbers: Number) -> np.dtype:
    typed = [n.dtype for n in numbers if isinstance(n, Value | np.generic)]
    if any(type(n) is float for n in numbers) and all(dtype.kind != "f" for dtype in typed):
        raise TypeError("a Python float needs a float operand to give it a type: cast one")
    if not typed:
        return BOOL if all(isinstance(n, bool) for n in numbers) else np.dtype(np.int64)
    return max(typed, key=lambda d: (d.kind == "f", d != BOOL, d.itemsize, d.kind == "u"))


def broadcast(*values: Value) -> list[Value]:
    lanes, channels = max(v.lanes for v in values), max(v.channels for v in values)
    return [v.spread(lanes, channels) for v in values]


def match(*numbers: Number) -> list[Value]:
    """Give the numbers in one type and shape."""
    dtype = common_type(*numbers)
    return broadcast(*(cast(n, dtype) for n in numbers))


def where(condition: Value | bool, a: Number, b: Number) -> Value:
    """Give `a` where the condition holds, and `b` elsewhere. Both are computed."""
    mask, x, y = broadcast(cast(condition, BOOL), *match(a, b))
    return x.like(builder().select(mask.code, x.code, y.code))


def _as_vector(value: Value) -> ir.Value:
    if value.size > 1:
        return value.code
    empty = ir.Constant(ir.VectorType(value.code.type, 1), ir.Undefined)
    return builder().insert_element(empty, value.code, INT32(0))


def _shuffle(a: Value, b: Value, order: Sequence[int]) -> ir.Value:
    mask = ir.Constant(ir.VectorType(INT32, len(order)), list(order))
    return builder().shuffle_vector(_as_vector(a), _as_vector(b), mask)


def _concatenate(parts: Sequence[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    half = (len(parts) + 1) // 2
    low, high = _concatenate(parts[:half]), _concatenate(parts[half:])
    size = low.size + high.size
    high = high.shuffle([min(k, high.size - 1) for k in range(low.size)], 1)
    return Value(_shuffle(low, high, range(size)), low.dtype, 1, size)


def join_lanes(parts: Sequence[Value]) -> Value:
    """Make one value with the lanes of these equal parts, one after another."""
    first = parts[0]
    return Value(_concatenate(parts).code, first.dtype, first.lanes * len(parts), first.channels)


def join_channels(parts: Sequence[Number]) -> Value:
    """Make one value with the channels of these equal parts side by side."""
    values = match(*parts)
    lanes, channels, size = values[0].lanes, values[0].channels, values[0].size
    order = [
        part * size + lane * channels + k
        for lane in range(lanes)
        for part in range(len(values))
        for k in range(channels)
    ]
    return _concatenate(values).shuffle(order, lanes)


def transpose(rows: Sequence[Value]) -> list[Value]:
    """Transpose a square of values of one lane, whose side is a power of two, by interleaving halves."""
    side, half = len(rows), len(rows) // 2
    zips = [[k // 2 + start + side * (k % 2) for k in range(side)] for start in (0, half)]
    for _ in range(side.bit_length() - 1):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [a.like(_shuffle(a, b, order)) for a, b in pairs for order in zips]
    return list(rows)


def each_element(function: Callable[..., ir.Value], *values: Value) -> Value:
    """Apply a scalar instruction to every element of equally shaped values."""
    first = values[0]
    results = [function(*(v.shuffle([k], 1).code for v in values)) for k in range(first.size)]
    return first.like(_concatenate([Value(code, first.dtype) for code in results]).code)


def libdevice(name: str, *values: Value) -> Value:
    symbol = f"__nv_{name}{'f' if values[0].dtype.itemsize == 4 else ''}"
    return each_element(lambda *codes: call(symbol, codes[0].type, *codes), *values)


def c_function(name: str, *numbers: Number) -> Value:
    """Call a float function of the C library that LLVM has no intrinsic for, a lane at a time."""
    values = match(*numbers)
    if on_gpu():
        return libdevice(name, *values)
    symbol = name + "f" * (values[0].dtype.itemsize == 4)
    return each_element(lambda *codes: call(symbol, codes[0].type, *codes), *values)


def intrinsic(name: str, *values: Value) -> Value:
    """Call LLVM's intrinsic of this name. The GPU compiler takes only the scalar forms."""
    first = values[0]
    suffix = f"{'f' if first.dtype.kind == 'f' else 'i'}{8 * first.dtype.itemsize}"
    if on_gpu() or first.size == 1:
        return each_element(lambda *c: call(f"llvm.{name}.{suffix}", c[0].type, *c), *values)
    codes = [v.code for v in values]
    return first.like(call(f"llvm.{name}.v{first.size}{suffix}", first.code.type, *codes))


def elementwise(name: str, *numbers: Number) -> Value:
    """Call the C library's float function of this name."""
    return (libdevice if on_gpu() else intrinsic)(name, *match(*numbers))
