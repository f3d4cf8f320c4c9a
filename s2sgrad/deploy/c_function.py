"""A frozen function with a C signature. docs/deployment.md has the rules for that."""

from collections.abc import Collection
from typing import Any

import numba
import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from s2sgrad.backends.llvm.utilities import INT32, INT64, VOID, call_external
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves, map_leaves
from s2sgrad.deploy.links import Entry, Link
from s2sgrad.deploy.native_calls import NativeCall
from s2sgrad.deploy.script import define, tuple_of
from s2sgrad.ir.nodes import DType, Function
from s2sgrad.runtime.frozen import Frozen
from s2sgrad.signature.placeholders import Output
from s2sgrad.signature.specs import specs_in


def c_function(frozen: Frozen, keys: Collection[Any]) -> Any:
    """A `cfunc` that takes the arguments with those `keys`, and reads the others from Python."""
    # The caller may go on to change the containers that served as examples.
    examples = frozen.examples | {k: map_leaves(lambda x: x, frozen.examples[k]) for k in keys}
    link = Link(frozen, lambda: examples, lambda each: _entry(each, keys))
    signature = link.first.compiled.signature
    parameters = [f"p{k}" for k in range(len(signature.args) - 1)]
    body = [f"return through({tuple_of(parameters)})"]
    function = define("call", parameters, body, {"through": _through(link)})
    return numba.cfunc(signature.return_type(*signature.args[1:]))(function)


def _through(link: Link) -> Any:
    """An intrinsic that calls the link's current entry with a tuple of the arguments."""
    returned = link.first.compiled.signature.return_type

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        given = cgutils.unpack_tuple(builder, operands[0], len(signature.args[0]))
        result = cgutils.alloca_once(builder, context.get_value_type(returned))
        # C may hold the GIL while it waits for threads of its own.
        is_done = cgutils.alloca_once_value(
            builder, link.check(context, builder, on_any_thread=False)
        )
        is_raised = cgutils.alloca_once_value(builder, builder.not_(builder.load(is_done)))
        with builder.if_then(builder.load(is_done)):
            status, value = link.call(context, builder, given)
            builder.store(value, result)
            builder.store(status.is_ok, is_done)
            builder.store(status.is_python_exc, is_raised)
        with builder.if_then(builder.load(is_raised), likely=False):
            _report(context, builder)
        with builder.if_then(builder.not_(builder.load(is_done)), likely=False):
            address = INT64(link.first.address)
            builder.store(link.call_at(context, builder, address, [INT64(0), *given])[1], result)
        return builder.load(result)

    return intrinsic(lambda context, arguments: (returned(arguments), generate))


def _report(context: Any, builder: Any) -> None:
    """Prints the pending exception, since C cannot take it. Ctrl-C is left for Python to raise."""
    python = context.get_python_api(builder)
    lock, interrupt = python.gil_ensure(), python.get_c_object("PyExc_KeyboardInterrupt")
    matches = call_external(builder, "PyErr_ExceptionMatches", INT32, [interrupt])
    with builder.if_else(cgutils.is_not_null(builder, matches)) as (then, otherwise):
        with then:
            python.err_clear()
            call_external(builder, "PyErr_SetInterrupt", VOID, [])
        with otherwise:
            python.err_write_unraisable(python.get_null_object())
    python.gil_release(lock)


def _entry(frozen: Frozen, keys: Collection[Any]) -> Entry:
    """The entry of the C function. Given a null record, it only fills the results with NaN."""
    program = frozen.program
    if program.backward is not None:
        raise UnsupportedError("a C function cannot return a pullback", "Use grad or jacobian.")
    call = _Call(frozen)
    specs = {spec.source: spec for key in keys for spec in specs_in(frozen.arguments[key])}
    for k, spec in sorted(specs.items()):
        call.names[k] = call.originals[k] = call.parameter(spec.type.dtype, len(spec.type.sizes))
    values = program.function.outputs
    results = [each.position for each in leaves(program.result) if isinstance(each, Output)]
    is_returned = results and values[results[0]].is_float and not values[results[0]].rank
    places = call.places = [
        (call.parameter(values[k].dtype, values[k].rank, is_result=True), k)
        for k in (results[1:] if is_returned else results)
    ]
    blanking = [f"{call.name_for(_blank)}({name}); " for name, k in places if values[k].is_float]
    call.on_failure = "".join(blanking) + "return np.nan"
    call.require("record")
    call.perform()
    for name, k in places:
        copying = f"{call.name_for(_copy)}({name}, outputs[{k}])"
        call.lines.append(copying if values[k].rank else f"{name}[0] = outputs[{k}]")
    call.lines.append(f"return outputs[{results[0]}]" if is_returned else "return 0.0")
    returned = from_dtype(values[results[0]].dtype) if is_returned else types.float64
    return call.entry(call.parameters, returned)


class _Call(NativeCall):
    on_failure = "return np.nan"

    def __init__(self, frozen: Frozen) -> None:
        super().__init__(frozen)
        self.parameters: dict[str, Any] = {}
        self.places: list[tuple[str, int]] = []  # For each result: where it goes, and its output.

    def run(self, function: Function, which: int, arguments: list[str]) -> list[str]:
        outputs = super().run(function, which, arguments)
        self.require("is_done")
        for name, k in self.places:
            if function.outputs[k].rank:
                self.require(f"{name}.shape == {outputs[k]}.shape")
        return outputs

    def parameter(self, dtype: DType, rank: int, *, is_result: bool = False) -> str:
        name, scalar = f"p{len(self.parameters)}", from_dtype(dtype)
        if not (rank or is_result):
            self.parameters[name] = scalar
            return name
        sizes = [f"{name}_{axis}" for axis in range(rank)]
        self.parameters |= {name: types.CPointer(scalar)} | dict.fromkeys(sizes, types.intp)
        for size in sizes:
            self.require(f"{size} >= 0")
        shape = tuple_of(sizes or "1")
        self.lines.append(f"{name}_array = {self.name_for(numba.carray)}({name}, {shape})")
        return f"{name}_array"


@register_jitable
def _copy(target: Any, source: Any) -> None:
    for k in range(target.size):
        target.flat[k] = source.flat[k]


@register_jitable
def _blank(target: Any) -> None:
    for k in range(target.size):
        target.flat[k] = np.nan
