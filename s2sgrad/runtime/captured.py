"""Writes the guards on a function's globals as source, in which no step is taken twice."""

from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

from s2sgrad.core.trees import MAPPINGS, is_plain_class, layout, slots_of
from s2sgrad.signature.call import GETTER_ERRORS, Call, Getter
from s2sgrad.signature.captures import Captures
from s2sgrad.signature.getters import Applied, Fixed, Spelled
from s2sgrad.signature.guards import GuardPrinter

_TEMPLATE = """
def current(call):
    try:
        {guards}
        return checked([{inputs}])
    except GETTER_ERRORS:
        return None
"""


def compiled_guards(captures: Captures, call: Call) -> Callable[[Call], list[Any] | None]:
    """A quicker `captures.current`. Its guards have to hold for `call`."""
    printer = CapturePrinter(call)
    for fetch, expected in captures.guards.values():
        printer.guard(fetch, expected)
    inputs = ", ".join([printer.value_of(fetch) for fetch, _ in captures.inputs])
    namespace = printer.namespace
    namespace |= {"GETTER_ERRORS": GETTER_ERRORS, "checked": captures.checked}
    exec(_TEMPLATE.format(guards="\n        ".join(printer.lines), inputs=inputs), namespace)
    current: Callable[[Call], list[Any] | None] = namespace["current"]
    return current


class CapturePrinter(GuardPrinter):
    """The code that it writes has a variable `call`, of which `call` is an example."""

    on_failure = "return None"

    def __init__(self, call: Call) -> None:
        super().__init__()
        self.call = call
        self.fetched: dict[Getter, str] = {}

    def guard(self, fetch: Getter, expected: Any) -> None:
        owner = fetch.owner if isinstance(fetch, Applied) and fetch.function is layout else None
        if owner is not None and (test := self.has_layout(owner, expected)) is not None:
            return self.require(test)
        now = self.value_of(fetch)
        return self.require(f"{now} is {self.name_for(expected)} or {self.is_same(now, expected)}")

    def has_layout(self, fetch: Getter, expected: tuple[Any, ...]) -> str | None:
        """A quick test for a plain container with such keys. Its class has another guard."""
        (kind, factory, *keys), name = expected, self.value_of(fetch)
        if kind in (list, tuple):
            return f"len({name}) == {len(keys)}"
        if factory is not None or not all(type(each) is str for each in keys):
            return None
        if kind in MAPPINGS:
            return f"list({name}) == {self.name_for(keys)}"
        if not is_plain_class(kind):
            return None
        slots, obj = slots_of(kind), fetch(self.call)
        # Reading an empty slot fails the guard.
        tests = [f"{self.name_for(attrgetter(*slots))}({name}) is not ..."] if slots else []
        if hasattr(obj, "__dict__"):
            tests.append(f"list({name}.__dict__) == {self.name_for(keys[len(slots) :])}")
        is_full = keys == [*slots, *getattr(obj, "__dict__", ())]
        return " and ".join(tests) if is_full and tests else None

    def value_of(self, fetch: Getter) -> str:
        """The variable that holds what `fetch` gives."""
        if isinstance(fetch, Fixed):
            return self.name_for(fetch.obj)
        if fetch not in self.fetched:
            source = f"{self.name_for(fetch)}(call)"
            # A spelling may need to look at what it starts from.
            with suppress(*GETTER_ERRORS):
                if isinstance(fetch, Spelled):
                    source = fetch.spelling(self.name_for, self.value_of)
            self.fetched[fetch] = f"g{len(self.fetched)}"
            self.lines.append(f"{self.fetched[fetch]} = {source}")
        return self.fetched[fetch]
