"""All that a function is, as plain data: equal fingerprints compile to the same thing."""

from collections.abc import Hashable
from dataclasses import fields, is_dataclass
from typing import Any

from s2sgrad.ir.nodes import Block, Const, Function, Value
from s2sgrad.ir.regions import Label


def fingerprint(function: Function) -> list[Any]:
    numbers: dict[Hashable, int] = {}

    def reference(value: Value) -> Any:
        if isinstance(value, Const):
            return value.dtype.str, repr(value.number)
        return numbers.setdefault(value, len(numbers))

    def definition(value: Value) -> Any:
        return reference(value), value.name, value.dtype.str, list(map(reference, value.shape))

    def attribute(obj: Any) -> Any:
        if isinstance(obj, Label):
            return obj.name, numbers.setdefault(obj, len(numbers))
        if isinstance(obj, Function):
            is_new = obj not in numbers
            return numbers.setdefault(obj, len(numbers)), is_new and block(obj.body)
        if is_dataclass(obj):
            return [attribute(getattr(obj, each.name)) for each in fields(obj)]
        # A function makes an exception, which is done by whoever loads the code.
        return obj.__name__ if isinstance(obj, type) else callable(obj) or repr(obj)

    def block(body: Block) -> list[Any]:
        parameters = list(map(definition, body.parameters))
        ops = [
            (
                op.primitive.name,
                list(map(reference, op.operands)),
                {name: attribute(each) for name, each in op.attributes.items()},
                op.origin,
                op.mode,
                list(map(block, op.blocks)),
                list(map(definition, op.results)),
            )
            for op in body.ops
        ]
        return [parameters, ops, list(map(reference, body.yields))]

    return [function.name, block(function.body)]
