"""Builds a transform's IR function around the program that it transforms."""

import enum
import numbers
from collections.abc import Callable
from functools import partial
from typing import Any

from s2sgrad.api.derivation import Inner, Transform
from s2sgrad.api.parameters import Arguments
from s2sgrad.autodiff.integers import moving_outputs
from s2sgrad.autodiff.overflow import needs_test, tangent_unless_overflowed
from s2sgrad.core.conforming import without_labels
from s2sgrad.core.errors import ResultError
from s2sgrad.core.records import Packed, Sparse, Stream
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import (
    assemble,
    children,
    leaves_of,
    map_instances,
    named_leaves,
    with_leaves,
)
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import varied
from s2sgrad.ir.nodes import FLOAT, Function, Value
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import zeros_like
from s2sgrad.signature.placeholders import Foreign, Output, Symbolic
from s2sgrad.signature.program import Program
from s2sgrad.signature.specs import Spec


class Assembly:
    """The function under construction: its parameters, outputs and tree of results."""

    def __init__(self, transform: Transform, specs: Arguments, inner: Inner) -> None:
        self.transform, self.inner, self.specs = transform, inner, specs
        self.b = Builder()
        self.outputs: list[Value] = []
        self.constant: set[Value] = set()
        self.weak: set[Value] = set()
        self.given = {
            key: self._parameters(transform.parameters.name(key), tree)
            for key, tree in specs.items()
        }
        # The inner function takes the arguments, then the captured values, then the shadows.
        inputs = inner.captures.inputs
        first = len(inner.function.parameters) - len(inner.shadows.parameters) - len(inputs)
        pairs = zip(inputs, inner.function.parameters[first:], strict=False)
        self.captured = [spec.parameter(self.b, own.name) for (_, spec), own in pairs]
        self.primals = transform.primals(self.given)
        self.passed = leaves_of(Value, self.primals) + self.captured
        self.shadows = {
            self.passed[k]: position for k, position in inner.shadows.parameters.items()
        }
        self.arguments = self.passed + [convert(each, dtype=FLOAT) for each in self.shadows]

    def _parameters(self, name: str, tree: Any) -> Any:
        def parameter(path: str, spec: Spec) -> Value:
            value = spec.parameter(self.b, path)
            self.constant |= {value} if spec.is_constant else set()
            self.weak |= {value} if spec.weak else set()
            return value

        named = named_leaves(tree, name)
        return with_leaves(
            tree, [parameter(path, x) if isinstance(x, Spec) else x for path, x in named]
        )

    def moving(self, trees: Any) -> list[Value]:
        """Returns the values in `trees` that carry derivatives."""
        values = [
            each for each in leaves_of(Value, trees) if each.is_float and each not in self.constant
        ]
        for position, refusal in self.inner.uses.held_constant.items():
            if self.arguments[position] in values:
                raise refusal
        return values + [each for each in leaves_of(Value, trees) if each in self.shadows]

    def position(self, value: Value) -> int:
        """Returns the inner function's parameter for `value`, or for its float shadow."""
        return self.shadows[value] if value in self.shadows else self.arguments.index(value)

    def is_unknown(self, value: Value) -> bool:
        """Whether `value` is an integer whose uses give it no derivative that can be found."""
        return self.arguments.index(value) in self.inner.shadows.unknown

    def reaches_floats(self, integer: Value) -> bool:
        function, shadows = self.inner.function, set(self.inner.shadows.outputs.values())
        return (
            integer in self.shadows
            and not moving_outputs(function, self.position(integer)) <= shadows
        )

    def with_shadow(self, output: Output) -> Output:
        """Returns the output that carries the derivatives: for an integer, its float shadow."""
        position = self.inner.shadows.outputs.get(output.position)
        return output if position is None else Output(position, output.weak, is_slope=True)

    def active(self) -> list[int]:
        """Returns the inner function's parameters that the derivative is taken by."""
        trees = [self.primals[key] for key in self.transform.keys]
        return list(map(self.position, self.moving(trees)))

    def differentiable_result(self, *, may_be_empty: bool = True) -> Any:
        """Returns the inner result, with None for each random generator and sparse matrix."""
        function, name = self.inner.function, self.transform.inner.name

        def kept(tree: Any) -> Any:
            if isinstance(tree, Sparse):
                moving = varied(function.body, [function.parameters[k] for k in self.active()])
                if any(function.outputs[x.position] in moving for x in leaves_of(Output, tree)):
                    raise ResultError(
                        f"{name} returns a sparse matrix, which cannot be differentiated. "
                        "Return its .data, or its .toarray()."
                    )
            return self.with_shadow(tree) if isinstance(tree, Output) else None

        result = map_instances(Output | Sparse | Stream, kept, without_labels(self.inner.result))
        if not (may_be_empty or leaves_of(Output, result)):
            raise ResultError(f"{name} returns no number or array to differentiate")
        return result

    def float_outputs(self) -> list[int]:
        positions = [each.position for each in leaves_of(Output, self.differentiable_result())]
        return [k for k in positions if self.inner.function.outputs[k].is_float]

    def unless_overflowed(self, tangents: list[Value], values: list[Value]) -> list[Value]:
        """The tangents, made NaN wherever their values overflowed. See `autodiff.overflow`."""
        if not needs_test(self.inner.function, self.b.block):
            return tangents
        return list(map(partial(tangent_unless_overflowed, self.b), tangents, values))

    def output(self, value: Value, weak: bool = False, is_slope: bool = False) -> Output:
        self.outputs.append(value)
        return Output(len(self.outputs) - 1, weak, is_slope)

    def result(self, tree: Any, values: list[Value]) -> Any:
        """Makes an output from `values` for each `Output` in a tree of the inner program."""
        return map_instances(
            Output, lambda x: self.output(values[x.position], x.weak, x.is_slope), tree
        )

    def gradient(self, derivatives: list[Value]) -> Any:
        """Builds the gradient like the `wrt` arguments, with zeros for inactive numbers."""
        found = dict(zip(self.active(), derivatives, strict=True))

        def slope(x: Value) -> Output:
            position = self.position(x)
            value = found[position] if position in found else zeros_like(self.b, x)
            return self.output(value, x in self.weak, x in self.shadows)

        return self.by_arguments(self.wrt(), slope)

    def wrt(self) -> Any:
        trees = [without_labels(self.given[key]) for key in self.transform.keys]
        return self.transform.grouped(trees)

    def by_arguments(
        self, tree: Any, derivative: Callable[[Value], Any], axis: range = range(0)
    ) -> Any:
        """Replaces each number in `tree` by its derivative. A long list runs along `axis`.

        Settings are carried over. What may hold numbers, but has no derivative, gives None.
        """
        if isinstance(tree, Value):
            return None if self.is_unknown(tree) else derivative(tree)
        if isinstance(tree, Stream):
            return Stream(tree.kind, self.output(tree.handle, weak=True))
        if isinstance(tree, Packed):
            values = self.by_arguments(tree.values, derivative)
            return values and Packed(values, None if axis else tree.kind, axis)
        if (items := children(tree)) is None or isinstance(tree, Sparse):
            return tree if _is_setting(tree) else None
        return assemble(
            tree, items, [self.by_arguments(x, derivative, axis) for x in items.values()]
        )

    def finish(self, result: Any, name: str | None = None) -> Program:
        function: Function = self.b.finish(name or self.transform.name, self.outputs)
        place = [function.parameters.index(each) for each in self.passed]
        inner = self.inner
        return Program(
            function, result, inner.captures, inner.uses.moved(place), None, inner.never_returns
        )


def _is_setting(leaf: Any) -> bool:
    """Whether a gradient may repeat `leaf`: nobody takes a string or function for a slope."""
    if isinstance(leaf, Symbolic):
        return not isinstance(leaf, Foreign)
    if isinstance(leaf, Sparse | numbers.Number) and not isinstance(leaf, enum.Enum):
        return False
    is_function = callable(leaf) and (hasattr(leaf, "__name__") or isinstance(leaf, partial))
    return is_function or is_static(leaf)
