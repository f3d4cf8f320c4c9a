"""What the calls that Python makes in their turn mean for the other calls to it."""

from collections.abc import Iterable, Sequence
from typing import Any

from s2sgrad.frontend.calling.purity import MUTABLE_CONTAINERS, is_inert
from s2sgrad.frontend.findings import Findings, Site, StartOver
from s2sgrad.ir.builder import Builder, Scope


class Effects:
    """A call or a read is made at entry only if nothing in turn can change the objects in it.

    And no value with a derivative may leave by one call, if another could bring it back.
    """

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._early: list[tuple[Site, list[Any]]] = []
        self._made: set[int] = set()  # The ids of iterators that pure calls made.
        self._touched: set[type] = set()  # In a later call, any two of a class may be one object.
        self._early_packages: list[tuple[Site, set[str]]] = []
        self._configured: set[str] = set()  # The packages whose options are set.
        self._iterators: dict[int, tuple[Any, Scope]] = {}
        self.acts = 0  # How many calls so far may change something.
        self._outputs: set[Site] = set()
        self.has_given_floats = False  # To such a call, besides the handles of objects.
        self._loops_with_inputs: set[Scope] = set()

    def note_early(self, site: Site, objects: list[Any]) -> None:
        self._early.append((site, objects))
        self._postpone(self._early[-1:])

    def private(self, b: Builder) -> list[Any]:
        """Iterators that were made at entry for this very block, and that nothing has used."""
        return [thing for thing, scope in self._iterators.values() if scope is b.scopes[-1]]

    def note_iterators(self, b: Builder, used: list[Any], made: list[Any]) -> None:
        for each in used:
            self._iterators.pop(id(each), None)
        self._iterators |= {id(x): (x, b.scopes[-1]) for x in made if hasattr(x, "__next__")}
        self._made |= self._iterators.keys()

    def note_act(self, objects: list[Any]) -> None:
        self.acts += 1
        self._touched.update(map(type, objects))
        self._postpone(self._early)

    def note_packages(self, site: Site, used: set[str]) -> None:
        self._early_packages.append((site, used))
        if used & self._configured:
            _add(self._findings.in_turn, [site])

    def note_options(self, package: str) -> None:
        self._configured.add(package)
        _add(self._findings.in_turn, (x for x, used in self._early_packages if package in used))

    def _postpone(self, early: list[tuple[Site, list[Any]]]) -> None:
        def may_change(thing: Any) -> bool:
            is_closed = is_inert(type(thing)) and not isinstance(thing, MUTABLE_CONTAINERS)
            is_shared = not (is_closed or id(thing) in self._made)
            return type(thing) in self._touched or (self.acts > 0 and is_shared)

        _add(self._findings.in_turn, (x for x, objects in early if any(map(may_change, objects))))

    def note_output(
        self, site: Site, scopes: Sequence[Scope], *, only_handles: bool = False
    ) -> None:
        self._outputs.add(site)
        self.has_given_floats |= not only_handles
        if not self._loops_with_inputs.isdisjoint(scopes):
            _add(self._findings.sealed, [site])

    def note_input(self, scopes: Sequence[Scope]) -> None:
        self._loops_with_inputs.update(each for each in scopes if each.repeats)
        _add(self._findings.sealed, self._outputs)


def _add(known: set[Site], sites: Iterable[Site]) -> None:
    if new := set(sites) - known:
        known |= new
        raise StartOver
