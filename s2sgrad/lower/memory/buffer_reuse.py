"""Gives a temporary whose size changes between iterations one buffer, which grows when it must.

    for t in range(n):                  for t in range(n):
        row = np.empty(t)       ->          if t > len(row): row = np.empty(t + t // 2)
        row[i] = ...                        row[i] = ...

Code that only reads and writes single elements cannot tell that an array is larger than it asked.
"""

from collections.abc import Hashable
from dataclasses import replace

from s2sgrad.ir.dataflow import users
from s2sgrad.ir.nodes import FALSE, FLOAT, Block, Function, Op, Value
from s2sgrad.ir.regions import FOR, IF, carried, inputs, is_invariant, is_serial_loop, recurses
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.optimize.chains import chain_of
from s2sgrad.primitives.creation import element_count, empty
from s2sgrad.primitives.indexing import is_element_access
from s2sgrad.primitives.logic import maximum, select


def reuse_scratch(function: Function) -> Function:
    """For a function whose copies are explicit, and have been expanded into loops."""
    reuser = _Reuser(function)
    return reuser.run(function) if reuser.within else function


class _Reuser(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.users = users(function.body)
        self.within: dict[Op, list[Op]] = {}  # The allocations inside each region.
        self.last_versions: dict[Value, Op] = {}
        self.find(function.body, [])

    def find(self, block: Block, around: list[Op]) -> None:
        for op in block.ops:
            is_open = is_serial_loop(op) or (op.primitive is IF and bool(around))
            for inner in op.blocks:
                self.find(inner, [*around, op] if is_open and not recurses(op) else [])
            is_inner = around and op.primitive is empty
            varies = is_inner and not all(is_invariant(n, around[0]) for n in op.operands)
            if varies and (last := self.last_version(op.result)) is not None:
                self.last_versions[last] = op
                for region in around:
                    self.within.setdefault(region, []).append(op)

    def last_version(self, array: Value) -> Value | None:
        """The array after its last write. None if it leaves its block, or is used as a whole."""
        following = array
        for user in self.users[array]:
            if isinstance(user, Block):
                return None
            if user.primitive is FOR:
                slot = inputs(user).index(array)
                chain = chain_of(user, carried(user)[slot])
                accesses = [user] if chain is None else chain.steps + chain.reads
                following = user.results[slot]
            else:
                accesses = [user]
                following = user.result if user.primitive.writes_in_place else following
            if not all(map(is_element_access, accesses)):
                return None
        if following is array:
            return array
        return self.last_version(following) if following.block is array.block else None

    def threaded(self, op: Op) -> dict[Hashable, Port]:
        return {
            x: Port(x.result.type.of_any_size(), "scratch", frozenset(range(x.result.rank)))
            for x in self.within.get(op, ())
        }

    def copy_region(self, op: Op) -> Op:
        is_outermost = [each for each in self.within.get(op, ()) if each not in self.state]
        region = super().copy_region(op)
        if op in self.within:
            # The iterations share the buffer.
            region.mode = replace(region.mode, independent=False)
        for allocation in is_outermost:
            del self.state[allocation]
        return region

    def visit(self, op: Op) -> None:
        if op not in self.state:
            return super().visit(op)
        old, wanted = self.state[op], self.all(op.operands)
        is_short: Value = FALSE
        for size, room in zip(wanted, old.shape, strict=True):
            is_short |= size > room

        def larger() -> list[Value]:
            pairs = zip(wanted, old.shape, strict=True)
            sizes = [maximum(size + size // 2, room) for size, room in pairs]
            if len(sizes) > 1:
                # An array that is tall once and wide another time needs no room for both at once.
                grown, needed = (element_count(Value(FLOAT, each)) for each in (sizes, wanted))
                is_modest = grown <= 2 ** len(sizes) * needed
                sizes = [select(is_modest, *pair) for pair in zip(sizes, wanted, strict=True)]
            return [self.b.emit(empty, *sizes, **op.attributes)]

        return self.bind(op.result, self.b.branch(is_short, larger, lambda: [old])[0])

    def bind(self, old: Value, new: Value) -> None:
        super().bind(old, new)
        if old in self.last_versions:
            self.state[self.last_versions[old]] = new
