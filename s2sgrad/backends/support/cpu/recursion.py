"""Keeps a recursive kernel within its thread's stack, and within reach of Ctrl-C."""

import os
from typing import Any

from numba import types
from numba.core import cgutils

from s2sgrad.backends.llvm import symbols
from s2sgrad.backends.llvm.interrupts import Fuel, is_main_thread
from s2sgrad.backends.llvm.utilities import INT32, INT64, call_external, instruction

__all__ = ["descend", "keep_watch"]

# Any thread has this much stack. Only deeper calls ask how much there really is.
_FIRST_ROOM = 2**17
# Stack that is left for the caller's frames, and for the last frame with all that it calls.
_MARGIN = 2**19
# What Windows gives a thread, and glibc where there is no limit.
_USUAL_STACK = 2_000_000
_RLIMIT_STACK = 3
_TANKS, _LINE = 31, 8


def _stack_pointer(builder: Any) -> Any:
    return builder.ptrtoint(cgutils.alloca_once(builder, INT64), INT64)


def _stack_size(builder: Any) -> Any:
    if os.name == "nt":
        return INT64(_USUAL_STACK)
    limits = cgutils.alloca_once(builder, INT64, 2)
    call_external(builder, "getrlimit", INT32, [INT32(_RLIMIT_STACK), limits])
    is_limited = builder.icmp_unsigned("<", builder.load(limits), INT64(2**40))
    otherwise = builder.select(is_main_thread(builder), INT64(2**40), INT64(_USUAL_STACK))
    return builder.select(is_limited, builder.load(limits), otherwise)


@instruction(types.int64(types.int64))
def descend(context: Any, builder: Any, given: Any) -> Any:
    """Gives the lowest address that deeper calls may reach. The outermost call passes 0.

    The address is at first a cautious guess. It is odd once it follows from the stack's real size.
    """
    here = _stack_pointer(builder)
    first = builder.sub(here, INT64(_FIRST_ROOM))
    is_outermost = cgutils.is_null(builder, given)
    floor = cgutils.alloca_once_value(builder, builder.select(is_outermost, first, given))
    with builder.if_then(builder.icmp_signed("<", here, builder.load(floor)), likely=False):
        with builder.if_then(builder.trunc(builder.load(floor), cgutils.bool_t)):
            message = "maximum recursion depth exceeded: this thread's stack is full"
            context.call_conv.return_user_exc(builder, RecursionError, (message,))
        room = builder.sub(_stack_size(builder), INT64(_FIRST_ROOM + _MARGIN))
        builder.store(builder.or_(builder.sub(builder.load(floor), room), INT64(1)), floor)
    _spend(context, builder)
    return builder.load(floor)


@instruction(types.void())
def keep_watch(context: Any, builder: Any) -> None:
    """Spends fuel and checks for Ctrl-C, in each pass of a long loop of a recursive kernel."""
    _spend(context, builder)


def _spend(context: Any, builder: Any) -> None:
    """All levels of a recursion share a tank, which the address of their stack selects."""
    line = builder.urem(builder.lshr(_stack_pointer(builder), INT64(20)), INT64(_TANKS))
    tanks = symbols.shared_words(builder, "recursion", _TANKS * _LINE)
    fuel = Fuel(context, builder, tank=builder.gep(tanks, [builder.mul(line, INT64(_LINE))]))
    fuel.spend(INT64(2**14))  # One step may be long.
    fuel.check()
