"""Binds the arguments of a call to the parameters of a function."""

import inspect
from typing import Any

from s2sgrad.frontend.context import Context
from s2sgrad.frontend.reading.syntax import Definition


def signature_of(definition: Definition, defaults: dict[str, Any]) -> inspect.Signature:
    node, kinds = definition.node.args, inspect.Parameter
    groups = [
        (node.posonlyargs, kinds.POSITIONAL_ONLY),
        (node.args, kinds.POSITIONAL_OR_KEYWORD),
        ([node.vararg] if node.vararg else [], kinds.VAR_POSITIONAL),
        (node.kwonlyargs, kinds.KEYWORD_ONLY),
        ([node.kwarg] if node.kwarg else [], kinds.VAR_KEYWORD),
    ]
    return inspect.Signature(
        [
            kinds(each.id, kind, default=defaults.get(each.id, kinds.empty))
            for group, kind in groups
            for each in group
        ]
    )


def bound(
    cx: Context,
    name: str,
    signature: inspect.Signature,
    arguments: list[Any],
    keywords: dict[str, Any],
) -> inspect.BoundArguments:
    try:
        return signature.bind(*arguments, **keywords)
    except TypeError as error:
        cx.fail(TypeError, f"{name}(): {error}")


def bind(
    cx: Context,
    definition: Definition,
    defaults: dict[str, Any],
    arguments: list[Any],
    keywords: dict[str, Any],
) -> dict[str, Any]:
    given = bound(cx, definition.name, signature_of(definition, defaults), arguments, keywords)
    given.apply_defaults()
    rest = definition.node.args.kwarg
    return {
        name: cx.new(dict, x) if rest and name == rest.id else x
        for name, x in given.arguments.items()
    }
