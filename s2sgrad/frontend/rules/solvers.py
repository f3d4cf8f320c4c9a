"""Gives roots and integrals derivatives from their definitions, however their values were found."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.autodiff import roots
from s2sgrad.autodiff.convergence import Tolerance
from s2sgrad.autodiff.integrals import leibniz
from s2sgrad.autodiff.integrals.nodes import Refiner
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.markers import stop_gradient
from s2sgrad.core.records import Deferred
from s2sgrad.frontend.arrays.operands import operand
from s2sgrad.frontend.boundary.outputs import returnable
from s2sgrad.frontend.calling.titles import UnknownArgumentsError
from s2sgrad.frontend.context import Context, as_template
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.frontend.python_calls.callbacks import Expected, ask, call_back, register
from s2sgrad.frontend.python_calls.exported import ExportedCall
from s2sgrad.frontend.rules.bodies import call_purely, inline_or_call_back
from s2sgrad.frontend.rules.bundles import Bundle, joined, split
from s2sgrad.frontend.rules.isolation import isolate, repeatable
from s2sgrad.frontend.rules.solver_functions import call_for_solver, invalidate_scratch
from s2sgrad.ir.nodes import FALSE, FLOAT, ZERO, Value, const
from s2sgrad.library import intrinsics
from s2sgrad.primitives import arithmetic
from s2sgrad.primitives.checks import Failure
from s2sgrad.primitives.creation import element_count, full
from s2sgrad.primitives.indexing import load
from s2sgrad.primitives.layout import reshape
from s2sgrad.primitives.logic import equal
from s2sgrad.primitives.python import call_python
from s2sgrad.primitives.rules import is_moving, surrogate
from s2sgrad.signature.call import Call
from s2sgrad.signature.decoding import decoder
from s2sgrad.signature.placeholders import Output

# The tolerance of the user's own solver is not known, and its error may be many times that.
_ANY_SOLVER = Tolerance(const(1e-3, FLOAT), const(0, FLOAT), is_guessed=True)


def call_implicit(cx: Context, name: str, solve: Any, residual: Any, arguments: list[Any]) -> Any:
    if not cx.settings.order:
        return inline_or_call_back(cx, solve, arguments, 0)
    stopped = cx.call(stop_gradient, tuple(arguments))
    solution = call_purely(cx, solve, stopped, name)
    return _as_root(cx, solution, lambda y: cx.call(residual, y, *arguments), name, _ANY_SOLVER)


@intrinsic(intrinsics.as_root)
def as_root(
    cx: Context, solution: Any, residual: Any, name: str, share: Any, slack: Any, is_guessed: bool
) -> Any:
    share, slack = (
        cx.b.emit(arithmetic.stop_gradient, operand(cx, each, FLOAT)) for each in (share, slack)
    )
    tolerance = Tolerance(share, slack, is_guessed)
    root = _as_root(cx, solution, functools.partial(cx.call, residual), name, tolerance)
    invalidate_scratch(cx)
    return root


def _as_root(
    cx: Context, solution: Any, residual: Callable[[Any], Any], name: str, tolerance: Tolerance
) -> Any:
    b, found = cx.b, Bundle(cx, solution)
    returnable(found.tree)
    if not (cx.settings.order and found.floats):
        return solution
    unknowns = joined(b, found.floats, flat=True)

    def misfit(y: Value) -> list[Value]:
        parts = Bundle(cx, residual(found.holding(split(b, y, found.floats)))).floats
        counts = sum(map(element_count, parts), ZERO), element_count(y)
        message = f"the residual of {as_template(name)} has {{}} elements, for {{}} unknowns"
        cx.require(equal(*counts), ValueError, message, *counts)
        whole = arithmetic.convert(joined(b, parts, flat=True), dtype=y.dtype)
        if whole.rank and y.rank:
            return [reshape(whole, *y.shape)]
        return [load(whole, [ZERO]) if whole.rank else b.emit(full, whole, *y.shape)]

    part = isolate(cx, "residual", [unknowns], misfit, lambda y: [y])
    function = repeatable(part.function, f"the residual of {name}")
    singular = Failure(
        np.linalg.LinAlgError,
        f"the solution of {as_template(name)} has no derivative here: the Jacobian of its residual "
        "is singular, or not finite",
        cx.location,
    )
    message = (
        f"{as_template(name)} has not reached a root, so its answer has no derivative. Check that "
        "there is one, and give the solver a better start or a tighter tolerance"
    )
    if tolerance.slack.rank:
        tolerance = tolerance._replace(slack=reshape(tolerance.slack, *unknowns.shape))
    nearness = roots.Nearness(tolerance, Failure(ValueError, message, cx.location))
    routine, is_small = None, b.facts.truth(element_count(unknowns) <= roots.LARGEST_DENSE)
    if not (is_small or cx.settings.frozen_for):
        solver = roots.SparseSolver(function, cx.settings.compile, singular)
        routine = register(cx, functools.partial(_solve, solver), name)
    arguments = [unknowns, *part.outer]
    root = roots.as_root(b, function, arguments, cx.settings.order, singular, routine, nearness)
    return found.holding(split(b, root, found.floats))


def _solve(solver: roots.SparseSolver, call: Call, transposed: int, right: Any, *given: Any) -> Any:
    latest = call.outcomes.get(solver)
    if latest is None or not all(map(np.array_equal, latest[0], given)):
        latest = call.outcomes[solver] = given, solver.factorised(list(given))
    return latest[1](right, bool(transposed))


@intrinsic(intrinsics.is_after)
def is_after(cx: Context, function: Any) -> bool:
    calls = (op for x in cx.b.scopes for op in x.block.walk() if op.primitive is call_python)
    return any(cx.effects.functions.get(op["routine"]) is function for op in calls)


@intrinsic(intrinsics.solved_in_python)
def solved_in_python(
    cx: Context, solver: Any, function: Any, point: Any, arguments: Any, keywords: Any, like: Any
) -> Any:
    refusal = UnknownArgumentsError(solver, "it has to run in Python", "Call it outside.")
    if cx.settings.frozen_for:
        raise refusal
    if cx.opened(keywords).get("full_output", False):
        raise UnknownArgumentsError(solver, "it has full_output", "Wrap the call in sg.implicit.")
    try:
        callable_ = _compiled(cx, function, point)
    except UnsupportedError as error:
        unknown = UnknownArgumentsError(solver, error.problem, error.remedy)
        unknown.location = error.location
        raise unknown from None
    options = {
        k: _compiled(cx, x, point) if k.startswith("fprime") and x else x
        for k, x in cx.opened(keywords).items()
    }
    given, options = cx.call(stop_gradient, ((callable_, *arguments), options))
    return call_back(ExportedCall(cx, solver, *given, **cx.opened(options)), refusal, like)


def _compiled(cx: Context, function: Any, point: Any) -> Deferred:
    """What Python can call in place of `function`, which takes something like `point`."""
    like, trees = operand(cx, point, FLOAT), []

    def body(x: Value) -> list[Value]:
        with cx.changing(order=0):
            result = Bundle(cx, call_for_solver(cx, function, x))
        trees.append(returnable(result.tree))
        return result.values

    part = isolate(cx, "function", [like], body, lambda x: [x])
    compile_, decode = cx.settings.compile, decoder(trees[0] if trees else Output(0))
    function = repeatable(part.function, "a function that SciPy calls")
    kernel = functools.cache(lambda: compile_(function))

    def bound(*outer: Any) -> Callable[[Any], Any]:
        return lambda x: decode(Call(None), kernel()([x, *outer]))

    return Deferred(bound, tuple(map(cx.wrap, part.outer)))


@intrinsic(intrinsics.as_integral)
def as_integral(cx: Context, value: Any, function: Any, low: Any, high: Any, points: Any) -> Any:
    b, order = cx.b, cx.settings.order
    if not order:
        invalidate_scratch(cx)
        return value

    def body(x: Value) -> list[Value]:
        return [operand(cx, cx.call(float, call_for_solver(cx, function, x)), FLOAT)]

    known, *limits = (operand(cx, each, FLOAT) for each in (value, low, high))
    part = isolate(cx, "integrand", limits[:1], body, lambda x: [x])
    invalidate_scratch(cx)
    integrand, outer = repeatable(part.function, "an integrand"), part.outer
    refiner = Refiner(integrand, order, cx.settings.compile, cx.location)
    flags = [is_moving(x) if x.is_float else FALSE for x in outer]

    def choose(_: Call, value: Any, low: Any, high: Any, inner: Any, *rest: Any) -> Sequence[Any]:
        first, last, sign = min(low, high), max(low, high), math.copysign(1, high - low)
        cuts = [*inner, 0.0] if math.isinf(first) and math.isinf(last) else inner
        edges = np.unique([first, *(x for x in cuts if first < x < last), last]).tolist()
        if len(edges) < 2:
            return np.zeros(0), np.zeros(0), low, high
        moving = tuple(np.flatnonzero(rest[len(outer) : -2]).tolist())
        moving_ends = list(itertools.compress([low, high], rest[-2:]))
        parameters = list(rest[: len(outer)])
        nodes, weights, ends = refiner.rule(edges, moving_ends, parameters, moving, sign * value)
        return nodes, sign * weights, *ends[:: int(sign)]

    def inside() -> list[Value]:
        given = [known, *limits, operand(cx, points, FLOAT), *outer]
        constants = [b.emit(arithmetic.stop_gradient, x) if x.is_float else x for x in given]
        expected: list[Expected] = [(FLOAT, [None] * rank) for rank in (1, 1, 0, 0)]
        nodes, weights, *ends = ask(
            cx, b, choose, "quad", constants + flags + list(map(is_moving, limits)), expected
        )
        return [leibniz.quadrature(b, integrand, outer, nodes, weights), *ends]

    def at_rest() -> list[Value]:
        return [const(0, FLOAT), *(b.emit(arithmetic.stop_gradient, each) for each in limits)]

    total, *ends = b.branch(functools.reduce(operator.or_, flags, FALSE), inside, at_rest)
    before, after = (
        leibniz.beyond(b, integrand, outer, *pair, order) for pair in zip(limits, ends, strict=True)
    )
    return cx.wrap(b.emit(surrogate, known, total + after - before), weak=True)
