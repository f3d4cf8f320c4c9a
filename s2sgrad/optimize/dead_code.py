"""Dead-code elimination: removes what neither the outputs nor any effect depends on.

for i in range(n):                  for i in range(n):
    a, b = sin(a), b + a    ->          a = sin(a)
return a                            return a
"""

from s2sgrad.ir.dataflow import Dependencies, Slice
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import (
    RECURSE,
    RECURSIVE,
    Label,
    carried,
    controls,
    inputs,
    is_call,
    is_region,
)


def remove_dead_code(function: Function) -> Function:
    """Works in place."""
    dependencies = Dependencies(function.body)
    _prune(function.body, dependencies.slice([*function.outputs, *dependencies.effects]), {})
    return function


def _prune(block: Block, live: Slice, recursions: dict[Label, list[Value]]) -> None:
    block.ops = [op for op in block.ops if op in live.ops]
    for op in block.ops:
        if is_region(op) and not is_call(op):
            _prune_channels(op, live, recursions)


def _prune_channels(op: Op, live: Slice, recursions: dict[Label, list[Value]]) -> None:
    def alive(values: list[Value], channels: list[Value]) -> list[Value]:
        return [v for v, channel in zip(values, channels, strict=True) if channel in live.values]

    parameters = recursions[op["label"]] if op.primitive is RECURSE else carried(op)
    if op.primitive is RECURSIVE:
        recursions[op["label"]] = parameters
    op.operands = controls(op) + alive(inputs(op), parameters)
    for block in op.blocks:
        _prune(block, live, recursions)
        counters = block.parameters[: len(block.parameters) - len(parameters)]
        block.parameters = counters + alive(parameters, parameters)
        block.yields = alive(block.yields, op.results)
    op.results = alive(op.results, op.results)
