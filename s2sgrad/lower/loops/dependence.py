"""Dependence analysis: proves that the iterations of a loop do not depend on one another.

Its one pass, `run_upwards`, is loop reversal:

    for i in reversed(range(n)):        for i in range(n):
        a[i] = sin(a[i])        ->          a[i] = sin(a[i])
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, permutations, product
from typing import Literal

from s2sgrad.ir.affine import Affine, affine, offset_between
from s2sgrad.ir.dataflow import Dependencies
from s2sgrad.ir.nodes import ZERO, Function, Op, Value, known
from s2sgrad.ir.primitive import Primitive
from s2sgrad.ir.regions import (
    FOR,
    carried,
    counter_of,
    inputs,
    is_affine_in,
    is_call,
    is_invariant,
    recurses,
    repeats,
)
from s2sgrad.optimize.chains import Chain, chain_of
from s2sgrad.primitives.arithmetic import multiply
from s2sgrad.primitives.indexing import Access, Selector, accumulate, is_element_access
from s2sgrad.primitives.logic import maximum, minimum
from s2sgrad.primitives.python import calls_python

# How the partial results of a reduction are combined. These are the keywords of `prange`.
Combination = Literal["sums", "maxima", "minima"]


def is_innermost(op: Op) -> bool:
    return op.primitive is FOR and not any(repeats(x) or is_call(x) for x in op.blocks[0].walk())


def is_rectangular(nest: Sequence[Op]) -> bool:
    """Whether the loops are perfectly nested, with ranges that are known before the outermost."""
    return all(
        inputs(inner) == carried(outer)
        and inner.results == outer.blocks[0].yields
        and all(is_invariant(each, nest[0]) for each in inner.operands[:2])
        for outer, inner in pairwise(nest)
    )


def varying_part(form: Affine, loop: Op) -> Affine:
    return Affine(tuple(each for each in form.terms if not is_invariant(each[0], loop)))


def position_of(access: Op) -> list[Value]:
    assert isinstance(access.primitive, Access)
    return access.operands[access.primitive.first_selector :]


class Dependence:
    """What a `for` over single elements does with each value that it carries.

    With the `counter` of a loop inside it, iterations are told apart by that instead.
    """

    def __init__(self, loop: Op, counter: Value | None = None) -> None:
        self.loop = loop
        self.counter = counter_of(loop) if counter is None else counter
        self._chains: dict[Value, Chain | None] = {}

    def chain(self, parameter: Value) -> Chain | None:
        if parameter not in self._chains:
            self._chains[parameter] = chain_of(self.loop, parameter)
        return self._chains[parameter]

    def additions(self, parameter: Value) -> list[Op]:
        """All that the loop does with the value, if that is only to add to it."""
        chain = self.chain(parameter)
        return chain.steps if chain and chain.only_accumulates else []

    def is_independent(self) -> bool:
        is_ordered = recurses(self.loop) or calls_python(self.loop)
        return not is_ordered and all(map(self.is_separable, carried(self.loop)))

    def free_additions(self, parameter: Value) -> list[Op]:
        """Those that meet only other additions, as in a row that the loop never reads."""
        chain = self.chain(parameter) if parameter.rank else None
        if chain is None or chain.only_accumulates:
            return self.additions(parameter)
        others = [op for op in chain.steps + chain.reads if op.primitive is not accumulate]
        if not all(map(is_element_access, chain.steps + chain.reads)):
            return []
        additions = (op for op in chain.steps if op.primitive is accumulate)
        return [op for op in additions if all(self._in_other_rows(op, each) for each in others)]

    def _in_other_rows(self, first: Op, second: Op) -> bool:
        pairs = zip(position_of(first), position_of(second), strict=True)
        return any(is_invariant(x, self.loop) and offset_between(x, y) for x, y in pairs)

    def can_reorder(self) -> bool:
        """Whether one thread may run the iterations in any order."""

        def is_free(parameter: Value) -> bool:
            chain, free = self.chain(parameter), self.free_additions(parameter)
            if chain is None or not free:
                return False
            steps = [op for op in chain.steps if op not in free]
            return not steps or self._has_disjoint_accesses(replace(chain, steps=steps))

        is_ordered = recurses(self.loop) or calls_python(self.loop)
        return not is_ordered and all(
            self.is_separable(x) or is_free(x) for x in carried(self.loop)
        )

    def is_separable(self, parameter: Value) -> bool:
        return self.is_kept_apart(parameter) or self.combination(parameter) is not None

    def combination(self, parameter: Value) -> Combination | None:
        """How partial results from separate ranges combine. None: the value is no reduction."""
        chain = self.chain(parameter)
        if chain is None or chain.reads or self.is_kept_apart(parameter):
            return None
        if chain.only_accumulates:
            return "sums"
        steps = {op.primitive for op in chain.steps} if not parameter.rank else None
        return "maxima" if steps == {maximum} else "minima" if steps == {minimum} else None

    def is_total(self, parameter: Value) -> bool:
        return not parameter.rank and self.combination(parameter) is not None

    def suits_lanes(self) -> bool:
        """Whether the iterations suit SIMD lanes: none needs another's writes or values."""
        is_apart = self.loop.mode.independent
        return not recurses(self.loop) and all(
            self.is_kept_apart(old) or (is_apart and not self.additions(old))
            if old.rank
            else self.is_total(old) or old not in self._needs.slice([new]).values
            for old, new in zip(carried(self.loop), self.loop.blocks[0].yields, strict=True)
        )

    @cached_property
    def _needs(self) -> Dependencies:
        return Dependencies(self.loop.blocks[0])

    def is_kept_apart(self, parameter: Value) -> bool:
        """Whether no iteration touches an element of an array that another writes."""
        chain = self.chain(parameter) if parameter.rank else None
        return chain is not None and self._has_disjoint_accesses(chain)

    def _has_disjoint_accesses(self, chain: Chain) -> bool:
        """An operation may take the array more than once, as `a[i] += a @ w` does."""
        parts = {
            (op, k): op.primitive.part(op, k)
            for op in chain.steps + chain.reads
            for k, operand in enumerate(op.operands)
            if operand in chain.versions
        }
        if not chain.steps or None in parts.values():
            return False
        forms = {use: _forms(part or ()) for use, part in parts.items()}
        written = {forms[op, 0] for op in chain.steps}
        pairs = product(written, set(forms.values()))
        return all(any(map(self._never_meet, *pair)) for pair in pairs)

    def _never_meet(self, first: Affine | None, second: Affine | None) -> bool:
        """Whether two positions along one axis differ, when taken in different iterations."""
        if first is None or second is None:
            return False
        counter = self.counter
        if self._is_digit(first, second):
            return True
        if first.terms != second.terms or not is_affine_in(counter, first, self.loop):
            return False
        gap, stride = first.constant - second.constant, first.factor(counter)
        return (not gap or gap % stride != 0) if stride else gap != 0

    @cached_property
    def _loops(self) -> dict[Value, Op]:
        return {counter_of(op): op for op in self.loop.walk() if op.primitive is FOR}

    def _is_digit(self, *positions: Affine) -> bool:
        """Whether both positions determine the counter, as `i * n + j` does if `j < n`."""
        inner = [varying_part(each, self.loop) for each in positions]
        if min(len(each.terms) for each in inner) < 2:
            return False
        if len({each - part for each, part in zip(positions, inner, strict=True)}) > 1:
            return False
        bases = (set(map(read, inner)) for read in (self._as_low_digit, self._as_high_digit))
        return any(len(each) == 1 and None not in each for each in bases)

    def _as_low_digit(self, form: Affine) -> Affine | None:
        """`n`, if the form is `k * n + counter` and the counter stays below `n`."""
        others = [each for each in form.terms if each != (self.counter, 1)]
        if len(others) == 1 and len(form.terms) == 2:
            bases = (n for _, n in self._products(*others[0]))
            return next((n for n in bases if self._is_below(self.counter, n)), None)
        return None

    def _as_high_digit(self, form: Affine) -> Affine | None:
        """`n`, if the form is `counter * n + j` for a counter `j` that stays below `n`."""
        for (low, weight), high in permutations(form.terms, 2) if len(form.terms) == 2 else ():
            for digit, base in self._products(*high):
                if digit is self.counter and weight == 1 and self._is_below(low, base):
                    return base
        return None

    def _products(self, atom: Value, factor: int) -> Iterator[tuple[Value, Affine]]:
        """The ways to write a term as a value times a loop-invariant base."""
        yield atom, Affine((), factor)
        if factor == 1 and (op := atom.made_by(multiply)) is not None:
            pairs = op.operands, op.operands[::-1]
            yield from ((x, affine(n)) for x, n in pairs if is_invariant(n, self.loop))

    def _is_below(self, counter: Value, base: Affine) -> bool:
        """Whether `counter` belongs to a loop whose range lies within `range(base)`."""
        if counter not in self._loops:
            return False
        start, stop = self._loops[counter].operands[:2]
        gaps = [base - affine(each) for each in _bounds(stop, minimum)]
        is_positive = any(
            (known(each) or 0) > 0 or each is ZERO for each in _bounds(start, maximum)
        )
        return is_positive and any(not each.terms and each.constant >= 0 for each in gaps)


def _bounds(value: Value, extremum: Primitive) -> Iterator[Value]:
    yield value
    if (op := value.made_by(extremum)) is not None:
        for each in op.operands:
            yield from _bounds(each, extremum)


def is_separable(loop: Op) -> bool:
    """Whether no iteration needs what another has computed."""
    return all(map(Dependence(loop).is_separable, carried(loop)))


def _forms(selectors: Sequence[Selector]) -> tuple[Affine | None, ...]:
    return tuple(affine(each) if isinstance(each, Value) else None for each in selectors)


def run_upwards(function: Function) -> Function:
    """Turns descending loops around, in place, where the order is free: LLVM prefers it."""
    for op in function.body.walk():
        if op.primitive is FOR and op.mode.reverse and Dependence(op).can_reorder():
            op.mode = replace(op.mode, reverse=False)
    return function
