"""Values to try a Python function on when compiling, so as to learn the type of its result."""

from collections.abc import Sequence
from typing import Any

from s2sgrad.core.device_arrays import on_the_host
from s2sgrad.frontend.context import Context
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import closure
from s2sgrad.ir.nodes import FLOAT, Const, Value, const
from s2sgrad.ir.regions import is_region
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import element_count, full, iota, size
from s2sgrad.primitives.layout import reshape
from s2sgrad.primitives.linalg.matrices import grid
from s2sgrad.primitives.logic import equal, select

_INVENTED_SIZE = 5


def trial_values(cx: Context, values: Sequence[Value]) -> tuple[list[Any], bool]:
    """Those of the present call where no loop or branch is in the way, and whether all are."""
    b, inputs, are_real = Builder(), [], True

    def is_computed(value: Value) -> bool:
        return not (value.op is None or is_region(value.op) or value.op.primitive.has_effect)

    def is_open_size(value: Value) -> bool:
        """The size of an array that will be invented."""
        array = value.op.operands[0] if value.op and value.op.primitive is size else None
        return array is not None and not (is_computed(array) or array in cx.inputs)

    def ingredients(value: Value) -> Sequence[Value]:
        if value in cx.stands_for:
            return [cx.stands_for[value]]
        if value in cx.inputs or is_open_size(value):
            return ()
        return value.op.operands if value.op and is_computed(value) else value.shape

    new: dict[Value, Value] = {}
    for old in sorted(closure(values, ingredients), key=lambda x: (not is_open_size(x), x.serial)):
        parts = [x if isinstance(x, Const) else new[x] for x in ingredients(old)]
        if isinstance(old, Const) or old in cx.stands_for:
            new[old] = parts[0] if parts else old
        elif old in cx.inputs:
            new[old] = b.parameter(old.type)
            inputs.append(on_the_host(cx.inputs[old][1](cx.settings.call)))
        elif is_open_size(old):
            new[old] = const(_INVENTED_SIZE)
        elif old.op and is_computed(old):
            new[old] = b.emit(old.op.primitive, *parts, **old.op.attributes)
        else:
            new[old], are_real = _invented(b, old, parts), False
    return cx.settings.interpret(b.finish("trial", [new[x] for x in values]))(inputs), are_real


def _invented(b: Builder, like: Value, shape: list[Value]) -> Value:
    """Floats rise between 0 and 1, and a square matrix is positive definite."""
    if not like.is_float:
        return b.emit(full, const(0, like.dtype), *shape)
    if not shape:
        return const(0.5, like.dtype)
    count = element_count(Value(FLOAT, shape))
    step = 1 / convert(count + 1, dtype=like.dtype)
    if len(shape) == 2:
        return b.emit(select, equal(*grid(b, *shape)), const(0.75, like.dtype), step)
    return reshape(convert(b.emit(iota, count) + 1, dtype=like.dtype) * step, *shape)
