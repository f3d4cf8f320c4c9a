"""Exports abstract values as trees of Python objects, with an `Output` for each IR value."""

import operator
from array import ArrayType
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import module_of
from s2sgrad.core.records import Deferred, Held, Packed
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import (
    MAPPINGS,
    assemble,
    children,
    is_plain_class,
    leaves,
    map_leaves,
    nodes,
)
from s2sgrad.core.views import first_that_is
from s2sgrad.frontend.arrays.operands import operand
from s2sgrad.frontend.constants import frozen
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.objects import lists
from s2sgrad.frontend.objects.dynamic_lists import Arrays, Numbers, Optionals, kinds_in
from s2sgrad.frontend.objects.subclasses import ITEMS, is_array
from s2sgrad.frontend.values.classify import class_of, describe, is_list, number_type
from s2sgrad.frontend.values.symbolic import (
    UNBOUND,
    Array,
    ComputedKey,
    DictView,
    Maybe,
    Number,
    Object,
    OneOf,
    Raised,
    Range,
    Returned,
    Text,
    TypeCode,
    bounds_of,
    number,
)
from s2sgrad.ir.nodes import Value
from s2sgrad.library.registry import STANDS_FOR
from s2sgrad.signature.decoding import decoder
from s2sgrad.signature.placeholders import Foreign, Output, Shared, Symbolic

_ABSENT = object()


class Exporter:
    """Collects the IR `values` of what it exports. With `constants`, known numbers count too."""

    def __init__(self, cx: Context, *, constants: bool = False) -> None:
        self.cx, self.constants = cx, constants
        self.is_exact = not (constants or cx.settings.frozen_for)  # Numbers keep their own types.
        self.values: list[Value] = []
        self.objects: list[Object] = []
        self._open: set[Object] = set()

    def __call__(self, obj: Any) -> Any:
        """Exports `obj`. What Python has no value for, such as an inner function, stays in."""
        cx = self.cx
        obj = cx.definite(obj, "the result")
        kind = number_type(obj)
        if isinstance(obj, Number) and self.is_exact and obj.type_code is not None:
            code = self(number(obj.type_code, weak=True))
            return Deferred(_narrowed, (self.output(obj.value, obj.weak), code))
        if isinstance(obj, Array | Number) or (kind is not None and self.constants):
            return self.output(operand(cx, obj), weak=kind is not None and kind[1])
        if isinstance(obj, Text):
            first = len(self.values)
            self.values.extend(obj.values)
            return map_leaves(
                lambda x: Output(first + x.position, x.weak) if isinstance(x, Output) else x,
                obj.template,
            )
        if isinstance(obj, Range | slice):
            return Deferred(range if isinstance(obj, Range) else slice, self(bounds_of(obj)))
        if isinstance(obj, OneOf):
            options = {k: self(x) for k, x in obj.options.items()}
            return Deferred(operator.getitem, (options, self.output(obj.tag, weak=True)))
        if isinstance(obj, Returned):
            return Held(obj.kind, self(obj.handle))
        if isinstance(obj, DictView):
            return Deferred(getattr(dict, obj.part), (self(obj.mapping),))
        if isinstance(obj, Raised):
            return Deferred(obj.kind, self(tuple(obj.arguments)))
        if isinstance(obj, Object):
            if obj in self._open:
                raise UnsupportedError(
                    f"Python cannot be given {describe(obj)} that refers back to itself",
                    "Pass or return its numbers and arrays.",
                )
            self._open.add(obj)
            tree = self.container(obj)
            self._open.remove(obj)
            return tree
        items = children(obj)
        return obj if items is None else assemble(obj, items, map(self, items.values()))

    def output(self, value: Value, weak: bool = False) -> Output:
        self.values.append(value)
        return Output(len(self.values) - 1, weak)

    def routine(self, template: Any) -> Callable[..., Any]:
        """Returns a function that rebuilds `template` from a call and the run-time `values`."""
        decode = decoder(template)
        types = [np.asarray if each.rank else each.dtype.type for each in self.values]
        return lambda call, *outputs: decode(call, list(map(operator.call, types, outputs)))

    def optional(self, obj: Maybe) -> Deferred:
        otherwise = _ABSENT if obj.otherwise is UNBOUND else obj.otherwise
        return Deferred(first_that_is, (otherwise, (self.output(obj.present), self(obj.value))))

    def entries(self, kind: type, contents: dict[Any, Any]) -> Any:
        if not (kind in MAPPINGS or is_plain_class(kind)):
            return Deferred(rebuilt, (kind, self.entries(dict, contents)))
        if ComputedKey in map(type, contents):
            keys = (each.obj if isinstance(each, ComputedKey) else each for each in contents)
            return Deferred(kind, (self(tuple(zip(keys, contents.values(), strict=True))),))
        unsure = [isinstance(x, Maybe) and x.otherwise is UNBOUND for x in contents.values()]
        items = [
            self.optional(x) if is_unsure else self(x)
            for x, is_unsure in zip(contents.values(), unsure, strict=True)
        ]
        if any(unsure):
            return Deferred(_without_absent, (kind, tuple(contents), tuple(items)))
        return assemble(kind, contents, items)

    def container(self, container: Object) -> Any:
        cx, contents = self.cx, self.cx.contents(container)
        self.objects.append(container)
        if isinstance(contents, list):
            return list(map(self, contents))
        if is_array(container) and self.constants and cx.settings.order:
            return self(contents[ITEMS])
        if container.kind in STANDS_FOR and "__reduce__" in vars(container.kind):
            return Deferred(*self(cx.call(container.kind.__reduce__, container)))
        if not is_list(container):
            return self.entries(container.kind, contents)
        kind = next(iter(kinds_in(cx, contents)), None)
        if not isinstance(kind, Numbers):
            cx.specializer.insist([lists.length(cx, container)])
        kind = kind.inner if isinstance(kind, Optionals) else kind
        if not isinstance(kind, Numbers | Arrays):
            return container
        is_weak = isinstance(kind, Numbers) and kind.weak
        return Packed(
            self(cx.call(np.array, container)), type(kind.dtype.type(0).item()) if is_weak else None
        )


def _without_absent(kind: type, keys: tuple[Any, ...], items: tuple[Any, ...]) -> Any:
    kept = {key: item for key, item in zip(keys, items, strict=True) if item is not _ABSENT}
    return assemble(kind, kept, kept.values())


def rebuilt(kind: Any, fields: dict[str, Any]) -> Any:
    """An instance of a class that `core.trees` does not take apart."""
    items = fields.pop(ITEMS, None)
    base: Any = object if items is None else type(items)
    instance = np.asarray(items).view(kind) if issubclass(kind, np.ndarray) else base.__new__(kind)
    for name, each in fields.items():
        object.__setattr__(instance, name, each)
    for key, each in (children(items) or {}).items():
        base.append(instance, each) if base is list else base.__setitem__(instance, key, each)
    return instance


def _narrowed(value: Any, code: TypeCode) -> Any:
    if code == TypeCode.INTEGER and isinstance(value, float | np.floating):
        return int(value)
    return {TypeCode.BOOL: bool, TypeCode.NUMPY_BOOL: np.bool_}.get(code, lambda x: x)(value)


def unexported(tree: Any) -> list[Symbolic]:
    """What is left in an exported tree that Python has no value for."""
    symbolic = [each for each in leaves(tree) if isinstance(each, Symbolic)]
    return [each for each in symbolic if not isinstance(each, Output | Foreign | Shared)]


def returnable(tree: Any) -> Any:
    for obj in nodes(tree):
        if module_of(type(obj)).startswith("s2sgrad.library.scipy"):
            raise UnsupportedError(
                "returning one of SciPy's objects is not supported", "Return its parameters."
            )
    for obj in unexported(tree):
        what = "a list of unknown length with such items" if is_list(obj) else describe(obj)
        raise UnsupportedError(
            f"returning {what} is not supported",
            "Return numbers, arrays, and tuples, lists, dicts or objects of them.",
        )
    return tree


def imported(cx: Context, tree: Any, values: Sequence[Value]) -> Any:
    """The inverse of exporting: rebuilds an abstract value from a tree and its IR values."""
    if isinstance(tree, Output):
        return cx.wrap(values[tree.position], tree.weak)
    if isinstance(tree, Packed):
        if not isinstance(tree.values, Output):
            raise UnsupportedError("this Jacobian of a long list is not supported", "Use an array.")
        array = cx.call(np.moveaxis, imported(cx, tree.values, values), len(tree.axis), 0)
        if array.rank > 1:
            return cx.call(list, array)
        return cx.new(list, lists.of_numbers(cx.read(array), bool(tree.kind)))
    if isinstance(tree, Held):
        return Returned(tree.kind, imported(cx, tree.handle, values))
    if isinstance(tree, Deferred):
        return cx.call(tree.function, *imported(cx, tree.arguments, values))
    items = children(tree)
    if items is None:
        return tree
    return cx.thawed(assemble(tree, items, [imported(cx, x, values) for x in items.values()]))


def text(cx: Context, function: Callable[..., str], *objs: Any) -> str | Text:
    """Returns the string `function(*objs)`, or a `Text` that makes it from run-time values."""
    if is_static(arguments := frozen(cx, objs)):
        return str(cx.on_constants(function, *arguments))
    export = Exporter(cx)
    # The string is made when it is needed, and Python may change such a container until then.
    objs = tuple(
        cx.call(vars(class_of(x))["__copy__"], x) if class_of(x) in (deque, ArrayType) else x
        for x in objs
    )
    return Text(Deferred(function, printable(export(objs))), export.values)


def printable(tree: Any) -> Any:
    unprintable = unexported(tree)
    return map_leaves(lambda x: f"<{describe(x)}>" if any(x is y for y in unprintable) else x, tree)
