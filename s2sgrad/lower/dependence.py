"""Which loops have iterations that do not depend on one another."""

from functools import cached_property
from itertools import product

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.dataflow import Dependencies
from s2sgrad.ir.nodes import Function, Op, Value
from s2sgrad.ir.regions import FOR, carried, recurses, repeats
from s2sgrad.optimize.chains import Chain, chain_of
from s2sgrad.primitives.indexing import Access
from s2sgrad.primitives.logic import maximum, minimum
from s2sgrad.primitives.python import calls_python


def is_innermost(op: Op) -> bool:
    return op.primitive is FOR and not any(map(repeats, op.blocks[0].walk()))


def is_invariant(value: Value, loop: Op) -> bool:
    return value.block is None or value.block.depth < loop.blocks[0].depth


def position_of(access: Op) -> list[Value]:
    assert isinstance(access.primitive, Access)
    return access.operands[access.primitive.first_selector :]


class Dependence:
    """What a `for` over single elements does with each value that it carries.

    With the `counter` of a loop inside it, passes are told apart by that instead.
    """

    def __init__(self, loop: Op, counter: Value | None = None) -> None:
        self.loop = loop
        self.counter = loop.blocks[0].parameters[0] if counter is None else counter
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

    def is_separable(self, parameter: Value) -> bool:
        return self.is_kept_apart(parameter) or self.combination(parameter) is not None

    def combination(self, parameter: Value) -> str | None:
        """How results from separate ranges of passes would be put together, if they have to be."""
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
        """Whether no pass touches memory that another writes, or waits for another's arithmetic."""
        is_apart = "independent" in self.loop.attributes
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
        """Whether no pass touches an element of an array that another writes."""
        chain = self.chain(parameter) if parameter.rank else None
        return chain is not None and self._has_slabs(chain)

    def _has_slabs(self, chain: Chain) -> bool:
        accesses = chain.steps + chain.reads
        if not chain.steps or not all(isinstance(op.primitive, Access) for op in accesses):
            return False
        written, touched = ({_forms(op) for op in ops} for ops in (chain.steps, accesses))
        return all(any(map(self._parts_passes, *pair)) for pair in product(written, touched))

    def _parts_passes(self, first: Affine | None, second: Affine | None) -> bool:
        """Whether two positions along one axis differ, when they are taken in different passes."""
        if first is None or second is None or first.terms != second.terms:
            return False
        counter = self.counter
        if not all(atom is counter or is_invariant(atom, self.loop) for atom, _ in first.terms):
            return False
        gap, stride = first.constant - second.constant, first.factor(counter)
        return (not gap or gap % stride != 0) if stride else gap != 0


def _forms(access: Op) -> tuple[Affine | None, ...]:
    assert isinstance(access.primitive, Access)
    selectors = access.primitive.selectors(access)
    return tuple(affine(each) if isinstance(each, Value) else None for each in selectors)


def run_upwards(function: Function) -> Function:
    """Turns descending loops around, in place, where the order is free: LLVM prefers it."""
    for op in function.body.walk():
        if op.primitive is FOR and op["reverse"] and Dependence(op).is_independent():
            op.attributes["reverse"] = False
    return function
