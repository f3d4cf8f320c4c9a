"""Which operations run in kernels, and which scalars therefore live on the device."""

from collections import defaultdict
from collections.abc import Sequence

from s2sgrad.ir.dataflow import channel_edges, closure, values_read
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import WHILE, carried, is_invariant, is_region, repeats
from s2sgrad.lower.device.scheduling.nests import needs_the_host
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.checks import require
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import is_element_access
from s2sgrad.primitives.products import gemm
from s2sgrad.primitives.special.base import Special


def is_parallel(op: Op) -> bool:
    return op.mode.parallel


def has_shared_loops(op: Op) -> bool:
    return any(each.mode.shared for each in op.walk())


def origins(region: Op) -> dict[Value, set[Value]]:
    """For each array that a region passes on or writes to: the arrays whose memory it may be."""
    following: dict[Value, list[Value]] = defaultdict(list)
    for op in region.walk():
        written = zip(op.operands[: op.primitive.writes_in_place], op.results, strict=False)
        for source, target in (*channel_edges(op), *written):
            if target.rank:
                following[source].append(target)
    found = defaultdict(set)
    for root in following.keys() - {each for targets in following.values() for each in targets}:
        for version in closure([root], lambda each: following.get(each, ())):
            found[version].add(root)
    return found


def steady_origin(sources: set[Value], region: Op) -> Value | None:
    """The only source, if there is just one and it comes from outside the region."""
    first, *others = sources
    return first if is_invariant(first, region) and not others else None


def fits_a_thread(op: Op) -> bool:
    """Whether one thread can run `op`. The host must know which memory each result ends up in."""
    if any(needs_the_host(x) or is_parallel(x) or x.primitive is gemm for x in op.walk()):
        return False
    if not is_region(op):
        is_scalar = isinstance(op.primitive, Elementwise) or op.primitive is require
        return is_scalar or is_element_access(op)
    sources = origins(op)
    return all(steady_origin(sources[each], op) is not None for each in op.results if each.rank)


def needs_a_thread(op: Op) -> bool:
    """Whether `op` has a loop or an array, either of which keeps it off the host if it fits."""
    return any(repeats(x) or any(v.rank for v in x.operands + x.results) for x in op.walk())


def numbers_for_cells(function: Function) -> list[Value]:
    """The float parameters that only kernels need. A recording serves for any values of these."""
    flow = _ScalarFlow(function)
    floats = [each for each in function.parameters if each.is_float and not each.rank]
    has_grids = any(map(is_parallel, function.body.walk()))
    return [each for each in floats if has_grids and flow.wanted.isdisjoint(flow.reach([each]))]


def device_scalars(function: Function, numbers: Sequence[Value]) -> set[Value]:
    """The `numbers`, and all that are made from them or from elements of arrays."""
    flow = _ScalarFlow(function)
    return flow.reach([*numbers, *(each for each in flow.made_in_kernels if not each.rank)])


class _ScalarFlow:
    """How scalars pass through host code. The host needs the flag of its own `while`."""

    def __init__(self, function: Function) -> None:
        self.made_in_kernels: list[Value] = []
        # What the host needs, or can compute where a kernel cannot or only with many launches.
        self.wanted: set[Value] = set()
        self.following = defaultdict[Value, list[Value]](list)
        self.scan(function.body, is_nested=False)

    def reach(self, seeds: Sequence[Value]) -> set[Value]:
        return closure(seeds, self.following.__getitem__)

    def scan(self, block: Block, is_nested: bool) -> None:
        self.wanted.update(block.yields if is_nested else ())
        for op in block.ops:
            if is_parallel(op) or (fits_a_thread(op) and needs_a_thread(op)):
                self.made_in_kernels += op.results
                self.wanted.update(op.operands[:2] if is_parallel(op) else ())
            elif fits_a_thread(op):
                sources = values_read(op)
                self.wanted.update(sources if is_nested or any(map(_suits_host, op.walk())) else ())
                for source in sources:
                    self.following[source] += op.results
            elif op.blocks and not needs_the_host(op):
                self.wanted.update(op.operands)
                flags = (carried(op)[0], op.results[0]) if op.primitive is WHILE else ()
                for source, target in channel_edges(op):
                    if target not in flags:
                        self.following[source].append(target)
                for inner in op.blocks:
                    self.scan(inner, is_nested=True)
            else:
                self.wanted.update(values_read(op))


def _suits_host(op: Op) -> bool:
    """A kernel may lack a special function, and float32 kernels are to hold no float64."""
    is_narrowing = op.primitive is convert and op.result.dtype.name == "float32"
    return is_narrowing or isinstance(op.primitive, Special)
