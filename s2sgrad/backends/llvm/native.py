"""The function that Numba's own code calls, by its address."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from s2sgrad.backends.interface import Interface
from s2sgrad.backends.llvm.failures import discard
from s2sgrad.backends.llvm.interrupts import is_interruptible
from s2sgrad.backends.llvm.wrapper import NAME, numba_type


def _signature(interface: Interface) -> tuple[Any, list[Any]]:
    results = types.BaseTuple.from_types(list(map(numba_type, interface.results)))
    return results, [numba_type(each.type) for each in interface.parameters]


def define_entry(context: Any, module: Any, callee: Any, interface: Interface) -> None:
    """It gives a tuple of just the interface's types, whatever was inferred for the kernel."""
    convention, (returned, kinds) = context.call_conv, _signature(interface)
    is_interruptible(module, True)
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
    if len(returned) == 1:
        pairs = [(value, callee.restype)]
    else:
        pairs = [(builder.extract_value(value, k), callee.restype[k]) for k in range(len(returned))]
    results = [
        each if isinstance(kind, types.Array) else context.cast(builder, each, own, kind)
        for (each, own), kind in zip(pairs, returned, strict=True)
    ]
    packed = context.make_tuple(builder, returned, results)
    convention.return_value(builder, context.get_return_value(builder, returned, packed))


def caller(address: int, interface: Interface, *, raises: bool) -> Any:
    """An intrinsic. It takes a tuple of arguments, and gives success and a tuple of results."""
    returned, kinds = _signature(interface)

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        convention, given = context.call_conv, signature.args[0]
        arguments = [
            each if isinstance(kind, types.Array) else context.cast(builder, each, own, kind)
            for each, own, kind in zip(
                cgutils.unpack_tuple(builder, operands[0], len(kinds)), given, kinds, strict=True
            )
        ]
        # This keeps the caller out of Numba's cache, where the address would go stale.
        pointer = context.add_dynamic_addr(builder, address, "s2sgrad")
        function = builder.bitcast(
            pointer, convention.get_function_type(returned, kinds).as_pointer()
        )
        status, value = convention.call_function(builder, function, returned, kinds, arguments)
        with builder.if_then(status.is_error, likely=False):
            if raises:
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
