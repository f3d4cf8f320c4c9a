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
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from s2sgrad.backends.llvm.interrupts import FULL_TANK, cost_of_pass, sweeps_an_array
from s2sgrad.backends.source.names import variants
from s2sgrad.deploy.script import tuple_of

_HELPERS = ("is_interrupted", "new_stop", "share_fuel", "spend", "spend_on")
_MOST_UNMETERED = 1000  # Passes of a nest whose bounds are constants.


def metered(source: str) -> str:
    meter = _Meter(source)
    for function in (each for each in meter.tree.body if isinstance(each, ast.FunctionDef)):
        meter.function(function)
    return meter.text() if meter.before else source


class _Meter:
    def __init__(self, source: str) -> None:
        self.tree, self.lines = ast.parse(source), source.split("\n")
        fields = ("id", "arg", "name", "asname")
        self.taken = {getattr(x, field, None) for x in ast.walk(self.tree) for field in fields}
        self.names = {name: self.claim(name) for name in (*_HELPERS, "stop")}
        # By the number of a line: what goes before it, and how many levels it moves in.
        self.before: dict[int, list[str]] = defaultdict(list)
        self.deeper: Counter[int] = Counter()
        self.checks = 0

    def claim(self, hint: str) -> str:
        name = next(each for each in variants(hint) if each not in self.taken)
        self.taken.add(name)
        return name

    def text(self) -> str:
        lines = (
            "    " * self.deeper[number] + each
            for number, line in enumerate(self.lines, 1)
            for each in [*self.before.get(number, ()), line]
        )
        helpers = ", ".join(f"{name} as {self.names[name]}" for name in _HELPERS)
        return "\n".join([*lines, f"from s2sgrad.deploy.standalone.stopping import {helpers}\n"])

    def insert(self, statement: ast.stmt, lines: list[str], *, first: bool = False) -> None:
        """Before the statement and its comments."""
        number = statement.lineno
        while self.lines[number - 2].lstrip().startswith("#"):
            number -= 1
        indented, others = [" " * statement.col_offset + x for x in lines], self.before[number]
        self.before[number] = indented + others if first else others + indented

    def payment(self, amount: object, *, checks: bool = True) -> list[str]:
        self.checks += checks
        check = ["if {is_interrupted}({stop}):".format(**self.names), "    raise InterruptedError"]
        return [f"{self.names['spend']}({amount})", *check * checks]

    def function(self, function: ast.FunctionDef) -> None:
        is_recursive = any("recursive" in ast.unparse(each) for each in function.decorator_list)
        self.checks, start = 0, function.body[ast.get_docstring(function) is not None]
        self.block(function.body, is_repeated=is_recursive)
        opening = self.payment(len(function.body)) if is_recursive else []
        opening = ["{stop} = {new_stop}()".format(**self.names)] * bool(self.checks) + opening
        if opening:
            self.insert(
                start, [f"{self.names['share_fuel']}()"] * is_recursive + opening, first=True
            )

    def block(self, statements: list[ast.stmt], *, is_repeated: bool) -> None:
        for each in statements:
            if isinstance(each, ast.If):
                self.block(each.body, is_repeated=is_repeated)
                self.block(each.orelse, is_repeated=is_repeated)
            elif isinstance(each, ast.For | ast.While):
                self.loop(each, is_repeated=is_repeated)
            elif is_repeated and (given := sorted(set(_handed_over(each)))):
                self.insert(each, [f"{self.names['spend_on']}({tuple_of(given)})"])

    def loop(self, loop: ast.For | ast.While, *, is_repeated: bool) -> None:
        kind = ast.unparse(loop.iter).partition("(")[0] if isinstance(loop, ast.For) else "while"
        if kind == "prange":
            if is_repeated:
                self.insert(loop, self.payment(FULL_TANK // 256, checks=False))
            return self.block(loop.body, is_repeated=False)
        inner = [x for each in loop.body for x in ast.walk(each) if isinstance(x, ast.stmt)]
        is_innermost = kind == "vrange" or not any(
            _passes(x) > _MOST_UNMETERED or any(_handed_over(x)) for x in inner
        )
        cost = cost_of_pass(loop)
        if is_innermost and _passes(loop) <= _MOST_UNMETERED:
            return None
        if is_innermost and isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call):
            bounds = list(map(ast.unparse, loop.iter.args))
            step = _constant(loop.iter.args[2]) if bounds[2:] else 1
            if step and not sweeps_an_array(loop, ast.unparse(loop.target)):
                start, end = ["0", *bounds[:2]][-2:]
                return self.strip_mine(loop, kind, start, end, step)
            if step or kind == "vrange":
                amount = f"{cost} * len(range({', '.join(bounds)}))"
                return self.insert(loop, self.payment(amount, checks=False) * is_repeated)
        self.insert(loop.body[0], self.payment(cost))
        return self.block(loop.body, is_repeated=True)

    def strip_mine(self, loop: ast.For, kind: str, start: str, end: str, step: int) -> None:
        first, last, limit = map(self.claim, ("first", "last", "limit"))
        cost = cost_of_pass(loop)
        span, nearer = step * (FULL_TANK // cost + 1), "min" if step > 0 else "max"
        bounds = f"{first}, {last}" + f", {step}" * (step != 1)
        inside = [
            f"{last} = {first} + {nearer}({limit} - {first}, {span})",
            *self.payment(f"{cost} * len(range({bounds}))"),
        ]
        outside = [f"{limit} = {end}", f"for {first} in range({start}, {limit}, {span}):"]
        self.insert(loop, [*outside, *(f"    {each}" for each in inside)])
        header = f"    for {ast.unparse(loop.target)} in {kind}({bounds}):"
        assert loop.iter.end_lineno
        assert loop.end_lineno
        for number in range(loop.lineno, loop.iter.end_lineno + 1):
            self.lines[number - 1] = (" " * loop.col_offset + header) * (number == loop.lineno)
        self.deeper.update(range(loop.lineno + 1, loop.end_lineno + 1))


def _constant(node: ast.expr) -> int | None:
    text = ast.unparse(node)
    return int(text) if text.removeprefix("-").isdigit() else None


def _passes(statement: ast.stmt) -> float:
    """Of its innermost loop, at most."""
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
        owner, _, name = ast.unparse(call.func).rpartition(".")
        if owner in ("math", "np") or (not owner and name in vars(builtins)):
            continue
        for each in [*call.args, *([call.func] if owner else [])]:
            variable = each
            while isinstance(variable, ast.Attribute):
                variable = variable.value
            is_view = isinstance(each, ast.Subscript) and ":" in ast.unparse(each.slice)
            if is_view or (isinstance(variable, ast.Name) and variable.id not in ("math", "np")):
                yield ast.unparse(variable)
