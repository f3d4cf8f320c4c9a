"""Emits ordered calls to Python whose result type is known: prints, warnings and draws."""

import logging
import random
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.journal import Question
from s2sgrad.core.packages import module_of
from s2sgrad.core.records import Deferred, Stream
from s2sgrad.frontend.boundary.outputs import Exporter, printable
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.control.float_errors import under_settings
from s2sgrad.frontend.paths.exits import avoid_python
from s2sgrad.frontend.restarts import Site
from s2sgrad.frontend.values.symbolic import Returned, number
from s2sgrad.ir.nodes import BOOL, FLOAT, INT, TRUE, DType, Value
from s2sgrad.library.functions import applied
from s2sgrad.library.random.draws import draw
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.python import HAS_FAILED, call_python
from s2sgrad.signature.call import Call
from s2sgrad.signature.captures import Draw
from s2sgrad.signature.placeholders import Foreign

_CLOCKS = (time.time, time.perf_counter, time.monotonic, time.process_time)
_OUTPUTS = (time.sleep, sys.exit)
_LOG_LEVELS = ("debug", "info", "warning", "error", "critical", "log")


def call_in_place(
    cx: Context,
    function: Any,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    returns: Any = None,
    shape: Sequence[Value] = (),
) -> Any:
    """Emits the call. `returns` is a dtype, the class of a random generator, or None."""
    if returns is None:
        avoid_python(cx)
    cx.outlines.forbid()
    if cx.settings.frozen_for:
        raise UnsupportedError(
            f"prints, warnings and random draws run in Python, which {cx.settings.frozen_for} "
            "cannot call",
            "Remove it, or do it outside and pass the result as an argument.",
        )
    if (file := keywords.get("file")) is not None and not _is_console(cx, file):
        cx.effects.note_act([])
        cx.effects.note_output(cx.site(), cx.b.scopes)
    cx.captures.asks_python |= returns is not None and function is not round
    export = Exporter(cx)
    given = function, tuple(arguments)
    parts = printable(export((applied, (*given, keywords)) if keywords else given))
    run = export.routine(Deferred(*parts))
    is_stream = returns in (np.random.Generator, np.random.RandomState)

    def routine(call: Call, *outputs: Any) -> Any:
        result = run(call, *outputs)
        return call.place_of(result) if is_stream else None if returns is None else result

    is_random = function is draw or isinstance(getattr(function, "__self__", None), random.Random)
    is_draw = is_random and returns is not None and not is_stream
    cx.effects.functions[len(cx.captures.routines)] = function
    result = emit_call(
        cx,
        Draw(export.routine(parts)) if is_draw else routine,
        getattr(function, "__name__", "function"),
        export.values,
        INT if is_stream else BOOL if returns is None else returns,
        shape,
    )
    if is_stream:
        return Stream(returns, number(result, weak=True))
    return None if returns is None else cx.wrap(result)


def emit_call(
    cx: Context,
    routine: Callable[..., Any],
    label: str,
    operands: Sequence[Value],
    dtype: DType,
    shape: Sequence[Value] = (),
    *,
    site: Site = (),
    acts: bool = True,
    pure: bool = False,
    refusal: UnsupportedError | None = None,
) -> Value:
    """Emits a call to `routine`, which takes the call and the operands. A `pure` one may repeat."""
    cx.outlines.forbid()
    captures, site = cx.captures, site or cx.site()
    number, marks = len(captures.routines), {"pure": pure, "sealed": site in cx.strategy.sealed}
    is_plain = pure or isinstance(routine, Draw)
    captures.routines.append(routine if is_plain else under_settings(cx, routine))
    if not pure:
        # How the line was reached may differ between translations, as when recursion is found.
        captures.sites[number] = (cx.location, label) if acts else Question((cx.location, label))
    kind = {"dtype": dtype, "rank": len(shape)} | {k: True for k, x in marks.items() if x}
    kind |= {"failure": cx.refusing(refusal)} if refusal else {}
    result = cx.b.emit(call_python, *shape, *operands, routine=number, label=label, **kind)
    if cx.settings.keeps_order and not pure:
        has_failed = cx.b.emit(
            call_python, routine=HAS_FAILED, label="failed", dtype=BOOL, rank=0, pure=True
        )
        cx.report_progress(unless=~has_failed)
        cx.b.effect(require, ~has_failed, TRUE, failure=Failure(RuntimeError, "Python raised"))
    return result


def call_if_ordered(
    cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    """Emits a call to a clock or a log. It returns `NotImplemented` for any other function."""
    callee = _itself(cx, function)
    if any(callee is each for each in _CLOCKS):
        return cx.wrap(call_in_place(cx, function, arguments, keywords, FLOAT).value, weak=True)
    owner, name = getattr(callee, "__self__", None), getattr(callee, "__name__", "")
    is_logger = isinstance(owner, logging.Logger) or module_of(callee) == "logging"
    is_output = _is_console(cx, owner) or any(callee is each for each in _OUTPUTS)
    if is_output or (is_logger and name in _LOG_LEVELS):
        return call_in_place(cx, function, arguments, keywords)
    return NotImplemented


def _is_console(cx: Context, file: Any) -> bool:
    return any(_itself(cx, file) is each for each in (sys.stdout, sys.stderr))


def _itself(cx: Context, obj: Any) -> Any:
    is_known = isinstance(obj, Foreign) and not isinstance(obj, Returned)
    return obj.fetch(cx.settings.call) if is_known else obj
