"""Merges lists, dicts and instances, and works out which of them may alias."""

from typing import Any

from s2sgrad.frontend.aliasing.state import State
from s2sgrad.frontend.merging.memory import MemoryMerge
from s2sgrad.frontend.merging.pairs import adjacent_pairs
from s2sgrad.frontend.merging.phis import Edge, Key
from s2sgrad.frontend.objects.dynamic_lists import Rows, Stretch
from s2sgrad.frontend.values.classify import describe, is_dict
from s2sgrad.frontend.values.symbolic import INVALIDATED, UNBOUND, UNUSED, Conflict, Member, Object
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Value

Sources = tuple[Object | None, ...]  # What an object of the merged state is on each edge.

_UNEVEN = "of unknown length, and holds functions or items that differ in type or rank"


class ObjectMerge(MemoryMerge):
    cause: Value  # The condition of the branch, or the counter of the loop.

    def __init__(self, b: Builder, base: State, edges: list[Edge], joins: dict[Key, Any]) -> None:
        super().__init__(b, base, edges, joins)
        self.joined: dict[Sources, Object] = {}
        self.merged: list[Object] = []  # Those whose contents differ between the edges.
        self.uneven: list[Sources] = []  # Lists whose length or storage differs between the edges.

    def merge_values(self, key: Key, name: str, objs: list[Any]) -> Any:
        raise NotImplementedError

    def conflict(self, key: Key, objs: list[Any]) -> Any:
        kinds = list(dict.fromkeys(map(describe, objs)))
        text = f"{kinds[0]} on one path and {kinds[1] if kinds[1:] else 'another'} on another"
        are_dicts = all(isinstance(each, dict) for each in objs)
        return self.undecided(key, "one whose keys depend on the path" if are_dicts else text)

    def undecided(self, key: Key, description: str) -> Conflict:
        self.decisions[key] = Conflict
        return Conflict(description, (self.cause,))

    def outlives(self, container: Object) -> bool:
        return container in self.base.objects or container.fetch is not None

    def object(self, key: Key, name: str, sources: Sources) -> Any:
        """A name for different objects gets a new object, which may alias each of them."""
        present = [each for each in sources if each is not None]
        first = present[0]
        if self.outlives(first) and all(each is first for each in present):
            return self.decide(key, first, first)
        if any(each.kind is not first.kind for each in present):
            return self.conflict(key, present)
        if sources not in self.joined:
            joined = self.joins.setdefault((*key, first.kind), Object(first.kind, first.factory))
            self.joined[sources] = joined
            self.fill(joined, name, sources)
        return self.decide(key, self.joined[sources], self.joined[sources])

    def merge_objects(self) -> None:
        for container in dict.fromkeys(each for state in self.states for each in state.objects):
            if self.outlives(container):
                first, *others = (state.held_by(container) for state in self.states)
                self.template.objects[container] = first
                if any(each is not first for each in others):
                    self.fill(container, container.name, (container,) * len(self.states))
        self.relate_objects()

    def fill(self, container: Object, name: str, sources: Sources) -> None:
        pairs = zip(sources, self.states, strict=True)
        held: list[Any] = [UNUSED if each is None else state.held_by(each) for each, state in pairs]
        present = [each for each in held if each is not UNUSED]
        self.merged.append(container)
        if any(each is INVALIDATED for each in present):
            self.template.objects[container] = self.decide((container,), INVALIDATED, INVALIDATED)
            return
        if any(isinstance(each, Conflict | Member) for each in present):
            pass
        elif container.kind is list and len(set(map(_form, present))) > 1:
            self.uneven.append(sources)
            self.template.objects[container] = self.undecided((container,), _UNEVEN)
            return
        elif container.kind is not list and not is_dict(container):
            names = list(dict.fromkeys(attribute for each in present for attribute in each))
            held = [x if x is UNUSED else {k: x.get(k, UNBOUND) for k in names} for x in held]
        self.template.objects[container] = self.merge_values((container,), name, held)

    def relate_objects(self) -> None:
        related = {joined: sources for sources, joined in self.joined.items()}
        older = [each for sources in self.joined for each in sources if each is not None]
        older += [each for state in self.states for pair in state.may_alias for each in pair]
        related |= {each: (each,) * len(self.states) for each in older if self.outlives(each)}
        edges = (
            ([sources[k] for sources in related.values()], state.may_alias)
            for k, state in enumerate(self.states)
        )
        pairs = adjacent_pairs(list(related), edges)
        # An object that is pooled twice may alias itself.
        pairs += [
            (each, each)
            for each, sources in related.items()
            if any(frozenset([x]) in s.may_alias for x, s in zip(sources, self.states, strict=True))
        ]
        self.template.may_alias |= set(map(frozenset, pairs))
        self.decisions["may_alias",] = self.template.may_alias


def _form(contents: list[Any] | Rows | Stretch) -> Any:
    if isinstance(contents, Rows):
        return contents.kind
    return len(contents) if isinstance(contents, list) else Stretch
