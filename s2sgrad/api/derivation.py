"""What a `Function` computes: the user's function, or a transform of another derivation."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from s2sgrad.api.parameters import Arguments, Parameters
from s2sgrad.core.errors import Location, UnsupportedError
from s2sgrad.core.options import Wrt
from s2sgrad.core.trees import children, leaves, map_leaves, named_leaves, with_leaves
from s2sgrad.frontend.arguments import Spec
from s2sgrad.frontend.jitted import is_jitted
from s2sgrad.frontend.program import Output, Program
from s2sgrad.frontend.source import first_line
from s2sgrad.frontend.stage import stage
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Function, Value
from s2sgrad.optimize.pipeline import optimize
from s2sgrad.primitives.creation import zeros_like


@dataclass(frozen=True)
class Settings:
    boundscheck: bool
    specialized: bool
    whole_arrays: bool


class Derivation:
    name: str
    parameters: Parameters
    location: Location | None

    def prepare(self, arguments: Arguments) -> Arguments:
        """Check and convert the arguments of a call."""
        return arguments

    def build(self, specs: Arguments, settings: Settings) -> Program:
        raise NotImplementedError

    def program(
        self, specs: Arguments, settings: Settings, *, results_only: bool = False
    ) -> Program:
        program = self.build(specs, settings)
        function = program.results_only() if results_only else program.function
        return replace(program, function=optimize(function, whole_arrays=settings.whole_arrays))


class Plain(Derivation):
    def __init__(self, function: Any) -> None:
        self.function = function
        function = function.py_func if is_jitted(function) else function
        name = getattr(function, "__name__", "function")
        self.name = name if name.isidentifier() else "function"
        try:
            signature = inspect.signature(function, follow_wrapped=False)
        except (TypeError, ValueError):
            signature = inspect.signature(lambda *args: None)
        self.parameters = Parameters(signature, self.name)
        code = getattr(function, "__code__", None)
        self.location = code and first_line(code)

    def build(self, specs: Arguments, settings: Settings) -> Program:
        named = {key: (self.parameters.name(key), tree) for key, tree in specs.items()}
        options = {"boundscheck": settings.boundscheck, "specialized": settings.specialized}
        return stage(self.function, self.name, named, **options)


class Transform(Derivation):
    """A derivative of `inner` with respect to some of its parameters."""

    suffix = ""

    def __init__(self, inner: Derivation, wrt: Wrt) -> None:
        self.inner, self.is_tuple = inner, isinstance(wrt, tuple)
        self.keys = inner.parameters.keys(wrt)
        self.name, self.location = f"{inner.name}_{self.suffix}", inner.location
        self.parameters = Parameters(inner.parameters.signature, self.name)

    def inherited_wrt(self) -> Wrt:
        """The same parameters, as this derivation's own callers would name them."""
        return self.keys if self.is_tuple else self.keys[0]

    def prepare(self, arguments: Arguments) -> Arguments:
        for key in self.keys:
            name = self.inner.parameters.name(key)
            if key not in arguments:
                raise TypeError(f"{self.name} is taken with respect to {name}, which was not given")
            arguments[key] = _differentiable(arguments[key], name)
        return self.inner.prepare(arguments)

    def grouped(self, trees: list[Any]) -> Any:
        return tuple(trees) if self.is_tuple else trees[0]


def _differentiable(argument: Any, name: str) -> Any:
    is_array = isinstance(argument, np.ndarray | np.generic)
    if type(argument) is int:
        return float(argument)
    if is_array and argument.dtype.kind in "iu":
        return argument.astype(np.float64)
    if is_array or isinstance(argument, float | bool | complex) or children(argument) is not None:
        return argument
    if argument is None or isinstance(argument, str | bytes) or inspect.isroutine(argument):
        raise TypeError(
            f"cannot differentiate with respect to {name}, which is {argument!r}: set `wrt`"
        )
    raise UnsupportedError(
        f"differentiating with respect to {name}, of type {type(argument).__name__}, "
        "is not supported",
        "Pass numbers and arrays, or plain tuples, lists, dicts or dataclasses of them.",
    )


class Assembly:
    """The function that a transform builds around the program of its inner derivation."""

    def __init__(self, transform: Transform, specs: Arguments, inner: Program) -> None:
        self.transform, self.inner, self.specs = transform, inner, specs
        self.b = Builder()
        self.outputs: list[Value] = []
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
        return with_leaves(
            tree,
            [
                x.parameter(self.b, path) if isinstance(x, Spec) else x
                for path, x in named_leaves(tree, name)
            ],
        )

    def passed(self, given: Arguments) -> list[Value]:
        return values_in(given) + self.captured

    def active(self) -> list[int]:
        """The positions, among the inner function's parameters, that carry derivatives."""
        trees = [self.given[key] for key in self.transform.keys]
        return [self.arguments.index(each) for each in values_in(trees) if each.is_float]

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
            self.output(next(remaining) if x.is_float else zeros_like(self.b, x), spec.weak)
            if isinstance(x, Value)
            else x
            for x, spec in zip(leaves(trees), specs, strict=True)
        ]
        return self.transform.grouped(with_leaves(trees, filled))

    def finish(self, result: Any, name: str | None = None) -> Program:
        function: Function = self.b.finish(name or self.transform.name, self.outputs)
        place = [function.parameters.index(each) for each in self.arguments]
        roles = self.inner.arrays, self.inner.written, self.inner.row_major
        arrays, written, row_major = ([place[k] for k in each] for each in roles)
        return Program(
            function,
            result,
            self.inner.captures,
            arrays,
            written,
            row_major,
            never_returns=self.inner.never_returns,
        )


def values_in(tree: Any) -> list[Value]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Value)]


def inner_program(transform: Transform, specs: Arguments, settings: Settings) -> Program:
    program = transform.inner.program(specs, settings, results_only=True)
    if program.pullback is not None:
        raise UnsupportedError(
            f"{transform.inner.name} returns a pullback, which cannot be differentiated",
            "Apply vjp last, or use jacobian.",
        )
    return program
