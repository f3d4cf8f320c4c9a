"""Tracks the side effects of calls to Python, which decide what may be hoisted to the entry."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.python_calls.purity import MUTABLE_CONTAINERS, is_inert
from s2sgrad.frontend.restarts import Site, Strategy
from s2sgrad.ir.builder import Builder, Scope


class Effects:
    """Restarts the translation when a later call shows that an earlier choice was unsafe.

    A call or a read stays at entry only if no call in turn can change its objects. And a value with
    a derivative may not escape through one call if another call could bring it back.
    """

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self._early: list[tuple[Site, list[Any]]] = []
        self._made: set[int] = set()  # The ids of iterators that pure calls made.
        self._touched: set[type] = set()  # In a later call, any two of a class may be one object.
        self._early_packages: list[tuple[Site, set[str]]] = []
        self._configured: set[str] = set()  # The packages whose options are set.
        self._iterators: dict[int, tuple[Any, Scope]] = {}
        self.acts = 0  # How many calls so far may change something.
        self._outputs: set[Site] = set()
        self.has_given_floats = (
            False  # Whether such a call has been given a float that is no handle.
        )
        self.entry_calls: Counter[Site] = Counter()  # How many each site has made.
        # Refusals to raise if a captured value is changed, since Python reads the stale original.
        self.callbacks: list[UnsupportedError] = []
        self.readers: list[UnsupportedError] = []  # The same, for a captured array alone.
        self._loops_with_inputs: set[Scope] = set()
        self.functions: dict[int, Any] = {}  # What each routine of `call_in_place` calls.

    def note_early(self, site: Site, objects: list[Any]) -> None:
        self._early.append((site, objects))
        self._postpone(self._early[-1:])

    def private(self, b: Builder) -> list[Any]:
        """Iterators that were made at entry for this very block, and that nothing has used."""
        return [obj for obj, scope in self._iterators.values() if scope is b.scopes[-1]]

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
            self._strategy.in_turn.require([site])

    def note_options(self, package: str) -> None:
        self._configured.add(package)
        self._strategy.in_turn.require((x for x, used in self._early_packages if package in used))

    def postpones(self, site: Site, objects: list[Any]) -> bool:
        """Whether a call so far may have changed one of `objects`. The site then waits its turn."""
        if not self._may_be_changed(objects):
            return False
        self._strategy.in_turn.require(x for x, _ in self._early if x == site)
        self._strategy.in_turn.setdefault(site, None)
        return True

    def _may_be_changed(self, objects: list[Any]) -> bool:
        def may_change(obj: Any) -> bool:
            is_closed = is_inert(type(obj)) and not isinstance(obj, MUTABLE_CONTAINERS)
            is_shared = not (is_closed or id(obj) in self._made)
            return type(obj) in self._touched or (self.acts > 0 and is_shared)

        return any(map(may_change, objects))

    def _postpone(self, early: list[tuple[Site, list[Any]]]) -> None:
        self._strategy.in_turn.require(x for x, objects in early if self._may_be_changed(objects))

    def note_output(
        self, site: Site, scopes: Sequence[Scope], *, only_handles: bool = False
    ) -> None:
        self._outputs.add(site)
        self.has_given_floats |= not only_handles
        if not self._loops_with_inputs.isdisjoint(scopes):
            self._strategy.sealed.require([site])

    def note_input(self, scopes: Sequence[Scope]) -> None:
        self._loops_with_inputs.update(each for each in scopes if each.repeats)
        self._strategy.sealed.require(self._outputs)
