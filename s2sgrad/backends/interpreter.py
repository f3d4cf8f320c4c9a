"""Runs IR one operation at a time in NumPy, with no pass and no emitter in between."""

import functools
import math
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from s2sgrad.backends.support.numpy import basics
from s2sgrad.ir.nodes import Block, Const, Op, Value
from s2sgrad.ir.primitive import Primitive
from s2sgrad.ir.regions import FOR, IF, RECURSE, RECURSIVE, WHILE, is_call
from s2sgrad.primitives import checks, rules
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.linalg import determinants, solves, spectra

# So many elements of an array cost as much as one operation.
_ELEMENTS_IN_A_STEP = 500


def _require(op: Op, condition: Any, when: Any, *details: Any) -> None:
    if when and not condition:
        raise op["failure"].exception(details)


def first(op: Op, value: Any, *others: Any) -> Any:
    return value


# The primitives that have no spelling for NumPy. Each takes the operation and its operands.
UNSPELLED: dict[Primitive, Callable[..., Any]] = {
    checks.require: _require,
    checks.assume: first,
    checks.assume_size: first,
    checks.all_finite: lambda op, array: np.isfinite(array).all(),
    determinants.is_singular: lambda op, a: np.linalg.det(a) == 0,
    rules.is_guarded: lambda op: True,
    rules.is_moving: lambda op, value: False,
    rules.surrogate: first,
    rules.with_rule: first,
    solves.solve: lambda op, b, a, *_: np.linalg.solve(a.T if op["transposed"] else a, b),
    spectra.eigenvalues: lambda op, a: np.linalg.eigvalsh(a),
    spectra.eigenvectors: lambda op, a: np.linalg.eigh(a)[1],
}


class _Names(dict[str, Any]):
    """What spellings refer to. SciPy is slow to import, so that waits until it is needed."""

    def __missing__(self, name: str) -> Any:
        if name == "special":
            return import_module("scipy.special")
        for part in ("basics", "scans", "lapack"):
            module = import_module(f"{basics.__package__}.{part}")
            if name in module.__all__:
                return getattr(module, name)
        raise KeyError(name)


_compiled = functools.lru_cache(1024)(compile)


class Interpreter:
    """Arrays are values. It raises `TimeoutError` after `fuel` steps."""

    in_place = False

    def __init__(self, fuel: float = math.inf) -> None:
        self.fuel = fuel
        self.values: dict[Value, Any] = {}
        self._recursions: dict[Any, list[Block]] = {}

    def get(self, values: Sequence[Value]) -> list[Any]:
        return [x.dtype.type(x.number) if isinstance(x, Const) else self.values[x] for x in values]

    def bind(self, values: Sequence[Value], numbers: Sequence[Any]) -> None:
        for value, number in zip(values, numbers, strict=True):
            self.values[value] = np.asarray(number, value.dtype)[()]

    def block(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        self._spend(1)
        self.bind(block.parameters, arguments)
        for op in block.ops:
            self.run(op)
        return self.get(block.yields)

    def run(self, op: Op) -> None:
        self.bind(op.results, self.results(op, self.get(op.operands)))

    def results(self, op: Op, operands: list[Any]) -> list[Any]:
        if op.primitive is IF:
            return self.block(op.blocks[0 if operands[0] else 1])
        if op.primitive is FOR:
            start, stop, *operands = operands
            for i in self.counted(op, range(start, stop)):
                operands = self.block(op.blocks[0], [i, *operands])
            return operands
        if op.primitive is WHILE:
            while operands[0]:
                operands = self.block(op.blocks[0], operands)
            return operands
        if is_call(op) and op.primitive is not RECURSE:
            return self.block(op["callee"].body, operands)
        if op.primitive in (RECURSIVE, RECURSE):
            (body,) = self._recursions.setdefault(op["label"], op.blocks)
            caller = dict(self.values)
            results, self.values = self.block(body, operands), caller
            return results
        result = self.plain(op, operands)
        return [result] if op.results else []

    def counted(self, op: Op, counters: range) -> Any:
        return reversed(counters) if op.mode.reverse else counters

    def plain(self, op: Op, operands: list[Any]) -> Any:
        primitive = op.primitive
        if primitive in UNSPELLED:
            return UNSPELLED[primitive](op, *operands)
        if isinstance(primitive, Elementwise) and not op.result.rank:
            self._spend(1)
            return primitive.function(*operands, **op.attributes)
        if primitive.writes_in_place and not self.in_place:
            operands[0] = operands[0].copy()
        given = {f"x{k}": each for k, each in enumerate(operands)}
        source, names = primitive.spell(op, "numpy").format(*given), _Names(given, np=np, math=math)
        mode = "exec" if primitive.writes_in_place else "eval"
        result = eval(_compiled(source, "<operation>", mode), {}, names)
        result = operands[0] if primitive.writes_in_place else result
        sizes = (
            getattr(each, "size", 1) for each in (result, *operands[: primitive.allocates * 2])
        )
        self._spend(2 + max(sizes) // _ELEMENTS_IN_A_STEP)
        return result

    def _spend(self, steps: int) -> None:
        self.fuel -= steps
        if self.fuel < 0:
            raise TimeoutError
