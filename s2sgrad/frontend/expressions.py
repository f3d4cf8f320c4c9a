"""Expressions."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import gast

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend import names
from s2sgrad.frontend.attributes import get_attribute
from s2sgrad.frontend.branches import branch
from s2sgrad.frontend.context import Context, escaped
from s2sgrad.frontend.iteration import unpack
from s2sgrad.frontend.operands import truth
from s2sgrad.frontend.operators import apply_operator
from s2sgrad.frontend.subscripts import get_item, needs_constant
from s2sgrad.frontend.syntax import Node
from s2sgrad.frontend.values import (
    Array,
    Closure,
    Maybe,
    Number,
    Symbolic,
    Text,
    describe,
    is_static,
    number,
)
from s2sgrad.ir.nodes import BOOL, FALSE, Value, const

OPERATORS: dict[type, Callable[..., Any]] = {
    gast.Add: operator.add,
    gast.Sub: operator.sub,
    gast.Mult: operator.mul,
    gast.Div: operator.truediv,
    gast.FloorDiv: operator.floordiv,
    gast.Mod: operator.mod,
    gast.Pow: operator.pow,
    gast.MatMult: operator.matmul,
    gast.LShift: operator.lshift,
    gast.RShift: operator.rshift,
    gast.BitAnd: operator.and_,
    gast.BitOr: operator.or_,
    gast.BitXor: operator.xor,
    gast.USub: operator.neg,
    gast.UAdd: operator.pos,
    gast.Invert: operator.invert,
    gast.Lt: operator.lt,
    gast.LtE: operator.le,
    gast.Gt: operator.gt,
    gast.GtE: operator.ge,
    gast.Eq: operator.eq,
    gast.NotEq: operator.ne,
}

_LOOP_INSTEAD = "Write it as a `for` loop that adds to a total or fills a NumPy array."
_REFUSALS = {
    "Try": ("`try`", "Test the condition with `if` before it can raise."),
    "With": ("this `with` statement", "Enter the context outside the differentiated function."),
    "Match": ("`match`", "Use `if` and `elif`."),
    "ClassDef": ("defining a class here", "Define it outside the differentiated function."),
    "Delete": ("deleting an item or attribute", "Build a new array without it."),
    "ListComp": ("a list comprehension", _LOOP_INSTEAD),
    "GeneratorExp": ("a generator expression", _LOOP_INSTEAD),
    "DictComp": ("a dict comprehension", _LOOP_INSTEAD),
    "SetComp": ("a set", "Use a tuple."),
    "Set": ("a set", "Use a tuple."),
}


def unsupported_syntax(cx: Context, node: Node) -> NoReturn:
    kind = type(node).__name__
    what, remedy = _REFUSALS.get(kind, (f"this syntax ({kind})", "Use loops, branches and calls."))
    raise UnsupportedError(f"{what} is not supported", remedy)


def evaluate(cx: Context, node: Node) -> Any:
    handler = _HANDLERS.get(type(node), unsupported_syntax)
    if isinstance(node, gast.Call) or handler is unsupported_syntax:
        with cx.at(node):
            return handler(cx, node)
    return handler(cx, node)


def value_of(cx: Context, node: Node) -> Any:
    return cx.definite(evaluate(cx, node), node.id if isinstance(node, gast.Name) else "this value")


def closure(cx: Context, node: Node) -> Closure:
    signature = node.args
    positional = [*signature.posonlyargs, *signature.args]
    given = [
        *zip(
            positional[len(positional) - len(signature.defaults) :], signature.defaults, strict=True
        ),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    cx.frame.has_closures = True
    defaults = {name.id: evaluate(cx, value) for name, value in given if value is not None}
    return Closure(cx.frame.definition.nested(node), cx.frame, defaults)


def _items(cx: Context, nodes: list[Node]) -> list[Any]:
    items = []
    for node in nodes:
        is_starred = isinstance(node, gast.Starred)
        items += unpack(cx, evaluate(cx, node.value)) if is_starred else [evaluate(cx, node)]
    return items


def _mapping(cx: Context, pairs: list[tuple[Any, Node]]) -> dict[Any, Any]:
    mapping: dict[Any, Any] = {}
    for key, node in pairs:
        mapping.update(value_of(cx, node) if key is ... else {key: evaluate(cx, node)})
    return mapping


def _dict(cx: Context, node: Node) -> dict[Any, Any]:
    keys = [... if key is None else value_of(cx, key) for key in node.keys]
    needs_constant(cx, keys, "the key of a dict")
    return _mapping(cx, list(zip(keys, node.values, strict=True)))


def _call(cx: Context, node: Node) -> Any:
    function, arguments = value_of(cx, node.func), _items(cx, node.args)
    keywords = _mapping(cx, [(each.arg or ..., each.value) for each in node.keywords])
    return cx.call(function, *arguments, **keywords)


def _binary(cx: Context, node: Node) -> Any:
    # A long sum nests to the left, deeper than Python's stack would allow.
    chain = []
    while isinstance(node, gast.BinOp):
        chain.append(node)
        node = node.left
    result = value_of(cx, node)
    for link in reversed(chain):
        result = apply_operator(cx, OPERATORS[type(link.op)], result, value_of(cx, link.right))
    return result


def _unary(cx: Context, node: Node) -> Any:
    if isinstance(node.op, gast.Not):
        return number(~condition(cx, node.operand), weak=True)
    return apply_operator(cx, OPERATORS[type(node.op)], value_of(cx, node.operand))


def condition(cx: Context, node: Node) -> Value:
    """The truth of an expression. The operands of `and` and `or` need not have one type here."""
    if not isinstance(node, gast.BoolOp):
        return truth(cx, evaluate(cx, node))
    return truth(
        cx, _short_circuit(cx, node, node.values, lambda n: number(condition(cx, n), True))
    )


def _short_circuit(
    cx: Context, node: Node, operands: list[Node], value: Callable[[Node], Any]
) -> Any:
    first = value(operands[0])
    if len(operands) == 1:
        return first
    holds, stops_on = truth(cx, first), isinstance(node.op, gast.Or)

    def stop() -> Any:
        thing = first.value if isinstance(first, Maybe) and stops_on else first
        is_flag = isinstance(thing, Number) and thing.value.dtype == BOOL
        return number(const(stops_on, BOOL), thing.weak) if is_flag else thing

    arms = stop, lambda: _short_circuit(cx, node, operands[1:], value)
    return branch(cx, holds, *(arms if stops_on else arms[::-1]))


def _compare(cx: Context, node: Node) -> Any:
    def from_link(k: int, left: Any) -> Any:
        right = evaluate(cx, node.comparators[k])
        outcome = _comparison(cx, node.ops[k], left, right)
        if k + 1 == len(node.ops):
            return outcome
        return branch(cx, truth(cx, outcome), lambda: from_link(k + 1, right), lambda: False)

    return from_link(0, evaluate(cx, node.left))


def _comparison(cx: Context, op: Node, left: Any, right: Any) -> Any:
    if isinstance(op, gast.Is | gast.IsNot):
        holds = _identical(cx, left, right)
    elif isinstance(op, gast.In | gast.NotIn):
        holds = _contains(cx, cx.definite(right), cx.definite(left))
    else:
        return apply_operator(cx, OPERATORS[type(op)], left, right)
    return number(~holds if isinstance(op, gast.IsNot | gast.NotIn) else holds, weak=True)


def _identical(cx: Context, left: Any, right: Any) -> Value:
    for thing, other in ((left, right), (right, left)):
        if other is None:
            return (
                ~thing.present
                if isinstance(thing, Maybe)
                else const(cx.definite(thing) is None, BOOL)
            )
        if isinstance(other, bool) and isinstance(thing, Number):
            is_flag = thing.weak and thing.value.dtype == BOOL
            return (thing.value if other else ~thing.value) if is_flag else FALSE
    things = [cx.definite(left), cx.definite(right)]
    if all(isinstance(each, Symbolic | tuple | list | dict) for each in things):
        raise UnsupportedError(
            "`is` between run-time values is not supported", "Compare values, or keep a flag."
        )
    return const(things[0] is things[1], BOOL)


def _contains(cx: Context, container: Any, item: Any) -> Value:
    if is_static(item) and (is_static(container) or isinstance(container, dict)):
        return const(item in container, BOOL)
    if isinstance(container, Array):
        return truth(
            cx, cx.call(get_attribute(cx, apply_operator(cx, operator.eq, container, item), "any"))
        )
    found: Value = FALSE
    for each in unpack(cx, container):
        found |= truth(cx, apply_operator(cx, operator.eq, item, each))
    return found


def _formatted(cx: Context, node: Node) -> Any:
    template, values, is_exact = "", [], True
    for part in node.values:
        if isinstance(part, gast.Constant):
            template += escaped(part.value)
            continue
        thing, spec = value_of(cx, part.value), part.format_spec and value_of(cx, part.format_spec)
        field = "{" + {ord("r"): "!r", ord("s"): "!s"}.get(part.conversion, "")
        field += f":{spec}}}" if isinstance(spec, str) else "}"
        is_exact = is_exact and is_static(thing)
        if isinstance(thing, Number):
            template += field
            values.append(thing.value)
        else:
            template += escaped(field.format(thing) if is_static(thing) else f"<{describe(thing)}>")
    return template.format() if is_exact else Text(template, values)


def _named(cx: Context, node: Node) -> Any:
    thing = evaluate(cx, node.value)
    names.store(cx, node.target.id, thing)
    return thing


_HANDLERS: dict[type, Callable[[Context, Node], Any]] = {
    gast.Constant: lambda cx, node: node.value,
    gast.Name: lambda cx, node: names.load(cx, node.id),
    gast.NamedExpr: _named,
    gast.Attribute: lambda cx, node: get_attribute(cx, value_of(cx, node.value), node.attr),
    gast.Subscript: lambda cx, node: get_item(
        cx, value_of(cx, node.value), value_of(cx, node.slice)
    ),
    gast.Slice: lambda cx, node: slice(
        *(part and evaluate(cx, part) for part in (node.lower, node.upper, node.step))
    ),
    gast.Tuple: lambda cx, node: tuple(_items(cx, node.elts)),
    gast.List: lambda cx, node: _items(cx, node.elts),
    gast.Dict: _dict,
    gast.Call: _call,
    gast.BinOp: _binary,
    gast.UnaryOp: _unary,
    gast.BoolOp: lambda cx, node: _short_circuit(cx, node, node.values, cx.evaluate),
    gast.Compare: _compare,
    gast.IfExp: lambda cx, node: branch(
        cx,
        condition(cx, node.test),
        lambda: evaluate(cx, node.body),
        lambda: evaluate(cx, node.orelse),
    ),
    gast.Lambda: closure,
    gast.JoinedStr: _formatted,
}
