"""`itertools` and the builtins that give iterators, as generators."""

import itertools
import operator
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

import numpy as np

from s2sgrad.core.records import boxed_next
from s2sgrad.library.intrinsics import constant, endless, listed_items, refuse
from s2sgrad.library.registry import implements


def numbered(items: Any, number: int) -> Iterator[Any]:
    for item in items:
        yield number, item
        number += 1


def zipped(before: Any, items: Any, after: Any, strict: bool) -> Iterator[Any]:
    """`zip` of one generator with the rows `before` and `after` it. Either side may be None."""
    count, left = 0, ()
    if before is not None:
        if len(before) == 0 and not strict:
            return
        left = before[0] if len(before) else None  # type: ignore[assignment]
    sides = tuple(each for each in (before, after) if each is not None)
    for item in items:
        if any(count == len(each) for each in sides):
            count += 1
            break
        yield (*left, item, *(() if after is None else after[count]))
        count += 1
        if before is not None:
            if count < len(before):
                left = before[count]
            elif not strict:
                return
    if strict and any(count != len(each) for each in sides):
        raise ValueError("zip() arguments have different lengths")


def check_end(sequence: Any) -> None:
    """Without `__iter__`, Python goes on until an index is out of range, whatever the length."""
    try:
        sequence[len(sequence)]
    except IndexError:
        return
    refuse("a loop over an object with items past its length is not supported", "Add `__iter__`.")


class Cursor:
    """What `iter` gives for a sequence."""

    def __init__(self, items: Any) -> None:
        self.items, self.position = items, 0

    def __iter__(self) -> Iterator[Any]:
        for k in range(self.position, len(self.items)):
            if self.position != k:
                refuse(
                    "`next` inside a loop over the same iterator is not supported", "Use indices."
                )
            self.position = k + 1
            yield self.items[k]

    def __next__(self) -> Any:
        if self.position == len(self.items):
            raise StopIteration
        self.position += 1
        return self.items[self.position - 1]


def stepped(iterator: Any) -> Iterator[Any]:
    while True:
        try:
            item = iterator.__next__()
        except StopIteration:
            return
        yield item


def pulled(iterator: Any) -> Iterator[Any]:
    """The items of an iterator that only Python can advance."""
    if (items := listed_items(iterator)) is not None:
        yield from items
        return
    while (box := boxed_next(iterator)) is not None:
        yield box[0]


@implements(next)
def next_item(iterator: Any, /, *default: Any) -> Any:
    if not isinstance(iterator, GeneratorType) and not default:
        return iterator.__next__()
    for item in iterator if isinstance(iterator, GeneratorType) else stepped(iterator):
        return item
    if not default:
        raise StopIteration
    return default[0]


@implements(map)
def mapped(function: Any, /, *iterables: Any) -> Iterator[Any]:
    return star_mapped(function, zip(*iterables, strict=False))


@implements(itertools.starmap)
def star_mapped(function: Any, rows: Any, /) -> Iterator[Any]:
    for row in rows:
        yield function(*row)


@implements(filter)
def filtered(holds: Any, iterable: Any, /) -> Iterator[Any]:
    return (item for item in iterable if (item if holds is None else holds(item)))


@implements(itertools.takewhile)
def taken_while(holds: Any, iterable: Any, /) -> Iterator[Any]:
    for item in iterable:
        if not holds(item):
            return
        yield item


@implements(itertools.count)
def count(start: Any = 0, step: Any = 1) -> Any:
    return (
        endless(lambda k: start + k * step)
        if isinstance(start + step, int)
        else _added_up(start, step)
    )


def _added_up(total: Any, step: Any) -> Iterator[Any]:
    while True:
        yield total
        total = total + step


@implements(itertools.repeat)
def repeat(object: Any, times: Any = None) -> Any:
    return endless(lambda _: object) if times is None else (object for _ in range(times))


@implements(itertools.cycle)
def cycle(iterable: Any, /) -> Any:
    items = list(iterable)
    return endless(lambda k: items[k % len(items)], bool(items))


@implements(itertools.chain)
def chain(*iterables: Any) -> Iterator[Any]:
    return flattened(iterables)


@implements(itertools.chain.from_iterable)
def flattened(iterables: Any, /) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


@implements(itertools.islice)
def sliced(iterable: Any, /, *bounds: Any) -> Iterator[Any]:
    part = slice(*bounds)
    start, step = part.start or 0, 1 if part.step is None else part.step
    if start < 0 or step < 1 or (part.stop is not None and part.stop < 0):
        raise ValueError("islice takes bounds that are not negative, and a positive step")
    # The items before `start` are used up, even if none is given.
    stop = None if part.stop is None else max(start, part.stop)
    if stop is not None and stop == 0:
        return
    for k, item in enumerate(iterable):
        if k >= start and (k - start) % step == 0:
            yield item
        if stop is not None and k + 1 >= stop:
            return


@implements(itertools.accumulate)
def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    # In a tuple, since a total may itself be None.
    total = None if initial is None else (initial,)
    if total is not None:
        yield initial
    for item in iterable:
        total = (item if total is None else (func or operator.add)(total[0], item),)
        yield total[0]


@implements(itertools.pairwise)
def pairwise(iterable: Any, /) -> Iterator[Any]:
    last = None
    for item in iterable:
        if last is not None:
            yield last[0], item
        last = (item,)


def _pool(iterable: Any) -> Any:
    """A snapshot of the items, which can be looped over many times."""
    if isinstance(iterable, np.ndarray):
        return iterable.copy() if iterable.ndim == 1 else iterable
    return iterable if isinstance(iterable, (range, tuple)) else list(iterable)


def unzipped(rows: Any) -> Any:
    """`zip(*rows)`, for a list of unknown length. Each column is a list."""
    if not rows:
        refuse("`zip(*rows)` of an empty list is not supported", "Test whether it is empty first.")
    return tuple([row[k] for row in rows] for k in range(constant(len(rows[0]))))


def _count(r: int) -> Any:
    if constant(r) < 0:
        raise ValueError("the number of items must not be negative")
    return constant(r)


@implements(itertools.product)
def product(*iterables: Any, repeat: int = 1) -> Iterator[Any]:
    return _product(tuple(_pool(each) for each in iterables) * _count(repeat))


def _product(pools: Any) -> Iterator[Any]:
    if not pools:
        yield ()
        return
    for first in pools[0]:
        for rest in _product(pools[1:]):
            yield (first, *rest)


def _ascending(pool: Any, start: int, size: int, gap: int) -> Iterator[Any]:
    if not size:
        yield ()
        return
    for k in range(start, len(pool)):
        for rest in _ascending(pool, k + gap, size - 1, gap):
            yield (pool[k], *rest)


@implements(itertools.combinations)
def combinations(iterable: Any, r: int) -> Iterator[Any]:
    return _ascending(_pool(iterable), 0, _count(r), 1)


@implements(itertools.combinations_with_replacement)
def combinations_with_replacement(iterable: Any, r: int) -> Iterator[Any]:
    return _ascending(_pool(iterable), 0, _count(r), 0)


@implements(itertools.permutations)
def permutations(iterable: Any, r: Any = None) -> Iterator[Any]:
    pool = _pool(iterable)
    for places in product(range(len(pool)), repeat=len(pool) if r is None else r):
        if all(a not in places[:k] for k, a in enumerate(places)):
            yield tuple(pool[k] for k in places)


@implements(np.ndindex)
def ndindex(*shape: Any) -> Iterator[Any]:
    sizes = shape[0] if len(shape) == 1 and not np.isscalar(shape[0]) else shape
    return _product(tuple(range(size) for size in sizes))


@implements(np.ndenumerate)
def ndenumerate(arr: Any) -> Iterator[Any]:
    array = np.asarray(arr)
    return ((position, array[position]) for position in ndindex(array.shape))
