"""Calls back to Python. Numba's `objmode` would take half a second to compile for each."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from s2sgrad.backends import routines
from s2sgrad.backends.llvm.boxing import Boxing
from s2sgrad.backends.llvm.bridge import Bridge, bridged
from s2sgrad.backends.llvm.symbols import python_object
from s2sgrad.backends.llvm.terms import Native, Static, Term

__all__ = ["call_python"]


def calling(function: Any, passed: tuple[int, ...], blank_at: int) -> Any:
    """An intrinsic's code generator, which calls `function` on the operands at `passed`.

    The result has the type of the operand at `blank_at`. If that is an array, `function` fills it.
    """

    def generate(bridge: Bridge, *operands: Term) -> Term:
        builder, boxing, blank = bridge.builder, Boxing(bridge), operands[blank_at]
        python = boxing.python

        def boxed(term: Term) -> Any:
            if isinstance(term, tuple):
                return boxing.tuple_of(list(map(boxed, term)))
            if isinstance(term, Static):
                return python.string_from_string(
                    bridge.context.insert_const_string(builder.module, term.object)
                )
            if isinstance(term, Native):
                return python.from_native_value(term.type, term.value)
            return boxing.boxed(term, shares=term is blank)

        lock = python.gil_ensure()
        arguments = boxed(tuple(operands[position] for position in passed))
        callee = python_object(builder, function.__module__, function.__name__)
        answer = cgutils.alloca_once_value(builder, arguments)
        with builder.if_then(cgutils.is_not_null(builder, arguments)):
            builder.store(python.call(callee, arguments), answer)
        python.decref(arguments)
        with builder.if_then(cgutils.is_null(builder, builder.load(answer)), likely=False):
            python.gil_release(lock)
            bridge.context.call_conv.return_exc(builder)
        is_number = isinstance(blank, Native)
        result = boxing.number(builder.load(answer), bridge.type_of(blank)) if is_number else blank
        python.decref(builder.load(answer))
        python.gil_release(lock)
        return result

    return bridged(generate)


@intrinsic(prefer_literal=True)
def call_python(context: Any, routine: Any, label: Any, blank: Any, arguments: Any) -> Any:
    blank = types.unliteral(blank)
    signature = blank(types.int64, label, blank, types.unliteral(arguments))
    return signature, calling(routines.answer, passed=(0, 2, 3), blank_at=2)
