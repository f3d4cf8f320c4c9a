"""Batches the outer loops that are a better vector axis than the loops inside them.

    for j in range(m):                  for first in range(0, m, 64):
        s = 0.0                             for lane in lanes: s[lane] = 0.0
        for k in range(n):      ->          for k in range(n):
            s += a[k] * b[k, j]                 for lane in lanes:
                                                    s[lane] += a[k] * b[k, first + lane]

That is loop interchange, outer-loop vectorisation and `vmap` in one: see `lockstep`.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

from s2sgrad.autodiff.checkpoints import size_in_bytes
from s2sgrad.ir.affine import affine
from s2sgrad.ir.dataflow import with_operands
from s2sgrad.ir.nodes import ZERO, Block, Function, Op, Value, const
from s2sgrad.ir.regions import FOR, IF, LOOPS, inputs
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.batching.costs import Costs
from s2sgrad.lower.batching.divergence import Divergence, first_version
from s2sgrad.lower.batching.lockstep import MOST_LANES, Batch
from s2sgrad.lower.estimates import Estimates
from s2sgrad.lower.loops.dependence import Dependence
from s2sgrad.lower.loops.invariant_loads import is_fixed_load, load_if
from s2sgrad.lower.loops.short_loops import is_short
from s2sgrad.lower.loops.strip_mining import in_strips
from s2sgrad.lower.tuning import Tuning
from s2sgrad.optimize.pipeline import run_passes
from s2sgrad.optimize.simplify import Simplifier
from s2sgrad.primitives.checks import require
from s2sgrad.primitives.creation import empty
from s2sgrad.primitives.logic import maximum, minimum

CACHE = 2**19  # In bytes. The lanes' own arrays are kept below this, down to `FEWEST_LANES`.
FEWEST_LANES = 16


def batch_outer_loops(function: Function, tuning: Tuning) -> Function:
    """For a function whose copies are explicit, and have been expanded into loops."""
    _lift_tapes(function.body)
    costs = Costs(Estimates(function, tuning.typical), is_eager=tuning.is_eager)
    chosen = [loop for op in function.body.ops for loop in costs.best(op)[1]]
    if not chosen:
        return function
    for loop in chosen:
        loop.mode = replace(loop.mode, batched=True)
    function = run_passes(function, _Unroller().run, _LoadHoister().run)
    return _Batcher(tuning).run(function)


def _lift_tapes(block: Block) -> None:
    """A tape that one arm fills is made before the branch, so that all lanes write to the same."""
    for op in list(block.ops):
        for inner in op.blocks:
            _lift_tapes(inner)
        for arm, other in permutations(op.blocks if op.primitive is IF and block.depth else (), 2):
            for slot, unused in enumerate(other.yields):
                is_placeholder = unused.made_by(empty) in other.ops and unused.shape[0] is ZERO
                maker = first_version(arm.yields[slot], arm).made_by(empty)
                is_tape = maker in arm.ops and maker and maker.origin.role == "stored"
                if is_placeholder and is_tape and maker and _lift(maker, op, block):
                    other.yields[slot] = maker.result


def _lift(maker: Op, branch: Op, block: Block) -> bool:
    """Moves it ahead of the branch, with the arithmetic that gives its sizes, if that is safe."""
    arm = maker.result.block
    assert arm is not None
    needed = {each.op for each in with_operands(maker.operands) if each.block is arm}
    moved = [op for op in arm.ops if op in needed]
    if not all(not op.blocks and op.primitive.can_speculate(op) for op in moved):
        return False
    for op in (*moved, maker):
        arm.ops.remove(op)
        block.ops.insert(block.ops.index(branch), op)
        op.result.block = block
    return True


class _Inside(Simplifier):
    """Knows whether it is copying the body of a loop that is to be batched."""

    is_inside = False

    def copy_region(self, op: Op) -> Op:
        was_inside, self.is_inside = self.is_inside, self.is_inside or op.mode.batched
        region = super().copy_region(op)
        self.is_inside = was_inside
        return region


class _Unroller(_Inside):
    """Within one loop over lanes, numbers stay in registers."""

    def visit(self, op: Op) -> None:
        if not (self.is_inside and is_short(op)):
            return super().visit(op)
        start, stop = self.all(op.operands[:2])
        state = self.all(inputs(op))
        for step in range((affine(stop) - affine(start)).constant)[:: -1 if op.mode.reverse else 1]:
            state = self.inline(op.blocks[0], [start + step, *state])
        return self.bind_all(op.results, state)


class _LoadHoister(_Inside):
    """A row's elements are fetched once, and then lie side by side with those of other lanes."""

    def __init__(self) -> None:
        super().__init__()
        self.hoisted: set[Op] = set()

    def visit(self, op: Op) -> None:
        if self.is_inside and op.primitive in LOOPS:
            self.hoist(op)
        if op not in self.hoisted:
            super().visit(op)

    def hoist(self, loop: Op) -> None:
        first, second = self.all([*loop.operands, loop.operands[0]][:2])
        runs = first < second if loop.primitive is FOR else first
        for op in loop.blocks[0].ops:
            if any(x.primitive is require and x["failure"].is_relied_on for x in op.walk()):
                return
            if is_fixed_load(op, loop):
                self.hoisted.add(op)
                self.bind(op.result, load_if(self, op, runs))


class _Batcher(Rewriter):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__()
        self.tuning = tuning

    def visit(self, op: Op) -> None:
        if not op.mode.batched:
            return super().visit(op)
        op.mode = replace(op.mode, batched=False)
        divergence = Divergence(op)
        if not (divergence.can_batch() and Dependence(op).is_independent()):
            return super().visit(op)
        start, stop = self.all(op.operands[:2])
        width = self.width(divergence, stop - start)

        def run_strip(first: Value, count: Value, state: Sequence[Value]) -> list[Value]:
            return Batch(self, divergence, first, count, width).run_body(state)

        return in_strips(self, op, width, run_strip)

    def width(self, divergence: Divergence, count: Value) -> Value:
        """How many lanes there are. Each takes the memory that one iteration did."""
        arrays = [
            Value(x.dtype, [maximum(n, 0) for n in self.all(x.op.operands)])
            for x in divergence.private_arrays()
            if x.op is not None
        ]
        if not arrays:
            return const(MOST_LANES)
        each = maximum(size_in_bytes(arrays), 1)
        cached = minimum(maximum(const(CACHE // 8) // each * 8, FEWEST_LANES), MOST_LANES)
        allowed = maximum(minimum(const(self.tuning.spare_memory) // each, (count + 7) // 8 * 8), 1)
        return minimum(cached, allowed).called("lanes")
