"""Which values depend on which, through operations and through the channels of regions."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import TypeVar

from s2sgrad.ir.calls import summary
from s2sgrad.ir.nodes import Block, Const, Function, Op, Value
from s2sgrad.ir.regions import (
    IF,
    WHILE,
    carried,
    channel_ends,
    controls,
    defined_in,
    inputs,
    is_call,
    is_region,
    recursive_calls,
    transfers,
    written_by,
)

T = TypeVar("T")


def closure(seeds: Iterable[T], successors: Callable[[T], Iterable[T]]) -> set[T]:
    reached = set(seeds)
    pending = list(reached)
    while pending:
        for node in successors(pending.pop()):
            if node not in reached:
                reached.add(node)
                pending.append(node)
    return reached


def channel_edges(op: Op) -> Iterator[tuple[Value, Value]]:
    """Source and target of every flow through the channels of `op`."""
    if op.blocks:
        yield from transfers(op)
        for a, b in channel_ends(op):
            yield a, b
            yield b, a


def flows(ops: Iterable[Op]) -> Iterator[tuple[Value, Value]]:
    """Each operand with each result, and the source and target of each channel."""
    for op in ops:
        has_channels = is_region(op) and not is_call(op)
        yield from channel_edges(op) if has_channels else product(op.operands, op.results)


def reached_from(seeds: Iterable[T], edges: Iterable[tuple[T, T]]) -> set[T]:
    targets = defaultdict(list)
    for source, target in edges:
        targets[source].append(target)
    return closure(seeds, targets.__getitem__)


def varied(block: Block, seeds: Iterable[Value]) -> set[Value]:
    """The floating-point values whose derivative with respect to `seeds` may not be zero."""
    return reached_from(seeds, _derivative_edges(block))


def useful(block: Block) -> set[Value]:
    """The values whose derivative may reach that of what `block` yields."""
    return reached_from(block.yields, ((y, x) for x, y in _derivative_edges(block)))


def _derivative_edges(block: Block) -> Iterator[tuple[Value, Value]]:
    for op in block.walk():
        yield from channel_edges(op)
        if "callee" in op.attributes:
            pairs = zip(op.results, derivative_sources(op["callee"]), strict=True)
            yield from ((op.operands[k], result) for result, sources in pairs for k in sources)
        elif is_call(op):
            yield from product(op.operands, op.results)
        elif (
            not is_region(op) and op.results and op.primitive.differentiable and op.result.is_float
        ):
            yield from ((operand, op.result) for operand in op.operands)


@summary
def derivative_sources(callee: Function) -> list[set[int]]:
    """For each output, the positions of the parameters by which it may have a derivative."""
    targets = defaultdict(list)
    for source, target in _derivative_edges(callee.body):
        targets[source].append(target)
    floats = (pair for pair in enumerate(callee.parameters) if pair[1].is_float)
    reached = {k: closure([x], targets.__getitem__) for k, x in floats}
    return [{k for k in reached if each in reached[k]} for each in callee.outputs]


@dataclass
class Slice:
    """A part of a program that computes some of its values."""

    values: set[Value]
    ops: set[Op]


class Dependencies:
    """What has to run for a value of a block to be computed."""

    def __init__(self, block: Block) -> None:
        self.effects = [op for op in block.walk() if op.primitive.has_effect]
        self._needs: dict[Value | Op, list[Value | Op]] = defaultdict(list)
        self._index(block, None)

    def slice(self, roots: Iterable[Value | Op]) -> Slice:
        """All that `roots` need. Values from outside the block are included, but not followed."""
        nodes = closure(roots, self._needs.__getitem__)
        values = {node for node in nodes if isinstance(node, Value)}
        return Slice(values, {node for node in nodes if isinstance(node, Op)})

    def _index(self, block: Block, owner: Op | None) -> None:
        for op in block.ops:
            needs = self._needs[op]
            needs += controls(op) if is_region(op) else op.operands
            if owner is not None:
                needs.append(owner)
            if op.primitive is WHILE:
                needs.append(carried(op)[0])
            for value in op.results:
                self._needs[value].append(op)
            if not op.blocks:
                continue
            # A recursion that runs at all makes each of its calls.
            needs += recursive_calls(op)
            for source, target in channel_edges(op):
                self._needs[target].append(source)
            for inner in op.blocks:
                for parameter in inner.parameters:
                    self._needs[parameter].append(op)
                self._index(inner, op)


def free_values(op: Op) -> list[Value]:
    """The values from outside that the blocks of `op` use, in order of first use."""
    local: set[Value] = set()
    used: list[Value] = []
    for block in op.blocks:
        local |= defined_in(block)
        used += [value for value, _ in uses(block)]
    return [v for v in dict.fromkeys(used) if v not in local and not isinstance(v, Const)]


def values_read(op: Op) -> list[Value]:
    return [*op.operands, *free_values(op)]


def with_operands(values: Iterable[Value]) -> set[Value]:
    """The values, and all that they are computed from without crossing into a block."""
    return closure(values, lambda value: value.op.operands if value.op else ())


def uses(block: Block) -> Iterator[tuple[Value, Op | Block]]:
    """Each use of a value, with the operation that takes it or the block that yields it."""
    for op in block.ops:
        for operand in op.operands:
            yield operand, op
        for inner in op.blocks:
            yield from uses(inner)
    for value in block.yields:
        yield value, block


def users(block: Block) -> dict[Value, list[Op | Block]]:
    found = defaultdict(list)
    for value, user in uses(block):
        found[value].append(user)
    return found


def has_effects(op: Op) -> bool:
    return any(inner.primitive.has_effect for inner in op.walk())


def runs_once(op: Op) -> bool:
    return any(inner.primitive.runs_once for inner in op.walk())


def viewed(value: Value) -> Value:
    """The array whose memory `value` uses: itself, unless it is a view."""
    while value.rank and value.op is not None and value.op.primitive.is_view:
        value = value.op.operands[0]
    return value


def versions_of(array: Value, block: Block) -> set[Value]:
    """The values in a block that are the same array after writes, or in another channel."""
    return reached_from(
        [array], (x for op in block.walk() for x in (*channel_edges(op), *written_by(op)))
    )


def consumed_by(op: Op) -> list[Value]:
    """The arrays whose memory `op` may take over, to write to it or to pass it on."""
    if is_region(op) and not is_call(op):
        taken = [*inputs(op), *(value for block in op.blocks for value in block.yields)]
        return [value for value in taken if value.rank]
    return [array for array, _ in written_by(op)]


def consumed_in(ops: Iterable[Op]) -> set[Value]:
    return {value for op in ops for inner in op.walk() for value in consumed_by(inner)}


def shared_results(block: Block) -> set[Value]:
    """The results of branches that only choose among arrays which nothing writes to."""
    ops = list(block.walk())
    taken = {array for op in ops if op.primitive is not IF for array in consumed_by(op)}
    taken.update(block.yields)
    choices = {
        result: [viewed(arm.yields[k]) for arm in op.blocks]
        for op in ops
        if op.primitive is IF
        for k, result in enumerate(op.results)
        if result.rank
    }
    while owned := [v for v, arrays in choices.items() if v in taken or taken.intersection(arrays)]:
        taken.update(array for result in owned for array in choices.pop(result))
    return set(choices)


def overwritten_in(block: Block) -> set[Value]:
    """The arrays that may not keep their contents. Being chosen only to be read does no harm."""
    ops, shared = list(block.walk()), shared_results(block)
    arms = (pair for op in ops if op.primitive is IF for pair in transfers(op))
    taken = {array for array, result in arms if array.rank and result not in shared}
    return taken.union(*(consumed_by(op) for op in ops if op.primitive is not IF))
