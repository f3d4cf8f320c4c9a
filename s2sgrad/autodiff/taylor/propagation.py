"""Carries tables of coefficients through a function, beside its values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from s2sgrad.autodiff.couplings import coupling_of
from s2sgrad.autodiff.fragments import fragment
from s2sgrad.autodiff.linearize import share_sizes
from s2sgrad.autodiff.taylor import tables
from s2sgrad.autodiff.taylor.placeholders import AtStart, displacement
from s2sgrad.autodiff.taylor.recurrences import solve_recurrence
from s2sgrad.autodiff.taylor.restatements import restatement_of
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import useful, varied
from s2sgrad.ir.nodes import ONE, TRUE, ZERO, Block, Function, Op, Type, Value, const
from s2sgrad.ir.primitive import Tangents
from s2sgrad.ir.regions import is_region
from s2sgrad.ir.rewriter import Port
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import iota
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import Span, index, update
from s2sgrad.primitives.layout import broadcast
from s2sgrad.primitives.rules import is_moving, with_rule

# A custom rule is written out once for each order, and again for each custom function in it.
MOST_RULES = 1000


@dataclass(frozen=True)
class Series:
    start: Value
    table: Value


@dataclass
class _Shared:
    by_lines: bool
    rules_written: int = 0


def taylor(
    b: Builder,
    function: Function,
    order: int,
    arguments: Sequence[Value],
    lines: dict[int, Value],
    *,
    by_lines: bool = False,
) -> list[Series]:
    """Emit the outputs of `function`, as the arguments at `lines` move along those directions.

    `by_lines` solves a recurrence on a matrix for one line at a time, which stays in a CPU's cache.
    """
    given = [
        tables.with_row(b, tables.zeros(b, order, x), ZERO, lines[k]) if k in lines else None
        for k, x in enumerate(arguments)
    ]
    propagator = _Propagator(b, function, order, given, function.outputs, _Shared(by_lines))
    outputs = propagator.inline(function.body, arguments)
    return [
        Series(x, propagator.table(old)) for x, old in zip(outputs, function.outputs, strict=True)
    ]


def stacked(b: Builder, series: Series) -> Value:
    """The value above its table."""
    order, rest = series.table.shape[0], [None] * series.start.rank
    whole = tables.blank(b, order + 1, series.start)
    whole = tables.with_row(b, whole, ZERO, series.start)
    return update.apply(b, [Span(ONE, order), *rest], whole, series.table)


class _Propagator(AtStart):
    def __init__(
        self,
        b: Builder,
        function: Function,
        order: int,
        given: Tangents,
        wanted: list[Value],
        shared: _Shared,
    ) -> None:
        super().__init__(b)
        self.order, self.shared = order, shared
        pairs = zip(function.parameters, given, strict=True)
        self.tables = {x: table for x, table in pairs if table is not None}
        needed = useful(Block(ops=function.body.ops, yields=wanted))
        self.active = varied(function.body, self.tables) & needed
        # The cosine that came with a sine: by its new value, and the tables of the operands.
        self.companions: dict[tuple[Value | None, ...], Value] = {}

    def table(self, old: Value) -> Value:
        return (
            self.tables[old] if old in self.tables else tables.zeros(self.b, self.order, self[old])
        )

    def visit(self, op: Op) -> None:
        if op.primitive is is_moving and op.operands[0] in self.active:
            self.bind(op.result, TRUE)
            return
        super().visit(op)
        if is_region(op) or not op.results or op.result not in self.active:
            return
        given = [self.tables.get(each) for each in op.operands]
        if all(each is None for each in given):
            return
        primal = replace(op, operands=self.all(op.operands), results=[self[op.result]])
        operation = op.origin.operation or op.primitive.name
        with self.b.at(replace(op.origin, derived=True, operation=operation)):
            if op.primitive is with_rule:
                series = self.through_rule(primal, given)
                self.bind(op.result, series.start)
                table: Value | None = series.table
            else:
                table = self.through(op, primal, given)
        if table is not None:
            self.tables[op.result] = table.called(tables.series_name(op.result.name))

    def through(self, old: Op, op: Op, given: Tangents) -> Value | None:
        b, order = self.b, self.order
        if op.primitive is displacement:
            return given[0]
        moving = {x for x, table in zip(old.operands, given, strict=True) if table is not None}
        pair = coupling_of(b, old)
        is_coupled = pair is not None and {pair.left, pair.right} <= {*moving, old.result}
        if tables.is_linear(op) or (pair is not None and not is_coupled):
            return tables.by_rows(b, order, op, given)
        if (formula := restatement_of(old, given, order)) is not None:
            function = fragment(op.primitive.name, old.operands, lambda *x: [formula(*x)])
            inner = _Propagator(b, function, order, given, function.outputs, self.shared)
            inner.inline(function.body, op.operands)
            return inner.table(function.outputs[0])
        found = self.companions.get((self[old.result], *given))
        if found is not None and any(found.block is scope.block for scope in b.scopes):
            return found
        if self.shared.by_lines and isinstance(op.primitive, Elementwise) and op.result.rank > 1:
            return self.line_by_line(old, op, given)
        table, companions = solve_recurrence(b, order, old, op.operands, given)
        self.companions |= {(value, *given): each for value, each in companions.items()}
        return table

    def line_by_line(self, old: Op, op: Op, given: Tangents) -> Value:
        b, rest = self.b, [None] * (op.result.rank - 1)
        own = {x: Value(x.dtype, x.shape[1:], x.name) if x.rank else x for x in old.operands}
        narrow = replace(old, operands=[own[x] for x in old.operands])

        def solve_line(i: Value, whole: Value) -> list[Value]:
            operands = [index.apply(b, [i, *rest], x) if x.rank else x for x in op.operands]
            parts = [
                x if x is None or x.rank == 1 else index.apply(b, [None, i, *rest], x)
                for x in given
            ]
            line, _ = solve_recurrence(b, self.order, narrow, operands, parts)
            return [update.apply(b, [None, i, *rest], whole, line)]

        return b.loop(op.result.shape[0], [tables.blank(b, self.order, op.result)], solve_line)[0]

    def through_rule(self, op: Op, given: Tangents) -> Series:
        """y' = rule(x, x'), to one order less. A rule may hold any code, so no recurrence fits."""
        b, order, rule = self.b, self.order, op["rule"]
        self.shared.rules_written += 1
        if self.shared.rules_written > MOST_RULES:
            raise UnsupportedError(
                f"the rule of {rule.name} grows too long at this order",
                "Ask for a lower order, or let the rule call one custom function at most.",
                op.origin.location,
            )
        moving = [each for each in given if each is not None]
        arguments = [*op.operands, *(tables.row(b, each, ZERO) for each in moving)]

        def push(b: Builder, *values: Value) -> Sequence[Value]:
            own, lines = (
                replace(op, operands=list(values[: len(given)])),
                iter(values[len(given) :]),
            )
            pushed: list[Value] = rule.push(
                b, own, [x if x is None else next(lines) for x in given], None
            )
            return pushed

        if order == 1:
            start, slope = push(b, *arguments)
            return Series(start, tables.with_row(b, tables.blank(b, 1, start), ZERO, slope))
        pushing = fragment(rule.name, [Value(x.dtype, x.shape) for x in arguments], push)
        count = const(order - 1)

        def part(table: Value, start: Value) -> Value:
            return index.apply(b, [Span(start, count), *[None] * (table.rank - 1)], table)

        def degrees(like: Value) -> Value:
            numbers = convert(b.emit(iota, count) + 2, dtype=like.dtype)
            return b.emit(broadcast, numbers, count, *like.shape[1:], kept=(0,))

        lower = [None if each is None else part(each, ZERO) for each in given]
        lower += [degrees(each) * part(each, ONE) for each in moving]
        inner = _Propagator(b, pushing, order - 1, lower, pushing.outputs[1:], self.shared)
        start, slope = inner.inline(pushing.body, arguments)
        rest = inner.table(pushing.outputs[1])
        return Series(start, stacked(b, Series(slope, rest / degrees(rest))))

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        if channel not in self.active:
            return [plain]
        type_ = Type(plain.type.dtype, (self.order, *plain.type.sizes))
        varying = frozenset(axis + 1 for axis in plain.varying)
        return [plain, Port(type_, tables.series_name(plain.name), varying)]

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [self[source], self.table(source)] if channel in self.active else [self[source]]

    def receive(self, channel: Value, values: Sequence[Value]) -> None:
        primal, *rest = values
        self.bind(channel, primal)
        for table in rest:
            share_sizes(table, [const(self.order), *primal.shape])
            self.tables[channel] = table
