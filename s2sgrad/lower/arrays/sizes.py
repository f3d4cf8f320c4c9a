"""Resolves at entry what follows from the sizes of the arguments, so that loops can fuse.

    e = np.exp(x)                       require(len(x) == len(y))
    require(len(x) == len(y))   ->      e = np.exp(x)
    return e + y, len(y)                return e + y, len(x)

Checks on sizes move to the top, and sizes that they show to be equal become one value. Whether a
slice is cut short, an index under a branch is in range, an axis of a computed size is repeated, or
a loop runs, is taken from an example. A guard raises `OtherSizesError` for a call that differs,
which gets code with no guess.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.dataflow import Dependencies, with_operands
from s2sgrad.ir.nodes import FALSE, INT, TRUE, Const, Function, Op, Value, known
from s2sgrad.ir.regions import FOR, counter_of
from s2sgrad.optimize.examples import OTHER_SIZES, REPEATED_AXIS, Example
from s2sgrad.optimize.simplify import Simplifier
from s2sgrad.primitives.arithmetic import is_index
from s2sgrad.primitives.checks import always_fails, assume, assume_size, in_bounds, require
from s2sgrad.primitives.creation import size
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import Access, Span, index
from s2sgrad.primitives.layout import Resize
from s2sgrad.primitives.logic import Extreme, Order, all_of, equal, logical_and, maximum, select
from s2sgrad.primitives.python import calls_python


def resolve_sizes(
    function: Function, example: Sequence[Any] | None, *, may_repeat: bool = False
) -> Function:
    """If the call `may_repeat` from any point, sizes that depend on data are guessed at too."""
    resolver = _Resolver(function, example, may_repeat)
    b = resolver.b
    resolver.copy_parameters(function)
    resolver.write_header()
    for new in b.block.parameters:
        for axis, length in enumerate(new.shape):
            if (common := resolver.canonical(length)) is not length:
                b.effect(assume_size, new, common, axis=axis)
    parameters = [resolver.canonical(each) for each in b.block.parameters]
    return b.finish(function.name, resolver.inline(function.body, parameters))


def _header(function: Function) -> list[Op]:
    """The operations that need only sizes and integer arguments, and may run first."""
    ready = {each for each in function.parameters if each.rank or not each.is_float}
    ops = []
    for op in function.body.ops:
        if calls_python(op) or always_fails(op):
            break
        is_plain = isinstance(op.primitive, Elementwise) or op.primitive in (require, assume)
        is_plain = is_plain and not any(v.rank or v.is_float for v in op.operands + op.results)
        is_ready = all(v in ready or isinstance(v, Const) for v in op.operands)
        if is_ready and (is_plain or op.primitive is size):
            ops.append(op)
            ready.update(op.results)
    return ops


def _lengths(function: Function) -> Iterator[Value]:
    """The integers that slices and broadcasts are made from."""
    for op in function.body.walk():
        if isinstance(op.primitive, Resize):
            yield from op.operands[1:]
        elif isinstance(op.primitive, Access):
            spans = (each for each in op.primitive.selectors(op) if isinstance(each, Span))
            yield from (value for span in spans for value in span)


def _equalities(condition: Value) -> list[Op]:
    """The tests on integers that all hold if the condition does."""
    test = condition.op
    if test is not None and test.primitive is logical_and:
        return [each for part in test.operands for each in _equalities(part)]
    return [test] if test is not None and test.primitive is equal and is_index(test) else []


class _Resolver(Simplifier):
    """Equal sizes may decide branches and loops, which it simplifies as it goes."""

    def __init__(self, function: Function, example: Sequence[Any] | None, may_repeat: bool) -> None:
        super().__init__()
        self.function, self.header = function, _header(function)
        self.example = None if example is None else Example(function, example)
        self.may_repeat = may_repeat
        self.replacements: dict[Value, Affine] = {}
        self.winners: dict[Op, Value] = {}
        self.checked: set[Op] = set()
        self.loops = {counter_of(op): op for op in function.body.walk() if op.primitive is FOR}

    def visit(self, op: Op) -> None:
        if op in self.winners:
            self.bind(op.result, self[self.winners[op]])
        elif op not in self.checked:
            if isinstance(op.primitive, Resize) and self.is_unlikely(op):
                self.b.effect(
                    require, equal(*self.all(op.operands[1:])), TRUE, failure=REPEATED_AXIS
                )
            super().visit(op)

    def is_unlikely(self, resize: Op) -> bool:
        """An axis whose length is read from the data is seldom meant to be repeated."""
        lengths = resize.operands[1:]
        is_data = all(
            any(x.made_by(index) and not x.rank for x in with_operands([n])) for n in lengths
        )
        return is_data and self.may_repeat and self.example is not None

    def bind(self, old: Value, new: Value) -> None:
        super().bind(old, self.canonical(new))

    def write_header(self) -> None:
        # What the caller guarantees comes first, since it spares some of the guesses.
        self.check(self.assumptions())
        guesses = list(dict.fromkeys(self.guesses()))
        guard = all_of(guesses)
        self.b.effect(require, guard, TRUE, failure=OTHER_SIZES)
        for guess in guesses:
            self.unify(guess)
        self.check(self.header)

    def assumptions(self) -> list[Op]:
        first = list(takewhile(lambda op: op.primitive is not require, self.header))
        needed = Dependencies(self.function.body).slice(op for op in first if not op.results).ops
        return [op for op in first if op in needed]

    def check(self, ops: Sequence[Op]) -> None:
        for op in ops:
            if op.results:
                self.visit_all([op])
            elif op not in self.checked:
                self.visit_all([op])
                self.checked.add(op)
                if op.primitive is assume or self[op.operands[1]] is TRUE:
                    self.unify(self[op.operands[0]])

    def guesses(self) -> Iterator[Value]:
        """Conditions that hold for the example. A minimum or maximum becomes one operand."""
        if self.example is None:
            return
        number = self.example.number
        lengths = with_operands(_lengths(self.function))
        for op in self.header:
            # Sizes that have to agree only if a loop runs are worth the guess that it does.
            is_size_check = op.primitive is require and _equalities(op.operands[0])
            if is_size_check and number(op.operands[1]) is TRUE:
                yield self[op.operands[1]]
            if not op.results or number(op.result) is None:
                continue
            if isinstance(op.primitive, Extreme) and is_index(op) and op.result in lengths:
                is_first = number(op.operands[0]) is number(op.result)
                winner, loser = self.all(op.operands)[:: 1 if is_first else -1]
                yield winner >= loser if op.primitive.sign > 0 else winner <= loser
                self.winners[op] = op.operands[not is_first]
            self.visit_all([op])
        for op in self.function.body.walk():
            is_test = isinstance(op.primitive, Extreme | Order) and is_index(op)
            if is_test and op.result in lengths and op.result not in self:
                yield from self.guess_in_loops(op)
            if op.primitive is require and op not in self.function.body.ops:
                yield from self.guess_in_bounds(op.operands[0].op)
            if isinstance(op.primitive, Resize):
                old, new = sizes = sorted(op.operands[1:], key=lambda each: each.serial)
                if all(each in self for each in sizes) and number(old) is number(new) is not None:
                    yield equal(self[old], self[new])

    def guess_in_loops(self, op: Op) -> Iterator[Value]:
        """A test that comes out the same for every counter, as that of a window's end does."""
        x, y = op.operands
        outcomes: list[tuple[Value, Affine]]
        if isinstance(op.primitive, Order):
            margin = op.primitive.margin(op)
            outcomes = [(TRUE, margin), (FALSE, -margin - 1)]
        else:
            margin = (affine(x) - affine(y)) * (1 if op.primitive is maximum else -1)
            outcomes = [(x, margin), (y, -margin)]
        for winner, form in outcomes:
            if (guess := self.never_negative(form)) is not None:
                self.winners[op] = winner
                yield guess
                return

    def guess_in_bounds(self, test: Op | None) -> Iterator[Value]:
        """A check under a branch cannot be hoisted, but it may pass for every counter."""
        if test is None or not is_index(test):
            return
        margins = [test.primitive.margin(test)] if isinstance(test.primitive, Order) else []
        if test.primitive is in_bounds:
            position, length = map(affine, test.operands)
            margins = [position + length, length - position - 1]
        guesses = [x for each in margins if (x := self.never_negative(each)) is not None]
        if guesses and len(guesses) == len(margins):
            self.winners[test] = TRUE
            yield from guesses

    def never_negative(self, form: Affine) -> Value | None:
        """The condition for that, if the example meets it."""
        assert self.example is not None
        least = self.least(form)
        is_known = all(atom in self for atom, _ in least.terms)
        there = self.example.evaluated(least) if is_known else None
        return None if there is None or there < 0 else self.integer(least) >= 0

    def least(self, form: Affine) -> Affine:
        """With the winners so far, and each counter at the end where the form is smallest."""
        for atom, _ in reversed(form.terms):
            if (op := atom.op) in self.winners:
                return self.least(form.substitute(atom, affine(self.winners[op])))
            if op is not None and op.primitive is select and op.operands[0].op in self.winners:
                arm = op.operands[1 if self.winners[op.operands[0].op] is TRUE else 2]
                return self.least(form.substitute(atom, affine(arm)))
        for atom, factor in reversed(form.terms):
            if atom in self.loops:
                start, stop = map(affine, self.loops[atom].operands[:2])
                return self.least(form.substitute(atom, start if factor > 0 else stop - 1))
        return form

    def unify(self, condition: Value) -> None:
        for test in _equalities(condition):
            self.eliminate(test)

    def eliminate(self, test: Op) -> None:
        gap = self.replaced(affine(test.operands[0]) - affine(test.operands[1]))
        for atom, factor in reversed(gap.terms):
            # As part of an argument's type, a constant would fold away the check that proves it.
            if abs(factor) == 1 and (len(gap.terms) > 1 or atom.made_by(size) is None):
                self.replacements[atom] = affine(atom) - gap * factor
                return

    def replaced(self, form: Affine) -> Affine:
        while atoms := [atom for atom, _ in form.terms if atom in self.replacements]:
            form = form.substitute(atoms[0], self.replacements[atoms[0]])
        return form

    def canonical(self, value: Value) -> Value:
        if value.dtype != INT or value.rank or known(value) is not None:
            return value
        form = self.replaced(affine(value))
        return value if form == affine(value) else self.b.integer(form)
