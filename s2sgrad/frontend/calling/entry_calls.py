"""Calls to unknown functions, which Python makes at entry."""

import random
import sys
from collections.abc import Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from s2sgrad.core.device_arrays import on_the_host
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import is_users, module_of, package_of
from s2sgrad.core.records import Deferred, Stream
from s2sgrad.core.trees import children, leaves, nodes, outline
from s2sgrad.frontend.arrays.operands import operand, type_of
from s2sgrad.frontend.calling.python_calls import call_in_place
from s2sgrad.frontend.context import Context, escaped
from s2sgrad.frontend.outside.boundary import Call, decoder
from s2sgrad.frontend.outside.captures import capture
from s2sgrad.frontend.outside.exports import Exporter, strangers
from s2sgrad.frontend.things.classify import is_static, number_type
from s2sgrad.frontend.things.values import Array, Foreign, Number, Object, Output
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import Dependencies, varied
from s2sgrad.ir.nodes import FALSE, Block, Const, Function, Value
from s2sgrad.ir.regions import RECURSE, defined_in
from s2sgrad.ir.rewriter import Pruner
from s2sgrad.library.functions import applied
from s2sgrad.primitives.checks import Failure
from s2sgrad.primitives.python import call_python


def call_at_entry(
    cx: Context,
    function: Any,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    refusal: UnsupportedError,
) -> Any:
    """Possible if the arguments follow from those of the call, and carry no derivative."""
    refusal.location = refusal.location or cx.location
    entry = _EntryCall(cx, function, arguments, keywords, refusal)
    cx.captures.guards[entry] = entry.failure, entry.failure(cx.settings.call)
    first = entry.outcome(cx.settings.call)
    if isinstance(first, Exception):
        cx.check(FALSE, Failure(type(first), escaped(str(first)), cx.location, lambda: first))
    name = getattr(function, "__name__", "result")
    # The next attempt has to find this key again, if the result is to be compiled in.
    cx.entry_calls[cx.site()] += 1
    key = cx.site(), cx.entry_calls[cx.site()]
    result = capture(cx, key, lambda call: entry.outcome(call)[0], name, lasting=False)
    if entry.draws:
        # The call at entry was a trial, for the type. The real one has to wait its turn.
        if not (isinstance(result, Array) or number_type(result)):
            raise entry.refused("it draws random numbers, and gives neither a number nor an array")
        (dtype, weak), shape = type_of(cx, result), operand(cx, result).shape
        drawn = call_in_place(cx, function, arguments, keywords, dtype, shape)
        return cx.wrap(operand(cx, drawn), weak)
    given = [*arguments, *keywords.values()]
    gives_object = any(isinstance(each, Foreign) for each in leaves(result))
    if entry.keeps_arguments and (gives_object or entry.is_given_object):
        cx.loans.add(cx.state, _mutable_in(cx, given))
        cx.loans.copies.append(entry.arguments)
    elif gives_object:
        # With other data, it may make no copy.
        cx.loans.add(cx.state, arrays_in(cx, given))
    for array in arrays_in(cx, result) if _overlap(*first) else ():
        for source in arrays_in(cx, given):
            cx.state.tie(array.cell, cx.state.overlapping(source.cell))
    return result


class _EntryCall:
    """One call site: how to compute its arguments before the compiled code runs, and call it."""

    def __init__(
        self,
        cx: Context,
        callee: Any,
        arguments: Sequence[Any],
        keywords: dict[str, Any],
        refusal: UnsupportedError,
    ) -> None:
        self.refusal, export = refusal, Exporter(cx)
        self.draws = self.keeps_arguments = False
        named = {name: self.for_trial(each) for name, each in keywords.items()}
        template = export((callee, tuple(map(self.for_trial, arguments)), named))
        preamble = None if strangers(template) else _preamble(cx, export.values)
        if preamble is None:
            raise refusal
        (function, parameters), self.decode = preamble, decoder(template)
        if (user := cx.settings.frozen_for) and any(cx.is_argument(each) for each in parameters):
            raise self.refused(f"it would run in Python at each call, which {user} cannot do")
        self.compute = cx.settings.interpret(function)
        self.inputs = [cx.inputs[x][1] for x in parameters]
        for own, parameter in zip(function.parameters, parameters, strict=True):
            if not own.is_float or not varied(function.body, [own]).isdisjoint(function.outputs):
                cx.held_constant.setdefault(parameter, refusal)
        # In a loop or a branch, one call at entry has to stand for any number of them.
        self.is_inside = len(cx.b.scopes) > 1
        self.must_be_pure = self.is_inside and not _is_pure(callee)
        self.is_first = True
        acts = _is_made_for_its_effect(cx, callee, arguments, keywords)
        if isinstance(callee, Foreign):
            callee = callee.fetch(cx.settings.call)
        if (self.is_inside and acts) or (self.must_be_pure and _may_change_its_owner(callee)):
            raise self.refused("it may have an effect, inside a loop or a branch")
        self.is_given_object = any(map(_may_hold_arrays, leaves(template)))
        self.borrowed = list(cx.loans.copies) if self.is_given_object else []
        if self.is_given_object:
            refusal = self.refused("it may read an outer array or object that is changed")
            cx.callbacks.append(refusal)
            if cx.loans.are_outdated(cx.state):
                raise refusal

    def for_trial(self, thing: Any) -> Any:
        if isinstance(thing, Number) and thing.is_array:
            return Deferred(np.array, (thing,))
        if not isinstance(thing, Stream):
            return thing
        self.draws = True
        make = np.random.default_rng if thing.kind is np.random.Generator else thing.kind
        return Deferred(make, (0,))

    def refused(self, reason: str) -> UnsupportedError:
        refusal = self.refusal
        return UnsupportedError(f"{refusal.problem}: {reason}", refusal.remedy, refusal.location)

    def outcome(self, call: Call) -> Any:
        """The result with the arguments, or the exception."""
        if self not in call.outcomes:
            try:
                call.outcomes[self] = self.attempt(call)
            except UnsupportedError:
                raise
            except Exception as error:
                call.outcomes[self] = error
        return call.outcomes[self]

    def arguments(self, call: Call) -> Any:
        outcome = self.outcome(call)
        return None if isinstance(outcome, Exception) else outcome[1]

    def failure(self, call: Call) -> tuple[type, str] | None:
        error = self.outcome(call)
        return (type(error), str(error)) if isinstance(error, Exception) else None

    def attempt(self, call: Call) -> tuple[Any, Any]:
        outputs = self.compute([on_the_host(fetch(call)) for fetch in self.inputs])
        given = self.decode(call, [np.array(x) if np.ndim(x) else x for x in outputs])
        borrowed = [fetch(call) for fetch in self.borrowed]
        before, references = _summary(given[1:]), _reference_counts(given[1:])
        as_borrowed = _summary(borrowed)
        result = self.without_drawing(given) if self.draws or self.is_first else applied(*given)
        self.is_first = False
        self.keeps_arguments |= _reference_counts(given[1:]) != references
        if _summary(given[1:]) != before:
            raise self.refused("it changes an argument")
        is_checked = self.must_be_pure and not self.draws
        if (self.is_inside and result is None) or (
            is_checked and _summary(result) != _summary(applied(*given))
        ):
            raise self.refused("it has an effect, inside a loop or a branch")
        if _summary(borrowed) != as_borrowed:
            raise self.refused("it changes an argument of an earlier call")
        return result, given[1:]

    def without_drawing(self, given: Any) -> Any:
        numpys, pythons = np.random.get_state(), random.getstate()
        try:
            return applied(*given)
        finally:
            self.draws |= _summary(np.random.get_state()) != _summary(numpys)
            self.draws |= random.getstate() != pythons
            np.random.set_state(numpys)
            random.setstate(pythons)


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
    if "random" in module_of(function) or hasattr(function, "__self__"):
        return False
    return isinstance(function, np.ufunc) or package_of(function) in ("numpy", "scipy", "math")


def _is_made_for_its_effect(
    cx: Context, function: Any, arguments: Sequence[Any], keywords: dict[str, Any]
) -> bool:
    """Such a call must not even be tried where Python might not reach it."""
    if function is open:
        mode = arguments[1] if len(arguments) > 1 else keywords.get("mode", "r")
        return not (isinstance(mode, str) and set(mode) <= set("rbt"))
    return bool(cx.frames) and cx.frame.called_for_effect is function


def _may_hold_arrays(thing: Any) -> bool:
    """Whether it is the user's function, or an object that the compiler cannot see into."""
    if isinstance(thing, FunctionType):
        return is_users(thing)
    is_function = isinstance(thing, Output) or is_static(thing) or hasattr(thing, "__name__")
    return isinstance(thing, MethodType) or not is_function


def _may_change_its_owner(function: Any) -> bool:
    owner = getattr(function, "__self__", None)
    if is_static(owner) or package_of(type(owner)) in ("numpy", "scipy", "pandas", "logging"):
        return False
    return children(owner) is None and function.__name__ not in ("get", "__call__")


def _summary(tree: Any) -> Any:
    def describe(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray | np.number | float | int | complex | str):
            return np.asarray(leaf).tobytes()
        return type(leaf)

    return outline(Call(None).encoded(tree), describe)


def _reference_counts(tree: Any) -> list[int]:
    """Of what can change. A view counts as a reference to its base."""
    mutable = (x for x in nodes(tree) if isinstance(x, np.ndarray) or children(x) is not None)
    return [sys.getrefcount(each) for each in mutable if not isinstance(each, tuple)]


def _overlap(result: Any, arguments: Any) -> bool:
    ours, theirs = (
        [x for x in leaves(tree) if isinstance(x, np.ndarray)] for tree in (result, arguments)
    )
    return any(np.may_share_memory(a, b) for a in ours for b in theirs)


def arrays_in(cx: Context, tree: Any) -> list[Array]:
    return [each for each in _mutable_in(cx, tree) if isinstance(each, Array)]


def _mutable_in(cx: Context, tree: Any) -> list[Array | Object]:
    found: list[Array | Object] = []
    for leaf in leaves(tree):
        if isinstance(leaf, Object):
            found += [leaf, *_mutable_in(cx, cx.contents(leaf))]
        elif isinstance(leaf, Array):
            found.append(leaf)
    return found
