"""What every part of the frontend shares while one function is being translated."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FunctionType
from typing import TYPE_CHECKING, Any, NoReturn

import gast

from s2sgrad.core.errors import Location, UnsupportedError
from s2sgrad.frontend.arguments import Captures
from s2sgrad.frontend.picks import Pick
from s2sgrad.frontend.state import State
from s2sgrad.frontend.syntax import Definition, Node
from s2sgrad.frontend.values import Array, Cell, Conflict, Maybe, Number, number
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FALSE, TRUE, Origin, Value
from s2sgrad.primitives.checks import Failure, require

if TYPE_CHECKING:
    from s2sgrad.frontend.recursion import Recursion


class Unreachable(Exception):  # noqa: N818 - it is control flow, not an error
    """The path being translated has just been made to raise, so nothing follows on it."""


class StartOver(Exception):  # noqa: N818
    """Something was added to `Findings` that changes code already translated."""


# A place in the inlined program. It is the same in each attempt at translation.
Site = tuple[Hashable, ...]


@dataclass
class Findings:
    recursive: set[Definition] = field(default_factory=set)
    unrolled: set[Node] = field(default_factory=set)  # Loops whose counter has to be a constant.
    peeled: set[Node] = field(
        default_factory=set
    )  # Loops whose first pass makes a number an array.
    exact_views: set[Site] = field(default_factory=set)  # See `windows`.
    needs_links: bool = False  # See `State.links`, which cost too much to keep unasked.


@dataclass(eq=False)
class Frame:
    definition: Definition
    function: FunctionType  # Whose globals and closure it sees.
    enclosing: Frame | None = None  # For an inner function: where it was defined.
    is_library: bool = False
    signature: Hashable = None
    recursion: Recursion | None = None
    loops: list[Node] = field(default_factory=list)
    has_closures: bool = False
    site: Site = ()  # Of the call.


class Context:
    def __init__(self, findings: Findings, *, boundscheck: bool, specialized: bool) -> None:
        self.findings, self.boundscheck, self.specialized = findings, boundscheck, specialized
        self.b = Builder()
        self.state = State(links={} if findings.needs_links else None)
        self.frames: list[Frame] = []
        self.jitted_depth = 0  # How many of the open calls are to Numba functions.
        self.captures = Captures()
        self.captured: dict[Hashable, Any] = {}
        self.cells: dict[int, Cell] = {}  # For the array parameters, by position.
        self.tied_views: dict[Cell, Site] = {}  # Where each copy that stands for a view was made.
        self.row_major: set[Cell] = set()  # Array parameters whose layout the result depends on.
        self.outside_numbers: list[Number] = []
        self.countable_loops: list[tuple[Node, Value, int]] = []  # With counters and counts.

    # The translator supplies these, which lets its parts call one another.

    def evaluate(self, node: Node) -> Any:
        """The value of an expression, which may be a `Maybe` or a `Conflict`."""
        raise NotImplementedError

    def condition(self, node: Node) -> Value:
        raise NotImplementedError

    def execute(self, statements: list[Node]) -> None:
        raise NotImplementedError

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def location(self) -> Location | None:
        return self.b.origin.location

    def site(self, detail: Hashable = None) -> Site:
        return (*(self.frame.site if self.frames else ()), self.location, detail)

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """Charge refusals to `node`, and operations to its statement. Skip the library's lines."""
        if self.frame.is_library:
            yield
            return
        location = self.frame.definition.location(node)
        with self.b.at(Origin(location) if isinstance(node, gast.stmt) else self.b.origin):
            try:
                yield
            except UnsupportedError as refusal:
                refusal.location = refusal.location or location
                raise

    def get(self, name: str) -> Any:
        return self.state.variables[self.frame, name]

    def set(self, name: str, thing: Any) -> None:
        self.state.variables[self.frame, name] = thing

    def definite(self, thing: Any, name: str = "this value") -> Any:
        """`thing`, for a use that has to know what it is."""
        if isinstance(thing, Maybe):
            self.require_supported(
                thing.present,
                f"{name} is None here, and something else on other paths",
                "Test it with `is None` first, or give it one type on every path.",
            )
            return self.definite(thing.value, name)
        viewed = thing.viewed if isinstance(thing, Number) else None
        if viewed is not None and self.state.stored(viewed[0]) is not viewed[1]:
            raise UnsupportedError(
                f"{name} is a 0-d view of an array that has been written to since",
                "Leave `...` out of the index that made it, to get a number.",
            )
        if isinstance(thing, Conflict):
            raise UnsupportedError(
                f"{name} is {thing.description}",
                "Give it one type and rank on every path, and before the loop that changes it.",
            )
        return thing

    def read(self, array: Array, pick: Pick | None = None) -> Value:
        return self.state.read(self.b, array, pick)

    def write(self, array: Array, value: Value, pick: Pick | None = None) -> None:
        if array.cell.is_read_only:
            self.fail(ValueError, "assignment destination is read-only")
        self.state.write(self.b, array, value, pick)

    def wrap(self, value: Value, weak: bool = False) -> Any:
        """A computed value, as a number or as a new array."""
        return self.state.allocate(value) if value.rank else number(value, weak)

    # Errors that the user's program raises when it runs

    def require(
        self, condition: Value, kind: type[BaseException], message: str, *details: Value
    ) -> None:
        self.check(condition, Failure(kind, message, self.location), details)

    def check(self, condition: Value, failure: Failure, details: Sequence[Value] = ()) -> None:
        is_hopeless = self.b.facts.truth(condition) is False
        self.b.effect(require, FALSE if is_hopeless else condition, TRUE, *details, failure=failure)
        if is_hopeless:
            raise Unreachable

    def fail(self, kind: type[BaseException], message: str) -> NoReturn:
        self.require(FALSE, kind, escaped(message))
        raise Unreachable

    def on_constants(
        self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any
    ) -> Any:
        """Call it now. What it raises, the program raises if it gets here."""
        try:
            return function(*arguments, **keywords)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            self.fail(type(error), str(error.args[0]) if error.args else "")

    def require_supported(self, condition: Value, problem: str, remedy: str) -> None:
        location = self.location

        def refusal() -> UnsupportedError:
            return UnsupportedError(problem, remedy, location)

        self.check(condition, Failure(UnsupportedError, problem, location, refusal))


def escaped(text: str) -> str:
    """`text` as a format string with no fields."""
    return text.replace("{", "{{").replace("}", "}}")


def shape_template(rank: int) -> str:
    return "({},)" if rank == 1 else f"({', '.join(['{}'] * rank)})"
