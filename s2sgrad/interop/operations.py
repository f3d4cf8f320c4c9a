"""Flattens a call into a function on arrays, whose derivatives and batches are such too."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from s2sgrad.api.derivation import Plain
from s2sgrad.api.function import Function
from s2sgrad.api.transforms import grad, jvp, vjp, vmap
from s2sgrad.core.conforming import without_labels
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.markers import Wrapper
from s2sgrad.core.pandas_values import is_table_class
from s2sgrad.core.records import Record
from s2sgrad.core.trees import (
    assemble,
    children,
    leaves,
    map_instances,
    map_leaves,
    nodes,
    outline,
)
from s2sgrad.frontend.boundary.outputs import Exporter, returnable
from s2sgrad.frontend.calling.inner_derivatives import Tracer
from s2sgrad.frontend.values.symbolic import Array
from s2sgrad.interop import formulas
from s2sgrad.interop.traits import Traits
from s2sgrad.ir.nodes import Value, known
from s2sgrad.optimize.examples import Example
from s2sgrad.signature.placeholders import Output
from s2sgrad.signature.program import Program

# Stands for an argument that is the other library's array.
OPERAND = object()

Positions = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Operation:
    """`function` returns a flat tuple. Positions count only the `OPERAND`s in `given`."""

    function: Function
    given: tuple[Any, ...]
    traits: Traits
    expected: int | None = None  # For a derivative: the stamp at the call that it belongs to.

    def __call__(self, arrays: Sequence[Any]) -> Any:
        operation = self.with_own_arrays() if self.traits.changes_arguments else self
        return self._run(self.function, _filled(operation.given, arrays))

    def _run(self, function: Function, given: list[Any]) -> Any:
        traits = self.traits
        if not traits.learns:
            traits.check(self.expected)
            return function(*given)
        with function._locating():
            call, arguments, target = function._encoded(tuple(given), {})
            outputs, executable = function._dispatcher.run(call, arguments, target)
        if self.expected is None:
            traits.read(executable.program, call)
        traits.check(self.expected, call)
        return outputs

    def with_pullback(self, active: Positions, arrays: Sequence[Any]) -> Any:
        wrt = self._places(active)
        function = self._related(("vjp", wrt), lambda: vjp(self.function, wrt))
        return self._run(function, _filled(self.given, arrays))

    def pulled(self, active: Positions, is_float: Sequence[bool]) -> Operation:
        """Returns the gradient. It also takes a cotangent for each floating-point result."""
        wrt, count = self._places(active), len(self.given)

        def make() -> Function:
            return grad(self._like(formulas.weighted(self.function, count)), wrt)

        given = (*self.given, *(OPERAND if each else None for each in is_float))
        return replace(self, function=self._related(("grad", wrt, count), make), given=given)

    def pushed(self, active: Positions) -> Operation:
        """Returns the forward derivative. It also takes the tangents of the `active` operands."""
        wrt, count = self._places(active), len(self.given)
        order = [
            x for k in range(count) for x in [k, *([count + wrt.index(k)] if k in wrt else [])]
        ]

        def make() -> Function:
            return self._like(formulas.tangents_of(jvp(self.function, wrt), tuple(order)))

        given = (*self.given, *[OPERAND] * len(wrt))
        return replace(self, function=self._related(("jvp", wrt, count), make), given=given)

    def batched(self, axes: Sequence[int | None]) -> Operation:
        """Returns the operation mapped over `axes`. Its results have the batch axis first."""
        remaining = iter(axes)
        in_axes = tuple(next(remaining) if each is OPERAND else None for each in self.given)
        return replace(
            self, function=self._related(("vmap", in_axes), lambda: vmap(self.function, in_axes))
        )

    def expecting(self, stamp: Any) -> Operation:
        return replace(self, expected=int(stamp))

    def with_own_arrays(self) -> Operation:
        """Copies the NumPy arguments, for a run that may come after the caller changes them."""
        return replace(self, given=map_leaves(_copied, self.given))

    def _places(self, active: Positions) -> Positions:
        places = [k for k, each in enumerate(self.given) if each is OPERAND]
        return tuple(places[k] for k in active)

    def _like(self, function: Callable[..., Any]) -> Function:
        return Function(Plain(function), self.function._options.changed(wrt=0))

    def _related(self, key: Hashable, make: Callable[[], Function]) -> Function:
        related = self.function._related
        return related[key] if key in related else related.setdefault(key, make())


def _filled(given: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
    remaining = iter(arrays)
    return [next(remaining) if each is OPERAND else each for each in given]


def _copied(leaf: Any) -> Any:
    is_data = isinstance(leaf, np.ndarray) or issparse(leaf) or is_table_class(type(leaf))
    return leaf.copy() if is_data else leaf


class _Flattened(Wrapper):
    """Calls the function with its leaves put back into `template`, the arguments and keywords."""

    __signature__ = inspect.signature(lambda *leaves: None)

    def __init__(self, function: Function, template: Any) -> None:
        self.function, self.template, self.__name__ = function, template, function.__name__

    def _translate(self, tracer: Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        cx, remaining = tracer.cx, iter(args)

        def filled(template: Any) -> Any:
            if (items := children(template)) is not None:
                return cx.thawed(assemble(template, items, list(map(filled, items.values()))))
            # The other library's arrays must not change behind its back.
            leaf = next(remaining)
            return cx.call(np.copy, leaf) if isinstance(leaf, Array) else leaf

        positional, keywords = self.template
        given, named = list(map(filled, positional)), {k: filled(x) for k, x in keywords.items()}
        export = Exporter(cx, constants=True)
        result = without_labels(returnable(export(cx.call(self.function, *given, **named))))
        if any(isinstance(each, Record) for each in nodes(result)):
            raise UnsupportedError(
                "only real numbers and arrays, and containers of fixed length, can be handed over",
                "Return real and imaginary parts, and an array for a list that grows.",
            )
        # A guard that always holds, so that each translation keeps its own tree of results.
        cx.captures.guards[self] = (lambda _: result), result
        return tuple(map(cx.wrap, export.values))


class Calls:
    """The operations for the calls of one function, by the structure of their arguments."""

    def __init__(self, function: Function, is_array: Callable[[Any], bool]) -> None:
        self.function, self.is_array = function, is_array
        self._flat: dict[Hashable, tuple[_Flattened, Function]] = {}
        # By the shapes of the arguments: the tree and the types of results that a real run gave.
        self.seen: dict[Hashable, Any] = {}

    def as_function(self, call: Callable[..., Any]) -> Callable[..., Any]:
        """Returns a partial, since that can be pickled with the model that holds it."""
        function = functools.partial(call, self)
        vars(function).update(
            __name__=self.function.__name__, __signature__=self.function.__signature__
        )
        return function

    def __reduce__(self) -> tuple[Any, ...]:
        return Calls, (self.function, self.is_array)

    def split(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, list[Any]]:
        """Splits the arguments into a template and its leaves. A part with no array is one leaf."""
        parts: list[Any] = []

        def emptied(tree: Any) -> Any:
            items = children(tree)
            if items is not None and any(map(self.is_array, leaves(tree))):
                return assemble(tree, items, list(map(emptied, items.values())))
            if self.is_array(tree) and "complex" in str(tree.dtype):
                raise TypeError("complex arrays cannot be handed over: pass their two parts")
            parts.append(tree)
            return None

        return (tuple(map(emptied, args)), {k: emptied(x) for k, x in kwargs.items()}), parts

    def prepare(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        example: Callable[[Any], Any],
        *,
        guesses: bool = False,
    ) -> Prepared:
        """`example` gives NumPy's stand-in for an array. See `Profile` for what it `guesses`."""
        template, parts = self.split(args, kwargs)
        flattened, function = self._flat_for(template)
        arrays = list(filter(self.is_array, parts))
        examples = list(map(example, arrays))
        given = tuple(OPERAND if self.is_array(each) else each for each in parts)
        finder = function._guessing() if guesses else function
        with function._locating():
            call, executable, values = finder._find(tuple(_filled(given, examples)), {})
        program = executable.program
        traits = Traits(flattened, self.function._derivation.location, program, call)
        traits.learns |= guesses
        return Prepared(Operation(function, given, traits), arrays, examples, program, values)

    def _flat_for(self, template: Any) -> tuple[_Flattened, Function]:
        key = outline(template, lambda _: None)
        if key not in self._flat:
            flattened = _Flattened(self.function, template)
            options = self.function._options.changed(wrt=0, outputs=(), static=())
            self._flat.setdefault(key, (flattened, Function(Plain(flattened), options)))
        return self._flat[key]


@dataclass
class Prepared:
    operation: Operation
    arrays: list[Any]
    examples: list[Any]  # NumPy's stand-in for each of the arrays.
    program: Program
    values: list[Any]  # For the program's parameters.

    @property
    def outputs(self) -> list[Value]:
        """The program's outputs, without those that hold a plain run's writes."""
        changes = self.program.changes
        return self.program.function.outputs[: changes.first_output if changes else None]

    def rebuilt(self, outputs: Sequence[Any]) -> Any:
        return map_instances(Output, lambda x: outputs[x.position], self.operation.traits.result)

    def shapes(self, unknown: list[Any]) -> list[tuple[Any, ...]] | None:
        """Returns the outputs' shapes, or None if they depend on data or on `unknown` examples."""
        hidden = [
            k for k, x in enumerate(self.values) if not np.ndim(x) and any(x is y for y in unknown)
        ]
        values = [None if k in hidden else each for k, each in enumerate(self.values)]
        example = Example(self.program.function, values, checked=True)
        sizes = [list(map(example.number, each.shape)) for each in self.outputs]
        if (
            any(x is None for each in sizes for x in each)
            or self.program.captures.exact.keys() & hidden
        ):
            return None
        return [tuple(known(size) for size in each if size is not None) for each in sizes]
