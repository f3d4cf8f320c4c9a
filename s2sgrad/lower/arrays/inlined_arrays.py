"""Chooses the arrays that are never formed, because their readers compute them as they go."""

from s2sgrad.ir.dataflow import consumed_in, users, uses, viewed
from s2sgrad.ir.nodes import ONE, Block, Function, Op, Value
from s2sgrad.primitives.arithmetic import add, multiply, negative, subtract
from s2sgrad.primitives.creation import full, iota, size
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.gathering import Gather, Scatter
from s2sgrad.primitives.indexing import Write, has_unit_stride
from s2sgrad.primitives.layout import broadcast
from s2sgrad.primitives.ordering import search
from s2sgrad.primitives.products import Matmul, has_small_right_factor, matmul
from s2sgrad.primitives.shifts import pad, roll

# Later passes recurse along a chain of inlined arrays. Past this, one more array costs little.
LONGEST_CHAIN = 40
MOST_SCALINGS = 2  # Each reader repeats that many sums or products with a number.


def inlined_arrays(function: Function) -> set[Value]:
    chooser = _Chooser(function)
    chooser.choose(function.body)
    return set(chooser.sources)


def is_large_product(op: Op) -> bool:
    """Whether `op` multiplies matrices that are worth a call."""
    is_matrices = op.primitive is matmul and op.result.rank >= 2 and op.result.is_float
    return is_matrices and not has_small_right_factor(op)


def readers_among(users: list[Op | Block]) -> list[Op | Block]:
    """The users of an array that need more of it than its size."""
    return [each for each in users if isinstance(each, Block) or each.primitive is not size]


class _Chooser:
    def __init__(self, function: Function) -> None:
        self.users = users(function.body)
        self.home: dict[Op | Block, Block] = {
            op: block for block in function.blocks() for op in block.ops
        }
        self.sources: dict[Value, set[Value]] = {}  # The real arrays behind each inlined one.
        self.costly: set[Value] = set()  # Inlined arrays whose elements take arithmetic.
        self.positions: set[Value] = set()  # Integers and flags that follow from their own index.
        self.chain: dict[Value, int] = {}  # How many inlined arrays lead up to each, at most.

    def choose(self, block: Block) -> None:
        last_use: dict[Value, int] = {}
        consumed_at: dict[Value, list[int]] = {}
        for position, op in enumerate(block.ops):
            used = [*op.operands, *(value for inner in op.blocks for value, _ in uses(inner))]
            last_use.update(dict.fromkeys(used, position))
            for array in consumed_in([op]):
                consumed_at.setdefault(array, []).append(position)
        for position, op in enumerate(block.ops):
            for inner in op.blocks:
                self.choose(inner)
            self.note_positions(op)
            if op.blocks or not op.results or not self.suits_readers(op, block):
                continue
            arrays = [each for each in op.operands if each.rank]
            chain = 1 + max((self.chain.get(each, 0) for each in arrays), default=0)
            if chain > LONGEST_CHAIN and isinstance(op.primitive, Elementwise):
                continue
            sources = set().union(*(self.sources.get(each, {viewed(each)}) for each in arrays))
            # A write that takes the array as its value orders its own reads: see `expansion`.
            last = last_use.get(op.result, position)
            end = last + bool(block.ops[last].blocks)
            if not any(position < at < end for each in sources for at in consumed_at.get(each, ())):
                self.sources[op.result], self.chain[op.result] = sources, chain

    def suits_readers(self, op: Op, block: Block) -> bool:
        primitive, array = op.primitive, op.results[0]
        is_free = primitive.is_view or primitive in (full, iota) or self.is_formula(op)
        is_cheap = is_free or isinstance(primitive, Elementwise | Gather)
        if not (array.rank and primitive.fusible and (is_cheap or is_large_product(op))):
            return False
        readers = list(dict.fromkeys(readers_among(self.users[array])))
        if is_large_product(op):
            return (
                len(readers) == 1
                and self.home.get(readers[0]) is block
                and _can_take_product(readers[0], array)
            )
        is_costly = not is_free or bool(self.costly.intersection(op.operands) & self.sources.keys())
        if is_costly:
            self.costly.add(array)
        for reader in readers:
            if isinstance(reader, Block) or not self.reads_elements(reader, array):
                return False
            is_repeated = (
                len(readers) > 1 or self.home[reader] is not block or _rereads(reader, array)
            )
            if is_costly and (is_repeated or self.leads_to_product(reader)):
                return False
        return True

    def is_formula(self, op: Op) -> bool:
        """Whether its elements are quicker to compute for each reader than to store and load."""
        if isinstance(op.primitive, Gather):
            return all(x in self.positions or not x.rank for x in op.operands[1:])
        arrays = [each for each in op.operands if each.rank]
        if not (arrays and isinstance(op.primitive, Elementwise)):
            return False
        if len(arrays) == 1 and op.primitive in (add, multiply, negative, subtract):
            is_stored = arrays[0] not in self.costly or arrays[0] not in self.sources
            return op.result in self.positions or (
                is_stored and self.depth(arrays[0]) < MOST_SCALINGS
            )
        is_outer = arrays[1:] and all(map(self.is_spread, arrays))
        return op.result in self.positions or bool(is_outer and op.primitive in (add, subtract))

    def depth(self, array: Value) -> int:
        """How many operations with a number lead from memory to an inlined array."""
        op = array.op
        if op is None or array not in self.sources:
            return 0
        # A shift of a shift has edges that are not split off.
        if op.primitive in (pad, roll):
            return MOST_SCALINGS
        below = max((self.depth(each) for each in op.operands if each.rank), default=0)
        return below + isinstance(op.primitive, Elementwise)

    def is_spread(self, array: Value) -> bool:
        """Whether it repeats a smaller array, as a broadcast or a sliding window does."""
        op = array.op
        if op is None or array not in self.sources or array in self.costly:
            return False
        if isinstance(op.primitive, Gather):
            return array.rank > op.operands[0].rank
        return op.primitive is broadcast or (
            op.primitive.is_view and self.is_spread(op.operands[0])
        )

    def note_positions(self, op: Op) -> None:
        is_plain = op.primitive.is_view or isinstance(op.primitive, Elementwise)
        arrays = [each for each in op.operands if each.rank]
        is_derived = is_plain and arrays and self.positions.issuperset(arrays)
        if op.primitive is iota or (is_derived and not op.result.is_float):
            self.positions.add(op.result)

    def leads_to_product(self, reader: Op | Block) -> bool:
        """A product reads views of memory, and needs any other array formed first."""
        if isinstance(reader, Block) or not reader.primitive.is_view:
            return isinstance(reader, Op) and is_large_product(reader)
        return any(map(self.leads_to_product, self.users[reader.result]))

    def reads_elements(self, reader: Op, array: Value) -> bool:
        if isinstance(reader.primitive, Write | Scatter):
            return reader.operands[0] is not array
        return reader.primitive.fusible


def _can_take_product(reader: Op | Block, product: Value) -> bool:
    """Whether `reader` writes the product to rows that lie along memory."""
    if not isinstance(reader, Op) or not isinstance(reader.primitive, Write):
        return False
    return reader.operands[0] is not product and has_unit_stride(reader.primitive.selectors(reader))


def _rereads(reader: Op, array: Value) -> bool:
    """Whether `reader` may read an element of `array` more than once."""
    if isinstance(reader.primitive, Matmul):
        return reader.result.rank >= array.rank
    if isinstance(reader.primitive, Gather):
        return array is reader.operands[0] or reader.result.rank > array.rank
    if reader.primitive is search:
        return array is reader.operands[0]
    if reader.primitive is not broadcast:
        return False
    added = [each for axis, each in enumerate(reader.operands[1:]) if axis not in reader["kept"]]
    return any(each is not ONE for each in added)
