"""Runs a function's tangent on labels: each element gets the largest label that it depends on.

No value is multiplied or added, so nothing cancels, and what is found holds for every input that
takes the same branches and indices. Zero labels what depends on nothing.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import Dependencies, channel_edges, closure, varied
from s2sgrad.ir.nodes import INT, ZERO, Function, Op, Type, Value
from s2sgrad.ir.regions import is_region
from s2sgrad.ir.rewriter import Port, Pruner, Rewriter
from s2sgrad.primitives import sparse
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.convolution import Convolution
from s2sgrad.primitives.creation import Full, Pack, element_count, full, size
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.gathering import Picking, scatter_add
from s2sgrad.primitives.indexing import Access, Accumulate, index, load, update
from s2sgrad.primitives.layout import LinearInArray, broadcast, shrink
from s2sgrad.primitives.logic import equal, maximum, not_equal, select
from s2sgrad.primitives.products import Matmul
from s2sgrad.primitives.reductions import Reduction, max_
from s2sgrad.primitives.scans import Scan


def probe_of(linear: Function, varying: Sequence[int], constant: Sequence[int]) -> Function:
    """`linear` takes a tangent last, and the result takes labels there.

    A selection that depends on a parameter in `varying` counts as taking both sides. The zeros of a
    matrix count as absent if it depends on no other floats than those in `constant`.
    """
    # The function itself runs first, so its checks have been made.
    part = Dependencies(linear.body).slice(linear.outputs)
    pruned = Pruner(part.values, part.ops).run(linear)
    prober = _Prober(pruned, varying, constant)
    *given, tangent = pruned.parameters
    arguments = [prober.b.parameter(each.type, each.name) for each in given]
    labels = prober.b.parameter(Type(INT, tangent.type.sizes), "labels")
    prober.inline(pruned.body, [*arguments, labels])
    return prober.b.finish(f"{linear.name}_probe", [prober.labels(pruned.outputs[0])])


def _dependents(function: Function, seeds: Sequence[Value]) -> set[Value]:
    targets = defaultdict(list)
    for op in function.body.walk():
        edges = channel_edges(op) if is_region(op) else ((x, op.result) for x in op.operands)
        for source, target in edges if op.primitive is not size else ():
            targets[source].append(target)
    return closure(seeds, targets.__getitem__)


class _Prober(Rewriter):
    def __init__(self, function: Function, varying: Sequence[int], constant: Sequence[int]) -> None:
        super().__init__()
        parameters = function.parameters
        self.tangents = varied(function.body, parameters[-1:])
        self.unsteady = _dependents(function, [parameters[k] for k in varying])
        self.dense = _dependents(function, [parameters[k] for k in varying if k not in constant])

    def labels(self, old: Value) -> Value:
        return self[old] if old in self.tangents else self.b.emit(full, ZERO, *self[old].shape)

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        labelled = replace(plain, type=Type(INT, plain.type.sizes))
        return [labelled if channel in self.tangents else plain]

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [self.labels(source) if channel in self.tangents else self[source]]

    def visit(self, op: Op) -> None:
        if is_region(op) or op.primitive is size or self.tangents.isdisjoint(op.operands):
            return super().visit(op)
        if op.result not in self.tangents:
            raise UnsupportedError(
                "a sparse Jacobian needs custom rules to be linear in their tangents",
                "Use a dense Jacobian.",
                op.origin.location,
            )
        operands = [self.labels(x) if x.is_float else self[x] for x in op.operands]
        return self.bind(op.result, self.rule(op, replace(op, operands=operands)))

    def rule(self, old: Op, op: Op) -> Value:
        b, primitive = self.b, op.primitive
        given = [self[x] for x in old.operands if x in self.tangents]
        if primitive is select and old.operands[0] not in self.unsteady:
            return b.emit(select, *op.operands)
        if isinstance(primitive, Elementwise):
            joined = functools.reduce(maximum, given)
            return joined if joined.rank else b.emit(full, joined, *primitive.infer(op)[1])
        if isinstance(primitive, Accumulate):
            (array, part), selectors = op.operands[:2], primitive.selectors(op)
            return update.apply(
                b, selectors, array, maximum(index.apply(b, selectors, array), part)
            )
        if primitive is scatter_add:
            return _scatter(b, op)
        if primitive is shrink:
            return _shrink(b, op)
        if isinstance(primitive, Access | Picking | LinearInArray | Full | Pack):
            return b.emit(primitive, *op.operands, **op.attributes)
        if isinstance(primitive, Reduction):
            return _largest(b, given[0], op["axes"])
        if isinstance(primitive, Scan):
            return _scan(b, op, functools.reduce(maximum, given))
        if isinstance(primitive, Matmul):
            shares = [self.product(old, op, k) for k in (0, 1) if old.operands[k] in self.tangents]
            return functools.reduce(maximum, shares)
        if isinstance(primitive, sparse.Product | sparse.SampledProduct):
            return _sparse_product(b, op)
        if isinstance(primitive, Convolution):
            return _convolution(b, op)
        everything = functools.reduce(maximum, [_largest(b, x, range(x.rank)) for x in given])
        return b.emit(full, everything, *primitive.infer(op)[1])

    def product(self, old: Op, op: Op, side: int) -> Value:
        b, (left, right), shape = self.b, op.operands, op.primitive.infer(op)[1]
        inner, rows, stack = len(shape), range(left.rank - 1), range(left.rank - 2)
        columns = [inner - 1] * (right.rank > 1)
        other = old.operands[1 - side]
        if other in self.dense or other in self.tangents:
            summed = left.rank - 1 if side == 0 else len(stack)
            kept = rows if side == 0 else [*stack, *columns]
            largest = _largest(b, op.operands[side], [summed])
            return b.emit(broadcast, largest, *shape, kept=tuple(kept))
        # The summed axis stands between those of the rows and that of the columns.
        terms = [*left.shape, *right.shape[-1:] * (right.rank > 1)]
        axes = tuple(range(left.rank)), (*stack, *range(left.rank - 1, len(terms)))
        present = b.emit(broadcast, not_equal(self[other], 0), *terms, kept=axes[1 - side])
        labels = b.emit(broadcast, op.operands[side], *terms, kept=axes[side])
        return _largest(b, select(present, labels, 0), [left.rank - 1])


def _largest(b: Builder, labels: Value, axes: Sequence[int]) -> Value:
    rest = [n for k, n in enumerate(labels.shape) if k not in axes]
    return b.branch(
        element_count(labels) > 0,
        lambda: [b.emit(max_, labels, axes=tuple(axes)) if axes else labels],
        lambda: [b.emit(full, ZERO, *rest)],
    )[0]


def _raised(b: Builder, array: Value, position: Sequence[Value], label: Value) -> Value:
    return update.apply(b, position, array, maximum(load(array, position), label))


def _scatter(b: Builder, op: Op) -> Value:
    array, part = op.operands[:2]

    def step(point: list[Value], array: Value) -> Value:
        label = load(part, point) if part.rank else part
        return _raised(b, array, scatter_add.locate(op, point, load), label)

    return b.nest(scatter_add.picked_shape(op), array, step)


def _shrink(b: Builder, op: Op) -> Value:
    (labels, _, new), axis, shape = op.operands, op["axis"], op.primitive.infer(op)[1]
    kept = tuple(k for k in range(labels.rank) if k != axis)
    return b.branch(
        equal(new, 1),
        lambda: [b.emit(broadcast, _largest(b, labels, [axis]), *shape, kept=kept)],
        lambda: [labels],
    )[0]


def _scan(b: Builder, op: Op, labels: Value) -> Value:
    def step(k: Value, labels: Value) -> list[Value]:
        source, target = (k + 1, k) if op["reverse"] else (k, k + 1)
        before, here = (
            [at if axis == op["axis"] else None for axis in range(labels.rank)]
            for at in (source, target)
        )
        joined = maximum(index.apply(b, before, labels), index.apply(b, here, labels))
        return [update.apply(b, here, labels, joined)]

    return b.loop(labels.shape[op["axis"]] - 1, [labels], step, reverse=op["reverse"])[0]


def _sparse_product(b: Builder, op: Op) -> Value:
    first, second, indices, indptr, _ = op.operands

    def in_row(point: list[Value], result: Value) -> Value:
        row, *rest = point
        start, stop = (convert(load(indptr, [k]), dtype=INT) for k in (row, row + 1))

        def at(k: Value, result: Value) -> list[Value]:
            column = convert(load(indices, [k]), dtype=INT)
            if isinstance(op.primitive, sparse.SampledProduct):
                label = maximum(load(first, [row, *rest]), load(second, [column, *rest]))
                return [_raised(b, result, [k], label)]
            target, source = (column, row) if op["transposed"] else (row, column)
            label = maximum(load(first, [k]), load(second, [source, *rest]))
            return [_raised(b, result, [target, *rest], label)]

        return b.loop(stop, [result], at, "k", start=start)[0]

    zeros = b.emit(full, ZERO, *op.primitive.infer(op)[1])
    return b.nest([indptr.shape[0] - 1, *second.shape[1:]], zeros, in_row)


def _convolution(b: Builder, op: Op) -> Value:
    primitive, (*_, corners, offsets, _) = op.primitive, op.operands
    assert isinstance(primitive, Convolution)
    result = b.emit(full, ZERO, *primitive.infer(op)[1])

    def step(point: list[Value], result: Value) -> Value:
        n, p, t, c, o = point
        place = load(corners, [p]) + load(offsets, [t])
        at = {"inputs": [n, place, c], "kernel": [t, c, o], "outputs": [n, p, o]}
        labels = (load(x, at[name]) for name, x in zip(primitive.others, op.operands, strict=False))
        return _raised(b, result, at[primitive.factor], maximum(*labels))

    return b.nest(primitive.extents(replace(op, results=[result])), result, step)
