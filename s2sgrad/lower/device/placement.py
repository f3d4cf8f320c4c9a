"""Which operations run in kernels, and which scalars therefore live on the device."""

from collections import defaultdict

from s2sgrad.ir.dataflow import channel_edges, closure, free_values
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import WHILE, carried, is_region, repeats
from s2sgrad.lower.device.nests import needs_the_host
from s2sgrad.primitives.checks import require
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import is_element_access
from s2sgrad.primitives.products import gemm


def is_parallel(op: Op) -> bool:
    return "parallel" in op.attributes


def origins(region: Op) -> dict[Value, set[Value]]:
    """For each array that a region passes on or writes to: the arrays whose memory it may be."""
    following: dict[Value, list[Value]] = defaultdict(list)
    for op in region.walk():
        written = zip(op.operands[: op.primitive.writes_in_place], op.results, strict=False)
        for source, target in (*channel_edges(op), *written):
            following[source] += [target] * bool(target.rank)
    found = defaultdict(set)
    for root in following.keys() - {each for targets in following.values() for each in targets}:
        for version in closure([root], lambda each: following.get(each, ())):
            found[version].add(root)
    return found


def steady_origin(sources: set[Value], region: Op) -> Value | None:
    """The one array from outside the region, if that is all there is."""
    first, *others = sources
    is_outside = first.block is not None and first.block.depth < region.blocks[0].depth
    return first if is_outside and not others else None


def fits_a_thread(op: Op) -> bool:
    """The host has to know which memory each array ends up in."""
    if any(needs_the_host(x) or is_parallel(x) or x.primitive is gemm for x in op.walk()):
        return False
    if not is_region(op):
        is_scalar = isinstance(op.primitive, Elementwise) or op.primitive is require
        return is_scalar or is_element_access(op)
    sources = origins(op)
    return all(steady_origin(sources[each], op) is not None for each in op.results if each.rank)


def needs_a_thread(op: Op) -> bool:
    """For one that fits. The host is left only straight-line code on scalars that it has."""
    return any(repeats(x) or any(v.rank for v in x.operands + x.results) for x in op.walk())


def device_scalars(function: Function) -> set[Value]:
    """Those that are made from elements of arrays. The host needs the flag of its own `while`."""
    seeds, following = list[Value](), defaultdict[Value, list[Value]](list)

    def scan(block: Block) -> None:
        for op in block.ops:
            if is_parallel(op) or (fits_a_thread(op) and needs_a_thread(op)):
                seeds.extend(op.results)
            elif fits_a_thread(op):
                for source in (*op.operands, *free_values(op)):
                    following[source] += op.results
            elif op.blocks and not needs_the_host(op):
                flags = (carried(op)[0], op.results[0]) if op.primitive is WHILE else ()
                for source, target in channel_edges(op):
                    following[source] += [target] * (target not in flags)
                for inner in op.blocks:
                    scan(inner)

    scan(function.body)
    scalars = (each for each in seeds if not each.rank)
    return closure(scalars, following.__getitem__)
