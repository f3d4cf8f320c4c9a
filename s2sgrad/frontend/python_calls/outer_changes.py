"""Shows Python, while it makes a call, the constants that the code has put in globals and objects.

    with config(units="feet"):      ->    the setting is made just for this call, and then undone
        table = unknown()

The changes themselves are made at the end of a plain call, and never by a derivative.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from s2sgrad.core.edits import Variable, put_entry
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import children, is_mapping
from s2sgrad.frontend.constants import frozen
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.symbolic import UNBOUND, Object
from s2sgrad.signature.call import Call, Getter
from s2sgrad.signature.decoding import decoder
from s2sgrad.signature.placeholders import Foreign

Showing = Callable[[Call], AbstractContextManager[None]]


class _Entry(NamedTuple):
    container: Getter
    key: Any
    make: Callable[[Call, Any], Any]


def showing(cx: Context, refusal: UnsupportedError) -> Showing:
    """Gives the context for a call to Python. It refuses any change that it cannot show."""
    state, entries = cx.state, []
    if any(each.is_written and each.is_lasting for each in cx.inputs.cells.values()):
        raise refusal
    for _, container in list(cx.inputs.objects.values()):
        if container not in state.objects or state.objects[container] is container.initial():
            continue
        old, new = container.initial(), state.objects[container]
        if not (isinstance(new, dict) and container.fetch and old.keys() <= new.keys()):
            raise refusal
        for key, obj in new.items():
            if obj is not old.get(key, UNBOUND):
                make = decoder(_template(cx, obj, refusal))
                entries.append(_Entry(container.fetch, _template(cx, key, refusal), make))
    return partial(_shown, entries, refusal) if entries else lambda _: nullcontext()


def _template(cx: Context, obj: Any, refusal: UnsupportedError) -> Any:
    if isinstance(obj, Object) and obj.fetch is not None:
        return Foreign(obj.kind, obj.fetch)
    if not (type(obj) is Foreign or is_static(obj := frozen(cx, obj))):
        raise refusal
    return obj


@contextmanager
def _shown(entries: list[_Entry], refusal: UnsupportedError, call: Call) -> Iterator[None]:
    changes = [(x.container(call), x.key, x.make(call, ())) for x in entries]
    before = [_held(container, key) for container, key, _ in changes]
    for change in changes:
        put_entry(*change)
    try:
        yield
        if any(_held(container, key)[0] is not obj for container, key, obj in changes):
            raise refusal
    finally:
        for (container, key, _), old in zip(changes, before, strict=True):
            put_entry(container, key, *old)


def _held(container: Any, key: Any) -> tuple[Any, ...]:
    """The entry in a tuple, which is empty if there is none."""
    if isinstance(container, Variable):
        return (container.value,) if container.exists() else ()
    entries = container if is_mapping(container) else children(container) or {}
    return (entries[key],) if key in entries else ()
