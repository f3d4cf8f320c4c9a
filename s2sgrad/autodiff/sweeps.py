"""Emits the forward sweep with its tapes, and the backward sweep that reads them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from s2sgrad.autodiff.adjoint import Adjoint
from s2sgrad.autodiff.checkpoints import Budget, Recomputer, Snapshots
from s2sgrad.autodiff.residuals import choose_residuals, nests
from s2sgrad.autodiff.schedule import schedule
from s2sgrad.autodiff.tapes import Saved, Store, Table, stores_for
from s2sgrad.ir.builder import Builder, Scope
from s2sgrad.ir.dataflow import Dependencies, closure
from s2sgrad.ir.nodes import Block, Const, Op, Value, const
from s2sgrad.ir.regions import FOR, carried, inputs
from s2sgrad.ir.rewriter import Port, Pruner, Rewriter, inline
from s2sgrad.primitives.rules import pulled

Lookup = Callable[[Value], Value]


class Plan:
    """How one forward block and its mirror are run.

    `wanted` lists the forward values to deliver, with all checks. None: the block has run before,
    and only what the backward sweep needs is computed again, with the `calls` to Python.
    """

    def __init__(
        self,
        adjoint: Adjoint,
        forward: Block,
        backward: Block,
        wanted: Sequence[Value] | None,
        budget: Budget | None,
        together: bool = True,
        calls: Sequence[Value] = (),
    ) -> None:
        self.budget, self.is_rerun = budget, wanted is None
        self.adjoint, self.forward, self.backward = adjoint, forward, backward
        self.schedule = schedule(
            adjoint, forward, backward, budget, may_defer=together and wanted is not None
        )
        dependencies = Dependencies(forward)
        roots: list[Value | Op] = [*calls] if wanted is None else [*wanted, *dependencies.effects]
        anyway = dependencies.slice(roots).ops
        residuals = choose_residuals(adjoint, forward, self.schedule.needs, anyway)
        self.recomputed, self.finals = residuals.recomputed, residuals.finals
        by_block = defaultdict(list)
        for value in residuals.stored:
            by_block[value.block].append(value)
        self.stores_in = {
            block: stores_for(nest, by_block[block], adjoint.counters) if block in by_block else []
            for block, nest in nests(forward)
        }
        self.stores = [store for stores in self.stores_in.values() for store in stores]
        for store in self.stores:
            store.budget = None if self.schedule.could_save.isdisjoint(store.nest) else budget
        self.store_of = {value: store for store in self.stores for value in store.values}
        geometry = [value for store in self.stores for value in store.geometry()]
        self.live = dependencies.slice([*roots, *residuals.stored, *geometry])

    def stores_within(self, region: Op) -> list[Store]:
        return [store for store in self.stores if region in store.nest]


class ForwardSweep(Pruner):
    def __init__(self, b: Builder, plan: Plan, outer: Lookup) -> None:
        super().__init__(plan.live.values, plan.live.ops, b)
        self.plan, self.outer = plan, outer
        self.role = "recomputed" * plan.is_rerun

    def __getitem__(self, old: Value) -> Value:
        is_local = isinstance(old, Const) or old.block in self.plan.stores_in
        return super().__getitem__(old) if is_local else self.outer(old)

    def run_early(self, arguments: dict[Value, Value]) -> Saved:
        """Everything that comes before the backward sweep. Gives what that sweep is handed."""
        for parameter, argument in arguments.items():
            self.bind(parameter, argument)
        later = self.plan.schedule.deferred.union(self.plan.schedule.late)
        self.visit_all(op for op in self.plan.forward.ops if op not in later)
        return dict(self.state)

    def bind(self, old: Value, new: Value) -> None:
        super().bind(old, new)
        if old in self.plan.store_of:
            self.plan.store_of[old].write(self, old)

    def threaded(self, op: Op) -> dict[Hashable, Port]:
        ports = super().threaded(op)
        for store in self.plan.stores_within(op):
            ports |= store.ports()
        return ports

    def copy_region(self, op: Op) -> Op:
        stores = self.plan.stores_within(op)
        tables = [each for each in stores if type(each) is Table and each.loops[0] is op]
        if budget := next((each.budget for each in tables if each.budget is not None), None):
            earlier = [v for k, v in self.state.items() if isinstance(k, Value) and v.rank > k.rank]
            budget.check(self.b, earlier + [tape for each in tables for tape in each.planned(self)])
        for store in stores:
            store.before(self, op)
        return super().copy_region(op)

    def visit_block(self, op: Op, block: Block) -> None:
        for store in self.plan.stores_within(op):
            store.enter(self, op)
        super().visit_block(op, block)
        for store in self.plan.stores_in[block]:
            store.after_block(self)


class BackwardSweep(Rewriter):
    """A forward value is restored on first use, in the mirror of the block that defined it."""

    def __init__(
        self, b: Builder, plan: Plan, saved: Saved, outer: Lookup, forward: ForwardSweep | None
    ) -> None:
        super().__init__(b)
        self.plan, self.saved, self.outer, self.forward = plan, saved, outer, forward
        self.state = {key: saved[key] for store in plan.stores for key in store.cursors()}
        self.scopes: dict[Block, Scope] = {}
        self.readers: dict[Store, Lookup] = {}
        self.snapshots: dict[Op, Snapshots] = {}
        self.pulled: dict[tuple[Any, ...], list[Value]] = {}  # By a custom rule and its arguments.
        # Deferred sums that began at zero, each with the first value that it still lacks.
        self.unfinished: dict[Value, tuple[Value, Value]] = {}

    def run_block(self, arguments: dict[Value, Value]) -> list[Value]:
        self.values.update(arguments)
        self.enter(self.plan.forward)
        self.visit_all(self.plan.backward.ops)
        return self.all(self.plan.backward.yields)

    def enter(self, block: Block) -> None:
        self.scopes[block] = self.b.scopes[-1]
        for store in self.plan.stores_in[block]:
            self.readers[store] = store.reader(self, self.saved)

    def __getitem__(self, old: Value) -> Value:
        if isinstance(old, Const) or old in self.values:
            return super().__getitem__(old)
        if old.block is None or old.block not in self.plan.stores_in:
            return self.outer(old)
        # Ingredients go first, in the order they were defined, which keeps this from recursing.
        for value in sorted(closure([old], self.missing_operands), key=lambda each: each.serial):
            if value not in self.values and value.block is not None:
                with self.b.inside(self.scopes[value.block]):
                    self.restore(value)
        return self.values[old]

    def visit(self, op: Op) -> None:
        if op.primitive is not pulled:
            return super().visit(op)
        key = op["backward"], *self.all(op.operands[op["rank"] :])
        if key not in self.pulled:
            self.pulled[key] = inline(self.b, op["backward"], key[1:])
        return self.bind(op.result, self.pulled[key][op["output"]])

    def missing_operands(self, value: Value) -> list[Value]:
        if value not in self.plan.recomputed or value.op is None or value.op.blocks:
            return []
        operands = value.op.operands[value in self.plan.finals :]
        return [v for v in operands if v not in self.values and v.block in self.plan.stores_in]

    def restore(self, old: Value) -> None:
        if old in self.plan.store_of:
            self.bind(old, self.readers[self.plan.store_of[old]](old))
            return
        assert old.op is not None
        if not old.op.blocks:
            with self.b.at(replace(old.op.origin, role="recomputed")):
                final = self.plan.finals.get(old)
                operands = old.op.operands if final is None else [final, *old.op.operands[1:]]
                self.visit(replace(old.op, operands=operands))
            return
        results = [each for each in old.op.results if each in self.plan.recomputed]
        copier = Recomputer(self.b, old.op, results, self.__getitem__)
        copier.visit_all([old.op])
        self.values.update({each: copier[each] for each in results})

    def threaded(self, op: Op) -> dict[Hashable, Port]:
        ports, mirror = super().threaded(op), self.plan.adjoint.mirrors[op]
        for store in self.plan.stores_within(mirror):
            ports |= store.cursors()
        if op in self.snapshots:
            ports |= self.snapshots[op].ports()
        return ports | {each: Port(each.type, each.name) for each in self.deferred_results(mirror)}

    def deferred_results(self, region: Op) -> list[Value]:
        is_deferred = region in self.plan.schedule.deferred
        return [each for each in region.results if is_deferred and each in self.plan.live.values]

    def copy_region(self, op: Op) -> Op:
        mirror = self.plan.adjoint.mirrors[op]
        if (replay := self.plan.schedule.checkpointed.get(mirror)) is not None:
            self.snapshots[op] = Snapshots(self, replay, op, self.plan.budget)
            new = super().copy_region(op)
            self.snapshots.pop(op).discard()
            return new
        if mirror in self.plan.schedule.rerun:
            # Sums can be formed in any order, and memory prefers the original one.
            op.mode = replace(op.mode, reverse=mirror.mode.reverse)
        results = self.deferred_results(mirror)
        if not results:
            return super().copy_region(op)
        assert self.forward is not None
        firsts = dict(zip(mirror.results, inputs(mirror), strict=False))
        detached = [each for each in results if each in firsts and self.is_late(firsts[each])]
        for result in filter(firsts.__contains__, results):
            start = const(0, result.dtype) if result in detached else self.forward[firsts[result]]
            self.state[result] = start
        new = super().copy_region(op)
        for result in results:
            if result in detached:
                self.unfinished[result] = firsts[result], self.state.pop(result)
            else:
                self.forward.bind(result, self.state.pop(result))
        return new

    def is_late(self, value: Value) -> bool:
        return value.op in self.plan.schedule.deferred or value.op in self.plan.schedule.late

    def visit_block(self, op: Op, block: Block) -> None:
        mirror = self.plan.adjoint.mirrors[op]
        original = mirror.blocks[op.blocks.index(block)]
        counter = {}
        if mirror.primitive is FOR:
            counter[original.parameters[0]] = self[block.parameters[0]]
            self.values.update(counter)
        if mirror in self.plan.schedule.deferred:
            results = self.deferred_results(mirror)
            ends = [mirror.results.index(each) for each in results]
            sums = {carried(mirror)[k]: self.state[mirror.results[k]] for k in ends if counter}
            wanted = [original.yields[k] for k in ends]
            self.state.update(
                zip(
                    results,
                    self.nest(original, block, counter | sums, wanted, self.plan.budget),
                    strict=True,
                )
            )
        elif op in self.snapshots:
            state = self.snapshots[op].state_at(self[block.parameters[0]])
            budget, calls = self.plan.budget, self.snapshots[op].calls
            self.nest(original, block, counter | state, None, budget and budget.inside(), calls)
        elif mirror in self.plan.schedule.rerun:
            self.nest(original, block, counter, None, self.plan.budget)
        else:
            if (count := self.plan.adjoint.counters.get(mirror)) is not None:
                self.values[count] = self[block.parameters[0]]
            self.enter(original)
            super().visit_block(op, block)

    def nest(
        self,
        original: Block,
        block: Block,
        arguments: dict[Value, Value],
        wanted: list[Value] | None,
        budget: Budget | None,
        calls: Sequence[Value] = (),
    ) -> list[Value]:
        """Differentiate one pass of a region by itself, with tapes of its own."""
        plan = Plan(self.plan.adjoint, original, block, wanted, budget, calls=calls)
        primals, cotangents = run_together(
            self.b, plan, arguments, {}, self.__getitem__, wanted or []
        )
        yielded = zip(block.yields, cotangents, strict=True)
        self.values.update({old: new for old, new in yielded if old.block in (block, original)})
        return primals


def run_together(
    b: Builder,
    plan: Plan,
    arguments: dict[Value, Value],
    seeds: dict[Value, Value],
    outer: Lookup,
    wanted: Sequence[Value],
) -> tuple[list[Value], list[Value]]:
    """Both sweeps. Gives the `wanted` forward values, and what the backward block yields."""
    forward = ForwardSweep(b, plan, outer)
    backward = BackwardSweep(b, plan, forward.run_early(arguments), outer, forward)
    cotangents = backward.run_block(seeds)
    for op in plan.forward.ops:
        if op in plan.schedule.late:
            forward.visit_all([op])
        for result in filter(backward.unfinished.__contains__, op.results):
            first, part = backward.unfinished[result]
            with b.at(op.origin):
                forward.bind(result, forward[first] + part)
    return forward.all(wanted), cotangents
