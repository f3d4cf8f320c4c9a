"""Reads the kernel of a `stencil`: which arrays it indexes by offsets, and how far those reach."""

from typing import Any

import gast
import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.numba.signatures import Compiled
from s2sgrad.frontend.numba.types import numba_type, typing_context
from s2sgrad.frontend.reading.source import definition_of
from s2sgrad.frontend.reading.syntax import Definition, Node
from s2sgrad.library.numba import stencils


def call(cx: Context, stencil: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    function, options = stencil.kernel_ir.func_id.func, stencil.options
    names = stencil.kernel_ir.arg_names
    if len(arguments) != len(names) or keywords.keys() - {"out"}:
        cx.fail(
            TypeError, f"the stencil {function.__name__} takes {len(names)} arguments and `out`"
        )
    standard = options.get("standard_indexing", ())
    subscripts = _subscripts(definition_of(function), set(names) - set(standard))
    relative = {each.value.id for each in subscripts}
    reach = options.get("neighborhood") or _reach(subscripts)
    return cx.call(
        stencils.applied,
        Compiled(function),
        tuple(arguments),
        tuple(name in relative for name in names),
        tuple(map(tuple, reach)),
        options.get("cval"),
        _result_dtype(cx, stencil, arguments),
        keywords.get("out"),
    )


def _subscripts(definition: Definition, names: set[str]) -> list[Node]:
    """The subscripts of those parameters. Numba moves no others, not even in a helper."""
    nodes = [node for statement in definition.body for node in gast.walk(statement)]
    owners = [x for x in nodes if isinstance(x, gast.Subscript | gast.Attribute)]
    direct = {x.value: x for x in owners if isinstance(x.ctx, gast.Load)}
    uses = [x for x in nodes if isinstance(x, gast.Name) and x.id in names]
    subscripts = [direct[x] for x in uses if isinstance(direct.get(x), gast.Subscript)]
    copied = {x.value for x in nodes if isinstance(x, gast.Assign)}
    indexed = {each.value.id for each in subscripts}
    for use in uses:
        if use in copied or (use not in direct and use.id in indexed):
            raise UnsupportedError(
                f"this use of {use.id} in a stencil is not supported",
                f"Only read it by offsets, as in {use.id}[-1], and pass other arrays apart.",
                definition.location(use),
            )
    return subscripts


def _reach(subscripts: list[Node]) -> list[tuple[int, int]]:
    try:
        offsets = np.array([np.atleast_1d(gast.literal_eval(x.slice)) for x in subscripts])
        return [(min(axis), max(axis)) for axis in offsets.T.tolist()]
    except ValueError:
        raise UnsupportedError(
            "the offsets in this stencil are not all written as numbers",
            "Give it a `neighborhood`.",
        ) from None


def _result_dtype(cx: Context, stencil: Any, arguments: list[Any]) -> Any:
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.errors import NumbaError

    types = tuple(numba_type(cx, each, "C") for each in arguments)
    typing_context()
    try:
        with global_compiler_lock:
            return np.dtype(str(stencil.get_return_type(types)[0].dtype))
    except NumbaError as error:
        raise UnsupportedError(
            f"Numba cannot compile this stencil: {error}", "Mend it, or write it as a loop."
        ) from None
