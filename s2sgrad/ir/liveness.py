"""Which values are still to be used after each point of a function."""

from s2sgrad.ir.dataflow import free_values
from s2sgrad.ir.nodes import Block, Op, Value
from s2sgrad.ir.regions import RECURSE, RECURSIVE, Label, repeats


class Liveness:
    def __init__(self, body: Block) -> None:
        self.after: dict[Op, frozenset[Value]] = {}
        # What the blocks of an operation read from outside; for a call, what its callee does.
        self.captured: dict[Op, list[Value]] = {}
        self._closures: dict[Label, list[Value]] = {}
        self._scan(body, frozenset())

    def _scan(self, block: Block, outside: frozenset[Value]) -> None:
        live = outside.union(block.yields)
        for op in reversed(block.ops):
            self.after[op] = live
            captured = self._captured_by(op)
            live = live.difference(op.results)
            for inner in op.blocks:
                self._scan(inner, live.union(captured) if repeats(op) else live)
            live = live.union(op.operands, captured)

    def _captured_by(self, op: Op) -> list[Value]:
        captured = free_values(op) if op.blocks else []
        for inner in op.walk():
            if inner.primitive is RECURSE:
                captured += self._closures.get(inner["label"], [])
        self.captured[op] = list(dict.fromkeys(captured))
        if op.primitive is RECURSIVE:
            self._closures[op["label"]] = self.captured[op]
        return self.captured[op]
