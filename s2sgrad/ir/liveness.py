"""Which values are still to be used after each point of a function."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import NamedTuple

from s2sgrad.ir.dataflow import free_values
from s2sgrad.ir.nodes import Block, Op, Value
from s2sgrad.ir.regions import RECURSE, RECURSIVE, Label, repeats


class _Positions(NamedTuple):
    """Among the operations of one block."""

    made: dict[Value, int]
    last_used: dict[Value, int]
    outside: Container[Value]


class Live(Container[Value]):
    """The values at one point. A set for each point would take quadratic time."""

    def __init__(self, block: _Positions, made_by: int, used_after: int) -> None:
        self._block, self._made_by, self._used_after = block, made_by, used_after
        self._others: frozenset[Value] = frozenset()

    def __contains__(self, value: object) -> bool:
        if not isinstance(value, Value):
            return False
        made, last_used, outside = self._block
        is_local = (
            made.get(value, -1) <= self._made_by and last_used.get(value, -1) > self._used_after
        )
        return is_local or value in self._others or value in outside

    def union(self, others: Iterable[Value]) -> Live:
        more = Live(self._block, self._made_by, self._used_after)
        more._others = self._others.union(others)
        return more


class Liveness:
    def __init__(self, body: Block) -> None:
        self.after: dict[Op, Live] = {}
        # What the blocks of an operation read from outside; for a call, what its callee does.
        self.captured: dict[Op, list[Value]] = {}
        self._closures: dict[Label, list[Value]] = {}
        self._scan(body, ())

    def _scan(self, block: Block, outside: Container[Value]) -> None:
        positions = _Positions({}, {}, outside)
        for k, op in enumerate(block.ops):
            self.after[op], captured = Live(positions, k, k), self._captured_by(op)
            positions.made.update(dict.fromkeys(op.results, k))
            positions.last_used.update(dict.fromkeys([*op.operands, *captured], k))
            for inner in op.blocks:
                self._scan(inner, Live(positions, k - 1, k).union(captured if repeats(op) else ()))
        positions.last_used.update(dict.fromkeys(block.yields, len(block.ops)))

    def _captured_by(self, op: Op) -> list[Value]:
        captured = free_values(op) if op.blocks else []
        for inner in op.walk():
            if inner.primitive is RECURSE:
                captured += self._closures.get(inner["label"], [])
        self.captured[op] = list(dict.fromkeys(captured))
        if op.primitive is RECURSIVE:
            self._closures[op["label"]] = self.captured[op]
        return self.captured[op]
