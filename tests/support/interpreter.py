"""Runs IR one operation at a time in NumPy, with no pass and no emitter in between."""

import math

import numpy as np
import scipy.special

from s2sgrad.backends.support.numpy import basics, lapack, scans
from s2sgrad.ir.nodes import Const
from s2sgrad.ir.regions import FOR, IF, RECURSE, RECURSIVE, WHILE
from s2sgrad.primitives import checks, creation, parallel, products, rules, watching
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import Access, Span, decode
from s2sgrad.primitives.linalg import determinants, solves, spectra

NAMES = {"np": np, "math": math, "special": scipy.special}
NAMES |= {name: getattr(each, name) for each in (basics, lapack, scans) for name in each.__all__}


def interpret(function, arguments, *, in_place=False):
    """The outputs. Arrays are values, unless writes are `in_place`, as they are after lowering."""
    pairs = zip(arguments, function.parameters, strict=True)
    with np.errstate(all="ignore"):
        return _Interpreter(in_place).block(function.body, [np.array(x, p.dtype) for x, p in pairs])


def _require(op, condition, when, *details):
    if when and not condition:
        raise op["failure"].exception(details)


def _assume(op, condition):
    assert condition, op.origin.location


def _gemm(op, array, left, right, *selectors):
    part = array[_subscript(op, array, selectors)]
    part[...] = part + left @ right if op["adds"] else left @ right
    return array


def _first(op, value, *others):
    return value


# The primitives that have no spelling for NumPy. Each takes the operation and its operands.
UNSPELLED = {
    checks.require: _require,
    checks.assume: _assume,
    checks.assume_size: lambda op, array, size: _assume(op, array.shape[op["axis"]] == size),
    checks.all_finite: lambda op, array: np.isfinite(array).all(),
    determinants.is_singular: lambda op, a: np.linalg.det(a) == 0,
    parallel.own_copy: _first,
    products.gemm: _gemm,
    rules.is_guarded: lambda op: True,
    rules.is_moving: lambda op, value: False,
    rules.surrogate: _first,
    rules.with_rule: _first,
    solves.solve: lambda op, b, a: np.linalg.solve(a.T if op["transposed"] else a, b),
    spectra.eigenvalues: lambda op, a: np.linalg.eigvalsh(a),
    spectra.eigenvectors: lambda op, a: np.linalg.eigh(a)[1],
    watching.nudge: _first,
}


def _subscript(op, array, selectors):
    """NumPy would let a negative position wrap around, and cut a slice short."""
    keys = []
    for each, size in zip(decode(op["axes"], selectors), array.shape, strict=True):
        if isinstance(each, Span):
            keys.append(basics.span(*each))
            assert len(range(size)[keys[-1]]) == each.length, op.origin.location
        else:
            keys.append(slice(None) if each is None else each)
            assert each is None or 0 <= each < size, op.origin.location
    return tuple(keys)


class _Interpreter:
    def __init__(self, in_place):
        self.in_place, self.values, self.recursions = in_place, {}, {}

    def get(self, values):
        return [x.dtype.type(x.number) if isinstance(x, Const) else self.values[x] for x in values]

    def bind(self, values, numbers):
        for value, number in zip(values, numbers, strict=True):
            array = np.asarray(number, value.dtype)
            sizes = zip(value.type.sizes, array.shape, strict=True)
            assert all(stated in (None, real) for stated, real in sizes), value
            self.values[value] = array if value.rank else array[()]

    def block(self, block, arguments=()):
        self.bind(block.parameters, arguments)
        for op in block.ops:
            self.bind(op.results, self.op(op, self.get(op.operands)))
        return self.get(block.yields)

    def op(self, op, operands):
        if op.primitive is IF:
            return self.block(op.blocks[0 if operands[0] else 1])
        if op.primitive is FOR:
            start, stop, *operands = operands
            for i in range(start, stop)[:: -1 if op.mode.reverse else 1]:
                operands = self.block(op.blocks[0], [i, *operands])
            return operands
        if op.primitive is WHILE:
            while operands[0]:
                operands = self.block(op.blocks[0], operands)
            return operands
        if op.primitive in (RECURSIVE, RECURSE):
            (body,) = self.recursions.setdefault(op["label"], op.blocks)
            caller = dict(self.values)
            results, self.values = self.block(body, operands), caller
            return results
        result = self.plain(op, operands)
        return [result] if op.results else []

    def plain(self, op, operands):
        primitive = op.primitive
        if primitive.writes_in_place and not self.in_place:
            operands[0] = operands[0].copy()
        if primitive in UNSPELLED:
            return UNSPELLED[primitive](op, *operands)
        if isinstance(primitive, Elementwise):
            assert len({each.shape for each in operands if each.ndim}) <= 1, op.origin.location
            function = np.vectorize(primitive.function, [op.result.dtype], excluded=op.attributes)
            return function(*operands, **op.attributes)
        if isinstance(primitive, Access):
            _subscript(op, operands[0], operands[primitive.first_selector :])
        names = {f"x{k}": each for k, each in enumerate(operands)}
        source = primitive.spell(op, "numpy").format(*names)
        if primitive.writes_in_place:
            exec(source, NAMES, names)
            return operands[0]
        result = eval(source, NAMES, names)
        if primitive is creation.empty and op.result.is_float:
            # So that reading an element which was never written shows in the outputs.
            result.fill(np.nan)
        return result
