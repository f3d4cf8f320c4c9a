"""Partially evaluates expressions: each gives a Python constant or an abstract value."""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NoReturn

import gast

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend import names
from s2sgrad.frontend.arrays.operands import truth
from s2sgrad.frontend.boundary.outputs import text
from s2sgrad.frontend.context import Context, as_template
from s2sgrad.frontend.control.branches import branch
from s2sgrad.frontend.control.float_errors import checked
from s2sgrad.frontend.control.iteration import unpack
from s2sgrad.frontend.objects import keys, lists
from s2sgrad.frontend.objects.attributes import get_attribute
from s2sgrad.frontend.objects.operators import apply_operator, may_be_a_start
from s2sgrad.frontend.objects.subscripts import get_item
from s2sgrad.frontend.reading.desugar import Comprehension
from s2sgrad.frontend.reading.syntax import Node
from s2sgrad.frontend.values.classify import is_list
from s2sgrad.frontend.values.symbolic import Closure, Maybe, Number, Super, number
from s2sgrad.ir.nodes import BOOL, Value, const
from s2sgrad.library import containers, iterators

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

_REFUSALS = {
    "ClassDef": ("defining a class here", "Define it outside the differentiated function."),
    "Yield": ("the value of `yield`", "Use `yield` as a statement."),
    "YieldFrom": ("the value of `yield from`", "Use `yield from` as a statement."),
}


def unsupported_syntax(cx: Context, node: Node) -> NoReturn:
    kind = type(node).__name__
    what, remedy = _REFUSALS.get(kind, (f"this syntax ({kind})", "Use loops, branches and calls."))
    raise UnsupportedError(f"{what} is not supported", remedy)


def evaluate(cx: Context, node: Node) -> Any:
    handler = _HANDLERS.get(type(node), unsupported_syntax)
    if isinstance(node, gast.Call) or handler is unsupported_syntax:
        with cx.at(node):
            return checked(cx, handler(cx, node))
    return handler(cx, node)


def value_of(cx: Context, node: Node) -> Any:
    return cx.definite(evaluate(cx, node), node.id if isinstance(node, gast.Name) else "this value")


def summand(cx: Context, node: Node) -> Any:
    """Like `value_of`, but lets through a sum that is still its starting number on some paths."""
    obj = evaluate(cx, node)
    return obj if may_be_a_start(obj) else cx.definite(obj, getattr(node, "id", "this value"))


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


def _list(cx: Context, node: Node) -> Any:
    """In `[first, *rows]`, a list of unknown length is copied by a loop, which stays a loop."""
    if not any(isinstance(each, gast.Starred) for each in node.elts):
        return cx.new(list, _items(cx, node.elts))
    made = cx.new(list, [])
    for each in node.elts:
        is_starred = isinstance(each, gast.Starred)
        obj = evaluate(cx, each.value if is_starred else each)
        if is_starred and is_list(obj) and not isinstance(cx.contents(obj), list):
            cx.call(containers.extend, made, obj)
        else:
            for item in unpack(cx, obj) if is_starred else [obj]:
                lists.append(cx, made, item)
    return made


def _entries(cx: Context, pairs: Iterable[tuple[Any, Node]]) -> Iterator[tuple[Any, Any]]:
    """Each key is evaluated just before its value. None stands for `**`."""
    for key, node in pairs:
        if key is None:
            yield from cx.opened(cx.call(dict, evaluate(cx, node))).items()
        else:
            yield key if isinstance(key, str) else evaluate(cx, key), evaluate(cx, node)


def _dict(cx: Context, node: Node) -> Any:
    return keys.filled(cx, list(_entries(cx, zip(node.keys, node.values, strict=True))))


def _call(cx: Context, node: Node) -> Any:
    function = value_of(cx, node.func)
    if function is zip and [type(each) for each in node.args + node.keywords] == [gast.Starred]:
        rows = cx.call(list, evaluate(cx, node.args[0].value))
        is_short = isinstance(cx.contents(rows), list)
        return cx.call(zip, *unpack(cx, rows)) if is_short else cx.call(iterators.unzipped, rows)
    arguments = _items(cx, node.args)
    keywords = dict(_entries(cx, [(each.arg, each.value) for each in node.keywords]))
    if function is super and not arguments:
        (first, *_) = cx.frame.definition.node.args.posonlyargs + cx.frame.definition.node.args.args
        arguments = [names.load(cx, "__class__"), names.load(cx, first.id)]
    cx.frame.latest_call = node
    cx.frame.called_for_effect = function if node in cx.frame.definition.unused_results else None
    return Super(*arguments) if function is super else cx.call(function, *arguments, **keywords)


def _binary(cx: Context, node: Node) -> Any:
    # A long sum nests to the left, deeper than Python's stack would allow.
    chain = []
    while isinstance(node, gast.BinOp):
        chain.append(node)
        node = node.left
    result = summand(cx, node)
    for link in reversed(chain):
        result = apply_operator(cx, OPERATORS[type(link.op)], result, summand(cx, link.right))
        checked(cx, result)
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
        is_present = isinstance(first, Maybe) and stops_on and not first.otherwise
        obj = first.value if is_present else first
        is_flag = isinstance(obj, Number) and obj.value.dtype == BOOL
        return number(const(stops_on, BOOL), obj.weak) if is_flag else obj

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
        holds = cx.call(operator.is_, left, right)
    elif isinstance(op, gast.In | gast.NotIn):
        holds = cx.call(operator.contains, right, left)
    else:
        return apply_operator(cx, OPERATORS[type(op)], left, right)
    return (
        number(~truth(cx, holds), weak=True) if isinstance(op, gast.IsNot | gast.NotIn) else holds
    )


def _formatted(cx: Context, node: Node) -> Any:
    template, objs = "", []
    for part in node.values:
        if isinstance(part, gast.Constant):
            template += as_template(part.value)
        else:
            template += "{" + (f"!{chr(part.conversion)}" if part.conversion > 0 else "") + ":{}}"
            objs += [
                evaluate(cx, part.value),
                evaluate(cx, part.format_spec) if part.format_spec else "",
            ]
    return text(cx, str.format, template, *objs)


def _named(cx: Context, node: Node) -> Any:
    obj = evaluate(cx, node.value)
    names.store(cx, node.target.id, obj)
    return obj


_HANDLERS: dict[type, Callable[[Context, Node], Any]] = {
    gast.Constant: lambda cx, node: cx.thawed(node.value),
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
    gast.List: _list,
    gast.Set: lambda cx, node: cx.call(set, tuple(_items(cx, node.elts))),
    gast.Dict: _dict,
    gast.Call: _call,
    gast.BinOp: _binary,
    gast.UnaryOp: _unary,
    gast.BoolOp: lambda cx, node: _short_circuit(cx, node, node.values, partial(evaluate, cx)),
    gast.Compare: _compare,
    gast.IfExp: lambda cx, node: branch(
        cx,
        condition(cx, node.test),
        lambda: evaluate(cx, node.body),
        lambda: evaluate(cx, node.orelse),
    ),
    gast.Lambda: closure,
    Comprehension: closure,
    gast.JoinedStr: _formatted,
}
