"""Runs IR of any stage in the compiler's interpreter, with further checks.

A loop that is marked for threads runs backwards, so that a wrong mark shows in the results. A
kernel runs as one block of one thread: finding races is left to the CUDA emulator.
"""

import numpy as np

from s2sgrad.backends.interpreter import UNSPELLED, Interpreter, first
from s2sgrad.backends.support.numpy import basics
from s2sgrad.primitives import checks, creation, device, parallel, products, watching
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import Access, Span, decode


def interpret(function, arguments, *, in_place=False):
    """The outputs. Arrays are values, unless writes are `in_place`, as they are after lowering."""
    pairs = zip(arguments, function.parameters, strict=True)
    with np.errstate(all="ignore"):
        return _Interpreter(in_place).block(function.body, [np.array(x, p.dtype) for x, p in pairs])


def _assume(op, condition):
    assert condition, op.origin.location


def _gemm(op, array, left, right, *selectors):
    part = array[_subscript(op, array, selectors)]
    part[...] = part + left @ right if op["adds"] else left @ right
    return array


class Memory:
    """A pointer on a device: flat elements, of which its type gives no count."""

    def __init__(self, elements):
        self.elements = elements


def _flat(memory):
    return memory.elements if isinstance(memory, Memory) else memory.reshape(-1, copy=False)


def _peek(op, memory, position):
    assert position >= 0, op.origin.location
    return _flat(memory)[position]


def _poke(op, memory, position, value):
    old = _peek(op, memory, position)
    _flat(memory)[position] = old + value if op.attributes.get("adds", True) else value


def _launch(op, count, team, room, *arguments):
    kernel = op["kernel"]
    scratch = [
        np.full(room, np.nan).astype(x.dtype) for x in kernel.parameters[len(arguments) : -1]
    ]
    given = [*arguments, *scratch, room] if scratch else arguments
    if count > 0:
        passed = [x if np.isscalar(x) else Memory(_flat(x)) for x in given]
        _Interpreter(in_place=True).block(kernel.body, passed)
    return int(count > 0)


def _last_writers(op, places, count):
    writers = np.zeros(count, int)
    writers[places] = np.arange(1, len(places) + 1)
    return writers


def _return_if(op, condition):
    assert not condition, "the only thread leaves its kernel"


# What the compiler's own interpreter lacks or does not check.
LOWERED = {
    checks.assume: _assume,
    checks.assume_size: lambda op, array, size: _assume(op, array.shape[op["axis"]] == size),
    device.allocate: lambda op, *shape: np.full(shape, np.nan).astype(op["dtype"]),
    device.atomic_add: _poke,
    device.barrier: lambda op: None,
    device.block_total: first,
    device.in_cell: _peek,
    device.lane_index: lambda op: 0,
    device.lanes_gone: lambda op: 0,
    device.last_writers: _last_writers,
    device.launch: _launch,
    device.narrow_sum: lambda op, array: array.sum(op["axes"]),
    device.peek: _peek,
    device.poke: _poke,
    device.read: _peek,
    device.return_if: _return_if,
    device.stacked_product: lambda op, left, right: left @ right,
    device.thread_count: lambda op: 1,
    device.thread_index: lambda op: 0,
    device.warp_add: _poke,
    parallel.own_copy: first,
    products.gemm: _gemm,
    watching.nudge: first,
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


class _Interpreter(Interpreter):
    """Also checks each assumption, position and size, and runs the code of a device."""

    def __init__(self, in_place):
        super().__init__()
        self.in_place = in_place
        # Ahead of outlining, each item of a parallel loop is taken to have a block of its own.
        self.block_index, self.cells = 0, np.full(64, np.nan)

    def bind(self, values, numbers):
        for value, number in zip(values, numbers, strict=True):
            if isinstance(number, Memory):
                self.values[value] = number
                continue
            sizes = zip(value.type.sizes, np.shape(number), strict=True)
            assert all(stated in (None, real) for stated, real in sizes), value
            super().bind([value], [number])

    def counted(self, op, counters):
        is_backwards = op.mode.reverse or op.mode.parallel or op.mode.shared
        for i in counters[:: -1 if is_backwards else 1]:
            self.block_index = i if op.mode.parallel else self.block_index
            yield i

    def plain(self, op, operands):
        primitive = op.primitive
        if primitive is device.block_index:
            return self.block_index
        if primitive is device.cells:
            return Memory(self.cells.view(op["dtype"]))
        if primitive in LOWERED:
            if primitive.writes_in_place and not self.in_place:
                operands[0] = operands[0].copy()
            return LOWERED[primitive](op, *operands)
        if isinstance(primitive, Elementwise) and primitive not in UNSPELLED:
            assert len({each.shape for each in operands if each.ndim}) <= 1, op.origin.location
            function = np.vectorize(primitive.function, [op.result.dtype], excluded=op.attributes)
            return function(*operands, **op.attributes)
        if isinstance(primitive, Access):
            _subscript(op, operands[0], operands[primitive.first_selector :])
        result = super().plain(op, operands)
        if primitive is creation.empty and op.result.is_float:
            # So that reading an element which was never written shows in the outputs.
            result.fill(np.nan)
        return result
