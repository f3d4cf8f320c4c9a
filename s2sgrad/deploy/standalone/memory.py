"""New arrays, of which the large ones come from the pool."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from s2sgrad.backends.llvm.arrays import ALLOCATOR, allocate
from s2sgrad.backends.llvm.pool import WORDS
from s2sgrad.backends.llvm.utilities import INT64, POINTER, call_shared
from s2sgrad.deploy.standalone.compiling import kernel, vrange
from s2sgrad.deploy.standalone.linking import shared_array

shared_array(ALLOCATOR, 1)
shared_array("pool", WORDS)


def _maker(*, clears: bool) -> Any:
    @intrinsic
    def make(context: Any, shape: Any, dtype: Any) -> Any:
        is_tuple = isinstance(shape, types.BaseTuple)
        kind = types.Array(dtype.dtype, len(shape) if is_tuple else 1, "C")

        def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            sizes = cgutils.unpack_tuple(builder, operands[0]) if is_tuple else operands[:1]
            element = context.get_data_type(kind.dtype)
            steps = [INT64(context.get_abi_sizeof(element))]
            for size in reversed(sizes):
                steps.insert(0, builder.mul(steps[0], size))
            reference = cgutils.alloca_once(builder, POINTER)
            memory = call_shared(builder, allocate, POINTER, [reference, steps[-1], *sizes])
            memory.callee.return_value.add_attribute("noalias")
            with builder.if_then(cgutils.is_null(builder, memory), likely=False):
                context.call_conv.return_user_exc(builder, MemoryError, ("an array is too large",))
            if clears:
                cgutils.memset(builder, memory, steps[0], 0)
            array = context.make_array(kind)(context, builder)
            data = builder.bitcast(memory, element.as_pointer())
            populate_array(array, data, sizes, steps[1:], steps[-1], builder.load(reference))
            return array._getvalue()

        sizes = types.UniTuple(types.intp, kind.ndim) if is_tuple else types.intp
        return kind(sizes, dtype), generate

    return make


empty, zeros = _maker(clears=False), _maker(clears=True)


@kernel()
def full(shape: Any, value: Any, dtype: Any) -> Any:
    array = empty(shape, dtype)
    elements = array.reshape(array.size)
    for k in vrange(array.size):
        elements[k] = value
    return array
