"""Exports a call's changes to objects from outside, and what its result aliases among them."""

import contextlib
import functools
from typing import Any

import numpy as np

from s2sgrad.core.conforming import without_labels
from s2sgrad.core.edits import edit_entries, edit_list
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Deferred
from s2sgrad.core.trees import map_leaves
from s2sgrad.core.views import first_that_is, view, window
from s2sgrad.frontend.aliasing.escalation import track_aliases_more_closely
from s2sgrad.frontend.aliasing.state import InvalidatedError
from s2sgrad.frontend.boundary.outputs import Exporter, returnable
from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.frontend.control.handlers import Handlers
from s2sgrad.frontend.python_calls.copies import mutable_in
from s2sgrad.frontend.python_calls.emitting import emit_call
from s2sgrad.frontend.values.symbolic import UNBOUND, Array, Cell, Maybe, Member, Object, number
from s2sgrad.frontend.values.views import View
from s2sgrad.ir.nodes import BOOL, FALSE, Value
from s2sgrad.primitives.indexing import Span
from s2sgrad.primitives.python import PROGRESS
from s2sgrad.signature.call import Call
from s2sgrad.signature.getters import Item
from s2sgrad.signature.placeholders import Argument, Foreign, Parameter, Shared
from s2sgrad.signature.program import Changes, Progress


def changes(cx: Context, values: list[Value], result: Any, exported: Any) -> Changes:
    """Exports the changes, appending to `values`. `exported` is the plain export of `result`."""
    keeper, first, changed = _Keeper(cx, values), len(values), _changed_objects(cx)
    cx.captures.changed_kinds.update(each.kind for each in changed)
    objects = [(each.fetch, keeper.edit(each)) for each in changed if each.fetch]
    is_outside = any(isinstance(each, Object) and each.fetch for each in mutable_in(cx, result))
    if (is_outside and changed) or (not cx.settings.order and _has_identity(cx, result)):
        _ask_for_links(cx, result)
        keeper = _FrozenKeeper(cx, values) if cx.settings.frozen_for else keeper
        return Changes(first, objects, returnable(keeper(result)), is_other=True)
    return Changes(first, objects, exported)


def _changed_objects(cx: Context) -> list[Object]:
    return [x for x, held in cx.state.objects.items() if x.fetch and held is not x.initial()]


def _has_identity(cx: Context, result: Any) -> bool:
    """Whether a part of `result` may alias another part, or anything from outside."""
    seen = set(cx.inputs.cells.values())
    for each in mutable_in(cx, result):
        if isinstance(each, Object) and each.fetch:
            return True
        if isinstance(each, Array):
            if not seen.isdisjoint(cx.state.overlapping(each.cell)):
                return True
            seen.add(each.cell)
    return False


def _ask_for_links(cx: Context, result: Any) -> None:
    """Restarts with links if the result holds a copy of what may be a view of an argument."""
    cells = (each.cell for each in mutable_in(cx, result) if isinstance(each, Array))
    copies = (each for each in cells if not each.source and each.initial is None)
    if any(cx.state.may_overlap_with(each) & {*cx.inputs.cells.values()} for each in copies):
        cx.strategy.needs_links.require()


def report_progress(cx: Context, unless: Value | None) -> None:
    """Emits a path, taken unless `unless` holds, that runs open clean-ups and reports changes."""

    def report() -> list[Value]:
        with contextlib.suppress(Unreachable):
            while cx.handlers.clean_ups and unless is not None:
                count, clean_up = cx.handlers.clean_ups.pop()
                cx.frames = before[1][:count]
                clean_up()
            if not cx.settings.order:
                with cx.changing(keeps_order=False):
                    _hand_over(cx)
        return []

    before = cx.state, cx.frames, cx.handlers
    cx.state = cx.state.copy()
    cx.handlers = Handlers([], list(cx.handlers.clean_ups), cx.handlers.caught)
    cx.b.branch(FALSE if unless is None else unless, list, report)
    cx.state, cx.frames, cx.handlers = before


def _hand_over(cx: Context) -> None:
    """Emits a call that hands Python the changes so far, except any that cannot be exported."""
    keeper, objects, arrays = _Keeper(cx, []), [], {}
    for each in _changed_objects(cx):
        with contextlib.suppress(UnsupportedError):
            objects.append(keeper.edit(each))
    for k, cell in cx.inputs.cells.items():
        try:
            if (now := cx.read(Array(cell))) is not cell.initial:
                arrays[k] = keeper.output(now)
        except InvalidatedError:
            track_aliases_more_closely(cx)
    if not (objects or arrays):
        return
    decode_objects, decode_arrays = keeper.routine(objects), keeper.routine(arrays)

    def routine(call: Call, *values: Any) -> None:
        copies = [np.array(each) if np.ndim(each) else each for each in values]
        later = functools.partial(decode_objects, call, *copies)
        call.outcomes[Progress] = Progress(later, decode_arrays(call, *copies))

    emit_call(cx, routine, PROGRESS, keeper.values, BOOL, pure=True)


class _Keeper(Exporter):
    """An exporter that preserves identity: which objects are one, and which arrays are views."""

    def __init__(self, cx: Context, values: list[Value]) -> None:
        super().__init__(cx, constants=False)
        self.values = values
        self.known: dict[Any, Any] = {
            cell: Foreign(np.ndarray, fetch) for cell, fetch in cx.inputs.array_getters().items()
        }

    def __call__(self, obj: Any) -> Any:
        if isinstance(obj, Maybe):
            return self.optional(obj)
        obj = self.cx.definite(obj, "the result")
        if not isinstance(obj, Array):
            return super().__call__(obj)
        if obj.view == View.whole(obj.cell.rank):
            return self.root(obj.cell)
        picks = map_leaves(lambda x: x if x is None else number(x, weak=True), obj.view.selectors)
        picks = [tuple(each) if isinstance(each, Span) else each for each in picks]
        return Deferred(view, (self.root(obj.cell), self(tuple(picks)), obj.view.axes))

    def root(self, cell: Cell) -> Any:
        state = self.cx.state
        if cell not in self.known:
            array = self.output(self.cx.read(Array(cell)))
            older = [
                (self.output(state.same(x, cell)), self.known[x])
                for x in self.known
                if (x, cell) in state.aliases
            ]
            self.known[cell] = array  # For links that lead back to it.
            linked = [(self.output(flag), self(x)) for flag, x in state.links_of(Array(cell))]
            tree = Deferred(first_that_is, (array, *older, *linked))
            if cell.source is not None:
                (base, offset, strides), only_contiguous = cell.source
                place = self(tuple(number(x, weak=True) for x in (offset, *strides)))
                flags = only_contiguous, not cell.is_read_only
                tree = Deferred(window, (array, self(base), place, *flags))
            self.known[cell] = Shared(tree)
        return self.known[cell]

    def container(self, container: Object) -> Any:
        if container.fetch is not None:
            return Foreign(container.kind, container.fetch)
        if container not in self.known:
            held = self.cx.state.held_by(container)
            related = [container, *(held.pools.values() if isinstance(held, Member) else ())]
            if any(alias.fetch for each in related for alias in self.cx.state.aliases_of(each)):
                self.cx.specializer.track_objects()
                raise UnsupportedError(
                    "storing an object that the data chose, in an argument, is not supported",
                    "Store its position, or a copy.",
                )
            self.known[container] = Shared(returnable(super().container(container)))
        return self.known[container]

    def edit(self, container: Object) -> tuple[Any, ...]:
        """A function of `core.edits` and its arguments, which change an object from outside."""
        cx, initial, fetch = self.cx, container.initial(), container.fetch
        assert fetch is not None
        target, contents = Foreign(container.kind, fetch), cx.contents(container)
        if not isinstance(contents, dict):
            before, after = (
                Exporter.container(self, x) for x in (cx.new(list, initial), container)
            )
            return edit_list, target, before, returnable(after)
        kept = tuple(key for key, each in contents.items() if initial.get(key, UNBOUND) is each)
        contents = contents | {key: Foreign(object, Item(fetch, key)) for key in kept}
        after = returnable(self.entries(dict, contents))
        return edit_entries, target, tuple(initial), kept, after


class _FrozenKeeper(_Keeper):
    """Exports for frozen code: constants too, so that its versions agree on their outputs.

    An array that Python made at entry is returned as a copy.
    """

    def __init__(self, cx: Context, values: list[Value]) -> None:
        super().__init__(cx, values)
        self.constants, getters = True, cx.inputs.array_getters()
        self.known = {
            cell: Parameter(getters[cell], k)
            for k, cell in cx.inputs.cells.items()
            if cell.is_lasting or k < len(cx.settings.call.given)
        }

    def __call__(self, obj: Any) -> Any:
        return super().__call__(self.cx.definite(obj, "the result"))

    def container(self, container: Object) -> Any:
        if container not in self.known:
            tree = Shared(without_labels(returnable(Exporter.container(self, container))))
            fetch, call = container.fetch, self.cx.settings.call
            is_passed = fetch and id(fetch(call)) in map(id, call.containers)
            self.known[container] = (
                Argument(container.kind, fetch, tree) if fetch and is_passed else tree
            )
        return self.known[container]
