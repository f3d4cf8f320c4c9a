"""What one thread of a kernel does: scalar arithmetic, and loads and stores in flat memory.

An array that the thread makes lies in its `scratch`, which it hands out like a stack. The elements
of all threads alternate there, so that their accesses coalesce.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from s2sgrad.core.errors import ScratchTooSmallError
from s2sgrad.ir.dataflow import viewed
from s2sgrad.ir.nodes import INT, ONE, TRUE, ZERO, Const, DType, Op, Type, Value, const
from s2sgrad.ir.regions import carried, is_region
from s2sgrad.ir.rewriter import Lane, Rewriter
from s2sgrad.lower.device.placement import origins, steady_origin
from s2sgrad.primitives.arithmetic import convert, floor_divide, remainder
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.creation import element_count, empty, size
from s2sgrad.primitives.device import (
    accumulate_atomically,
    atomic_add,
    peek,
    poke,
    thread_count,
    thread_index,
)
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import Write, locate, raveled, update
from s2sgrad.primitives.layout import Grow, copy, reshape
from s2sgrad.primitives.logic import maximum
from s2sgrad.primitives.products import gemm

# Gives what the host has for a value: the value, or its cells and its position among them.
Import = Callable[[Value], Value | tuple[Value, Value]]


class Place(NamedTuple):
    """Element `k` of an array, in row-major order, is `memory[offset + k * step]`."""

    memory: Value
    offset: Value = ZERO
    step: Value = ONE


def memory_type(dtype: DType) -> Type:
    return Type(dtype, (0,))


def cell_dtype(dtype: DType) -> DType:
    """How a scalar crosses between the host and a kernel."""
    return dtype if dtype.kind == "f" else INT


class Thread(Rewriter):
    """An array is bound to a stand-in that has its shape, and either a place or a view's `op`."""

    def __init__(self, name: str, outside: Import) -> None:
        super().__init__()
        self.name, self.outside = name, outside
        self.arguments: dict[Value, Value] = {}  # The parameter for each value of the host's.
        self.scratch: dict[DType, Value] = {}
        self.room = self.b.parameter(Type(INT), "room")
        self.places: dict[Value, Place] = {}
        self.steady: dict[Value, Value] = {}  # Channels whose memory never changes.

    # What comes from the host

    def __getitem__(self, old: Value) -> Value:
        if old not in self:
            with self.b.inside(self.b.scopes[0]):
                self.take_in(old)
        return super().__getitem__(old)

    def take_in(self, old: Value) -> None:
        if viewed(old) is not old and old.op is not None:
            return self.visit(old.op)
        given = self.outside(old)
        if isinstance(given, tuple):
            cell = peek(*map(self.argument, given))
            return self.bind(old, convert(cell, dtype=old.dtype))
        if not old.rank:
            return self.bind(
                old, self.argument(given, old.name.strip("_") or "step" * bool(old.name))
            )
        name = old.name or given.name or "array"
        place = Place(self.argument(given, name))
        shape = [self.argument(n, f"{name}_n{axis}") for axis, n in enumerate(given.shape)]
        return self.bind(old, self.array(place, shape))

    def argument(self, given: Value, name: str = "") -> Value:
        if isinstance(given, Const):
            return given
        with self.b.inside(self.b.scopes[0]):
            if given not in self.arguments:
                type_ = memory_type(given.dtype) if given.rank else Type(cell_dtype(given.dtype))
                self.arguments[given] = self.b.parameter(type_, given.name.strip("_") or name)
            parameter = self.arguments[given]
            return parameter if given.rank else convert(parameter, dtype=given.dtype)

    # Arrays

    def array(self, place: Place, shape: Sequence[Value]) -> Value:
        stand_in = Value(place.memory.dtype, shape)
        self.places[stand_in] = place
        return stand_in

    def address(self, array: Value, position: Sequence[Value]) -> tuple[Value, Value]:
        memory, offset, step = self.places[array]
        return memory, offset + _flat(position, array.shape) * step

    def read(self, array: Value, position: Sequence[Value]) -> Value:
        if array.op is not None:
            return array.op.primitive.element(self.b, array.op, position, self.read)
        return peek(*self.address(array, position))

    def write(self, array: Value, position: Sequence[Value], term: Value, how: str = "") -> None:
        if how == "atomically":
            self.b.effect(atomic_add, *self.address(array, position), term)
        elif how and (array.is_float or array.dtype == INT):
            self.b.effect(poke, *self.address(array, position), term, adds=True)
        else:
            total = self.read(array, position) + term if how else term
            self.b.effect(poke, *self.address(array, position), total, adds=False)

    def allocate(self, dtype: DType, shape: Sequence[Value], name: str) -> Value:
        b = self.b
        if dtype not in self.scratch:
            with b.inside(b.scopes[0]):
                self.scratch[dtype] = b.parameter(memory_type(dtype), "scratch")
        start = self.state.get(dtype, ZERO)
        end = self.state[dtype] = start + maximum(element_count(Value(dtype, shape)), 0)
        failure = Failure(ScratchTooSmallError, self.name)
        b.effect(require, end <= self.room, TRUE, end, failure=failure)
        with b.inside(b.scopes[0]):
            thread, threads = (b.emit(each) for each in (thread_index, thread_count))
        offset = (start * threads.called("threads") + thread.called("thread")).called(f"{name}_at")
        return self.array(Place(self.scratch[dtype], offset, threads), shape)

    def over(self, shape: Sequence[Value], step: Callable[..., None], *point: Value) -> list[Value]:
        if len(point) == len(shape):
            step(*point)
            return []
        return self.b.loop(shape[len(point)], [], lambda k: self.over(shape, step, *point, k), "k")

    # Operations

    def visit(self, op: Op) -> None:
        if is_region(op) or not op.results or isinstance(op.primitive, Elementwise):
            return super().visit(op)
        return self.bind(op.result, self.on_arrays(replace(op, operands=self.all(op.operands))))

    def on_arrays(self, op: Op) -> Value:
        primitive, (dtype, shape) = op.primitive, op.primitive.infer(op)
        if primitive is empty:
            return self.allocate(dtype, shape, op.result.name or "array")
        array = op.operands[0]
        if primitive is size:
            length: Value = array.shape[op["axis"]]
            return length
        if primitive is reshape:
            return self.array(self.places[array], shape)
        if primitive is copy or isinstance(primitive, Grow):
            fresh = self.allocate(dtype, shape, op.result.name or "array")
            self.over(array.shape, lambda *at: self.write(fresh, at, self.read(array, at)))
            return fresh
        if primitive is gemm:
            self.multiply(op)
        elif isinstance(primitive, Write):
            how = "atomically" if primitive is accumulate_atomically else "adding"
            self.write(array, op.operands[2:], op.operands[1], how * (primitive is not update))
        elif not shape:
            return self.read(array, op.operands[1:])
        else:
            array = Value(dtype, shape)
            array.op = op
        return array

    def multiply(self, op: Op) -> None:
        (array, left, right), selectors = op.operands[:3], gemm.selectors(op)
        how = "atomically" if "atomic" in op.attributes else "adding" * op["adds"]

        def one(i: Value, j: Value) -> None:
            def step(k: Value, total: Value) -> list[Value]:
                return [total.called("total") + self.read(left, [i, k]) * self.read(right, [k, j])]

            (total,) = self.b.loop(left.shape[1], [const(0, array.dtype)], step, "k")
            self.write(array, locate(selectors, [i, j]), total, how)

        self.over([left.shape[0], right.shape[1]], one)

    # Regions

    def threaded(self, op: Op) -> dict[Hashable, Lane]:
        """Memory is given back at the end of a block, unless an array in it is passed on."""
        sources, kept = origins(op), set()
        for channel in (each for each in (*carried(op), *op.results) if each.rank):
            if (origin := steady_origin(sources[channel], op)) is not None:
                self.steady[channel] = self[origin]
            made_here = [v for v in sources[channel] if steady_origin({viewed(v)}, op) is None]
            kept |= {each.dtype for each in made_here}
        return {dtype: Lane(Type(INT), "top") for dtype in sorted(kept, key=str)}

    def lanes(self, channel: Value, plain: Lane) -> list[Lane]:
        if not channel.rank or channel in self.steady:
            return [] if channel.rank else [plain]
        name = channel.name or "array"
        parts = ["at", "step", *(f"n{axis}" for axis in range(channel.rank))]
        integers = [Lane(Type(INT), f"{name}_{part}") for part in parts]
        return [Lane(memory_type(channel.dtype), name), *integers]

    def send(self, channel: Value, source: Value) -> list[Value]:
        if not channel.rank or channel in self.steady:
            return [] if channel.rank else [self[source]]
        return [*self.places[self[source]], *self[source].shape]

    def receive(self, channel: Value, values: Sequence[Value]) -> None:
        if not channel.rank or channel in self.steady:
            return self.bind(channel, values[0] if values else self.steady[channel])
        return self.bind(channel, self.array(Place(*values[:3]), values[3:]))


def _flat(position: Sequence[Value], shape: Sequence[Value]) -> Value:
    """Axes that a thread's number was split into are joined again, which saves the divisions."""
    places, sizes = [position[0]], [shape[0]]
    for place, length in zip(position[1:], shape[1:], strict=True):
        quotient, rest = places[-1].made_by(floor_divide), place.made_by(remainder)
        if quotient and rest and quotient.operands == rest.operands and rest.operands[1] is length:
            places[-1], sizes[-1] = rest.operands[0], sizes[-1] * length
        else:
            places.append(place)
            sizes.append(length)
    return raveled(places, sizes)
