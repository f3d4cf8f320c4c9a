"""Derivatives by integer parameters, whose own arithmetic stays exact.

Each such parameter gets a float *shadow*, and so does each integer that is computed from it. Where
an integer becomes a float, that has the integer's value and the shadow's derivatives:

    %m = multiply(%n, %n)        %m = multiply(%n, %n)
    %x = convert(%m)             %m.real = multiply(%n.real, %n.real)
                                 %x = surrogate(convert(%m), %m.real)
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from s2sgrad.autodiff.linearize import jvp, share_sizes
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import channel_edges, closure, users, varied
from s2sgrad.ir.nodes import FLOAT, Function, Op, Type, Value, known
from s2sgrad.ir.primitive import Primitive
from s2sgrad.ir.regions import FOR, controls, is_region
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.primitives import arithmetic, creation
from s2sgrad.primitives.arithmetic import convert, stop_gradient
from s2sgrad.primitives.bilinear import Bilinear
from s2sgrad.primitives.checks import assume_sizes
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.functions import power
from s2sgrad.primitives.gathering import Scatter
from s2sgrad.primitives.indexing import Write
from s2sgrad.primitives.products import matmul
from s2sgrad.primitives.python import call_python
from s2sgrad.primitives.rules import solve_outside, surrogate, with_rule

_ON_FLOATS: dict[Primitive, Primitive] = {
    arithmetic.wrapping_add: arithmetic.add,
    arithmetic.wrapping_subtract: arithmetic.subtract,
    arithmetic.wrapping_multiply: arithmetic.multiply,
}


@dataclass
class Shadows:
    """By the position of an integer in a function, that of its shadow."""

    parameters: dict[int, int] = field(default_factory=dict)
    outputs: dict[int, int] = field(default_factory=dict)
    unknown: set[int] = field(default_factory=set)  # Parameters whose derivative cannot be taken.


def with_shadows(
    function: Function, positions: Sequence[int], unknown: set[int]
) -> tuple[Function, Shadows]:
    """Shadows come after all other parameters and outputs.

    A count, a size or an index cannot move a little, so it has none, whatever else it is used as.
    """
    flow = _Flow(function)
    numbers = [k for k in positions if not flow.is_count(function.parameters[k])]
    unknown = {k for k in numbers if k in unknown or flow.is_hidden(function.parameters[k])}
    moving = [k for k in numbers if k not in unknown and flow.matters(function.parameters[k])]
    if moving and not _has_derivative(flow, moving):
        unknown |= {k for k in moving if not _has_derivative(flow, [k])}
        moving = [k for k in moving if k not in unknown]
    shadowed, shadows = _shadowed(flow, moving) if moving else (function, Shadows())
    return shadowed, replace(shadows, unknown=unknown)


def _is_integer(value: Value) -> bool:
    return value.dtype.kind in "iu"


def _data_count(op: Op) -> int:
    """How many leading operands are numbers. The others are sizes and positions."""
    primitive = op.primitive
    if isinstance(primitive, Elementwise) or primitive in (creation.pack, matmul, solve_outside):
        return len(op.operands)
    if primitive in (creation.empty, creation.iota):
        return 0
    return 2 if isinstance(primitive, Write | Scatter | Bilinear) else 1


class _Flow:
    """Where the integers of a function go."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.smooth: dict[Value, list[Value]] = defaultdict(list)  # With a derivative.
        self.stepped: dict[Value, list[Value]] = defaultdict(list)  # As by `//`.
        self.stopped: dict[Value, list[Value]] = defaultdict(list)
        self.counts: set[Value] = set()
        self.hidden: set[Value] = set()  # What is used in a way whose derivative is not known.
        self.ruled: set[Value] = set()  # The results for which custom rules answer.
        self._users = users(function.body)
        for op in function.body.walk():
            self._note(op)

    def _note(self, op: Op) -> None:
        primitive = op.primitive
        for source, target in channel_edges(op):
            self.smooth[source].append(target)
        if is_region(op):
            self.counts.update(controls(op) if primitive is FOR else ())
        elif primitive is call_python:
            self.counts.update(op.operands[: op["rank"]])
            self.hidden.update(filter(_is_integer, op.operands) if op.result in self._users else ())
        elif primitive is with_rule:
            self.ruled.add(op.operands[0])
            self.hidden.update(filter(_is_integer, op.operands))
            for operand in op.operands[1:]:
                self.smooth[operand] += [op.result] * operand.is_float
        elif op.results and not primitive.has_effect:
            self._note_computation(op)

    def _note_computation(self, op: Op) -> None:
        primitive, result, count = op.primitive, op.result, _data_count(op)
        if primitive is power and not (known(op.operands[0]) or 0) > 0:
            # A whole exponent counts factors, and has no derivative at a negative base.
            conversion = op.operands[1].made_by(convert)
            self.hidden.update(filter(_is_integer, (conversion or op).operands[-1:]))
        is_smooth = (
            _ON_FLOATS.get(primitive, primitive).differentiable and primitive is not creation.size
        )
        self.counts.update(op.operands[count:] if is_smooth else ())
        for k, operand in enumerate(op.operands):
            if operand.is_float:
                self.smooth[operand] += [result] * (is_smooth and result.is_float)
            elif k >= count or not _is_integer(operand):
                continue
            elif primitive is stop_gradient:
                self.stopped[operand].append(result)
            elif is_smooth and (_is_integer(result) or (primitive is convert and result.is_float)):
                self.smooth[operand].append(result)
            elif _is_integer(result):
                self.stepped[operand].append(result)

    def is_count(self, parameter: Value) -> bool:
        """Only a scalar is: the other elements of an array may be numbers."""

        def successors(value: Value) -> list[Value]:
            found = self.smooth[value] + self.stepped[value] + self.stopped[value]
            return [each for each in found if _is_integer(each) and not each.rank]

        return not (parameter.rank or self.counts.isdisjoint(closure([parameter], successors)))

    def is_hidden(self, parameter: Value) -> bool:
        behind_stops = closure([parameter], lambda x: self.smooth[x] + self.stopped[x])
        return bool(self.reached([parameter]) & self.hidden or behind_stops & self.ruled)

    def matters(self, parameter: Value) -> bool:
        return not self.reached([parameter]).isdisjoint(self.function.outputs)

    def reached(self, parameters: Sequence[Value]) -> set[Value]:
        return closure(parameters, self.smooth.__getitem__)


def _has_derivative(flow: _Flow, positions: Sequence[int]) -> bool:
    function, shadows = _shadowed(flow, positions)
    b = Builder()
    given = [b.parameter(each.type) for each in function.parameters]
    assume_sizes(b, given, function.parameters)
    direction = {
        k: b.parameter(given[k].type, "", given[k].shape) for k in shadows.parameters.values()
    }
    try:
        jvp(b, function, given, direction)
    except UnsupportedError:
        return False
    return True


def _shadowed(flow: _Flow, positions: Sequence[int]) -> tuple[Function, Shadows]:
    function = flow.function
    seeds = [function.parameters[k] for k in positions]
    copier = _Shadower(set(filter(_is_integer, flow.reached(seeds))))
    b, count = copier.b, len(function.parameters)
    given = [b.parameter(each.type, each.name) for each in function.parameters]
    reals = [b.parameter(Type(FLOAT, each.type.sizes), each.name) for each in seeds]
    assume_sizes(b, given + reals, function.parameters + seeds)
    copier.shadows.update(zip(seeds, reals, strict=True))
    outputs = copier.inline(function.body, given)
    moved = [k for k, each in enumerate(function.outputs) if each in copier.moving]
    shadows = Shadows(
        {k: count + n for n, k in enumerate(positions)},
        {k: len(outputs) + n for n, k in enumerate(moved)},
    )
    outputs += [copier.as_float(function.outputs[k]) for k in moved]
    return b.finish(function.name, outputs), shadows


def moving_outputs(function: Function, position: int) -> set[int]:
    """The positions of the outputs that vary with a parameter."""
    moving = varied(function.body, [function.parameters[position]])
    return {k for k, each in enumerate(function.outputs) if each in moving}


class _Shadower(Rewriter):
    def __init__(self, moving: set[Value]) -> None:
        super().__init__()
        self.moving = moving
        self.shadows: dict[Value, Value] = {}

    def shadow(self, old: Value) -> Value:
        if old in self.shadows:
            return self.shadows[old]
        return convert(self[old], dtype=FLOAT) if _is_integer(old) else self[old]

    def as_float(self, old: Value) -> Value:
        if old.op is None and old.block is not None and not old.block.depth:
            return self.shadow(old)
        return self.b.emit(surrogate, convert(self[old], dtype=FLOAT), self.shadow(old))

    def visit(self, op: Op) -> None:
        if op.primitive is convert and op.result.is_float and op.operands[0] in self.moving:
            self.bind(op.result, convert(self.as_float(op.operands[0]), dtype=op.result.dtype))
            return
        super().visit(op)
        if is_region(op) or not op.results or op.result not in self.moving:
            return
        count = _data_count(op)
        operands = [*map(self.shadow, op.operands[:count]), *self.all(op.operands[count:])]
        attributes = op.attributes | ({"dtype": FLOAT} if "dtype" in op.attributes else {})
        primitive = _ON_FLOATS.get(op.primitive, op.primitive)
        self.shadows[op.result] = self.b.emit(primitive, *operands, **attributes)

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        real = replace(plain, type=Type(FLOAT, plain.type.sizes))
        return [plain, real] if channel in self.moving else [plain]

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [self[source], self.shadow(source)] if channel in self.moving else [self[source]]

    def receive(self, channel: Value, values: Sequence[Value]) -> None:
        self.bind(channel, values[0])
        if values[1:]:
            share_sizes(values[1], values[0].shape)
            self.shadows[channel] = values[1]
