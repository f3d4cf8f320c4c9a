"""What a `Function` computes: the user's function, or a transform of another derivation."""

import inspect
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from s2sgrad.api.parameters import INSTANCE, Arguments, Key, Parameters
from s2sgrad.core.conforming import Conformer
from s2sgrad.core.device_arrays import DeviceArray
from s2sgrad.core.errors import Location, UnsupportedError
from s2sgrad.core.options import Wrt
from s2sgrad.core.records import Opaque, Packed, Sparse, Stream
from s2sgrad.core.tables import is_table_class, values_of
from s2sgrad.core.trees import children, leaves, map_leaves, named_leaves, with_leaves
from s2sgrad.frontend.calling.jitted import is_jitted
from s2sgrad.frontend.findings import Settings
from s2sgrad.frontend.outside.arguments import Spec, spec_of
from s2sgrad.frontend.outside.boundary import Call
from s2sgrad.frontend.outside.program import Program
from s2sgrad.frontend.reading.source import first_line
from s2sgrad.frontend.stage import stage
from s2sgrad.frontend.things.values import Output
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Function, Value
from s2sgrad.lower.device.reruns import ask_for_reruns
from s2sgrad.optimize.pipeline import optimize
from s2sgrad.primitives.creation import zeros_like


class Adapter(Protocol):
    """Converts arguments: Python's own, or what stands for them inside differentiated code."""

    def differentiable(self, argument: Any, name: str) -> Any: ...

    def conformed(self, given: Any, like: Any, role: str, owner: str) -> Any: ...


_NUMERIC = np.ndarray | np.generic | DeviceArray


class ValueAdapter(Conformer):
    def __init__(self, call: Call) -> None:
        self.call = call

    def without_tables(self, tree: Any) -> Any:
        # Most calls hold no opaque object, and need no further walk.
        return map_leaves(self._as_array, tree) if self.call.objects else tree

    def _as_array(self, thing: Any) -> Any:
        is_table = isinstance(thing, Opaque) and is_table_class(thing.kind)
        return self.call.encoded(values_of(self.call.objects[thing.place])) if is_table else thing

    def differentiable(self, argument: Any, name: str) -> Any:
        argument = self.without_tables(argument)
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

    def conformed(self, given: Any, like: Any, role: str, owner: str) -> Any:
        return self.conform(self.without_tables(given), like, role, owner)


def as_floats(argument: Any) -> Any:
    """Integers that are given directly as a `wrt` argument are read as float64."""
    if isinstance(argument, _NUMERIC) and argument.dtype.kind in "iu":
        return argument.astype(np.float64)
    if isinstance(argument, Packed) and argument.values.dtype.kind == "i":
        return Packed(as_floats(argument.values), argument.kind and float)
    if _is_list_of_integers(argument):
        return list(map(as_floats, argument))
    return float(argument) if type(argument) is int else argument


def _is_list_of_integers(thing: Any) -> bool:
    return type(thing) is list and all(type(x) is int or _is_list_of_integers(x) for x in thing)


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
        """A call from Python, and its arguments as trees of real numbers and arrays."""
        call = Call(arguments)
        encoded = {key: call.encoded(each) for key, each in arguments.items()}
        prepared = self.prepare(encoded, ValueAdapter(call))
        call.given = [each for each in leaves(prepared) if spec_of(each, False) is not None]
        return call, prepared

    def build(self, specs: Arguments, settings: Settings) -> Program:
        raise NotImplementedError

    def translate(self, specs: Arguments, settings: Settings) -> Program:
        """The user's function, as this derivation takes it."""
        raise NotImplementedError

    def recipe(self) -> list[Any]:
        """The transforms between that function and this derivation, with their settings."""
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
    """A method takes its instance last and by keyword, so that positions skip it."""

    def __init__(self, function: Any, *, is_method: bool = False) -> None:
        self.function, self.is_method = function, is_method
        function = function.py_func if is_jitted(function) else function
        name = getattr(function, "__name__", "function")
        self.name = name if name.isidentifier() else "function"
        self.parameters = Parameters.of(function, self.name, is_method=is_method)
        code = getattr(function, "__code__", None)
        self.location = code and first_line(code)

    def place(self, key: Key) -> Key:
        """Where the function itself takes an argument."""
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
        if settings.tracer is not None:
            return settings.tracer.translate(
                self.function, self.name, named, outputs, settings.order
            )
        static = leaves(self.places(settings.options.static))
        return stage(self.function, self.name, named, outputs, static, settings)


class Transform(Derivation):
    """A derivative of `inner` with respect to some of its parameters."""

    suffix = ""
    order = 1

    def __init__(self, inner: Derivation, wrt: Wrt) -> None:
        self.inner, self.is_tuple = inner, isinstance(wrt, tuple)
        self.keys = inner.parameters.keys(wrt)
        self.checks_shapes = self.checks_shapes or inner.checks_shapes
        self.name, self.location = f"{inner.name}_{self.suffix}", inner.location
        self.parameters = Parameters(inner.parameters.signature, self.name)

    def inherited_wrt(self) -> Wrt:
        """The same parameters, as this derivation's own callers would name them."""
        return self.keys if self.is_tuple else self.keys[0]

    def prepare(self, arguments: Arguments, adapter: Adapter) -> Arguments:
        for key in self.keys:
            name = self.inner.parameters.name(key)
            if key not in arguments:
                raise TypeError(f"{self.name} is taken with respect to {name}, which was not given")
            arguments[key] = adapter.differentiable(arguments[key], name)
        return self.inner.prepare(arguments, adapter)

    def inward(self, specs: Arguments, settings: Settings) -> tuple[Arguments, Settings]:
        """What the inner derivation is built for."""
        return specs, replace(settings, order=settings.order + self.order)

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

    def grouped(self, trees: list[Any]) -> Any:
        return tuple(trees) if self.is_tuple else trees[0]


class Assembly:
    """The function that a transform builds around the program of its inner derivation."""

    def __init__(self, transform: Transform, specs: Arguments, inner: Program) -> None:
        self.transform, self.inner, self.specs = transform, inner, specs
        self.b = Builder()
        self.outputs: list[Value] = []
        self.constant: set[Value] = set()
        self.given = {
            key: self._parameters(transform.parameters.name(key), tree)
            for key, tree in specs.items()
        }
        names = [each.name for each in inner.function.parameters[::-1]][
            : len(inner.captures.inputs)
        ]
        pairs = zip(inner.captures.inputs, reversed(names), strict=True)
        self.captured = [spec.parameter(self.b, name) for (_, spec), name in pairs]
        self.arguments = self.passed(self.given)

    def _parameters(self, name: str, tree: Any) -> Any:
        def parameter(path: str, spec: Spec) -> Value:
            value = spec.parameter(self.b, path)
            self.constant |= {value} if spec.is_constant else set()
            return value

        named = named_leaves(tree, name)
        return with_leaves(
            tree, [parameter(path, x) if isinstance(x, Spec) else x for path, x in named]
        )

    def passed(self, given: Arguments) -> list[Value]:
        return values_in(given) + self.captured

    def moving(self, trees: Any) -> list[Value]:
        """The values among `trees` that carry derivatives."""
        values = [each for each in values_in(trees) if each.is_float and each not in self.constant]
        for position, refusal in self.inner.uses.held_constant.items():
            if self.arguments[position] in values:
                raise refusal
        return values

    def active(self) -> list[int]:
        """Their positions among the inner function's parameters, for the `wrt` arguments."""
        trees = [self.given[key] for key in self.transform.keys]
        return list(map(self.arguments.index, self.moving(trees)))

    def output(self, value: Value, weak: bool = False) -> Output:
        self.outputs.append(value)
        return Output(len(self.outputs) - 1, weak)

    def result(self, tree: Any, values: list[Value]) -> Any:
        """A tree of the inner program's results, filled from `values`."""
        return map_leaves(
            lambda x: self.output(values[x.position], x.weak) if isinstance(x, Output) else x, tree
        )

    def gradient(self, derivatives: list[Value]) -> Any:
        """The `wrt` arguments, with `derivatives` for their floats and zeros for their integers."""
        remaining = iter(derivatives)
        trees = [self.given[key] for key in self.transform.keys]
        specs = leaves([self.specs[key] for key in self.transform.keys])
        filled = [
            self.output(
                x if spec.is_constant else next(remaining) if x.is_float else zeros_like(self.b, x),
                spec.weak,
            )
            if isinstance(x, Value)
            else x
            for x, spec in zip(leaves(trees), specs, strict=True)
        ]
        return self.transform.grouped(with_leaves(trees, filled))

    def finish(self, result: Any, name: str | None = None) -> Program:
        function: Function = self.b.finish(name or self.transform.name, self.outputs)
        place = [function.parameters.index(each) for each in self.arguments]
        inner = self.inner
        return Program(
            function, result, inner.captures, inner.uses.moved(place), None, inner.never_returns
        )


def values_in(tree: Any) -> list[Value]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Value)]


def inner_program(transform: Transform, specs: Arguments, settings: Settings) -> Program:
    program = transform.inner.program(*transform.inward(specs, settings), results_only=True)
    if program.backward is not None:
        raise UnsupportedError(
            f"{transform.inner.name} returns a pullback, which cannot be differentiated",
            "Apply vjp last, or use jacobian.",
        )
    if settings.target == "cuda":
        ask_for_reruns(program.function)
    return program
