"""Makes the loops of exported kernels pay for their time, so that Ctrl-C can stop them.

An innermost loop pays in advance and gets no further exit, so it still vectorises. One that may be
endless is strip-mined:

    for i in vrange(n):        for first in range(0, n, 1000):
        total += f(i)     ->       <pay, and stop if interrupted>
                                   for i in vrange(first, min(first + 1000, n)):
                                       total += f(i)
"""

import ast
import builtins
from collections.abc import Iterator

import numpy as np

from s2sgrad.backends.llvm.interrupts import FULL_TANK, cost_of_pass, sweeps_an_array
from s2sgrad.deploy.export.editing import Text, callee
from s2sgrad.deploy.script import indented, tuple_of

_HELPERS = ("check_fuel", "new_stop", "spend", "spend_on")
_MOST_UNMETERED = 1000  # Passes of a nest whose bounds are constants.


def metered(source: str) -> str:
    meter = _Meter(source)
    for function in (each for each in meter.text.tree.body if isinstance(each, ast.FunctionDef)):
        meter.function(function)
    helpers = ", ".join(f"{name} as {meter.names[name]}" for name in _HELPERS)
    return f"{meter.text.edited()}from s2sgrad.deploy.standalone.stopping import {helpers}\n"


class _Meter:
    def __init__(self, source: str) -> None:
        self.text = Text(source)
        self.names = {name: self.text.claim(name) for name in (*_HELPERS, "stop")}
        self.needs_stop = False  # Whether the current function checks its fuel.

    def payment(self, amount: object, *, checks: bool = True) -> list[str]:
        self.needs_stop |= checks
        spending = f"{self.names['spend']}({amount})"
        return [spending, "{check_fuel}({stop})".format(**self.names)] if checks else [spending]

    def function(self, function: ast.FunctionDef) -> None:
        # A recursive kernel spends and checks its fuel already, once `new_stop` lets it.
        options = (x for each in function.decorator_list for x in getattr(each, "keywords", ()))
        self.needs_stop = any(each.arg == "returns" for each in options)
        if not self.needs_stop:
            self.block(function.body, is_repeated=False)
        if self.needs_stop:
            self.text.insert(function.body[0], ["{stop} = {new_stop}()".format(**self.names)])

    def block(self, statements: list[ast.stmt], *, is_repeated: bool) -> None:
        for each in statements:
            if isinstance(each, ast.If):
                self.block(each.body, is_repeated=is_repeated)
                self.block(each.orelse, is_repeated=is_repeated)
            elif isinstance(each, ast.For | ast.While):
                self.loop(each, is_repeated=is_repeated)
            elif is_repeated and (given := sorted(set(_handed_over(each)))):
                self.text.insert(each, [f"{self.names['spend_on']}({tuple_of(given)})"])

    def loop(self, loop: ast.For | ast.While, *, is_repeated: bool) -> None:
        kind = callee(loop.iter) if isinstance(loop, ast.For) else None
        if kind == "prange":
            if is_repeated:
                self.text.insert(loop, self.payment(FULL_TANK // 256, checks=False))
            return self.block(loop.body, is_repeated=False)
        inner = [x for each in loop.body for x in ast.walk(each) if isinstance(x, ast.stmt)]
        is_innermost = kind == "vrange" or not any(
            _passes(x) > _MOST_UNMETERED or any(_handed_over(x)) for x in inner
        )
        cost = cost_of_pass(loop)
        if is_innermost and _passes(loop) <= _MOST_UNMETERED:
            return None
        if is_innermost and kind and isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call):
            bounds = list(map(ast.unparse, loop.iter.args))
            step = _constant(loop.iter.args[2]) if bounds[2:] else 1
            if step and not sweeps_an_array(loop, ast.unparse(loop.target)):
                start, end = ["0", *bounds[:2]][-2:]
                return self.strip_mine(loop, kind, start, end, step)
            if step or kind == "vrange":
                amount = f"{cost} * len(range({', '.join(bounds)}))"
                payment = self.payment(amount, checks=False) if is_repeated else []
                return self.text.insert(loop, payment)
        self.block(loop.body, is_repeated=True)
        return self.text.insert(loop.body[0], self.payment(cost))

    def strip_mine(self, loop: ast.For, kind: str, start: str, end: str, step: int) -> None:
        first, last, limit = map(self.text.claim, ("first", "last", "limit"))
        cost = cost_of_pass(loop)
        span, nearer = step * (FULL_TANK // cost + 1), "min" if step > 0 else "max"
        bounds = f"{first}, {last}" if step == 1 else f"{first}, {last}, {step}"
        inside = [
            f"{last} = {first} + {nearer}({limit} - {first}, {span})",
            *self.payment(f"{cost} * len(range({bounds}))"),
            f"for {ast.unparse(loop.target)} in {kind}({bounds}):",
            *indented(self.text.body(loop)),
        ]
        outside = [f"{limit} = {end}", f"for {first} in range({start}, {limit}, {span}):"]
        self.text.rewrite(loop, [*outside, *indented(inside)])


def _constant(node: ast.expr) -> int | None:
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return -number
    return None


def _passes(statement: ast.stmt) -> float:
    """An upper bound on the passes that the statement's innermost loop makes in all."""
    inner = (x for x in ast.iter_child_nodes(statement) if isinstance(x, ast.stmt))
    most = max(map(_passes, inner), default=1.0)
    if isinstance(statement, ast.For) and isinstance(statement.iter, ast.Call):
        bounds = [x for x in map(_constant, statement.iter.args) if x is not None]
        is_known = len(bounds) == len(statement.iter.args)
        return most * max(len(range(*bounds)), 1) if is_known else np.inf
    return np.inf if isinstance(statement, ast.While) else most


def _handed_over(statement: ast.stmt) -> Iterator[str]:
    """The variables that a simple statement gives to calls which may take long."""
    if isinstance(statement, ast.If | ast.For | ast.While):
        return
    for call in (each for each in ast.walk(statement) if isinstance(each, ast.Call)):
        owner = call.func.value if isinstance(call.func, ast.Attribute) else None
        if getattr(owner, "id", None) in ("math", "np") or callee(call) in vars(builtins):
            continue
        for each in [*call.args, *([call.func] if owner else [])]:
            variable = each
            while isinstance(variable, ast.Attribute):
                variable = variable.value
            is_view = isinstance(each, ast.Subscript) and ast.Slice in map(type, ast.walk(each))
            if is_view or (isinstance(variable, ast.Name) and variable.id not in ("math", "np")):
                yield ast.unparse(variable)
