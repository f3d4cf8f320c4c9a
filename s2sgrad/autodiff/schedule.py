"""Which regions need no tape because the backward sweep runs them again, or runs them at all.

A loop that only accumulates is `rerun`: each of its iterations is differentiated by itself. If
the backward sweep does not even need the loop's sum, the loop is `deferred`: one pass then gives
the value and the gradient together.
"""

from dataclasses import dataclass, field

from s2sgrad.autodiff.adjoint import Adjoint
from s2sgrad.autodiff.checkpoints import Budget, Replay
from s2sgrad.ir.affine import affine
from s2sgrad.ir.dataflow import (
    Dependencies,
    closure,
    free_values,
    has_effects,
    runs_once,
    uses,
    viewed,
)
from s2sgrad.ir.nodes import Block, Op, Value
from s2sgrad.ir.regions import FOR, IF, carried, controls, defined_in, is_call, is_region, recurses
from s2sgrad.ir.rewriter import varying_axes
from s2sgrad.optimize.chains import Chain, chain_of
from s2sgrad.primitives.logic import Extreme


@dataclass
class Schedule:
    rerun: set[Op] = field(default_factory=set)
    deferred: set[Op] = field(default_factory=set)
    checkpointed: dict[Op, Replay] = field(default_factory=dict)
    could_save: set[Op] = field(default_factory=set)  # Taped loops that a budget may checkpoint.
    late: list[Op] = field(default_factory=list)  # These use what is deferred, so they come last.
    needs: set[Value] = field(default_factory=set)  # Forward values that the backward sweep reads.


def schedule(
    adjoint: Adjoint, forward: Block, backward: Block, budget: Budget | None, *, may_defer: bool
) -> Schedule:
    scheduler = _Scheduler(adjoint, forward, budget)
    scheduler.plan.needs = scheduler.needs_in(backward)
    if may_defer:
        scheduler.defer({adjoint.mirrors[op] for op in backward.ops if op in adjoint.mirrors})
    return scheduler.plan


class _Scheduler:
    def __init__(self, adjoint: Adjoint, root: Block, budget: Budget | None) -> None:
        self.adjoint, self.root, self.budget, self.plan = adjoint, root, budget, Schedule()

    def needs_of(self, op: Op) -> set[Value]:
        """The forward values that a backward operation needs to find stored or recomputable."""
        primals, loop = self.adjoint.primals, self.adjoint.mirrors.get(op)
        needs = primals.intersection(op.operands)
        if loop is not None and (self.only_accumulates(loop) or self.only_fills(loop, op)):
            read = primals.intersection(value for value, _ in uses(op.blocks[0]))
            outer = Dependencies(loop.blocks[0]).slice(read).values - defined_in(loop.blocks[0])
            is_forced = loop.mode.rerun == "always"
            if is_forced or all(self.outlives_loops(each) for each in outer if each.rank):
                self.plan.rerun.add(loop)
                return needs | (outer & primals) | self.outer_sizes(loop)
        if loop is not None and (replay := self.checkpoint(loop, op)) is not None:
            self.plan.checkpointed[loop] = replay
            return needs | replay.outer | self.outer_sizes(loop)
        return needs.union(*map(self.needs_in, op.blocks))

    def outer_sizes(self, region: Op) -> set[Value]:
        """What the tapes of a single iteration may be sized by. Shapes are no operands."""
        inside = set().union(*map(defined_in, region.blocks))
        sizes = [n for each in inside & self.adjoint.primals for n in each.shape]
        sizes += [x for op in region.walk() if op.primitive is FOR for x in op.operands[:2]]
        atoms = closure(sizes, _parts)
        return {x for x in atoms - inside if x in self.adjoint.primals and not x.affine}

    def checkpoint(self, loop: Op, mirror: Op) -> Replay | None:
        is_asked, budget = loop.mode.snapshots is not None, self.budget
        replay = Replay.of(self.adjoint, loop, mirror) if is_asked or budget else None
        if replay is None or is_asked or budget is None:
            return replay
        if replay.saves_memory():
            if budget.takes_snapshots:
                return replay
            self.plan.could_save.add(loop)
        return None

    def only_fills(self, loop: Op, mirror: Op) -> bool:
        """Whether its passes each write their own rows and read none, and it asks to be rerun."""
        if not (loop.mode.mapped or loop.mode.rerun):
            return False
        if any(varying_axes(loop)) or recurses(loop) or runs_once(loop):
            return False
        chains = {v: chain_of(loop, v) for v in carried(loop) if v in self.adjoint.primals}
        # Each arm of a branch has its own name for an array, whether or not it reads it.
        used = {value for each in (loop, mirror) for value, _ in uses(each.blocks[0])}

        def is_read(chain: Chain) -> bool:
            return any(not op.results or used.intersection(op.results) for op in chain.reads)

        return loop.mode.mapped or all(
            chain is not None
            and _can_be_skipped(chain)
            and (not is_read(chain) if value.rank else chain.only_accumulates)
            for value, chain in chains.items()
        )

    def needs_in(self, block: Block) -> set[Value]:
        return self.adjoint.primals.intersection(block.yields).union(*map(self.needs_of, block.ops))

    def outlives_loops(self, array: Value) -> bool:
        base = viewed(array).block
        return base is None or base.depth <= self.root.depth

    def only_accumulates(self, loop: Op) -> bool:
        if loop.primitive is not FOR or recurses(loop) or runs_once(loop):
            return False
        chains = (chain_of(loop, each) for each in carried(loop) if each in self.adjoint.primals)
        return all(x is not None and x.only_accumulates and _can_be_skipped(x) for x in chains)

    def defer(self, mirrored: set[Op]) -> None:
        early = set(self.plan.needs)
        movable, has_call_after = [], False
        for op in reversed(self.root.ops):
            has_call_after = has_call_after or runs_once(op)
            results = self.adjoint.primals.intersection(op.results)
            if op.results and not results and (is_call(op) or not is_region(op)):
                continue
            reads = self.primal_reads(op)
            is_free = not results & early and all(map(self.adjoint.is_stable, _arrays(reads)))
            is_free = is_free and not (_arrays(results) or recurses(op) or runs_once(op))
            # A check that fails must keep Python from being called.
            is_free = is_free and not (has_call_after and has_effects(op))
            if is_free and op in mirrored and (op in self.plan.rerun or op.primitive is IF):
                self.plan.deferred.add(op)
                # A sum can start from zero and be added to its first value afterwards.
                reads = {*controls(op), *free_values(op)} & self.adjoint.primals
                reads |= self.outer_sizes(op)
                self.plan.needs -= set().union(*map(defined_in, op.blocks))
                self.plan.needs |= reads
                early |= reads
            elif is_free and op not in mirrored and not has_effects(op):
                movable.append(op)
            else:
                early |= reads
        pending = {value for op in self.plan.deferred for value in op.results}
        for op in reversed(movable):
            if pending & self.primal_reads(op):
                self.plan.late.append(op)
                pending.update(op.results)

    def primal_reads(self, op: Op) -> set[Value]:
        return self.adjoint.primals.intersection([*op.operands, *free_values(op)])


def _parts(integer: Value) -> list[Value]:
    if integer.op is not None and isinstance(integer.op.primitive, Extreme):
        return integer.op.operands
    return [atom for atom, _ in affine(integer).terms]


def _can_be_skipped(chain: Chain) -> bool:
    """A call that adds to an array and also gives other results cannot run without that array."""
    return all(len(op.results) == len(op["writes"]) for op in chain.steps if is_call(op))


def _arrays(values: set[Value]) -> list[Value]:
    return [each for each in values if each.rank]
