"""Gives each iteration its own copy of a workspace that was allocated ahead of the loop.

    work = np.empty(m)                  require(no iteration reads what another left in `work`)
    for i in range(n):          ->      for i in range(n):
        work[:] = x[i]; ...                 work = np.empty(m); work[:] = x[i]; ...

The iterations can then be independent. The check is an `inspector`. Where it fails, it raises
`OtherSizesError`, and the call gets code with no guess.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from s2sgrad.core.errors import OtherSizesError
from s2sgrad.ir.dataflow import users
from s2sgrad.ir.nodes import TRUE, Block, Function, Op, Value
from s2sgrad.ir.regions import FOR, LOOPS, carried, inputs, recurses
from s2sgrad.ir.rewriter import Port, Rewriter, varying_axes
from s2sgrad.lower.loops.dependence import Dependence
from s2sgrad.lower.primal.inspector import Workspace, is_private
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.creation import empty, full, size
from s2sgrad.primitives.python import calls_python

SHARED = Failure(OtherSizesError, "this code is for iterations that share no workspace")


def privatize_workspaces(function: Function) -> Function:
    groups = list(_Finder(function).groups(function.body, []))
    if not groups:
        return function
    privatizer = _Privatizer(groups)
    private = privatizer.run(function)
    return private if privatizer.starts else function


class _Finder:
    def __init__(self, function: Function) -> None:
        self.users = users(function.body)

    def groups(self, block: Block, around: list[Op]) -> Iterator[list[Workspace]]:
        """For each loop, the arrays that keep it in order, if each could be a workspace."""
        for op in block.ops:
            if op.primitive is FOR and (found := self.workspaces([*around, op])):
                yield found
            for inner in op.blocks:
                yield from self.groups(inner, [*around, op])

    def workspaces(self, nest: list[Op]) -> list[Workspace]:
        loop, found = nest[-1], []
        dependence = Dependence(loop)
        for slot, array in enumerate(carried(loop)):
            if not array.rank or dependence.is_separable(array):
                continue
            chain = dependence.chain(array)
            if chain and not chain.reads:
                continue
            if not chain or varying_axes(loop)[slot] or not (start := self.start(nest, slot)):
                return []
            found.append(Workspace(*start, loop, slot, chain))
        is_alike = len({each.outermost for each in found}) == 1
        return found if is_alike and not (recurses(loop) or calls_python(loop)) else []

    def start(self, nest: list[Op], slot: int) -> tuple[Op, Value] | None:
        """The outermost loop that only hands the array on, and its input. None: it is live."""
        *around, loop = nest
        first, later = inputs(loop)[slot], self.uses(loop.results[slot])
        if not later:
            return loop, first
        if not around or around[-1].primitive not in LOOPS or first not in carried(around[-1]):
            return None
        (body,), outer_slot = around[-1].blocks, carried(around[-1]).index(first)
        is_handed_on = later == [body] and body.yields[outer_slot] is loop.results[slot]
        is_steady = not varying_axes(around[-1])[outer_slot]
        if is_handed_on and is_steady and self.uses(first) == [loop]:
            return self.start(around, outer_slot)
        return None

    def uses(self, array: Value) -> list[Op | Block]:
        return [x for x in self.users[array] if isinstance(x, Block) or x.primitive is not size]


class _Privatizer(Rewriter):
    def __init__(self, groups: list[list[Workspace]]) -> None:
        super().__init__()
        self.groups: dict[Op, list[list[Workspace]]] = defaultdict(list)
        for group in groups:
            self.groups[group[0].outermost].append(group)
        self.starts: dict[Value, Value] = {}  # What a carried workspace starts from.
        self.ends: dict[Value, Value] = {}  # The input that stands for a loop's result.

    def visit(self, op: Op) -> None:
        for group in self.groups[op]:
            checks = [check for each in group if (check := is_private(self, each)) is not None]
            if len(checks) < len(group):
                continue
            for each, check in zip(group, checks, strict=True):
                self.b.effect(require, check, TRUE, failure=SHARED)
                self.starts[carried(each.loop)[each.slot]] = each.first
                self.ends[each.loop.results[each.slot]] = inputs(each.loop)[each.slot]
        super().visit(op)

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        return [] if channel in self.starts or channel in self.ends else [plain]

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [] if channel in self.starts or channel in self.ends else [self[source]]

    def receive(self, channel: Value, values: Sequence[Value]) -> None:
        if channel in self.starts:
            values = [self.anew(self.starts[channel])]
        self.bind(channel, values[0] if values else self[self.ends[channel]])

    def anew(self, first: Value) -> Value:
        op = first.made_by(empty) or first.made_by(full)
        if op is None:
            return self[first]
        return self.b.emit(op.primitive, *self.all(op.operands), **op.attributes)
