"""Exceptions that compiled code holds as a status and a description, until it raises them."""

from typing import Any

from llvmlite import ir
from numba.core import callconv, cgutils

from s2sgrad.backends.llvm import symbols
from s2sgrad.backends.llvm.utilities import (
    BIT,
    INT32,
    POINTER,
    VOID,
    call_external,
    internal_function,
)

_UNWRAP = ir.FunctionType(POINTER, [POINTER])


def pass_on_failure(builder: Any, outcomes: Any, parts: Any) -> None:
    """Returns the exception of the first part that failed, as a serial loop would."""
    first, place = cgutils.alloca_once_value(builder, INT32(0)), builder.function.args[1]
    with cgutils.for_range(builder, parts) as loop:
        status, exception = (cgutils.gep_inbounds(builder, outcomes, loop.index, k) for k in (0, 1))
        with builder.if_then(cgutils.is_not_null(builder, builder.load(status)), likely=False):
            is_first = cgutils.is_null(builder, builder.load(first))
            with builder.if_else(is_first) as (then, otherwise):
                with then:
                    builder.store(builder.load(status), first)
                    builder.store(builder.load(exception), place)
                with otherwise:
                    discard(builder, builder.load(status), builder.load(exception))
    with builder.if_then(cgutils.is_not_null(builder, builder.load(first)), likely=False):
        builder.ret(builder.load(first))


def discard(builder: Any, status: Any, exception: Any) -> None:
    """Frees an exception's description, which Numba allocates if it holds run-time values."""
    with builder.if_then(builder.icmp_signed(">=", status, callconv.RETCODE_USEREXC)):
        fields = builder.load(exception)
        is_allocated = builder.extract_value(fields, callconv.ALLOC_FLAG_IDX)
        with builder.if_then(cgutils.is_not_null(builder, is_allocated)):
            for each in (builder.extract_value(fields, callconv.HASH_BUF_IDX), exception):
                call_external(builder, "NRT_Free", VOID, [builder.bitcast(each, POINTER)])


class Convention(callconv.CPUCallConv):  # type: ignore[misc]
    """Numba's calling convention, without its leak of each run-time value in an exception."""

    def emit_unwrap_dynamic_exception_fn(self, module: Any, layout: Any, kinds: Any) -> Any:
        builder = internal_function(module, "unwrap", _UNWRAP.return_type, _UNWRAP.args)
        python, (memory,) = self.context.get_python_api(builder), builder.function.args
        values = cgutils.unpack_tuple(
            builder, builder.load(builder.bitcast(memory, layout.as_pointer()))
        )
        call_external(builder, "NRT_Free", VOID, [memory])
        boxes = list(map(python.from_native_value, filter(None, kinds), values))
        packed = python.tuple_pack(boxes)
        for each in boxes:
            python.decref(each)
        builder.ret(packed)
        return builder.function


def raise_in_python(context: Any, builder: Any, status: Any) -> None:
    """Numba's `raise_error`, without its leak for an exception that holds run-time values."""
    python = context.get_python_api(builder)
    holds_values = cgutils.alloca_once_value(builder, BIT(False))
    with builder.if_then(status.is_user_exc):
        flag = builder.extract_value(builder.load(status.excinfoptr), callconv.ALLOC_FLAG_IDX)
        builder.store(cgutils.is_not_null(builder, flag), holds_values)
    with builder.if_else(builder.load(holds_values)) as (then, otherwise):
        with then:
            python.err_clear()
            fields = cgutils.unpack_tuple(builder, builder.load(status.excinfoptr))
            call_external(builder, "NRT_Free", VOID, [builder.bitcast(status.excinfoptr, POINTER)])
            length = builder.sext(fields[callconv.PICKLE_BUFSZ_IDX], python.py_ssize_t)
            unwrap = builder.bitcast(fields[callconv.UNWRAP_FUNC_IDX], _UNWRAP.as_pointer())
            parts = [
                python.bytes_from_string_and_size(fields[callconv.PICKLE_BUF_IDX], length),
                builder.call(unwrap, [fields[callconv.HASH_BUF_IDX]]),
            ]
            build = symbols.python_object(
                builder, "numba.core.serialize", "runtime_build_excinfo_struct"
            )
            exception = python.call_function_objargs(build, parts)
            for each in parts:
                python.decref(each)
            with builder.if_then(cgutils.is_not_null(builder, exception)):
                python.raise_object(exception)
        with otherwise:
            context.call_conv.raise_error(builder, python, status)
