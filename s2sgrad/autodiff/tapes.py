"""Where stored values are kept between the sweeps.

A tape is an ordinary array, so differentiating a sweep again needs no further rule.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import reduce

from s2sgrad.autodiff.checkpoints import Budget
from s2sgrad.autodiff.residuals import Nest, varying_branches
from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.nodes import INT, ZERO, Op, Type, Value
from s2sgrad.ir.regions import FOR, carried, counter_of, is_invariant, recurses, repeats, trip_count
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.primitives.creation import element_count, empty
from s2sgrad.primitives.indexing import Selector, Span, index, update
from s2sgrad.primitives.layout import grow, reshape
from s2sgrad.primitives.logic import maximum, minimum

Saved = Mapping[Hashable, Value]


def stores_for(nest: Nest, values: list[Value], counters: Mapping[Op, Value]) -> list["Store"]:
    """The stores for the residuals that one block defines. `counters` has that of each `while`."""
    loops = [op for op in nest if repeats(op)]
    if not loops:
        return [Store(nest, values)]
    ragged = [v for v in values if not all(_is_known(affine(size), loops) for size in v.shape)]
    regular = [value for value in values if value not in ragged]
    between = nest[nest.index(loops[0]) : nest.index(loops[-1]) + 1]
    counter = counters.get(loops[0])
    inner = between if counter is None else between[1:]
    is_box = all(op.primitive is FOR and _longest(op, loops) for op in inner)
    # An array in a branch would take its room on every pass, however rarely the branch is taken.
    is_box = is_box and (nest[-1] is loops[-1] or not any(value.rank for value in regular))
    stores: list[Store] = [RaggedStack(nest, [value]) for value in ragged]
    if not regular:
        return stores
    if not is_box:
        return [*stores, Stack(nest, regular)]
    return [
        *stores,
        Table(nest, regular) if counter is None else GrowingTable(nest, regular, counter),
    ]


def _is_known(form: Affine, loops: list[Op]) -> bool:
    return all(is_invariant(atom, loops[0]) for atom, _ in form.terms)


def _longest(loop: Op, loops: list[Op]) -> list[Affine]:
    """Bounds on a trip count that are known before the `loops`: itself, or the width of a band."""
    if _is_known(count := trip_count(loop), loops):
        return [count]
    ends = [count]
    for atom, factor in count.terms:
        if (op := atom.made_by(minimum if factor > 0 else maximum)) is not None:
            ends = [end.substitute(atom, affine(each)) for end in ends for each in op.operands]
    # A band may be far wider than the table that it lies in, so all its ends count.
    bounds = [_largest(each, loops) for each in ends]
    is_band = any(_is_known(each, loops) for each in ends)
    return bounds if is_band and all(_is_known(each, loops) for each in bounds) else []


def _largest(form: Affine, loops: list[Op]) -> Affine:
    for op in (each for each in reversed(loops) if each.primitive is FOR):
        start, stop = map(affine, op.operands[:2])
        form = form.substitute(
            counter_of(op), stop - 1 if form.factor(counter_of(op)) > 0 else start
        )
    return form


def reserve(
    sweep: Rewriter, keys: list[Hashable], rows: Value, budget: Budget | None = None
) -> None:
    """Make room in tapes of one length. Doubling keeps the copying in proportion."""
    b, tapes = sweep.b, [sweep.state[key] for key in keys]

    def larger() -> list[Value]:
        if budget is not None:
            budget.check(b, [Value(t.dtype, [2 * rows, *t.shape[1:]]) for t in tapes])
        return [grow(tape, 2 * rows) for tape in tapes]

    news = b.branch(rows > tapes[0].shape[0], larger, lambda: tapes)
    sweep.state.update(
        {k: new.called(old.name) for k, old, new in zip(keys, tapes, news, strict=True)}
    )


class Store:
    """Values outside every loop, which simply stay alive. Subclasses keep one for each pass."""

    def __init__(self, nest: Nest, values: list[Value]) -> None:
        self.nest, self.values = nest, values
        self.loops = [op for op in nest if repeats(op)]
        self.budget: Budget | None = None  # If a loop around it could take snapshots instead.

    def geometry(self) -> list[Value]:
        """Forward values that the store itself needs."""
        return []

    def ports(self) -> dict[Hashable, Port]:
        """The state of the forward sweep."""
        return {value: Port(value.type, value.name) for value in self.values}

    def cursors(self) -> dict[Hashable, Port]:
        """The part of that state which the backward sweep changes."""
        return {}

    def before(self, sweep: Rewriter, region: Op) -> None:
        """Called ahead of each region around the block."""

    def enter(self, sweep: Rewriter, region: Op) -> None:
        """Called at the start of each block of a region around the block."""

    def write(self, sweep: Rewriter, value: Value) -> None:
        sweep.state[value] = sweep[value]

    def after_block(self, sweep: Rewriter) -> None:
        """Called at the end of the block."""

    def reader(self, sweep: Rewriter, saved: Saved) -> Callable[[Value], Value]:
        """Called where the backward sweep enters the block's mirror."""
        return saved.__getitem__


def _tape_name(value: Value) -> str:
    return f"{value.name}_tape" if value.name else "tape"


def _atoms(forms: list[Affine]) -> list[Value]:
    return [atom for form in forms for atom, _ in form.terms]


def _sizes(sweep: Rewriter, value: Value) -> list[Value]:
    # The check that a size is not negative may lie ahead, on a path that is never taken.
    return [maximum(sweep.integer(affine(size)), 0) for size in value.shape]


def _allocate(sweep: Rewriter, value: Value, leading: list[Value]) -> Value:
    sizes = _sizes(sweep, value)
    with sweep.b.at(replace(value.op.origin if value.op else sweep.b.origin, role="stored")):
        return sweep.b.emit(empty, *leading, *sizes, dtype=value.dtype).called(_tape_name(value))


def _rows(leading: list[Value], value: Value) -> list[Selector]:
    return [*leading, *[None] * value.rank]


class Table(Store):
    """Sized exactly, and indexed by the counters: for loops whose trip counts are known ahead."""

    def geometry(self) -> list[Value]:
        sizes = [affine(size) for value in self.values for size in value.shape]
        counts = (x for op in self.loops if op.primitive is FOR for x in _longest(op, self.loops))
        return _atoms([*counts, *sizes])

    def ports(self) -> dict[Hashable, Port]:
        leading = (None,) * len(self.loops)
        return {
            value: Port(Type(value.dtype, leading + value.type.sizes), _tape_name(value))
            for value in self.values
        }

    def _counts(self, sweep: Rewriter) -> list[Value]:
        bounds = (
            _longest(op, self.loops) if op.primitive is FOR else [Affine()] for op in self.loops
        )
        return [maximum(reduce(minimum, map(sweep.integer, each)), 0) for each in bounds]

    def planned(self, sweep: Rewriter) -> list[Value]:
        """Stand-ins with the shapes that the tapes will have."""
        return [Value(v.dtype, self._counts(sweep) + _sizes(sweep, v)) for v in self.values]

    def before(self, sweep: Rewriter, region: Op) -> None:
        if region is self.loops[0]:
            counts = self._counts(sweep)
            sweep.state.update({value: _allocate(sweep, value, counts) for value in self.values})

    def _step(self, sweep: Rewriter, loop: Op) -> Value:
        return sweep[counter_of(loop)] - sweep[loop.operands[0]]

    def _slot(self, sweep: Rewriter, value: Value) -> list[Selector]:
        return _rows([self._step(sweep, op) for op in self.loops], value)

    def write(self, sweep: Rewriter, value: Value) -> None:
        slot = self._slot(sweep, value)
        sweep.state[value] = update.apply(sweep.b, slot, sweep.state[value], sweep[value])

    def reader(self, sweep: Rewriter, saved: Saved) -> Callable[[Value], Value]:
        return lambda value: index.apply(sweep.b, self._slot(sweep, value), saved[value])


class GrowingTable(Table):
    """A table whose outermost loop is a `while`, so its rows double in number as they run out."""

    def __init__(self, nest: Nest, values: list[Value], counter: Value) -> None:
        super().__init__(nest, values)
        self.counter = counter
        # These are bound before there is a row for them.
        self.parameters = [each for each in values if each in carried(self.loops[0])]

    def geometry(self) -> list[Value]:
        return [self.counter, *super().geometry()]

    def ports(self) -> dict[Hashable, Port]:
        return {key: growing(port.type, port.name) for key, port in super().ports().items()}

    def _step(self, sweep: Rewriter, loop: Op) -> Value:
        return sweep[self.counter] if loop is self.loops[0] else super()._step(sweep, loop)

    def enter(self, sweep: Rewriter, region: Op) -> None:
        if region is self.loops[0]:
            reserve(sweep, list(self.values), sweep[self.counter] + 1, self.budget)
            for each in self.parameters:
                super().write(sweep, each)

    def write(self, sweep: Rewriter, value: Value) -> None:
        if value not in self.parameters:
            super().write(sweep, value)


class Stack(Store):
    """Grows as needed. Each pass of the block pushes one row, and its mirror pops it."""

    def __init__(self, nest: Nest, values: list[Value]) -> None:
        super().__init__(nest, values)
        self.row_reserved: Value | None = None
        # A recursive call pushes rows of its own, which have to lie below the caller's.
        self.writes_last = recurses(nest[-1])
        self.reserves_ahead = self.loops[-1].primitive is FOR and not recurses(self.loops[-1])
        # Room for every pass is too much for an array that few of them may store.
        self.reserves_ahead &= not (varying_branches(nest) and any(each.rank for each in values))

    def geometry(self) -> list[Value]:
        return _atoms([affine(size) for value in self.values for size in value.shape])

    def cursors(self) -> dict[Hashable, Port]:
        return {self: Port(Type(INT), "top")}

    def ports(self) -> dict[Hashable, Port]:
        return self.cursors() | {
            value: growing(Type(value.dtype, (None, *value.type.sizes)), _tape_name(value))
            for value in self.values
        }

    def before(self, sweep: Rewriter, region: Op) -> None:
        if region is self.loops[0]:
            sweep.state[self] = ZERO
            sweep.state.update({value: _allocate(sweep, value, [ZERO]) for value in self.values})
        if region is self.loops[-1] and self.reserves_ahead:
            start, stop = sweep.all(region.operands[:2])
            reserve(sweep, list(self.values), sweep.state[self] + (stop - start), self.budget)

    def write(self, sweep: Rewriter, value: Value) -> None:
        if not self.writes_last:
            self._put(sweep, value)

    def _put(self, sweep: Rewriter, value: Value) -> None:
        top = sweep.state[self]
        if top is not self.row_reserved and not self.reserves_ahead:
            self.row_reserved = top
            reserve(sweep, list(self.values), top + 1, self.budget)
        row = _rows([top], value)
        sweep.state[value] = update.apply(sweep.b, row, sweep.state[value], sweep[value])

    def after_block(self, sweep: Rewriter) -> None:
        for value in self.values if self.writes_last else ():
            self._put(sweep, value)
        sweep.state[self] += 1

    def reader(self, sweep: Rewriter, saved: Saved) -> Callable[[Value], Value]:
        top = sweep.state[self] = sweep.state[self] - 1
        return lambda value: index.apply(sweep.b, _rows([top], value), saved[value])


class RaggedStack(Stack):
    """One array whose shape changes from pass to pass: its elements, and beside them its sizes."""

    def __init__(self, nest: Nest, values: list[Value]) -> None:
        super().__init__(nest, values)
        (self.array,) = values
        self.reserves_ahead = False
        self.sizes, self.sizes_top = (self, "sizes"), (self, "sizes top")

    def geometry(self) -> list[Value]:
        return []

    def cursors(self) -> dict[Hashable, Port]:
        return super().cursors() | {self.sizes_top: Port(Type(INT), "sizes_top")}

    def ports(self) -> dict[Hashable, Port]:
        return self.cursors() | {
            self.array: growing(Type(self.array.dtype, (None,)), _tape_name(self.array)),
            self.sizes: growing(Type(INT, (None,)), "sizes_tape"),
        }

    def before(self, sweep: Rewriter, region: Op) -> None:
        if region is self.loops[0]:
            for key, port in self.ports().items():
                with sweep.b.at(replace(sweep.b.origin, role="stored")):
                    sweep.state[key] = sweep.b.placeholder(port.type)

    def _put(self, sweep: Rewriter, value: Value) -> None:
        b, state, array = sweep.b, sweep.state, sweep[value]
        span = Span(state[self], element_count(array))
        reserve(sweep, [value], span.start + span.length, self.budget)
        state[value] = update.apply(b, [span], state[value], reshape(array, span.length))
        state[self] = span.start + span.length
        reserve(sweep, [self.sizes], state[self.sizes_top] + array.rank, self.budget)
        for size in array.shape:
            state[self.sizes] = update.apply(b, [state[self.sizes_top]], state[self.sizes], size)
            state[self.sizes_top] += 1

    def after_block(self, sweep: Rewriter) -> None:
        if self.writes_last:
            self._put(sweep, self.array)

    def reader(self, sweep: Rewriter, saved: Saved) -> Callable[[Value], Value]:
        b, state = sweep.b, sweep.state
        first = state[self.sizes_top] = state[self.sizes_top] - self.array.rank
        sizes = [index.apply(b, [first + k], saved[self.sizes]) for k in range(self.array.rank)]
        count = element_count(Value(INT, sizes))
        start = state[self] = state[self] - count
        return lambda value: reshape(index.apply(b, [Span(start, count)], saved[value]), *sizes)


def growing(type_: Type, name: str) -> Port:
    return Port(type_, name, varying=frozenset({0}))
