"""A function as flat data, which can be hashed, stored and read back quickly."""

import marshal
from typing import Any, NamedTuple

import numpy as np

from s2sgrad.ir.affine import Affine
from s2sgrad.ir.nodes import PRIMITIVES, Block, Const, Function, LoopMode, Op, Origin, Value, const

_LITERALS = (bool, int, float, str, type(None))


class Record(NamedTuple):
    name: str
    data: bytes
    objects: list[Any]  # The dtypes, origins, modes and attributes that `data` has by number.


def flattened(function: Function) -> Record:
    writer = _Writer()
    body = writer.block(function.body)
    # Sizes may lead to values whose operations are dead, and in no block any more.
    details, dead = [], []
    for value in writer.values:
        if value.op is not None and value.op not in writer.ops and not value.op.blocks:
            dead.append(writer.op(value.op))
        form = value.affine
        terms = form and ([(writer.value(x), k) for x, k in form.terms], form.constant)
        home = value.block and writer.block_number(value.block)
        details.append((writer.all(value.shape), terms, home))
    kinds = [
        (writer.shared(x.dtype), x.number if isinstance(x, Const) else x.name)
        for x in writer.values
    ]
    # Affine forms rely on the order in which values were made.
    ages = [-1 if isinstance(each, Const) else each.serial for each in writer.values]
    order = sorted(range(len(ages)), key=ages.__getitem__)
    depths = [each.depth for each in writer.blocks]
    # Version 2 has no references, whose use depends on reference counts.
    data = marshal.dumps((kinds, order, details, depths, body, dead), 2)
    return Record(function.name, data, writer.objects)


def unflattened(name: str, data: bytes, objects: list[Any]) -> Function:
    kinds, order, details, depths, body, dead = marshal.loads(data)
    values: list[Any] = [None] * len(kinds)
    for k in order:
        dtype, label = objects[kinds[k][0]], kinds[k][1]
        values[k] = Value(dtype, (), label) if type(label) is str else const(label, dtype)
    blocks, value = list(map(Block, depths)), values.__getitem__
    for each, (shape, terms, home) in zip(values, details, strict=True):
        if shape:
            each.shape = tuple(map(value, shape))
        if terms:
            each.affine = Affine(tuple((values[x], k) for x, k in terms[0]), terms[1])
        if home is not None:
            each.block = blocks[home]

    def op(record: Any) -> Op:
        primitive, operands, attributes, results, inner, origin, mode = record
        new = Op(
            PRIMITIVES[primitive],
            list(map(value, operands)),
            {key: objects[x[0]] if type(x) is list else x for key, x in attributes},
            list(map(value, results)),
            list(map(block, inner)),
            objects[origin],
            objects[mode],
        )
        for result in new.results:
            result.op = new
        return new

    def block(record: Any) -> Block:
        number, parameters, ops, yields = record
        new: Block = blocks[number]
        new.parameters, new.yields = list(map(value, parameters)), list(map(value, yields))
        new.ops = list(map(op, ops))
        return new

    for record in dead:
        op(record)
    return Function(name, block(body))


class _Writer:
    def __init__(self) -> None:
        self.values: list[Value] = []
        self.objects: list[Any] = []
        self.blocks: dict[Block, int] = {}
        self.ops: set[Op] = set()
        self._numbers: dict[int, int] = {}  # Of values, by their serials.
        self._places: dict[int, int] = {}  # Of objects, by their ids.
        self._equals: dict[Any, int] = {}

    def value(self, value: Value) -> int:
        number = self._numbers.setdefault(value.serial, len(self.values))
        if number == len(self.values):
            self.values.append(value)
        return number

    def all(self, values: Any) -> list[int]:
        return list(map(self.value, values))

    def block_number(self, block: Block) -> int:
        return self.blocks.setdefault(block, len(self.blocks))

    def shared(self, obj: Any) -> int:
        if id(obj) not in self._places:
            count, by_value = len(self.objects), isinstance(obj, np.dtype | Origin | LoopMode)
            self._places[id(obj)] = self._equals.setdefault(obj, count) if by_value else count
            if self._places[id(obj)] == count:
                self.objects.append(obj)
        return self._places[id(obj)]

    def block(self, block: Block) -> Any:
        number, parameters = self.block_number(block), self.all(block.parameters)
        return number, parameters, list(map(self.op, block.ops)), self.all(block.yields)

    def op(self, op: Op) -> Any:
        self.ops.add(op)
        attributes = [
            (key, each if _is_literal(each) else [self.shared(each)])
            for key, each in op.attributes.items()
        ]
        return (
            op.primitive.name,
            self.all(op.operands),
            attributes,
            self.all(op.results),
            list(map(self.block, op.blocks)),
            self.shared(op.origin),
            self.shared(op.mode),
        )


def _is_literal(obj: Any) -> bool:
    return type(obj) in _LITERALS or (type(obj) is tuple and all(map(_is_literal, obj)))
