"""Makes instances of a jitclass for the results that are such, without running its `__init__`."""

import functools
from numbers import Integral, Number
from typing import Any

import numpy as np

from s2sgrad.core.numba_classes import instance_type_of, is_typed_dict


class _MisfitError(Exception):
    """A field cannot hold its value, as one for an integer cannot hold a derivative."""


def as_numbas(obj: Any) -> Any:
    """Converts an instance of a class that stands for Numba's, if its fields fit their types."""
    if is_typed_dict(type(obj)):
        return dict(obj)
    if (instance_type := instance_type_of(type(obj))) is None:
        return obj
    try:
        fields = {k: _fitted(x, instance_type.struct[k]) for k, x in vars(obj).items()}
    except _MisfitError:
        return obj
    instance = _allocator(instance_type)()
    for name, value in fields.items():
        setattr(instance, name, value)
    return instance


def _fitted(value: Any, kind: Any) -> Any:
    from numba import typed, typeof, types
    from numba.core.registry import cpu_target

    if isinstance(kind, types.ListType) and isinstance(value, list):
        items = typed.List.empty_list(kind.item_type)
        for item in value:
            items.append(_fitted(item, kind.item_type))
        return items
    if isinstance(kind, types.DictType) and isinstance(value, dict):
        entries = typed.Dict.empty(kind.key_type, kind.value_type)
        for key, item in value.items():
            entries[key] = _fitted(item, kind.value_type)
        return entries
    if isinstance(kind, types.BaseTuple) and type(value) is tuple and len(value) == len(kind):
        return tuple(map(_fitted, value, kind))
    if isinstance(kind, types.Optional):
        return value if value is None else _fitted(value, kind.type)
    if isinstance(value, Number | np.bool_):
        is_whole = isinstance(value, Integral | np.bool_)
        fits = isinstance(kind, (types.Float, types.Complex)) or (
            is_whole and isinstance(kind, (types.Integer, types.Boolean))
        )
    else:
        try:
            fits = cpu_target.typing_context.can_convert(typeof(value), kind) is not None
        except ValueError:
            fits = False
    if not fits:
        raise _MisfitError
    return value


@functools.cache
def _allocator(instance_type: Any) -> Any:
    """Compiles a function that gives an instance with all its bytes zero."""
    from numba import extending, njit, types
    from numba.experimental.jitclass.base import imp_dtor

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        data = context.get_data_type(instance_type.get_data_type())
        size = context.get_constant(types.uintp, context.get_abi_sizeof(data))
        destructor = imp_dtor(context, builder.module, instance_type)
        instance = context.make_helper(builder, instance_type)
        instance.meminfo = context.nrt.meminfo_alloc_dtor(builder, size, destructor)
        memory = context.nrt.meminfo_data(builder, instance.meminfo)
        instance.data = builder.bitcast(memory, data.as_pointer())
        builder.store(data(None), instance.data)
        return instance._getvalue()

    allocate = extending.intrinsic(lambda context: (instance_type(), emit))
    return njit(lambda: allocate())
