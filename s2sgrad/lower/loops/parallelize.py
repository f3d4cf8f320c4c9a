"""Shares the iterations of a loop among threads, where they are independent and worth it.

    for i in range(n):                  for part in prange(parts, sums=(total,)):
        total += exp(x[i])      ->          for i in range(first(part), first(part + 1)):
                                                total += exp(x[i])

That is the same program whether the parts run in turn or at once, given a copy of each sum for each
part, which `own_copy` marks. Even one part has a cost, so an inner loop that is far too short in
the example is left as it is. A much larger call then raises `OutgrownError`.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from s2sgrad.core.errors import OutgrownError
from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.calls import cost_of
from s2sgrad.ir.dataflow import closure
from s2sgrad.ir.facts import INT_MAX
from s2sgrad.ir.nodes import FLOAT, INT, TRUE, Function, LoopMode, Op, Value, const, known
from s2sgrad.ir.regions import (
    FOR,
    IF,
    WHILE,
    carried,
    counter_of,
    inputs,
    is_invariant,
    repeats,
    trip_count,
)
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.estimates import Estimates
from s2sgrad.lower.loops.dependence import Combination, Dependence, is_innermost
from s2sgrad.lower.loops.vectorize import has_vector_form
from s2sgrad.lower.tuning import Tuning
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.convolution import Convolution
from s2sgrad.primitives.creation import element_count, size
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.fourier import fourier
from s2sgrad.primitives.indexing import Access
from s2sgrad.primitives.linalg.routines import (
    cholesky_factor,
    lu_factor,
    symmetric_system,
    symmetric_values,
    thin_svd,
    triangular_solve,
)
from s2sgrad.primitives.logic import all_of, minimum
from s2sgrad.primitives.parallel import own_copy, threads_for
from s2sgrad.primitives.products import Gemm, gemm

# In additions: what it takes to hand a thread its part, and to clear and add an element of a copy.
LAUNCH_COST, COPY_COST = 40_000.0, 12.0
ACCESS_COST, PRODUCT_COST = 4.0, 0.25
# A vector loop in each step of another is that much quicker, and its data is in one core's cache.
VECTOR_GAIN = 4.0
UNKNOWN_ITERATIONS = 16.0
FEWEST_ITERATIONS = 5  # A shorter loop leaves the threads to the loops inside it.
FEWEST_FOR_LAPACK_THREADS = 100
GROWTH = 4
OUTGROWN = Failure(OutgrownError, "this code is for smaller calls", is_relied_on=False)
FACTORISATIONS = (cholesky_factor, lu_factor, symmetric_system, symmetric_values, thin_svd)

# The position of an integer, or that of an array with one of its axes.
Argument = tuple[int, int | None]
# A sum of products of lengths, each with its weight.
Work = dict[tuple[Affine, ...], float]


def use_threads(function: Function, tuning: Tuning) -> Function:
    has_work = any(op.primitive is FOR or _takes_threads(op) for op in function.body.walk())
    if not has_work or tuning.threads == 1:
        return function
    threader = _Threader(function, tuning)
    threaded = threader.run(function)
    return _limited(threaded, threader.limits) if threader.limits else threaded


def _limited(function: Function, limits: dict[Argument, int]) -> Function:
    copier = Rewriter()
    given = copier.copy_parameters(function)
    numbers = [given[k] if axis is None else given[k].shape[axis] for k, axis in limits]
    guard = all_of(x <= most for x, most in zip(numbers, limits.values(), strict=True))
    copier.b.effect(require, guard, TRUE, failure=OUTGROWN)
    return copier.b.finish(function.name, copier.inline(function.body, given))


def _takes_threads(op: Op) -> bool:
    if op.primitive is triangular_solve:
        return known(op.operands[0].shape[1]) is None
    return isinstance(op.primitive, Gemm | Convolution)


class _Threader(Rewriter):
    def __init__(self, function: Function, tuning: Tuning) -> None:
        super().__init__()
        blocks = function.blocks()
        self.neighbours = {op: block.ops for block in blocks for op in block.ops}
        self.work = {op: _work(op, op) for op in self.neighbours if op.primitive is FOR}
        whiles = (op for op in self.neighbours if op.primitive is WHILE)
        self.under_while = {inner for op in whiles for inner in op.blocks[0].ops}
        loops = filter(repeats, self.neighbours)
        self.repeated = {inner for op in loops for inner in op.blocks[0].walk()}
        self.tuning, self.is_inside = tuning, False
        self.estimates, self.parameters = Estimates(function, tuning.typical), function.parameters
        self.limits: dict[Argument, int] = {}

    def spare(self, loop: Op) -> bool:
        """Limits the arguments so that an inner loop stays too short for threads, if it is now."""
        tuning, work = self.tuning, self.work_of(loop)
        may_spare = tuning.spares_threads and tuning.example is not None and not tuning.is_eager
        if not (
            may_spare and loop in self.repeated and self.estimate(work, GROWTH) < 2 * LAUNCH_COST
        ):
            return False
        atoms = closure([x for xs in work for form in xs for x, _ in form.terms], self.causes)
        roots = [x for x in atoms if not self.causes(x) and known(x) is None]
        found = {x: each for x in roots if (each := self.argument(x)) is not None}
        if len(found) < len(roots):
            return False
        for root in sorted(found, key=lambda each: each.serial):
            self.limits[found[root]] = min(
                GROWTH * (self.estimates.count(affine(root)) + 1), INT_MAX
            )
        return True

    def causes(self, value: Value) -> list[Value]:
        if value in self.estimates.loops:
            return self.estimates.loops[value].operands[:2]
        return value.op.operands if value.op and isinstance(value.op.primitive, Elementwise) else []

    def argument(self, number: Value) -> Argument | None:
        op = number.made_by(size)
        given, axis = (op.operands[0], op["axis"]) if op else (number, None)
        is_given = number.dtype == INT and given in self.parameters
        return (self.parameters.index(given), axis) if is_given else None

    def work_of(self, loop: Op) -> Work:
        is_vector = is_innermost(loop) and all(map(has_vector_form, loop.walk()))
        gain = VECTOR_GAIN if is_vector and loop in self.repeated else 1.0
        return {lengths: weight / gain for lengths, weight in self.work[loop].items()}

    def estimate(self, work: Work, growth: int = 1) -> float:
        """Infinite if the example does not tell."""
        total = 0.0
        for lengths, weight in work.items():
            numbers = [self.estimates.number(each) for each in lengths]
            total += weight * math.prod(
                math.inf if n is None else growth * max(n, 1) for n in numbers
            )
        return total

    def visit(self, op: Op) -> None:
        if _takes_threads(op) and not (self.is_inside or self.is_beside_lapack(op)):
            op.attributes["threads"] = self.tuning.threads
        if self.is_inside or op.primitive is not FOR:
            return super().visit(op)
        count, work = trip_count(op), self.work_of(op)
        is_short = not count.terms and count.constant < FEWEST_ITERATIONS
        is_light = work.keys() == {()} and work[()] < 2 * LAUNCH_COST and not self.tuning.is_eager
        dependence = Dependence(op)
        # Threads would only take turns with Python, through which transforms go.
        is_minor = self.is_outweighed(op) or any(x.primitive is fourier for x in op.walk())
        if is_short or is_light or is_minor or not dependence.is_independent():
            return super().visit(op)
        kinds = [dependence.combination(each) for each in carried(op)]
        self.is_inside = True
        if self.is_beside_lapack(op) or self.spare(op):
            super().visit(op)
        else:
            self.share_out(op, kinds, self.parts(op, kinds, work))
        self.is_inside = False
        return None

    def is_outweighed(self, loop: Op) -> bool:
        """Whether a loop in the same block does at least this one's work, times another length.

        Never directly under a `while`. There that length may well be 1, and a serial loop would
        move the data between cores in each iteration.
        """
        if loop in self.under_while:
            return False
        work = self.work[loop]
        beside = [self.work[op] for op in self.neighbours[loop] if op.primitive is FOR]
        return not self.tuning.is_eager and all(
            any(
                Counter(lengths) < Counter(more) and weight <= each[more]
                for each in beside
                for more in each
            )
            for lengths, weight in work.items()
        )

    def is_beside_lapack(self, op: Op) -> bool:
        """LAPACK's threads spin on after a factorisation, so lighter work is better left to one."""
        guess = self.estimates.guess
        factorisations = (x for x in self.neighbours[op] if x.primitive in FACTORISATIONS)
        order = max((guess(affine(x.operands[0].shape[1])) or 0 for x in factorisations), default=0)
        if order < FEWEST_FOR_LAPACK_THREADS or self.tuning.is_eager:
            return False
        work = {_extents(op): PRODUCT_COST} if _takes_threads(op) else self.work[op]
        return self.estimate(work) < order**3 / VECTOR_GAIN**2

    def parts(self, loop: Op, kinds: list[Combination | None], work: Work) -> Value:
        b, (start, stop) = self.b, self.all(loop.operands[:2])
        most = minimum(stop - start, self.tuning.threads)
        if self.tuning.is_eager:
            return threads_for(most, const(self.tuning.threads, FLOAT)).called("parts")
        degree = max(map(len, work))
        amount: Value = const(0, FLOAT)
        with b.at(replace(loop.origin, location=None, derived=True)):
            for lengths, weight in work.items():
                if len(lengths) == degree:
                    term: Value = const(weight / LAUNCH_COST, FLOAT)
                    for form in lengths:
                        term *= convert(self.integer(form), dtype=FLOAT)
                    amount += term
            copied = [
                self[v] for v, kind in zip(inputs(loop), kinds, strict=True) if kind and v.rank
            ]
            copies = sum(map(element_count, copied), const(0))
            amount /= 1 + COPY_COST / LAUNCH_COST * convert(copies, dtype=FLOAT)
            return threads_for(most, amount).called("parts")

    def share_out(self, loop: Op, kinds: list[Combination | None], parts: Value) -> None:
        b, (body,), (start, stop) = self.b, loop.blocks, self.all(loop.operands[:2])
        name = body.parameters[0].name

        def cyclic(part: Value, turn: Value, *state: Value) -> Sequence[Value]:
            return self.inline(body, [start + part + turn * parts, *state])

        def run_part(part: Value, *shared: Value) -> Sequence[Value]:
            state = [
                own_copy(v, kind=kind) if kind else v for v, kind in zip(shared, kinds, strict=True)
            ]
            if _is_uneven(loop):
                count = (stop - start - part + parts - 1) // parts
                return b.loop(count, state, partial(cyclic, part), "turn")
            first, last = (start + (stop - start) * each // parts for each in (part, part + 1))
            return b.loop(last, state, lambda *s: self.inline(body, s), name, start=first)

        firsts, mode = self.all(inputs(loop)), LoopMode(parallel=True)
        self.bind_all(loop.results, b.loop(parts, firsts, run_part, "part", mode=mode))


def _is_uneven(loop: Op) -> bool:
    """Whether an inner loop runs over a triangle, so that a cyclic schedule balances better."""
    counter = counter_of(loop)
    return any(op.primitive is FOR and trip_count(op).factor(counter) for op in loop.walk())


def _likely(count: Affine) -> float:
    """A strip of a longer loop is mostly full."""
    limit = count.terms[0][0].made_by(minimum) if len(count.terms) == 1 else None
    numbers = [known(each) for each in limit.operands] if limit else []
    return next(
        (min(each, 16 * UNKNOWN_ITERATIONS) for each in numbers if each), UNKNOWN_ITERATIONS
    )


def _extents(op: Op) -> tuple[Affine, ...]:
    """Their product counts the multiplications of a product, a convolution or a solve."""
    if isinstance(op.primitive, Convolution):
        return tuple(map(affine, op.primitive.extents(op)))
    other = op.operands[0 if op.primitive is triangular_solve else 2]
    return tuple(map(affine, (*op.operands[1].shape, other.shape[1])))


def _work(op: Op, outermost: Op) -> Work:
    """Estimates the cost of `op`, in terms of what is known before the outermost loop."""
    lengths, inside = list[Affine](), Work()
    for inner in (each for block in op.blocks for each in block.ops):
        for key, amount in _work(inner, outermost).items():
            inside[key] = inside.get(key, 0.0) + amount
    if op.primitive is gemm or isinstance(op.primitive, Convolution):
        lengths, inside[()] = list(_extents(op)), PRODUCT_COST
    elif op.primitive is FOR:
        lengths = [trip_count(op)]
    elif not op.blocks:
        inside[()] = ACCESS_COST if isinstance(op.primitive, Access) else cost_of(op)
    runs = UNKNOWN_ITERATIONS if repeats(op) and not lengths else 1.0
    weight, factors = 0.5 if op.primitive is IF else runs, []
    for form in lengths:
        if form.factor(counter_of(outermost)):
            form, weight = trip_count(outermost), weight / 2
        if not form.terms:
            weight *= max(form.constant, 0)
        elif all(is_invariant(atom, outermost) for atom, _ in form.terms):
            factors.append(form)
        else:
            weight *= _likely(form)
    return Work({(*factors, *key): each * weight for key, each in (inside or {(): 0}).items()})
