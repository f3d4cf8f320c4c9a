"""Compiles a derivation, for the types of its arguments, into an `Executable`."""

import contextlib
import functools
from dataclasses import replace

from s2sgrad.api.derivation import Derivation, Plain
from s2sgrad.api.parameters import Arguments
from s2sgrad.autodiff.checkpoints import Budget
from s2sgrad.backends.cuda.devices import current_device
from s2sgrad.core.errors import DeviceError
from s2sgrad.core.machine import available_memory
from s2sgrad.core.options import Options
from s2sgrad.core.progress import Compilation, History, phase
from s2sgrad.frontend.settings import Settings
from s2sgrad.ir.facts import INT_MAX
from s2sgrad.ir.fingerprint import Anchors
from s2sgrad.ir.regions import repeats
from s2sgrad.lower.cleanup.annotations import may_hide_nan, remove_budget_checks
from s2sgrad.optimize.inlining import outlines_everything
from s2sgrad.runtime.cache import Cache
from s2sgrad.runtime.compiled_module import within_recursion_limit
from s2sgrad.runtime.device_calls import DeviceExecutable
from s2sgrad.runtime.executable import Executable
from s2sgrad.runtime.reachable import IndescribableError
from s2sgrad.runtime.specializations import Needs
from s2sgrad.runtime.translations import StoredTranslation, Translation
from s2sgrad.signature.answers import Profile
from s2sgrad.signature.call import Call
from s2sgrad.signature.paths import Path
from s2sgrad.signature.program import Program
from s2sgrad.signature.specs import SMALL_AXIS


def compile_derivation(
    derivation: Derivation,
    specs: Arguments,
    settings: Settings,
    target: str,
    compilation: Compilation | None = None,
) -> Executable:
    """The translation is found or made now. All else waits, since the cache may hold it."""
    options, first = settings.options, compilation or History(derivation.name).start("")
    needs = Needs(
        target,
        options,
        budget=min(options.memory or _default_budget(target), INT_MAX // 2),
        least_size=(SMALL_AXIS + 1) * settings.specialized,
        starts_guarded=derivation.starts_guarded,
        is_plain=isinstance(derivation, Plain),
        keeps_order=settings.keeps_order,
        is_frozen=bool(settings.frozen_for),
    )
    guesses = settings.guesses_sizes and settings.profile.guesses_sizes
    settings = replace(settings, guesses_sizes=guesses)
    recipe = derivation.recipe(), needs, outlines_everything(), guesses
    with first.running("using the cache"):
        translation = _translation(derivation, specs, settings, recipe)
    primal, first_cache = translation.program, translation.cache
    # What follows may run much later, and must not keep this call's arguments alive.
    settings = replace(settings, call=Call(None))
    needs = replace(needs, starts_guarded=needs.starts_guarded or translation.hides_nan)
    if target == "cpu" and _only_asks_python(primal):
        needs = replace(needs, target="numpy")

    @functools.cache
    def with_levels(levels: int) -> Executable:
        cache = first_cache and first_cache.of_part(levels)
        own = first.history.start("a tape outgrew the `memory` option") if levels else first

        @functools.cache
        @within_recursion_limit()
        @phase("differentiating")
        def in_full() -> Program:
            given = replace(
                settings, primal=translation.in_full(), budget=Budget(needs.budget, levels)
            )
            with cache.steps.in_use() if cache else contextlib.nullcontext():
                return derivation.program(specs, given)

        with own.running("using the cache"):
            program = primal if needs.is_plain else cache.load_program() if cache else None
            if program is None:
                program = in_full()
                if cache:
                    cache.save_program(program)
        kind = DeviceExecutable if target == "cuda" else Executable
        return kind(program, in_full, needs, cache, own, lambda: with_levels(levels + 1))

    return with_levels(0)


def _translation(
    derivation: Derivation, specs: Arguments, settings: Settings, recipe: object
) -> Translation:
    stored = _stored(derivation, specs, settings, recipe)
    if stored and (found := stored.load(settings.call)):
        return found
    with within_recursion_limit(), phase("translating"):
        primal = derivation.translate(specs, settings)
    captures = primal.captures
    hides_nan = captures.hides_nan or (captures.has_derivatives and may_hide_nan(primal.function))
    # A GPU's kernels are named after their lines.
    anchors = Anchors(has_lines=settings.target == "cuda")
    cache = (
        Cache(primal, specs, recipe, anchors, derivation.location)
        if settings.options.cache
        else None
    )
    translation = Translation(primal, lambda: primal, hides_nan, cache)
    if stored and not primal.never_returns:
        stored.save(translation)
    return translation


def _stored(
    derivation: Derivation, specs: Arguments, settings: Settings, recipe: object
) -> StoredTranslation | None:
    """None where the translation depends on more than a key can tell."""
    function, is_first = derivation.users_function(), settings.profile == Profile()
    if function is None or not (settings.options.cache and is_first) or settings.frozen_for:
        return None
    try:
        path = sorted(settings.call.outcomes.get(Path, {}).items())
        return StoredTranslation(function, specs, (recipe, settings.keys, path))
    except IndescribableError:
        return None


def inner_derivative(
    derivation: Derivation, specs: Arguments, options: Options, settings: Settings
) -> Program:
    """Builds a derivative inside other code. It cannot retry, so `memory` checkpoints at once."""
    memory = options.memory or settings.options.memory
    budget = Budget(memory, levels=1) if memory else None
    program = derivation.program(specs, replace(settings, options=options, budget=budget))
    for function in program.functions:
        remove_budget_checks(function, of_growing_tapes=True)
    return program


def _only_asks_python(primal: Program) -> bool:
    """Whether the program only runs up to a call to learn its result, so is not worth compiling."""
    has_loops = any(map(repeats, primal.function.body.walk()))
    return primal.never_returns and primal.captures.learns and not has_loops


def _default_budget(target: str) -> int:
    """Returns half the free memory, rounded to a power of two so that the source seldom changes."""
    memory = available_memory()
    # Source can be written with no GPU.
    with contextlib.suppress(DeviceError):
        memory = current_device().memory() if target == "cuda" else memory
    return 1 << max(memory // 2, 1).bit_length() - 1
