"""Refreshes a link, but only if Python may have run, and so changed a global, since the last time.

A refresh takes the GIL and some microseconds, which a call in a compiled loop must not pay. So each
*stay* of the main thread in native code gets a number, and leaves a pending call, which ends the
stay as soon as that thread runs any Python. One refresh holds for a whole stay. Python's other
threads have no pending calls, and refresh once in each run of the function that holds the call.
"""

import threading
from typing import Any

from numba.core import cgutils

from s2sgrad.backends.llvm import symbols
from s2sgrad.backends.llvm.interrupts import is_main_thread
from s2sgrad.backends.llvm.utilities import (
    BIT,
    INT32,
    INT64,
    POINTER,
    call_external,
    internal_function,
)

# The words that all links share: the current stay, or 0 for none, and the count of stays so far.
_STAY, _COUNT = range(2)


def ensure(context: Any, builder: Any, link: Any, checked: Any, *, on_any_thread: bool) -> Any:
    """Runs `link.refresh()` if that is due, and gives whether it succeeded.

    `checked` points to the number of the stay in which the link was last refreshed.
    Without `on_any_thread`, a thread that Python does not know never waits for the GIL.
    """
    stay, is_main = _word(builder, _STAY), is_main_thread(builder)
    has_looked = cgutils.alloca_once(builder, BIT)  # Numba clears it as the function starts.
    current, latest = (builder.load_atomic(each, "acquire", 8) for each in (stay, checked))
    is_fresh = builder.and_(
        cgutils.is_not_null(builder, current), builder.icmp_unsigned("==", current, latest)
    )
    is_due = cgutils.alloca_once_value(builder, builder.not_(is_fresh))
    with builder.if_then(builder.not_(is_main)):
        state = call_external(builder, "PyGILState_GetThisThreadState", POINTER, [])
        is_excused = builder.and_(
            cgutils.is_null(builder, state), is_fresh if on_any_thread else BIT(True)
        )
        builder.store(builder.not_(builder.or_(is_excused, builder.load(has_looked))), is_due)
    succeeded = cgutils.alloca_once_value(builder, BIT(True))
    with builder.if_then(builder.load(is_due), likely=False):
        builder.store(_look(context, builder, link, checked), succeeded)
        builder.store(builder.load(succeeded), has_looked)
    return builder.load(succeeded)


def _look(context: Any, builder: Any, link: Any, checked: Any) -> Any:
    python = context.get_python_api(builder)
    stay, count = (_word(builder, k) for k in (_STAY, _COUNT))
    lock = python.gil_ensure()
    # The refresh runs Python and so ends the stay, which then goes on under its old number.
    earlier = builder.load(stay)
    function, argument = (reference_to(context, builder, each) for each in (_refresh, link))
    answer = python.call_function_objargs(function, [argument])
    succeeded = cgutils.is_not_null(builder, answer)
    with builder.if_then(succeeded), builder.if_then(_is_true(builder, python, answer)):
        builder.store(fresh := builder.add(builder.load(count), INT64(1)), count)
        with builder.if_then(cgutils.is_null(builder, builder.load(stay))):
            ending = [builder.bitcast(x, POINTER) for x in (_ending(builder.module), stay)]
            status = call_external(builder, "Py_AddPendingCall", INT32, ending)
            with builder.if_then(cgutils.is_null(builder, status)):
                number = builder.select(cgutils.is_null(builder, earlier), fresh, earlier)
                builder.store_atomic(number, stay, "release", 8)
        builder.store_atomic(builder.load(stay), checked, "release", 8)
    python.decref(answer)
    python.gil_release(lock)
    return succeeded


def reference_to(context: Any, builder: Any, obj: Any) -> Any:
    """The address of a Python object, which is kept alive as long as the code being built."""
    vars(context.active_code_library).setdefault("s2sgrad_objects", []).append(obj)
    return context.add_dynamic_addr(builder, id(obj), "s2sgrad")


def _is_true(builder: Any, python: Any, obj: Any) -> Any:
    return cgutils.is_not_null(builder, python.object_istrue(obj))


def _refresh(link: Any) -> bool:
    """Gives whether the call comes from the main thread, or from a thread that works for it."""
    link.refresh()
    return threading.get_ident() == threading.main_thread().ident or threading.active_count() == 1


def _ending(module: Any) -> Any:
    """The pending call. It clears the word that it is given."""
    name = "s2sgrad.end_stay"
    if name not in module.globals:
        builder = internal_function(module, name, INT32, [INT64.as_pointer()])
        builder.store_atomic(INT64(0), builder.function.args[0], "release", 8)
        builder.ret(INT32(0))
    return module.globals[name]


def _word(builder: Any, position: int) -> Any:
    return builder.gep(symbols.shared_words(builder, "stays", 2), [INT64(position)])
