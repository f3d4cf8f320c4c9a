"""Python's objects as terms and back, straight through NumPy's C structures."""

import sys
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

from s2sgrad.backends.llvm import symbols
from s2sgrad.backends.llvm.bridge import Bridge
from s2sgrad.backends.llvm.terms import Array, Native, Term
from s2sgrad.backends.llvm.utilities import (
    BYTE,
    INT32,
    INT64,
    POINTER,
    VOID,
    call_external,
    call_shared,
)

# The entries of NumPy's C API, and the flags, that are used.
_DESCR_FROM_TYPE, _SCALAR, _NEW_FROM_DESCR, _SET_BASE = 45, 60, 94, 282
_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400

_HEADER = [ir.ArrayType(BYTE, object.__basicsize__ - 8), POINTER]  # It ends with the type.
_SIZES = INT64.as_pointer()
# After the header: data, rank, shape, strides, base, dtype, flags.
_ARRAY = ir.LiteralStructType([*_HEADER, POINTER, INT32, _SIZES, _SIZES, POINTER, POINTER, INT32])
# After the header: the scalar type, kind, character, byte order.
_DTYPE = ir.LiteralStructType([*_HEADER, POINTER, BYTE, BYTE, BYTE])
_SWAPPED = ord(">" if sys.byteorder == "little" else "<")

# Copying a result of up to this many bytes is quicker than making an object to own its memory.
_LARGEST_COPY = 2048


class Boxing:
    def __init__(self, bridge: Bridge) -> None:
        self.bridge, self.context, self.builder = bridge, bridge.context, bridge.builder
        self.python = self.context.get_python_api(self.builder)

    def is_instance(self, box: Any, module: str, name: str) -> Any:
        """Whether the object has exactly the class `module.name`."""
        kind = symbols.python_object(self.builder, module, name)
        return self.builder.icmp_unsigned("==", _field(self.builder, box, _ARRAY, 1), kind)

    def has_layout(self, box: Any, kind: Any, *, writable: bool) -> Any:
        """Whether an ndarray is what the type says."""
        builder = self.builder
        rank, dtype, flags = (_field(builder, box, _ARRAY, k) for k in (3, 7, 8))
        scalar, order = (_field(builder, dtype, _DTYPE, k) for k in (2, 5))
        wanted = INT32(_CONTIGUOUS | _ALIGNED | (_WRITEABLE if writable else 0))
        numpy_scalar = symbols.python_object(builder, "numpy", as_dtype(kind.dtype).name)
        fits = builder.icmp_signed("==", rank, INT32(kind.ndim))
        fits = builder.and_(fits, builder.icmp_signed("==", builder.and_(flags, wanted), wanted))
        fits = builder.and_(fits, builder.icmp_unsigned("==", scalar, numpy_scalar))
        return builder.and_(fits, builder.icmp_signed("!=", order, BYTE(_SWAPPED)))

    def array(self, box: Any, kind: Any) -> Array:
        """An array that borrows the memory of an ndarray, which has passed `has_layout`."""
        builder, pointer = self.builder, self.context.get_data_type(kind.dtype).as_pointer()
        data, sizes = (_field(builder, box, _ARRAY, k) for k in (2, 4))
        shape = tuple(builder.load(builder.gep(sizes, [INT64(k)])) for k in range(kind.ndim))
        return Array(builder.bitcast(data, pointer), shape, kind.dtype, None)

    def number(self, box: Any, kind: Any) -> Native:
        """Unboxes a number. On failure, Python's error indicator is set."""
        return Native(self.python.to_native_value(kind, box).value, kind)

    def boxed(self, term: Term, *, shares: bool = False) -> Any:
        """A new reference, or null. `shares`: an array is a view even if nothing owns it."""
        builder = self.builder
        if isinstance(term, tuple):
            return self.tuple_of([self.boxed(each) for each in term])
        assert isinstance(term, Native | Array)
        element = term.dtype if isinstance(term, Array) else term.type
        number = INT32(as_dtype(element).num)
        if isinstance(term, Native):
            model = self.context.data_model_manager[element]
            place = cgutils.alloca_once_value(builder, model.as_data(builder, term.value))
            return call_shared(builder, _scalar, POINTER, [number, builder.bitcast(place, POINTER)])
        sizes = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, term.shape))
        size = INT64(as_dtype(element).itemsize)
        for length in term.shape:
            size = builder.mul(size, length)
        arguments = [number, INT32(len(term.shape)), builder.bitcast(sizes, POINTER)]
        arguments.append(builder.bitcast(term.data, POINTER))
        if shares:
            return _new_array(builder, *arguments)
        owner = self.bridge.owners.reference(term.owner)
        return call_shared(builder, _array, POINTER, [*arguments, size, owner])

    def tuple_of(self, items: list[Any]) -> Any:
        builder = self.builder
        packed = self.python.tuple_new(len(items))
        failed = cgutils.is_null(builder, packed)
        for item in items:
            failed = builder.or_(failed, cgutils.is_null(builder, item))
        with builder.if_else(failed, likely=False) as (then, otherwise):
            with then:
                for each in (packed, *items):
                    self.python.decref(each)
            with otherwise:
                for position, item in enumerate(items):
                    self.python.tuple_setitem(packed, position, item)
        return builder.select(failed, POINTER(None), packed)


def _field(builder: Any, box: Any, layout: Any, position: int) -> Any:
    structure = builder.bitcast(box, layout.as_pointer())
    return builder.load(cgutils.gep_inbounds(builder, structure, 0, position))


def _scalar(builder: Any, number: Any, place: Any) -> Any:
    dtype = symbols.numpy_function(builder, _DESCR_FROM_TYPE, POINTER, [number])
    scalar = symbols.numpy_function(builder, _SCALAR, POINTER, [place, dtype, POINTER(None)])
    call_external(builder, "Py_DecRef", VOID, [dtype])
    return scalar


def _new_array(builder: Any, number: Any, rank: Any, sizes: Any, data: Any) -> Any:
    """A new ndarray over `data`, or with memory of its own if `data` is null."""
    dtype = symbols.numpy_function(builder, _DESCR_FROM_TYPE, POINTER, [number])
    flags = builder.select(cgutils.is_null(builder, data), INT32(0), INT32(_WRITEABLE))
    kind, null = symbols.python_object(builder, "numpy", "ndarray"), POINTER(None)
    arguments = [kind, dtype, rank, sizes, null, data, flags, null]
    return symbols.numpy_function(builder, _NEW_FROM_DESCR, POINTER, arguments)


def _array(
    builder: Any, number: Any, rank: Any, sizes: Any, data: Any, size: Any, owner: Any
) -> Any:
    copies = builder.icmp_signed("<=", size, INT64(_LARGEST_COPY))
    copies = builder.or_(copies, cgutils.is_null(builder, owner))
    box = _new_array(builder, number, rank, sizes, builder.select(copies, POINTER(None), data))
    with builder.if_then(cgutils.is_null(builder, box)):
        builder.ret(box)
    with builder.if_then(copies):
        cgutils.raw_memcpy(builder, _field(builder, box, _ARRAY, 2), data, size, 1)
        builder.ret(box)
    call_external(builder, "NRT_incref", VOID, [owner])
    base = call_external(builder, "NRT_meminfo_as_pyobject", POINTER, [owner])
    status = symbols.numpy_function(builder, _SET_BASE, INT32, [box, base])
    with builder.if_then(cgutils.is_neg_int(builder, status)):
        call_external(builder, "Py_DecRef", VOID, [box])
        builder.ret(POINTER(None))
    return box
