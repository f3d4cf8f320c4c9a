"""From a derivation and example arguments to code that runs without this package."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from s2sgrad.api.compiling import compile_derivation
from s2sgrad.api.derivation import Derivation, Plain
from s2sgrad.api.parameters import Arguments
from s2sgrad.autodiff.checkpoints import OVER_BUDGET
from s2sgrad.backends.interpreter import Interpreter
from s2sgrad.core.conforming import matched
from s2sgrad.core.errors import NotFiniteError, UnsupportedError
from s2sgrad.core.options import Options
from s2sgrad.core.trees import outline
from s2sgrad.frontend.settings import Settings
from s2sgrad.runtime.dispatch import specs_of
from s2sgrad.runtime.executable import Executable
from s2sgrad.runtime.frozen import Frozen, Version
from s2sgrad.runtime.loading import collector_paused
from s2sgrad.runtime.specializations import Level, auxiliary
from s2sgrad.signature.call import Call
from s2sgrad.signature.guards import ValueGuard, spec_guards
from s2sgrad.signature.placeholders import Argument, Output, Parameter, Shared
from s2sgrad.signature.program import Program
from s2sgrad.signature.specs import kinds_of, specs_in


@dataclass(frozen=True)
class Purpose:
    name: str  # For refusals.
    is_native: bool = False  # Whether it has to be machine code for the CPU.
    has_real_examples: bool = True  # Otherwise only the examples' types mean anything.


@collector_paused()
def freeze(
    derivation: Derivation, options: Options, examples: Arguments, purpose: Purpose
) -> Frozen:
    call, arguments = derivation.call_with(examples)
    target = options.resolved_target(call.is_on_device)
    if purpose.is_native:
        if options.target == "cuda" or call.is_on_device:
            raise UnsupportedError(
                f"{purpose.name} runs on the CPU, but the target is 'cuda'",
                'Use with_options(target="cpu").',
            )
        target = "cpu"
    settings = Settings(
        options, False, target, call, auxiliary, Interpreter, frozen_for=purpose.name
    )
    settings = replace(settings, guesses_sizes=False)
    general, tuned = _Translation(derivation, arguments, settings, purpose), None
    settings = replace(settings, specialized=True)
    sized = _Translation(
        derivation, arguments, replace(settings, guesses_sizes=purpose.has_real_examples), purpose
    )
    if sized.results() != general.results():
        # As after a squeeze, the kind of result depends on sizes, so the example's are required.
        if purpose.has_real_examples:
            general = _Translation(derivation, arguments, settings, purpose)
    elif sized.executable.program.backward is None and sized.views() == general.views():
        # With a pullback there is no tuned version: its residuals would differ from the general's.
        tuned = sized.version("tuned")
    plain = general.version("general")
    guarded = general.version("guarded") if plain.may_raise(NotFiniteError) else None
    if tuned and tuned.compiled.module.source == plain.compiled.module.source:
        tuned = None
    captures = plain.program.captures
    return Frozen(
        derivation.name,
        derivation.location,
        derivation.parameters.signature,
        target,
        examples,
        general.specs,
        call.given,
        kinds_of(arguments),
        _tangents(derivation, general.specs),
        isinstance(derivation, Plain) and (captures.leaves_traces or captures.has_clean_ups),
        tuned,
        plain,
        guarded,
        derivation.call_with,
        lambda others: freeze(derivation, options, others, purpose),
    )


class _Translation:
    def __init__(
        self, derivation: Derivation, arguments: Arguments, settings: Settings, purpose: Purpose
    ) -> None:
        self.settings, self.purpose = settings, purpose
        self.specs = specs_of(arguments, settings.specialized)
        self.executable: Executable = compile_derivation(
            derivation, self.specs, settings, settings.target
        )
        self.captured = _captured(self.executable.program, settings)

    def results(self) -> Any:
        program = self.executable.program
        return self._outline(program.result), program.changes and program.uses.written

    def views(self) -> Any:
        program = self.executable.program
        return self._outline(program.changes and program.changes.result)

    def _outline(self, tree: Any) -> Any:
        def described(leaf: Any) -> Any:
            if isinstance(leaf, Shared | Argument):
                return self._outline(leaf.tree if isinstance(leaf, Shared) else leaf.copy)
            if not isinstance(leaf, Output):
                return leaf.position if isinstance(leaf, Parameter) else leaf
            value = self.executable.program.function.outputs[leaf.position]
            return leaf.position, leaf.weak, value.dtype, value.rank

        return outline(tree, described)

    def version(self, role: str) -> Version:
        settings, specializations = self.settings, self.executable.specializations
        example = [*settings.call.given, *self.captured]
        level = (
            specializations.reach(example)
            if self.purpose.has_real_examples
            else Level(is_large=True)
        )
        level = replace(level, guesses_sizes=settings.guesses_sizes)
        compiled = specializations.compiled_at(level, role == "guarded", example)
        if OVER_BUDGET in compiled.module.failures.values():
            self.executable = self.executable.with_snapshots()
            return self.version(role)
        program, guards = self.executable.program, list[ValueGuard]()
        for k, spec in enumerate(specs_in(self.specs)):
            guards += spec_guards(spec, k, program.captures.exact.get(k, {}))
        return Version(role, compiled, program, guards, example)


def _captured(program: Program, settings: Settings) -> list[Any]:
    """The current captured values. Refuses a function that would need Python at each call."""
    captures, call, user = program.captures, settings.call, settings.frozen_for
    count = len(call.given)
    exact = [(position, "exact") for position in range(count)]
    guards = {key: each for key, each in captures.guards.items() if key not in exact}
    no_call = Call(None)
    no_call.objects = call.objects
    values = replace(captures, guards=guards).current(no_call)
    if values is None:
        raise UnsupportedError(
            f"this function asks Python about its arguments at each call, which {user} cannot do",
            "Pass it only numbers, arrays and containers of them, and compare none with `is`.",
        )
    changes = program.changes
    if changes and (changes.objects or any(k >= count for k in program.uses.written)):
        raise UnsupportedError(
            f"this function changes a container or a global array, which {user} cannot do",
            "Return the new contents instead.",
        )
    kinds = Counter(map(type, [*call.containers, *(each(call) for each in captures.containers)]))
    for kind in (each for each in captures.changed_kinds if kinds[each] > 1):
        raise UnsupportedError(
            f"a {kind.__name__} is changed, and {user} cannot test whether another is the same one",
            "Change a copy of it.",
        )
    return values


def _tangents(derivation: Derivation, specs: Arguments) -> dict[int, int]:
    pairs: dict[int, int] = {}

    class Recorder:
        def differentiable(self, argument: Any, name: str) -> Any:
            return argument

        def tangent(self, given: Any, like: Any, role: str, owner: str) -> Any:
            pairs.update((dx.source, x.source) for x, dx in matched(like, given))
            return given

    derivation.prepare(dict(specs), Recorder())
    return pairs
