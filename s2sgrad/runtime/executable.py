"""A compiled program, called with Python's values."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from s2sgrad.backends.routines import Journal, Routines
from s2sgrad.core.device_arrays import DeviceArray, on_the_host
from s2sgrad.core.errors import TapeTooLargeError
from s2sgrad.core.trees import refill
from s2sgrad.frontend.calling.draws import Draw
from s2sgrad.frontend.outside.boundary import Call, decoder
from s2sgrad.frontend.outside.program import Changes, Program, Pullback
from s2sgrad.ir.nodes import Function
from s2sgrad.ir.printer import show
from s2sgrad.runtime.aliasing import refuse_overlaps, refuse_shared_containers
from s2sgrad.runtime.cache import Cache
from s2sgrad.runtime.explanation import explanation
from s2sgrad.runtime.kernels import Kernels, Needs


class Executable:
    def __init__(
        self,
        program: Program,
        in_full: Callable[[], Program],
        needs: Needs,
        cache: Cache | None,
        with_snapshots: Callable[[], "Executable"],
    ) -> None:
        """`program` may have come from the cache, without the bodies of its functions.

        `with_snapshots` gives the same with one more level of loops checkpointed.
        """
        self.with_snapshots = with_snapshots
        self.program, self.in_full, backward = program, in_full, program.backward
        self.functions = _functions_of(program)
        self.writable = program.uses.written if program.changes else []
        can_rerun = not self.writable and backward is None
        needs = replace(
            needs,
            writable=() if needs.is_frozen else self.writable,
            has_derivatives=program.captures.has_derivatives,
            starts_guarded=needs.starts_guarded
            or (program.captures.has_derivatives and not can_rerun),
            wants_threads=program.captures.wants_threads,
        )
        self.kernels = Kernels(self.functions, lambda: _functions_of(in_full()), needs, cache)
        changes = program.changes or Changes(0, [], program.result)
        self._result = decoder(changes.result)
        self._changes = [(fetch, decoder(tree)) for fetch, tree in changes.objects]
        if backward is not None:
            backward.in_full = lambda: _functions_of(in_full())[1]
            backward.run = self._pull_back

    def ir(self) -> str:
        return "\n".join(map(show, _functions_of(self.in_full())))

    def source(self, given: Sequence[Any] | None) -> str:
        return self.kernels.variant(given).module.source

    def explain(self, given: Sequence[Any]) -> str:
        text, stored = explanation(self.kernels.lowered(given), given, self.kernels.needs.target)
        is_over = self.kernels.checks_budget(given) and stored > self.kernels.needs.budget
        return self.with_snapshots().explain(given) if is_over else text

    def __call__(self, call: Call, given: Sequence[Any]) -> Any:
        """`given`: the numbers and arrays among the arguments, then the captured ones."""
        journal = call.outcomes.setdefault(Journal, Journal())
        journal.is_kept |= self.program.captures.learns
        executable, routines = self, self._routines(call, journal)
        while True:
            try:
                return executable._run(call, given, routines)
            except TapeTooLargeError:
                executable = executable.with_snapshots()

    def _routines(self, call: Call | None, journal: Journal | None = None) -> Routines | None:
        captures = self.program.captures
        callbacks = [partial(each, call) for each in captures.routines]
        draws = [k for k, each in enumerate(captures.routines) if isinstance(each, Draw)]
        return (
            Routines(callbacks, captures.sites, journal or Journal(), draws) if callbacks else None
        )

    def _run(self, call: Call, given: Sequence[Any], routines: Routines | None) -> Any:
        program = self.program
        self._check_memory(given)
        if program.captures.changed_kinds:
            refuse_shared_containers(program.captures, call)
        outputs = self._outputs(given, routines)
        result = self._result(call, outputs)
        for container, contents in [
            (fetch(call), new(call, outputs)) for fetch, new in self._changes
        ]:
            refill(container, contents)
        if program.backward is None:
            return result
        shapes = tuple(each.shape for each in outputs[: len(program.backward.dtypes)])
        origin = call if len(program.captures.sites) < len(program.captures.routines) else None
        return result, Pullback(
            program.backward, program.residuals(outputs), shapes, tuple(call.objects), origin
        )

    def _outputs(self, given: Sequence[Any], routines: Routines | None) -> list[Any]:
        passed = self._passed(0, given)
        outputs = self.kernels.run(0, passed, routines)
        if self.writable:
            self._write_back(given, passed, outputs)
        return outputs

    def _pull_back(self, given: list[Any], origin: Call | None) -> list[Any]:
        passed = self._passed(1, list(map(on_the_host, given)))
        return self.kernels.run(1, passed, self._routines(origin))

    def _passed(self, which: int, given: Sequence[Any]) -> list[Any]:
        pairs = zip(given, self.functions[which].parameters, strict=True)
        return [
            plain(each, parameter.dtype) if parameter.rank else each for each, parameter in pairs
        ]

    def _check_memory(self, given: Sequence[Any]) -> None:
        if any(isinstance(each, DeviceArray) for each in given):
            raise TypeError(
                f"an array is on a GPU, but the target is {self.kernels.needs.target!r}: "
                'set target="cuda", or copy the array to the host'
            )
        refuse_overlaps(self.program, given, writes_back=bool(self.writable))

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


def _functions_of(program: Program) -> list[Function]:
    return [program.function, *([program.backward.function] if program.backward else [])]


def plain(array: Any, dtype: np.dtype[Any]) -> Any:
    """Compiled code is specialised on one layout, so any other is copied."""
    is_plain = type(array) is np.ndarray and array.flags.carray and array.dtype == dtype
    # Equal dtypes may have different classes, as `long` and `longlong` do.
    array = array if is_plain else np.array(array, dtype, order="C")
    return array if array.dtype.char not in "qQ" else array.view(np.dtype(dtype.name))
