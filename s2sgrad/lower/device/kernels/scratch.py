"""Bounds the scratch memory that each thread of a kernel needs, from what the host knows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce

from s2sgrad.ir.affine import affine
from s2sgrad.ir.nodes import ONE, ZERO, DType, Op, Value, const
from s2sgrad.ir.regions import FOR, counter_of
from s2sgrad.primitives.creation import empty
from s2sgrad.primitives.layout import Grow, copy
from s2sgrad.primitives.logic import maximum, minimum

# Elements allowed for an array whose size depends on data. If that is too few, the call restarts.
FIRST_GUESS = 1024

# Gives the host's value for one of the function's, if it has one.
OnHost = Callable[[Value], Value | None]


def allocates(op: Op) -> bool:
    return op.primitive in (empty, copy) or isinstance(op.primitive, Grow)


def room_for(ops: Sequence[Op], on_host: OnHost) -> Value:
    """The elements of scratch that `ops` allocate, in the dtype that needs most."""
    inside = [inner for op in ops for inner in op.walk()]
    loops = {counter_of(op): op for op in inside if op.primitive is FOR}

    def bound(value: Value, is_upper: bool) -> Value | None:
        if (known := on_host(value)) is not None:
            return known
        if value in loops:
            limit = bound(loops[value].operands[is_upper], is_upper)
            return limit if limit is None else limit - int(is_upper)
        if (op := value.op) is not None and op.primitive in (maximum, minimum):
            found = [x for each in op.operands if (x := bound(each, is_upper)) is not None]
            # One operand bounds a minimum from above, and a maximum from below.
            needed = 1 if is_upper == (op.primitive is minimum) else 2
            if len(found) == needed == 1 and is_upper:
                # A cap on a size that depends on data may be far above any that occurs.
                found.append(const(FIRST_GUESS))
            return reduce(op.primitive, found) if len(found) >= needed else None
        if value.affine is None:
            return None
        total: Value = const(affine(value).constant)
        for atom, factor in affine(value).terms:
            if (term := bound(atom, is_upper == (factor > 0))) is None:
                return None
            total = total + factor * term
        return total

    rooms = defaultdict[DType, Value](lambda: ZERO)
    unit: Value = ONE
    for op in filter(allocates, inside):
        sizes = [
            bound(x, True) for x in (op.operands if op.primitive is empty else op.result.shape)
        ]
        count = reduce(Value.__mul__, (maximum(x, 0) for x in sizes if x is not None), unit)
        rooms[op.result.dtype] += count * FIRST_GUESS if None in sizes else count
    return reduce(maximum, rooms.values()) if rooms else ZERO
