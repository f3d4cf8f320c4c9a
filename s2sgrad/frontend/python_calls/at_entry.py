"""Hoists pure calls that only Python can run to the function's entry, and captures the results."""

import functools
from contextlib import nullcontext
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from s2sgrad.core.device_arrays import on_the_host
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import is_users
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import leaves
from s2sgrad.frontend.boundary.inputs import capture
from s2sgrad.frontend.context import Context, as_template
from s2sgrad.frontend.python_calls.copies import arrays_in, mutable_in, reference_counts
from s2sgrad.frontend.python_calls.exported import ExportedCall
from s2sgrad.frontend.python_calls.outer_changes import Showing, showing
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import Dependencies, varied
from s2sgrad.ir.nodes import FALSE, Block, Const, Function, Value
from s2sgrad.ir.regions import RECURSE, defined_in
from s2sgrad.ir.rewriter import Pruner
from s2sgrad.library.functions import applied
from s2sgrad.primitives.checks import Failure
from s2sgrad.primitives.python import call_python
from s2sgrad.signature.call import Call, fingerprint
from s2sgrad.signature.decoding import decoder
from s2sgrad.signature.placeholders import Foreign, Output

# A function that computes the arguments of a call from some parameters, and those parameters.
Preamble = tuple[Function, list[Value]]


def call_at_entry(
    exported: ExportedCall, start: Preamble, refusal: UnsupportedError
) -> tuple[Any, Any]:
    """Returns the result twice: as an abstract value, and as the object that Python gave."""
    cx, template, given = exported.cx, exported.template, [exported.arguments, exported.keywords]
    entry = _EntryCall(cx, template, start, refusal)
    cx.captures.guards[entry] = entry.failure, entry.failure(cx.settings.call)
    first = entry.outcome(cx.settings.call)
    if isinstance(first, Exception):
        cx.check(FALSE, Failure(type(first), as_template(str(first)), cx.location, lambda: first))
    name = getattr(template[0], "__name__", "result")
    # A restart has to find this key again, if the result is to be compiled in.
    cx.effects.entry_calls[cx.site()] += 1
    key = cx.site(), cx.effects.entry_calls[cx.site()]
    result = capture(cx, key, lambda call: entry.outcome(call)[0], name, lasting=False)
    gives_object = any(isinstance(each, Foreign) for each in leaves(result))
    if entry.keeps_arguments and (gives_object or entry.is_given_object):
        cx.escaped.add(cx.state, mutable_in(cx, given))
        cx.escaped.copies.append(entry.arguments)
    elif gives_object:
        # On other data, the call may keep a reference where this time it made a copy.
        cx.escaped.add(cx.state, arrays_in(cx, given))
    for array in arrays_in(cx, result) if _overlap(*first) else ():
        for source in arrays_in(cx, given):
            cx.state.add_copy(array, source)
    return result, first[0]


class _EntryCall:
    """One call site: how to compute its arguments before the compiled code runs, and call it."""

    def __init__(
        self, cx: Context, template: Any, start: Preamble, refusal: UnsupportedError
    ) -> None:
        self.refusal, self.keeps_arguments = refusal, False
        (function, parameters), self.decode = start, decoder(template)
        if (user := cx.settings.frozen_for) and any(
            cx.inputs.is_argument(each) for each in parameters
        ):
            raise self.refused(f"it would run in Python at each call, which {user} cannot do")
        self.compute = cx.settings.interpret(function)
        self.inputs = [cx.inputs.sources[x][1] for x in parameters]
        for own, parameter in zip(function.parameters, parameters, strict=True):
            if not own.is_float or not varied(function.body, [own]).isdisjoint(function.outputs):
                cx.inputs.held_constant.setdefault(parameter, refusal)
        self.is_given_object = any(map(_may_hold_arrays, leaves(template)))
        self.escaped = list(cx.escaped.copies) if self.is_given_object else []
        self.shown: Showing = lambda _: nullcontext()
        if self.is_given_object:
            refusal = self.refused("it may read an outer array or object that is changed")
            cx.effects.readers.append(refusal)
            if cx.escaped.are_outdated(cx.state):
                raise refusal
            self.shown = showing(cx, refusal)

    def refused(self, reason: str) -> UnsupportedError:
        refusal = self.refusal
        return UnsupportedError(f"{refusal.problem}: {reason}", refusal.remedy, refusal.location)

    def outcome(self, call: Call) -> Any:
        """The result with the arguments, or the exception."""
        if self not in call.outcomes:
            try:
                call.outcomes[self] = self.run(call)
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

    def run(self, call: Call) -> tuple[Any, Any]:
        outputs = self.compute([on_the_host(fetch(call)) for fetch in self.inputs])
        given = self.decode(call, [np.array(x) if np.ndim(x) else x for x in outputs])
        escaped = [fetch(call) for fetch in self.escaped]
        before, references = fingerprint([given[1:], escaped]), reference_counts(given[1:])
        with self.shown(call):
            result = applied(*given)
        self.keeps_arguments |= reference_counts(given[1:]) != references
        if fingerprint([given[1:], escaped]) != before:
            raise self.refused("it changes an argument, or one of an earlier call")
        return result, given[1:]


def preamble(cx: Context, values: list[Value]) -> Preamble | None:
    """Slices out the code that computes `values`. None unless they depend on parameters alone."""
    ops = [op for scope in cx.b.scopes for op in scope.block.ops]
    part, local = Dependencies(Block(ops=ops)).slice(values), defined_in(Block(ops=ops))
    outer = sorted((x for x in part.values - local if not isinstance(x, Const)), key=hash)
    has_calls = any(op.primitive in (call_python, RECURSE) for op in part.ops)
    if has_calls or not all(each in cx.inputs.sources for each in outer):
        return None
    copier = Pruner(part.values, part.ops, Builder())
    for each in outer:
        copier.bind(each, copier.b.parameter(each.type, each.name))
    copier.visit_all(ops)
    return copier.b.finish("arguments", copier.all(values)), outer


def _may_hold_arrays(obj: Any) -> bool:
    """Whether it is the user's function, or an object that the compiler cannot see into."""
    if isinstance(obj, FunctionType | type | functools._lru_cache_wrapper):
        return is_users(obj)
    is_function = isinstance(obj, Output) or is_static(obj) or hasattr(obj, "__name__")
    return isinstance(obj, MethodType) or not is_function


def _overlap(result: Any, arguments: Any) -> bool:
    ours, theirs = (
        [x for x in leaves(tree) if isinstance(x, np.ndarray)] for tree in (result, arguments)
    )
    return any(np.may_share_memory(a, b) for a in ours for b in theirs)
