"""Translates derivatives that are taken inside differentiated code.

The callee is translated in place, with parameters of its own for what it is differentiated by, and
is then cut out as a function. All else that it uses becomes a further parameter, which the inner
derivative holds constant and the outer one need not. So no two perturbations can be confused.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from s2sgrad.core.conforming import Conformer
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Complex
from s2sgrad.core.trees import children, leaves, map_leaves, named_leaves
from s2sgrad.frontend.aliasing.state import InvalidatedError
from s2sgrad.frontend.arrays.operands import operand, require_same_shape
from s2sgrad.frontend.boundary.inputs import adopted
from s2sgrad.frontend.boundary.outputs import Exporter, imported, unexported
from s2sgrad.frontend.calling.binding import signature_of
from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.frontend.objects import tables
from s2sgrad.frontend.objects.instances import special
from s2sgrad.frontend.restarts import Site
from s2sgrad.frontend.settings import Settings
from s2sgrad.frontend.values.classify import describe
from s2sgrad.frontend.values.symbolic import Closure, Object, Partial, number
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import free_values
from s2sgrad.ir.nodes import FLOAT, Block, Function, Op, Value
from s2sgrad.ir.regions import RECURSIVE, open_labels
from s2sgrad.ir.rewriter import Rewriter, inline
from s2sgrad.optimize.inlining import inline_calls
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.checks import assume_sizes
from s2sgrad.primitives.python import calls_python
from s2sgrad.signature.call import bound_to
from s2sgrad.signature.captures import Captures
from s2sgrad.signature.placeholders import Output, Symbolic
from s2sgrad.signature.program import Program, Pullback, Uses
from s2sgrad.signature.specs import Spec, held_constant, integers_in

Arguments = dict[Any, Any]


class Local:
    """Wraps an abstract callable with the name and signature that a transform asks for."""

    def __init__(self, cx: Context, obj: Any) -> None:
        self.obj, self.__name__ = obj, "function"
        if isinstance(obj, Closure):
            self.__name__ = obj.definition.name
            self.__signature__ = signature_of(obj.definition, obj.defaults)
        elif isinstance(obj, Partial):
            inner = functools.partial(as_callable(cx, obj.function), *obj.arguments, **obj.keywords)
            self.__signature__ = inspect.signature(inner)
        elif (method := special(cx, obj, "__call__")) is not None:
            self.__signature__ = Local(cx, method).__signature__
        else:
            cx.fail(TypeError, f"a function is needed, not {describe(obj)}")

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError("this function exists only while its caller is being compiled")


def as_callable(cx: Context, obj: Any) -> Any:
    obj = cx.definite(obj)
    return Local(cx, obj) if isinstance(obj, Symbolic) else obj


class Tracer(Conformer):
    """Lets a `Function` translate a call to itself. Here the source of a `Spec` is an IR value."""

    mismatch = "a tangent or cotangent has shape {}, but belongs to shape {}"

    def __init__(self, cx: Context) -> None:
        self.cx = cx

    def call(self, function: Any, arguments: Arguments, outputs: Any) -> Any:
        """Calls `function`. It returns the result, or the arguments that `outputs` names."""
        given = {key: adopted(self.cx, each, str(key)) for key, each in arguments.items()}
        positional = [given[key] for key in sorted(key for key in given if isinstance(key, int))]
        keywords = {key: each for key, each in given.items() if isinstance(key, str)}
        result = self.cx.call(adopted(self.cx, function, "function"), *positional, **keywords)
        return result if outputs == () else map_leaves(given.__getitem__, outputs)

    def apply(self, arguments: Arguments, build: Callable[[Settings], Program]) -> Any:
        cx = self.cx
        cx.captures.has_derivatives = True
        program = build(replace(cx.settings, tracer=self))
        specs = [*leaves(arguments), *(spec for _, spec in program.captures.inputs)]
        outputs = inline(cx.b, program.function, [x.source for x in specs if isinstance(x, Spec)])
        if program.never_returns:
            cx.never_reached()
        result = imported(cx, program.result, outputs)
        if program.backward is None:
            return result
        sizes = [value.shape for value in outputs[: len(program.backward.dtypes)]]
        shapes = tuple(tuple(number(size, weak=True) for size in shape) for shape in sizes)
        return result, Pullback(
            program.backward, tuple(map(cx.wrap, program.residuals(outputs))), shapes
        )

    def pull_back(self, pullback: Pullback, cotangent: Any) -> Any:
        cx, backward = self.cx, pullback.backward
        if pullback.origin is not None and any(map(calls_python, backward.in_full().body.ops)):
            raise UnsupportedError(
                "this pullback calls Python, so it cannot be passed to differentiated code",
                "Call vjp inside that code, or the pullback outside it.",
            )
        cx.captures.has_derivatives = True
        pairs = zip(backward.dtypes, pullback.shapes, strict=True)
        examples = [Value(dtype, [operand(cx, size) for size in shape]) for dtype, shape in pairs]
        seeds = self.conformed(
            cotangent, specs_of(backward.like, examples), "the cotangent", "the result"
        )
        values = [operand(cx, each) for each in pullback.residuals]
        values += [each.source for each in leaves(seeds) if isinstance(each, Spec)]
        return imported(cx, backward.result, inline(cx.b, inline_calls(backward.in_full()), values))

    # Arguments

    def differentiable(self, argument: Any, name: str) -> Any:
        if any(isinstance(each, Spec) for each in leaves(argument)):
            return argument
        export = Exporter(self.cx, constants=True)
        tree = self._exported(export, adopted(self.cx, argument, name))
        if children(tree) is None and not isinstance(tree, Output):
            raise TypeError(
                f"cannot differentiate with respect to {name}, which is {describe(tree)}"
            )
        if any(isinstance(each, Object) for each in unexported(tree)):
            raise UnsupportedError(f"{name} holds a list of unknown length", "Use an array.")
        bound = [held for leaf in leaves(tree) for held in self._bound_to(leaf)]
        if any(each is held for held in bound for each in export.objects):
            raise UnsupportedError(
                f"{name} holds a function that refers back to it", "Call its methods directly."
            )
        if isinstance(tree, Output) and export.values[0].dtype.kind in "iu":
            export.values[0] = convert(export.values[0], dtype=FLOAT)
        specs = held_constant(specs_of(tree, export.values))
        for spec in integers_in(specs):
            spec.may_move = True
        return specs

    def _exported(self, export: Exporter, obj: Any) -> Any:
        """Exports `obj`, including the values inside pandas' objects."""
        tree = export(obj)
        return map_leaves(
            lambda x: export(tables.lifted(self.cx, x)) if tables.is_labelled(x) else x, tree
        )

    def _bound_to(self, function: Any) -> list[Any]:
        if isinstance(function, Closure):
            names = function.frame.definition.shared
            return [self.cx.state.variables.get((function.frame, name)) for name in names]
        if isinstance(function, Partial):
            return [*function.arguments, *function.keywords.values()]
        outside = self.cx.inputs.objects
        return [outside[id(each)][1] for each in bound_to(function) if id(each) in outside]

    def conformed(self, given: Any, like: Any, role: str, owner: str) -> Any:
        if any(isinstance(each, Spec) for each in leaves(given)):
            return given
        export = Exporter(self.cx, constants=True)
        return self.conform(
            specs_of(self._exported(export, given), export.values), like, role, owner
        )

    def tangent(self, given: Any, like: Any, role: str, owner: str) -> Any:
        tracer = Tracer(self.cx)
        tracer.takes_integers = True
        return tracer.conformed(given, like, role, owner)

    def kind_of(self, leaf: Any) -> str:
        return leaf.type.dtype.kind if isinstance(leaf, Spec) else ""

    def rank_of(self, leaf: Any) -> int:
        return len(leaf.type.sizes) if isinstance(leaf, Spec) else 0

    def is_float(self, like: Any) -> bool:
        return isinstance(like, Spec) and like.type.dtype.kind == "f"

    def rows(self, given: Any, count: int) -> dict[Any, Any] | None:
        return children(given)

    def complex_parts(self, given: Any) -> list[Any]:
        if isinstance(given, Complex):
            return [given.real, given.imag]
        return [
            given,
            _spec(operand(self.cx, self.cx.call(np.zeros_like, self._from_specs(given)))),
        ]

    def conform_leaf(self, given: Any, like: Any, role: str, owner: str) -> Any:
        cx = self.cx
        value = operand(
            cx, self._from_specs(given), like.type.dtype if self.is_float(like) else None
        )
        require_same_shape(cx, value, like.source, self.mismatch)
        return _spec(value)

    def _from_specs(self, tree: Any, replacements: Sequence[Value] | None = None) -> Any:
        specs = [each for each in leaves(tree) if isinstance(each, Spec)]
        outputs = iter(Output(k, spec.weak) for k, spec in enumerate(specs))
        template = map_leaves(lambda x: next(outputs) if isinstance(x, Spec) else x, tree)
        return imported(self.cx, template, replacements or [spec.source for spec in specs])

    # The callee

    def translate(
        self,
        function: Any,
        name: str,
        arguments: dict[Any, tuple[str, Any, Any]],
        outputs: Any,
        settings: Settings,
    ) -> Program:
        cx, scope, before = self.cx, self.cx.b.scope(), self.cx.state
        export, never_returns = Exporter(cx, constants=True), False
        cx.state = before.copy()
        fixed = cx.strategy.fixed_integers
        sites: dict[Value, Site] = {}
        changes = {"order": settings.order, "moves_integers": settings.moves_integers}
        with cx.b.inside(scope), cx.changing(**changes, may_call_back=False):
            given = {}
            for key, (label, tree, _) in arguments.items():
                specs = [(path, x) for path, x in named_leaves(tree, label) if isinstance(x, Spec)]
                own = [cx.b.parameter(x.source.type, path, x.source.shape) for path, x in specs]
                pairs = list(zip(own, specs, strict=True))
                sites |= {new: cx.site((name, path)) for new, (path, x) in pairs if x.may_move}
                cx.specializer.moving_integers |= {
                    k: site for k, site in sites.items() if site not in fixed
                }
                values = [
                    new if new.is_float or new in cx.specializer.moving_integers else x.source
                    for new, (_, x) in pairs
                ]
                given[key] = self._from_specs(tree, values) if specs else tree
            try:
                result = export(self.call(function, given, outputs))
            except Unreachable:
                result, never_returns = export(0.0), True
            except UnsupportedError as refusal:
                moving = [site for site in sites.values() if site not in fixed]
                if not moving or isinstance(refusal, InvalidatedError):
                    raise
                # It may work with the integers as they are outside.
                fixed.require(moving, refusal)
                raise
        # A derivative changes nothing.
        cx.state, scope.block.yields = before, export.values
        ir, outer = cut_out(scope.block, name)
        captures = Captures([(lambda _: None, _spec(each)) for each in outer])
        reasons = (fixed.get(sites.get(each, ())) for each in scope.block.parameters)
        uses = Uses(held_constant={k: each for k, each in enumerate(reasons) if each})
        return Program(ir, result, captures, uses, never_returns=never_returns)


def cut_out(block: Block, name: str) -> tuple[Function, list[Value]]:
    """Outlines `block` as a function. Its free values, also returned, are further parameters."""
    if any(map(open_labels, block.ops)):
        raise UnsupportedError(
            "a function that calls its own derivative is not supported", "Write the levels out."
        )
    outer, copier = free_values(Op(RECURSIVE, [], blocks=[block])), Rewriter(Builder())
    parameters = [copier.b.parameter(each.type, each.name) for each in block.parameters + outer]
    assume_sizes(copier.b, parameters, block.parameters + outer)
    own = len(block.parameters)
    copier.values.update(zip(outer, parameters[own:], strict=True))
    return copier.b.finish(name, copier.inline(block, parameters[:own])), outer


def _spec(value: Value, weak: bool = False) -> Spec:
    spec = Spec(value.type, weak)
    spec.source = value
    return spec


def specs_of(tree: Any, values: Sequence[Value]) -> Any:
    return map_leaves(
        lambda x: _spec(values[x.position], x.weak) if isinstance(x, Output) else x, tree
    )
