"""Applies a call's changes to the caller's containers.

Only what differs is written, because another thread may be changing the other items.
"""

from numbers import Number
from types import CellType, ModuleType
from typing import Any

from s2sgrad.core.trees import NAMESPACES, is_mapping


class Variable:
    """A global, a variable of a closure or an attribute of a class, as an instance to edit."""

    def __init__(self, owner: Any, name: str) -> None:
        self._owner = vars(owner) if isinstance(owner, ModuleType) else owner
        self._name = "cell_contents" if isinstance(owner, CellType) else name

    def exists(self) -> bool:
        if isinstance(self._owner, CellType):
            return self._owner != CellType()
        return self._name in (self._owner if isinstance(self._owner, dict) else vars(self._owner))

    @property
    def value(self) -> Any:
        is_global = isinstance(self._owner, dict)
        return self._owner[self._name] if is_global else getattr(self._owner, self._name)

    @value.setter
    def value(self, obj: Any) -> None:
        (dict.__setitem__ if isinstance(self._owner, dict) else setattr)(
            self._owner, self._name, obj
        )

    @value.deleter
    def value(self) -> None:
        (dict.__delitem__ if isinstance(self._owner, dict) else delattr)(self._owner, self._name)


def edit_list(container: Any, before: list[Any], after: list[Any]) -> None:
    for k, (old, new) in enumerate(zip(before, after, strict=False)):
        if not _is_same(old, new):
            container[k] = new
    del container[min(len(before), len(after)) : len(before)]
    for item in after[len(before) :]:
        container.append(item)


def edit_entries(
    container: Any, before: tuple[Any, ...], kept: tuple[Any, ...], after: dict[Any, Any]
) -> None:
    """Edits a dict or an instance that had the keys `before`. The values at `kept` stay."""
    items, unchanged, is_dict = after, set(kept), is_mapping(container)
    staying = [key for key in before if key in items]
    if is_dict and staying != list(items)[: len(staying)]:
        # A key was removed and put back, which changes the order.
        staying, unchanged = [], set()
    for key in set(before).difference(staying):
        put_entry(container, key)
    for key, item in items.items():
        if key not in unchanged:
            put_entry(container, key, item)


def put_entry(container: Any, key: Any, *item: Any) -> None:
    """Sets an item or an attribute past the user's own hooks. With no `item`, it deletes that."""
    kind: Any = type(container)
    if is_mapping(container):
        (kind.__setitem__ if item else kind.__delitem__)(container, key, *item)
    else:
        base: Any = kind if kind in NAMESPACES else object
        (base.__setattr__ if item else base.__delattr__)(container, key, *item)


def _is_same(old: Any, new: Any) -> bool:
    if old is new or type(old) is not type(new):
        return old is new
    if isinstance(old, tuple):
        return len(old) == len(new) and all(map(_is_same, old, new))
    # `repr` tells the two zeros apart, and takes NaN for NaN.
    return isinstance(old, Number | str) and (old == new != 0 or repr(old) == repr(new))
