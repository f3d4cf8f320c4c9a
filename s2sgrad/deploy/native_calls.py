"""The part that `@njit` callers and C callers share: checks, and the choice among versions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.extending import register_jitable

from s2sgrad.backends.jit.native import caller
from s2sgrad.core.errors import NotFiniteError, OtherSizesError
from s2sgrad.deploy.script import Script, tuple_of
from s2sgrad.runtime.frozen import Frozen, Version


class NativeCall(Script):
    """A failure raises, unless there is a statement to run `on_failure`."""

    def __init__(self, frozen: Frozen, on_failure: str | None = None) -> None:
        super().__init__()
        self.frozen, self.on_failure = frozen, on_failure

    def constant(self, value: Any) -> str:
        if np.ndim(value):
            return self.name_for(np.array(value, value.dtype.newbyteorder("="), order="C"))
        return self.name_for(np.asarray(value)[()])

    def require(self, condition: str, message: str = "") -> None:
        failing = self.on_failure or f"raise ValueError({self.name_for(message)})"
        self.lines += [f"if not ({condition}):", f"    {failing}"]

    def check(self, names: Sequence[str], originals: Sequence[str]) -> None:
        """`originals`: the same arrays as the caller has them, in any layout."""
        frozen, labels = self.frozen, self.frozen.labels()
        for requirement in frozen.requirements(names, originals):
            self.require(*requirement)
        for k, other in frozen.overlaps():
            self.require(
                f"{self.name_for(_are_apart)}({originals[k]}, {originals[other]})",
                f"{labels[k]} is written to, and overlaps {labels[other]}: pass a copy",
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
            self.lines.append(f"if {' and '.join(tuned.conditions(names)) or True}:")
            self.lines.append(f"    {self.call(tuned, names, which, is_last=not may_decline)}")
            self.lines += ["else:"] * bool(second)
        if second:
            self.lines.append("    " * bool(tuned) + self.call(second, names, which, is_last=False))
        self.lines += ["if not is_done:", f"    {self.call(last, names, which, is_last=True)}"]
        if self.on_failure:
            self.require("is_done")

    def call(self, version: Version, names: Sequence[str], which: int, *, is_last: bool) -> str:
        variant, raises = version.variant, is_last and not self.on_failure
        function = caller(
            variant.entry(which, is_native=True), variant.interfaces[which], raises=raises
        )
        captured = map(self.constant, [] if which else version.captured)
        return f"is_done, outputs = {self.name_for(function)}({tuple_of([*names, *captured])})"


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
