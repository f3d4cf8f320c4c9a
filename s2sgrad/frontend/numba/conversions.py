"""Converts values as Numba does where a signature, a variable, a field or a dict has a type."""

from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.numba_classes import declared_locals, instance_type_of, is_typed_dict
from s2sgrad.core.records import Complex
from s2sgrad.core.trees import assemble
from s2sgrad.frontend.arrays.operands import operand
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.frames import Frame
from s2sgrad.frontend.values.classify import number_type
from s2sgrad.frontend.values.symbolic import UNBOUND, Maybe, Object, number
from s2sgrad.ir.nodes import BOOL, FLOAT, INT
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.signature.specs import is_supported

# By name, since each CUDA package has its own copy of these classes.
REAL_TYPES = ("Boolean", "Integer", "Float")
_TUPLE_TYPES = ("Tuple", "UniTuple", "NamedTuple", "NamedUniTuple")


def converted(cx: Context, obj: Any, numba_type: Any) -> Any:
    """Converts the numbers in `obj`. Numba itself rejects an array of any other type."""
    name = type(numba_type).__name__
    if isinstance(obj, Maybe) and numba_type is not None:
        return cx.branch_on(obj.present, obj.cases, converted, (cx, obj, numba_type), 1)
    if name == "Optional":
        return converted(cx, obj, numba_type.type)
    if name in _TUPLE_TYPES and isinstance(obj, tuple) and len(obj) == len(numba_type):
        items = [converted(cx, *pair) for pair in zip(obj, numba_type, strict=True)]
        return assemble(obj, (), items)
    if name == "Complex" and (isinstance(obj, Complex | complex) or number_type(obj)):
        parts = (0.0 if number_type(obj) else obj.imag), (obj if number_type(obj) else obj.real)
        imag, real = (converted(cx, each, numba_type.underlying_float) for each in parts)
        return Complex(real, imag)
    return _real(cx, obj, np.dtype(str(numba_type))) if name in REAL_TYPES else obj


def _real(cx: Context, obj: Any, dtype: np.dtype[Any]) -> Any:
    """Numba computes with integers in 64 bits, so a narrow one is widened again."""
    kind = number_type(obj)
    if kind is None or (kind[0] == dtype and dtype.itemsize == 8) or not is_supported(dtype):
        return obj
    source = INT if kind[0].kind == "f" and dtype.kind in "iu" else None
    value = convert(operand(cx, obj, source), dtype=dtype)
    if dtype.kind in "iu" and dtype.itemsize < 8:
        return number(convert(value, dtype=INT), weak=False)
    return number(value, weak=dtype in (BOOL, INT, FLOAT))


def as_declared(cx: Context, frame: Frame, name: str, obj: Any) -> Any:
    """What the variable `name` holds once `obj` is assigned to it, given `locals=`."""
    declared = declared_locals(frame.function)
    return converted(cx, obj, declared.get(name)) if declared and not frame.enclosing else obj


def as_stored(cx: Context, container: Object, key: Any, obj: Any) -> Any:
    """What a field of a jitclass or an item of a typed dict holds once `obj` is stored there."""
    if (instance_type := instance_type_of(container.kind)) is not None:
        if key not in instance_type.struct:
            cx.fail(AttributeError, f"the jitclass {container.kind.__name__} has no field '{key}'")
        return converted(cx, obj, instance_type.struct[key])
    if not is_typed_dict(container.kind) or obj is UNBOUND:
        return obj
    if (value_type := vars(container.kind)["_numba_value"]) is not None:
        is_float = (kind := number_type(obj)) is not None and kind[0].kind == "f"
        if is_float and type(value_type).__name__ in ("Boolean", "Integer"):
            raise UnsupportedError(
                f"Numba does not store a float in a dict of {value_type}", "Convert it with int()."
            )
        return converted(cx, obj, value_type)
    # Numba takes the type from the first store in the source, which may not be the first to run.
    first = next(iter(cx.contents(container).values()), None)
    old, new = number_type(first), number_type(obj)
    if old and new and not np.can_cast(new[0], old[0]):
        raise UnsupportedError(
            f"Numba may convert this {new[0]} to {old[0]}, the type of the dict's first value",
            "Make the dict with Dict.empty, which declares its types.",
        )
    return _real(cx, obj, old[0]) if old else obj
