"""Lists the pairs that a merge has to compare, which are few among all pairs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations, product
from typing import TypeVar

from s2sgrad.ir.dataflow import closure

T = TypeVar("T")


def connected_pairs(items: Sequence[T], groups: Iterable[Iterable[T]]) -> list[tuple[T, T]]:
    """The pairs of `items` that a chain of `groups` joins, in the order of `combinations`."""
    neighbours, places = defaultdict(list), {each: k for k, each in enumerate(items)}
    for first, *others in groups:
        for each in others:
            neighbours[first].append(each)
            neighbours[each].append(first)
    pairs: list[tuple[int, int]] = []
    seen: set[T] = set()
    for item in (each for each in items if each not in seen):
        seen |= (component := closure([item], neighbours.__getitem__))
        pairs += combinations(sorted(places[each] for each in component if each in places), 2)
    return [(items[j], items[k]) for j, k in sorted(pairs)]


def adjacent_pairs(
    items: Sequence[T], edges: Iterable[tuple[Sequence[T | None], Iterable[Collection[T]]]]
) -> list[tuple[T, T]]:
    """The pairs of `items` whose sources on some edge are the same, or are related there.

    Each edge has a source for each item, and the pairs that are related.
    """
    pairs: set[tuple[int, int]] = set()
    for sources, related in edges:
        places = defaultdict(list)
        for k, source in enumerate(sources):
            places[source].append(k)
        places.pop(None, None)
        for a, *others in [*zip(places), *related]:
            found = product(places[a], places[others[0] if others else a])
            pairs.update((min(pair), max(pair)) for pair in found if pair[0] != pair[1])
    return [(items[j], items[k]) for j, k in sorted(pairs)]
