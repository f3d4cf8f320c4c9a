"""Calls a compiled program with Python's values, and applies its writes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from s2sgrad.backends.routines import Routines
from s2sgrad.core.device_arrays import DeviceArray, on_the_host
from s2sgrad.core.errors import Retry, S2SGradError
from s2sgrad.core.journal import Journal
from s2sgrad.core.progress import Compilation
from s2sgrad.ir.nodes import Function
from s2sgrad.ir.printer import show
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.memory.arguments import MemoryUse
from s2sgrad.runtime.aliasing import refuse_overlaps, refuse_shared_containers
from s2sgrad.runtime.cache import Cache
from s2sgrad.runtime.captured import compiled_guards
from s2sgrad.runtime.explanation import explanation
from s2sgrad.runtime.passing import WORTH_KEEPING, PassedArguments, is_touched_sparsely
from s2sgrad.runtime.retries import Plan, with_retries
from s2sgrad.runtime.specializations import Needs, Specializations
from s2sgrad.signature.call import Call
from s2sgrad.signature.captures import Draw
from s2sgrad.signature.decoding import decoder
from s2sgrad.signature.program import Changes, Program, Progress, Pullback, Uses

_OFTEN = 4


class Executable:
    def __init__(
        self,
        program: Program,
        in_full: Callable[[], Program],
        needs: Needs,
        cache: Cache | None,
        compilation: Compilation,
        with_snapshots: Callable[[], "Executable"],
    ) -> None:
        """`program` may have come from the cache, without the bodies of its functions.

        `with_snapshots` gives the same with one more level of loops checkpointed.
        """
        self.with_snapshots = with_snapshots
        self.program, self.in_full, backward = program, in_full, program.backward
        captures = program.captures
        self.functions = program.functions
        self._current: Callable[[Call], list[Any] | None] = captures.current
        self._uses = 0
        self.uses = program.uses if program.changes else Uses()
        # Whether a call that raises has to be made again, by code that keeps order.
        # A check that has been moved ahead of an exit may also fail where Python would not.
        self.leaves_traces = (needs.is_plain and captures.leaves_traces) or captures.has_clean_ups
        self.leaves_traces |= bool(captures.exits)
        can_rerun = not self.uses.written and backward is None
        self.needs = needs = replace(
            needs,
            written=self.uses.written,
            writable=() if needs.is_frozen else self.uses.in_place,
            overwritten=self.uses.overwritten,
            has_derivatives=captures.has_derivatives,
            starts_guarded=needs.starts_guarded or (captures.has_derivatives and not can_rerun),
            wants_threads=captures.wants_threads,
            depth=captures.depth,
        )
        self.specializations = Specializations(
            self.functions, self._as_run, needs, cache, compilation
        )
        changes = program.changes or Changes(0, [], program.result)
        self._result = decoder(changes.result)
        self._edits = [decoder(tree) for _, tree in changes.objects]
        if backward is not None:
            backward.in_full = lambda: in_full().functions[1]
            backward.run = self._pull_back

    def _as_run(self) -> list[Function]:
        """Returns the functions to lower, without the outputs that only other callers use."""
        program, needs = self.in_full(), self.needs
        changes, copier = program.changes, Rewriter()
        if not (changes and changes.is_other) or needs.is_frozen or needs.target == "cuda":
            return program.functions
        function = copier.run(program.function)
        for k, output in enumerate(function.outputs[: changes.first_output]):
            function.outputs[k] = copier.b.placeholder(output.type)
        return [function]

    def captured(self, call: Call) -> list[Any] | None:
        """As `Captures.current`. The guards of code that is used often are compiled."""
        found = self._current(call)
        self._uses += found is not None
        if self._uses == _OFTEN and found is not None:
            self._current = compiled_guards(self.program.captures, call)
        return found

    def ir(self) -> str:
        return "\n".join(map(show, self.in_full().functions))

    def source(self, given: Sequence[Any] | None) -> str:
        return self.specializations.compiled(given).module.source

    def explain(self, given: Sequence[Any]) -> str:
        text, stored = explanation(self.specializations.lowered(given), given, self.needs.target)
        is_over = self.specializations.checks_budget(given) and stored > self.needs.budget
        return self.with_snapshots().explain(given) if is_over else text

    def prefers_order(self, given: Sequence[Any]) -> bool:
        """Whether code that keeps order would be quicker, since it spares the copy of an array."""
        captures, in_place = self.program.captures, self.uses.in_place
        is_large = any(given[k].size >= WORTH_KEEPING for k in in_place)
        if not is_large or captures.routines or captures.has_derivatives:
            return False
        use = self.specializations.compiled(given).module.memory
        return use.fails_late and any(
            is_touched_sparsely(given[k], use.touches[k]) for k in in_place
        )

    def __call__(self, call: Call, given: Sequence[Any], plan: Plan) -> Any:
        """`given` has the numbers and arrays in the arguments, and then the captured ones."""
        executable = self
        for _ in range(plan.snapshots):
            executable = executable.with_snapshots()
        return executable._run(call, given, plan)

    def _routines(self, call: Call) -> Routines | None:
        captures, numbered = self.program.captures, enumerate(self.program.captures.routines)
        if not captures.routines:
            return None
        journal = call.outcomes.setdefault(Journal, Journal())
        journal.is_kept |= captures.learns or self.leaves_traces
        callbacks = [partial(each, call) for each in captures.routines]
        draws = {k: partial(each.split, call) for k, each in numbered if isinstance(each, Draw)}
        holds_errors = self.needs.keeps_order
        return Routines(callbacks, captures.sites, draws, journal, holds_errors=holds_errors)

    def _run(self, call: Call, given: Sequence[Any], plan: Plan) -> Any:
        program = self.program
        self._check_memory(given)
        if program.captures.changed_kinds:
            refuse_shared_containers(program.captures, call)
        outputs = self._outputs(call, given, plan)
        result = self._decoded_result(call, outputs)
        _apply([edit(call, outputs) for edit in self._edits])
        if program.backward is None:
            return result
        shapes = tuple(each.shape for each in outputs[: len(program.backward.dtypes)])
        origin = call if program.captures.routines else None
        return result, Pullback(
            program.backward, program.residuals(outputs), shapes, tuple(call.objects), origin
        )

    def _decoded_result(self, call: Call, outputs: list[Any]) -> Any:
        return self._result(call, outputs)

    def _outputs(self, call: Call, given: Sequence[Any], plan: Plan) -> list[Any]:
        routines = self._routines(call)
        keeps_order = self.needs.keeps_order and not self.program.captures.learns
        keeps_order &= not self.program.captures.has_derivatives
        passing = PassedArguments(
            given, self.functions[0].parameters, self.uses, keeps_order=keeps_order
        )
        try:
            outputs = self.specializations.run(0, given, plan, routines, passing.passed)
        except (KeyboardInterrupt, MemoryError):
            passing.keep({})
            raise
        except BaseException as error:
            if not (self.needs.keeps_order and is_users_error(error)):
                raise
            progress = call.outcomes.pop(Progress, Progress(list, {}))
            passing.keep(progress.arrays)
            _apply(progress.objects())
            raise (routines and routines.error) or error from error.__cause__
        passing.finish(outputs)
        return outputs

    def _pull_back(self, given: list[Any], origin: Call | None) -> list[Any]:
        given = list(map(on_the_host, given))
        passing = PassedArguments(given, self.functions[1].parameters, Uses())
        return self._run_backward(passing.passed(MemoryUse()), origin)

    def _run_backward(self, passed: list[Any], origin: Call | None) -> list[Any]:
        if origin is not None:
            origin.outcomes[Journal] = origin.outcomes[Journal].resumed()
        routines = None if origin is None else self._routines(origin)
        return with_retries(partial(self.specializations.run, 1, passed, routines=routines))

    def _check_memory(self, given: Sequence[Any]) -> None:
        if any(isinstance(each, DeviceArray) for each in given):
            raise TypeError(
                f"an array is on a GPU, but the target is {self.needs.target!r}: "
                'set target="cuda", or copy the array to the host'
            )
        refuse_overlaps(self.program, given, writes_back=bool(self.uses.written))


def is_users_error(error: BaseException) -> bool:
    """Whether plain Python would have raised `error` too."""
    return not isinstance(error, S2SGradError | Retry | KeyboardInterrupt | MemoryError)


def _apply(edits: list[tuple[Any, ...]]) -> None:
    for edit, *arguments in edits:
        edit(*arguments)
