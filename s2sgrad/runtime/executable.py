"""A compiled program, called with Python's values."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import map_leaves
from s2sgrad.frontend.program import Output, Program
from s2sgrad.ir.printer import show
from s2sgrad.runtime.conforming import conform, float_leaves
from s2sgrad.runtime.kernels import Kernels


class Executable:
    def __init__(self, program: Program, target: str, *, fastmath: bool) -> None:
        self.program = program
        self.functions = [
            program.function,
            *([program.pullback.function] if program.pullback else []),
        ]
        self.writable = program.written if program.writes_back else []
        self.kernels = Kernels(self.functions, target, self.writable, fastmath=fastmath)

    def ir(self) -> str:
        return "\n".join(map(show, self.functions))

    def __call__(self, given: Sequence[Any]) -> Any:
        """`given`: the numbers and arrays among the arguments, then the captured ones."""
        program = self.program
        self._refuse_overlaps(given)
        passed = [
            _plain(each, parameter.dtype) if parameter.rank else each
            for each, parameter in zip(given, program.function.parameters, strict=True)
        ]
        outputs = self.kernels.run(0, passed)
        if self.writable:
            self._write_back(given, passed, outputs)
        result = _filled(program.result, outputs)
        return result if program.pullback is None else (result, self._pullback(outputs))

    def _refuse_overlaps(self, given: Sequence[Any]) -> None:
        parameters = self.program.function.parameters
        for k in self.program.row_major:
            if not given[k].flags.c_contiguous:
                raise UnsupportedError(
                    f"{parameters[k].name} is not in row-major order, and a write depends on "
                    "whether a reshape of it is a view or a copy",
                    "Pass np.ascontiguousarray of it, or take a .copy() of the reshape.",
                )
        for k in self.program.written:
            name = parameters[k].name
            for other in self.program.arrays:
                if other != k and np.shares_memory(given[k], given[other]):
                    raise UnsupportedError(
                        f"{name} is written to, and overlaps {parameters[other].name}",
                        "Pass a copy for one of them.",
                    )
            if not given[k].flags.writeable and not self.writable:
                continue
            if any(
                stride == 0 and size > 1
                for stride, size in zip(given[k].strides, given[k].shape, strict=True)
            ):
                raise UnsupportedError(
                    f"{name} is written to, and its elements overlap one another",
                    "Pass a copy.",
                )

    def _write_back(self, given: Sequence[Any], passed: list[Any], outputs: list[Any]) -> None:
        first = len(outputs) - len(self.writable)
        owners = dict(enumerate(self.writable, first))
        # An argument's memory may have been reused for another array, which must move out first.
        for position, output in enumerate(outputs):
            is_home = position in owners and output is passed[owners[position]]
            if (
                output.ndim
                and not is_home
                and any(np.may_share_memory(output, passed[k]) for k in self.writable)
            ):
                outputs[position] = output.copy()
        for position, k in owners.items():
            final = outputs[position]
            if final is not given[k] and (
                given[k].flags.writeable or not np.array_equal(final, given[k], True)
            ):
                given[k][...] = final

    def _pullback(self, outputs: list[Any]) -> Callable[[Any], Any]:
        backward, kernels = self.program.pullback, self.kernels
        assert backward is not None
        kept = len(backward.function.parameters) - len(backward.seeded)
        residuals = outputs[len(outputs) - kept :]
        # Only shapes and dtypes matter here, and the caller is free to change the real result.
        examples = [np.broadcast_to(each.dtype.type(0), each.shape) for each in outputs]
        like = map_leaves(
            lambda x: examples[x.position] if isinstance(x, Output) else x, self.program.result
        )

        def pullback(cotangent: Any) -> Any:
            """The gradient, given a cotangent with the structure and shapes of the result."""
            seeds = float_leaves(conform(cotangent, like, "the cotangent", "the result"))
            seeds = [_plain(each, each.dtype) if each.ndim else each for each in seeds]
            return _filled(backward.result, kernels.run(1, [*residuals, *seeds]))

        return pullback


def _plain(array: Any, dtype: np.dtype[Any]) -> Any:
    """Compiled code is specialised on one layout, so any other is copied."""
    is_plain = type(array) is np.ndarray and array.flags.carray and array.dtype == dtype
    return array if is_plain else np.array(array, dtype, order="C")


def _filled(template: Any, outputs: Sequence[Any]) -> Any:
    def fill(leaf: Any) -> Any:
        if not isinstance(leaf, Output):
            return leaf
        return outputs[leaf.position].item() if leaf.weak else outputs[leaf.position]

    return map_leaves(fill, template)
