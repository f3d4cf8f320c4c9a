"""Takes a time loop over whole arrays member by member, where the members never interact.

    for t in range(steps):              for i in range(n):
        x = x + dt * f(x, p)    ->          x_i = x[i]
                                            for t in range(steps): x_i = x_i + dt * f(x_i, p[i])
                                            x[i] = x_i

The adjoint then stores the history of a few members at a time, which stays in the cache, and the
threads meet only once. Batching puts the members back into vector lanes.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from s2sgrad.ir.affine import affine
from s2sgrad.ir.dataflow import users, values_read, viewed
from s2sgrad.ir.nodes import FLOAT, Function, LoopMode, Op, Value, const, known
from s2sgrad.ir.regions import FOR, IF, carried, counter_of, inputs, is_affine_in, is_invariant
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.arrays.rows import operand_axes, row_of, take_row
from s2sgrad.lower.loops.dependence import Dependence, position_of
from s2sgrad.lower.loops.strip_mining import keeps_its_shapes
from s2sgrad.lower.numerics.exact_rounding import decisive_values
from s2sgrad.primitives.arithmetic import add, divide, multiply, negative, subtract
from s2sgrad.primitives.checks import assume
from s2sgrad.primitives.creation import empty, pack, positions, size
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import (
    Selector,
    Write,
    accumulate,
    composed,
    free_axes,
    index,
    is_element_access,
    load,
    locate,
    raveled,
    unraveled,
    update,
)
from s2sgrad.primitives.layout import reshape, transpose
from s2sgrad.primitives.reductions import is_small, sum_, total
from s2sgrad.primitives.shifts import roll

FEWEST_STEPS = 8


class _InteractionError(Exception):
    """The members depend on one another, or an operation cannot be taken by members."""


def split_ensembles(function: Function) -> Function:
    loops = [op for op in function.body.ops if _may_be_an_ensemble(op)]
    if not loops:
        return function
    splitter = _Splitter(function, loops)
    split = splitter.run(function)
    return split if splitter.has_split else function


def _may_be_an_ensemble(op: Op) -> bool:
    if op.primitive is not FOR or op.mode.snapshots is not None or not keeps_its_shapes(op):
        return False
    inside = list(op.blocks[0].walk())
    is_plain = all(
        (x.primitive is assume or not x.primitive.has_effect)
        and (x.primitive is IF or not x.blocks)
        for x in inside
    )
    is_short = (known(op.operands[1]) or FEWEST_STEPS) < FEWEST_STEPS
    has_arrays = any(isinstance(x.primitive, Elementwise) and x.result.rank for x in inside)
    return is_plain and has_arrays and not is_short and not Dependence(op).is_independent()


class _Splitter(Rewriter):
    def __init__(self, function: Function, loops: list[Op]) -> None:
        super().__init__()
        self.loops, self.has_split = loops, False
        self.decisive, self.users = decisive_values(function), users(function.body)

    def visit(self, op: Op) -> None:
        arrays = [each for each in inputs(op) if each.rank] if op in self.loops else []
        for count in dict.fromkeys(n for each in arrays for n in self[each].shape):
            if not is_small(Value(FLOAT, [count])) and self.try_to_split(op, count):
                self.has_split = True
                return
        super().visit(op)

    def try_to_split(self, loop: Op, count: Value) -> bool:
        """What a failed attempt has emitted is dead code."""
        try:
            _Ensemble(self, loop, count).emit()
        except _InteractionError:
            return False
        return True


class _Ensemble:
    """Each carried value has a part for each member, is a sum over them, or is the same for all."""

    def __init__(self, outer: _Splitter, loop: Op, count: Value) -> None:
        self.outer, self.b, self.loop, self.count = outer, outer.b, loop, count
        self.dependence = Dependence(loop)
        self.axes: dict[Value, int] = {}
        self.sums: list[Value] = []
        self.traces: dict[Value, Op] = {}  # Arrays that get one sum in each step, with that write.
        for first, parameter, result in zip(inputs(loop), carried(loop), loop.results, strict=True):
            axes = self.member_axes(outer[first])
            if len(axes) == 1 and self.has_short_rows(parameter, axes[0]):
                self.axes[parameter] = axes[0]
            elif parameter.rank:
                self.traces[parameter] = self.trace_of(parameter)
            elif (
                parameter.is_float and self.dependence.additions(parameter) and outer.users[result]
            ):
                self.sums.append(parameter)
            elif outer.users[result]:
                raise _InteractionError

    def member_axes(self, array: Value) -> list[int]:
        return [k for k, n in enumerate(array.shape) if self.b.facts.equal(n, self.count)]

    def has_short_rows(self, array: Value, axis: int) -> bool:
        """A long one is a history, of which each step touches a few elements."""
        row = Value(FLOAT, [n for k, n in enumerate(array.shape) if k != axis])
        chain = self.dependence.chain(array)
        parts = [op.primitive.part(op, 0) for op in chain.steps + chain.reads] if chain else [None]
        is_history = all(x is not None and len(free_axes(x)) < len(x) for x in parts)
        return not row.rank or is_small(row) or is_history

    def trace_of(self, array: Value) -> Op:
        chain, counter = self.dependence.chain(array), counter_of(self.loop)
        if chain is None or chain.reads or len(chain.steps) != 1:
            raise _InteractionError
        (write,) = chain.steps
        if write not in self.loop.blocks[0].ops or not is_element_access(write):
            raise _InteractionError
        forms = [affine(each) for each in position_of(write)]
        is_regular = all(is_affine_in(counter, each, self.loop) for each in forms)
        if not (is_regular and any(each.factor(counter) for each in forms)):
            raise _InteractionError
        return write

    def time_loop(self, state: Sequence[Value], step: partial[list[Value]]) -> list[Value]:
        loop, (start, stop) = self.loop, self.outer.all(self.loop.operands[:2])
        return self.b.loop(stop, state, step, counter_of(loop).name, 0, start, loop.mode.reverse)

    def cleared(self, write: Op, counter: Value, trace: Value) -> list[Value]:
        self.outer.bind(counter_of(self.loop), counter)
        places = [self.outer.integer(affine(each)) for each in position_of(write)]
        return [update.apply(self.b, places, trace, const(0, trace.dtype))]

    def emit(self) -> None:
        outer, loop = self.outer, self.loop
        firsts = dict(zip(carried(loop), outer.all(inputs(loop)), strict=True))
        for array, write in self.traces.items():
            if write.primitive is update:
                (firsts[array],) = self.time_loop([firsts[array]], partial(self.cleared, write))
        kept = [*self.axes, *self.sums, *self.traces]

        def run_member(member: Value, *values: Value) -> list[Value]:
            wholes = dict(zip(kept, values, strict=True))
            rows = {x: take_row(self.b, firsts[x], axis, member) for x, axis in self.axes.items()}
            state = [new.called(old.name) for old, new in (firsts | wholes | rows).items()]
            finals = self.time_loop(state, partial(_Step(self, member).run_step))
            ends = dict(zip(carried(loop), finals, strict=True))
            for array, axis in self.axes.items():
                place = [member if k == axis else None for k in range(array.rank)]
                ends[array] = update.apply(self.b, place, wholes[array], ends[array])
            return [ends[each] for each in kept]

        # Each member fills its own part of a new array.
        blanks = {
            x: self.b.emit(empty, *firsts[x].shape, dtype=x.dtype).called(x.name) for x in self.axes
        }
        state, mode = [(firsts | blanks)[x] for x in kept], LoopMode(over_members=True)
        finals = self.b.loop(self.count, state, run_member, "member", mode=mode)
        results = dict(zip(carried(loop), loop.results, strict=True))
        outer.bind_all([results[each] for each in kept], finals)


class _Step(Rewriter):
    """Copies one step for one member. A sum over the members becomes this member's `share`."""

    def __init__(self, ensemble: _Ensemble, member: Value) -> None:
        super().__init__(ensemble.b)
        self.ensemble, self.loop, self.member = ensemble, ensemble.loop, member
        self.values = dict(ensemble.outer.values)
        self.rows: dict[tuple[Value, int], Value] = {}
        self.shares: set[Value] = {*ensemble.sums}

    def run_step(self, counter: Value, *state: Value) -> list[Value]:
        (body,), axes = self.loop.blocks, self.ensemble.axes
        self.bind(counter_of(self.loop), counter)
        for parameter, value in zip(carried(self.loop), state, strict=True):
            if parameter in axes:
                self.rows[parameter, axes[parameter]] = value
            else:
                self.bind(parameter, value)
        self.visit_all(body.ops)
        pairs = list(zip(carried(self.loop), body.yields, strict=True))
        if any(new in self.shares and old not in self.shares for old, new in pairs):
            raise _InteractionError
        return [self.row(new, axes[old]) if old in axes else self[new] for old, new in pairs]

    def __getitem__(self, old: Value) -> Value:
        if old not in self:
            raise _InteractionError
        return super().__getitem__(old)

    def visit(self, op: Op) -> None:
        """An array's rows are made when they are asked for."""
        if op in self.ensemble.traces.values():
            self.expect_share(op.operands[1])
            return self.bind(
                op.result, self.b.emit(accumulate, *self.all(op.operands), **op.attributes)
            )
        if not self.shares.isdisjoint(values_read(op)):
            self.add_share(op)
        elif op.primitive is sum_ and not op.result.rank and op.operands[0] not in self:
            return self.sum_over_members(op)
        is_array = not op.blocks and any(each.rank for each in op.results)
        if op.primitive is assume or (is_array and not self.is_common(op)):
            return None
        # Each member would go through all of a long array.
        is_light = op.blocks or op.primitive.is_view or op.primitive is size
        if not (is_light or all(is_small(each) for each in op.operands if each.rank)):
            raise _InteractionError
        return super().visit(op)

    def is_common(self, op: Op) -> bool:
        is_cheap = op.primitive.is_view or is_small(op.result)
        return is_cheap and all(each in self for each in op.operands)

    def expect_share(self, value: Value) -> None:
        if value not in self.shares:
            raise _InteractionError

    def add_share(self, op: Op) -> None:
        """Only what is linear in the sums can be done to each share."""
        flags = [each in self.shares for each in op.operands]
        has_members = self.b.facts.proves(affine(self.ensemble.count) - 1)
        is_linear = (
            (op.primitive in (add, subtract, negative) and all(flags))
            or (op.primitive is multiply and sum(flags) == 1)
            or (op.primitive is divide and not flags[1] and has_members)
        )
        if not is_linear or op.result.rank:
            raise _InteractionError
        self.expect_no_branch(op)
        self.shares.add(op.result)

    def expect_no_branch(self, op: Op) -> None:
        """What a branch gives is a share on one side at most."""
        if op not in self.loop.blocks[0].ops:
            raise _InteractionError

    def sum_over_members(self, op: Op) -> None:
        (terms,) = op.operands
        self.expect_no_branch(op)
        if op.result.dtype != FLOAT or op.result in self.ensemble.outer.decisive:
            raise _InteractionError
        sizes = [self.values.get(n, n) for n in terms.shape]
        axes = self.ensemble.member_axes(Value(FLOAT, sizes))
        if len(axes) != 1:
            raise _InteractionError
        self.bind(op.result, total(self.row(terms, axes[0])))
        self.shares.add(op.result)

    def row(self, array: Value, axis: int, position: Value | None = None) -> Value:
        position = self.member if position is None else position
        if array in self:
            return self.direct(take_row(self.b, self[array], axis, position))
        op = array.op
        if position is not self.member:
            raise _InteractionError
        if (array, axis) not in self.rows:
            if op is None:
                raise _InteractionError
            with self.b.at(op.origin):
                row = (
                    self.written(op, axis)
                    if isinstance(op.primitive, Write)
                    else self.computed(op, axis)
                )
            self.rows[array, axis] = row.called(array.name)
        return self.rows[array, axis]

    def direct(self, part: Value) -> Value:
        """Takes a part of a view from its base: the cotangent of a view is a whole array."""
        op = part.made_by(index)
        view = op and op.operands[0].op
        if op is None or view is None or not is_invariant(viewed(op.operands[0]), self.loop):
            return part
        selectors, base = index.selectors(op), view.operands[:1]
        if view.primitive is index:
            return self.direct(
                index.apply(self.b, composed(index.selectors(view), selectors), *base)
            )
        if view.primitive is transpose and part.rank < 2:
            turned = [selectors[view["order"].index(k)] for k in range(len(selectors))]
            return self.direct(index.apply(self.b, turned, *base))
        if view.primitive is reshape and (is_small(part) or not part.rank):
            return self.by_elements(part, view, selectors)
        if view.primitive.is_view and view.result.block.depth and not is_small(view.result):  # type: ignore[union-attr]
            raise _InteractionError
        return part

    def by_elements(self, part: Value, view: Op, selectors: list[Selector]) -> Value:
        source, sizes = view.operands[0], tuple(map(known, part.shape))
        places = (raveled(locate(selectors, x), view.result.shape) for x in positions(sizes))
        elements = [self.direct(load(source, unraveled(each, source.shape))) for each in places]
        return self.b.emit(pack, *elements, sizes=sizes) if sizes else elements[0]

    def computed(self, op: Op, axis: int) -> Value:
        if op.primitive is empty:
            sizes = [self[n] for k, n in enumerate(op.operands) if k != axis]
            blank = const(0, op.result.dtype)
            return self.b.emit(empty, *sizes, **op.attributes) if sizes else blank
        axes = operand_axes(op, axis)
        if axes is None or op.primitive is roll or not self.shares.isdisjoint(op.operands):
            raise _InteractionError
        # An operand that is taken by rows has no whole copy, and `row_of` needs only its rank.
        operands = [x if k in axes else self[x] for k, x in enumerate(op.operands)]

        def operand_row(k: int, axis: int, position: Value) -> Value:
            return self.row(op.operands[k], axis, position)

        row = row_of(self.b, replace(op, operands=operands), axis, self.member, operand_row)
        row = self.direct(row)
        if row.rank and not (is_small(row) or op.primitive.is_view):
            raise _InteractionError
        return row

    def written(self, op: Op, axis: int) -> Value:
        assert isinstance(op.primitive, Write)
        (array, value), places = op.operands[:2], self.all(op.operands[2:])
        selectors = op.primitive.selectors(replace(op, operands=[array, value, *places]))
        if selectors[axis] is not None:
            raise _InteractionError
        part = self.row(value, free_axes(selectors).index(axis)) if value.rank else self[value]
        del selectors[axis]
        return op.primitive.apply(self.b, selectors, self.row(array, axis), part)
