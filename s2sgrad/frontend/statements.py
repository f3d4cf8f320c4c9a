"""Statements."""

import importlib
from collections.abc import Callable
from typing import Any

import gast
import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves
from s2sgrad.frontend import exceptions, jumps, loops, names
from s2sgrad.frontend.branches import branch, forget_all_but
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.expressions import OPERATORS, closure, unsupported_syntax, value_of
from s2sgrad.frontend.iteration import unpack
from s2sgrad.frontend.operators import apply_operator
from s2sgrad.frontend.subscripts import assign_array, get_item, is_copied_by, set_item
from s2sgrad.frontend.syntax import Node, always_jumps
from s2sgrad.frontend.values import UNBOUND, Array, Number, describe


def execute(cx: Context, statements: list[Node]) -> None:
    for position, node in enumerate(statements):
        rest = statements[position + 1 :]
        with cx.at(node):
            if isinstance(node, gast.If) and always_jumps(node.body) != always_jumps(node.orelse):
                # What follows belongs to the arm that does not jump, and then needs no flag.
                yes, no = (
                    arm if always_jumps(arm) else arm + rest for arm in (node.body, node.orelse)
                )
                return _choose(cx, node.test, yes, no, statements[-1])
            _HANDLERS.get(type(node), unsupported_syntax)(cx, node)
            if cx.get(jumps.SKIPPING) is not False:
                return _unless_skipping(cx, rest) if rest else None
    return None


def _unless_skipping(cx: Context, statements: list[Node]) -> None:
    def skip() -> None:
        cx.set(jumps.SKIPPING, True)
        forget_all_but(cx, jumps.live_at_target(cx))

    def proceed() -> None:
        jumps.clear(cx)
        _run_arm(cx, statements, statements[-1])

    branch(cx, jumps.flag(cx, jumps.SKIPPING), skip, proceed)


def _run_arm(cx: Context, statements: list[Node], last: Node) -> None:
    execute(cx, statements)
    live = cx.frame.definition.live_after[last]
    forget_all_but(cx, live if cx.get(jumps.SKIPPING) is False else live | jumps.live_at_target(cx))


def _choose(cx: Context, test: Node, then: list[Node], otherwise: list[Node], last: Node) -> None:
    holds = cx.condition(test)
    branch(cx, holds, lambda: _run_arm(cx, then, last), lambda: _run_arm(cx, otherwise, last))


def assign(cx: Context, target: Node, thing: Any) -> None:
    if isinstance(target, gast.Name):
        names.store(cx, target.id, thing)
    elif isinstance(target, gast.Subscript):
        set_item(cx, value_of(cx, target.value), value_of(cx, target.slice), thing)
    elif isinstance(target, gast.Tuple | gast.List):
        for each, item in zip(target.elts, _spread(cx, target.elts, thing), strict=True):
            assign(cx, each.value if isinstance(each, gast.Starred) else each, item)
    else:
        raise _attribute_store()


def _attribute_store() -> UnsupportedError:
    return UnsupportedError(
        "assigning to an attribute is not supported", "Keep the value in a variable or an array."
    )


def _spread(cx: Context, targets: list[Node], thing: Any) -> list[Any]:
    stars = [k for k, each in enumerate(targets) if isinstance(each, gast.Starred)]
    if not stars:
        return unpack(cx, thing, len(targets))
    items = unpack(cx, thing)
    end = len(items) - (len(targets) - stars[0] - 1)
    if end < stars[0]:
        cx.fail(ValueError, f"expected at least {len(targets) - 1} values to unpack")
    return [*items[: stars[0]], items[stars[0] : end], *items[end:]]


def _assign(cx: Context, node: Node) -> None:
    if node.value is not None:
        thing = cx.evaluate(node.value)
        for target in node.targets if isinstance(node, gast.Assign) else [node.target]:
            assign(cx, target, thing)


def _augment(cx: Context, node: Node) -> None:
    target = node.target
    if isinstance(target, gast.Subscript):
        container, key = value_of(cx, target.value), value_of(cx, target.slice)
        old = get_item(cx, container, key)
    elif isinstance(target, gast.Name):
        old = cx.definite(names.load(cx, target.id), target.id)
    else:
        raise _attribute_store()
    if isinstance(old, list | dict):
        raise UnsupportedError(
            f"changing {describe(old)} in place is not supported",
            "Keep the values in a NumPy array.",
        )
    new = apply_operator(cx, OPERATORS[type(node.op)], old, value_of(cx, node.value))
    if isinstance(old, Array):
        if not np.can_cast(new.dtype, old.dtype, "same_kind"):
            cx.fail(
                TypeError, f"cannot store a result of dtype {new.dtype} in an array of {old.dtype}"
            )
        if new.rank > old.rank:
            cx.fail(ValueError, f"cannot store a result with {new.rank} axes in {describe(old)}")
        if isinstance(target, gast.Subscript) and is_copied_by(cx, container, key):
            set_item(cx, container, key, new)
        else:
            assign_array(cx, old, new)
    elif isinstance(old, Number) and old.is_array and isinstance(target, gast.Name):
        everything = leaves([list(cx.state.variables.values()), cx.outside_numbers])
        holders = [each for each in everything if isinstance(each, Number) and each.is_array]
        if isinstance(new, Array):
            cx.fail(ValueError, f"cannot store {describe(new)} in a 0-d array")
        if old.viewed or len(holders) > 1:
            raise UnsupportedError(
                "changing a 0-d array in place is not supported while another name may refer to it",
                "Write `x = x + y`, or use a number or an array of one element.",
            )
        names.store(cx, target.id, cx.call(np.array, new, old.value.dtype))
    elif isinstance(target, gast.Name):
        names.store(cx, target.id, new)
    else:
        set_item(cx, container, key, new)


def _delete(cx: Context, node: Node) -> None:
    for target in node.targets:
        if not isinstance(target, gast.Name):
            unsupported_syntax(cx, node)
        names.load(cx, target.id)
        names.store(cx, target.id, UNBOUND)


def _for(cx: Context, node: Node) -> None:
    loops.for_loop(cx, node, value_of(cx, node.iter), lambda item: assign(cx, node.target, item))


def _define(cx: Context, node: Node) -> None:
    function = closure(cx, node)
    for decorator in reversed(node.decorator_list):
        function = cx.call(value_of(cx, decorator), function)
    names.store(cx, node.name, function)


def _import(cx: Context, node: Node) -> None:
    for alias in node.names:
        try:
            if isinstance(node, gast.ImportFrom):
                path = "." * node.level + (node.module or "")
                module = importlib.import_module(
                    path, cx.frame.function.__globals__.get("__package__")
                )
                names.store(
                    cx,
                    alias.asname or alias.name,
                    names.attribute_of_static(cx, module, alias.name),
                )
            else:
                module, top = importlib.import_module(alias.name), alias.name.partition(".")[0]
                names.store(
                    cx,
                    alias.asname or top,
                    module if alias.asname else importlib.import_module(top),
                )
        except ImportError as error:
            cx.fail(type(error), str(error))


def _with(cx: Context, node: Node) -> None:
    for item in node.items:
        # Compiled arithmetic never warns, so silencing it changes nothing.
        call = item.context_expr
        is_errstate = isinstance(call, gast.Call) and value_of(cx, call.func) is np.errstate
        if not is_errstate or any(
            value_of(cx, each.value) not in ("ignore", "warn") for each in call.keywords
        ):
            unsupported_syntax(cx, node)
    execute(cx, node.body)


_HANDLERS: dict[type, Callable[[Context, Node], object]] = {
    gast.Assign: _assign,
    gast.AnnAssign: _assign,
    gast.AugAssign: _augment,
    gast.Delete: _delete,
    gast.Expr: lambda cx, node: cx.evaluate(node.value),
    gast.If: lambda cx, node: _choose(cx, node.test, node.body, node.orelse, node),
    gast.For: _for,
    gast.While: loops.while_loop,
    gast.Break: lambda cx, node: jumps.end_pass(cx, stop=True),
    gast.Continue: lambda cx, node: jumps.end_pass(cx, stop=False),
    gast.Return: lambda cx, node: jumps.give_back(cx, node.value and cx.evaluate(node.value)),
    gast.Raise: exceptions.raise_statement,
    gast.Assert: exceptions.assert_statement,
    gast.FunctionDef: _define,
    gast.Import: _import,
    gast.ImportFrom: _import,
    gast.With: _with,
    **dict.fromkeys((gast.Pass, gast.Global, gast.Nonlocal), lambda cx, node: None),
}
