"""The numbers and arrays that native code takes from Python, as a record of 64-bit words."""

from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from s2sgrad.backends.llvm.utilities import INT64

ADDRESS, IS_TUNED = range(2)  # The first words: the code's address, and whether to try `tuned`.


class Inputs:
    """The layout of a record. An array is read where it lies, so a write to it is seen at once."""

    def __init__(self) -> None:
        self.length = 2
        self._places: dict[tuple[str, int], tuple[int, Any]] = {}

    def reader(self, role: str, position: int, example: Any) -> tuple[Any, bool]:
        """An intrinsic that reads one input from a record, and whether that input is strided."""
        if (role, position) not in self._places:
            array = _readable(example)
            kind = from_dtype(array.dtype)
            if array.ndim:
                kind = types.Array(kind, array.ndim, "C" if array.flags.c_contiguous else "A")
            self._places[role, position] = self.length, kind
            self.length += 1 + 2 * array.ndim
        start, kind = self._places[role, position]
        return _reader(start, kind), getattr(kind, "layout", "C") != "C"

    def record(self, address: int, values: dict[str, list[Any]]) -> tuple[list[int], Any] | None:
        """The record's words, and the arrays that they point into. None if a layout has changed."""
        words, arrays = [address, "tuned" in values, *[0] * (self.length - 2)], []
        for (role, position), (start, kind) in self._places.items():
            if role not in values:
                continue
            array = _readable(values[role][position])
            if not array.ndim:
                words[start] = int(np.frombuffer(array.tobytes().ljust(8, b"\0"), np.int64)[0])
            elif kind.layout == "C" and not array.flags.c_contiguous:
                return None
            else:
                fields = array.ctypes.data, *array.shape, *array.strides
                words[start : start + len(fields)] = fields
                arrays.append(array)
        return words, arrays


def is_readable(array: Any) -> bool:
    return bool(array.dtype.isnative and array.flags.aligned)


def _readable(value: Any) -> Any:
    array = np.asarray(value)
    return array if is_readable(array) else array.astype(array.dtype.newbyteorder("="), order="C")


def _reader(start: int, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        first = builder.gep(builder.inttoptr(operands[0], INT64.as_pointer()), [INT64(start)])
        element = context.get_data_type(getattr(kind, "dtype", kind))
        if not isinstance(kind, types.Array):
            return context.unpack_value(builder, kind, builder.bitcast(first, element.as_pointer()))
        data, *fields = (
            builder.load(cgutils.gep(builder, first, k)) for k in range(1 + 2 * kind.ndim)
        )
        array = context.make_array(kind)(context, builder)
        data = builder.inttoptr(data, element.as_pointer())
        shape, strides = fields[: kind.ndim], fields[kind.ndim :]
        populate_array(array, data, shape, strides, context.get_abi_sizeof(element), None)
        return array._getvalue()

    return intrinsic(lambda context, record: (kind(types.intp), generate))


is_tuned = _reader(IS_TUNED, types.int64)
