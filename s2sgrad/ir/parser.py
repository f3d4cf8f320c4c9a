"""Reads the text that `printer.show` writes, as it stands: nothing is folded, merged or hoisted.

    function halve(%x: f32[?]):
        %n: i64 = size(%x; axis=0)
        %y: f32[?] = for(0, %n, %x; reverse=True)
          block(%i: i64, %a: f32[?]):
            %0: f32 = index(%a, %i; axes='i')
            %1: f32 = multiply(%0, f32(0.5))
            %b: f32[?] = update(%a, %1, %i; axes='i')
            yield %b
        return %y

A size is a number, or `?` if only the run can tell. In an array that a loop carries, `*` marks an
axis whose size may change from pass to pass. `@name` is the label of a recursion, or a function
that stands earlier in the text. Indentation and lines that start with `#` mean nothing.

The text omits origins, so each operation gets its own line as its location. It also omits that two
sizes are equal, where that rests on a proof or an assumption: the next rebuild finds that again.
"""

import ast
import builtins
import math
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from s2sgrad.core import errors
from s2sgrad.core.errors import InternalError, Location
from s2sgrad.ir.nodes import (
    INT,
    PRIMITIVES,
    Attribute,
    Block,
    Function,
    LoopMode,
    Op,
    Origin,
    Type,
    Value,
    const,
    known,
)
from s2sgrad.ir.regions import (
    FOR,
    IF,
    LOOPS,
    RECURSE,
    RECURSIVE,
    Label,
    carried,
    inputs,
    is_call,
    is_region,
)
from s2sgrad.ir.verifier import verify_channels

_DTYPES = {str(Type(np.dtype(code))): np.dtype(code) for code in "?bBhHiIefd"}
_DTYPES |= {"i64": INT, "u64": np.dtype(np.uint64)}
_EXCEPTIONS = {
    name: each
    for module in (builtins, errors, np.linalg)
    for name, each in vars(module).items()
    if isinstance(each, type) and issubclass(each, BaseException)
}
_SIZE = r"(?:\d+|[?*])"
_DECLARATION = rf"(%[\w.]+): (\w+)(?:\[({_SIZE}(?:, {_SIZE})*)\])?"
# What Python's parser would not take, and the strings in which such characters are only text.
_NOT_PYTHON = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|([%@][\w.]+)|(;)"""
# What a primitive's own rules raise for operands or attributes that make no sense.
_FAULTS = (ArithmeticError, AttributeError, InternalError, LookupError, TypeError, ValueError)

Shape = Sequence[Value | None]  # None: the size is to be read from the array.


def parse(text: str, *classes: type) -> Function:
    """The last function in the text. A fault raises `SyntaxError`, with the number of its line.

    The primitives that the text names must have been imported. `classes` are any further ones that
    its attributes name, such as a user's exception.
    """
    parser = _Parser(text, [*Attribute.__subclasses__(), *classes])
    function = parser.function()
    while parser.lines:
        function = parser.function()
    return function


class _Parser:
    def __init__(self, text: str, classes: list[type]) -> None:
        lines = [Location("<ir>", k, x.strip()) for k, x in enumerate(text.split("\n"), 1)]
        self.lines = [each for each in reversed(lines) if each.text[:1] not in ("", "#")]
        self.end = Location("<ir>", self.lines[0].line if self.lines else 1, "")
        constants = {"inf": math.inf, "nan": math.nan} | {each.__name__: each for each in classes}
        self.names = ChainMap[str, Any]({}, constants, _DTYPES, _EXCEPTIONS, dict(PRIMITIVES))
        # For each axis whose size is read from its array: that size, until a line defines it.
        self.unplaced: dict[tuple[Value, int], Value] = {}

    @contextmanager
    def line(self, pattern: str, expected: str) -> Iterator[tuple[Location, Sequence[str]]]:
        """Takes the next line. Any fault in the `with` block is reported at that line."""
        place = self.lines.pop() if self.lines else self.end
        where = place.file, place.line, None, place.text
        try:
            if (match := re.fullmatch(pattern, place.text)) is None:
                raise ValueError(f"expected {expected}")
            yield place, match.groups("")
        except (RuntimeError, StopIteration):
            raise SyntaxError("too few operands", where) from None
        except _FAULTS as fault:
            message = f"missing {fault}" if isinstance(fault, KeyError) else str(fault)
            raise SyntaxError(message, where) from None

    @contextmanager
    def scope(self) -> Iterator[None]:
        self.names = self.names.new_child()
        yield
        self.names = self.names.parents

    def define(self, name: str, obj: Any) -> None:
        if name in self.names:
            raise ValueError(f"{name} is defined twice")
        self.names[name] = obj

    # Structure

    def function(self) -> Function:
        with self.line(r"function ([\w.]+)\((.*)\):", "`function name(...):`") as (_, parts):
            function = Function(_stem(parts[0]), self.block(parts[1], 0, "return"))
            self.define(f"@{parts[0]}", function)
        return function

    def block(
        self, parameters: str, depth: int, ending: str, shapes: Sequence[Shape] = ()
    ) -> Block:
        block = Block(depth)
        with self.scope():
            block.parameters = self.declare(parameters, block, shapes)
            while self.lines and not re.match(r"(return|yield)\b", self.lines[-1].text):
                self.op(block)
            with self.line(rf"{ending}\b(.*)", f"`{ending}`") as (_, (values,)):
                block.yields = self.arguments(values)[0]
        return block

    def op(self, block: Block) -> None:
        pattern = r"(?:(%[^=]*) = )?(\w+)\((.*)\)"
        with self.line(pattern, "an operation") as (place, (results, name, arguments)):
            if name not in PRIMITIVES:
                raise ValueError(f"no primitive is named {name}")
            op = Op(PRIMITIVES[name], [], origin=Origin(place))
            with self.scope():
                for label in re.findall(r"@[\w.]+", arguments) if op.primitive is RECURSIVE else ():
                    self.define(label, Label(_stem(label[1:])))
                op.operands, op.attributes = self.arguments(arguments)
                if is_region(op) and not (op.primitive is RECURSE or is_call(op)):
                    self.region(op, block.depth + 1)
            self.results(op, results, block)
            block.ops.append(op)

    def region(self, op: Op, depth: int) -> None:
        shapes: list[Shape] = [()] if op.primitive is FOR else []
        if op.primitive in LOOPS:
            op.mode, op.attributes = LoopMode(**op.attributes), {}
            shapes += [each.shape for each in inputs(op)]
        for _ in range(2 if op.primitive is IF else 1):
            with self.line(r"block\((.*)\):", "`block(...):`") as (_, (parameters,)):
                op.blocks.append(self.block(parameters, depth, "yield", shapes))

    def results(self, op: Op, text: str, block: Block) -> None:
        if is_region(op):
            op.results = self.declare(text, block, _shapes_after(op), op)
            if op.blocks:
                verify_channels(op)
        elif text or not op.primitive.has_effect:
            dtype, shape = op.primitive.infer(op)
            op.results = self.declare(text, block, [shape], op)
            if [(each.dtype, each.rank) for each in op.results] != [(dtype, len(shape))]:
                raise ValueError(f"expected one result of type {Value(dtype, shape).type}")
            op.result.affine = op.primitive.affine(op)

    # Values

    def declare(
        self, text: str, block: Block, shapes: Sequence[Shape], op: Op | None = None
    ) -> list[Value]:
        """Defines a list of `%name: type`. Each `?` stands for the size in `shapes`, if it can."""
        if not re.fullmatch(rf"(?:{_DECLARATION}(?:, (?=%)|$))*", text):
            raise ValueError("expected `%name: type`")
        values = []
        for k, (name, dtype, sizes) in enumerate(re.findall(_DECLARATION, text)):
            if dtype not in _DTYPES:
                raise ValueError(f"no type is named {dtype}")
            value = Value(_DTYPES[dtype])
            if op is not None and op.primitive is PRIMITIVES["size"] and value.dtype == INT:
                value = self.unplaced.pop((op.operands[0], op["axis"]), value)
            value.name, value.block, value.op = _stem(name[1:]), block, op
            given = dict(enumerate(shapes[k] if k < len(shapes) else ()))
            value.shape = tuple(
                self.size(value, axis, size, given.get(axis))
                for axis, size in enumerate(sizes.split(", ") if sizes else ())
            )
            self.define(name, value)
            values.append(value)
        return values

    def size(self, array: Value, axis: int, text: str, given: Value | None) -> Value:
        if text.isdigit():
            return const(int(text))
        if text == "?" and given is not None and known(given) is None:
            return given
        # As after dead-code elimination, the operation that gives this size is in no block.
        size = self.unplaced[array, axis] = Value(INT)
        size.block, size.op = array.block, Op(PRIMITIVES["size"], [array], {"axis": axis}, [size])
        return size

    def arguments(self, text: str) -> tuple[list[Value], dict[str, Any]]:
        def as_python(match: re.Match[str]) -> str:
            return f"names[{match[1]!r}]" if match[1] else "," if match[2] else match[0]

        try:
            call = ast.parse(f"op({re.sub(_NOT_PYTHON, as_python, text)})", mode="eval").body
        except SyntaxError:
            call = ast.Constant(None)
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError("expected `operands; name=attribute`")
        operands, attributes = self.evaluate_arguments(call)
        return list(map(_as_value, operands)), attributes

    def evaluate_arguments(self, call: ast.Call) -> tuple[list[Any], dict[str, Any]]:
        keywords = {str(each.arg): self.evaluate(each.value) for each in call.keywords}
        return list(map(self.evaluate, call.args)), keywords

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) | ast.Subscript(ast.Name("names"), ast.Constant(str(name))):
                if name not in self.names:
                    raise ValueError(f"{name} is not defined here")
                return self.names[name]
            case ast.UnaryOp(ast.USub(), ast.Constant() | ast.Name("inf") as number):
                return -self.evaluate(number)
            case ast.Tuple(items):
                return tuple(map(self.evaluate, items))
            case ast.Call(ast.Name(name), [number], []) if name in _DTYPES:
                return const(self.evaluate(number), _DTYPES[name])
            case ast.Call(ast.Name() as record) if is_dataclass(self.evaluate(record)):
                arguments, keywords = self.evaluate_arguments(node)
                return self.evaluate(record)(*arguments, **keywords)
        raise ValueError("expected a value, a number, a string, a tuple or a name")


def _stem(name: str) -> str:
    """The name without the number that the printer gave it."""
    return "" if name.isdigit() else name.partition(".")[0]


def _as_value(operand: Any) -> Value:
    if isinstance(operand, Value):
        return operand
    if not isinstance(operand, int | float):
        raise ValueError(f"expected a value or a number, not {operand!r}")
    return const(operand, np.dtype(type(operand)))


def _shapes_after(region: Op) -> list[Shape]:
    """The sizes that do not depend on the path through a region."""
    pairs: Iterable[tuple[Value, ...]] = ()
    if region.primitive is IF:
        pairs = zip(*(arm.yields for arm in region.blocks), strict=False)
    elif region.primitive in LOOPS:
        pairs = zip(inputs(region), carried(region), strict=False)
    return [
        [x if x is y else None for x, y in zip(a.shape, b.shape, strict=False)] for a, b in pairs
    ]
