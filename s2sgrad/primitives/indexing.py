"""Reading and writing parts of arrays. Positions are in bounds and not negative: see `checks`."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from s2sgrad.ir.affine import affine, offset_between
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import BOOL, ONE, PRIMITIVES, ZERO, Op, Value, const, known
from s2sgrad.ir.primitive import Cotangents, Indices, Primitive, Read, Signature, Tangents
from s2sgrad.primitives.arithmetic import add, subtract
from s2sgrad.primitives.creation import full, number_in, pack, uniform, zeros_like


class Span(NamedTuple):
    start: Value
    length: Value
    step: Value = ONE


# What is taken of one axis: one position, a span, or (None) all of it. As operands, the first two
# are one value and three; the attribute `axes` has a letter for each: "i", "s" or ":".
Selector = Value | Span | None


def encode(selectors: Sequence[Selector]) -> tuple[str, list[Value]]:
    axes, operands = "", []
    for each in selectors:
        axes += ":" if each is None else "s" if isinstance(each, Span) else "i"
        operands += [] if each is None else list(each) if isinstance(each, Span) else [each]
    return axes, operands


def decode(axes: str, operands: Sequence[Value]) -> list[Selector]:
    rest = iter(operands)
    return [
        None if axis == ":" else next(rest) if axis == "i" else Span(*(next(rest) for _ in "123"))
        for axis in axes
    ]


def free_axes(selectors: Sequence[Selector]) -> list[int]:
    return [k for k, each in enumerate(selectors) if not isinstance(each, Value)]


def has_unit_stride(selectors: Sequence[Selector]) -> bool:
    """Whether the last axis is kept, and no span skips or runs backwards."""
    steps = [each.step for each in selectors if isinstance(each, Span)]
    return not isinstance(selectors[-1], Value) and all(step is ONE for step in steps)


def selected_shape(array: Value, selectors: Sequence[Selector]) -> list[Value]:
    return [
        size if each is None else each.length
        for each, size in zip(selectors, array.shape, strict=True)
        if not isinstance(each, Value)
    ]


def locate(selectors: Sequence[Selector], indices: Indices) -> list[Value]:
    """Where an element of the selected part lies in the whole array."""
    rest = iter(indices)
    return [
        each
        if isinstance(each, Value)
        else next(rest)
        if each is None
        else _along(each, next(rest))
        for each in selectors
    ]


def composed(first: Sequence[Selector], then: Sequence[Selector]) -> list[Selector]:
    """What is taken of an array by taking `then` of its part `first`."""
    both = list(first)
    for axis, inner in zip(free_axes(first), then, strict=True):
        outer = first[axis]
        if isinstance(inner, Value):
            (both[axis],) = locate([outer], [inner])
        elif isinstance(inner, Span):
            step = inner.step * outer.step if isinstance(outer, Span) else inner.step
            both[axis] = Span(locate([outer], [inner.start])[0], inner.length, step)
    return both


def _along(span: Span, index: Value) -> Value:
    return span.step * index + span.start


class Access(Primitive):
    first_selector = 1

    def part(self, op: Op, position: int) -> list[Selector] | None:
        return None if position else self.selectors(op)

    def selectors(self, op: Op) -> list[Selector]:
        return decode(op["axes"], op.operands[self.first_selector :])

    def apply(self, b: Builder, selectors: Sequence[Selector], *operands: Value) -> Value:
        axes, positions = encode(selectors)
        return b.emit(self, *operands, *positions, axes=axes)

    def fold(self, b: Builder, op: Op) -> Value | None:
        selectors = self.selectors(op)
        plain = [
            None if each == Span(ZERO, size) else each
            for each, size in zip(selectors, op.operands[0].shape, strict=True)
        ]
        if plain != selectors:
            return self.apply(b, plain, *op.operands[: self.first_selector])
        return self.simplify(b, op, selectors)

    def simplify(self, b: Builder, op: Op, selectors: list[Selector]) -> Value | None:
        raise NotImplementedError

    def subscript(self, op: Op) -> str:
        parts, slot = [], self.first_selector
        for each, size in zip(self.selectors(op), op.operands[0].shape, strict=True):
            if each is None:
                parts.append(":")
            elif isinstance(each, Span):
                parts.append(_slice_source(each, size, slot))
                slot += 3
            else:
                parts.append(f"{{{slot}}}")
                slot += 1
        while parts[1:] and parts[-1] == ":":
            parts.pop()
        return f"{{0}}[{', '.join(parts)}]"


def _slice_source(span: Span, size: Value, slot: int) -> str:
    start, length, step = (f"{{{slot + k}}}" for k in range(3))
    if span.step is not ONE:
        return f"span({start}, {length}, {step})"
    first = "" if span.start is ZERO else start
    tail = affine(size) - affine(span.start) - affine(span.length)
    if not tail.terms and tail.constant >= 0:
        return f"{first}:{-tail.constant or ''}"
    return f"{first}:{start} + {length}" if first else f":{length}"


class Index(Access):
    """index(array, *selectors; axes)"""

    is_view = True
    fusible = True

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, selected_shape(op.operands[0], self.selectors(op))

    def simplify(self, b: Builder, op: Op, selectors: list[Selector]) -> Value | None:
        array = op.operands[0]
        if set(op["axes"]) == {":"}:
            return array
        if uniform(array) is not array:
            return b.emit(full, uniform(array), *self.infer(op)[1])
        if set(op["axes"]) != {"i"}:
            return _added_to_zeros(array, selectors)
        reshaping = array.made_by(PRIMITIVES["reshape"])
        if reshaping is not None and array.block is b.block and any(s.repeats for s in b.scopes):
            # The cotangent of a reshape is a whole array, which is too much for one element.
            source = reshaping.operands[0]
            return load(source, unraveled(raveled(op.operands[1:], array.shape), source.shape))
        return _stored_element(array, op.operands[1:])

    def can_speculate(self, op: Op) -> bool:
        sizes, positions = op.operands[0].type.sizes, [known(each) for each in op.operands[1:]]
        if set(op["axes"]) != {"i"} or None in sizes or None in positions:
            return False
        return all(0 <= k < size for k, size in zip(positions, sizes, strict=True))

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        return None if tangents[0] is None else self.apply(b, self.selectors(op), tangents[0])

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        selectors = self.selectors(op)
        out.amend(op.operands[0], lambda total: accumulate.apply(b, selectors, total, cotangent))

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        return read(op.operands[0], locate(self.selectors(op), indices))

    def spell(self, op: Op, target: str) -> str:
        return self.subscript(op)


def _added_to_zeros(array: Value, selectors: list[Selector]) -> Value | None:
    """The part that a derivative has just added, where that is all there is."""
    maker = array.made_by(accumulate)
    if maker is None or not maker.origin.derived or accumulate.selectors(maker) != selectors:
        return None
    zeros, part = maker.operands[:2]
    return part if number_in(zeros) == 0 and part.rank else None


def raveled(position: Indices, shape: Indices) -> Value:
    """The place of an element in row-major order."""
    flat: Value = ZERO
    for at, size in zip(position, shape, strict=True):
        flat = flat * size + at
    return flat


def unraveled(flat: Value, shape: Indices) -> list[Value]:
    trailing: list[Value] = []
    for size in reversed(shape[1:]):
        flat, trailing = flat // size, [flat % size, *trailing]
    return [flat, *trailing]


def _stored_element(array: Value, position: Sequence[Value]) -> Value | None:
    """The scalar that was last put at `position`, if the writes since then are known to miss it."""
    for _ in range(32):
        maker = array.op
        if maker is not None and maker.primitive is full:
            return maker.operands[0]
        if maker is not None and maker.primitive is pack:
            flat = 0
            for index, size in zip(map(known, position), maker["sizes"], strict=True):
                if index is None or not 0 <= index < size:
                    return None
                flat = flat * size + index
            return maker.operands[flat]
        if maker is None or not isinstance(maker.primitive, Write) or set(maker["axes"]) != {"i"}:
            return None
        offsets = [offset_between(*pair) for pair in zip(maker.operands[2:], position, strict=True)]
        if not any(offsets):
            is_same = None not in offsets and maker.primitive is update
            return maker.operands[1] if is_same else None
        array = maker.operands[0]
    return None


class Write(Access):
    """The array with a part changed by a value of that part's shape, or by a scalar."""

    first_selector = 2
    writes_in_place = True

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[0].shape

    def fold(self, b: Builder, op: Op) -> Value | None:
        array, value = op.operands[:2]
        if uniform(value) is not value:
            return self.apply(b, self.selectors(op), array, uniform(value))
        return super().fold(b, op)

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        array, value = tangents[:2]
        array = zeros_like(b, op.operands[0]) if array is None else array
        value = const(0, array.dtype) if value is None else value
        return self.apply(b, self.selectors(op), array, value)

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        (array, value), selectors = op.operands[:2], self.selectors(op)
        if out.is_linear(value):
            out.add(value, index.apply(b, selectors, cotangent))
        if self is update and _may_be_written(b, array, selectors, out):
            cotangent = update.apply(b, selectors, cotangent, const(0, array.dtype))
        out.add(array, cotangent)


def _may_be_written(b: Builder, array: Value, part: list[Selector], out: Cotangents) -> bool:
    """Whether anything linear lies in that part. In an array that is being filled, nothing does."""
    for _ in range(32):
        maker = array.op
        if not out.is_linear(array):
            return False
        if maker is None or not isinstance(maker.primitive, Write):
            return True
        if not any(map(partial(_are_apart, b), part, maker.primitive.selectors(maker))):
            return True
        array = maker.operands[0]
    return True


def _are_apart(b: Builder, first: Selector, second: Selector) -> bool:
    if first is None or second is None:
        return False
    x, y = (each if isinstance(each, Span) else Span(each, ONE) for each in (first, second))
    gaps = (affine(q.start) - affine(p.start) - affine(p.length) for p, q in ((x, y), (y, x)))
    return x.step is ONE and y.step is ONE and any(map(b.facts.proves, gaps))


class Update(Write):
    """update(array, value, *selectors; axes)"""

    def simplify(self, b: Builder, op: Op, selectors: list[Selector]) -> Value | None:
        array, value = op.operands[:2]
        if set(op["axes"]) == {":"}:
            return value if value.rank else b.emit(full, value, *array.shape)

        def is_old(each: Value) -> bool:
            load = each.made_by(index)
            return load is not None and (load.operands[0], index.selectors(load)) == (
                array,
                selectors,
            )

        if is_old(value) or value is uniform(array):
            return array
        if value.op is not None and value.op.primitive in (add, subtract) and value.dtype != BOOL:
            first, second = value.op.operands
            if is_old(first):
                term = second if value.op.primitive is add else -second
                return accumulate.apply(b, selectors, array, term)
        return None

    def spell(self, op: Op, target: str) -> str:
        return f"{self.subscript(op)} = {{1}}"


class Accumulate(Write):
    """accumulate(array, value, *selectors; axes): add to the part."""

    def simplify(self, b: Builder, op: Op, selectors: list[Selector]) -> Value | None:
        array, value = op.operands[:2]
        if number_in(value) == 0 and b.origin.derived:
            return array
        if set(op["axes"]) == {":"}:
            return array + value
        position = op.operands[2:]
        old = _stored_element(array, position) if set(op["axes"]) == {"i"} else None
        return None if old is None else update.apply(b, selectors, array, old + value)

    def spell(self, op: Op, target: str) -> str:
        return f"{self.subscript(op)} += {{1}}"


class AddTo(Accumulate):
    """For `lower`, which wants even an addition to the whole array kept in place."""

    def simplify(self, b: Builder, op: Op, selectors: list[Selector]) -> Value | None:
        return (
            None if set(op["axes"]) == {":"} else accumulate.apply(b, selectors, *op.operands[:2])
        )


def is_element_access(op: Op) -> bool:
    return isinstance(op.primitive, Access) and set(op["axes"]) == {"i"}


add_to = AddTo("add_to")
index = Index("index")
update = Update("update")
accumulate = Accumulate("accumulate")


def load(array: Value, position: Indices) -> Value:
    return index(array, *position, axes="i" * len(position))
