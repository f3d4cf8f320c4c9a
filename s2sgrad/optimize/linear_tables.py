"""Computes the entries of a table of integers or flags, where all its writes follow one line.

    for i in range(n):                  for i in range(n):
        starts[i] = i * m       ->          starts[i] = i * m
    y = x[starts[k]]                    y = x[k * m]

Such are the positions and sizes of the items of a list that a loop builds.
"""

from collections import Counter, defaultdict
from itertools import product
from math import prod

from s2sgrad.ir.affine import affine
from s2sgrad.ir.dataflow import channel_edges, closure
from s2sgrad.ir.nodes import BOOL, INT, ZERO, Const, Function, Op, Value, const
from s2sgrad.ir.regions import is_region
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.primitives.arithmetic import convert, multiply
from s2sgrad.primitives.creation import empty
from s2sgrad.primitives.indexing import index, is_element_access, update
from s2sgrad.primitives.layout import Grow

# The factor of each product of integers.
Polynomial = dict[tuple[Value, ...], int]
Line = tuple[Polynomial, Polynomial]  # The entry at position 0, and the slope.


def compute_tables(function: Function) -> Function:
    ops, linked = list(function.body.walk()), defaultdict(list)
    blanks = [op.result for op in ops if op.primitive is empty and op.result.rank == 1]
    blanks = [each for each in blanks if each.dtype in (INT, BOOL)]
    for op in ops if blanks else ():
        passes_on = op.primitive.writes_in_place or isinstance(op.primitive, Grow)
        for a, b in [(op.operands[0], op.result)] if passes_on else channel_edges(op):
            linked[a].append(b)
            linked[b].append(a)
    lines: dict[Value, Line] = {}
    for blank in blanks:
        versions = closure([blank], linked.__getitem__)
        if (line := _line_through(versions, function)) is not None:
            lines |= dict.fromkeys(versions, line)
    if not any(op.primitive is index and op.operands[0] in lines for op in ops):
        return function
    computer = _Computer(lines)
    computed = computer.run(function)
    return computed if computer.has_computed else function


def _line_through(versions: set[Value], function: Function) -> Line | None:
    writes = []
    for each in sorted(versions, key=lambda value: value.serial):
        op = each.op
        if op is not None and op.primitive is update and is_element_access(op):
            if each.dtype == BOOL and not isinstance(op.operands[1], Const):
                return None
            writes.append((_polynomial(op.operands[2]), _polynomial(op.operands[1])))
        elif each in function.parameters or (op is not None and not _keeps_entries(op)):
            return None
    for position, entry in writes:
        moving = [x for x, n in position.items() if n == 1 and len(x) == 1 and not _is_fixed(x)]
        if moving:
            slope = _divided(entry, moving[0][0])
            first = _minus(entry, _times(slope, position))
            fits = all(_minus(y, _times(slope, x)) == first for x, y in writes)
            return (first, slope) if fits and all(map(_is_fixed, [*first, *slope])) else None
    return None


def _keeps_entries(op: Op) -> bool:
    is_channel = is_region(op) and bool(op.blocks)
    return is_channel or op.primitive is empty or isinstance(op.primitive, Grow)


def _is_fixed(atoms: tuple[Value, ...]) -> bool:
    return all(each.block is not None and not each.block.depth for each in atoms)


def _polynomial(value: Value) -> Polynomial:
    total: Counter[tuple[Value, ...]] = Counter({(): affine(value).constant})
    for atom, factor in affine(value).terms:
        op = atom.made_by(multiply)
        term = _times(*map(_polynomial, op.operands)) if op else {(atom,): 1}
        total.update({atoms: factor * n for atoms, n in term.items()})
    return {atoms: n for atoms, n in total.items() if n}


def _times(first: Polynomial, second: Polynomial) -> Polynomial:
    total: Counter[tuple[Value, ...]] = Counter()
    for (x, m), (y, n) in product(first.items(), second.items()):
        total[tuple(sorted(x + y, key=lambda each: each.serial))] += m * n
    return dict(total)


def _minus(first: Polynomial, second: Polynomial) -> Polynomial:
    difference = {x: first.get(x, 0) - second.get(x, 0) for x in first | second}
    return {atoms: n for atoms, n in difference.items() if n}


def _divided(polynomial: Polynomial, atom: Value) -> Polynomial:
    """The terms that hold `atom`, with one such factor taken out."""
    places = {x: x.index(atom) for x in polynomial if atom in x}
    return {x[:k] + x[k + 1 :]: polynomial[x] for x, k in places.items()}


class _Computer(Rewriter):
    def __init__(self, lines: dict[Value, Line]) -> None:
        super().__init__()
        self.lines, self.has_computed = lines, False

    def visit(self, op: Op) -> None:
        is_load = op.primitive is index and is_element_access(op)
        line = self.lines.get(op.operands[0]) if is_load else None
        if line is None or not all(x in self for part in line for atoms in part for x in atoms):
            return super().visit(op)
        first, slope = map(self.evaluated, line)
        entry = first + slope * self[op.operands[1]]
        self.has_computed = True
        return self.bind(op.result, convert(entry, dtype=op.result.dtype))

    def evaluated(self, polynomial: Polynomial) -> Value:
        terms = (prod(self.all(atoms), start=const(n)) for atoms, n in polynomial.items())
        return sum(terms, ZERO)
