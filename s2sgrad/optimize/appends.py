"""Reserves a list's room before a loop that appends to it in every iteration.

    for i in range(n):                          if n > len(items): items = extend(items, n)
        if i + 1 > len(items):          ->      for i in range(n):
            items = extend(items, 2 * (i + 1))      items[i] = f(i)
        items[i] = f(i)

What is left fills an array, so it can use threads and vectors, and so can its adjoint.
"""

from dataclasses import replace
from functools import reduce

from s2sgrad.ir.affine import affine
from s2sgrad.ir.nodes import ZERO, Function, Op, Value
from s2sgrad.ir.regions import FOR, IF, carried, counter_of, inputs, is_invariant
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.primitives.arithmetic import multiply
from s2sgrad.primitives.checks import require
from s2sgrad.primitives.creation import empty, size
from s2sgrad.primitives.layout import extend
from s2sgrad.primitives.logic import greater, maximum
from s2sgrad.primitives.python import calls_python


def reserve_ahead(function: Function) -> Function:
    growths = {
        (loop, slot): found
        for loop in function.body.walk()
        if loop.primitive is FOR
        for slot in range(len(loop.results))
        if (found := _growths(loop, slot)) and not _may_be_cut_short(loop)
    }
    return _Reserver(growths).run(function) if growths else function


def _may_be_cut_short(loop: Op) -> bool:
    """A loop that the program ends with an exception may have any range, and little to store."""
    raises = (op.primitive is require and op["failure"].make for op in loop.walk())
    return calls_python(loop) or any(raises)


def _growths(loop: Op, slot: int) -> list[Op]:
    """The branches that grow a carried buffer, if their needs are all known before the loop."""
    (body,), buffer, found = loop.blocks, carried(loop)[slot], []
    length = body.yields[slot].shape[0] if buffer.rank == 1 else None
    while length is not None and length is not buffer.shape[0]:
        measurement = length.made_by(size)
        growth = measurement and measurement.operands[0].made_by(IF)
        need = _need(growth) if growth in body.ops and growth else None
        if growth is None or need is None or not _is_convex(need, loop):
            return []
        found.append(growth)
        length = growth.blocks[1].yields[0].shape[0]
    return found


def _need(branch: Op) -> Value | None:
    """The length that the branch makes room for, if that is all that it does."""
    test, (grows, stays) = branch.operands[0].made_by(greater), branch.blocks
    if test is None or len(branch.results) != 1 or stays.ops or not branch.result.rank:
        return None
    (old,), larger = stays.yields, grows.yields[0].made_by(extend)
    is_growth = larger and larger.operands[0] is old and test.operands[1] is old.shape[0]
    return test.operands[0] if is_growth else None


def _is_convex(value: Value, loop: Op, *, is_linear: bool = False) -> bool:
    """A convex function of the counter is largest at an end of its range."""

    def is_convex_term(atom: Value, factor: int) -> bool:
        if atom is counter_of(loop) or is_invariant(atom, loop):
            return True
        if (op := atom.made_by(multiply)) is not None:
            moving = [each for each in op.operands if not is_invariant(each, loop)]
            return len(moving) == 1 and _is_convex(moving[0], loop, is_linear=True)
        op = atom.made_by(maximum) if factor > 0 and not is_linear else None
        return op is not None and all(_is_convex(each, loop) for each in op.operands)

    return all(is_convex_term(*term) for term in affine(value).terms)


class _Reserver(Rewriter):
    def __init__(self, growths: dict[tuple[Op, int], list[Op]]) -> None:
        super().__init__()
        self.growths = growths
        self.hoisted = {op for found in growths.values() for op in found}
        self.steady = {end[k] for loop, k in growths for end in (carried(loop), loop.results)}
        self.reserved: dict[Value, Value] = {}  # New inputs, by the parameter that takes them.

    def visit(self, op: Op) -> None:
        if op in self.hoisted:
            return self.bind(op.result, self[op.blocks[1].yields[0]])
        for slot in range(len(op.results)):
            if (op, slot) in self.growths:
                self.reserved[carried(op)[slot]] = self.with_room(op, slot)
        return super().visit(op)

    def with_room(self, loop: Op, slot: int) -> Value:
        b, buffer, (start, stop) = self.b, self[inputs(loop)[slot]], self.all(loop.operands[:2])
        needs = [each.operands[0].op.operands[0] for each in self.growths[loop, slot]]  # type: ignore[union-attr]
        ends = start, maximum(stop - 1, start)
        need = reduce(maximum, (self.at(end, each, loop) for each in needs for end in ends))
        if buffer.shape[0] is ZERO:
            return b.emit(empty, maximum(need, 0), dtype=buffer.dtype)
        # A loop around this one may come back for more.
        room = 2 * need if any(scope.repeats for scope in b.scopes) else need
        return b.branch(need > buffer.shape[0], lambda: [extend(buffer, room)], lambda: [buffer])[0]

    def at(self, counter: Value, old: Value, loop: Op) -> Value:
        """What an integer of the loop's body is for that counter."""
        if old is counter_of(loop) or is_invariant(old, loop):
            return counter if old is counter_of(loop) else self[old]
        total: Value = ZERO + affine(old).constant
        for atom, factor in affine(old).terms:
            if atom.op is None or is_invariant(atom, loop):
                total += factor * self.at(counter, atom, loop)
            else:
                operands = (self.at(counter, each, loop) for each in atom.op.operands)
                total += factor * atom.op.primitive(*operands)
        return total

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        return [replace(plain, varying=frozenset()) if channel in self.steady else plain]

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [self.reserved.pop(channel) if channel in self.reserved else self[source]]
