"""Exceptions that compiled code holds as a status and a description, and has not yet raised."""

from typing import Any

from numba.core import callconv, cgutils

from s2sgrad.backends.jit.llvm import INT32, POINTER, VOID, call_external


def pass_on_failure(builder: Any, outcomes: Any, parts: Any) -> None:
    """That of the first part to have failed, as a serial loop would."""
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
    """Numba allocates the description of an exception that holds run-time values."""
    with builder.if_then(builder.icmp_signed(">=", status, callconv.RETCODE_USEREXC)):
        fields = builder.load(exception)
        is_allocated = builder.extract_value(fields, callconv.ALLOC_FLAG_IDX)
        with builder.if_then(cgutils.is_not_null(builder, is_allocated)):
            for each in (builder.extract_value(fields, callconv.HASH_BUF_IDX), exception):
                call_external(builder, "NRT_Free", VOID, [builder.bitcast(each, POINTER)])
