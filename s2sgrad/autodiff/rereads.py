"""Finds the reads of an array that a loop fills, whose elements no later write can touch.

    for i in range(n):
        x[i] = b[i] - a[i, :i] @ x[:i]

The backward sweep takes `x[:i]` from the finished `x`, and so needs no tape for it.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, takewhile

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.facts import Facts
from s2sgrad.ir.nodes import ONE, Block, Op, Value
from s2sgrad.ir.regions import FOR, IF, LOOPS, carried, counter_of, is_invariant
from s2sgrad.optimize.chains import chain_of
from s2sgrad.primitives.indexing import Access, Span, Write, index

MOST_WRITES = 16

Extent = tuple[Affine, Affine]  # The least and the greatest position.


class Rereads:
    def __init__(self, nests: Mapping[Block, Sequence[Op]]) -> None:
        self.nests = nests
        self.homes = {op: block for block in nests for op in block.ops}
        self._fillings: dict[Op, dict[Value, tuple[Value, list[Op]]]] = {}

    def final_array(self, read: Op) -> tuple[Value, list[Op]] | None:
        """The result of the outermost loop that leaves the part as it was read, with its writes."""
        if read.primitive is not index or not read.operands[1:]:
            return None
        # A branch may have its own name for the array, and that is when it is read.
        alias = read.operands[0].made_by(index)
        moment = alias if alias is not None and not alias.operands[1:] else read
        for loop in self.nests[self.homes[read]]:
            found = self._filled_by(loop).get(moment.operands[0])
            if found and all(self._misses(each, read, moment, loop) for each in found[1]):
                return found
        return None

    def _filled_by(self, loop: Op) -> dict[Value, tuple[Value, list[Op]]]:
        if loop not in self._fillings:
            found = self._fillings.setdefault(loop, {})
            ends = zip(carried(loop), loop.results, strict=True) if loop.primitive in LOOPS else ()
            for parameter, result in ends:
                chain = chain_of(loop, parameter) if parameter.rank else None
                is_plain = chain and all(isinstance(op.primitive, Write) for op in chain.steps)
                if chain and is_plain and len(chain.steps) <= MOST_WRITES:
                    found |= dict.fromkeys(chain.versions, (result, chain.steps))
        return self._fillings[loop]

    def _misses(self, write: Op, read: Op, moment: Op, outermost: Op) -> bool:
        """Whether the write, whenever it comes after the read, is to other elements."""
        ours, theirs = (self._path(op, outermost) for op in (moment, write))
        common = _shared(ours, theirs)
        if _shared(self._path(read, outermost), theirs) > common:
            return False
        pairs = [
            (written, taken)
            for written, taken in zip(_extents(write), _extents(read), strict=True)
            if written and taken
        ]
        facts = self._facts(read)
        for loop in (op for op in ours[:common] if op.primitive is not IF):
            if not any(_misses_later(loop, *pair, facts) for pair in pairs):
                return False
        first, second = ours[common], theirs[common]
        block = self.homes[first]
        if block is not self.homes[second] or block.ops.index(second) < block.ops.index(first):
            return True
        facts = self._facts(read, write)
        return any(_are_apart(*pair, facts) for pair in pairs)

    def _path(self, op: Op, outermost: Op) -> list[Op]:
        nest = self.nests[self.homes[op]]
        return [*nest[nest.index(outermost) :], op]

    def _facts(self, *ops: Op) -> Facts:
        """The ranges of the loops around them, and the conditions of the branches."""
        facts = Facts()
        for op in ops:
            path = [*self.nests[self.homes[op]], op]
            for region, inner in pairwise(path):
                if region.primitive is FOR:
                    counter, (start, stop) = counter_of(region), region.operands[:2]
                    facts.learn_nonnegative(affine(counter) - affine(start))
                    facts.learn_nonnegative(affine(stop) - affine(counter) - 1)
                elif region.primitive is IF:
                    facts.learn(region.operands[0], self.homes[inner] is region.blocks[0])
        return facts


def _shared(first: list[Op], second: list[Op]) -> int:
    return len([*takewhile(lambda x: x[0] is x[1], zip(first, second, strict=False))])


def _extents(access: Op) -> Iterator[Extent | None]:
    """Along each axis, and across the diagonals of the first two. None: it could be anywhere."""
    assert isinstance(access.primitive, Access)
    extents: list[Extent | None] = []
    for each in access.primitive.selectors(access):
        span = Span(each, ONE) if isinstance(each, Value) else each
        is_known = span is not None and span.step is ONE
        extents.append(
            (affine(span.start), affine(span.start) + affine(span.length) - 1)
            if span and is_known
            else None
        )
    yield from extents
    x, y, *_ = *extents, None
    yield (y[0] - x[1], y[1] - x[0]) if x and y else None
    yield (x[0] + y[0], x[1] + y[1]) if x and y else None


def _are_apart(first: Extent, second: Extent, facts: Facts) -> bool:
    return facts.proves(first[0] - second[1] - 1) or facts.proves(second[0] - first[1] - 1)


def _misses_later(loop: Op, written: Extent, taken: Extent, facts: Facts) -> bool:
    """Whether the writes of later iterations all lie beyond what this one takes, on one side."""
    counter = counter_of(loop) if loop.primitive is FOR else None
    for edge, limit in (written[0], taken[1]), (-written[1], -taken[0]):
        is_regular = all(x is counter or is_invariant(x, loop) for x, _ in edge.terms)
        step = 0 if counter is None else edge.factor(counter) * (-1 if loop.mode.reverse else 1)
        if is_regular and step >= 0 and facts.proves(edge + step - limit - 1):
            return True
    return False
