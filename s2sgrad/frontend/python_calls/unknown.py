"""Schedules calls that only Python can run, and reads of objects that only it can see into.

Each runs in turn, unless it is known to be pure and its arguments are known at entry.
"""

import functools
import inspect
import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import package_of
from s2sgrad.core.pandas_values import is_table_class
from s2sgrad.core.records import Deferred
from s2sgrad.core.trees import leaves
from s2sgrad.frontend.boundary.inputs import capture
from s2sgrad.frontend.boundary.outputs import unexported
from s2sgrad.frontend.calling.activity import may_move
from s2sgrad.frontend.calling.gpu_names import is_gpu_class
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.paths.exits import avoid_python
from s2sgrad.frontend.python_calls.at_entry import call_at_entry, preamble
from s2sgrad.frontend.python_calls.callbacks import call_back
from s2sgrad.frontend.python_calls.copies import objects_in
from s2sgrad.frontend.python_calls.exported import ExportedCall
from s2sgrad.frontend.python_calls.in_turn import call_in_turn
from s2sgrad.frontend.python_calls.purity import (
    is_inert,
    is_pure,
    only_asks_the_system,
    only_reads_a_file,
    only_reads_settings,
    sets_options,
)
from s2sgrad.frontend.values.classify import class_of, describe
from s2sgrad.frontend.values.symbolic import Array, Number, Object, Partial, Returned
from s2sgrad.ir.dataflow import has_effects
from s2sgrad.ir.regions import IF
from s2sgrad.signature.call import once
from s2sgrad.signature.getters import Attribute, Fixed
from s2sgrad.signature.placeholders import Foreign

# It stands for files and the environment, which like a stream any call with an effect may change.
_SYSTEM = io.IOBase()


def call_unknown(
    cx: Context,
    function: Any,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    refusal: UnsupportedError,
) -> Any:
    """Makes the call at entry, as a pure callback or in turn, or else raises `refusal`."""
    avoid_python(cx)
    refusal = cx.located(refusal)
    keywords = {name: _as_given(each) for name, each in keywords.items()}
    exported = ExportedCall(cx, function, *map(_as_given, arguments), **keywords)
    settings, effects, site, held = cx.settings, cx.effects, exported.site, exported.held
    if unexported(exported.template) or any(map(is_gpu_class, held)):
        raise refusal
    given, objects = exported.example, objects_in(exported.example)
    moves = bool(settings.order) and may_move(cx, [function, arguments, keywords])
    if moves and cx.is_in_foreign_code:
        # Python is then given the whole of the user's call, whose result may need no derivative.
        raise refusal
    is_unused = bool(cx.frames) and cx.frame.called_for_effect is function
    acts = is_unused or not (
        is_pure(*given, private=effects.private(cx.b)) and all(map(is_inert, held))
    )
    if acts and cx.is_in_foreign_code:
        raise refusal
    asks = acts and not held and only_asks_the_system(*given)
    reads = acts and not held and only_reads_a_file(*given)
    if (settings.frozen_for or settings.profile.guesses_results) and not (held or exported.values):
        reads = reads or only_reads_settings(*given)
    # A read of a file or a cached call is hoisted if it cannot run in turn, or is surely reached.
    # In frozen code, so is any call that is surely reached.
    is_kept = reads or isinstance(function, functools._lru_cache_wrapper)
    has_no_turn = is_kept and (settings.is_repeated or settings.frozen_for)
    is_first = has_no_turn or ((is_kept or settings.frozen_for) and _is_surely_reached(cx))
    is_movable = not acts or (not is_unused and (asks or is_first))
    has_floats = any(each.is_float for each in exported.values)
    # Only in its turn can a call be given a derivative, and then just for an integer or a boolean.
    is_late = site in cx.strategy.in_turn or bool(held) or (moves and not settings.frozen_for)
    used = [*objects, _SYSTEM] if asks or reads else objects
    may_wait = is_movable and not (settings.may_call_back or settings.frozen_for)
    if may_wait and effects.postpones(site, used):
        is_late = True
        _leave_helpers_whole(cx)
    is_late |= cx.handlers.is_strict
    if is_movable and not (is_late or (settings.may_call_back and has_floats)):
        if (start := preamble(cx, exported.values)) is not None:
            # These are noted first, since the path ends here if the call fails at entry.
            effects.note_early(site, used)
            effects.note_packages(site, set(map(package_of, [given[0], *map(type, objects)])))
            result, made = call_at_entry(exported, start, refusal)
            effects.note_iterators(cx.b, used=objects, made=[] if acts else objects_in(made))
            effects.note_early(site, objects_in(made))
            return result
        if cx.specializer.has_tables:
            # With that loop unrolled, the arguments may be constants.
            raise refusal
    if (settings.frozen_for and (has_floats or not acts)) or (settings.may_call_back and is_unused):
        raise refusal
    if settings.may_call_back:
        return call_back(exported, refusal)
    acts = acts and (is_unused or not asks)
    if acts:
        _leave_helpers_whole(cx)
    if acts and sets_options(given[0]):
        effects.note_options(package_of(given[0]))
    is_tried = moves and not (acts or held or site in cx.strategy.in_turn)
    return call_in_turn(
        exported, acts=acts, is_unused=is_unused, is_tried=is_tried, refusal=refusal
    )


def _leave_helpers_whole(cx: Context) -> None:
    """Then Python makes one call in place of many, and none that a later choice would repeat."""
    for leave_whole in cx.paths.open_helpers:
        leave_whole()


def _is_surely_reached(cx: Context) -> bool:
    """Whether no branch, `raise` or call to Python comes before this point."""
    branches = (op for op in cx.b.block.ops if op.primitive is IF)
    return len(cx.b.scopes) == 1 and not (cx.captures.routines or any(map(has_effects, branches)))


def _as_given(obj: Any) -> Any:
    return Deferred(np.array, (obj,)) if isinstance(obj, Number) and obj.is_array else obj


def attribute_of_object(cx: Context, owner: Any, name: str) -> Any:
    kind, site = class_of(owner), cx.site(name)
    member = inspect.getattr_static(kind, name, None)
    is_method = inspect.isfunction(member) or (callable(member) and inspect.isroutine(member))
    if isinstance(owner, Returned) and is_method:
        cx.captures.is_portable = False
        return Partial(_method(name), owner)
    runs_code = isinstance(member, property) and not is_inert(kind)
    is_late = not (is_method or cx.settings.frozen_for) and (
        runs_code or site in cx.strategy.in_turn
    )
    if is_late or isinstance(owner, Returned):
        cx.captures.is_portable = False
        return call_in_turn(ExportedCall(cx, getattr, owner, name), acts=runs_code)
    is_global = not isinstance(owner, Foreign)
    key = id(owner) if is_global else owner, name
    find = (lambda _: owner) if is_global else owner.fetch
    obj = find(cx.settings.call)
    if not is_method:
        used = [obj, *objects_in(cx.on_constants(getattr, obj, name))]
        if not cx.settings.frozen_for and cx.effects.postpones(site, used):
            _leave_helpers_whole(cx)
            cx.captures.is_portable = False
            return call_in_turn(ExportedCall(cx, getattr, owner, name), acts=False)
        cx.effects.note_early(site, used)
    # pandas makes a column anew each time that it is read.
    is_lasting = is_global and not is_table_class(kind)
    fetch = once(key, lambda call: getattr(find(call), name))
    is_stored = member is None and name in getattr(owner, "__dict__", ())
    if is_lasting and (is_stored or is_method or inspect.ismemberdescriptor(member)):
        fetch = Attribute(Fixed(owner), name)  # Unlike `once`, it can be part of a fast path.
    else:
        cx.captures.is_portable = False
    found = capture(cx, key, fetch, name, lasting=is_lasting)
    if cx.is_in_foreign_code:
        # Python may run the object's next method, and would not see the change.
        refusal = UnsupportedError(
            f"changing {describe(owner)} is not supported", "Make a new one."
        )
        held = (each for each in leaves(found) if isinstance(each, Array | Object))
        cx.escaped.forbid_changes(held, refusal, repeats=False)
    return found


@functools.cache
def _method(name: str) -> Any:
    def call(obj: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return getattr(obj, name)(*arguments, **keywords)

    call.__name__, call.__module__ = name, "builtins"
    return call
