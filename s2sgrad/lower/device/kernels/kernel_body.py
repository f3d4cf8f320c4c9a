"""Lowers the body of a kernel for one thread: scalar arithmetic, and accesses to flat memory.

An array that the thread makes lies in its `scratch`, a stack in global memory. The elements of all
threads are interleaved there, so that their accesses coalesce.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from s2sgrad.core.errors import ScratchTooSmallError
from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.dataflow import viewed
from s2sgrad.ir.nodes import (
    INT,
    ONE,
    TRUE,
    ZERO,
    Const,
    DType,
    LoopMode,
    Op,
    Type,
    Value,
    Workers,
    const,
)
from s2sgrad.ir.primitive import Primitive
from s2sgrad.ir.regions import carried, inputs, is_region
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.lower.device.kernels.placement import origins, steady_origin
from s2sgrad.lower.device.scheduling.totals import REDUCTIONS, kinds_of_totals
from s2sgrad.primitives import device
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.creation import element_count, empty, size
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import Write, accumulate, locate, raveled, update
from s2sgrad.primitives.layout import Grow, copy, reshape
from s2sgrad.primitives.logic import equal, maximum
from s2sgrad.primitives.products import gemm

# Gives what the host has for a value: the value, or its cells and its position among them.
Import = Callable[[Value], Value | tuple[Value, Value]]
_ATOMIC: dict[Write, Primitive] = {
    device.accumulate_atomically: device.atomic_add,
    device.accumulate_by_warps: device.warp_add,
}


class Place(NamedTuple):
    """Element `k` of an array, in row-major order, is `memory[offset + k * step]`."""

    memory: Value
    offset: Value = ZERO
    step: Value = ONE


def memory_type(dtype: DType) -> Type:
    return Type(dtype, (0,))


def cell_dtype(dtype: DType) -> DType:
    """The dtype in which a scalar is passed between the host and a kernel."""
    return dtype if dtype.kind == "f" else INT


class Thread(Rewriter):
    """Binds each array to a placeholder with its shape, and either a `Place` or a view's `op`."""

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
            cell = device.peek(*map(self.argument, given))
            return self.bind(old, convert(cell, dtype=old.dtype))
        if not old.rank:
            name = (old.name.strip("_") or "step") if old.name else ""
            return self.bind(old, self.argument(given, name))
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
        placeholder = Value(place.memory.dtype, shape)
        self.places[placeholder] = place
        return placeholder

    def address(self, array: Value, position: Sequence[Value]) -> tuple[Value, Value]:
        """Neighbouring elements share the part that varies, so each costs one addition."""
        b, (memory, offset, step) = self.b, self.places[array]
        forms = [affine(each) for each in position]
        varying = [Affine(tuple(x for x in form.terms if _varies(x[0]))) for form in forms]
        steady = [b.integer(form - part) for form, part in zip(forms, varying, strict=True)]
        shift = offset + raveled(steady, array.shape) * step
        return memory, _flat(list(map(b.integer, varying)), array.shape) * step + shift

    def read(self, array: Value, position: Sequence[Value]) -> Value:
        if array.op is not None:
            return array.op.primitive.element(self.b, array.op, position, self.read)
        return device.peek(*self.address(array, position))

    def write(self, array: Value, position: Sequence[Value], term: Value, how: Write) -> None:
        if how in _ATOMIC:
            self.b.effect(_ATOMIC[how], *self.address(array, position), term)
        elif how is not update and (array.is_float or array.dtype == INT):
            self.b.effect(device.poke, *self.address(array, position), term, adds=True)
        else:
            total = term if how is update else self.read(array, position) + term
            self.b.effect(device.poke, *self.address(array, position), total, adds=False)

    def allocate(self, dtype: DType, shape: Sequence[Value], name: str) -> Value:
        b = self.b
        if dtype not in self.scratch:
            with b.inside(b.scopes[0]):
                self.scratch[dtype] = b.parameter(memory_type(dtype), "scratch")
        start = self.state.get(dtype, ZERO)
        end = self.state[dtype] = start + maximum(element_count(Value(dtype, shape)), 0)
        failure = Failure(ScratchTooSmallError, self.name)
        b.effect(require, end <= self.room, TRUE, end, failure=failure)
        offset, step = self.in_scratch(start)
        return self.array(Place(self.scratch[dtype], offset.called(f"{name}_at"), step), shape)

    def in_scratch(self, start: Value) -> tuple[Value, Value]:
        """The offset and the step of an array that begins at `start` in this thread's scratch."""
        threads = self.register(device.thread_count, "threads")
        return start * threads + self.register(device.thread_index, "thread"), threads

    def register(self, primitive: Primitive, name: str) -> Value:
        with self.b.inside(self.b.scopes[0]):
            return self.b.emit(primitive).called(name)

    def over(self, shape: Sequence[Value], step: Callable[..., None], *point: Value) -> list[Value]:
        if len(point) == len(shape):
            step(*point)
            return []
        return self.b.loop(shape[len(point)], [], lambda k: self.over(shape, step, *point, k), "k")

    # Operations

    def visit(self, op: Op) -> None:
        if op.primitive is device.block_index:
            return self.bind(op.result, self.register(device.block_index, "block"))
        if is_region(op) or not op.results or isinstance(op.primitive, Elementwise):
            return super().visit(op)
        return self.bind(op.result, self.on_arrays(self.remapped(op)))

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
            self.over(array.shape, lambda *at: self.write(fresh, at, self.read(array, at), update))
            return fresh
        if primitive is gemm:
            self.multiply(op)
        elif isinstance(primitive, Write):
            self.write(array, op.operands[2:], op.operands[1], primitive)
        elif not shape:
            return self.read(array, op.operands[1:])
        else:
            array = Value(dtype, shape)
            array.op = op
        return array

    def multiply(self, op: Op) -> None:
        (array, left, right), selectors = op.operands[:3], gemm.selectors(op)
        how: Write = accumulate if op["adds"] else update
        how = device.accumulate_atomically if "atomic" in op.attributes else how

        def one(i: Value, j: Value) -> None:
            def step(k: Value, total: Value) -> list[Value]:
                return [total.called("total") + self.read(left, [i, k]) * self.read(right, [k, j])]

            (total,) = self.b.loop(left.shape[1], [const(0, array.dtype)], step, "k")
            self.write(array, locate(selectors, [i, j]), total, how)

        self.over([left.shape[0], right.shape[1]], one)

    # Loops that several threads share

    def share(self, loop: Op, start: Value, stop: Value, among: Workers) -> dict[Value, Value]:
        """Emits the loop with its iterations shared `among` workers. Gives one worker's totals."""
        (body,), kinds = loop.blocks, kinds_of_totals(loop)
        for first, parameter in zip(inputs(loop), carried(loop), strict=True):
            if parameter.rank:
                self.bind(parameter, self[first])

        def run_iteration(item: Value, *totals: Value) -> list[Value]:
            self.bind_all([each for each in body.parameters if not each.rank], [item, *totals])
            self.visit_all(body.ops)
            return self.all(each for each in body.yields if not each.rank)

        starts = [REDUCTIONS[kind].identity(each.dtype) for each, kind in kinds.items()]
        with self.b.at(loop.origin):
            name = body.parameters[0].name or "item"
            how = LoopMode(among=among, is_short=loop.mode.is_short)
            totals = self.b.loop(stop, starts, run_iteration, name, 0, start, mode=how)
        return dict(zip(kinds, totals, strict=True))

    def over_block(self, total: Value, kind: str) -> Value:
        """The totals of all threads of the block, combined."""
        widened = convert(total, dtype=cell_dtype(total.dtype))
        return convert(self.b.emit(device.block_total, widened, kind=kind), dtype=total.dtype)

    def leave_to_first_thread(self) -> None:
        self.b.effect(device.return_if, self.register(device.lane_index, "lane") > 0)

    def in_first_thread(self, action: Callable[[], None]) -> None:
        def act() -> list[Value]:
            action()
            return []

        self.b.branch(equal(self.register(device.lane_index, "lane"), 0), act, list)

    # Regions

    def threaded(self, op: Op) -> dict[Hashable, Port]:
        """Scratch is freed at the end of a block, unless the block yields an array that it made."""
        sources, kept = origins(op), set()
        for channel in (each for each in (*carried(op), *op.results) if each.rank):
            if (origin := steady_origin(sources[channel], op)) is not None:
                self.steady[channel] = self[origin]
            made_here = [v for v in sources[channel] if steady_origin({viewed(v)}, op) is None]
            kept |= {each.dtype for each in made_here}
        return {dtype: Port(Type(INT), "top") for dtype in sorted(kept, key=str)}

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        if not channel.rank or channel in self.steady:
            return [] if channel.rank else [plain]
        name = channel.name or "array"
        parts = ["at", "step", *(f"n{axis}" for axis in range(channel.rank))]
        integers = [Port(Type(INT), f"{name}_{part}") for part in parts]
        return [Port(memory_type(channel.dtype), name), *integers]

    def send(self, channel: Value, source: Value) -> list[Value]:
        if not channel.rank or channel in self.steady:
            return [] if channel.rank else [self[source]]
        return [*self.places[self[source]], *self[source].shape]

    def receive(self, channel: Value, values: Sequence[Value]) -> None:
        if not channel.rank or channel in self.steady:
            return self.bind(channel, values[0] if values else self.steady[channel])
        return self.bind(channel, self.array(Place(*values[:3]), values[3:]))


def _varies(value: Value) -> bool:
    return value.block is not None and value.block.depth > 0


def _flat(position: Sequence[Value], shape: Sequence[Value]) -> Value:
    """Axes that a thread's number was split into are joined again, which saves the divisions."""
    places, sizes = [position[0]], [shape[0]]
    for place, length in zip(position[1:], shape[1:], strict=True):
        whole, rest = places[-1].made_by(device.quotient), place.made_by(device.modulo)
        if whole and rest and whole.operands == rest.operands and rest.operands[1] is length:
            places[-1], sizes[-1] = rest.operands[0], sizes[-1] * length
        else:
            places.append(place)
            sizes.append(length)
    return raveled(places, sizes)
