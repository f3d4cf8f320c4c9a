"""Lets Ctrl-C stop a kernel, which runs without the GIL.

Each pass of a loop and each call on arrays spends fuel, at very roughly a unit a nanosecond. Only
when that runs out does the main thread take the GIL, and have Python run its signal handlers.
"""

import ast
import os
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from numba.core import cgutils

from s2sgrad.backends.llvm import symbols
from s2sgrad.backends.llvm.terms import Array, Term
from s2sgrad.backends.llvm.utilities import (
    BIT,
    INT32,
    INT64,
    RARELY,
    VOID,
    call_external,
    internal_function,
    setting,
)

FULL_TANK = 2**24
# The words that all kernels share.
_MAIN_THREAD, _LATEST_CHECK = range(2)
# In the ticks of C's `clock`. Another thread may keep the GIL for 5 ms each time that it is asked.
_BETWEEN_CHECKS = 50 if os.name == "nt" else 50_000
_LONG = INT32 if os.name == "nt" else INT64


def is_interruptible(module: Any, chosen: bool | None = None) -> Any:
    """The flag that lets kernels poll for signals. An entry point sets it for all that it calls."""
    return setting(module, "s2sgrad.is_interruptible", BIT, False, chosen)


class Fuel:
    """The fuel of one LLVM function. The parts of a `prange` share `stop`, a flag that ends all."""

    def __init__(self, context: Any, builder: Any, stop: Any = None, tank: Any = None) -> None:
        self.context, self.builder = context, builder
        self.tank = cgutils.alloca_once_value(builder, INT64(FULL_TANK)) if tank is None else tank
        self.stop = cgutils.alloca_once_value(builder, INT64(0)) if stop is None else stop

    def spend(self, amount: Any) -> None:
        self.builder.store(self.builder.sub(self.builder.load(self.tank), amount), self.tank)

    def spend_on(self, arguments: Iterable[Term]) -> None:
        """A call may be a product or a factorisation, so a matrix counts once for each row."""
        for array in (each for each in arguments if isinstance(each, Array) and each.shape):
            amount = array.shape[0] if len(array.shape) > 1 else INT64(4)
            for size in array.shape:
                amount = self.builder.mul(amount, size)
            is_less = self.builder.icmp_unsigned("<", amount, INT64(FULL_TANK))
            self.spend(self.builder.select(is_less, amount, INT64(FULL_TANK)))

    def check(self) -> None:
        builder = self.builder
        is_empty = cgutils.is_neg_int(builder, builder.load(self.tank))
        is_due = builder.and_(is_empty, builder.load(is_interruptible(builder.module)))
        refill, following = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(is_due, refill, following).set_weights(RARELY)
        with builder.goto_block(refill):
            builder.store(INT64(FULL_TANK), self.tank)
            with builder.if_then(builder.call(_poll(builder.module), [self.stop]), likely=False):
                self.context.call_conv.return_exc(builder)
            builder.branch(following)
        builder.position_at_end(following)


def is_main_thread(builder: Any) -> Any:
    main = builder.gep(symbols.shared_words(builder, "interrupts", 2), [INT64(_MAIN_THREAD)])
    thread = builder.zext(call_external(builder, "PyThread_get_thread_ident", _LONG, []), INT64)
    return builder.icmp_unsigned("==", thread, builder.load(main))


def _poll(module: Any) -> Any:
    """A function that says whether to stop. If so, the main thread has an exception set."""
    name = "s2sgrad.poll"
    if name in module.globals:
        return module.globals[name]
    builder = internal_function(module, name, BIT, [INT64.as_pointer()])
    function, (stop,) = builder.function, builder.function.args
    # It touches no array, so the loops around it may keep elements in registers.
    set.update(function.attributes, ["cold", "noinline", "inaccessiblemem_or_argmemonly"])
    latest = builder.gep(symbols.shared_words(builder, "interrupts", 2), [INT64(_LATEST_CHECK)])
    is_running = cgutils.is_null(builder, builder.load_atomic(stop, "monotonic", 8))
    with builder.if_then(builder.and_(is_running, is_main_thread(builder))):
        now = builder.zext(call_external(builder, "clock", _LONG, []), INT64)
        passed = builder.sub(now, builder.load(latest))
        with builder.if_then(builder.icmp_unsigned(">", passed, INT64(_BETWEEN_CHECKS))):
            builder.store(now, latest)
            lock = call_external(builder, "PyGILState_Ensure", INT32, [])
            status = call_external(builder, "PyErr_CheckSignals", INT32, [])
            call_external(builder, "PyGILState_Release", VOID, [lock])
            builder.store_atomic(builder.sext(status, INT64), stop, "monotonic", 8)
    builder.ret(cgutils.is_not_null(builder, builder.load_atomic(stop, "monotonic", 8)))
    return function


def cost_of_pass(loop: ast.For | ast.While) -> int:
    """The fuel for one pass of a loop, less its inner loops, which pay for themselves."""
    return 1 + sum(10 if isinstance(x, ast.Call | ast.Div) else 1 for x in _own(loop.body)) // 8


def sweeps_an_array(loop: ast.For, counter: str) -> bool:
    """Whether each pass indexes an array by the counter, so that memory bounds the passes."""

    def follows(index: ast.expr) -> bool:
        match index:
            case ast.Tuple(items):
                return any(map(follows, items))
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult(), right):
                return follows(left) or follows(right)
        return isinstance(index, ast.Name) and index.id == counter

    certain = (each for each in loop.body if not isinstance(each, ast.If))
    return any(isinstance(x, ast.Subscript) and follows(x.slice) for x in _own(certain))


def _own(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if not isinstance(node, ast.For | ast.While):
            yield from _own(ast.iter_child_nodes(node))


def _note_main_thread() -> None:
    symbols.shared_array("interrupts", 2)[_MAIN_THREAD] = threading.main_thread().ident


_note_main_thread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_main_thread)
