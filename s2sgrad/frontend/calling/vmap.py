"""Translates `vmap` to a loop over the rows of the arguments, with independent passes.

Each pass starts from the same state. What it writes to its own rows reaches the arguments.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from s2sgrad.core.conforming import without_labels
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Complex, Packed, Record, Table
from s2sgrad.core.roles import passed_over
from s2sgrad.core.trees import assemble, children, nodes
from s2sgrad.frontend.aliasing.state import State
from s2sgrad.frontend.arrays.operands import require_of_shapes
from s2sgrad.frontend.boundary.outputs import Exporter, imported, returnable
from s2sgrad.frontend.context import Context, Unreachable, as_template
from s2sgrad.frontend.values.classify import class_of, is_list, number_type
from s2sgrad.frontend.values.symbolic import Array, Conflict, Object
from s2sgrad.ir.builder import Scope
from s2sgrad.ir.nodes import ZERO, LoopMode, Type, Value
from s2sgrad.ir.regions import FOR
from s2sgrad.primitives.creation import empty
from s2sgrad.primitives.indexing import index, update
from s2sgrad.primitives.logic import all_of, equal, maximum
from s2sgrad.signature.placeholders import Output, next_age

# An argument with its name, and its axis: an integer, None, or a container of these like its own.
Mapped = tuple[Any, str, Any]


def map_over(cx: Context, call: Callable[[list[Any]], Any], arguments: list[Mapped]) -> Any:
    b, before, rows = cx.b, cx.state, _Rows(cx)
    trees = [rows.split(*each) for each in arguments]
    if not rows.axes:
        cx.fail(ValueError, "vmap needs at least one argument that is mapped over")
    count, scope, export = rows.count(), b.scope(repeats=True), Exporter(cx, constants=True)
    cx.captures.wants_threads, cx.state = True, before.copy()
    with b.inside(scope):
        counter = b.counter(ZERO, count, "example")
        try:
            result = call([rows.at(counter, tree) for tree in trees])
            result = without_labels(returnable(export(result)))
        except Unreachable:
            result = None
        finals = rows.written() if result is not None else {}
    after, cx.state = cx.state, before
    if any(
        isinstance(each, Record) and not isinstance(each, Complex | Packed)
        for each in nodes(result)
    ):
        raise UnsupportedError(
            "a mapped function may return only numbers and arrays, and containers of them",
            "Apply a pullback, or format a string, inside the function.",
        )
    stacks = [_stack(cx, scope, count, value) for value in [*export.values, *finals.values()]]
    loop = b.region(FOR, [ZERO, count, *stacks], [scope], mode=LoopMode(mapped=True))
    _invalidate_shared(cx, after, rows)
    for k, stack in zip(finals, loop.results[len(export.values) :], strict=True):
        whole = cx.call(np.moveaxis, cx.wrap(stack), 0, rows.axes[k])
        cx.write(rows.sources[k], cx.read(whole))
    return imported(cx, _stacked(result), loop.results)


def _invalidate_shared(cx: Context, after: State, rows: "_Rows") -> None:
    """Invalidates what the rows share and change, since each row would leave another state."""
    state = cx.state
    for cell, contents in after.memory.items():
        if state.stored(cell) is not None and contents is not state.stored(cell):
            if cell.initial is not None and not cx.settings.order:
                raise UnsupportedError(
                    f"a mapped function writes to {cell.name}, which all rows share",
                    "Have it write to a .copy(), or map over that array too.",
                )
            state.memory[cell] = None if cell.initial is None else state.stored(cell)
    changed = [
        x for x in after.objects if x.age < rows.age and after.objects[x] is not state.held_by(x)
    ]
    changed += [old for new, first, old in rows.objects if after.objects[new] is not first]
    for each in changed if not cx.settings.order else ():
        state.objects[each] = Conflict(
            "changed by a mapped function", remedy="Have it return the new values instead."
        )


def _stacked(tree: Any) -> Any:
    """Replaces each list of unknown length by its array, so that it stacks as an array does."""
    if isinstance(tree, Output | Packed):
        return Output(tree.position) if isinstance(tree, Output) else _stacked(tree.values)
    items = children(tree)
    return tree if items is None else assemble(tree, items, map(_stacked, items.values()))


class _Shared:
    def __init__(self, obj: Any) -> None:
        self.obj = obj


class _Rows:
    def __init__(self, cx: Context) -> None:
        self.cx, self.export = cx, Exporter(cx, constants=True)
        self.axes: list[int] = []  # For each exported array.
        self.names: list[str] = []
        self.age = next_age()
        self.sources: dict[int, Array] = {}  # The caller's arrays, by their places in `export`.
        self.rows: dict[int, tuple[Array, Value]] = {}  # Each with what it holds at first.
        self.originals: dict[int, Object] = {}  # By the id of the tree that stands for each.
        # Each object that is made for a row, with its first contents and the caller's object.
        self.objects: list[tuple[Object, Any, Object]] = []

    def written(self) -> dict[int, Value]:
        finals = {k: self.cx.read(row) for k, (row, _) in self.rows.items() if row.cell.is_written}
        return {k: final for k, final in finals.items() if final is not self.rows[k][1]}

    def split(self, obj: Any, name: str, axes: Any) -> Any:
        """A tree with an `Output` for each array that is mapped."""
        cx = self.cx
        if axes is None:
            return _Shared(obj)
        if not isinstance(axes, int):
            opened, wanted = cx.opened(obj), children(axes) or {}
            items = children(opened)
            if items is None or items.keys() != wanted.keys():
                cx.fail(ValueError, f"in_axes has {axes!r} for {name}, which has another structure")
            return assemble(
                opened, items, [self.split(x, name, wanted[k]) for k, x in items.items()]
            )
        tree = self.exported(obj, is_field=False)
        for value in self.export.values[len(self.axes) :]:
            if not -value.rank <= axes < value.rank:
                kind = f"a {value.rank}-D array" if value.rank else "a number"
                cx.fail(
                    ValueError,
                    f"vmap cannot map over axis {axes} of {name}, which holds {kind}: "
                    "pass an array, or put None in in_axes",
                )
            self.axes.append(axes % value.rank)
            self.names.append(name)
        return tree

    def exported(self, obj: Any, *, is_field: bool) -> Any:
        """Exports a mapped argument. Integers in a container, such as strides, are shared."""
        obj = obj.all_values if isinstance(obj, Table) else obj
        if is_field and (kind := number_type(obj)) and kind[0].kind != "f":
            return _Shared(obj)
        is_object = isinstance(obj, Object) and not is_list(obj)
        items = self.cx.contents(obj) if is_object else children(obj)
        if isinstance(layers := self.cx.opened(obj), list) and not any(map(number_type, layers)):
            return [self.exported(each, is_field=True) for each in layers]
        if items is None or isinstance(obj, Record):
            parts = [obj.real, obj.imag] if isinstance(obj, Complex) else [obj]
            first = len(self.export.values)
            self.sources |= {k: x for k, x in enumerate(parts, first) if isinstance(x, Array)}
            return _stacked(self.export(obj))
        settings = passed_over(class_of(obj), statistics=True)
        parts = [
            _Shared(x) if k in settings and number_type(x) else self.exported(x, is_field=True)
            for k, x in items.items()
        ]
        tree = assemble(obj.kind if is_object else obj, items, parts)
        if is_object:
            self.originals[id(tree)] = obj
        return tree

    def count(self) -> Value:
        first, *others = (
            v.shape[axis] for v, axis in zip(self.export.values, self.axes, strict=True)
        )
        for size, name in zip(others, self.names[1:], strict=True):
            one, other = as_template(self.names[0]), as_template(name)
            message = f"vmap maps over {{}} rows of {one}, but {{}} of {other}"
            self.cx.require(equal(first, size), ValueError, message, first, size)
        return first

    def at(self, counter: Value, tree: Any) -> Any:
        if isinstance(tree, _Shared):
            return tree.obj
        if isinstance(tree, Output):
            whole, axis = self.export.values[tree.position], self.axes[tree.position]
            row = index.apply(
                self.cx.b, [counter if k == axis else None for k in range(whole.rank)], whole
            )
            obj = self.cx.wrap(row)
            if row.rank and tree.position in self.sources:
                self.rows[tree.position] = obj, row
            return obj
        items = children(tree)
        if items is None:
            return tree
        obj = self.cx.thawed(assemble(tree, items, [self.at(counter, x) for x in items.values()]))
        if id(tree) in self.originals:
            self.objects.append((obj, self.cx.contents(obj), self.originals[id(tree)]))
        return obj


def _stack(cx: Context, scope: Scope, count: Value, value: Value) -> Value:
    """Has the loop write `value` to a row of a new carried array, and returns its initial value."""
    b, counter = cx.b, scope.block.parameters[0]
    is_known = [size.block is not scope.block for size in value.shape]
    sizes = [
        maximum(n, 0) if known else ZERO for n, known in zip(value.shape, is_known, strict=True)
    ]
    first = b.emit(empty, count, *sizes, dtype=value.dtype)
    with b.inside(scope):
        steady = [count, *(n if known else None for n, known in zip(sizes, is_known, strict=True))]
        stack = b.parameter(Type(value.dtype, (None,) * first.rank), value.name, steady)
        if not all(is_known):
            # Only the first pass can tell the shape.
            (stack,) = b.branch(
                equal(counter, 0),
                lambda: [b.emit(empty, count, *value.shape, dtype=value.dtype)],
                lambda: [stack],
            )
            agrees = all_of(map(equal, value.shape, stack.shape[1:]))
            message = "vmap got results of shapes {} and {}"
            require_of_shapes(cx, agrees, ValueError, message, stack.shape[1:], value.shape)
        scope.block.yields.append(update.apply(b, [counter, *[None] * value.rank], stack, value))
    return first
