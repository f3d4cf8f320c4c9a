"""Scalar promotion: keeps a sum in a variable while a loop adds to one element of an array.

for i in range(n):                  for i in range(n):
    a[k] += x[i]            ->          subtotal += x[i]
                                    if n > 0: a[k] += subtotal
"""

from collections import defaultdict
from collections.abc import Hashable

from s2sgrad.ir.nodes import Function, Op, Type, Value, const
from s2sgrad.ir.regions import FOR, carried, is_invariant, recurses
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.lower.loops.dependence import Dependence, is_innermost, position_of
from s2sgrad.primitives.indexing import Accumulate, is_element_access
from s2sgrad.primitives.logic import not_equal

# An array as a loop leaves it, and a position in it.
Element = tuple[Value, tuple[Value, ...]]


def promote_sums(function: Function, *, at_any_depth: bool = False) -> Function:
    """Promotes in innermost loops, or `at_any_depth` in the outermost loop that allows it."""
    elements: dict[Op, dict[Element, list[Op]]] = {}
    kept: set[Op] = set()
    for op in function.body.walk():
        is_loop = op.primitive is FOR and not recurses(op) if at_any_depth else is_innermost(op)
        if is_loop and (found := _elements(op, kept)):
            elements[op] = found
            kept.update(*found.values())
    return _Promoter(elements).run(function) if elements else function


def _elements(loop: Op, kept: set[Op]) -> dict[Element, list[Op]]:
    found, dependence = defaultdict(list), Dependence(loop)
    rare = {x for op in loop.walk() if op.attributes.get("rare") for x in op.walk()}
    for array in carried(loop):
        for op in dependence.additions(array) if array.is_float and array.rank else ():
            is_plain = isinstance(op.primitive, Accumulate) and is_element_access(op)
            if (
                is_plain
                and op not in kept
                and op not in rare
                and all(is_invariant(each, loop) for each in position_of(op))
            ):
                found[loop.results[carried(loop).index(array)], tuple(position_of(op))].append(op)
    return found


class _Promoter(Rewriter):
    def __init__(self, elements: dict[Op, dict[Element, list[Op]]]) -> None:
        super().__init__()
        self.elements = elements
        self.keys = {op: key for each in elements.values() for key in each for op in each[key]}

    def threaded(self, op: Op) -> dict[Hashable, Port]:
        inside = (each for each in op.walk() if each in self.keys and self.keys[each] in self.state)
        return {self.keys[each]: Port(Type(each.result.dtype), "subtotal") for each in inside}

    def visit(self, op: Op) -> None:
        if op in self.keys:
            self.state[self.keys[op]] += self[op.operands[1]]
            return self.bind(op.result, self[op.operands[0]])
        elements = self.elements.get(op, {})
        self.state.update({key: const(0, key[0].dtype) for key in elements})
        super().visit(op)
        for key, additions in elements.items():
            self.write_back(op, key, additions)
        return None

    def write_back(self, loop: Op, key: Element, additions: list[Op]) -> None:
        """Unless some iteration reached the element, its position may be out of bounds."""
        b, total, result = self.b, self.state.pop(key), key[0]
        array, (start, stop) = self[result], self.all(loop.operands[:2])
        is_certain = any(each in loop.blocks[0].ops for each in additions)
        primitive = additions[0].primitive
        assert isinstance(primitive, Accumulate)
        was_reached = start < stop if is_certain else not_equal(total, 0)
        (written,) = b.branch(
            was_reached,
            lambda: [primitive.apply(b, self.all(key[1]), array, total)],
            lambda: [array],
        )
        self.bind(result, written)
