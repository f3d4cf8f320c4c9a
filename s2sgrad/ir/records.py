"""A function as flat lists, which `pickle` can store without following one value to the next."""

from typing import Any

from s2sgrad.ir.nodes import PRIMITIVES, Block, Const, Function, Op, Value, const


def flattened(function: Function) -> list[Any]:
    """Attributes stay as they are. Raises `KeyError` if dead code held the size of an array."""
    numbers: dict[Value, int] = {}
    shapes: list[Value] = []

    def define(values: list[Value]) -> list[Any]:
        numbers.update((each, len(numbers)) for each in values)
        shapes.extend(values)
        return [(each.dtype, each.name) for each in values]

    def refer(values: Any) -> list[Any]:
        return [(x.number, x.dtype) if isinstance(x, Const) else numbers[x] for x in values]

    def block(body: Block) -> list[Any]:
        parameters = define(body.parameters)
        ops = [
            (
                op.primitive.name,
                refer(op.operands),
                op.attributes,
                op.origin,
                op.mode,
                list(map(block, op.blocks)),
                define(op.results),
            )
            for op in body.ops
        ]
        return [body.depth, parameters, ops, refer(body.yields)]

    return [function.name, block(function.body), [refer(each.shape) for each in shapes]]


def unflattened(name: str, body: list[Any], shapes: list[Any]) -> Function:
    values: list[Value] = []

    def define(kinds: list[Any], block: Block, op: Op | None) -> list[Value]:
        new = [Value(dtype, name=label) for dtype, label in kinds]
        for each in new:
            each.block, each.op = block, op
        values.extend(new)
        return new

    def refer(references: list[Any]) -> list[Value]:
        return [values[each] if isinstance(each, int) else const(*each) for each in references]

    def block(depth: int, parameters: list[Any], ops: list[Any], yields: list[Any]) -> Block:
        new = Block(depth)
        new.parameters = define(parameters, new, None)
        for primitive, operands, attributes, origin, mode, blocks, results in ops:
            op = Op(PRIMITIVES[primitive], refer(operands), attributes, origin=origin, mode=mode)
            op.blocks = [block(*each) for each in blocks]
            op.results = define(results, new, op)
            new.ops.append(op)
        new.yields = refer(yields)
        return new

    function = Function(name, block(*body))
    for value, shape in zip(values, shapes, strict=True):
        value.shape = tuple(refer(shape))
    for op in function.body.walk():
        if len(op.results) == 1:
            op.result.affine = op.primitive.affine(op)
    return function
