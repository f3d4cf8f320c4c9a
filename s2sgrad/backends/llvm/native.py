"""The function that Numba's own code calls, by its address."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from s2sgrad.backends.interface import Interface
from s2sgrad.backends.llvm.failures import discard
from s2sgrad.backends.llvm.wrapper import NAME, numba_type


def _signature(interface: Interface) -> tuple[Any, list[Any]]:
    results = types.BaseTuple.from_types(list(map(numba_type, interface.results)))
    return results, [numba_type(each.type) for each in interface.parameters]


def _converted(context: Any, builder: Any, values: Any, own: Any, wanted: Any) -> list[Any]:
    """Casts each number from its own type to the wanted one. Arrays stay as they are."""
    return [
        value if isinstance(new, types.Array) else context.cast(builder, value, old, new)
        for value, old, new in zip(values, own, wanted, strict=True)
    ]


def define_entry(context: Any, module: Any, callee: Any, interface: Interface) -> None:
    """Defines the entry, which gives the interface's types whatever the kernel's own are."""
    convention, (returned, kinds) = context.call_conv, _signature(interface)
    function = ir.Function(module, convention.get_function_type(returned, kinds), NAME)
    builder = ir.IRBuilder(function.append_basic_block())
    arguments = convention.decode_arguments(builder, kinds, function)
    kernel = context.declare_function(module, callee)
    status, value = convention.call_function(builder, kernel, callee.restype, kinds, arguments)
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)
    if callee.restype == types.none and len(returned):
        builder.unreachable()  # It raises on every path.
        return
    values = [value] if len(returned) == 1 else cgutils.unpack_tuple(builder, value, len(returned))
    inferred = callee.restype if len(returned) > 1 else [callee.restype] * len(values)
    results = _converted(context, builder, values, inferred, returned)
    packed = context.make_tuple(builder, returned, results)
    convention.return_value(builder, context.get_return_value(builder, returned, packed))


def caller(address: int, interface: Interface, *, raises: bool, before_raising: Any = None) -> Any:
    """An intrinsic that calls the entry on a tuple of arguments, and gives (success, results).

    `before_raising(context, builder)` generates code that runs when the kernel has raised.
    """
    returned, kinds = _signature(interface)

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        convention, given = (
            context.call_conv,
            cgutils.unpack_tuple(builder, operands[0], len(kinds)),
        )
        arguments = _converted(context, builder, given, signature.args[0], kinds)
        # This keeps the caller out of Numba's cache, where the address would go stale.
        pointer = context.add_dynamic_addr(builder, address, "s2sgrad")
        function = builder.bitcast(
            pointer, convention.get_function_type(returned, kinds).as_pointer()
        )
        status, value = convention.call_function(builder, function, returned, kinds, arguments)
        with builder.if_then(status.is_error, likely=False):
            if raises:
                if before_raising:
                    with builder.if_then(status.is_user_exc):
                        before_raising(context, builder)
                convention.return_status_propagate(builder, status)
            else:
                # After Ctrl-C, no other version may run.
                with builder.if_then(status.is_python_exc):
                    convention.return_exc(builder)
                discard(builder, status.code, status.excinfoptr)
        return context.make_tuple(builder, signature.return_type, [status.is_ok, value])

    @intrinsic
    def call(context: Any, arguments: Any) -> Any:
        return types.Tuple([types.boolean, returned])(arguments), generate

    return call
