"""Inlines calls to functions whose source is read. A recursive function becomes a region."""

import operator
from types import FunctionType
from typing import Any

import gast

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import is_library, module_of
from s2sgrad.frontend import names
from s2sgrad.frontend.aliasing.state import InvalidatedError
from s2sgrad.frontend.boundary.inputs import capture
from s2sgrad.frontend.calling.binding import bind
from s2sgrad.frontend.calling.outlining import call_helper
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.control import jumps, recursion
from s2sgrad.frontend.control.branches import branch
from s2sgrad.frontend.control.iteration import iterator
from s2sgrad.frontend.frames import Frame
from s2sgrad.frontend.paths.exits import is_taken_by_example, optional_arm
from s2sgrad.frontend.paths.places import LeaveOut
from s2sgrad.frontend.reading.source import definition_of
from s2sgrad.frontend.values.classify import number_type
from s2sgrad.frontend.values.symbolic import Closure, Generator, Number
from s2sgrad.signature.call import Getter
from s2sgrad.signature.getters import Applied, Attribute, Fixed, Item

DEEPEST_INLINING = 40
MOST_UNFOLDED_CALLS = 500


def inline_closure(
    cx: Context, closure: Closure, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    outer = closure.frame
    frame = Frame(closure.definition, outer.function, outer, outer.is_library)
    return _enter(cx, frame, bind(cx, closure.definition, closure.defaults, arguments, keywords))


def inline(
    cx: Context, function: FunctionType, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    definition = definition_of(function)
    frame = Frame(definition, function, is_library=is_library(function))
    code = function.__code__
    positional = code.co_varnames[: code.co_argcount]

    def defaults() -> dict[str, Any]:
        given = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
        return dict(given) | (function.__kwdefaults__ or {})

    def default(name: str) -> Getter:
        if name in positional:
            return Item(own, positional.index(name) - len(positional))
        return Item(Attribute(Fixed(function), "__kwdefaults__"), name)

    if module_of(function).startswith("s2sgrad.library") and not definition.node.args.kwarg:
        for name in keywords.keys() - code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
            raise UnsupportedError(f"the argument `{name}` is not supported here", "Leave it out.")
    known, guards, first = defaults(), cx.captures.guards, function.__defaults__
    if not frame.is_library:
        guards[id(function), "code"] = Attribute(Fixed(function), "__code__"), code
        own = Attribute(Fixed(function), "__defaults__")
        guards[id(function), "defaults"] = Applied(operator.is_, own, first), True
        given = {*keywords, *positional[: len(arguments)]}
        for name in [each for each in known if each not in given]:
            key, fetch = (id(function), "default", name), default(name)
            if not number_type(known[name]):
                known[name] = capture(cx, key, fetch, name)
            elif name not in positional:
                guards[key] = fetch, known[name]
    return _enter(cx, frame, bind(cx, definition, known, arguments, keywords))


def _enter(cx: Context, frame: Frame, arguments: dict[str, Any]) -> Any:
    definition = frame.definition
    if isinstance(definition.node, gast.AsyncFunctionDef):
        raise UnsupportedError(
            f"{definition.name} is a coroutine, which is not supported",
            "Make it a plain function.",
            definition.location(definition.node),
        )
    frame.site, frame.place, frame.called_at = cx.site(definition), cx.places.next(), cx.location
    if definition.is_generator:
        return iterator(cx, Generator(frame, arguments))
    for each in arguments.values() if definition in cx.strategy.inlined else ():
        if isinstance(each, Number) and not each.value.is_float:
            cx.specializer.insist([each.value])
    if frame.is_library or definition in cx.strategy.inlined:
        return run(cx, frame, arguments)
    kinds = recursion.signature(cx, arguments)
    frame.signature = frame.function, frame.enclosing, definition, kinds
    levels = [each for each in reversed(cx.frames) if each.signature == frame.signature]
    for active in levels:
        if active.recursion is not None:
            _stay_with_recursions(cx)
            return active.recursion.call_again(cx, arguments)
    if levels and definition not in cx.strategy.recursive:
        # Many go only one level deep, as in `1 - f(-x)`, and are far quicker with no region.
        if (arm := optional_arm(cx)) and len(levels) == 1:
            return run(cx, frame, arguments)
        if arm and not is_taken_by_example(cx):
            raise LeaveOut(arm)
        cx.strategy.recursive.require([definition])
    translate = _recursively if definition in cx.strategy.recursive else run
    return call_helper(cx, frame, arguments, translate)


def _stay_with_recursions(cx: Context) -> None:
    """A recursion counts its depth and watches its stack, so all its levels are one function."""
    if cx.outlines.open and any(x.recursion for x in cx.frames[: cx.outlines.open[-1].depth]):
        cx.outlines.forbid()


def _recursively(cx: Context, frame: Frame, arguments: dict[str, Any]) -> Any:
    _stay_with_recursions(cx)
    try:
        return recursion.Recursion(frame).begin(cx, arguments, run)
    except InvalidatedError:
        raise
    except UnsupportedError as refusal:
        # Where constants decide how deep it goes, it needs no region.
        refusal.location = refusal.location or cx.location
        if not cx.outlines.open:
            cx.strategy.inlined.require([frame.definition], refusal)
        raise


def run(cx: Context, frame: Frame, arguments: dict[str, Any]) -> Any:
    depth = sum(each.is_library == frame.is_library for each in cx.frames)
    if (refusal := cx.strategy.inlined.get(frame.definition)) is not None:
        cx.counts.unfolded_calls += 1
        if depth > DEEPEST_INLINING or cx.counts.unfolded_calls > MOST_UNFOLDED_CALLS:
            raise refusal
    if depth > DEEPEST_INLINING:
        raise UnsupportedError(
            f"calls nest more than {DEEPEST_INLINING} deep here",
            "A recursive function has to pass on arguments of the same types and structure.",
        )
    cx.frames.append(frame)
    try:
        jumps.clear(cx)
        with cx.at(frame.definition.node):
            for name, obj in arguments.items():
                names.store(cx, name, obj)
        cx.execute(frame.definition.body)
        branch(cx, jumps.flag(cx, jumps.RETURNED), lambda: None, lambda: jumps.give_back(cx, None))
        result = cx.get(jumps.RESULT)
    finally:
        cx.frames.pop()
    kept = frame.definition.shared if frame.has_closures else ()
    variables = cx.state.variables
    for key in [key for key in variables if isinstance(key, tuple) and key[0] is frame]:
        if key[1] not in kept:
            del variables[key]
    return result
