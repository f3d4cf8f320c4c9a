"""Partially evaluates statements, which update the abstract state and emit IR."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import gast
import numpy as np

from s2sgrad.core.packages import is_local, is_users_module
from s2sgrad.core.trees import leaves
from s2sgrad.frontend import names
from s2sgrad.frontend.aliasing.verifier import verify_aliases
from s2sgrad.frontend.arrays.array_subscripts import is_copied_by
from s2sgrad.frontend.boundary.inputs import attribute_of_static
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.control import exceptions, jumps, loops, try_with
from s2sgrad.frontend.control.branches import branch, forget_all_but
from s2sgrad.frontend.control.iteration import unpack
from s2sgrad.frontend.expressions import (
    OPERATORS,
    closure,
    condition,
    evaluate,
    summand,
    unsupported_syntax,
    value_of,
)
from s2sgrad.frontend.objects import lists
from s2sgrad.frontend.objects.attributes import get_attribute, set_attribute
from s2sgrad.frontend.objects.in_place import augmented, with_item
from s2sgrad.frontend.objects.instances import has_setter
from s2sgrad.frontend.objects.subscripts import get_item, set_item
from s2sgrad.frontend.paths.places import LeaveOut
from s2sgrad.frontend.paths.survey import surveyed
from s2sgrad.frontend.reading.syntax import Node, always_jumps
from s2sgrad.frontend.restarts import TooLongError
from s2sgrad.frontend.values.classify import class_of, is_list
from s2sgrad.frontend.values.symbolic import UNBOUND, Number
from s2sgrad.ir.verifier import is_verifying
from s2sgrad.library import registry

MOST_STATEMENTS = 30_000


def execute(cx: Context, statements: list[Node]) -> None:
    outside = cx.places.current
    try:
        _execute(cx, statements)
    finally:
        cx.places.current = outside


def _execute(cx: Context, statements: list[Node]) -> None:
    for position, node in enumerate(statements):
        rest = statements[position + 1 :]
        cx.places.enter(cx.frame.place, node.lineno, node.col_offset)
        with cx.at(node):
            _count_statement(cx)
            if isinstance(node, gast.If) and always_jumps(node.body) != always_jumps(node.orelse):
                # What follows belongs to the arm that does not jump, and then needs no flag.
                yes, no = (
                    arm if always_jumps(arm) else arm + rest for arm in (node.body, node.orelse)
                )
                return _choose(cx, node.test, yes, no, statements[-1])
            handler = _HANDLERS.get(type(node), unsupported_syntax)
            if cx.paths.survey is None or cx.frame.is_library or cx.is_in_foreign_code:
                handler(cx, node)
            else:
                surveyed(cx, node, partial(handler, cx, node))
            if not cx.frame.is_library and is_verifying():
                verify_aliases(cx.b, cx.state)
            if cx.get(jumps.SKIPPING) is not False:
                return _unless_skipping(cx, rest) if rest else None
    return None


def _count_statement(cx: Context) -> None:
    if not cx.frame.is_library:
        cx.counts.statements += 1
        cx.paths.wants_constant, cx.paths.wanted = False, []
    if cx.paths.limit and cx.counts.statements > cx.paths.limit[0]:
        raise LeaveOut(cx.paths.limit[1])
    if cx.counts.statements > MOST_STATEMENTS:
        raise TooLongError(
            f"this function and its helpers have over {MOST_STATEMENTS:,} statements",
            "Turn repeated calls into a loop, and give variables their final types before loops.",
        )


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
    holds = condition(cx, test)
    branch(cx, holds, lambda: _run_arm(cx, then, last), lambda: _run_arm(cx, otherwise, last))


def assign(cx: Context, target: Node, obj: Any) -> None:
    if isinstance(target, gast.Name):
        names.store(cx, target.id, obj)
    elif isinstance(target, gast.Subscript):
        _store_item(cx, target, value_of(cx, target.value), value_of(cx, target.slice), obj)
    elif isinstance(target, gast.Tuple | gast.List):
        for each, item in zip(target.elts, _spread(cx, target.elts, obj), strict=True):
            assign(cx, each.value if isinstance(each, gast.Starred) else each, item)
    else:
        set_attribute(cx, value_of(cx, target.value), target.attr, obj)


def _store_item(cx: Context, target: Node, container: Any, key: Any, obj: Any) -> None:
    has_no_axes = class_of(container) is np.ndarray and isinstance(leaves(container)[0], Number)
    if has_no_axes and isinstance(target.value, gast.Name):
        names.store(cx, target.value.id, with_item(cx, container, key, obj))
    elif has_no_axes:
        with_item(cx, container, key, obj, is_rebound=False)
    else:
        set_item(cx, container, key, obj)


def _spread(cx: Context, targets: list[Node], obj: Any) -> list[Any]:
    stars = [k for k, each in enumerate(targets) if isinstance(each, gast.Starred)]
    if not stars:
        return unpack(cx, obj, len(targets))
    items, after = cx.call(list, obj), len(targets) - stars[0] - 1
    message = f"expected at least {len(targets) - 1} values to unpack"
    cx.require(lists.length(cx, items) >= len(targets) - 1, ValueError, message)
    keys = [*range(stars[0]), slice(stars[0], -after or None), *range(-after, 0)]
    return [get_item(cx, items, key) for key in keys]


def _assign(cx: Context, node: Node) -> None:
    if node.value is not None:
        obj = evaluate(cx, node.value)
        for target in node.targets if isinstance(node, gast.Assign) else [node.target]:
            assign(cx, target, obj)


def _augment(cx: Context, node: Node) -> None:
    target, function = node.target, OPERATORS[type(node.op)]
    if isinstance(target, gast.Name):
        old = summand(cx, target)
        names.store(cx, target.id, augmented(cx, function, old, evaluate(cx, node.value)))
        return
    container = value_of(cx, target.value)
    if isinstance(target, gast.Attribute):
        old = get_attribute(cx, container, target.attr)
        new = augmented(cx, function, old, evaluate(cx, node.value))
        if new is not old or has_setter(cx, container, target.attr):
            set_attribute(cx, container, target.attr, new)
        return
    key = value_of(cx, target.slice)
    old = get_item(cx, container, key)
    if class_of(container) is class_of(old) is np.ndarray and not cx.call(np.ndim, old):
        old = get_item(cx, old, ())
    new = augmented(cx, function, old, evaluate(cx, node.value))
    is_shared = is_list(container) or (
        class_of(container) is np.ndarray and not is_copied_by(cx, container, key)
    )
    if not (new is old and is_shared):
        _store_item(cx, target, container, key, new)


def _delete(cx: Context, node: Node) -> None:
    for target in node.targets:
        if isinstance(target, gast.Name):
            names.load(cx, target.id)
        if isinstance(target, gast.Tuple | gast.List):
            _delete(cx, gast.Delete(target.elts))
        else:
            assign(cx, target, UNBOUND)


def _expression(cx: Context, node: Node) -> None:
    if not isinstance(node.value, gast.Yield):
        evaluate(cx, node.value)
        return
    assert cx.frame.consumer is not None
    has_ended = cx.frame.consumer.take(node.value.value and evaluate(cx, node.value.value))
    branch(cx, has_ended, lambda: jumps.give_back(cx, None), lambda: None)


def _for(cx: Context, node: Node) -> None:
    def loop_over(iterable: Any) -> None:
        loops.for_loop(cx, node, iterable, partial(assign, cx, node.target))

    cx.in_each_case(loop_over, value_of(cx, node.iter))


def _define(cx: Context, node: Node) -> None:
    function = closure(cx, node)
    for decorator in reversed(node.decorator_list):
        function = cx.call(value_of(cx, decorator), function)
    names.store(cx, node.name, function)


def _import(cx: Context, node: Node) -> None:
    for alias in node.names:
        try:
            if isinstance(node, gast.ImportFrom):
                path, name = "." * node.level + (node.module or ""), alias.name
                module = import_module(path, cx.frame.function.__globals__.get("__package__"))
                if not hasattr(module, name):
                    import_module(f"{module.__name__}.{name}")
                obj = attribute_of_static(cx, module, name)
            else:
                module, name = import_module(alias.name), alias.name.partition(".")[0]
                obj = module if alias.asname else import_module(name)
            # Another process may find another module, and has to run it anyway.
            cx.captures.is_portable &= not (is_users_module(module) and is_local(module.__name__))
            names.store(cx, alias.asname or name, obj)
            registry.load()
        except ImportError as error:
            cx.captures.is_portable = False
            cx.fail(type(error), str(error))


_HANDLERS: dict[type, Callable[[Context, Node], object]] = {
    gast.Assign: _assign,
    gast.AnnAssign: _assign,
    gast.AugAssign: _augment,
    gast.Delete: _delete,
    gast.Expr: _expression,
    gast.If: lambda cx, node: _choose(cx, node.test, node.body, node.orelse, node),
    gast.For: _for,
    gast.While: loops.while_loop,
    gast.Break: lambda cx, node: jumps.end_pass(cx, stop=True),
    gast.Continue: lambda cx, node: jumps.end_pass(cx, stop=False),
    gast.Return: lambda cx, node: jumps.give_back(cx, node.value and evaluate(cx, node.value)),
    gast.Raise: exceptions.raise_statement,
    gast.Assert: exceptions.assert_statement,
    gast.FunctionDef: _define,
    gast.Import: _import,
    gast.ImportFrom: _import,
    gast.With: lambda cx, node: try_with.with_statement(cx, node, partial(assign, cx)),
    gast.Try: try_with.try_statement,
    **dict.fromkeys((gast.Pass, gast.Global, gast.Nonlocal), lambda cx, node: None),
}
