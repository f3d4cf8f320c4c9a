"""Loop interchange: moves a time loop inside the loops over members that never interact.

    for t in range(steps):            for i in range(n):
        for i in range(n):       ->       x_i = x[i]
            x[i] = f(x[i])                for t in range(steps): x_i = f(x_i)
                                          x[i] = x_i

So an ensemble that is written with whole arrays takes one launch, with its state in registers.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from s2sgrad.ir.affine import affine
from s2sgrad.ir.dataflow import Dependencies, channel_edges, closure, has_effects, uses
from s2sgrad.ir.nodes import ONE, ZERO, Block, Function, Op, Value, known
from s2sgrad.ir.regions import FOR, carried, counter_of, inputs, is_invariant, is_region, repeats
from s2sgrad.ir.rewriter import Port, Pruner, Rewriter
from s2sgrad.lower.device.scheduling.nests import Nest, NestRewriter, needs_the_host
from s2sgrad.lower.estimates import Estimates
from s2sgrad.lower.loops.dependence import Dependence, position_of
from s2sgrad.lower.loops.strip_mining import keeps_its_shapes
from s2sgrad.lower.tuning import Tuning
from s2sgrad.primitives import arithmetic
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.creation import empty
from s2sgrad.primitives.indexing import Access, accumulate, is_element_access, load, update
from s2sgrad.primitives.logic import equal
from s2sgrad.primitives.reductions import is_small
from s2sgrad.primitives.special.base import Special

# A member may have a few elements, or with enough members as many as a block can share.
FEW_ELEMENTS, MANY_ELEMENTS, ENOUGH_MEMBERS = 16, 4096, 256
EMPTY_MEAN = Failure(ZeroDivisionError, "a mean is taken of an empty array")


def batch_loops(function: Function, tuning: Tuning) -> Function:
    """Interchanges the innermost such loops. A further call takes the loops around them."""
    batcher = _Batcher(Estimates(function, tuning.typical))
    batched = batcher.run(function)
    return batched if batcher.has_batched else function


class _InteractionError(Exception):
    """The members of a would-be ensemble depend on one another."""


class Ensemble:
    """A loop whose body is nests over `count` members, and scalar code that is the same for all."""

    def __init__(self, loop: Op, nests: list[Nest], count: Value) -> None:
        self.loop, self.count = loop, count
        self.levels = {nest.outermost: _level_over(nest, count) for nest in nests}
        self.counters = {op: counter_of(x) for each, x in self.levels.items() for op in each.walk()}
        self.dependence = Dependence(loop)
        self.private: dict[Value, int] = {}  # Arrays with a part for each member, and that axis.
        self.common: set[Value] = set()  # Versions of arrays that no member writes to.
        self.sums = self._find_sums()
        for family in _families(loop):
            self._classify(family)

    def _find_sums(self) -> set[Value]:
        """The scalars that are sums over the members. They may only be scaled and added up."""
        (body,), parameters = self.loop.blocks, carried(self.loop)
        following = defaultdict[Value, list[Value]](list)
        for op in body.ops:
            for operand in op.operands:
                following[operand] += [x for x in op.results if not x.rank]
        for last, parameter in zip(body.yields, parameters, strict=True):
            following[last].append(parameter)
        totals = [x for nest in self.levels for x in nest.results if not x.rank]
        sums = closure(totals, following.__getitem__)
        for value, user in uses(body):
            if value in sums and user is not body and user not in body.ops:
                raise _InteractionError
        for op in body.ops:
            is_involved = op in self.levels or not sums.isdisjoint(op.operands)
            if is_involved and not self._is_linear(op, sums):
                raise _InteractionError
        if not all(self.dependence.additions(each) for each in parameters if each in sums):
            raise _InteractionError
        return sums

    def _is_linear(self, op: Op, sums: set[Value]) -> bool:
        flags = [each in sums for each in op.operands]
        if op in self.levels:
            dependence, pairs = Dependence(op), zip(inputs(op), carried(op), strict=True)
            return not any(flags[:2]) and all(
                x.rank or (dependence.additions(x) and (first in sums or known(first) == 0))
                for first, x in pairs
            )
        if op.primitive in (arithmetic.add, arithmetic.subtract, arithmetic.negative):
            return all(each in sums or known(each) == 0 for each in op.operands)
        if op.primitive in (arithmetic.multiply, arithmetic.scale):
            return sum(flags) == 1
        if op.primitive in (arithmetic.divide, arithmetic.unscale):
            return not flags[1]
        return op.primitive is accumulate and not any(flags[2:])

    def whole_divisors(self) -> Iterator[Value]:
        """The integers that a sum is divided by, as for a mean."""
        for op in self.loop.blocks[0].ops:
            is_quotient = op.primitive is arithmetic.divide and op.operands[0] in self.sums
            if is_quotient and (maker := op.operands[1].made_by(arithmetic.convert)):
                (source,) = maker.operands
                if not source.is_float and is_invariant(source, self.loop):
                    yield source

    def _classify(self, family: set[Value]) -> None:
        ops = [op for op in self.loop.blocks[0].walk() if not family.isdisjoint(op.operands)]
        accesses = [op for op in ops if not is_region(op)]
        parameters = [each for each in carried(self.loop) if each in family]
        if not all(map(is_element_access, accesses)):
            raise _InteractionError
        if not parameters and all(each.block is not self.loop.blocks[0] for each in family):
            return  # The array is local to one nest or one branch.
        axes = set.intersection(*map(self._member_axes, accesses)) if accesses else set()
        is_steady = len(parameters) == 1 and self.dependence.chain(parameters[0]) is not None
        by_members = [op in self.counters or op.operands[1] in self.sums for op in accesses]
        only_writes = all(op.primitive.writes_in_place for op in accesses)
        if axes:
            axis = min(axes)
            is_whole = all(affine(each.shape[axis]) == affine(self.count) for each in family)
            rest = Value(ONE.dtype, _part(next(iter(family)).shape, axis))
            if is_whole and (is_small(rest) or not is_steady):
                self.private |= dict.fromkeys(family, axis)
            elif not is_steady:
                raise _InteractionError
        elif is_steady and only_writes and not any(by_members):
            self.common |= family
        elif not (is_steady and all(by_members) and self._is_atomic_sum(parameters[0])):
            raise _InteractionError

    def _is_atomic_sum(self, array: Value) -> bool:
        return bool(self.dependence.additions(array)) and array.dtype.itemsize >= 4

    def _member_axes(self, access: Op) -> set[int]:
        return {k for k, x in enumerate(position_of(access)) if x is self.counters.get(access)}


def _part(shape: Sequence[Value], axis: int, length: Value = ONE) -> list[Value]:
    return [*shape[:axis], length, *shape[axis + 1 :]]


def _level_over(nest: Nest, count: Value) -> Op:
    for level in nest.own + nest.summed:
        if level.operands[0] is ZERO and affine(level.operands[1]) == affine(count):
            return level
    raise _InteractionError


def _families(loop: Op) -> Iterator[set[Value]]:
    """The arrays that the loop carries or makes, in sets that may use the same memory."""
    (body,), linked = loop.blocks, defaultdict[Value, list[Value]](list)
    edges = list(zip(body.yields, carried(loop), strict=True))
    for op in body.walk():
        edges += channel_edges(op)
        if op.primitive.writes_in_place or op.primitive is empty:
            edges.append((op.result if op.primitive is empty else op.operands[0], op.result))
    for one, other in (pair for pair in edges if pair[0].rank):
        if is_invariant(one, loop):
            raise _InteractionError
        linked[one].append(other)
        linked[other].append(one)
    seen: set[Value] = set()
    for array in list(linked):
        if array not in seen:
            seen |= (family := closure([array], linked.__getitem__))
            yield family


def ensemble_of(loop: Op, estimates: Estimates) -> Ensemble | None:
    if loop.primitive is not FOR or any(map(needs_the_host, loop.walk())):
        return None
    (body,) = loop.blocks
    nests = [Nest(op) for op in body.ops if op.primitive is FOR]
    others = [x for op in body.ops if op.primitive is not FOR for x in op.walk()]
    if not nests or not keeps_its_shapes(loop) or Dependence(loop).is_independent():
        return None
    # A kernel may lack a special function that the host has.
    if any(repeats(op) or isinstance(op.primitive, Special) for op in others):
        return None
    levels = sorted(nests[0].own + nests[0].summed, key=lambda each: -estimates.iterations([each]))
    for count in (each.operands[1] for each in levels):
        members = estimates.elements([count])
        points = max(estimates.iterations(each.own + each.summed) for each in nests)
        limit = MANY_ELEMENTS if members >= ENOUGH_MEMBERS else FEW_ELEMENTS
        if is_invariant(count, loop) and points // max(members, 1) <= limit:
            try:
                return Ensemble(loop, nests, count)
            except _InteractionError:
                continue
    return None


class _Batcher(Rewriter):
    def __init__(self, estimates: Estimates) -> None:
        super().__init__()
        self.estimates, self.has_batched = estimates, False

    def visit(self, op: Op) -> None:
        ensemble = ensemble_of(op, self.estimates)
        # With no members, the checks outside their nests would not be made.
        if ensemble is None or not (
            self.b.facts.proves(affine(self[ensemble.count]) - 1)
            or not any(has_effects(x) for x in op.blocks[0].ops if x not in ensemble.levels)
        ):
            return super().visit(op)
        self.has_batched, parameters = True, carried(op)
        # With no members the sum would be 0, where 0 / 0 is NaN.
        for divisor in ensemble.whole_divisors():
            has_members = self[ensemble.count] >= 1
            self.b.effect(require, has_members, equal(self[divisor], 0), failure=EMPTY_MEAN)
        # A separate loop computes the results that are the same for all members.
        alike = [
            k
            for k, x in enumerate(parameters)
            if x in ensemble.common or not (x.rank or x in ensemble.sums)
        ]
        needs = Dependencies(Block(ops=[op])).slice([op.results[k] for k in alike])
        if alike:
            pruner = Pruner(needs.values, needs.ops, self.b)
            pruner.values = self.values
            pruner.visit(op)
        shared = {k: self[x] for k, x in enumerate(inputs(op)) if k not in alike}

        def run_member(member: Value, *state: Value) -> list[Value]:
            return _Member(self, ensemble, member).run_loop(dict(zip(shared, state, strict=True)))

        finals = self.b.loop(self[ensemble.count], [*shared.values()], run_member, "member")
        return self.bind_all([op.results[k] for k in shared], finals)


class _Member(NestRewriter):
    """Copies the time loop for one member, whose part of an array has length 1 on that axis."""

    def __init__(self, outer: Rewriter, ensemble: Ensemble, member: Value) -> None:
        super().__init__()
        self.b, self.values = outer.b, dict(outer.values)
        self.ensemble, self.member = ensemble, member
        self.fixed = dict.fromkeys(ensemble.levels.values(), member)

    def run_loop(self, shared: dict[int, Value]) -> list[Value]:
        b, loop, private = self.b, self.ensemble.loop, self.ensemble.private
        kept = {k: x for k, x in enumerate(carried(loop)) if x not in self.ensemble.common}
        firsts = {k: shared.get(k, self[inputs(loop)[k]]) for k in kept}
        axes = {k: private[x] for k, x in kept.items() if x in private}
        for k, axis in axes.items():
            blank = b.emit(empty, *_part(shared[k].shape, axis), dtype=shared[k].dtype)
            firsts[k] = self.copied(shared[k], blank.called(shared[k].name), axis, is_inward=True)

        def run_iteration(counter: Value, *state: Value) -> list[Value]:
            self.bind_all([counter_of(loop), *kept.values()], [counter, *state])
            self.visit_all(loop.blocks[0].ops)
            return [self[loop.blocks[0].yields[k]] for k in kept]

        (start, stop), name = self.all(loop.operands[:2]), counter_of(loop).name
        ends = b.loop(stop, [*firsts.values()], run_iteration, name, 0, start, loop.mode.reverse)
        finals = dict(zip(kept, ends, strict=True))
        for k, axis in axes.items():
            finals[k] = self.copied(finals[k], shared[k], axis, is_inward=False)
        return [finals[k] for k in shared]

    def copied(self, source: Value, target: Value, axis: int, *, is_inward: bool) -> Value:
        def step(point: list[Value], array: Value) -> Value:
            in_whole = _part(point, axis, self.member)
            element = load(source, in_whole if is_inward else point)
            return update.apply(self.b, point if is_inward else in_whole, array, element)

        return self.b.nest(_part(source.shape, axis), target, step)

    def visit(self, op: Op) -> None:
        array = op.result if op.primitive is empty else None
        array = op.operands[0] if isinstance(op.primitive, Access) else array
        if array in self.ensemble.common:
            return None
        if array is None or (axis := self.ensemble.private.get(array)) is None:
            return super().visit(op)
        if not isinstance(op.primitive, Access):
            sizes = _part(self.all(op.operands), axis)
            return self.bind(array, self.b.emit(empty, *sizes, **op.attributes))
        position = _part(self.all(position_of(op)), axis, ZERO)
        operands = self.all(op.operands[: op.primitive.first_selector])
        return self.bind(op.result, op.primitive.apply(self.b, position, *operands))

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        return [] if channel in self.ensemble.common else [plain]

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [] if channel in self.ensemble.common else [self[source]]

    def receive(self, channel: Value, values: Sequence[Value]) -> None:
        if values:
            self.bind(channel, values[0])
