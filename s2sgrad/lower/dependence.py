"""Which loops have iterations that do not depend on one another."""

from s2sgrad.ir.affine import affine
from s2sgrad.ir.nodes import Function, Op, Value
from s2sgrad.ir.regions import FOR, carried, recurses, repeats
from s2sgrad.optimize.chains import Chain, chain_of
from s2sgrad.primitives.indexing import Access
from s2sgrad.primitives.python import calls_python


def is_innermost(op: Op) -> bool:
    return op.primitive is FOR and not any(map(repeats, op.blocks[0].walk()))


def is_invariant(value: Value, loop: Op) -> bool:
    return value.block is None or value.block.depth < loop.blocks[0].depth


def position_of(access: Op) -> list[Value]:
    assert isinstance(access.primitive, Access)
    return access.operands[access.primitive.first_selector :]


class Dependence:
    """What a `for` over single elements does with each value that it carries."""

    def __init__(self, loop: Op) -> None:
        self.loop = loop
        self.chains = {each: chain_of(loop, each) for each in carried(loop)}
        self.additions = {
            each: chain.steps
            for each, chain in self.chains.items()
            if chain and chain.only_accumulates
        }

    def is_independent(self) -> bool:
        is_ordered = recurses(self.loop) or calls_python(self.loop)
        return not is_ordered and all(map(self.is_separable, self.chains))

    def is_separable(self, parameter: Value) -> bool:
        chain = self.chains[parameter]
        return chain is not None and (chain.only_accumulates or self._keeps_apart(chain))

    def _keeps_apart(self, chain: Chain) -> bool:
        """Whether each iteration has a slab of an array to itself."""
        accesses, counter = chain.steps + chain.reads, self.loop.blocks[0].parameters[0]
        is_plain = all(
            isinstance(op.primitive, Access) and set(op["axes"]) == {"i"} for op in accesses
        )
        for positions in zip(*map(position_of, accesses if is_plain else ()), strict=True):
            form, *others = map(affine, positions)
            is_fixed = all(a is counter or is_invariant(a, self.loop) for a, _ in form.terms)
            if form.factor(counter) and is_fixed and all(each == form for each in others):
                return True
        return False


def run_upwards(function: Function) -> Function:
    """Turns descending loops around, in place, where the order is free: LLVM prefers it."""
    for op in function.body.walk():
        if op.primitive is FOR and op["reverse"] and Dependence(op).is_independent():
            op.attributes["reverse"] = False
    return function
