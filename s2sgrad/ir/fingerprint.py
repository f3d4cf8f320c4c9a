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

    def attribute(thing: Any) -> Any:
        if isinstance(thing, Label):
            return thing.name, numbers.setdefault(thing, len(numbers))
        if isinstance(thing, Function):
            is_new = thing not in numbers
            return numbers.setdefault(thing, len(numbers)), is_new and block(thing.body)
        if is_dataclass(thing):
            return [attribute(getattr(thing, each.name)) for each in fields(thing)]
        # A function makes an exception, which is done by whoever loads the code.
        return thing.__name__ if isinstance(thing, type) else callable(thing) or repr(thing)

    def block(body: Block) -> list[Any]:
        parameters = list(map(definition, body.parameters))
        ops = [
            (
                op.primitive.name,
                list(map(reference, op.operands)),
                {name: attribute(each) for name, each in op.attributes.items()},
                op.origin,
                list(map(block, op.blocks)),
                list(map(definition, op.results)),
            )
            for op in body.ops
        ]
        return [parameters, ops, list(map(reference, body.yields))]

    return [function.name, block(function.body)]
