"""Recognises an array that is another one's end followed by its start, however it was put together.

y = np.empty(n)
y[:2] = x[-2:]          ->      y = roll(x, 2)
y[2:] = x[:-2]
"""

from s2sgrad.ir.affine import affine
from s2sgrad.ir.nodes import ONE, ZERO, Function, Op, Value
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.primitives.creation import empty, full
from s2sgrad.primitives.indexing import Span, index, update
from s2sgrad.primitives.shifts import roll


def recognize_rolls(function: Function) -> Function:
    rolls = {op: found for op in function.body.walk() if (found := _as_roll(op))}
    return _Roller(rolls).run(function) if rolls else function


def _moved_part(write: Op | None) -> tuple[Value, int, Span, Span] | None:
    """The source, axis and spans of `y[written] = source[read]`."""
    part = write.operands[1].made_by(index) if write and write.primitive is update else None
    if write is None or part is None or part["axes"] != write["axes"]:
        return None
    if write["axes"].replace(":", "") != "s":
        return None
    written, read = (Span(*each.operands[-3:]) for each in (write, part))
    is_plain = written.step is read.step is ONE
    return (part.operands[0], write["axes"].index("s"), written, read) if is_plain else None


def _as_roll(op: Op) -> tuple[Value, int, Value] | None:
    """The source, axis and shift."""
    earlier = op.operands[0].op if op.primitive is update else None
    first, second = _moved_part(earlier), _moved_part(op)
    if not (first and second and earlier) or first[:2] != second[:2]:
        return None
    (source, axis), blank = first[:2], earlier.operands[0]
    (head, end), (tail, start) = sorted(
        [first[2:], second[2:]], key=lambda x: x[0].start is not ZERO
    )
    size = affine(source.shape[axis])
    fits = (
        head.start is start.start is ZERO
        and affine(tail.start) == affine(head.length)
        and affine(end.start) == affine(tail.length) == size - affine(head.length)
        and list(map(affine, blank.shape)) == list(map(affine, source.shape))
    )
    is_new = blank.op is not None and blank.op.primitive in (empty, full)
    return (source, axis, head.length) if fits and is_new else None


class _Roller(Rewriter):
    def __init__(self, rolls: dict[Op, tuple[Value, int, Value]]) -> None:
        super().__init__()
        self.rolls = rolls

    def visit(self, op: Op) -> None:
        if op not in self.rolls:
            return super().visit(op)
        source, axis, shift = self.rolls[op]
        array = self[source]
        return self.bind(op.result, roll(array, self[shift], array.shape[axis], axis=axis))
