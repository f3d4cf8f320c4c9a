"""Whether two loop nests can be fused, and where each then lies in the joint box.

Fusion is legal if, of all that the first nest touches, each point of the second touches only what
the same point of the first did.
"""

import enum
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import permutations, takewhile
from typing import NamedTuple

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.dataflow import free_values, viewed
from s2sgrad.ir.nodes import Op, Value
from s2sgrad.ir.regions import carried, counter_of, inputs, repeats
from s2sgrad.lower.device.scheduling.nests import Nest
from s2sgrad.lower.estimates import Estimates
from s2sgrad.lower.loops.dependence import position_of, varying_part
from s2sgrad.primitives.indexing import is_element_access

# A longer kernel would run out of registers.
MOST_OPERATIONS = 2000
# With fewer rows than this, fusing by rows could leave a large array with too few threads.
ENOUGH_ROWS, SMALL_WORK = 256, 2**16
WIDEST_MARGIN = 64


class Reach(enum.Enum):
    """Which nests are fused."""

    SAME_BOX = enum.auto()
    # Also those that are shifted, a little smaller, or an edge of the other. Each gets a guard.
    NEAR_BOXES = enum.auto()
    # Also, in a loop, one that overwrites what the other's neighbours read. It writes to a copy.
    WITH_COPIES = enum.auto()
    # Those that share only their first levels, where one has a loop over each row anyway.
    ROWS = enum.auto()


class Slot(NamedTuple):
    """A joint counter is that of `loop` plus `shift`. With no loop, only `shift` is run."""

    loop: Op | None
    shift: Affine

    def limits(self) -> tuple[Affine, Affine]:
        if self.loop is None:
            return self.shift, self.shift + 1
        start, stop = map(affine, self.loop.operands[:2])
        return start + self.shift, stop + self.shift


@dataclass
class Fusion:
    first: Nest
    second: Nest
    slots: dict[Nest, list[Slot]]
    # Arrays that the first reads at the very elements which the second then overwrites.
    in_place: list[Value]
    # For an access at a fixed position: by axis, the joint level that stands for it, and an offset.
    pinned: dict[Op, dict[int, tuple[int, Affine]]] = field(default_factory=dict)


class _Match(NamedTuple):
    slot: Slot
    axis: int
    offset: Affine


def free_levels(nest: Nest) -> list[Op]:
    return list(takewhile(nest.own.__contains__, nest.levels))


def fusion_of(first: Nest, second: Nest, reach: Reach, estimates: Estimates) -> Fusion | None:
    if (common := _common_accesses(first, second)) is None:
        return None
    deep, other = sorted((first, second), key=lambda each: -len(free_levels(each)))
    levels = free_levels(deep)[: len(free_levels(other)) if reach is Reach.ROWS else None]
    if reach is Reach.ROWS and not (common and _suit_rows(deep, other, estimates)):
        return None

    def matched(accesses: dict[Nest, list[Op]]) -> list[_Match] | None:
        return _matches(levels, free_levels(other), accesses[deep], accesses[other])

    found, in_place = [(each, matched(each)) for each in common.values()], []
    for array, accesses in _overwritten(first, second):
        matches = accesses and matched(accesses)
        if accesses and matches and all(_slots(x) == _slots(matches) for _, x in found):
            found.append((accesses, matches))
            in_place.append(array)
        elif reach is not Reach.WITH_COPIES or not _covers(first, array, estimates):
            return None
    plain = [Slot(each, Affine()) for each in free_levels(other)]
    theirs = _slots(found[0][1]) if found else plain
    if theirs is None or len(theirs) != len(levels) or any(_slots(x) != theirs for _, x in found):
        return None
    slots = {deep: [Slot(each, Affine()) for each in levels], other: theirs}
    fusion = Fusion(first, second, slots, in_place)
    for accesses, matches in found:
        for level, (slot, axis, offset) in enumerate(matches or ()):
            for op in accesses[other] if slot.loop is None else ():
                fusion.pinned.setdefault(op, {})[axis] = level, offset
    writes = (op for op in other.outermost.walk() if op.primitive.writes_in_place)
    # Any other write would seem to be made by every point along the level that it lacks.
    if fusion.pinned and not all(op in fusion.pinned for op in writes):
        return None
    return fusion if _is_worthwhile(fusion, reach, estimates) else None


def _slots(matches: list[_Match] | None) -> list[Slot] | None:
    return None if matches is None else [each.slot for each in matches]


def _accesses(nest: Nest, array: Value) -> list[Op]:
    """The nest's accesses to an array that it carries, or to one that it only reads."""
    if array not in carried(nest.outermost):
        return [op for op in nest.outermost.blocks[0].walk() if array in op.operands]
    chain = nest.dependence.chain(array)
    assert chain is not None
    return chain.steps + chain.reads


def _is_yielded(nest: Nest, array: Value) -> bool:
    return any(array in block.yields for op in nest.outermost.walk() for block in op.blocks)


def _common_accesses(first: Nest, second: Nest) -> dict[Value, dict[Nest, list[Op]]] | None:
    """The accesses to each result of `first` that `second` uses. None if it needs a whole one."""
    taken = dict(zip(inputs(second.outermost), carried(second.outermost), strict=True))
    free, common = free_values(second.outermost), {}
    for parameter, result in zip(carried(first.outermost), first.outermost.results, strict=True):
        if result in second.outermost.operands[:2]:
            return None
        if result in taken or result in free:
            if not result.rank or (result in taken and result in free):
                return None
            if _is_yielded(second, result):
                return None
            theirs = _accesses(second, taken.get(result, result))
            common[result] = {first: _accesses(first, parameter), second: theirs}
    return common


def _overwritten(first: Nest, second: Nest) -> Iterator[tuple[Value, dict[Nest, list[Op]] | None]]:
    """Each array that `first` reads and `second` writes, with the accesses unless one is a view."""
    read = [each for each in free_values(first.outermost) if each.rank]
    for array, parameter in zip(inputs(second.outermost), carried(second.outermost), strict=True):
        if views := [each for each in read if viewed(each) is array]:
            is_plain = views == [array] and not _is_yielded(first, array)
            accesses = {first: _accesses(first, array), second: _accesses(second, parameter)}
            yield array, accesses if is_plain else None


def _matches(
    levels: Sequence[Op], others: Sequence[Op], ours: list[Op], theirs: list[Op]
) -> list[_Match] | None:
    """For each level, an axis that it indexes in `ours`, and what indexes that in `theirs`."""
    if not (ours and theirs and all(map(is_element_access, ours + theirs))):
        return None
    axes = list(enumerate(zip(_forms(ours, levels[0]), _forms(theirs, others[0]), strict=True)))
    loops, matches = {counter_of(each): each for each in others}, []
    for level in levels:
        for axis, (own, their) in axes:
            if own is None or their is None or [x for x, _ in own[0].terms] != [counter_of(level)]:
                continue
            factor, shift = own[0].terms[0][1], their[1] - own[1]
            loop = loops.get(their[0].terms[0][0]) if len(their[0].terms) == 1 else None
            is_alike = loop is not None and their[0].terms[0][1] == factor
            if (is_alike and (factor == 1 or shift == Affine())) or (
                factor == 1 and not their[0].terms
            ):
                matches.append(_Match(Slot(loop, shift), axis, own[1]))
                break
    used = [each.slot.loop for each in matches if each.slot.loop is not None]
    is_whole = len(matches) == len(levels) and len(used) == len(set(used)) == len(others)
    return matches if is_whole else None


def _forms(accesses: list[Op], outermost: Op) -> Iterator[tuple[Affine, Affine] | None]:
    """For each axis where all accesses agree: the part that varies in the nest, and the rest."""
    for positions in zip(*map(position_of, accesses), strict=True):
        form, *others = set(map(affine, positions))
        varying = varying_part(form, outermost)
        yield None if others else (varying, form - varying)


def _has_inner_loops(nest: Nest) -> bool:
    return any(map(repeats, free_levels(nest)[-1].blocks[0].walk()))


def _covers(nest: Nest, array: Value, estimates: Estimates) -> bool:
    """Whether the nest runs again and again, and a copy of the array would not outweigh it."""
    is_nested, points = nest.outermost.blocks[0].depth > 1, estimates.iterations(nest.levels)
    return is_nested and estimates.elements(array.shape) <= 2 * points + 256


def _suit_rows(deep: Nest, other: Nest, estimates: Estimates) -> bool:
    has_rows = estimates.iterations(free_levels(other)) >= ENOUGH_ROWS
    is_small = estimates.iterations(deep.levels) <= SMALL_WORK
    return _has_inner_loops(other) and (has_rows or is_small)


def _is_worthwhile(fusion: Fusion, reach: Reach, estimates: Estimates) -> bool:
    nests = fusion.first, fusion.second
    if sum(1 for nest in nests for _ in nest.outermost.walk()) > MOST_OPERATIONS:
        return False
    boxes = [[slot.limits() for slot in fusion.slots[nest]] for nest in nests]
    if boxes[0] == boxes[1]:
        return True
    if reach in (Reach.SAME_BOX, Reach.ROWS) or any(map(_has_inner_loops, nests)):
        return False
    # A call with much larger sizes is compiled again, so the known sizes can be trusted.
    are_known = all(estimates.number(x) is not None for box in boxes for ends in box for x in ends)
    if not (are_known or _stay_close(fusion)):
        return False
    lengths = [[estimates.count(stop - start) for start, stop in box] for box in boxes]
    spans = [
        max(estimates.count(stop - start) for start, _ in pair for _, stop in pair)
        for pair in zip(*boxes, strict=True)
    ]
    return math.prod(spans) <= 1.25 * max(map(math.prod, lengths)) + 256


def _stay_close(fusion: Fusion) -> bool:
    """Whether the joint box is about as large as both together, whatever the sizes of a call."""
    longer: list[set[int]] = []  # By level, the nests that may be far longer than the other.
    for pair in zip(*fusion.slots.values(), strict=True):
        gaps = (a - b for a, b in zip(pair[0].limits(), pair[1].limits(), strict=True))
        are_near = [not each.terms and abs(each.constant) <= WIDEST_MARGIN for each in gaps]
        if not any(are_near):
            return False
        longer.append({k for k in (0, 1) if pair[k].loop is not None and not all(are_near)})
    return not any(0 in one and 1 in other for one, other in permutations(longer, 2))
