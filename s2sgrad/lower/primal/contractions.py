"""Recognises matrix products that are written as loops, or as the sum of a broadcast.

    for i, j in grid:                   p = a @ b
        for k in range(n):      ->      for i, j in grid:
            c[i, j] += a[i, k] * b[k, j]    c[i, j] += p[i, j]

Their adjoints are then products too. In loops, only a product that is no larger than an array of
the program's own is formed.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from s2sgrad.ir.affine import affine
from s2sgrad.ir.dataflow import has_effects
from s2sgrad.ir.nodes import Function, Op, Value
from s2sgrad.ir.regions import FOR, carried, counter_of, inputs, is_invariant, is_region
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.loops.dependence import position_of
from s2sgrad.lower.numerics.exact_rounding import decisive_values
from s2sgrad.primitives.arithmetic import add, multiply
from s2sgrad.primitives.indexing import Selector, Span, accumulate, index, is_element_access, load
from s2sgrad.primitives.layout import broadcast, transpose
from s2sgrad.primitives.products import matmul
from s2sgrad.primitives.reductions import is_small, sum_


class _Nest(NamedTuple):
    """Three loops, one of which sums products of two loads."""

    rows: Op
    columns: Op
    summed: Op
    left: Op
    right: Op
    step: Op  # The addition.


def form_products(function: Function) -> Function:
    nests = {loop: list(_nests(loop)) for loop in function.body.walk() if loop.primitive is FOR}
    sums = [op for op in function.body.walk() if _spread_factors(op)]
    if not (sums or any(nests.values())):
        return function
    decisive = decisive_values(function)
    free = {op: [x for x in found if x.step.result not in decisive] for op, found in nests.items()}
    former = _Former(free, {op for op in sums if op.result not in decisive})
    formed = former.run(function)
    return formed if former.formed else function


def _spread_factors(op: Op) -> list[tuple[Value, tuple[int, ...]]]:
    """The two matrices of a sum of their broadcasts, each with the axes that it runs along."""
    product = op.operands[0].made_by(multiply) if op.primitive is sum_ else None
    if product is None or (product.result.rank, op.result.rank) != (3, 2) or not op.result.is_float:
        return []
    spreads = [each.made_by(broadcast) for each in product.operands]
    found = [(x.operands[0], x["kept"]) for x in spreads if x and op["axes"][0] in x["kept"]]
    is_product = [len(kept) for _, kept in found] == [2, 2] and found[0][1] != found[1][1]
    is_long = not any(is_small(Value(op.result.dtype, [n])) for n in product.result.shape)
    return sorted(found, key=lambda each: sum(each[1])) if is_product and is_long else []


def _nests(outer: Op) -> Iterator[_Nest]:
    """Those whose outermost loop this is. The two inner ones may come in either order."""
    for middle in (op for op in outer.blocks[0].ops if op.primitive is FOR):
        for inner in (op for op in middle.blocks[0].ops if op.primitive is FOR):
            bounds = middle.operands[:2] + inner.operands[:2]
            if all(is_invariant(x, outer) for x in bounds) and not has_effects(outer):
                yield from _products(outer, middle, inner)


def _products(outer: Op, middle: Op, inner: Op) -> Iterator[_Nest]:
    (body,) = inner.blocks
    step = body.yields[0].op if len(body.yields) == 1 else None
    if step is None or step.primitive not in (add, accumulate) or any(map(is_region, body.ops)):
        return
    total = carried(inner)[0]
    if (
        total not in step.operands[:2]
        or not total.is_float
        or (step.primitive is add and total.rank)
    ):
        return
    product = step.operands[step.operands[0] is total].made_by(multiply)
    loads = [x.op for x in product.operands if x.op and is_element_access(x.op)] if product else []
    if len(loads) != 2 or not all(is_invariant(op.operands[0], outer) for op in loads):
        return
    loops = [outer, middle, inner]
    first, second = (_followed(op, loops) for op in loads)
    if len(first) != 2 or len(second) != 2 or len(shared := set(first) & set(second)) != 1:
        return
    summed = shared.pop()
    rows, columns = (each[each[0] is summed] for each in (first, second))
    tables = (_followed(op, loops) for op in outer.walk() if is_element_access(op))
    if step.primitive is add:
        fits = summed is inner and any(set(each) == {rows, columns} for each in tables)
    else:
        is_alone = summed is inner or all(len(x.results) == 1 for x in (middle, summed))
        is_nested = summed is inner or (
            _passes_on(middle, inner) and (summed is middle or _passes_on(outer, middle))
        )
        is_cell = is_element_access(step) and set(_followed(step, loops)) == {rows, columns}
        fits = is_alone and is_nested and is_cell
    if fits:
        yield _Nest(rows, columns, summed, loads[0], loads[1], step)


def _passes_on(outer: Op, inner: Op) -> bool:
    return inputs(inner) == carried(outer) and inner.results == outer.blocks[0].yields


def _followed(access: Op, loops: Sequence[Op]) -> list[Op]:
    """The loop that each moving position of the access steps with. Empty if one is irregular."""
    found, counters = [], {counter_of(each): each for each in loops}
    for position in position_of(access):
        moving = [term for term in affine(position).terms if not is_invariant(term[0], loops[0])]
        if moving and (moving[1:] or moving[0][1] != 1 or moving[0][0] not in counters):
            return []
        found += [counters[atom] for atom, _ in moving]
    return found if len(set(found)) == len(found) else []


class _Former(Rewriter):
    def __init__(self, nests: dict[Op, list[_Nest]], sums: set[Op]) -> None:
        super().__init__()
        self.nests, self.sums = nests, sums
        self.formed: dict[Op, tuple[_Nest, Value] | None] = {}  # By the loop that each replaces.

    def visit(self, op: Op) -> None:
        if op in self.sums:
            return self.multiply_spread(op)
        for nest in self.nests.get(op, ()):
            if nest.summed not in self.formed and self.all_run(nest):
                with self.b.at(nest.step.origin):
                    left = self.matrix(nest.left, nest.rows, nest.summed)
                    right = self.matrix(nest.right, nest.summed, nest.columns)
                    self.formed[nest.summed] = nest, matmul(left, right).called("product")
        if (found := self.formed.get(op)) is not None:
            self.add_product(*found)
            return None
        return super().visit(op)

    def multiply_spread(self, op: Op) -> None:
        (left, first), (right, second) = _spread_factors(op)
        left = transpose(self[left], order=(1, 0) if first[0] in op["axes"] else (0, 1))
        right = transpose(self[right], order=(0, 1) if second[0] in op["axes"] else (1, 0))
        self.bind(op.result, matmul(left, right))
        self.formed[op] = None

    def length(self, loop: Op) -> Value:
        return self[loop.operands[1]] - self[loop.operands[0]]

    def all_run(self, nest: _Nest) -> bool:
        """Only then have all the positions been checked."""
        return all(self.b.facts.proves(affine(self.length(each)) - 1) for each in nest[:3])

    def matrix(self, read: Op, down: Op, across: Op) -> Value:
        selectors, order = self.part(read, down, across)
        return transpose(index.apply(self.b, selectors, self[read.operands[0]]), order=order)

    def part(self, access: Op, down: Op, across: Op) -> tuple[list[Selector], tuple[int, ...]]:
        """What an access sweeps in two loops, and the order in which their axes come."""
        selectors, order = list[Selector](), []
        for form in map(affine, position_of(access)):
            k = next((k for k, x in enumerate((down, across)) if form.factor(counter_of(x))), None)
            if k is None:
                selectors.append(self.integer(form))
                continue
            loop = (down, across)[k]
            first = form.substitute(counter_of(loop), affine(loop.operands[0]))
            selectors.append(Span(self.integer(first), self.length(loop)))
            order.append(k)
        return selectors, tuple(order)

    def add_product(self, nest: _Nest, product: Value) -> None:
        """Stands for the summed loop, and for those of the other two that lie inside it."""
        inside = [each for each in nest[:2] if each in nest.summed.walk()]
        total, step = self[inputs(nest.summed)[0]], nest.step

        def added(loops: Sequence[Op], total: Value) -> list[Value]:
            if loops:
                loop, name = loops[0], counter_of(loops[0]).name

                def iteration(counter: Value, total: Value) -> list[Value]:
                    self.bind(counter_of(loop), counter)
                    return added(loops[1:], total)

                start, stop = self.all(loop.operands[:2])
                return self.b.loop(stop, [total], iteration, name, start=start)
            term = load(product, [self[counter_of(x)] - self[x.operands[0]] for x in nest[:2]])
            if step.primitive is add:
                return [total + term]
            places = [self.integer(affine(each)) for each in position_of(step)]
            return [accumulate.apply(self.b, places, total, term)]

        self.bind_all(nest.summed.results, added(inside, total))
