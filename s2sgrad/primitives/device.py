"""The primitives that `lower.device` adds to a program.

Up to `Instruction` they still treat arrays as values. The rest come after outlining, where memory
is changed in place: none of them is ever merged or moved, so their order is the program's.
"""

import numpy as np

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import INT, ZERO, DType, Op, Value
from s2sgrad.ir.primitive import Primitive, Signature
from s2sgrad.primitives.arithmetic import wrapping_add
from s2sgrad.primitives.creation import Empty
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import Accumulate, Selector
from s2sgrad.primitives.layout import Grow
from s2sgrad.primitives.products import matmul
from s2sgrad.primitives.reductions import Sum
from s2sgrad.primitives.spelling import dtype_name, shape_slots, slots


class NarrowSum(Sum):
    """A sum whose float32 total is not widened. Tree reduction and `long_sums` keep its digits."""

    def working_dtype(self, dtype: DType) -> DType:
        return dtype

    def combine(self, total: Value, term: Value) -> Value:
        return total + term if total.is_float else wrapping_add(total, term)


class SharedAccumulate(Accumulate):
    """An addition to an element that other threads may add to."""

    def simplify(self, b: Builder, op: Op, selectors: list[Selector]) -> Value | None:
        return None


class LastWriters(Primitive):
    """last_writers(places, count): for each place, 1 + the last position that has it, or else 0."""

    def infer(self, op: Op) -> Signature:
        return INT, op.operands[1:]


class StackedProduct(Primitive):
    """`matmul` of two stacks of matrices, as one call."""

    def infer(self, op: Op) -> Signature:
        return matmul.infer(op)


last_writers = LastWriters("last_writers")
stacked_product = StackedProduct("stacked_product")
narrow_sum = NarrowSum("narrow_sum")
accumulate_atomically = SharedAccumulate("accumulate_atomically")
# The same, where neighbouring threads are likely to name one element.
accumulate_by_warps = SharedAccumulate("accumulate_by_warps")
# `//` and `%` of integers that are not negative, for which a kernel needs no sign corrections.
quotient = Elementwise("quotient", np.floor_divide, "{0} // {1}", cost=8.0)
modulo = Elementwise("modulo", np.remainder, "{0} % {1}", cost=8.0)


class Instruction(Primitive):
    """A call to the support function of its name. Its result, if any, is an integer."""

    allocates = True

    def __init__(self, name: str, *, has_effect: bool = True) -> None:
        super().__init__(name)
        self.has_effect = self.changes_memory = has_effect

    def infer(self, op: Op) -> Signature:
        return INT, ()

    def arguments(self, op: Op) -> list[str]:
        keywords = [f"{name}={value!r}" for name, value in op.attributes.items()]
        return [*slots(range(len(op.operands))), *keywords]

    def spell(self, op: Op, target: str) -> str:
        return f"{self.name}({', '.join(self.arguments(op))})"


class Load(Instruction):
    """An instruction whose result is a scalar with the dtype of its first operand."""

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, ()


class Position(Instruction):
    allocates = False


# In a kernel

thread_index = Position("thread_index", has_effect=False)
thread_count = Position("thread_count", has_effect=False)
block_index = Position("block_index", has_effect=False)
lane_index = Position("lane_index", has_effect=False)
# (memory, position)
peek = Load("peek", has_effect=False)
# (memory, position, value; adds)
poke = Instruction("poke")
# (memory, position, value)
atomic_add = Instruction("atomic_add")
warp_add = Instruction("warp_add")
# (total; kind): all threads of a block combine their totals, and each gets the result.
block_total = Load("block_total")
barrier = Instruction("barrier")
# A barrier that gives the number of a block's threads which have returned, after a failed check.
lanes_gone = Instruction("lanes_gone")
# (condition)
return_if = Instruction("return_if")


# On the host


class Launch(Instruction):
    """launch(count, team, room, *arguments; kernel, scratch, totals) gives the number of blocks.

    After the arguments, the kernel takes `scratch` pointers, and the elements that each provides.
    """

    def arguments(self, op: Op) -> list[str]:
        count, team, room, *arguments = slots(range(len(op.operands)))
        options = zip((f"team={team}", f"room={room}"), op.operands[1:], strict=False)
        return [op["kernel"].name, count, *arguments, *(x for x, n in options if n is not ZERO)]


class Allocate(Empty):
    def spell(self, op: Op, target: str) -> str:
        return f"{self.name}({shape_slots(0, len(op.operands))}, {dtype_name(op['dtype'])})"


class Cells(Empty):
    """cells(0; dtype): the memory in which kernels leave their scalars, seen as that dtype."""

    def spell(self, op: Op, target: str) -> str:
        return f"cells({dtype_name(op['dtype'])})"


class InLibrary(Instruction):
    """in_library(*operands; routine, ...): that primitive, as one of NVIDIA's libraries runs it."""

    def infer(self, op: Op) -> Signature:
        signature: Signature = op["routine"].infer(op)
        return signature

    def function_for(self, routine: Primitive) -> str:
        return f"{'grow' if isinstance(routine, Grow) else routine.name}_on_device"

    def spell(self, op: Op, target: str) -> str:
        routine, count = op["routine"], len(op.operands)
        _, *keywords = self.arguments(op)[count:]
        operands = slots(range(getattr(routine, "arity", count)))
        return f"{self.function_for(routine)}({', '.join(operands + keywords)})"


launch = Launch("launch")
allocate = Allocate("allocate")
cells = Cells("cells")
in_library = InLibrary("in_library", has_effect=False)
# (cells, position): waits for the device, and gives that scalar to the host.
read = Load("read")
# An output that stays in its cell until the call is over.
in_cell = Load("in_cell")
# (result, a, b; adds)
multiply_matrices = Instruction("multiply_matrices")
