"""An LLVM function under construction, and the call that supplies and empties its slots."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2sgrad.backends.llvm.bridge import Bridge
from s2sgrad.backends.llvm.owners import Owners, release
from s2sgrad.backends.llvm.utilities import INT32, INT64, POINTER, internal_function


class Frame:
    """The function takes addresses for its result, exception and slots, and gives a status."""

    def __init__(self, context: Any, module: Any, parameters: Sequence[Any]) -> None:
        exception = context.call_conv.get_function_type(types.none, ()).args[1]
        places = [POINTER, exception, POINTER.as_pointer()]
        builder = internal_function(module, "body", INT32, [*places, *parameters])
        self.function = builder.function
        _, _, slots, *self.parameters = self.function.args
        slots.add_attribute("noalias")
        self.bridge = Bridge(context, builder, Owners(builder, slots))

    def give(self, results: Sequence[Any]) -> None:
        """Return the results, as the fields of a structure."""
        builder, layout = self.bridge.builder, ir.LiteralStructType([each.type for each in results])
        place = builder.bitcast(self.function.args[0], layout.as_pointer())
        for k, each in enumerate(results):
            builder.store(each, cgutils.gep_inbounds(builder, place, 0, k))
        builder.ret(INT32(0))

    def call(self, builder: Any, result: Any, exception: Any, arguments: Sequence[Any]) -> Any:
        count = len(self.bridge.owners)
        slots = cgutils.alloca_once(builder, POINTER, size=count)
        cgutils.memset(builder, slots, INT64(8 * count), 0)
        places = [builder.bitcast(result, POINTER), exception, slots]
        status = builder.call(self.function, [*places, *arguments])
        if count:
            release(builder, slots, count)
        return status
