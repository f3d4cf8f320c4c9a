"""What `explain` says of where each operation runs on a device, and why that may be slow."""

from collections.abc import Iterator

from s2sgrad.ir.nodes import Block, Function, Op
from s2sgrad.ir.regions import FOR, WHILE, carried, repeats, trip_count
from s2sgrad.lower.device.kernels.outlining import outline
from s2sgrad.lower.device.kernels.placement import has_shared_loops, is_parallel
from s2sgrad.lower.device.scheduling.grids import WARP
from s2sgrad.lower.device.scheduling.nests import is_in_library
from s2sgrad.lower.loops.dependence import Dependence
from s2sgrad.primitives import device
from s2sgrad.primitives.products import gemm

Note = tuple[Op, str, str]


def device_notes(function: Function) -> Iterator[Note]:
    yield from _placed(function.body)
    for loop in filter(repeats, outline(function, str).host.body.walk()):
        for op in (each for each in loop.walk() if each.primitive is device.read):
            yield op, "slow", "the host waits for the device on each pass, to know what comes next"


def _placed(block: Block) -> Iterator[Note]:
    for op in block.ops:
        if is_parallel(op) or op.mode.shared:
            yield op, "runs in parallel", "as a kernel" if is_parallel(op) else "on one block"
            shared = (x for x in op.blocks[0].walk() if x.mode.shared)
            yield from ((each, "runs in parallel", "on a block for each item") for each in shared)
            atomics = (
                x
                for x in op.walk()
                if isinstance(x.primitive, device.SharedAccumulate) or "atomic" in x.attributes
            )
            yield from ((each, "runs in parallel", "with atomic additions") for each in atomics)
        elif _is_call(op):
            yield op, "runs in parallel", "in a CUDA library"
        elif (
            repeats(op)
            and not any(is_parallel(x) or _is_call(x) for x in op.walk())
            and not has_shared_loops(op)
        ):
            count = trip_count(op) if op.primitive is FOR else None
            if count is None or count.terms or count.constant > WARP:
                yield op, "slow", f"one GPU thread runs this, since {_why_in_order(op)}"
        else:
            for inner in op.blocks:
                yield from _placed(inner)


def _is_call(op: Op) -> bool:
    return op.primitive is gemm or is_in_library(op)


def _why_in_order(op: Op) -> str:
    if op.primitive is not FOR:
        return "each pass decides on the next" if op.primitive is WHILE else "it is recursive"
    dependence = Dependence(op)
    names = [v.name or "a value" for v in carried(op) if not dependence.is_separable(v)]
    if not names:
        return "its passes could not be shared out"
    return f"a pass may need {' and '.join(dict.fromkeys(names))} from the one before"
