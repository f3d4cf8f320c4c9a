"""Calls that compiled code hands to Python, in their place: prints, warnings and draws."""

import logging
import random
import sys
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import module_of
from s2sgrad.core.records import Deferred, Stream
from s2sgrad.frontend.calling.draws import Draw
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.outside.boundary import Call
from s2sgrad.frontend.outside.exports import Exporter, printable
from s2sgrad.frontend.things.values import Foreign, number
from s2sgrad.ir.nodes import BOOL, FLOAT, INT, Value
from s2sgrad.library.functions import applied
from s2sgrad.library.random.draws import draw
from s2sgrad.primitives.python import call_python

_CLOCKS = (time.time, time.perf_counter, time.monotonic, time.process_time)
_OUTPUTS = (np.save, np.savetxt, np.savez, time.sleep, sys.exit)
_LOG_LEVELS = ("debug", "info", "warning", "error", "critical", "log")


def call_in_place(
    cx: Context,
    function: Any,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    returns: Any = None,
    shape: Sequence[Value] = (),
) -> Any:
    """`returns` is a dtype, the class of a random generator, or None to ignore the result."""
    if cx.settings.frozen_for:
        raise UnsupportedError(
            f"prints, warnings and random draws run in Python, which {cx.settings.frozen_for} "
            "cannot call",
            "Remove it, or do it outside and pass the result as an argument.",
        )
    if (file := keywords.get("file")) is not None:
        cx.files.append(_itself(cx, file))
    cx.captures.asks_python |= returns is not None and function is not round
    export = Exporter(cx)
    parts = (
        (applied, (function, tuple(arguments), keywords))
        if keywords
        else (function, tuple(arguments))
    )
    parts = printable(export(parts))
    run = export.routine(Deferred(*parts))
    is_stream = returns in (np.random.Generator, np.random.RandomState)

    def routine(call: Call, *outputs: Any) -> Any:
        result = run(call, *outputs)
        return call.place_of(result) if is_stream else None if returns is None else result

    is_random = function is draw or isinstance(getattr(function, "__self__", None), random.Random)
    is_draw = is_random and returns is not None and not is_stream
    cx.captures.routines.append(Draw(export.routine(parts)) if is_draw else routine)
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


def call_if_ordered(
    cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    """Clocks, logs and files keep their place. `NotImplemented` for any other function."""
    callee = _itself(cx, function)
    if any(callee is each for each in _CLOCKS):
        return cx.wrap(call_in_place(cx, function, arguments, keywords, FLOAT).value, weak=True)
    owner, name = getattr(callee, "__self__", None), getattr(callee, "__name__", "")
    is_logger = isinstance(owner, logging.Logger) or module_of(callee) == "logging"
    is_output = (
        owner is sys.stdout or owner is sys.stderr or any(callee is each for each in _OUTPUTS)
    )
    if not is_output and any(owner is each for each in cx.files):
        if name not in ("write", "flush", "close"):
            raise UnsupportedError(
                f"`{name}` of a file that has been printed to is not supported",
                "Read the file after the call.",
            )
        is_output = True
    if is_output or (is_logger and name in _LOG_LEVELS):
        return call_in_place(cx, function, arguments, keywords)
    return NotImplemented


def _itself(cx: Context, thing: Any) -> Any:
    return thing.fetch(cx.settings.call) if isinstance(thing, Foreign) else thing
