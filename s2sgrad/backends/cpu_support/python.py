"""Calls back to Python. Numba's `objmode` would take half a second to compile for each."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from s2sgrad.backends import routines

__all__ = ["call_python"]


def calling(function: Any, passed: tuple[int, ...], blank_at: int) -> Any:
    """An intrinsic's code generator, which calls `function` on the operands at `passed`.

    The result has the type of the operand at `blank_at`. If that is an array, `function` fills it.
    """

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        blank = signature.args[blank_at]
        python, boxes = context.get_python_api(builder), []
        lock, environment = python.gil_ensure(), context.get_env_manager(builder)
        for position in passed:
            # Boxing takes over a reference.
            context.nrt.incref(builder, signature.args[position], operands[position])
            boxes.append(
                python.from_native_value(signature.args[position], operands[position], environment)
            )
        module = python.import_module(
            context.insert_const_string(builder.module, function.__module__)
        )
        answer = python.call_method(module, function.__name__, boxes)
        for each in (module, *boxes):
            python.decref(each)
        with builder.if_then(cgutils.is_null(builder, answer), likely=False):
            python.gil_release(lock)
            context.call_conv.return_exc(builder)
        if isinstance(blank, types.Array):
            result = operands[blank_at]
            context.nrt.incref(builder, blank, result)
        else:
            result = python.to_native_value(blank, answer).value
        python.decref(answer)
        python.gil_release(lock)
        return result

    return generate


@intrinsic
def call_python(context: Any, routine: Any, label: Any, blank: Any, arguments: Any) -> Any:
    signature = blank(types.int64, label, blank, types.unliteral(arguments))
    return signature, calling(routines.answer, passed=(0, 2, 3), blank_at=2)
