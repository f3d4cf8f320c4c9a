"""A call of frozen code from Numba's own code, which `@njit` callers and C functions share."""

from typing import Any

import numba
import numpy as np
from numba.extending import overload, register_jitable

from s2sgrad.backends.llvm.native import caller
from s2sgrad.deploy.calls import CallWriter
from s2sgrad.deploy.inputs import Inputs, is_tuned
from s2sgrad.deploy.links import Entry
from s2sgrad.deploy.script import define, indented, tuple_of
from s2sgrad.ir.nodes import Function
from s2sgrad.runtime.aliasing import overlaps_itself
from s2sgrad.runtime.frozen import Frozen, Version


class NativeCall(CallWriter):
    """Reads defaults, globals and a method's instance from a record: see `inputs`."""

    before_raising: Any = None  # See `caller`.

    def __init__(self, frozen: Frozen) -> None:
        super().__init__(frozen)
        self.inputs = Inputs()
        # A global is read where it lies, so it may overlap an argument.
        for k in range(len(frozen.given), len(frozen.general.inputs)):
            self.originals[k] = self.input(frozen.general, k)[1]

    def entry(self, parameters: dict[str, Any], returned: Any = None) -> Entry:
        """Compiles the lines, for parameters of these names and types."""
        jitted = numba.njit(define("call", ["record", *parameters], self.lines, self.namespace))
        kinds = numba.intp, *parameters.values()
        jitted.compile(kinds if returned is None else returned(*kinds))
        return Entry(self.frozen, self.inputs, jitted.overloads[kinds])

    def helper(self, name: str) -> str:
        return self.name_for(_HELPERS[name])

    def input(self, version: Version, position: int) -> tuple[str, str]:
        # The guarded version captures the same values as the general one.
        role = "general" if version.role == "guarded" else version.role
        reader, is_strided = self.inputs.reader(role, position, version.inputs[position])
        original = f"{self.name_for(reader)}(record)"
        return f"np.ascontiguousarray({original})" if is_strided else original, original

    def run(self, function: Function, which: int, arguments: list[str]) -> list[str]:
        ladder = self.ladder(which, arguments, f"{self.name_for(is_tuned)}(record)")
        self.lines += ["while True:", *indented(ladder)]
        return [f"outputs[{k}]" for k in range(len(function.outputs))]

    def call(
        self, version: Version, which: int, arguments: list[str], flag: str | None
    ) -> list[str]:
        """Any failure counts as declining: a real one recurs in the last version."""
        compiled, raises = version.compiled, not (flag or self.on_failure)
        address, interface = compiled.entry(which, is_native=True), compiled.interfaces[which]
        kernel = caller(address, interface, raises=raises, before_raising=self.before_raising)
        line = f"is_done, outputs = {self.name_for(kernel)}({tuple_of(arguments)})"
        return [line, "if is_done:", "    break", f"{flag} = False"] if flag else [line, "break"]


@register_jitable
def _snapshot(array: Any, original: Any) -> Any:
    return original.copy()


@register_jitable
def _write_changes(target: Any, final: Any, before: Any) -> None:
    """Writes only the elements of `final` whose bits differ from `before`."""
    new = final.reshape(final.size)
    old_bits, new_bits = _bits(before.reshape(before.size)), _bits(new)
    for k, index in enumerate(np.ndindex(target.shape)):
        if old_bits[k] != new_bits[k]:
            target[index] = new[k]


def _bits(array: Any) -> Any:
    """The array as integers, among which NaN equals itself and the two zeros differ."""


@overload(_bits)
def _bits_of(array):  # type: ignore[no-untyped-def]
    if not isinstance(array.dtype, numba.types.Float):
        return lambda array: array
    dtype = np.dtype(f"i{array.dtype.bitwidth // 8}").type
    return lambda array: array.view(dtype)


@register_jitable
def _overlap(x: Any, y: Any) -> bool:
    """Whether the ranges of addresses that two arrays span overlap."""
    (x_first, x_end), (y_first, y_end) = _span(x), _span(y)
    return bool(x.size > 0 and y.size > 0 and x_end > y_first and y_end > x_first)


@register_jitable
def _span(array: Any) -> tuple[Any, Any]:
    first = np.int64(array.ctypes.data)
    end = first + array.itemsize
    for axis in range(array.ndim):
        reach = (array.shape[axis] - 1) * array.strides[axis]
        first, end = first + min(reach, 0), end + max(reach, 0)
    return first, end


_HELPERS = {
    "overlap": _overlap,
    "overlaps_itself": register_jitable(overlaps_itself),
    "snapshot": _snapshot,
    "write_changes": _write_changes,
}
