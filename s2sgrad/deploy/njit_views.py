"""The views in a result, as `@njit` code. Each keeps the layout that Numba can see it to have."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import intrinsic, overload, register_jitable
from numpy.lib.stride_tricks import as_strided

from s2sgrad.core.records import Deferred
from s2sgrad.core.trees import leaves, outline
from s2sgrad.core.views import first_that_is, view, window
from s2sgrad.deploy.calls import CallWriter
from s2sgrad.deploy.script import tuple_of
from s2sgrad.ir.nodes import Value, known
from s2sgrad.signature.placeholders import Output, Parameter, Shared

Root = Output | Parameter  # An array that views are taken of.


def is_array(tree: Any, outputs: list[Value]) -> bool:
    if isinstance(tree, Shared):
        return is_array(tree.tree, outputs)
    if isinstance(tree, Deferred):
        return tree.function in (first_that_is, view, window)
    return isinstance(tree, Parameter) or (
        isinstance(tree, Output) and bool(outputs[tree.position].rank)
    )


def roots_of(tree: Any, outputs: list[Value]) -> Iterator[Root]:
    for leaf in leaves(tree):
        if isinstance(leaf, Shared):
            yield from roots_of(leaf.tree, outputs)
        elif is_array(leaf, outputs):
            yield leaf


def form_of(tree: Any, outputs: list[Value]) -> Hashable:
    """A key that two views share if they differ only in their roots and run-time numbers."""

    def describe(leaf: Any) -> Any:
        if isinstance(leaf, Shared):
            return form_of(leaf.tree, outputs)
        if is_array(leaf, outputs):
            return "root"
        return (Output, known(outputs[leaf.position])) if isinstance(leaf, Output) else leaf

    return outline(tree, describe)


class ViewWriter:
    def __init__(self, call: CallWriter, roots: dict[Root, str]) -> None:
        self._call, self._roots = call, roots

    def spelled(self, tree: Any) -> str:
        if isinstance(tree, Shared):
            return self.spelled(tree.tree)
        if isinstance(tree, Deferred):
            rules: Any = {first_that_is: self._choice, view: self._view, window: self._window}
            return str(rules[tree.function](*tree.arguments))
        if tree in self._roots:
            return self._roots[tree]
        number = known(self._call.values[tree.position])
        return self._call.outputs[tree.position] if number is None else str(int(number))

    def _choice(self, copy: Any, *candidates: Any) -> str:
        cases = (f"{self.spelled(x)} if {self.spelled(flag)} else " for flag, x in candidates)
        return f"({''.join(cases)}{self.spelled(copy)})"

    def _view(self, root: Any, picks: tuple[Any, ...], axes: tuple[int | None, ...]) -> str:
        keys, text = list(map(self._key, picks)), self.spelled(root)
        if axes and set(axes) == {None}:
            # Numba would give a number for the element.
            keys[-1], axes = f"{keys[-1]}:{keys[-1]} + 1", (len(keys) - 1, *axes[1:])
        while keys[-1:] == [":"]:
            keys.pop()
        text += f"[{', '.join(keys)}]" if keys else ""
        real = [axis for axis in axes if axis is not None]
        if real != sorted(real):
            order = tuple(sorted(real).index(axis) for axis in real)
            text += ".T" if real == sorted(real, reverse=True) else f".transpose({order})"
        for k in (k for k, axis in enumerate(axes) if axis is None):
            text = f"np.expand_dims({text}, {k})"
        return text

    def _key(self, pick: Any) -> str:
        if not isinstance(pick, tuple):
            return ":" if pick is None else self.spelled(pick)
        start, length, step = map(self.spelled, pick)
        bounds = f"{start}:{self._call.name_for(_stop)}({start}, {length}, {step})"
        return bounds if known(self._call.values[pick[2].position]) == 1 else f"{bounds}:{step}"

    def _window(
        self, copy: Any, base: Any, place: Any, only_contiguous: bool | None, writeable: bool
    ) -> str:
        offset, *strides = map(self.spelled, place)
        given = f"({self.spelled(copy)}, {self.spelled(base)}, {offset}, {tuple_of(strides)})"
        if not writeable:
            return f"{self._call.name_for(read_only)}({self._call.name_for(_strided)}{given})"
        function = {None: _strided, False: _reshaped, True: _raveled}[only_contiguous]
        return self._call.name_for(function) + given


@register_jitable
def _stop(start: int, length: int, step: int) -> int:
    stop = start + length * step
    return stop if stop >= 0 or not length else -(2**62)


@intrinsic
def read_only(context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        context.nrt.incref(builder, array, operands[0])
        return operands[0]

    return array.copy(readonly=True)(array), generate


@register_jitable
def _raveled(copy: Any, base: Any, offset: int, strides: Any) -> Any:
    return np.ascontiguousarray(base).reshape(copy.shape)


def _reshaped(copy: Any, base: Any, offset: int, strides: Any) -> Any:
    """The reshape of `base` that `copy` stands for, as a view wherever NumPy would give one."""


@overload(_reshaped)
def _reshaped_for(copy, base, offset, strides):  # type: ignore[no-untyped-def]
    chosen = _raveled if base.layout == "C" else _strided
    return lambda copy, base, offset, strides: chosen(copy, base, offset, strides)


@register_jitable
def _strided(copy: Any, base: Any, offset: int, strides: Any) -> Any:
    """The view that `copy` stands for, unless no strides lead to its elements in `base`."""
    if not copy.size:
        return copy
    first, steps = _distance(base, offset), copy.strides
    for axis in range(copy.ndim):
        reach = strides[axis] if copy.shape[axis] > 1 else 0
        steps = tuple_setitem(steps, axis, _distance(base, offset + reach) - first)
    for index in np.ndindex(copy.shape):
        position, distance = offset, first
        for axis in range(copy.ndim):
            position += index[axis] * strides[axis]
            distance += index[axis] * steps[axis]
        if _distance(base, position) != distance:
            return copy
    return as_strided(as_strided(base, (2,), (first,))[1:], copy.shape, steps)


@register_jitable
def _distance(array: Any, position: int) -> int:
    """The bytes from the array's first element to the one at that position in row-major order."""
    distance = 0
    for axis in range(array.ndim - 1, -1, -1):
        position, index = divmod(position, array.shape[axis])
        distance += index * array.strides[axis]
    return distance
