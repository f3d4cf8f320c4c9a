"""Lists the globals and closure variables that a translation reads, with guards on them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from s2sgrad.core.errors import Location
from s2sgrad.core.static import is_same_static
from s2sgrad.ir.nodes import Type
from s2sgrad.library.functions import applied
from s2sgrad.library.random.draws import draw
from s2sgrad.signature.call import GETTER_ERRORS, Call, Getter
from s2sgrad.signature.paths import Exit
from s2sgrad.signature.specs import Spec, spec_of


@dataclass
class Watched:
    """An assignment or a probe that has taps, one for each `Output` in `tree`."""

    name: str
    location: Location
    probe: Any  # The call in the source, for a probe.
    tree: Any = None
    types: list[Type] = field(default_factory=list)


@dataclass
class Captures:
    """A function's inputs besides its arguments, fetched for every call, and its effects."""

    inputs: list[tuple[Getter, Spec]] = field(default_factory=list)  # Passed after the arguments.
    guards: dict[Hashable, tuple[Getter, Any]] = field(default_factory=dict)  # Compiled in.
    routines: list[Callable[..., Any]] = field(default_factory=list)  # See `call_python`.
    # For the routines that are run once and then replayed: their places in the user's code.
    sites: dict[int, Hashable] = field(default_factory=dict)
    learns: bool = False  # Whether it may meet a new form of result or an exit, and so run again.
    exits: list[Exit] = field(default_factory=list)  # By the number in an `OtherPathError`.
    # For each part of a rule that Python runs: gives the outer data that it can read.
    called_back: list[Callable[[], list[Any]]] = field(default_factory=list)
    asks_python: bool = False  # Whether it draws or reads a clock, so that a second run may differ.
    # By an input's key, what is compiled in: the size of an axis, or with None the number itself.
    exact: dict[Hashable, dict[int | None, Any]] = field(default_factory=dict)
    containers: list[Getter] = field(default_factory=list)  # Lists, dicts and instances.
    outer_objects: frozenset[int] = frozenset()  # Their ids, at the time of translation.
    # What is compiled in with no guard, such as `np.exp`. A stored translation checks it once.
    unguarded: dict[Hashable, Getter] = field(default_factory=dict)
    constants: list[Any] = field(default_factory=list)  # Arrays that the translation has made.
    changed_kinds: set[type] = field(default_factory=set)  # Of the containers that it changes.
    leaves_traces: bool = False  # Whether it changes an array or a container from outside.
    has_clean_ups: bool = False  # Whether it has a `finally` or a `with`.
    has_derivatives: bool = False  # Whether the function itself takes any.
    # Whether all that it depends on is told by its inputs and guards, and by the user's code.
    is_portable: bool = True
    hides_nan: bool = False  # Whether a custom rule may, since it is not linear.
    wants_threads: bool = False  # Whether it has a `prange` or a `vmap`.
    depth: int = 0  # Of its deepest nest of loops.
    watched: list[Watched] = field(default_factory=list)  # By the sites of their taps.

    def current(self, call: Call) -> list[Any] | None:
        """Fetches the inputs. Returns None if a guard fails, so that the code does not apply."""
        try:
            for getter, expected in self.guards.values():
                if not is_same_static(getter(call), expected):
                    return None
            return self.checked([getter(call) for getter, _ in self.inputs])
        except GETTER_ERRORS:
            return None

    def checked(self, values: list[Any]) -> list[Any] | None:
        """`values`, if they are of the kinds that the inputs were compiled for."""
        for value, (_, spec) in zip(values, self.inputs, strict=True):
            found = spec_of(value, spec.bounded)
            if found is None or found.key != spec.key:
                return None
        return values


class Draw:
    """A routine that gives random numbers. `prepare` gives a function and its arguments."""

    def __init__(self, prepare: Callable[..., Any]) -> None:
        self.prepare = prepare

    def __call__(self, call: Call, *values: Any) -> Any:
        function, arguments = self.prepare(call, *values)
        return function(*arguments)

    def split(self, call: Call, *values: Any) -> tuple[Any, Callable[[Any], Any]]:
        """Returns the generator, and a function that makes this draw from any generator."""
        function, arguments = self.prepare(call, *values)
        function, arguments, keywords = (
            arguments if function is applied else (function, arguments, {})
        )
        generator = arguments[0] if function is draw else None
        return generator, lambda other: draw(other, *arguments[1:], **keywords)
