"""Tail duplication: each arm of a choice between arrays gets a copy of the code that follows.

    target = a if c else b              if c:
    total += target[i]          ->          total += a[i]
                                        else:
                                            total += b[i]

As the result of a branch, the chosen array would have to be moved, and its cotangent added, as a
whole: O(n) in every iteration of a loop that touches one element of it.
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
    splitter = _Splitter(function)
    return splitter.run(function) if splitter.choices else function


class _Splitter(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.users = users(function.body)
        self.loop_depths: dict[Block | None, int] = {function.body: 0}
        places = [(op, block) for block in function.blocks() for op in block.ops]
        for op, block in places:
            self.loop_depths |= dict.fromkeys(op.blocks, self.loop_depths[block] + repeats(op))
        self.choices = {op for op, block in places if self.is_choice(op, block)}
        self.splits = 0

    def visit_block(self, op: Op, block: Block) -> None:
        self.visit_rest(block, block.ops)

    def visit_rest(self, block: Block, ops: Sequence[Op]) -> None:
        for position, op in enumerate(ops):
            if self.splits < MOST_SPLITS and op in self.choices:
                rest = ops[position + 1 :]
                if sum(1 for each in rest for _ in each.walk()) <= MOST_OPERATIONS:
                    return self.split(op, block, rest)
            self.visit_all([op])
        return None

    def is_choice(self, op: Op, block: Block) -> bool:
        """Whether it is a branch in a loop that picks an existing array, to access a part."""

        def is_touched_here(array: Value) -> bool:
            return any(
                self.loop_depths[user.result.block] == self.loop_depths[block]
                for user in self.users[array]
                if isinstance(user, Op) and isinstance(user.primitive, Access)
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
            self.values.update(zip(choice.results, self.inline(arm), strict=True))
            self.visit_rest(block, rest)
            return self.all(ends)

        self.splits += 1
        first, second = choice.blocks
        results = self.b.branch(
            self[choice.operands[0]], lambda: outcome(first), lambda: outcome(second)
        )
        self.splits -= 1
        self.bind_all(ends, results)
