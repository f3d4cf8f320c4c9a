"""Translates a call to a function with a custom rule, and the rule itself to the order needed."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from s2sgrad.autodiff.custom_rules import Rule
from s2sgrad.core.errors import ResultError, UnsupportedError
from s2sgrad.core.markers import stop_gradient
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import leaves, outline
from s2sgrad.frontend.boundary.outputs import imported, returnable
from s2sgrad.frontend.calling.inner_derivatives import Tracer, specs_of
from s2sgrad.frontend.context import Context, as_template
from s2sgrad.frontend.python_calls.copies import arrays_in
from s2sgrad.frontend.rules.bodies import call_purely, inline_or_call_back
from s2sgrad.frontend.rules.bundles import Bundle, joined, split
from s2sgrad.frontend.rules.isolation import Isolated, has_effect_once, isolate, refuse_draws
from s2sgrad.frontend.values.classify import is_list
from s2sgrad.ir.nodes import Block, Function, Value
from s2sgrad.primitives.creation import zeros_like
from s2sgrad.primitives.rules import with_rule
from s2sgrad.signature.placeholders import Output
from s2sgrad.signature.specs import Spec


@dataclass(frozen=True)
class Custom:
    """`rules` holds the one of `defjvp`, the two of `defvjp`, those two and the one, or none."""

    name: str
    function: Any
    rules: tuple[Any, ...]
    constants: tuple[int, ...]  # The positions of arguments without derivatives.


def call_custom(cx: Context, custom: Custom, arguments: Sequence[Any]) -> Any:
    order = cx.settings.order
    if not order:
        return inline_or_call_back(cx, custom.function, arguments, 0)
    if not custom.rules:
        raise UnsupportedError(
            f"{custom.name} has no rule yet", "Give it one with .defjvp or .defvjp."
        )
    call, first = _Call(cx, custom, arguments), len(cx.b.block.ops)
    stopped = call.in_order(cx.call(stop_gradient, call.varying))
    returned = call_purely(cx, custom.function, stopped, custom.name)
    for op in filter(has_effect_once, Block(ops=cx.b.block.ops[first:]).walk()):
        raise UnsupportedError(
            f"{custom.name} has a custom rule, which may call it again, so it cannot {op['label']}",
            "Do that outside it, or print in the rule.",
            op.origin.location,
        )
    result = Bundle(cx, returned)
    returnable(result.tree)
    if call.given.floats and not result.floats:
        raise UnsupportedError(
            f"{custom.name} returns no floats, so its rule would have no effect",
            "Convert its result with float() or .astype(float).",
        )
    if not call.given.floats:
        return returned
    whole = joined(cx.b, result.floats)
    rule, outer = call.rule_for(result, whole)
    marked = cx.b.emit(with_rule, whole, *call.given.floats, *outer, rule=rule)
    obj = result.holding(split(cx.b, marked, result.floats))
    # In plain Python it may have returned an argument.
    for new, old in zip(arrays_in(cx, obj), arrays_in(cx, returned), strict=False):
        cx.state.add_copy(new, old)
    return obj


class _Call:
    def __init__(self, cx: Context, custom: Custom, arguments: Sequence[Any]) -> None:
        self.cx, self.custom, self.arguments = cx, custom, arguments
        self.fixed = [x for k, x in enumerate(arguments) if k in custom.constants]
        self.varying = tuple(x for k, x in enumerate(arguments) if k not in custom.constants)
        self.given = Bundle(cx, self.varying)

    def in_order(self, varying: Sequence[Any]) -> list[Any]:
        remaining, constants = iter(varying), self.custom.constants
        return [x if k in constants else next(remaining) for k, x in enumerate(self.arguments)]

    def rule_for(self, result: Bundle, whole: Value) -> tuple[Rule, list[Value]]:
        """Translates the rule. Nested calls reuse it, or each order would double the work."""
        cx, key, found = self.cx, self.key(), None
        known = {} if cx.settings.nested_rules is None else cx.settings.nested_rules
        if key in known:
            blocks = {None, *(scope.block for scope in cx.b.scopes)}
            found = known[key] if all(each.block in blocks for each in known[key][1]) else None
        with cx.changing(nested_rules=known):
            known[key] = found = found or self.translated(result, whole)
        return found

    def key(self) -> Hashable:
        everything = Bundle(self.cx, (tuple(self.fixed), self.varying))
        own = len(everything.values) - len(self.given.values)
        kinds = [
            (x.dtype, x.shape) if x.is_float and k >= own else x
            for k, x in enumerate(everything.values)
        ]

        def describe(leaf: Any) -> Hashable:
            if isinstance(leaf, Output):
                return leaf.weak
            return repr(leaf) if is_static(leaf) else id(leaf)

        order = self.cx.settings.order
        return id(self.custom.function), order, outline(everything.tree, describe), *kinds

    def translated(self, result: Bundle, whole: Value) -> tuple[Rule, list[Value]]:
        if len(self.custom.rules) == 1:
            return self.checked(*self.forward_rule(result, whole))
        rule, outer = self.checked(*self.backward_rule(result, whole))
        if len(self.custom.rules) == 2:
            return rule, outer
        other, more = self.checked(*self.forward_rule(result, whole))
        return replace(rule, forward_mode=other), outer + more

    def checked(self, forward: Isolated, backward: Function | None) -> tuple[Rule, list[Value]]:
        cx, floats = self.cx, self.given.floats
        for function in filter(None, (forward.function, backward)):
            refuse_draws(function, f"the rule of {self.custom.name}")
            # No plain call makes these prints, so none is to be replayed.
            for op in filter(has_effect_once, function.body.walk()):
                cx.captures.sites.pop(op["routine"], None)
        rule = Rule(self.custom.name, len(floats), forward.function, backward)
        cx.captures.hides_nan |= not rule.is_linear()
        return rule, forward.outer

    def forward_rule(self, result: Bundle, whole: Value) -> tuple[Isolated, None]:
        cx, given, count = self.cx, self.given, len(self.given.floats)

        def body(*values: Value) -> list[Value]:
            lines = iter(values[count:])
            tangents = [next(lines) if x.is_float else zeros_like(cx.b, x) for x in given.values]
            pair = given.holding(values[:count]), imported(cx, given.tree, tangents)
            value, tangent = self.pair(-1, [*self.fixed, *pair], "defjvp rule", "its tangent")
            return [
                joined(cx.b, self.conformed(each, result, role, "the result"))
                for each, role in ((value, "the value from"), (tangent, "the tangent from"))
            ]

        d_floats = [Value(x.dtype, x.shape, x.name and f"d_{x.name}") for x in given.floats]
        name, likes = self.custom.name, given.floats + d_floats
        return isolate(cx, name, likes, body, lambda *_: [zeros_like(cx.b, whole)] * 2), None

    def backward_rule(self, result: Bundle, whole: Value) -> tuple[Isolated, Function]:
        cx, given, name = self.cx, self.given, self.custom.name
        backward: list[Isolated] = []

        def no_cotangents(*_: Value) -> list[Value]:
            return [zeros_like(cx.b, each) for each in given.floats]

        def finish(value: Value, body: Any) -> list[Value]:
            backward.append(
                isolate(cx, name, [Value(value.dtype, value.shape)], body, no_cotangents)
            )
            return [value, *backward[0].outer]

        def forward(*values: Value) -> list[Value]:
            arguments = self.in_order(given.holding(values))
            value, residuals = self.pair(0, arguments, "forward rule", "residuals")
            parts = self.conformed(value, result, "the value from", "the result")

            def pull_back(cotangent: Value) -> list[Value]:
                seed = result.holding(split(cx.b, cotangent, parts))
                found = self.call(1, [*self.fixed, residuals, seed])
                if not (isinstance(found, tuple) or is_list(found)):
                    raise ResultError(
                        f"the backward rule of {name} must return a tuple, with an item for each "
                        f"of its {len(self.varying)} differentiable arguments"
                    )
                return self.conformed(found, given, "the cotangent from", "the arguments")

            return finish(joined(cx.b, parts), pull_back)

        def unreached(*_: Value) -> list[Value]:
            return finish(zeros_like(cx.b, whole), no_cotangents)

        return isolate(cx, name, given.floats, forward, unreached), backward[0].function

    def call(self, which: int, arguments: list[Any]) -> Any:
        return inline_or_call_back(
            self.cx, self.custom.rules[which], arguments, self.cx.settings.order - 1
        )

    def pair(self, which: int, arguments: list[Any], rule: str, second: str) -> Any:
        found = self.cx.opened(self.call(which, arguments))
        if not isinstance(found, tuple | list) or len(found) != 2:
            raise ResultError(
                f"the {rule} of {self.custom.name} must return a pair: the result and {second}"
            )
        return found

    def conformed(self, obj: Any, like: Bundle, role: str, owner: str) -> list[Value]:
        role = f"{role} the rule of {self.custom.name}"
        checker = _Checker(self.cx, role)
        try:
            found = checker.conformed(obj, specs_of(like.tree, like.values), role, owner)
        except ValueError as error:
            raise ResultError(str(error)) from None
        return [each.source for each in leaves(found) if isinstance(each, Spec)]


class _Checker(Tracer):
    """Matches what a rule returns to the expected structure. None stands for zeros."""

    def __init__(self, cx: Context, role: str) -> None:
        super().__init__(cx)
        self.mismatch = f"{as_template(role)} has shape {{}}, but belongs to shape {{}}"

    def conform(self, given: Any, like: Any, role: str, owner: str) -> Any:
        if isinstance(like, Spec) and self.is_float(like) and isinstance(given, dict):
            raise ValueError(f"{role} is a dict, but {owner} is a number or an array")
        if given is not None:
            return super().conform(given, like, role, owner)
        floats = [x.source for x in leaves(like) if self.is_float(x)]
        zeros = [zeros_like(self.cx.b, each) for each in floats]
        return specs_of([Output(k) for k in range(len(zeros))], zeros)
