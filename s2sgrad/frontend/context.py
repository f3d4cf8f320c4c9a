"""What every part of the frontend shares while one function is being translated."""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import gast
import numpy as np

from s2sgrad.core.errors import Location, UnsupportedError
from s2sgrad.core.records import Complex, Record
from s2sgrad.core.trees import assemble, children
from s2sgrad.frontend import writes
from s2sgrad.frontend.findings import Findings, Loop, Settings, Site, StartOver
from s2sgrad.frontend.frames import Frame
from s2sgrad.frontend.outside.effects import Effects
from s2sgrad.frontend.outside.loans import Loans
from s2sgrad.frontend.outside.needs import Captures, Getter
from s2sgrad.frontend.reading.syntax import Node
from s2sgrad.frontend.things.classify import describe, is_dict, is_list, is_same
from s2sgrad.frontend.things.picks import Pick
from s2sgrad.frontend.things.state import State
from s2sgrad.frontend.things.values import (
    SPOILED,
    UNBOUND,
    Array,
    Cell,
    Conflict,
    Maybe,
    Member,
    Namespace,
    Number,
    Object,
    OneOf,
    Raised,
    number,
)
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FALSE, TRUE, Origin, Value
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.logic import equal

if TYPE_CHECKING:
    from s2sgrad.frontend.control.attempts import Attempt


class Unreachable(Exception):  # noqa: N818 - it is control flow, not an error
    """The path being translated has just been made to raise, so nothing follows on it."""


class Context:
    def __init__(self, findings: Findings, settings: Settings) -> None:
        self.findings, self.settings = findings, settings
        self.b = Builder()
        self.state = State(links={} if findings.needs_links else None)
        self.frames: list[Frame] = []
        self.attempts: list[Attempt] = []  # The open `try` statements.
        self.clean_ups: list[tuple[int, Callable[[], Any]]] = []  # Each with its count of frames.
        self.handling: list[Raised] = []  # What the open handlers have caught.
        self.jitted_depth = 0  # How many of the open calls are to Numba functions.
        self.thread: Any = None  # Inside the launch of a `@cuda.jit` kernel.
        self.on_device: dict[Cell, bool] = {}  # Where plain Python would have made each, if known.
        self.computes_on_device = False  # Whether the code has named anything of CuPy's.
        self.captures = Captures()
        self.captured: dict[Hashable, Any] = {}
        self.inputs: dict[Value, tuple[Hashable, Getter]] = {}  # For each parameter of the IR.
        self.cells: dict[int, Cell] = {}  # For the array parameters, by position.
        self.outside_numbers: list[Number] = []
        # For each identity of a 0-d array: the arrays that hold its element, as they were then.
        self.shared_with: dict[int, dict[Cell, Value]] = {}
        self.tied_views: dict[Cell, Site] = {}  # Where each copy that stands for a view was made.
        self.narrow_arrays: dict[Cell, Value] = {}  # The `TypeCode` of each made of mixed numbers.
        self.row_major: set[Cell] = set()  # Array parameters whose layout the result depends on.
        self.held_constant: dict[Value, UnsupportedError] = {}  # Parameters that Python is given.
        self.writes = 0  # How often the user's code has written to an array or an outer variable.
        # While a generator runs early: when it began, and tests that what it read is unchanged.
        self.observed: tuple[int, list[Callable[[], bool]]] | None = None
        self.has_tables = False  # See `Findings.unrolls_tables`.
        self.statements = 0  # How many of the user's have been translated.
        self.entry_calls: Counter[Site] = Counter()  # How many each site has made.
        self.unfolded_calls = 0  # See `Findings.inlined`.
        # For unknown functions that call the user's code, which has to see all as it is at entry.
        self.callbacks: list[UnsupportedError] = []
        self.loans = Loans()
        self.effects = Effects(findings)
        # For integers from Python's answers: their entries in `Findings.exact`, and examples.
        self.details: dict[Value, tuple[Hashable, int | None, Any]] = {}
        self.options: list[Any] = []  # The position of each is its tag in a `OneOf`.
        self.loops: dict[Value, Loop] = {}  # For each counter, carried value and result.
        self.list_causes: list[Value] = []  # What made lists of arrays or objects vary in length.
        self.outside_objects: dict[int, tuple[Any, Object]] = {}  # By id, which this keeps valid.
        self.moving_integers: dict[Value, Site] = {}  # See `Findings.fixed_integers`.
        self.nested_rules: dict[Hashable, Any] | None = None  # While a rule is being translated.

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

    def run(self, frame: Frame, arguments: dict[str, Any]) -> Any:
        """Translate the body of a function."""
        raise NotImplementedError

    def branch(
        self, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any]
    ) -> Any:
        raise NotImplementedError

    def insist(self, values: Sequence[Value]) -> None:
        """Start over in a way that may make some of `values` constants, if there is one."""
        raise NotImplementedError

    def track_more_closely(self) -> None:
        """Start over with a costlier way to follow shared memory, if one is left."""
        raise NotImplementedError

    def report_progress(self, unless: Value | None) -> None:
        """Hand Python what has been changed so far: if a check fails, or with None in any case."""
        raise NotImplementedError

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def location(self) -> Location | None:
        return self.b.origin.location

    @property
    def is_in_kernel(self) -> bool:
        """Whether this is the user's code, in a `@cuda.jit` kernel."""
        return self.thread is not None and not self.frame.is_library

    @property
    def is_in_loop(self) -> bool:
        return any(each.repeats for each in self.b.scopes)

    def is_argument(self, parameter: Value) -> bool:
        """As opposed to a captured value. An argument's key is its position."""
        key = self.inputs[parameter][0]
        return type(key) is int and key < len(self.settings.call.given)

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

    @contextmanager
    def changing(self, **settings: Any) -> Iterator[None]:
        if self.settings.keeps_order and settings.get("order"):
            # A derivative changes nothing, and has checks that no translation sees.
            self.report_progress(unless=None)
            settings["keeps_order"] = False
        before, self.settings = self.settings, replace(self.settings, **settings)
        try:
            yield
        finally:
            self.settings = before

    def get(self, name: str) -> Any:
        return self.state.variables[self.frame, name]

    def set(self, name: str, thing: Any) -> None:
        self.state.variables[self.frame, name] = thing

    def definite(self, thing: Any, name: str = "this value") -> Any:
        """`thing`, for a use that has to know what it is."""
        if isinstance(thing, Maybe):
            self.require_supported(
                thing.present,
                f"{name} is {describe(thing.otherwise)} here, and something else on other paths",
                "Test it with `is None` first, or give it one type on every path.",
            )
            return self.definite(thing.value, name)
        if isinstance(thing, complex | np.complexfloating):
            return Complex(thing.real, thing.imag)
        if isinstance(thing, Number) and thing.is_array and self._is_stale(thing):
            raise UnsupportedError(
                f"{name} is a 0-d array that shares memory with one that has been written to since",
                "Index it with `[()]` before the write, to get a number.",
            )
        if isinstance(thing, Conflict):
            self._settle(thing.causes)
            raise UnsupportedError(
                f"{name} is {thing.description}",
                thing.remedy
                or "Give it one type and rank on every path, and before the loop that changes it.",
            )
        return thing

    def _is_stale(self, scalar: Number) -> bool:
        shared = [x for each in scalar.identities for x in self.shared_with.get(each, {}).items()]
        return any(
            self.state.is_outdated(cell) or (cell.is_written and self.state.stored(cell) is not old)
            for cell, old in shared
        )

    def _settle(self, causes: Sequence[Value]) -> None:
        """`total = 0`, then `total += row`: only the later passes have types that repeat."""
        for loop in [each for each in self.loops.values() if each.counter in set(causes)][-1:]:
            if loop.site not in self.findings.peeled:
                self.findings.peeled.add(loop.site)
                raise StartOver
        for cause in causes:
            self.insist([cause])

    def tag_of(self, option: Any) -> int:
        if not any(is_same(option, each) for each in self.options):
            self.options.append(option)
        return next(k for k, each in enumerate(self.options) if is_same(option, each))

    def in_each_case(self, action: Callable[..., Any], *things: Any) -> Any:
        """`action(*things)`, on a branch of its own for each option of a `OneOf` among them."""
        for k, thing in enumerate(things):
            if isinstance(thing, OneOf):
                (tag, first), *rest = thing.options.items()
                cases = first, OneOf(thing.tag, dict(rest)) if rest[1:] else rest[0][1]
                arms = (
                    partial(self.in_each_case, action, *things[:k], x, *things[k + 1 :])
                    for x in cases
                )
                return self.branch(equal(thing.tag, tag), *arms)
        return action(*things)

    def observe(self, age: int, current: Callable[[], Any]) -> None:
        if self.observed is not None and age < self.observed[0]:
            first = current()
            self.observed[1].append(lambda: current() is first)

    # Lists, dicts and instances

    def new(self, kind: type, contents: Any, factory: Any = None) -> Object:
        container = Object(kind, factory)
        self.state.objects[container] = contents
        return container

    def contents(self, container: Object) -> Any:
        self.observe(container.age, lambda: self.state.objects.get(container))
        held = self.state.held_by(container)
        if held is SPOILED:
            self.track_objects()
            raise UnsupportedError(
                f"this {container.kind.__name__} may be the same object as one that has changed",
                "Reach the object by one name, or make a copy where the two part ways.",
            )
        if isinstance(held, Namespace):
            return self.contents(held.instance)
        if isinstance(held, Member):
            return {k: self.call(operator.getitem, x, held.place) for k, x in held.pools.items()}
        return self.definite(held, f"this {container.kind.__name__}")

    def track_objects(self) -> None:
        """Start over with a costlier way to tell objects apart, if one is left."""
        if not self.findings.chooses_objects:
            self.findings.chooses_objects = True
            raise StartOver
        for cause in self.list_causes:
            self.insist([cause])

    def change_entry(self, container: Object, key: Any, thing: Any) -> None:
        """Of a dict or an instance. `UNBOUND` deletes it."""
        held = self.state.held_by(container)
        if isinstance(held, Namespace):
            self.change_entry(held.instance, key, thing)
        elif isinstance(held, Member) and key in held.pools and thing is not UNBOUND:
            self.call(operator.setitem, held.pools[key], held.place, thing)
        elif isinstance(held, Member):
            self.track_objects()
            raise UnsupportedError(
                f"adding or deleting {key!r} in an item of a long list is not supported",
                "Give every item all its attributes when it is made.",
            )
        elif self.contents(container).get(key, UNBOUND) is not thing:
            entries = self.contents(container) | {key: thing}
            self.change(container, {k: each for k, each in entries.items() if each is not UNBOUND})

    def change(self, container: Object, contents: Any) -> None:
        self.loans.check_change([container])
        self.captures.leaves_traces |= container.fetch is not None
        self.state.objects[container] = contents
        self.state.objects |= dict.fromkeys(self.state.twins_of(container), SPOILED)

    def opened(self, thing: Any) -> Any:
        """A dict, or a list of known length, as Python's own. Anything else as it is."""
        thing = self.definite(thing)
        contents = self.contents(thing) if is_list(thing) or is_dict(thing) else None
        return contents if isinstance(contents, list | dict) else thing

    def thawed(self, tree: Any) -> Any:
        """The inverse, at every depth and for instances too."""
        items = children(tree)
        if items is None:
            return self.definite(tree) if isinstance(tree, complex | np.complexfloating) else tree
        parts = [self.thawed(each) for each in items.values()]
        if isinstance(tree, tuple | Record):
            return assemble(tree, items, parts)
        contents = parts if isinstance(tree, list) else dict(zip(items, parts, strict=True))
        return self.new(type(tree), contents, factory_of(tree))

    # Arrays

    def array_getters(self) -> dict[Cell, Getter]:
        """How a call finds each array from outside."""
        parameters = self.b.scopes[0].block.parameters
        return {cell: self.inputs[parameters[k]][1] for k, cell in self.cells.items()}

    def read(self, array: Array, pick: Pick | None = None) -> Value:
        self.observe(array.cell.owner.age, lambda: self.state.stored(array.cell.owner))
        return self.state.read(self.b, array, pick)

    def write(self, array: Array, value: Value, pick: Pick | None = None) -> None:
        if array.cell.is_read_only:
            self.fail(ValueError, "assignment destination is read-only")
        if self.loans.forbidden:
            self.loans.check_change(self.state.overlapping(array.cell))
        if self.narrow_arrays:
            writes.refuse_truncation(self, array, value)
        self.writes += bool(self.frames) and not self.frame.is_library
        self.state.write(self.b, array, value, pick)
        if any(cell.is_written for cell in self.cells.values()):
            writes.note_extent(self, array, value, pick)
        if self.shared_with and any(map(self._is_stale, self.outside_numbers)):
            raise UnsupportedError(
                "writing through a view of a 0-d argument is not supported", "Copy it first."
            )

    def wrap(self, value: Value, weak: bool = False) -> Any:
        """A computed value, as a number or as a new array."""
        return self.state.allocate(value) if value.rank else number(value, weak)

    # Errors that the user's program raises when it runs

    def require(
        self, condition: Value, kind: type[BaseException], message: str, *details: Value
    ) -> None:
        self.check(condition, Failure(kind, message, self.location), details)

    def check(
        self,
        condition: Value,
        failure: Failure,
        details: Sequence[Value] = (),
        raised: Raised | None = None,
    ) -> None:
        attempts = [each for each in self.attempts if each.catches(failure.kind)]
        if attempts and self.b.facts.truth(condition) is not True:
            error = raised or Raised(
                failure.kind, [failure.message.format(*["..."] * len(details))]
            )
            self.branch(condition, lambda: None, lambda: attempts[-1].escape(self, error))
            return
        if self.settings.keeps_order and self.b.facts.truth(condition) is not True:
            self.report_progress(unless=condition)
        is_hopeless = self.b.facts.truth(condition) is False
        self.b.effect(require, FALSE if is_hopeless else condition, TRUE, *details, failure=failure)
        if is_hopeless:
            raise Unreachable

    def is_caught(self, kind: type[BaseException]) -> bool:
        return any(each.catches(kind) for each in self.attempts)

    def fail(self, kind: type[BaseException], message: str) -> NoReturn:
        self.require(FALSE, kind, escaped(message))
        raise Unreachable

    def never_reached(self) -> NoReturn:
        self.b.effect(require, FALSE, TRUE, failure=Failure(AssertionError, "unreachable"))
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

        if self.settings.may_call_back and condition is FALSE:
            raise refusal()
        self.check(condition, Failure(UnsupportedError, escaped(problem), location, refusal))


def escaped(text: str) -> str:
    """`text` as a format string with no fields."""
    return text.replace("{", "{{").replace("}", "}}")


def shape_template(rank: int) -> str:
    return "({},)" if rank == 1 else f"({', '.join(['{}'] * rank)})"


def factory_of(container: Any) -> Any:
    return container.default_factory if isinstance(container, defaultdict) else None
