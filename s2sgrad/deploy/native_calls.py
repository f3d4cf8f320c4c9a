"""The part that `@njit` callers and C callers share: checks, and the choice among versions."""

from collections.abc import Collection, Sequence
from typing import Any

import numba
import numpy as np
from numba.extending import overload, register_jitable

from s2sgrad.backends.llvm.native import caller
from s2sgrad.core.errors import NotFiniteError, OtherSizesError
from s2sgrad.deploy.inputs import Inputs, is_tuned
from s2sgrad.deploy.links import Entry
from s2sgrad.deploy.script import Script, tuple_of
from s2sgrad.deploy.standalone.arguments import overlaps_itself
from s2sgrad.runtime.frozen import Frozen, Version


class NativeCall(Script):
    """A failure raises, unless there is a statement to run `on_failure`."""

    def __init__(self, frozen: Frozen, on_failure: str | None = None) -> None:
        super().__init__()
        self.frozen, self.on_failure = frozen, on_failure
        self.inputs = Inputs()
        self.before_raising: Any = None  # See `caller`.

    def entry(self, parameters: dict[str, Any], returned: Any = None) -> Entry:
        """The lines, compiled for parameters of these names and types."""
        jitted = numba.njit(self.function("call", ["record", *parameters]))
        kinds = numba.intp, *parameters.values()
        jitted.compile(kinds if returned is None else returned(*kinds))
        return Entry(self.frozen, self.inputs, jitted.overloads[kinds])

    def input(self, source: str, position: int, example: Any) -> tuple[str, str]:
        """What Python holds, in row-major order and as it lies. See `Frozen.inputs`."""
        original = f"{self.name_for(self.inputs.reader(source, position, example))}(record)"
        is_strided = self.inputs.is_strided(source, position)
        return f"np.ascontiguousarray({original})" if is_strided else original, original

    def left_out(self, passed: Collection[int]) -> dict[int, tuple[str, str]]:
        """The same for defaults and a method's instance, by position."""
        return {k: self.input("given", k, x) for k, x in self.frozen.constants(passed).items()}

    def captured(self, version: Version) -> list[tuple[str, str]]:
        source = "tuned" if version is self.frozen.tuned else "general"
        return [self.input(source, k, each) for k, each in enumerate(version.captured)]

    def perform(self, names: Sequence[str], originals: Sequence[str]) -> None:
        """Checks, runs, and writes to the arguments, of which `originals` may have any layout."""
        written = self.frozen.written()
        self.check(names, [*originals, *(x for _, x in self.captured(self.frozen.general))])
        # Other threads may write to other elements meanwhile.
        self.lines += [f"snapshot_{k} = {originals[k]}.copy()" for k in written]
        self.run([f"snapshot_{k}" if k in written else x for k, x in enumerate(names)])
        self.before_writing()
        for k, output in written.items():
            writing = self.name_for(_write_changes)
            self.lines.append(f"{writing}({originals[k]}, snapshot_{k}, outputs[{output}])")

    def before_writing(self) -> None:
        """The place for checks on the outputs."""

    def require(self, condition: str, message: str = "") -> None:
        failing = self.on_failure or f"raise ValueError({self.name_for(message)})"
        self.lines += [f"if not ({condition}):", f"    {failing}"]

    def check(self, names: Sequence[str], originals: Sequence[str]) -> None:
        frozen, labels = self.frozen, self.frozen.labels()
        for requirement in frozen.requirements(names, originals):
            self.require(*requirement)
        for k, other in frozen.overlaps(len(originals)):
            self.require(
                f"{self.name_for(_are_apart)}({originals[k]}, {originals[other]})",
                f"{labels[k]} is written to, and overlaps {labels[other]}: pass a copy",
            )
        for k in frozen.overwritten(len(originals)):
            self.require(
                f"not {self.name_for(overlaps_itself)}({originals[k]})",
                f"{labels[k]} is written to, and its elements overlap one another: pass a copy",
            )

    def run(self, names: Sequence[str], which: int = 0) -> None:
        """Leaves the results in `outputs`.

        Any failure of a version that may decline leads on to the last, where a real one recurs.
        """
        tuned, last = self.frozen.tuned, self.frozen.versions[-1]
        is_checked = self.frozen.guarded and (which or self.frozen.program.backward is None)
        second = self.frozen.general if is_checked else None
        self.lines.append("is_done = False")
        if tuned:
            may_decline = tuned.may_raise(OtherSizesError) or tuned.may_raise(NotFiniteError)
            fits = [f"{self.name_for(is_tuned)}(record)"] * (not which)
            self.lines.append(f"if {' and '.join(fits + tuned.conditions(names)) or True}:")
            self.lines.append(f"    {self.call(tuned, names, which, is_last=not may_decline)}")
            self.lines += ["else:"] * bool(second)
        if second:
            self.lines.append("    " * bool(tuned) + self.call(second, names, which, is_last=False))
        self.lines += ["if not is_done:", f"    {self.call(last, names, which, is_last=True)}"]
        if self.on_failure:
            self.require("is_done")

    def call(self, version: Version, names: Sequence[str], which: int, *, is_last: bool) -> str:
        variant, raises = version.variant, is_last and not self.on_failure
        address, interface = variant.entry(which, is_native=True), variant.interfaces[which]
        function = caller(address, interface, raises=raises, before_raising=self.before_raising)
        captured = [] if which else [name for name, _ in self.captured(version)]
        return f"is_done, outputs = {self.name_for(function)}({tuple_of([*names, *captured])})"


register_jitable(overlaps_itself)


@register_jitable
def _write_changes(target: Any, before: Any, after: Any) -> None:
    """Just the elements whose bits differ."""
    new = after.reshape(after.size)
    old_bits, new_bits = _bits(before.reshape(before.size)), _bits(new)
    for k, index in enumerate(np.ndindex(target.shape)):
        if old_bits[k] != new_bits[k]:
            target[index] = new[k]


def _bits(array: Any) -> Any:
    """It as integers, among which NaN equals itself and the two zeros differ."""


@overload(_bits)
def _bits_of(array):  # type: ignore[no-untyped-def]
    if not isinstance(array.dtype, numba.types.Float):
        return lambda array: array
    dtype = np.dtype(f"i{array.dtype.bitwidth // 8}").type
    return lambda array: array.view(dtype)


@register_jitable
def _are_apart(x: Any, y: Any) -> bool:
    """Whether the stretches of memory that they span are."""
    (x_first, x_end), (y_first, y_end) = _span(x), _span(y)
    return bool(x.size == 0 or y.size == 0 or x_end <= y_first or y_end <= x_first)


@register_jitable
def _span(array: Any) -> tuple[Any, Any]:
    first = np.int64(array.ctypes.data)
    end = first + array.itemsize
    for axis in range(array.ndim):
        reach = (array.shape[axis] - 1) * array.strides[axis]
        first, end = first + min(reach, 0), end + max(reach, 0)
    return first, end
