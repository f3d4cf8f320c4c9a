"""Elements, rows and allocation, in a few instructions where Numba's general code takes many."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils

from s2sgrad.backends.jit.bridge import Bridge
from s2sgrad.backends.jit.llvm import INT32, INT64, POINTER, call_external, call_shared
from s2sgrad.backends.jit.terms import Array, Native, OutsideSubset, Static, Term

ALIGNMENT = 64  # A cache line, and the widest vector.


class Arrays:
    def __init__(self, bridge: Bridge) -> None:
        self.bridge, self.context, self.builder = bridge, bridge.context, bridge.builder
        self.access_group: Any = None  # Marks the accesses of a loop whose passes are independent.

    def integers(self, term: Term) -> list[Any]:
        terms = term if isinstance(term, tuple) else (term,)
        if not all(isinstance(t, Native) and isinstance(t.type, types.Integer) for t in terms):
            raise OutsideSubset("an index or size that is no integer")
        return [self.bridge.cast(each, types.int64) for each in terms]

    def count(self, shape: Sequence[Any]) -> Any:
        return reduce(self.builder.mul, shape)

    # Parts

    def part(self, array: Array, position: Term) -> Array:
        """The row or the element at a position. Only a constant may count from the end."""
        builder, indices = self.builder, self.integers(position)
        if len(indices) > len(array.shape):
            raise OutsideSubset("too many indices")
        offset = None
        for axis, size in enumerate(array.shape):
            offset = offset and builder.mul(offset, size, flags=["nsw"])
            if axis < len(indices):
                index = indices[axis]
                index = builder.add(index, size) if getattr(index, "constant", 0) < 0 else index
                offset = builder.add(offset, index, flags=["nsw"]) if offset else index
        data = builder.gep(array.data, [offset], inbounds=True)
        return Array(data, array.shape[len(indices) :], array.dtype, array.owner)

    def load(self, element: Array) -> Native:
        value = self._grouped(self.builder.load(element.data))
        model = self.context.data_model_manager[element.dtype]
        return Native(model.from_data(self.builder, value), element.dtype)

    def store(self, element: Array, term: Term) -> None:
        if element.shape or not isinstance(term, Native):
            raise OutsideSubset("an assignment to several elements")
        model = self.context.data_model_manager[element.dtype]
        value = model.as_data(self.builder, self.bridge.cast(term, element.dtype))
        self._grouped(self.builder.store(value, element.data))

    def _grouped(self, access: Any) -> Any:
        if self.access_group is not None:
            access.set_metadata("llvm.access.group", self.access_group)
        return access

    def attribute(self, array: Array, name: str) -> Term:
        if name == "shape":
            return tuple(Native(size, types.int64) for size in array.shape)
        if name == "size":
            return Native(self.count(array.shape), types.int64)
        if name == "ndim":
            return self.bridge.constant(len(array.shape))
        if name == "dtype":
            return Static(np.dtype(array.dtype.name))
        if name == "flat":
            return Array(array.data, (self.count(array.shape),), array.dtype, array.owner)
        raise OutsideSubset(f"the attribute {name}")

    def reshape(self, array: Array, *shape: Term) -> Array:
        """To sizes that are all given, and agree."""
        sizes = [size for each in shape for size in self.integers(each)]
        if any(getattr(size, "constant", 0) < 0 for size in sizes):
            raise OutsideSubset("a size that is left open")
        return replace(array, shape=tuple(sizes), parent=None)

    # New arrays

    def empty(self, shape: Term, dtype: Term | None = None) -> Array:
        kind = from_dtype(np.dtype(dtype.object if isinstance(dtype, Static) else np.float64))
        return self._allocate(self.integers(shape), kind)

    def zeros(self, shape: Term, dtype: Term | None = None) -> Array:
        array = self.empty(shape, dtype)
        cgutils.memset(self.builder, array.data, self._bytes_in(array), 0)
        return array

    def full(self, shape: Term, value: Native, dtype: Term | None = None) -> Array:
        array = self.empty(shape, dtype or Static(value.type.name))
        with cgutils.for_range(self.builder, self.count(array.shape)) as loop:
            element = replace(array, data=self.builder.gep(array.data, [loop.index]), shape=())
            self.store(element, value)
        return array

    def copy(self, array: Array) -> Array:
        new = self._allocate(array.shape, array.dtype)
        cgutils.raw_memcpy(self.builder, new.data, array.data, self._bytes_in(array), 1)
        return new

    def _item_size(self, dtype: Any) -> Any:
        return INT64(self.context.get_abi_sizeof(self.context.get_data_type(dtype)))

    def _bytes_in(self, array: Array) -> Any:
        return self.count([*array.shape, self._item_size(array.dtype)])

    def _allocate(self, shape: Sequence[Any], dtype: Any) -> Array:
        builder, owners = self.builder, self.bridge.owners
        owner = owners.temporary()
        arguments = [owners.address(owner), self._item_size(dtype), *shape]
        memory = call_shared(builder, _allocate, POINTER, arguments)
        memory.callee.return_value.add_attribute("noalias")
        with builder.if_then(cgutils.is_null(builder, memory), likely=False):
            self.context.call_conv.return_user_exc(builder, MemoryError, ("an array is too large",))
        data = builder.bitcast(memory, self.context.get_data_type(dtype).as_pointer())
        return Array(data, tuple(shape), dtype, owner)


def _allocate(builder: Any, slot: Any, size: Any, *shape: Any) -> Any:
    """Memory for an array, or null. Its reference goes into the slot."""
    is_bad = cgutils.false_bit
    for length in shape:
        size, overflows = cgutils.unpack_tuple(builder, builder.smul_with_overflow(size, length), 2)
        is_bad = builder.or_(is_bad, builder.or_(overflows, cgutils.is_neg_int(builder, length)))
    with builder.if_then(is_bad):
        builder.ret(POINTER(None))
    arguments = [size, INT32(ALIGNMENT)]
    reference = call_external(builder, "NRT_MemInfo_alloc_aligned", POINTER, arguments)
    with builder.if_then(cgutils.is_null(builder, reference)):
        builder.ret(reference)
    builder.store(reference, slot)
    return call_external(builder, "NRT_MemInfo_data_fast", POINTER, [reference])
