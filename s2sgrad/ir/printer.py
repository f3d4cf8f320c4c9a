"""IR as text, for people and for tests. `parser` reads it back."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np

from s2sgrad.ir.nodes import BOOL, FLOAT, INT, PLAIN_LOOP, Block, Const, Function, Op, Type, Value
from s2sgrad.ir.regions import LOOPS, Label, carried
from s2sgrad.ir.rewriter import varying_axes


def show(function: Function) -> str:
    """The functions that its attributes hold, such as kernels and custom rules, come before it."""
    printer = _Printer()
    printer.function(function)
    return "\n".join(printer.definitions)


class _Names(dict[Any, str]):
    """Gives each object an identifier like its own name, with a number where that is taken."""

    def __init__(self) -> None:
        self.taken: Counter[str] = Counter()

    def __missing__(self, named: Any) -> str:
        stem = re.sub(r"\W|^(?=\d)", "_", named.name)
        count = self.taken[stem]
        self.taken[stem] += 1
        self[named] = f"{stem}.{count}" if stem and count else stem or str(count)
        return self[named]


class _Printer:
    def __init__(self) -> None:
        self.values, self.symbols = _Names(), _Names()
        self.varying: dict[Value, Collection[int]] = {}
        self.definitions: list[str] = []

    def function(self, function: Function) -> str:
        if function not in self.symbols:
            outer, self.values = self.values, _Names()
            header = f"function {self.symbols[function]}({self.declare(function.parameters)}):"
            lines = [header, *self.block(function.body, "    ", "return")]
            self.definitions.append("\n".join(lines) + "\n")
            self.values = outer
        return f"@{self.symbols[function]}"

    def name(self, value: Value) -> str:
        if not isinstance(value, Const):
            return f"%{self.values[value]}"
        return repr(value) if value.dtype in (BOOL, INT, FLOAT) else f"{value.type}({value!r})"

    def refer(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.name, values))

    def declare(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {self.type(value)}" for value in values)

    def type(self, value: Value) -> str:
        varying = self.varying.get(value, ())
        sizes: list[Any] = ["*" if k in varying else n for k, n in enumerate(value.type.sizes)]
        return str(Type(value.dtype, tuple(sizes)))

    def attribute(self, obj: Any) -> str:
        if isinstance(obj, Function):
            return self.function(obj)
        if isinstance(obj, Label):
            return f"@{self.symbols[obj]}"
        if isinstance(obj, np.dtype):
            return str(Type(obj))
        if isinstance(obj, type):
            return obj.__name__
        if is_dataclass(obj):
            arguments = [
                ("" if each.default is MISSING else f"{each.name}=") + self.attribute(value)
                for each in fields(obj)
                if each.repr and (value := getattr(obj, each.name)) is not each.default
            ]
            return f"{type(obj).__name__}({', '.join(arguments)})"
        return repr(obj) if isinstance(obj, str) else str(obj)

    def block(self, block: Block, indent: str, ending: str) -> Iterator[str]:
        for op in block.ops:
            yield from self.op(op, indent)
        yield f"{indent}{ending} {self.refer(block.yields)}".rstrip()

    def op(self, op: Op, indent: str) -> Iterator[str]:
        mode = {k: v for k, v in vars(op.mode).items() if v is not getattr(PLAIN_LOOP, k)}
        shown = (op.attributes | mode).items()
        attributes = ", ".join(f"{k}={self.attribute(v)}" for k, v in shown)
        arguments = "; ".join(part for part in (self.refer(op.operands), attributes) if part)
        results = f"{self.declare(op.results)} = " if op.results else ""
        yield f"{indent}{results}{op.primitive.name}({arguments})"
        # The verifier also prints loops whose channels do not match.
        with suppress(ValueError, IndexError):
            if op.primitive in LOOPS:
                self.varying.update(zip(carried(op), varying_axes(op), strict=True))
        for block in op.blocks:
            yield f"{indent}  block({self.declare(block.parameters)}):"
            yield from self.block(block, indent + "    ", "yield")
