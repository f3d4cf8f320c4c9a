"""Elements, rows and allocation, in a few instructions where Numba's general code takes many."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import compress
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils

from s2sgrad.backends.llvm import symbols
from s2sgrad.backends.llvm.bridge import Bridge
from s2sgrad.backends.llvm.terms import Array, Native, OutsideSubset, Static, Term
from s2sgrad.backends.llvm.utilities import (
    INT32,
    INT64,
    POINTER,
    call_external,
    call_shared,
    extreme,
    is_negative,
    setting,
)

ALIGNMENT = 64  # A cache line, and the widest vector.
POOLED_SIZE = 2**16  # From here on, `malloc` may hand memory back to the system.
ALLOCATOR = "allocator"  # The shared word in which `pool` leaves its address.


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

    def part(self, array: Array, position: Term | slice) -> Array:
        """The element or the view at a position. A slice holds terms, and has no step."""
        builder, keys = self.builder, position if isinstance(position, tuple) else (position,)
        if len(keys) > len(array.shape):
            raise OutsideSubset("too many indices")
        shape, kept, starts = list(array.shape), [True] * len(array.shape), {}
        for axis, key in enumerate(keys):
            if not isinstance(key, slice):
                starts[axis], kept[axis] = self._position(key, shape[axis]), False
                continue
            start, stop = (self._bound(end, shape[axis]) for end in (key.start, key.stop))
            starts[axis] = start or INT64(0)
            stop = extreme(builder, ">", stop or shape[axis], starts[axis])
            shape[axis] = builder.sub(stop, starts[axis])
        is_contiguous = array.strides is None and not any(kept[: len(keys) - (len(shape) == 1)])
        data = builder.gep(array.data, [self._offset(array, starts)], inbounds=True)
        strides = None if is_contiguous else tuple(compress(array.steps(builder), kept))
        return Array(data, tuple(compress(shape, kept)), array.dtype, array.owner, strides)

    def _position(self, key: Term, size: Any) -> Any:
        (index,) = self.integers((key,))
        return self.builder.add(index, size) if is_negative(index) else index

    def _bound(self, end: Term | None, size: Any) -> Any:
        return end and extreme(self.builder, "<", self._position(end, size), size)

    def _offset(self, array: Array, starts: dict[int, Any]) -> Any:
        builder, offset = self.builder, None
        for axis, size in enumerate(array.shape):
            index = starts.get(axis)
            if array.strides is None:
                offset = offset and builder.mul(offset, self._as_stride(size), flags=["nsw"])
            else:
                index = index and builder.mul(index, array.strides[axis], flags=["nsw"])
            offset = (
                builder.add(offset, index, flags=["nsw"]) if offset and index else offset or index
            )
        return offset

    def _as_stride(self, size: Any) -> Any:
        """Given a plain variable, LLVM vectorises for the case that it is 1, and for no other."""
        is_plain = self.access_group is None or isinstance(size, ir.Constant)
        return size if is_plain else extreme(self.builder, ">", size, INT64(1))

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
        if name == "T":
            steps = array.steps(self.builder)
            return replace(array, shape=array.shape[::-1], strides=steps[::-1])
        if name == "flat" and array.strides is None:
            return Array(array.data, (self.count(array.shape),), array.dtype, array.owner)
        raise OutsideSubset(f"the attribute {name}")

    def reshape(self, array: Array, *shape: Term) -> Array:
        """A view of a contiguous array. No size may be -1, and the product is not checked."""
        sizes = [size for each in shape for size in self.integers(each)]
        if array.strides or any(map(is_negative, sizes)):
            raise OutsideSubset("a reshape that has to work out strides or a size")
        return replace(array, shape=tuple(sizes))

    # New arrays

    def empty(self, shape: Term, dtype: Term | None = None) -> Array:
        kind = from_dtype(np.dtype(dtype.object if isinstance(dtype, Static) else np.float64))
        return self._allocate(self.integers(shape), kind)

    def zeros(self, shape: Term, dtype: Term | None = None) -> Array:
        array = self.empty(shape, dtype)
        self.clear(array)
        return array

    def clear(self, array: Array) -> None:
        cgutils.memset(self.builder, array.data, self._bytes_in(array), 0)

    def empty_rows(self, count: Native, like: Array) -> Array:
        """A matrix of `count` rows, each with room for all the elements of `like`."""
        return self._allocate([count.value, self.count(like.shape)], like.dtype)

    def full(self, shape: Term, value: Native, dtype: Term | None = None) -> Array:
        array = self.empty(shape, dtype or Static(value.type.name))
        with cgutils.for_range(self.builder, self.count(array.shape)) as loop:
            element = replace(array, data=self.builder.gep(array.data, [loop.index]), shape=())
            self.store(element, value)
        return array

    def copy(self, array: Array) -> Array:
        new = self._allocate(array.shape, array.dtype)
        self.copy_into(new, array)
        return new

    def copy_into(self, target: Array, array: Array) -> None:
        """The target is contiguous, and has the array's shape."""
        if not array.strides:
            cgutils.raw_memcpy(self.builder, target.data, array.data, self._bytes_in(array), 1)
            return
        with cgutils.loop_nest(self.builder, array.shape, INT64) as indices:
            position = tuple(Native(index, types.int64) for index in indices)
            self.store(self.part(target, position), self.load(self.part(array, position)))

    def _item_size(self, dtype: Any) -> Any:
        return INT64(self.context.get_abi_sizeof(self.context.get_data_type(dtype)))

    def _bytes_in(self, array: Array) -> Any:
        return self.count([*array.shape, self._item_size(array.dtype)])

    def _allocate(self, shape: Sequence[Any], dtype: Any) -> Array:
        builder, owners = self.builder, self.bridge.owners
        owner = owners.temporary()
        arguments = [owners.address(owner), self._item_size(dtype), *shape]
        memory = call_shared(builder, allocate, POINTER, arguments)
        memory.callee.return_value.add_attribute("noalias")
        with builder.if_then(cgutils.is_null(builder, memory), likely=False):
            self.context.call_conv.return_user_exc(builder, MemoryError, ("an array is too large",))
        data = builder.bitcast(memory, self.context.get_data_type(dtype).as_pointer())
        return Array(data, tuple(shape), dtype, owner)


def pooled_size(module: Any, chosen: int | None = None) -> Any:
    """The global that holds the least size, in bytes, to take from the pool: see `setting`."""
    return setting(module, "s2sgrad.pooled_size", INT64, POOLED_SIZE, chosen)


def allocate(builder: Any, slot: Any, size: Any, *shape: Any) -> Any:
    """Memory for an array, or null. Its reference goes into the slot."""
    is_bad = cgutils.false_bit
    for length in shape:
        size, overflows = cgutils.unpack_tuple(builder, builder.smul_with_overflow(size, length), 2)
        is_bad = builder.or_(is_bad, builder.or_(overflows, cgutils.is_neg_int(builder, length)))
    with builder.if_then(builder.or_(is_bad, builder.icmp_signed(">", size, INT64(2**60)))):
        builder.ret(POINTER(None))
    pool = builder.load(symbols.shared_words(builder, ALLOCATOR, 1))
    is_large = builder.icmp_signed(">=", size, builder.load(pooled_size(builder.module)))
    is_pooled = builder.and_(is_large, cgutils.is_not_null(builder, pool))

    def memory_of(reference: Any) -> Any:
        with builder.if_then(cgutils.is_null(builder, reference)):
            builder.ret(reference)
        builder.store(reference, slot)
        return call_external(builder, "NRT_MemInfo_data_fast", POINTER, [reference])

    with builder.if_then(is_pooled):
        take = builder.inttoptr(pool, ir.FunctionType(POINTER, [INT64]).as_pointer())
        builder.ret(memory_of(builder.call(take, [size])))
    arguments = [size, INT32(ALIGNMENT)]
    return memory_of(call_external(builder, "NRT_MemInfo_alloc_aligned", POINTER, arguments))
