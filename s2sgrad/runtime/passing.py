"""Passes the caller's arrays to compiled code, and copies the code's writes back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from s2sgrad.ir.nodes import Value
from s2sgrad.lower.memory.arguments import SPARSE, MemoryUse
from s2sgrad.signature.program import Uses

# A smaller array takes less time to copy than a call does.
WORTH_KEEPING = 2**15
# Code may keep all of so small an array in variables, and store even what it has not changed.
MOST_UNPACKED = 64


def is_plain(array: Any, dtype: np.dtype[Any]) -> bool:
    return bool(array.flags.c_contiguous and array.flags.aligned and array.dtype == dtype)


def plain(array: Any, dtype: np.dtype[Any]) -> Any:
    """Compiled code is specialised on one layout, so any other is copied."""
    array = np.asarray(array) if is_plain(array, dtype) else np.array(array, dtype, order="C")
    # Equal dtypes may have different classes, as `long` and `longlong` do.
    return array if array.dtype.char not in "qQ" else array.view(np.dtype(dtype.name))


def is_touched_sparsely(array: Any, touches: float) -> bool:
    return bool(array.size >= max(WORTH_KEEPING, SPARSE * touches))


def has_strides(array: Any, dtype: np.dtype[Any]) -> bool:
    """Whether `array` differs from a plain one only in its strides."""
    is_regular = array.flags.aligned and not any(x % array.itemsize for x in array.strides)
    return bool(is_regular and array.dtype == dtype and not array.flags.c_contiguous)


def write_changes(target: Any, final: Any, before: Any) -> None:
    """Writes only the elements that differ from `before`: another thread may own the others."""
    bits = f"u{final.itemsize}"
    is_changed = np.asarray(final).view(bits) != before.view(bits)
    if is_changed.any():
        np.copyto(target, final, where=is_changed)


class PassedArguments:
    """The arguments of one run.

    A written array is passed itself if the code cannot fail once it has begun to write, or if it
    `keeps_order`. Otherwise the code works on a copy, whose changes are written back at the end.
    """

    def __init__(
        self,
        given: Sequence[Any],
        parameters: Sequence[Value],
        uses: Uses,
        *,
        keeps_order: bool = False,
    ) -> None:
        self.given, self.parameters, self.uses = given, parameters, uses
        self._keeps_order, self._use = keeps_order, MemoryUse()
        self._arrays = list(given)  # What the code works on.
        self._before: dict[int, Any] = {}

    def passed(self, use: MemoryUse) -> list[Any]:
        self._use, self._arrays, self._before = use, list(self.given), {}
        passed, layouts = list(self.given), []
        for k, (array, parameter) in enumerate(zip(self.given, self.parameters, strict=True)):
            if k in self.uses.in_place and not self._can_pass_itself(k):
                self._before[k] = np.array(array, parameter.dtype, order="C")
                array = self._before[k].copy()
            if k in use.strided:
                self._arrays[k], (passed[k], layout) = array, _span(array)
                layouts += layout
            elif parameter.rank:
                is_ready = k in use.any_layout
                self._arrays[k] = passed[k] = (
                    np.asarray(array) if is_ready else plain(array, parameter.dtype)
                )
        return passed + layouts

    def _can_pass_itself(self, k: int) -> bool:
        array, use = self.given[k], self._use
        fits = k in (*use.strided, *use.any_layout) or is_plain(array, self.parameters[k].dtype)
        is_safe = (self._keeps_order or not use.fails_late) and not self._is_unsure(k)
        return is_safe and fits and array.flags.writeable and array.size > MOST_UNPACKED

    def _is_unsure(self, k: int) -> bool:
        """Whether the memory of argument `k` may hold some other array during the run."""
        return k in self._use.moved or k in self.uses.overwritten

    def finish(self, outputs: list[Any]) -> None:
        """Writes back the last outputs, which are the final contents of the written arrays."""
        first, in_place = len(outputs) - len(self.uses.written), self.uses.in_place
        homes = dict(enumerate(self.uses.written, first))
        for position, output in enumerate(outputs):
            k = homes.get(position)
            if k in in_place and (k in self._use.strided or output is self._arrays[k]):
                outputs[position] = self._arrays[k]
            elif output.ndim and any(
                np.may_share_memory(output, self._arrays[j]) for j in in_place
            ):
                outputs[position] = output.copy()
        for position, k in homes.items():
            if k in self._before:
                write_changes(self.given[k], outputs[position], self._before[k])
            elif outputs[position] is not self._arrays[k]:
                self.given[k][...] = outputs[position]

    def keep(self, contents: dict[int, Any]) -> None:
        """Writes back what a failed run had done. `contents` has some arrays as they then were."""
        sure = {k: self._arrays[k] for k in self._before if not self._is_unsure(k)}
        contents = {k: x for k, x in contents.items() if k not in self._use.strided}
        for k, final in (sure | contents).items():
            if k in self._before or k not in self.uses.in_place:
                before = self._before[k] if k in self._before else plain(self.given[k], final.dtype)
                write_changes(self.given[k], final, before)


def _span(array: Any) -> tuple[Any, list[int]]:
    """Returns the memory that `array` spans, and its layout as `address_by_strides` takes it."""
    steps = [each // array.itemsize for each in array.strides]
    reaches = [(size - 1) * step for size, step in zip(array.shape, steps, strict=True)]
    lowest = np.asarray(array)[tuple(slice(None, None, -1 if x < 0 else 1) for x in steps)]
    memory = as_strided(lowest, [sum(map(abs, reaches)) + 1], [array.itemsize])
    return plain(memory, array.dtype), [-sum(x for x in reaches if x < 0), *steps, *array.shape]
