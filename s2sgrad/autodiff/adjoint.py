"""A linearized function beside its transpose."""

from dataclasses import dataclass, field

from s2sgrad.ir.dataflow import consumed_by, overwritten_in, uses, viewed
from s2sgrad.ir.editing import insert
from s2sgrad.ir.nodes import Block, Op, Value
from s2sgrad.ir.regions import IF, WHILE, carried, defined_in, repeats
from s2sgrad.primitives.indexing import index


@dataclass
class Adjoint:
    forward: Block
    backward: Block
    mirrors: dict[Op, Op]  # The forward region of each backward one.
    tangents: set[Value]

    # For each loop that may be run again with Python's answers replayed: where those begin.
    starts: dict[Op, Value] = field(default_factory=dict)
    # Not zero in a callee, whose caller may have to tape all residuals: how much dearer that makes
    # storing a number. Only the `stable_arguments` are then free.
    thrift: float = 0.0
    stable_arguments: set[Value] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._name_arrays_in_branches()
        self.primals = defined_in(self.forward) - self.tangents
        self.consumed = overwritten_in(self.forward)
        # A `while` counts its iterations, and its mirror is a `for` over that count.
        self.counters = {
            loop: carried(loop)[loop.results.index(mirror.operands[1])]
            for mirror, loop in self.mirrors.items()
            if loop.primitive is WHILE
        }

    def _name_arrays_in_branches(self) -> None:
        """Give a branch its own value for each array from its loop, to store only if it runs."""
        in_loops = {x for op in self.forward.walk() if repeats(op) for x in op.walk()}
        changing = set().union(*(defined_in(op.blocks[0]) for op in in_loops if repeats(op)))
        for mirror, branch in reversed(self.mirrors.items()):
            is_inner = branch.primitive is IF and branch in in_loops
            for block, other in zip(branch.blocks, mirror.blocks, strict=True) if is_inner else ():
                read = dict.fromkeys(x for each in (block, other) for x, _ in uses(each))
                outer = changing - self.tangents - defined_in(block)
                for array in (x for x in read if x.rank and x in outer):
                    own = insert(
                        block, next(iter(block.ops), None), index, array, axes=":" * array.rank
                    )
                    for op in (*block.walk(), *other.walk()):
                        is_read = op is not own.op and array not in consumed_by(op)
                        op.operands = [own if is_read and x is array else x for x in op.operands]
                    changing.add(own)

    def is_stable(self, array: Value) -> bool:
        """Whether the array keeps its contents for as long as it is in scope."""
        return viewed(array) not in self.consumed
