"""A frozen function with a C signature. docs/deployment.md has the rules for that."""

from collections.abc import Collection
from typing import Any

import numba
import numpy as np
from numba import from_dtype, types
from numba.extending import register_jitable

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves
from s2sgrad.deploy.native_calls import NativeCall
from s2sgrad.deploy.script import tuple_of
from s2sgrad.frontend.things.values import Output
from s2sgrad.ir.nodes import DType
from s2sgrad.runtime.frozen import Frozen, specs_in


def c_function(frozen: Frozen, keys: Collection[Any]) -> Any:
    """It takes the arguments with those `keys`. All others are constants."""
    program = frozen.program
    if program.backward is not None:
        raise UnsupportedError("a C function cannot return a pullback", "Use grad or jacobian.")
    call = _Call(frozen)
    specs = {spec.source: spec for key in keys for spec in specs_in(frozen.arguments[key])}
    constants = frozen.constants(specs)
    names = [
        call.constant(value)
        if k in constants
        else call.parameter(specs[k].type.dtype, np.ndim(value))
        for k, value in enumerate(frozen.given)
    ]
    values = program.function.outputs
    results = [each.position for each in leaves(program.result) if isinstance(each, Output)]
    is_returned = results and values[results[0]].is_float and not values[results[0]].rank
    places = [
        (call.parameter(values[k].dtype, values[k].rank, is_result=True), k)
        for k in results[bool(is_returned) :]
    ]
    blanking = [f"{call.name_for(_blank)}({name}); " for name, k in places if values[k].is_float]
    call.on_failure = "".join(blanking) + "return np.nan"
    call.check(names, names)
    call.run(names)
    for name, k in places:
        if values[k].rank:
            call.require(f"{name}.shape == outputs[{k}].shape")
    for name, k in [*((names[x], k) for x, k in frozen.written().items()), *places]:
        copying = f"{call.name_for(_copy)}({name}, outputs[{k}])"
        call.lines.append(copying if values[k].rank else f"{name}[0] = outputs[{k}]")
    call.lines.append(f"return outputs[{results[0]}]" if is_returned else "return 0.0")
    returned = from_dtype(values[results[0]].dtype) if is_returned else types.float64
    function = call.function("call", call.parameters)
    return numba.cfunc(returned(*call.parameters.values()))(function)


class _Call(NativeCall):
    def __init__(self, frozen: Frozen) -> None:
        super().__init__(frozen, "return np.nan")
        self.parameters: dict[str, Any] = {}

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
