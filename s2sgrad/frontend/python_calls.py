"""Calls that Python makes: in their place for an effect, or at entry for an unknown function."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import module_of, package_of
from s2sgrad.core.records import Deferred, Stream
from s2sgrad.core.trees import leaves, outline
from s2sgrad.frontend.boundary import Call
from s2sgrad.frontend.captures import capture
from s2sgrad.frontend.context import Context, escaped
from s2sgrad.frontend.exports import Exporter, printable, strangers
from s2sgrad.frontend.values import Array, Object, number
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import Dependencies, varied
from s2sgrad.ir.nodes import BOOL, FALSE, INT, Block, Const, Function, Value
from s2sgrad.ir.regions import RECURSE, defined_in
from s2sgrad.ir.rewriter import Pruner
from s2sgrad.primitives.checks import Failure
from s2sgrad.primitives.python import call_python


def _apply(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return function(*arguments, **keywords)


def call_in_place(
    cx: Context,
    function: Any,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    returns: Any = None,
    shape: Sequence[Value] = (),
) -> Any:
    """`returns` is a dtype, the class of a random generator, or None to ignore the result."""
    export = Exporter(cx)
    template = Deferred(_apply, printable(export((function, tuple(arguments), keywords))))
    is_stream = returns in (np.random.Generator, np.random.RandomState)

    def routine(call: Call, *outputs: Any) -> Any:
        result = call.decoded(template, outputs)
        return call.place_of(result) if is_stream else None if returns is None else result

    cx.captures.routines.append(routine)
    result = cx.b.emit(
        call_python,
        *shape,
        *export.values,
        routine=len(cx.captures.routines) - 1,
        label=getattr(function, "__name__", "function"),
        dtype=INT if is_stream else BOOL if returns is None else returns,
        rank=len(shape),
    )
    if is_stream:
        return Stream(returns, number(result, weak=True))
    return None if returns is None else cx.wrap(result)


def call_at_entry(
    cx: Context,
    function: Any,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    refusal: UnsupportedError,
) -> Any:
    """Possible if the arguments follow from those of the call, and carry no derivative."""
    refusal.location = refusal.location or cx.location
    export = Exporter(cx)
    template = export((function, tuple(arguments), keywords))
    preamble = None if strangers(template) else _preamble(cx, export.values)
    if preamble is None or any(isinstance(each, Stream) for each in arguments):
        raise refusal
    compute, inputs = (
        cx.settings.interpret(preamble[0]),
        [cx.inputs[each][1] for each in preamble[1]],
    )
    # In a loop or a branch, one call at entry has to stand for any number of them.
    must_be_pure = len(cx.b.scopes) > 1 and not _is_pure(function)

    def attempt(call: Call) -> Any:
        outputs = compute([fetch(call) for fetch in inputs])
        given = call.decoded(template, [np.array(x) if np.ndim(x) else x for x in outputs])
        before = _summary(given[1:])
        result = _apply(*given)
        if _summary(given[1:]) != before:
            raise _with_reason(refusal, "it changes an argument")
        if must_be_pure and (result is None or _summary(_apply(*given)) != _summary(result)):
            raise _with_reason(refusal, "it has an effect, inside a loop or a branch")
        return result, given[1:]

    def outcome(call: Call) -> Any:
        if attempt not in call.outcomes:
            try:
                call.outcomes[attempt] = attempt(call)
            except UnsupportedError:
                raise
            except Exception as error:
                call.outcomes[attempt] = error
        return call.outcomes[attempt]

    def failure(call: Call) -> tuple[type, str] | None:
        error = outcome(call)
        return (type(error), str(error)) if isinstance(error, Exception) else None

    cx.captures.guards[attempt] = failure, failure(cx.settings.call)
    first = outcome(cx.settings.call)
    if isinstance(first, Exception):
        cx.check(FALSE, Failure(type(first), escaped(str(first)), cx.location, lambda: first))
    for own, parameter in zip(preamble[0].parameters, preamble[1], strict=True):
        if own.is_float and not varied(preamble[0].body, [own]).isdisjoint(preamble[0].outputs):
            cx.held_constant.setdefault(parameter, refusal)
    name = getattr(function, "__name__", "result")
    result = capture(cx, (attempt, "result"), lambda call: outcome(call)[0], name, lasting=False)
    if _overlap(*first):
        for array in _arrays(cx, result):
            for source in _arrays(cx, [*arguments, *keywords.values()]):
                cx.state.tie(array.cell, cx.state.overlapping(source.cell))
    return result


def _preamble(cx: Context, values: list[Value]) -> tuple[Function, list[Value]] | None:
    """A function that computes `values` from some of the parameters, and those parameters."""
    ops = [op for scope in cx.b.scopes for op in scope.block.ops]
    part, local = Dependencies(Block(ops=ops)).slice(values), defined_in(Block(ops=ops))
    outer = sorted((x for x in part.values - local if not isinstance(x, Const)), key=hash)
    has_calls = any(op.primitive in (call_python, RECURSE) for op in part.ops)
    if has_calls or not all(each in cx.inputs for each in outer):
        return None
    copier = Pruner(part.values, part.ops, Builder())
    for each in outer:
        copier.bind(each, copier.b.parameter(each.type, each.name))
    copier.visit_all(ops)
    return copier.b.finish("arguments", copier.all(values)), outer


def _is_pure(function: Any) -> bool:
    is_numerical = package_of(function) in ("numpy", "scipy", "math") or isinstance(
        function, np.ufunc
    )
    return (
        is_numerical and "random" not in module_of(function) and not hasattr(function, "__self__")
    )


def _summary(tree: Any) -> Any:
    def describe(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray | np.number | float | int | complex | str):
            return np.asarray(leaf).tobytes()
        return type(leaf)

    return outline(tree, describe)


def _overlap(result: Any, arguments: Any) -> bool:
    ours, theirs = (
        [x for x in leaves(tree) if isinstance(x, np.ndarray)] for tree in (result, arguments)
    )
    return any(np.may_share_memory(a, b) for a in ours for b in theirs)


def _arrays(cx: Context, tree: Any) -> list[Array]:
    found: list[Array] = []
    for leaf in leaves(tree):
        found += (
            _arrays(cx, cx.contents(leaf))
            if isinstance(leaf, Object)
            else [leaf] * isinstance(leaf, Array)
        )
    return found


def _with_reason(refusal: UnsupportedError, reason: str) -> UnsupportedError:
    return UnsupportedError(f"{refusal.problem}: {reason}", refusal.remedy, refusal.location)
