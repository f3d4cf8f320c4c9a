"""Kernel fusion: runs two loop nests as one, where `fusion_legality` allows it.

    for i in range(n): a[i] = x[i]           for i in range(n):
    for i in range(1, n): b[i] = a[i]   ->       a[i] = x[i]
                                                 if i >= 1: b[i] = a[i]

That saves a launch, and an array between the two that nothing else reads is never stored.
"""

from collections.abc import Sequence

from s2sgrad.ir.dataflow import consumed_in, free_values, has_effects, values_read, viewed
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import FOR, inputs
from s2sgrad.lower.device.scheduling.fusion_legality import Fusion, Reach, free_levels, fusion_of
from s2sgrad.lower.device.scheduling.nests import Nest, NestRewriter
from s2sgrad.lower.estimates import Estimates
from s2sgrad.lower.loops.dependence import position_of
from s2sgrad.lower.loops.stencil_gather import within
from s2sgrad.lower.tuning import Tuning
from s2sgrad.optimize.pipeline import run_passes
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import Access, is_element_access
from s2sgrad.primitives.logic import maximum, minimum


def fuse_nests(function: Function, tuning: Tuning, reach: Reach) -> Function:
    while True:
        for block in function.blocks():
            _put_off_uses_of_totals(block)
        if not (fusions := _fusions(function.body, reach, Estimates(function, tuning.typical))):
            return function
        function = run_passes(function, _Fuser(fusions).run)


def _put_off_uses_of_totals(block: Block) -> None:
    """Moves each use of a loop's total as late as it can go, so that the loop can move too."""
    ops, waiting = list[Op](), list[Op]()
    totals: set[Value] = set()
    for op in block.ops:
        is_plain = isinstance(op.primitive, Elementwise) or (
            is_element_access(op) and op.primitive.writes_in_place
        )
        if is_plain and op.result.is_float and not totals.isdisjoint(op.operands):
            waiting.append(op)
            totals.add(op.result)
            continue
        needed, due = set(values_read(op)), list[Op]()
        for each in reversed(waiting):
            if each.result in needed:
                needed.update(each.operands)
                due.insert(0, each)
        waiting = [each for each in waiting if each not in due]
        ops += [*due, op]
        totals.update(each for each in op.results if op.primitive is FOR and not each.rank)
    block.ops = ops + waiting


def _fusions(block: Block, reach: Reach, estimates: Estimates) -> list[Fusion]:
    """The pairs of nests to fuse. The first nest of a pair moves down to the second."""
    fusions, waiting = list[Fusion](), dict[Nest, set[Value]]()
    last_use = {viewed(x): op for op in block.ops for x in values_read(op)}
    for each in block.yields:
        last_use.pop(viewed(each), None)
    depths: dict[Value, int] = {}  # For each result of a fused nest, the depth of that nest.
    for op in block.ops:
        nest = Nest(op) if op.primitive is FOR else None
        levels = free_levels(nest) if nest else []
        nest = nest if nest and levels and (levels == nest.levels or reach is Reach.ROWS) else None
        used, taken = set(values_read(op)), consumed_in([op])
        # A loop over an edge of a box waits for a later round, to be fused with the whole box.
        if any(depths.get(each, 0) > len(levels) for each in used) and reach is not Reach.SAME_BOX:
            depths |= dict.fromkeys(op.results if nest else (), max(depths.values()))
            nest = None
        # A nest that this one depends on cannot move past it, so such a nest is tried first.
        order = sorted(waiting, key=lambda each: used.isdisjoint(each.outermost.results))
        # A fused nest gives only the last version of an array.
        kept = {each for each in taken if last_use.get(each) is not op}
        order = [each for each in order if kept.isdisjoint(each.outermost.results)]
        found = (fusion_of(each, nest, reach, estimates) for each in order if nest)
        fusion = next(filter(None, found), None)
        waiting = {
            each: read
            for each, read in waiting.items()
            if not (fusion and each is fusion.first)
            and used.isdisjoint(each.outermost.results)
            and read.isdisjoint(taken)
        }
        if fusion is not None:
            fusions.append(fusion)
            results = fusion.first.outermost.results + op.results
            depths |= dict.fromkeys(results, len(fusion.slots[fusion.first]))
        # A check has to finish for all elements before anything relies on it.
        elif nest is not None and not has_effects(op):
            waiting[nest] = {viewed(each) for each in free_values(op) if each.rank}
    paired = {nest.outermost for each in fusions for nest in (each.first, each.second)}
    blocks = (inner for op in block.ops if op not in paired for inner in op.blocks)
    return fusions + [each for inner in blocks for each in _fusions(inner, reach, estimates)]


class _Fuser(NestRewriter):
    def __init__(self, fusions: list[Fusion]) -> None:
        super().__init__()
        self.fusions = {each.second.outermost: each for each in fusions}
        self.put_off = {each.first.outermost for each in fusions}
        self.pinned: dict[Op, dict[int, Value]] = {}

    def visit(self, op: Op) -> None:
        if op in self.fusions:
            self.fuse(self.fusions[op])
        elif op in self.pinned:
            assert isinstance(op.primitive, Access)
            pins, operands = self.pinned[op], self.all(op.operands[: op.primitive.first_selector])
            position = [pins.get(k, x) for k, x in enumerate(self.all(position_of(op)))]
            self.bind(op.result, op.primitive.apply(self.b, position, *operands))
        elif op not in self.put_off:
            super().visit(op)

    def fuse(self, fusion: Fusion) -> None:
        b, one, two = self.b, fusion.first.outermost, fusion.second.outermost
        starts = [*inputs(one), *(each for each in inputs(two) if each not in one.results)]
        further = iter(range(len(one.results), len(starts)))
        slots = [one.results.index(v) if v in one.results else next(further) for v in inputs(two)]
        boxes = {
            nest: [list(map(self.integer, slot.limits())) for slot in each]
            for nest, each in fusion.slots.items()
        }
        joint = [
            (minimum(ours[0], theirs[0]), maximum(ours[1], theirs[1]))
            for ours, theirs in zip(*boxes.values(), strict=True)
        ]

        def level(point: list[Value], state: Sequence[Value]) -> Sequence[Value]:
            if len(point) == len(joint):
                return run_both(point, list(state))
            start, stop = joint[len(point)]
            return b.loop(stop, state, lambda k, *state: level([*point, k], state), "", 0, start)

        def run(nest: Nest, point: list[Value], state: list[Value]) -> list[Value]:
            def inside() -> Sequence[Value]:
                for counter, (loop, shift) in zip(point, fusion.slots[nest], strict=True):
                    if loop is not None:
                        self.fixed[loop] = counter - self.integer(shift)
                return self.run_nest(nest.outermost, state)

            return b.branch(within(point, boxes[nest]), inside, state.copy)

        def run_both(point: list[Value], state: list[Value]) -> list[Value]:
            for op, pins in fusion.pinned.items():
                self.pinned[op] = {k: point[at] + self.integer(x) for k, (at, x) in pins.items()}
            before = self.all(fusion.in_place)
            self.bind_all(
                fusion.in_place, [state[slots[inputs(two).index(x)]] for x in fusion.in_place]
            )
            state[: len(one.results)] = run(fusion.first, point, state[: len(one.results)])
            self.bind_all(fusion.in_place, before)
            self.bind_all(one.results, state[: len(one.results)])
            finals = run(fusion.second, point, [state[k] for k in slots])
            for slot, value in zip(slots, finals, strict=True):
                state[slot] = value
            return state

        with b.at(one.origin):
            finals = level([], self.all(starts))
        self.bind_all(one.results, finals[: len(one.results)])
        self.bind_all(two.results, [finals[slot] for slot in slots])
