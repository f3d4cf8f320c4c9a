"""Gives each outcome of `target = a if c else b` its own copy of the code that follows.

As the result of a branch, the chosen array would have to be moved, and its cotangent added, as a
whole: O(n) on every pass of a loop that touches one element of it.
"""

from collections.abc import Sequence

from s2sgrad.ir.dataflow import users
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import IF, repeats
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.primitives.indexing import Access

# No operation is copied more than 2 ** MOST_SPLITS times.
MOST_SPLITS, MOST_OPERATIONS = 3, 500


def split_choices(function: Function) -> Function:
    return _Splitter(function).run(function)


class _Splitter(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.users = users(function.body)
        self.places = {
            op: block for each in function.body.walk() for block in each.blocks for op in block.ops
        }
        self.loop_depths = {function.body: 0}
        for op in function.body.walk():
            outside = self.loop_depths[self.places.get(op, function.body)]
            self.loop_depths |= dict.fromkeys(op.blocks, outside + repeats(op))
        self.splits = 0

    def visit_block(self, op: Op, block: Block) -> None:
        self.visit_rest(block, block.ops)

    def visit_rest(self, block: Block, ops: Sequence[Op]) -> None:
        for position, op in enumerate(ops):
            if self.splits < MOST_SPLITS and self.is_choice(op, block):
                rest = ops[position + 1 :]
                if sum(1 for each in rest for _ in each.walk()) <= MOST_OPERATIONS:
                    return self.split(op, block, rest)
            self.visit_all([op])
        return None

    def is_choice(self, op: Op, block: Block) -> bool:
        def is_touched_here(array: Value) -> bool:
            accesses = [
                u
                for u in self.users[array]
                if isinstance(u, Op) and isinstance(u.primitive, Access)
            ]
            return any(
                self.loop_depths[self.places[each]] == self.loop_depths[block] for each in accesses
            )

        if op.primitive is not IF or not self.loop_depths[block]:
            return False
        for result, *arrays in zip(op.results, *(arm.yields for arm in op.blocks), strict=True):
            are_old = all(each.block not in op.blocks for each in arrays)
            if result.rank and are_old and is_touched_here(result):
                return True
        return False

    def split(self, choice: Op, block: Block, rest: Sequence[Op]) -> None:
        later = {value for op in (choice, *rest) for value in op.results}
        ends = [each for each in dict.fromkeys(block.yields) if each in later]

        def outcome(arm: Block) -> list[Value]:
            for old, new in zip(choice.results, self.inline(arm), strict=True):
                self.values[old] = new
            self.visit_rest(block, rest)
            return self.all(ends)

        self.splits += 1
        first, second = choice.blocks
        results = self.b.branch(
            self[choice.operands[0]], lambda: outcome(first), lambda: outcome(second)
        )
        self.splits -= 1
        for old, new in zip(ends, results, strict=True):
            self.bind(old, new)
