"""Intrinsics for kernels that manage memory and threads, with addresses as plain integers."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from s2sgrad.backends.llvm import symbols
from s2sgrad.backends.llvm.utilities import (
    INT64,
    VOID,
    call_external,
    instruction,
    internal_function,
)

_WORDS = types.Array(types.int64, 1, "C")
_ORDER = "seq_cst"


def _as_words(context: Any, builder: Any, data: Any) -> Any:
    array = context.make_array(_WORDS)(context, builder)
    return populate_array(array, data, [INT64(2**32)], [INT64(8)], 8, None)._getvalue()


def _word(context: Any, builder: Any, words: Any, position: Any) -> Any:
    return builder.gep(context.make_array(_WORDS)(context, builder, words).data, [position])


@intrinsic(prefer_literal=True)
def shared_words(context: Any, name: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        data = symbols.shared_words(builder, name.literal_value, count.literal_value)
        return _as_words(context, builder, data)

    return _WORDS(name, count), generate


@instruction(_WORDS(types.int64))
def words_at(context: Any, builder: Any, address: Any) -> Any:
    return _as_words(context, builder, builder.inttoptr(address, INT64.as_pointer()))


@instruction(types.int64(_WORDS, types.int64))
def read(context: Any, builder: Any, words: Any, position: Any) -> Any:
    """Loads a word atomically."""
    return builder.load_atomic(_word(context, builder, words, position), _ORDER, 8)


@instruction(types.int64(_WORDS, types.int64, types.int64))
def swap(context: Any, builder: Any, words: Any, position: Any, new: Any) -> Any:
    """Stores a word atomically, and gives its old value."""
    return builder.atomic_rmw("xchg", _word(context, builder, words, position), new, _ORDER)


@instruction(types.boolean(_WORDS, types.int64, types.int64, types.int64))
def replace(context: Any, builder: Any, words: Any, position: Any, old: Any, new: Any) -> Any:
    """Compare-and-swap: stores `new` if the word is `old`, and says whether it did."""
    outcome = builder.cmpxchg(_word(context, builder, words, position), old, new, _ORDER)
    return builder.extract_value(outcome, 1)


@instruction(types.void())
def pause(context: Any, builder: Any) -> None:
    """Tells the processor that this thread is only waiting."""
    if platform.machine().lower() in ("x86_64", "amd64"):
        call_external(builder, "llvm.x86.sse2.pause", VOID, [])


@intrinsic(prefer_literal=True)
def c_call(context: Any, function: Any, *arguments: Any) -> Any:
    """Call a C function, by name or address, whose arguments and result fit integer registers."""
    is_named = isinstance(function, types.StringLiteral)

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        given = cgutils.unpack_tuple(builder, operands[1])
        if is_named:
            return call_external(builder, function.literal_value, INT64, given)
        prototype = ir.FunctionType(INT64, [INT64] * len(given))
        return builder.call(builder.inttoptr(operands[0], prototype.as_pointer()), given)

    integers = types.StarArgTuple.from_types([types.int64] * len(arguments))
    return types.int64(function if is_named else types.int64, integers), generate


@intrinsic
def address_of(context: Any, kernel: Any) -> Any:
    """A C function for a kernel that takes integers, gives one, and cannot fail."""
    dispatcher = kernel.dispatcher
    kinds = (types.int64,) * dispatcher.py_func.__code__.co_argcount
    dispatcher.compile(kinds)
    compiled = dispatcher.overloads[kinds]

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        inside = internal_function(builder.module, "callback", INT64, [INT64] * len(kinds))
        context.add_linking_libs([compiled.library])
        _, result = context.call_internal_no_propagate(
            inside, compiled.fndesc, compiled.signature, inside.function.args
        )
        inside.ret(result)
        return builder.ptrtoint(inside.function, INT64)

    return types.int64(kernel), generate
