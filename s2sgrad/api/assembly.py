"""The function that a transform builds around the program of its inner derivation."""

from typing import Any

from s2sgrad.api.derivation import Transform
from s2sgrad.api.parameters import Arguments
from s2sgrad.core.errors import ResultError
from s2sgrad.core.records import Sparse, Stream
from s2sgrad.core.trees import assemble, children, leaves, map_leaves, named_leaves, with_leaves
from s2sgrad.frontend.outside.arguments import Spec
from s2sgrad.frontend.outside.program import Program
from s2sgrad.frontend.things.values import Output
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import varied
from s2sgrad.ir.nodes import Function, Value
from s2sgrad.primitives.creation import zeros_like


class Assembly:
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
        self.primals = transform.primals(self.given)
        self.arguments = values_in(self.primals) + self.captured

    def _parameters(self, name: str, tree: Any) -> Any:
        def parameter(path: str, spec: Spec) -> Value:
            value = spec.parameter(self.b, path)
            self.constant |= {value} if spec.is_constant else set()
            return value

        named = named_leaves(tree, name)
        return with_leaves(
            tree, [parameter(path, x) if isinstance(x, Spec) else x for path, x in named]
        )

    def moving(self, trees: Any) -> list[Value]:
        """The values among `trees` that carry derivatives."""
        values = [each for each in values_in(trees) if each.is_float and each not in self.constant]
        for position, refusal in self.inner.uses.held_constant.items():
            if self.arguments[position] in values:
                raise refusal
        return values

    def active(self) -> list[int]:
        """Their positions among the inner function's parameters, for the `wrt` arguments."""
        trees = [self.primals[key] for key in self.transform.keys]
        return list(map(self.arguments.index, self.moving(trees)))

    def differentiable_result(self, *, may_be_empty: bool = True) -> Any:
        """The inner program's result, with None for each random generator and sparse matrix."""
        function, name = self.inner.function, self.transform.inner.name

        def kept(tree: Any) -> Any:
            if isinstance(tree, Sparse):
                moving = varied(function.body, [function.parameters[k] for k in self.active()])
                if any(function.outputs[x.position] in moving for x in outputs_in(tree)):
                    raise ResultError(
                        f"{name} returns a sparse matrix, which cannot be differentiated. "
                        "Return its .data, or its .toarray()."
                    )
            if isinstance(tree, Sparse | Stream):
                return None
            items = children(tree)
            return tree if items is None else assemble(tree, items, map(kept, items.values()))

        result = kept(self.inner.result)
        if not (may_be_empty or outputs_in(result)):
            raise ResultError(f"{name} returns no number or array to differentiate")
        return result

    def float_outputs(self) -> list[int]:
        positions = [each.position for each in outputs_in(self.differentiable_result())]
        return [k for k in positions if self.inner.function.outputs[k].is_float]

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


def outputs_in(tree: Any) -> list[Output]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Output)]


def values_in(tree: Any) -> list[Value]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Value)]
