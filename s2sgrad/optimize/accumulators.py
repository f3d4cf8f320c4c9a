"""Finds the values that a loop only adds to, and so can add to in any order."""

from collections import defaultdict

from s2sgrad.ir.dataflow import users
from s2sgrad.ir.nodes import Block, Op, Value
from s2sgrad.ir.regions import IF, LOOPS, carried, inputs, transfers
from s2sgrad.primitives.arithmetic import add, subtract
from s2sgrad.primitives.creation import size
from s2sgrad.primitives.indexing import accumulate


class Accumulators:
    def __init__(self, loop: Op) -> None:
        self._loop = loop
        self._users = users(loop.blocks[0])
        self._owners = {block: op for op in loop.walk() for block in op.blocks}
        self._sources: dict[Value, list[Value]] = defaultdict(list)
        for op in loop.blocks[0].walk():
            for source, channel in transfers(op) if op.blocks else ():
                self._sources[channel].append(source)

    def additions(self, parameter: Value) -> list[Op] | None:
        """The operations that add to a carried parameter; None if anything else touches it."""
        chain, pending, additions = {parameter}, [parameter], []
        while pending:
            value = pending.pop()
            for user in self._users[value]:
                following = self._following(value, user)
                if following is None:
                    return None
                if isinstance(user, Op) and following and not user.blocks:
                    additions.append(user)
                pending += [each for each in following if each not in chain]
                chain.update(following)
        result = self._loop.results[carried(self._loop).index(parameter)]
        is_closed = (
            [each for each in self._loop.results if each in chain] == [result]
            and self._loop.blocks[0].yields[self._loop.results.index(result)] in chain
            and all(source in chain for value in chain for source in self._sources[value])
            and all(sum(each in chain for each in op.operands) == 1 for op in additions)
        )
        return additions if is_closed else None

    def _following(self, value: Value, user: Op | Block) -> list[Value] | None:
        if isinstance(user, Block):
            owner = self._owners[user]
            if owner.primitive is not IF and owner.primitive not in LOOPS:
                return None
            return [end for end, v in zip(owner.results, user.yields, strict=True) if v is value]
        if user.primitive in LOOPS:
            ends = [end for end, v in zip(carried(user), inputs(user), strict=True) if v is value]
            return ends if len(ends) == user.operands.count(value) else None
        if user.primitive is size:
            return []
        adds = user.primitive in (subtract, accumulate) and value is user.operands[0]
        keeps_shape = bool(user.results) and user.results[0].rank == value.rank
        return [user.result] if (adds or user.primitive is add) and keeps_shape else None
