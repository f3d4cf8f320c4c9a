"""Lowers and emits a program once for each kind of call, and runs the right version."""

import os
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from s2sgrad.autodiff.checkpoints import OVER_BUDGET
from s2sgrad.backends.cuda.writing import write_device_module
from s2sgrad.backends.interface import Interface, Parameter
from s2sgrad.backends.routines import Routines
from s2sgrad.backends.source.module import Module, write_module
from s2sgrad.core.errors import InternalError, NotFiniteError
from s2sgrad.core.options import Options
from s2sgrad.core.progress import Compilation, History, phase
from s2sgrad.ir.calls import all_ops
from s2sgrad.ir.nodes import INT, Function, Type, Value
from s2sgrad.ir.regions import FOR, trip_count
from s2sgrad.lower.cleanup.annotations import has_guards
from s2sgrad.lower.estimates import Estimates
from s2sgrad.lower.memory.arguments import MemoryUse, address_by_strides, memory_use
from s2sgrad.lower.pipeline import lower
from s2sgrad.lower.tuning import SPARE_MEMORY, Tuning
from s2sgrad.optimize.pipeline import optimize
from s2sgrad.runtime.cache import Cache
from s2sgrad.runtime.compiled_module import CompiledModule, too_nested, within_recursion_limit
from s2sgrad.runtime.loading import collector_paused, thread_count
from s2sgrad.runtime.loop_checks import loop_checker, passes_to_check
from s2sgrad.runtime.passing import has_strides, is_touched_sparsely
from s2sgrad.runtime.retries import Plan, with_retries

# An array of this many elements, or an integer or a loop of this many passes, makes a call large.
LARGE_ARRAY, LARGE_COUNT = 1024, 256
# Nested loops multiply, so a size that is this much smaller is enough, by the depth of the nest.
FOR_NESTS = (1, 1, 8, 8, 16)
# A pullback is lowered before its arguments are known.
_NO_CALL: dict[str, Any] = dict.fromkeys(["example", "typical", "show_loops"])


@dataclass(frozen=True)
class Needs:
    """What the calls of a program ask of its code."""

    target: str
    options: Options
    budget: int = 0  # In bytes.
    written: Sequence[int] = ()  # The parameters whose final contents are the last outputs.
    writable: Collection[int] = ()  # Those of them whose memory the code takes over.
    overwritten: Collection[int] = ()
    least_size: int = 0  # Of an axis of an argument, unless that is compiled in.
    has_derivatives: bool = False  # Whether the user's function itself takes any.
    starts_guarded: bool = False  # Where no second run is possible, or none would be called for.
    wants_threads: bool = False
    depth: int = 0  # Of the deepest nest of loops.
    is_plain: bool = False  # Whether it is the user's function itself, and no derivative.
    keeps_order: bool = False  # See `Settings`.
    is_frozen: bool = False  # Whether it runs without this package, so that nothing can recompile.


@dataclass(frozen=True)
class Level:
    """What one specialisation assumes of its calls."""

    is_large: bool = False
    guesses_sizes: bool = True
    fixes_lengths: bool = True  # See `short_loops`.
    spares_threads: bool = True  # See `parallelize`.
    # On a device, which loops get the threads depends on how long each is.
    magnitudes: tuple[int, ...] = ()
    strided: tuple[int, ...] = ()  # Arguments that are not to be copied for their layout.
    is_exact: bool = False  # For one run, after a near tie.


class Specializations:
    """A program's functions, lowered as the calls so far require. No call undoes an upgrade.

    Small calls get plain loops, and the first large one brings threads and the like. Those take the
    slices and broadcasts of that call for granted, until another call differs.

    The last function first runs with plain products, and again with guarded ones if that gives
    NaN or inf: guarding every product against zero times infinity would slow every call.
    """

    def __init__(
        self,
        signatures: Sequence[Function],
        functions: Callable[[], Sequence[Function]],
        needs: Needs,
        cache: Cache | None = None,
        compilation: Compilation | None = None,
    ) -> None:
        self.signatures, self.needs = signatures, needs
        self._functions, self._cache = functions, cache
        self._compilation = compilation or History(signatures[0].name).start("")
        self._is_eager = bool(os.environ.get("S2SGRAD_ALWAYS_LARGE"))
        self._scale = FOR_NESTS[min(needs.depth, len(FOR_NESTS) - 1)]
        self._level = Level(is_large=needs.wants_threads or self._is_eager)
        self._modules: dict[tuple[Level, bool], CompiledModule] = {}
        self._lock = threading.RLock()

    def compiled(
        self, arguments: Sequence[Any] | None = None, guarded: bool = False
    ) -> CompiledModule:
        """Returns the code for such a call of the first function, or else for the latest call."""
        return self.compiled_at(self.reach(arguments), guarded, arguments)

    def reach(self, arguments: Sequence[Any] | None) -> Level:
        """Raises the level as far as a call with these arguments needs, and returns it."""
        parameters = self.signatures[0].parameters
        if not self._level.is_large and any(map(self._is_large, arguments or (), parameters)):
            self._level = Level(is_large=True)
        if self.needs.target == "cuda" and arguments is not None:
            magnitudes = _magnitudes(arguments, parameters)
            self._level = replace(self._level, magnitudes=magnitudes)
        return self._level

    def compiled_at(
        self, level: Level, guarded: bool, example: Sequence[Any] | None
    ) -> CompiledModule:
        key = level, guarded or self.needs.starts_guarded
        if key not in self._modules:
            with self._lock:
                if key not in self._modules:
                    if self._modules:
                        self._compilation = self._compilation.history.start(self._reason(*key))
                    with self._compilation.running("using the cache"):
                        self._modules[key] = self._make(*key, example)
        return self._modules[key]

    def _reason(self, level: Level, guarded: bool) -> str:
        """Why none of the modules so far will do."""
        latest, _ = next(reversed(self._modules))
        reasons = {
            "a result was NaN or inf, so products need guards": (level, False) in self._modules
            and guarded,
            "a sum that is compared came near a tie": level.is_exact,
            "the slices or broadcasts differ from an earlier call's": level.guesses_sizes
            != latest.guesses_sizes,
            "a short axis differs from an earlier call's": level.fixes_lengths
            != latest.fixes_lengths,
            "inner loops have become long enough for threads": level.spares_threads
            != latest.spares_threads,
            "a call was large enough for threads and vectors": level.is_large != latest.is_large,
            "only a small part of a strided array is read": level.strided != latest.strided,
        }
        return next((text for text, holds in reasons.items() if holds), "the sizes have changed")

    def checks_budget(self, arguments: Sequence[Any]) -> bool:
        return OVER_BUDGET in self.compiled(arguments).module.failures.values()

    def lowered(self, arguments: Sequence[Any]) -> list[Function]:
        """Returns the functions as they are lowered for such arguments."""
        tuning = self._tuning(self.reach(arguments))
        example = arguments if self._level.guesses_sizes else None
        tuning = replace(tuning, example=example, typical=arguments)
        return self._lower(tuning, self.needs.starts_guarded)

    def run(
        self,
        which: int,
        arguments: Sequence[Any],
        plan: Plan,
        routines: Routines | None = None,
        prepare: Callable[[MemoryUse], list[Any]] | None = None,
    ) -> list[Any]:
        """Arrays must be contiguous, or made so by `prepare`. Scalars come back as NumPy's."""
        if plan.for_all_sizes:
            self._level = Level(is_large=True, guesses_sizes=False)
        if plan.for_all_lengths:
            self._level = replace(self._level, is_large=True, fixes_lengths=False)
        if plan.is_grown:
            self._level = replace(self._level, is_large=True, spares_threads=False)
        example = None if which else arguments
        level = replace(self.reach(example), is_exact=plan.is_exact)
        compiled = self.compiled_at(level, False, example)
        if prepare:
            level = replace(level, strided=self._strided(arguments, compiled.module.memory))
        compiled = self.compiled_at(level, plan.is_guarded, example)
        interface = compiled.interfaces[which]
        passed = prepare(compiled.module.memory) if prepare else arguments
        pairs = zip(passed, interface.parameters, strict=True)
        repeats = compiled.module.may_repeat or interface.checks_finite
        with routines.from_the_start(repeats=repeats) if routines else nullcontext():
            outputs = compiled.run(which, [_as_passed(x, like.type) for x, like in pairs])
        if outputs is ...:
            raise NotFiniteError
        if outputs is NotImplemented:
            raise InternalError(f"{self.signatures[which].name} was given the wrong arguments")
        return list(outputs)

    def _strided(self, arguments: Sequence[Any], use: MemoryUse) -> tuple[int, ...]:
        """Returns the strided arrays of which so little is read that a copy would not pay."""
        pairs = zip(arguments, self.signatures[0].parameters, strict=True)
        return tuple(
            k
            for k, (x, like) in enumerate(pairs)
            if like.rank and is_touched_sparsely(x, use.touches[k]) and has_strides(x, like.dtype)
        )

    @collector_paused()
    def _make(self, level: Level, guarded: bool, example: Sequence[Any] | None) -> CompiledModule:
        needs, cache = self.needs, self._cache
        # A wrong guess in a second run would come too late, after the first one's prints.
        guesses = level.guesses_sizes and guarded == self.needs.starts_guarded
        tuning = self._tuning(level)
        key = tuning, guesses, guarded, level
        module = cache.load_module(key) if cache else None
        if module is None:
            sized = replace(tuning, example=example if guesses else None, typical=example)
            if example is not None and passes_to_check() and not needs.is_frozen:
                sized = replace(sized, show_loops=loop_checker(example))
            with cache.steps.in_use() if cache else nullcontext():
                module = self._write(sized, guarded, level)
            if cache:
                cache.save_module(key, module)
        checks = module.needs_guards and not (guarded or needs.is_frozen)
        common = Interface(
            (),
            threads=tuning.threads if module.has_threads else 1,
            pools_memory=level.is_large or module.has_threads or module.grows_arrays,
        )
        interfaces = [
            replace(
                common,
                parameters=self._parameters(each, level),
                results=tuple(value.type for value in each.outputs),
                checks_finite=checks and each is self.signatures[-1],
            )
            for each in self.signatures
        ]
        interfaces[0] = self._with_strides(interfaces[0], module.memory.strided)
        options, record = needs.options, self._compilation
        return CompiledModule(module, needs.target, interfaces, options, record, needs.is_frozen)

    def _with_strides(self, interface: Interface, strided: list[int]) -> Interface:
        parameters, results = list(interface.parameters), list(interface.results)
        written = self.needs.written
        for k in strided:
            kind = parameters[k].type
            parameters[k] = Parameter(Type(kind.dtype, (None,)), parameters[k].is_written)
            parameters += [Parameter(Type(INT))] * (1 + 2 * len(kind.sizes))
            if parameters[k].is_written:
                results[written.index(k) - len(written)] = parameters[k].type
        return replace(interface, parameters=tuple(parameters), results=tuple(results))

    def _tuning(self, level: Level) -> Tuning:
        needs = self.needs
        threads = thread_count(needs.options) if needs.target == "cpu" else 1
        may_retry = not (needs.is_frozen or needs.keeps_order)
        return Tuning(
            level.is_large,
            threads,
            checks_budget=(level.is_large and not needs.is_frozen)
            or needs.options.memory is not None,
            may_invert=not needs.has_derivatives,
            may_filter=may_retry and not level.is_exact,
            fixes_lengths=level.fixes_lengths and may_retry,
            spares_threads=level.spares_threads and may_retry,
            spare_memory=min(needs.options.memory or SPARE_MEMORY, SPARE_MEMORY) // threads,
            is_eager=self._is_eager,
        )

    def _limit(self, parameter: Value) -> int | None:
        if parameter.rank:
            return LARGE_ARRAY // self._scale
        return LARGE_COUNT // self._scale if parameter.dtype == INT else None

    def _is_large(self, argument: Any, parameter: Value) -> bool:
        limit = self._limit(parameter)
        return limit is not None and bool((argument.size if parameter.rank else argument) >= limit)

    def _parameters(self, function: Function, level: Level) -> tuple[Parameter, ...]:
        if function is not self.signatures[0]:
            return tuple(Parameter(each.type) for each in function.parameters)
        writable, least_size = self.needs.writable, self.needs.least_size
        return tuple(
            Parameter(
                each.type, k in writable, least_size, None if level.is_large else self._limit(each)
            )
            for k, each in enumerate(function.parameters)
        )

    @within_recursion_limit()
    @phase("lowering")
    def _lower(self, tuning: Tuning, guarded: bool) -> list[Function]:
        functions, needs = self._functions(), self.needs
        if any(_has_long_loop(each, LARGE_COUNT // self._scale) for each in functions):
            tuning = replace(tuning, is_large=True)
        lowered = []
        for each in functions:
            own = tuning if each is functions[0] else replace(tuning, **_NO_CALL)
            is_guarded = guarded or each is not functions[-1]
            has_no_wrapper = needs.target == "cuda" or needs.is_frozen
            if has_no_wrapper and not is_guarded:
                own = replace(own, checks_finite=has_guards(each))
            lowered.append(lower(each, needs.target, needs.writable, own, guarded=is_guarded))
        return lowered

    @within_recursion_limit()
    @phase("writing source")
    def _write(self, tuning: Tuning, guarded: bool, level: Level) -> Module:
        needs = self.needs
        lowered = self._lower(tuning, guarded)
        use = memory_use(lowered[0], needs.writable, Estimates(lowered[0], tuning.typical))
        strided = [k for k in level.strided if k not in (*use.moved, *needs.overwritten)]
        if needs.target == "numpy":
            use.any_layout = strided
        else:
            use.strided = [k for k in strided if address_by_strides(lowered[0], k)]
        try:
            if needs.target == "cuda":
                module = write_device_module(lowered)
            else:
                # `fastmath` would remove guards, and frozen code's tests of its results.
                fastmath = needs.options.fastmath and not (guarded or needs.is_frozen)
                module = write_module(lowered, needs.target, fastmath=fastmath)
        except SyntaxError as error:
            raise too_nested(error) from None
        return replace(module, memory=use, needs_guards=has_guards(self._functions()[-1]))


def _as_passed(argument: Any, kind: Type) -> Any:
    if kind.sizes:
        return argument
    return int(argument) if kind.dtype == INT else kind.dtype.type(argument)


def _magnitudes(arguments: Sequence[Any], parameters: Sequence[Value]) -> tuple[int, ...]:
    pairs = zip(arguments, parameters, strict=True)
    sizes = [x.shape if like.rank else [x] for x, like in pairs if like.rank or like.dtype == INT]
    return tuple(magnitude(size) for each in sizes for size in each)


def magnitude(size: int) -> int:
    """Returns the floor of the logarithm to base 16, and at least 1."""
    return max(int(size).bit_length() - 1, 4) // 4


def _has_long_loop(function: Function, least: int) -> bool:
    loops = [(op, trip_count(op)) for op in all_ops(function) if op.primitive is FOR]
    sizes = (n or 0 for op in all_ops(function) for x in op.results for n in x.type.sizes)
    is_long = (op.mode.over_members or (not n.terms and n.constant >= least) for op, n in loops)
    return any(is_long) or max(sizes, default=0) >= LARGE_ARRAY


def auxiliary(
    function: Function, target: str, options: Options
) -> Callable[[list[Any]], list[Any]]:
    """Makes an IR function that the compiler built for its own use callable from Python."""
    function = function if target == "numpy" else optimize(function, whole_arrays=False)
    specializations = Specializations(
        [function], lambda: [function], Needs(target, options, starts_guarded=True)
    )

    def run(given: list[Any]) -> list[Any]:
        pairs = zip(given, function.parameters, strict=True)
        passed = [np.require(x, like.dtype, ["C", "W"]) if like.rank else x for x, like in pairs]
        return with_retries(partial(specializations.run, 0, passed))

    return run
