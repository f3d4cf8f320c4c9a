"""What a `Function` computes: the user's function, or a transform of another derivation."""

import inspect
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from s2sgrad.api.parameters import INSTANCE, Arguments, Key, Parameters
from s2sgrad.autodiff.integers import Shadows, with_shadows
from s2sgrad.core.conforming import Conformer, without_labels
from s2sgrad.core.device_arrays import DeviceArray
from s2sgrad.core.errors import Location, UnsupportedError
from s2sgrad.core.options import Wrt
from s2sgrad.core.pandas_values import is_labelled_class, is_table_class, parts_of, values_of
from s2sgrad.core.records import Labels, Opaque, Packed, Sparse, Stream, Table
from s2sgrad.core.trees import children, leaves, leaves_of, map_instances
from s2sgrad.frontend.calling.inner_derivatives import Tracer
from s2sgrad.frontend.calling.jitted import is_jitted
from s2sgrad.frontend.python_calls.draws import draw_ahead
from s2sgrad.frontend.reading.source import first_line
from s2sgrad.frontend.settings import Settings
from s2sgrad.frontend.translate import translate
from s2sgrad.ir.calls import calls_in
from s2sgrad.lower.loops.dependence import is_separable
from s2sgrad.lower.loops.reruns import ask_for_reruns
from s2sgrad.lower.primal.pipeline import restate
from s2sgrad.optimize.inlining import inline_calls
from s2sgrad.optimize.pipeline import optimize
from s2sgrad.signature.call import Call
from s2sgrad.signature.program import Program
from s2sgrad.signature.specs import Spec, integers_in, spec_of


class Adapter(Protocol):
    """Converts arguments: Python's own, or what stands for them inside differentiated code."""

    def differentiable(self, argument: Any, name: str) -> Any: ...

    def tangent(self, given: Any, like: Any, role: str, owner: str) -> Any: ...


_NUMERIC = np.ndarray | np.generic | DeviceArray


class ValueAdapter(Conformer):
    takes_integers = True

    def __init__(self, call: Call) -> None:
        self.call = call

    def with_tables(self, tree: Any) -> Any:
        # Most calls hold no opaque object, and need no further walk.
        return map_instances(Opaque | Table, self._as_table, tree) if self.call.objects else tree

    def _as_table(self, obj: Any) -> Any:
        if not (isinstance(obj, Opaque) and is_table_class(obj.kind)):
            return obj
        call, table = self.call, self.call.objects[obj.place]
        if not is_labelled_class(obj.kind):
            return call.encoded(values_of(table))
        values, *indexes = map(call.encoded, parts_of(table))
        return Table(obj.kind, values, tuple(map(Labels, indexes)))

    def check_labels(self, given: Table, like: Table, role: str, owner: str) -> None:
        ours, theirs = (
            [self.call.objects[x.index.place] for x in y.all_labels] for y in (given, like)
        )
        if not all(a.equals(b) for a, b in zip(ours, theirs, strict=False)):
            raise ValueError(f"{role} has other labels than {owner}")

    def differentiable(self, argument: Any, name: str) -> Any:
        argument = self.with_tables(argument)
        is_container = children(argument) is not None and not isinstance(argument, Sparse | Stream)
        if is_container or isinstance(argument, _NUMERIC | float | int):
            return as_floats(argument)
        if argument is None or isinstance(argument, str | bytes) or inspect.isroutine(argument):
            raise TypeError(
                f"cannot differentiate with respect to {name}, which is {argument!r}: set `wrt`"
            )
        raise UnsupportedError(
            f"differentiating with respect to {name}, of type "
            f"{getattr(argument, 'kind', type(argument)).__name__}, is not supported",
            "Pass numbers and arrays, or tuples, lists, dicts or plain objects of them.",
        )

    def tangent(self, given: Any, like: Any, role: str, owner: str) -> Any:
        return self.conform(self.with_tables(given), like, role, owner)


def as_floats(argument: Any) -> Any:
    """Integers that are given directly as a `wrt` argument are read as float64."""
    if isinstance(argument, _NUMERIC) and argument.dtype.kind in "iu":
        return argument.astype(np.float64)
    if isinstance(argument, Table):
        return replace(argument, all_values=as_floats(argument.all_values))
    if isinstance(argument, Packed) and argument.values.dtype.kind == "i":
        return Packed(as_floats(argument.values), argument.kind and float)
    if _has_only_integers(argument) and type(argument) is list:
        return list(map(as_floats, argument))
    return float(argument) if type(argument) is int else argument


def _has_only_integers(obj: Any) -> bool:
    if isinstance(obj, Packed):
        return bool(obj.values.dtype.kind == "i")
    if type(obj) is list:
        return all(map(_has_only_integers, obj))
    return type(obj) is int or isinstance(obj, np.integer)


class Derivation:
    name: str
    parameters: Parameters
    location: Location | None
    checks_shapes = False  # Whether `prepare` compares the shapes of arguments.
    starts_guarded = False  # Whether its result would not show a NaN from an unguarded product.

    def prepare(self, arguments: Arguments, adapter: Adapter) -> Arguments:
        """Check and convert the arguments of a call."""
        return arguments

    def call_with(self, arguments: Arguments) -> tuple[Call, Arguments]:
        """Starts a call from Python, and encodes its arguments as trees of numbers and arrays."""
        call = Call(arguments)
        encoded = {key: call.encoded(each) for key, each in arguments.items()}
        prepared = self.prepare(encoded, ValueAdapter(call))
        call.given = [each for each in leaves(prepared) if spec_of(each, False) is not None]
        return call, prepared

    def build(self, specs: Arguments, settings: Settings) -> Program:
        raise NotImplementedError

    def translate(self, specs: Arguments, settings: Settings) -> Program:
        """Translates the user's function, with the arguments that this derivation gives it."""
        raise NotImplementedError

    def users_function(self) -> Any:
        """The function that `translate` reads. None if the recipe does not tell all of how."""
        return None

    def own_keys(self, option: Wrt) -> tuple[Key, ...]:
        """Maps the parameters that an option of the user's function names to this one's keys."""
        return self.parameters.keys(option)

    def recipe(self) -> list[Any]:
        """Lists the transforms of the user's function, with their settings, for the cache."""
        return []

    def program(
        self, specs: Arguments, settings: Settings, *, results_only: bool = False
    ) -> Program:
        program = self.build(specs, settings)
        if results_only:
            program.drop_changes()
        return replace(
            program, function=optimize(program.function, whole_arrays=settings.whole_arrays)
        )


class Plain(Derivation):
    """The user's function. A method takes its instance by keyword, so that positions skip it."""

    def __init__(self, function: Any, *, is_method: bool = False) -> None:
        self.function, self.is_method = function, is_method
        function = function.py_func if is_jitted(function) else function
        name = getattr(function, "__name__", "function")
        self.name = name if name.isidentifier() else "function"
        self.parameters = Parameters.of(function, self.name, is_method=is_method)
        code = getattr(function, "__code__", None)
        self.location = code and first_line(code)

    def users_function(self) -> Any:
        return self.function

    def recipe(self) -> list[Any]:
        return [self.is_method]

    def place(self, key: Key) -> Key:
        """Returns the key under which the Python function takes that argument."""
        if not self.is_method:
            return key
        return 0 if key == INSTANCE else key + 1 if isinstance(key, int) else key

    def places(self, option: Wrt) -> Any:
        places = tuple(map(self.place, self.parameters.keys(option)))
        return places if isinstance(option, tuple) else places[0]

    def build(self, specs: Arguments, settings: Settings) -> Program:
        if settings.primal is not None and settings.tracer is None:
            return settings.primal
        return self.translate(specs, settings)

    def translate(self, specs: Arguments, settings: Settings) -> Program:
        named = {
            self.place(key): (self.parameters.name(key), tree, settings.keys.get(key, key))
            for key, tree in specs.items()
        }
        outputs = self.places(settings.options.outputs)
        tracer: Tracer | None = settings.tracer
        if tracer is not None:
            return tracer.translate(self.function, self.name, named, outputs, settings)
        static = leaves(self.places(settings.options.static))
        program = translate(self.function, self.name, named, outputs, static, settings)
        if settings.target == "cuda":
            program.function = draw_ahead(program.function, program.captures, is_separable)
        if settings.frozen_for:
            # Frozen code runs without pandas.
            program.result = without_labels(program.result)
            if program.changes:
                program.changes.result = without_labels(program.changes.result)
        return program


class Transform(Derivation):
    """A derivative of `inner` with respect to some of its parameters."""

    suffix = ""
    order = 1
    keeps_calls = True  # False if it works only on a function whose callees are inlined.

    def __init__(self, inner: Derivation, wrt: Wrt) -> None:
        self.inner, self.is_tuple = inner, isinstance(wrt, tuple)
        self.keys = inner.parameters.keys(wrt)
        self.checks_shapes = self.checks_shapes or inner.checks_shapes
        self.name, self.location = f"{inner.name}_{self.suffix}", inner.location
        self.parameters = Parameters(inner.parameters.signature, self.name)

    def inherited_wrt(self) -> Wrt:
        """Returns `wrt` as this derivation's own callers would write it."""
        keys = tuple(map(self.own_key, self.keys))
        return keys if self.is_tuple else keys[0]

    def own_key(self, key: Key) -> Key:
        """Returns this derivation's key for an argument of the inner one."""
        return key

    def own_keys(self, option: Wrt) -> tuple[Key, ...]:
        return tuple(map(self.own_key, self.inner.own_keys(option)))

    def prepare(self, arguments: Arguments, adapter: Adapter) -> Arguments:
        for key in self.keys:
            name = self.inner.parameters.name(key)
            if key not in arguments:
                raise TypeError(f"{self.name} is taken with respect to {name}, which was not given")
            arguments[key] = adapter.differentiable(arguments[key], name)
        return self.inner.prepare(arguments, adapter)

    def primals(self, arguments: Arguments) -> Arguments:
        """Returns the arguments that the inner derivation takes, without any tangents."""
        return arguments

    def inward(self, specs: Arguments, settings: Settings) -> tuple[Arguments, Settings]:
        """Returns the specs and settings that the inner derivation is built for."""
        moves = settings.moves_integers or bool(self.integers(specs))
        moving = {x.source for x in leaves_of(Spec, [specs[key] for key in self.keys])}
        order, every = settings.order + self.order, settings.moving | moving
        return specs, replace(settings, order=order, moving=every, moves_integers=moves)

    def integers(self, primals: Arguments) -> list[Spec]:
        """Returns the integers in the `wrt` arguments that may get a derivative."""
        return list(integers_in([primals[key] for key in self.keys]))

    def translate(self, specs: Arguments, settings: Settings) -> Program:
        return self.inner.translate(*self.inward(specs, settings))

    def recipe(self) -> list[Any]:
        settings = {k: v for k, v in vars(self).items() if isinstance(v, str | int | tuple)}
        return [
            *self.inner.recipe(),
            type(self).__name__,
            settings,
            list(self.parameters.signature.parameters),
        ]

    def users_function(self) -> Any:
        return self.inner.users_function() if type(self).translate is Transform.translate else None

    def grouped(self, trees: list[Any]) -> Any:
        return tuple(trees) if self.is_tuple else trees[0]


@dataclass
class Inner(Program):
    """What a transform is applied to: a program in which integers may have float shadows."""

    shadows: Shadows = field(default_factory=Shadows)


def inner_program(transform: Transform, specs: Arguments, settings: Settings) -> Inner:
    program = transform.inner.program(*transform.inward(specs, settings), results_only=True)
    if program.backward is not None:
        raise UnsupportedError(
            f"{transform.inner.name} returns a pullback, which cannot be differentiated",
            "Apply vjp last, or use jacobian.",
        )
    inner = Inner(**vars(program))
    integers = transform.integers(primals := transform.primals(specs))
    if (integers or not transform.keeps_calls) and calls_in(inner.function):
        inner.function = optimize(inline_calls(inner.function), whole_arrays=settings.whole_arrays)
    if integers:
        # What is compiled in is a key, an axis or a count.
        given = leaves_of(Spec, primals)
        exact = [each for each in integers if None in program.captures.exact.get(each.source, ())]
        positions = [given.index(each) for each in integers if each not in exact]
        unknown = set(program.uses.held_constant)
        inner.function, inner.shadows = with_shadows(inner.function, positions, unknown)
    if settings.target == "cpu" and transform.keeps_calls and not settings.watched:
        inner.function = restate(
            inner.function,
            may_guess=settings.guesses_sizes,
            may_buffer=settings.options.memory is None,
        )
    if settings.target != "numpy":
        ask_for_reruns(inner.function, on_device=settings.target == "cuda")
    return inner
