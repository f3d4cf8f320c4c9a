"""Calls that compiled code hands to Python, in their place: prints, warnings and draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from s2sgrad.core.records import Deferred, Stream
from s2sgrad.frontend.boundary import Call
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.exports import Exporter, printable
from s2sgrad.frontend.values import number
from s2sgrad.ir.nodes import BOOL, INT, Value
from s2sgrad.library.functions import applied
from s2sgrad.primitives.python import call_python


def call_in_place(
    cx: Context,
    function: Any,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    returns: Any = None,
    shape: Sequence[Value] = (),
) -> Any:
    """`returns` is a dtype, the class of a random generator, or None to ignore the result."""
    export = Exporter(cx)
    parts = (
        (applied, (function, tuple(arguments), keywords))
        if keywords
        else (function, tuple(arguments))
    )
    run = export.routine(Deferred(*printable(export(parts))))
    is_stream = returns in (np.random.Generator, np.random.RandomState)

    def routine(call: Call, *outputs: Any) -> Any:
        result = run(call, *outputs)
        return call.place_of(result) if is_stream else None if returns is None else result

    cx.captures.routines.append(routine)
    result = cx.b.emit(
        call_python,
        *shape,
        *export.values,
        routine=len(cx.captures.routines) - 1,
        label=getattr(function, "__name__", "function"),
        dtype=INT if is_stream else BOOL if returns is None else returns,
        rank=len(shape),
    )
    if is_stream:
        return Stream(returns, number(result, weak=True))
    return None if returns is None else cx.wrap(result)
