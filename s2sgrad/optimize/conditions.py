"""What follows from a condition: the simpler ones that it is made of."""

from collections.abc import Iterator

from s2sgrad.ir.nodes import FALSE, TRUE, Value
from s2sgrad.ir.regions import IF, repeats
from s2sgrad.primitives.logic import logical_and, logical_not, logical_or, select


def implied_by(condition: Value, *, holds: bool) -> Iterator[tuple[Value, bool]]:
    """Each condition that is then certain, with its truth. The given one comes first."""
    yield condition, holds
    if (op := condition.op) is None:
        return
    if op.primitive is logical_not:
        yield from implied_by(op.operands[0], holds=not holds)
    elif op.primitive is (logical_and if holds else logical_or):
        for each in op.operands:
            yield from implied_by(each, holds=holds)
    elif op.primitive in (IF, select) and not any(map(repeats, op.walk())):
        # `a and b` is `b if a else False`.
        arms = arms_of(condition)
        for k in (0, 1):
            if arms[1 - k] is (FALSE if holds else TRUE):
                yield from implied_by(op.operands[0], holds=k == 0)
                yield from implied_by(arms[k], holds=holds)


def arms_of(chosen: Value) -> list[Value]:
    """The two values between which a branch or a `select` chooses."""
    op = chosen.op
    assert op is not None
    return [arm.yields[op.results.index(chosen)] for arm in op.blocks] or op.operands[1:]
