"""Computes on whole arrays what is written on the elements that a mask picks, so that it fuses.

    a[m] += np.log(x[m])        ->      a = where(m, a + np.log(where(m, x, 1)), a)

Every number enters through a `where`. So whatever becomes of the other elements, even NaN, reaches
neither the result nor any derivative.
"""

from collections.abc import Sequence

from s2sgrad.ir.nodes import BOOL, Const, Function, Op, Value, const
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.loops.vectorize import has_vector_form
from s2sgrad.lower.numerics.exact_rounding import decisive_values
from s2sgrad.primitives.arithmetic import floor_divide, remainder
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.gathering import Picking, Scatter, gather, nonzero, scatter_add
from s2sgrad.primitives.layout import reshape
from s2sgrad.primitives.logic import select
from s2sgrad.primitives.reductions import sum_, total


def unpack_masks(function: Function) -> Function:
    if not any(op.primitive is nonzero for op in function.body.walk()):
        return function
    unpacker = _Unpacker(decisive_values(function))
    unpacked = unpacker.run(function)
    return unpacked if unpacker.has_unpacked else function


def _mask_behind(indices: Sequence[Value]) -> Value | None:
    """The mask whose set elements lie at these indices, with one index for each of its axes."""
    flat, sizes = indices[0], []
    for each in indices[1:]:
        whole, rest = flat.made_by(floor_divide), each.made_by(remainder)
        if whole is None or rest is None or whole.operands != rest.operands:
            return None
        flat = whole.operands[0]
        sizes.append(whole.operands[1])
    if (finder := flat.made_by(nonzero)) is None:
        return None
    mask = finder.operands[0]
    if sizes and (flattening := mask.made_by(reshape)) is not None:
        mask = flattening.operands[0]
    return mask if list(mask.shape[1:]) == sizes else None


class _Unpacker(Rewriter):
    """Each picked vector is copied as it is, and dies unless something needs it packed."""

    def __init__(self, decisive: set[Value]) -> None:
        super().__init__()
        self.decisive, self.has_unpacked = decisive, False
        self.whole: dict[Value, tuple[Value, Value]] = {}  # For each, its mask and whole array.

    def visit(self, op: Op) -> None:
        super().visit(op)
        if op.blocks or len(op.results) != 1:
            return
        found = [self.whole.get(each) for each in op.operands if each.rank]
        if isinstance(op.primitive, Picking):
            self.visit_picking(op)
        elif found and found[0] and all(each and each[0] is found[0][0] for each in found):
            self.visit_formula(op, *found[0])

    def visit_picking(self, op: Op) -> None:
        assert isinstance(op.primitive, Picking)
        array, mask = self[op.operands[0]], _mask_behind(self.all(op.primitive.indices(op)))
        if mask is None or op["axes"] != tuple(range(array.rank)):
            return
        if not all(map(self.b.facts.equal, array.shape, mask.shape)):
            return
        if op.primitive is gather and (array.is_float or array.dtype == BOOL):
            self.whole[op.result] = mask, select(mask, array, 1)
        elif isinstance(op.primitive, Scatter) and array.is_float:
            value = op.operands[1]
            own, new = self.whole.get(value, (None, None)) if value.rank else (mask, self[value])
            if own is mask and new is not None:
                new = array + new if op.primitive is scatter_add else new
                self.bind(op.result, select(mask, new, array))
                self.has_unpacked = True

    def visit_formula(self, op: Op, mask: Value, first: Value) -> None:
        result = op.result
        if isinstance(op.primitive, Elementwise) and has_vector_form(op):
            if result.is_float or result.dtype == BOOL:
                operands = [self.operand(each, mask) for each in op.operands]
                self.whole[result] = mask, self.b.emit(op.primitive, *operands, **op.attributes)
        elif op.primitive is sum_ and result.is_float and result not in self.decisive:
            self.bind(result, total(select(mask, first, 0)))
            self.has_unpacked = True

    def operand(self, old: Value, mask: Value) -> Value:
        if old.rank:
            return self.whole[old][1]
        is_plain = isinstance(self[old], Const) or not old.is_float
        return self[old] if is_plain else select(mask, self[old], const(1, old.dtype))
