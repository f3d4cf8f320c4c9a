"""Finds the syntax tree of a function, and checks that it is the code that Python is running."""

import __future__

import ast
import bisect
import dis
import linecache
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import gast

from s2sgrad.core.errors import Location, UnsupportedError
from s2sgrad.core.stack import recursion_limit
from s2sgrad.frontend.reading.desugar import desugared
from s2sgrad.frontend.reading.syntax import Definition

_definitions: WeakKeyDictionary[CodeType, dict[str, Definition]] = WeakKeyDictionary()
# The lines of functions that came from another process.
_received: dict[CodeType, list[str]] = {}

# Instructions that depend on how the surrounding module was compiled, not on the function.
_INCIDENTAL = {"PUSH_NULL", "EXTENDED_ARG", "NOP", "NOT_TAKEN"}


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    # Code objects from different files may compare equal.
    by_file = _definitions.setdefault(code, {})
    if code.co_filename not in by_file:
        node, lines = _read(function)
        with recursion_limit.raised():
            tree = desugared(gast.ast_to_gast(node), _class_of(code))
        by_file[code.co_filename] = Definition(tree, code.co_filename, lines)
    return by_file[code.co_filename]


def excerpt(function: FunctionType) -> list[str]:
    """Returns the top-level statement that defines `function`, padded to keep its line numbers."""
    node, lines = _read(function)
    statement = next(
        each for each in _parsed("".join(lines)).body if (each.end_lineno or 0) >= _start(node)
    )
    skipped = _start(statement) - 1
    return ["\n"] * skipped + lines[skipped : statement.end_lineno]


def receive(code: CodeType, lines: list[str]) -> None:
    """Registers an `excerpt` from another process as the source file of `code`."""
    for each in (code, *nested_code(code)):
        _received[each] = lines


def first_line(code: CodeType) -> Location:
    """The line of the `def`, below any decorators."""
    linecache.checkcache(code.co_filename)
    lines = enumerate(_lines(code)[code.co_firstlineno - 1 :], code.co_firstlineno)
    below = ((number, text.strip()) for number, text in lines if not text.lstrip().startswith("@"))
    return Location(code.co_filename, *next(below, (code.co_firstlineno, "")))


def _lines(code: CodeType, namespace: dict[str, Any] | None = None) -> list[str]:
    file = code.co_filename
    if file.startswith("<frozen ") and namespace:
        file = namespace.get("__file__", file)
    return _received.get(code) or linecache.getlines(file, namespace)


def _read(function: FunctionType) -> tuple[ast.AST, list[str]]:
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines = _lines(code, function.__globals__) or _command(code)
    first, place = code.co_firstlineno, first_line(code)
    flags = code.co_flags & __future__.annotations.compiler_flag
    candidates = [
        each for each in _functions_in("".join(lines), flags) if each[0].co_name == code.co_name
    ]
    candidates.sort(key=lambda each: each[0].co_firstlineno != first)
    for candidate, node in candidates:
        if _is_same_code(code, candidate, node):
            return node, lines
    # `python -c` shares its file name with `exec` and `eval`, and its text cannot be edited.
    if not lines or code.co_filename == "<string>":
        raise UnsupportedError(
            f"the source of {code.co_name} cannot be found",
            "Define the function in a file or a notebook cell, or give its text to from_source.",
            place,
        )
    raise UnsupportedError(
        f"the source of {code.co_name} has changed since it was imported",
        "Reload its module or restart Python, so that the file and the running code agree.",
        place,
    )


def _command(code: CodeType) -> list[str]:
    """The program given to `python -c`."""
    is_command = code.co_filename == "<string>" and sys.argv[:1] == ["-c"]
    return sys.orig_argv[-len(sys.argv)].splitlines(keepends=True) if is_command else []


def _class_of(code: CodeType) -> str | None:
    """The name of the class around `code`. In a qualified name, `<locals>` follows no class."""
    pairs = pairwise(code.co_qualname.split("."))
    classes = [name for name, following in pairs if "<locals>" not in (name, following)]
    return classes[-1] if classes else None


@lru_cache(maxsize=32)
def _parsed(text: str) -> ast.Module:
    return ast.parse(text)


def _start(node: Any) -> int:
    return int(min(each.lineno for each in [node, *getattr(node, "decorator_list", [])]))


@lru_cache(maxsize=32)
def _functions_in(text: str, flags: int) -> list[tuple[CodeType, ast.AST]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = _parsed(text)
            flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            module = compile(tree, "<source>", "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError):
        return []
    starting_at: dict[int, list[Any]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            starting_at.setdefault(_start(node), []).append(node)
    return [
        (code, nodes[-1])
        for code in nested_code(module)
        if (nodes := [n for n in starting_at.get(code.co_firstlineno, []) if _defines(n, code)])
    ]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_code(constant)


def _defines(node: Any, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        return bool(node.name == code.co_name)
    # Several lambdas may share a line: the body of this one spans all of its instructions.
    body = node.body
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return code.co_name == "<lambda>" and all(start <= a and b <= end for a, b in spans)


def _is_same_code(running: CodeType, written: CodeType, node: ast.AST) -> bool:
    if running == written:
        return True
    if not any(
        name.startswith("@py")
        for code in (running, *nested_code(running))
        for name in code.co_varnames
    ):
        return _fingerprint(running) == _fingerprint(written)
    # pytest rewrites `assert` statements on import, so only the other lines can be compared.
    asserts = [each for each in ast.walk(node) if isinstance(each, ast.Assert)]
    skipped = {n for each in asserts for n in range(each.lineno, (each.end_lineno or 0) + 1)}
    return _words(running, skipped) == _words(written, skipped)


def _fingerprint(code: CodeType) -> tuple[Any, ...]:
    steps = [each for each in dis.get_instructions(code) if each.opname not in _INCIDENTAL]

    def argument(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasjrel:
            return bisect.bisect_left(steps, step.argval, key=lambda each: each.offset)
        if isinstance(step.argval, CodeType):
            return _fingerprint(step.argval)
        return step.argval if isinstance(step.argval, frozenset) else repr(step.argval)

    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return parameters, [(s.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument(s)) for s in steps]


def _words(code: CodeType, skipped: set[int]) -> Counter[tuple[Any, str]]:
    """The names, constants and operators on each line."""
    kinds = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hascompare, dis.opmap["BINARY_OP"]}
    return Counter(
        {
            (step.positions.lineno, step.argrepr.replace("NULL + ", ""))
            for each in (code, *nested_code(code))
            for step in dis.get_instructions(each)
            if step.positions and step.positions.lineno not in {None, *skipped}
            if step.opcode in kinds and not isinstance(step.argval, CodeType | None)
        }
    )
