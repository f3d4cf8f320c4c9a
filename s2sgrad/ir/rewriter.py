"""Copies IR into a builder. A pass is a subclass that overrides the steps it cares about."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.builder import Builder, Scope
from s2sgrad.ir.calls import emit_call
from s2sgrad.ir.nodes import Block, Const, Function, Op, Type, Value
from s2sgrad.ir.regions import (
    FOR,
    IF,
    LOOPS,
    RECURSE,
    RECURSIVE,
    Label,
    Region,
    carried,
    controls,
    inputs,
    is_call,
    is_region,
    open_labels,
)


@dataclass(frozen=True)
class Port:
    """One value of the new program that crosses the edge of a region."""

    type: Type
    name: str = ""
    varying: frozenset[int] = frozenset()  # Axes whose size may change as a loop runs.


class Rewriter:
    """Each channel of a region becomes any number of ports: see `ports`, `send` and `receive`.

    `state` holds values that the old program lacks. They are passed through every region for
    which `threaded` names them.
    """

    role = ""  # Given to the origin of all that is copied.

    def __init__(self, builder: Builder | None = None) -> None:
        self.b = builder or Builder()
        self.values: dict[Value, Value] = {}
        self.state: dict[Hashable, Value] = {}
        self._recursions: dict[Label, tuple[Op, Label, dict[Hashable, Port]]] = {}

    def __getitem__(self, old: Value) -> Value:
        return old if isinstance(old, Const) else self.values[old]

    def all(self, olds: Iterable[Value]) -> list[Value]:
        return [self[old] for old in olds]

    def bind(self, old: Value, new: Value) -> None:
        self.values[old] = new.called(old.name)

    def bind_all(self, olds: Iterable[Value], news: Iterable[Value]) -> None:
        for old, new in zip(olds, news, strict=True):
            self.bind(old, new)

    def __contains__(self, old: Value) -> bool:
        return isinstance(old, Const) or old in self.values

    def integer(self, form: Affine) -> Value:
        """The value of an affine form in old integers."""
        terms = (affine(self[atom]) * factor for atom, factor in form.terms)
        return self.b.integer(sum(terms, Affine((), form.constant)))

    def remapped(self, op: Op) -> Op:
        """`op` on the new values, to hand to a primitive's rules. It is in no block."""
        return replace(op, operands=self.all(op.operands))

    def copy_parameters(self, function: Function) -> list[Value]:
        new = [self.b.parameter(each.type, each.name) for each in function.parameters]
        self.bind_all(function.parameters, new)
        return new

    def run(self, function: Function) -> Function:
        arguments = [self.b.parameter(each.type, each.name) for each in function.parameters]
        return self.b.finish(function.name, self.inline(function.body, arguments))

    def inline(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        self.bind_all(block.parameters, arguments)
        self.visit_all(block.ops)
        return [self.output(each) for each in block.yields]

    def output(self, old: Value) -> Value:
        return self[old]

    def visit_all(self, ops: Iterable[Op]) -> None:
        b = self.b
        with b.at(b.origin):
            for op in ops:
                b.origin = replace(op.origin, role=self.role) if self.role else op.origin
                self.visit(op)

    def visit(self, op: Op) -> None:
        if is_call(op):
            self.copy_call(op)
        elif is_region(op):
            self.copy_region(op)
        elif not op.results:
            self.b.effect(op.primitive, *self.all(op.operands), **op.attributes)
        else:
            self.bind(op.result, self.b.emit(op.primitive, *self.all(op.operands), **op.attributes))

    def copy_call(self, op: Op) -> None:
        self.bind_all(
            op.results, emit_call(self.b, operands=self.all(op.operands), **op.attributes)
        )

    # Hooks for regions

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        """What a carried parameter or a result turns into. `plain` would keep it as it is."""
        return [plain]

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [self[source]]

    def receive(self, channel: Value, values: Sequence[Value]) -> None:
        self.bind(channel, values[0])

    def threaded(self, op: Op) -> dict[Hashable, Port]:
        """The state that `op` changes. A call changes all that its recursion does."""
        recursions = [self._recursions[label] for label in open_labels(op)]
        return {key: port for _, _, ports in recursions for key, port in ports.items()}

    def visit_block(self, op: Op, block: Block) -> None:
        self.visit_all(block.ops)

    # Regions

    def copy_region(self, op: Op) -> Op:
        assert isinstance(op.primitive, Region)
        attributes = dict(op.attributes)
        if op.primitive is RECURSE:
            callee, attributes["label"], threaded = self._recursions[op["label"]]
        else:
            callee, threaded = op, self.threaded(op)
        if op.primitive is RECURSIVE:
            attributes["label"] = Label(op["label"].name)
            self._recursions[op["label"]] = op, attributes["label"], threaded
        steering = self.all(controls(op))
        passed = self._send_all(carried(callee), inputs(op), {} if op.primitive is IF else threaded)
        scopes = self.b.branch_scopes(*steering) if op.primitive is IF else []
        if op.blocks and not scopes:
            scopes = [self.b.scope(repeats=True)]
        before = self.state
        for block, scope in zip(op.blocks, scopes, strict=True):
            self.state = dict(before)
            self._copy_block(op, block, scope, passed, threaded)
        self.state = before
        layout = self._layout(callee, callee.results)
        ports = [port for each in layout for port in each] + list(threaded.values())
        types = [port.type.of_any_size() for port in ports]
        new = self.b.region(op.primitive, steering + passed, scopes, types, op.mode, **attributes)
        for result, port in zip(new.results, ports, strict=True):
            result.called(port.name)
        self._receive_all(op.results, layout, threaded, new.results)
        return new

    def _copy_block(
        self,
        op: Op,
        block: Block,
        scope: Scope,
        passed: list[Value],
        threaded: dict[Hashable, Port],
    ) -> None:
        with self.b.inside(scope):
            if op.primitive is FOR:
                start, stop = self.all(controls(op))
                self.bind(block.parameters[0], self.b.counter(start, stop))
            if op.primitive is not IF:
                layout = self._layout(op, carried(op))
                ports = [port for each in layout for port in each] + list(threaded.values())
                fresh = [self._parameter(op, *pair) for pair in zip(ports, passed, strict=True)]
                self._receive_all(carried(op), layout, threaded, fresh)
            self.visit_block(op, block)
            scope.block.yields = self._send_all(op.results, block.yields, threaded)

    def _parameter(self, op: Op, port: Port, first: Value) -> Value:
        steady = op.primitive in LOOPS
        first.called(port.name if first.rank else "")
        sizes = [s if steady and k not in port.varying else None for k, s in enumerate(first.shape)]
        return self.b.parameter(first.type, port.name, sizes)

    def _layout(self, op: Op, channels: Sequence[Value]) -> list[list[Port]]:
        varying = varying_axes(op) if op.primitive in LOOPS else [frozenset()] * len(channels)
        return [
            self.ports(channel, Port(channel.type, channel.name, axes))
            for channel, axes in zip(channels, varying, strict=True)
        ]

    def _send_all(
        self, channels: Sequence[Value], sources: Sequence[Value], threaded: dict[Hashable, Port]
    ) -> list[Value]:
        sent = [new for pair in zip(channels, sources, strict=True) for new in self.send(*pair)]
        for key, port in threaded.items():
            sent.append(self.state[key] if key in self.state else self.b.placeholder(port.type))
        return sent

    def _receive_all(
        self,
        channels: Sequence[Value],
        layout: list[list[Port]],
        threaded: dict[Hashable, Port],
        values: Sequence[Value],
    ) -> None:
        self.state.update(zip(threaded, values[len(values) - len(threaded) :], strict=True))
        remaining = iter(values)
        for channel, ports in zip(channels, layout, strict=True):
            self.receive(channel, list(islice(remaining, len(ports))))


class Pruner(Rewriter):
    """Copies only the values in `kept`, and the operations in `needed`."""

    def __init__(self, kept: set[Value], needed: set[Op], builder: Builder | None = None) -> None:
        super().__init__(builder)
        self.kept, self.needed = kept, needed

    def visit(self, op: Op) -> None:
        if op in self.needed:
            super().visit(op)

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        return [plain] if channel in self.kept else []

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [self[source]] if channel in self.kept else []

    def receive(self, channel: Value, values: Sequence[Value]) -> None:
        if values:
            self.bind(channel, values[0])


def varying_axes(loop: Op) -> list[frozenset[int]]:
    """For each carried value of a loop, the axes whose size may differ from its input's."""
    return [
        frozenset(k for k, size in enumerate(later.shape) if size is not first.shape[k])
        for first, later in zip(inputs(loop), carried(loop), strict=True)
    ]


def inline(b: Builder, function: Function, arguments: Sequence[Value]) -> list[Value]:
    return Rewriter(b).inline(function.body, arguments)
