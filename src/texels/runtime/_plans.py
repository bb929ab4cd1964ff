"""`planned`: check and plan a call once, so that a repeat only fills in addresses and launches."""

from __future__ import annotations

import functools
import operator
import struct
import sys
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from texels.compiler import VariableType, argument_type
from texels.runtime._arguments import KernelArgument, Packed, Signature, address_of
from texels.runtime._arrays import Native, array_module, library_of_type, move
from texels.runtime._devices import resolve
from texels.runtime._launches import Launch, Recording, recorder, recording
from texels.runtime._timing import running

P = ParamSpec("P")
T = TypeVar("T")

MOST_PLANS = 256  # for each function
_OPTION_TYPES = str, int, float, complex, bool, type(None), np.generic, np.dtype, type

_constants: weakref.WeakValueDictionary[int, Native] = weakref.WeakValueDictionary()


def constant(array: Native, device: str, dtype: DTypeLike | None = None) -> Native:
    """Move a table that will never change to a device, and let plans point into it."""
    moved = move(array, device, dtype)
    _constants[address_of(moved)] = moved
    return moved


class Variable(KernelArgument):
    """A number, such as a time step, whose changes need no new plan. A kernel sees a float64.

    A planned function must only pass it on to kernels.
    """

    __slots__ = ("_word",)
    _TYPE = argument_type(VariableType())

    def __init__(self, number: float) -> None:
        self._word = struct.pack("d", number or -0.0)  # A word of zeros means no address.

    def _packed(self, device: str) -> Packed:
        return Packed(self._TYPE, self._word, None)

    def _signature(self) -> Signature:
        return Variable, int.from_bytes(self._word, sys.byteorder), 0


def _signer(kind: Any) -> Callable[[Any], Signature | None]:
    if issubclass(kind, KernelArgument) or hasattr(kind, "_signature"):
        return kind._signature  # type: ignore[no-any-return]
    if kind is str:  # "cuda" is the current GPU, which can change.
        return lambda text: (resolve(text) if text == "cuda" else text, 0, 0)
    if kind is type(None):
        return lambda _: (None, 0, 0)
    if issubclass(kind, _OPTION_TYPES):
        return lambda option: ((kind, option), 0, 0)
    if kind is tuple or kind is list:
        return _sign_options
    return library_of_type(kind).signature


class _Signers(dict[type, Callable[[Any], Signature | None]]):
    """For each type of argument, the function that finds its `Signature`."""

    def __missing__(self, kind: type) -> Callable[[Any], Signature | None]:
        return self.setdefault(kind, _signer(kind))


signers = _Signers()


def _sign_options(options: Sequence[Any]) -> Signature | None:
    if len(options) > 8 or not all(isinstance(option, _OPTION_TYPES) for option in options):
        return None
    return (tuple(options), tuple(map(type, options))), 0, 0


def _signatures(arguments: Sequence[Any]) -> list[Any]:
    return [signers[type(argument)](argument) for argument in arguments]


def planned(function: Callable[P, T]) -> Callable[P, T]:
    """Replay a function's launches when it is called again with arguments of the same kinds.

    The function must look at its arrays' contents only through kernels, and work through one `Call`.
    Its second run for some types, shapes and options is recorded. A plan is made if the kernels used
    only the arguments in place, the `Call`'s outputs and scratch, slices of those, and `constant`
    tables. Otherwise, and while anything is being timed or recorded, the function simply runs.
    """
    plans: dict[Hashable, _Plan | int] = {}  # A number counts the runs that have made no plan.

    @functools.wraps(function)
    def call(*positional: Any, **named: Any) -> Any:
        arguments = (*positional, *named.values()) if named else positional
        if recorder.recording is not None or running.get():
            return function(*positional, **named)
        kinds: list[Any] = [*named]
        addresses = []
        for argument in arguments:  # On a call of a few microseconds, this is the quickest loop.
            if argument is None:
                kinds.append(None)
                addresses.append(0)
            elif (signature := signers[type(argument)](argument)) is None:
                return function(*positional, **named)
            else:
                kinds.append(signature[0])
                addresses.append(signature[1])
        plan = plans.get(key := (*kinds, *map(addresses.index, addresses)), 0)
        if type(plan) is _Plan:
            if not plan.written or plan.fits(addresses):
                return plan.run(arguments, addresses)
        elif plan == 0:
            if len(plans) >= MOST_PLANS:
                plans.pop(next(iter(list(plans)), None), None)
            plans[key] = 1
        elif plan == 1:
            sizes = [signature[2] for signature in _signatures(arguments)]
            with recording() as record:
                result = function(*positional, **named)
            try:
                plans[key] = _Plan(record, arguments, addresses, sizes, result)
            except _UnplannableError:
                plans[key] = 2
            return result
        return function(*positional, **named)

    call.plans = plans  # type: ignore[attr-defined]
    return call


def is_observed() -> bool:
    """Whether launches are being timed or recorded, so that no plan may stand in for them."""
    return recorder.recording is not None or bool(running.get())


def plan_of(function: Any, *arguments: Any) -> Callable[..., None] | None:
    """Give the replay of a planned function for such arguments, if it has made a plan for them.

    The replay takes each argument's address, or 0, and checks nothing. The caller vouches that they
    are of the same kinds, and that none overlaps another.
    """
    if None in (signatures := _signatures(arguments)):
        return None
    kinds, addresses, _ = zip(*signatures, strict=True)
    plan = function.plans.get((*kinds, *map(addresses.index, addresses)))
    return plan.replay if type(plan) is _Plan and plan.is_only_launches else None


class _UnplannableError(Exception):
    """The recorded run did something that replaying its launches would not repeat."""


class _Plan:
    """A recorded run. Its fields are the arguments' addresses, the outputs', and fixed bytes."""

    def __init__(
        self,
        record: Recording,
        arguments: Sequence[Any],
        addresses: Sequence[int],
        sizes: Sequence[int],
        result: Any,
    ) -> None:
        if not (record.is_complete and record.calls and record.launches):
            raise _UnplannableError
        call, outputs = record.calls[0], [array for array, _ in record.allocated]
        self._enter, self._wrap = call.entry(), call.placement.library.wrap
        xp = array_module(call.device)
        self._allocations = [
            functools.partial(xp.zeros if is_zeroed else xp.ndarray, array.shape, array.dtype)
            for array, is_zeroed in record.allocated
        ]
        self.written = [
            (addresses.index(written), k, sizes[addresses.index(written)], size)
            for written in record.written
            if written in addresses
            for k, size in enumerate(sizes)
            if size and addresses[k] != written
        ]
        self._known = [*addresses, *map(address_of, outputs)]
        self._sizes = [*sizes, *(array.nbytes for array in outputs)]
        self._fixed: list[bytes] = []
        self._slices: list[tuple[int, int]] = []  # of known arrays: which one, and at what offset
        self._tables: list[Native] = []
        self._launches = [(launch.launcher, *self._template(launch)) for launch in record.launches]
        self._result = _finder(result, arguments, record, outputs)

    def _template(self, launch: Launch) -> tuple[Callable[..., bytes], Callable[[Any], Any]]:
        """Give the functions that pack a launch's words, and that pick its fields."""
        layout, picks, start = "=", [], 0
        is_address = [flag for kind in launch.types for flag in kind.is_address]
        for k in (8 * k for k, flag in enumerate(is_address) if flag):
            (address,) = struct.unpack_from("Q", launch.words, k)
            if address and address in self._known:
                layout += f"{k - start}sQ"
                picks += [self._keep(launch.words[start:k]), self._known.index(address)]
                start = k + 8
            elif (table := _constants.get(address)) is not None:
                self._tables.append(table)
            elif address:
                layout += f"{k - start}sQ"
                picks += [self._keep(launch.words[start:k]), self._slice_at(address)]
                start = k + 8
        layout += f"{len(launch.words) - start}s0s"
        picks += [self._keep(launch.words[start:]), self._keep(b"")]
        return struct.Struct(layout).pack, operator.itemgetter(*picks)

    def _keep(self, piece: bytes) -> int:
        self._fixed.append(piece)
        return len(self._known) + len(self._fixed) - 1

    def _slice_at(self, address: int) -> int:
        """Give the field for an address inside one known array. Such fields count from the end."""
        places = enumerate(zip(self._known, self._sizes, strict=True))
        found = [(k, address - start) for k, (start, size) in places if 0 < address - start < size]
        if len(found) != 1:
            raise _UnplannableError
        self._slices.insert(0, found[0])
        return -len(self._slices)

    def fits(self, addresses: Sequence[int]) -> bool:
        """Whether no array that is written overlaps another argument."""
        for written, other, written_size, other_size in self.written:
            if -other_size < addresses[other] - addresses[written] < written_size:
                return False
        return True

    @property
    def is_only_launches(self) -> bool:
        return not (self._allocations or self._slices)

    def replay(self, *addresses: int) -> None:
        contexts, fields = self._enter and self._enter(), [*addresses, *self._fixed]
        try:
            for launcher, pack, pick in self._launches:
                launcher(pack(*pick(fields)))
        finally:
            if contexts:
                contexts.close()

    def run(self, arguments: Sequence[Any], addresses: Sequence[int]) -> Any:
        contexts = self._enter and self._enter()
        try:
            outputs, fields = [], [*addresses]
            for allocate in self._allocations:
                outputs.append(output := allocate())
                fields.append(address_of(output))
            fields += self._fixed  # type: ignore[arg-type]
            if self._slices:
                fields += [fields[k] + offset for k, offset in self._slices]
            for launcher, pack, pick in self._launches:
                launcher(pack(*pick(fields)))
            return self._result(arguments, outputs, self._wrap)
        finally:
            if contexts:
                contexts.close()


def _finder(
    result: Any, arguments: Sequence[Any], record: Recording, outputs: list[Native]
) -> Callable[[Sequence[Any], list[Native], Callable[[Native], Any]], Any]:
    """Give a function that finds a replay's result, as this one was found among the same things."""
    if result is None:
        return lambda *_: None
    for k, argument in enumerate(arguments):
        if result is argument:
            return lambda arguments, outputs, wrap: arguments[k]
    for wrapped, array in record.results:
        for k, output in enumerate(outputs):
            if result is wrapped and array is output:
                return lambda arguments, outputs, wrap: wrap(outputs[k])
    raise _UnplannableError
