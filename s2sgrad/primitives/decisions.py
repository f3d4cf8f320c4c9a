"""Where a difference in the last bit of a float becomes a large one, and what can cause one."""

from s2sgrad.ir.nodes import Op, Value
from s2sgrad.ir.primitive import Primitive, Signature
from s2sgrad.ir.regions import IF, is_region
from s2sgrad.primitives import functions
from s2sgrad.primitives.arithmetic import (
    convert,
    floor_divide,
    multiply,
    negative,
    remainder,
    stop_gradient,
)
from s2sgrad.primitives.checks import all_finite
from s2sgrad.primitives.creation import full, pack, size
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.gathering import Gather
from s2sgrad.primitives.indexing import index
from s2sgrad.primitives.lanes import IN_LANES
from s2sgrad.primitives.logic import select

ROUNDINGS = (
    floor_divide,
    functions.ceil,
    functions.floor,
    functions.rint,
    functions.sign,
    functions.trunc,
)
_BLIND_TO_ROUNDING = (size, all_finite, functions.isfinite, functions.isinf, functions.isnan)
_MOVES = (IF, convert, full, index, negative, pack, select, stop_gradient)
# The domain ends at 1, which a sum reaches without cancelling.
WITH_EDGE_AT_ONE = (functions.arccos, functions.arccosh, functions.arcsin, functions.arctanh)
_WITH_EDGES = (
    *WITH_EDGE_AT_ONE,
    *(functions.arctan2, functions.half_power, functions.power, functions.sqrt),
    *(functions.log, functions.log10, functions.log1p, functions.log2),
)


class PairwiseSum(Primitive):
    """pairwise_sum(array): of all its elements, in the very order in which NumPy adds them."""

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, ()

    def spell(self, op: Op, target: str) -> str:
        return "pairwise_sum({0})" if target == "cpu" else "np.sum({0})"


pairwise_sum = PairwiseSum("pairwise_sum")


def decides(op: Op) -> bool:
    """Whether its result jumps as a float among its operands moves."""
    if is_region(op) or not op.results or op.primitive in _BLIND_TO_ROUNDING:
        return False
    jumps = not op.result.is_float or op.primitive in (*ROUNDINGS, remainder, functions.fmod)
    return jumps and any(each.is_float for each in op.operands)


def rounds(op: Op) -> bool:
    return op.primitive in ROUNDINGS or (op.primitive is convert and op.result.dtype.kind in "iu")


def operand_with_edge(op: Op) -> Value | None:
    """The result is NaN, or jumps, on one side of a point that this may well reach exactly."""
    if op.primitive is functions.copysign:
        return op.operands[1]
    return op.operands[0] if op.primitive in _WITH_EDGES else None


def is_square(value: Value) -> bool:
    op = value.op
    if op is not None and op.primitive is functions.integer_power:
        return bool(op["exponent"] % 2 == 0)
    return op is not None and op.primitive is multiply and op.operands[0] is op.operands[1]


def moves_elements(op: Op) -> bool:
    return op.primitive in _MOVES or op.primitive.is_view or isinstance(op.primitive, Gather)


def is_reproducible(op: Op) -> bool:
    """Whether it gives the same bits in any code. Sums are reordered, and `exp` has two forms."""
    is_exact = isinstance(op.primitive, Elementwise) and op.primitive not in IN_LANES
    return is_exact or moves_elements(op) or not any(each.is_float for each in op.results)
