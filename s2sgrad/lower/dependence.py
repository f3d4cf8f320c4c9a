"""Which loops have iterations that do not depend on one another."""

from s2sgrad.ir.affine import affine
from s2sgrad.ir.dataflow import closure, users
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import FOR, IF, carried, inputs, recurses, repeats
from s2sgrad.optimize.accumulators import Accumulators
from s2sgrad.primitives.indexing import Access


def is_innermost(op: Op) -> bool:
    return op.primitive is FOR and not any(map(repeats, op.blocks[0].walk()))


def is_invariant(value: Value, loop: Op) -> bool:
    return value.block is None or value.block.depth < loop.blocks[0].depth


def position_of(access: Op) -> list[Value]:
    assert isinstance(access.primitive, Access)
    return access.operands[access.primitive.first_selector :]


class Dependence:
    """What a `for` over scalars does with each value that it carries."""

    def __init__(self, loop: Op) -> None:
        self.loop = loop
        accumulators = Accumulators(loop)
        found = {each: accumulators.additions(each) for each in carried(loop)}
        self.additions = {each: ops for each, ops in found.items() if ops is not None}
        self._users = users(loop.blocks[0])
        self._owners = {block: op for op in loop.walk() for block in op.blocks}

    def is_independent(self) -> bool:
        others = [each for each in carried(self.loop) if each not in self.additions]
        return not recurses(self.loop) and all(map(self._keeps_apart, others))

    def accesses(self, array: Value) -> list[Op] | None:
        """Every read and write of a carried array; None if it is also used as a whole."""
        versions = closure([array], self._next_versions)
        slot = carried(self.loop).index(array)
        yielded = [k for k, each in enumerate(self.loop.blocks[0].yields) if each in versions]
        found = [user for each in versions for user in self._users[each] if isinstance(user, Op)]
        found = [op for op in dict.fromkeys(found) if op.primitive is not FOR]
        is_exchanged = any(
            (value in versions) != (result in versions)
            for block, owner in self._owners.items()
            for value, result in zip(block.yields, owner.results, strict=True)
            if owner is not self.loop
        )
        is_plain = all(isinstance(op.primitive, Access) for op in found)
        return found if is_plain and yielded == [slot] and not is_exchanged else None

    def _next_versions(self, array: Value) -> list[Value]:
        following = []
        for user in self._users[array]:
            if isinstance(user, Block):
                owner = self._owners[user]
                if owner is not self.loop and owner.primitive in (FOR, IF):
                    following.append(owner.results[user.yields.index(array)])
            elif user.primitive is FOR:
                slot = inputs(user).index(array)
                following += [carried(user)[slot], user.results[slot]]
            elif user.primitive.writes_in_place:
                following.append(user.result)
        return following

    def _keeps_apart(self, array: Value) -> bool:
        """Whether each iteration has a slab of the array to itself."""
        accesses = self.accesses(array) if array.rank else None
        counter = self.loop.blocks[0].parameters[0]
        for positions in zip(*map(position_of, accesses or ()), strict=True):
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
