"""The state that every part of the frontend shares during one translation."""

import copy
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, NoReturn

import gast
import numpy as np

from s2sgrad.core.errors import Location, UnsupportedError
from s2sgrad.core.packages import is_installed, is_users
from s2sgrad.core.records import Complex, Record
from s2sgrad.core.trees import assemble, children
from s2sgrad.frontend.aliasing import writes
from s2sgrad.frontend.aliasing.copies import Copies
from s2sgrad.frontend.aliasing.escapes import Escapes
from s2sgrad.frontend.aliasing.state import State
from s2sgrad.frontend.boundary.parameters import Inputs
from s2sgrad.frontend.control.handlers import Handlers
from s2sgrad.frontend.frames import Frame
from s2sgrad.frontend.outlines import Outlines
from s2sgrad.frontend.paths.examples import Examples
from s2sgrad.frontend.paths.places import Paths, Places, in_any_pass
from s2sgrad.frontend.portability import is_portable
from s2sgrad.frontend.python_calls.effects import Effects
from s2sgrad.frontend.reading.syntax import Node
from s2sgrad.frontend.restarts import Site, Strategy
from s2sgrad.frontend.settings import Settings
from s2sgrad.frontend.specializer import Specializer
from s2sgrad.frontend.values.classify import describe, is_dict, is_list, is_same
from s2sgrad.frontend.values.picks import Pick
from s2sgrad.frontend.values.symbolic import (
    INVALIDATED,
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
from s2sgrad.signature.captures import Captures
from s2sgrad.signature.getters import Applied, Fixed


class Unreachable(Exception):  # noqa: N818 - it is control flow, not an error
    """The path being translated has just been made to raise, so nothing follows on it."""


class Recursive(NamedTuple):
    """The entry points through which the translation calls itself. Each takes the context first.

    Their modules import this one, so `translate` passes them in.
    """

    execute: Callable[["Context", list[Node]], None]
    call: Callable[["Context", Any, list[Any], dict[str, Any]], Any]
    branch: Callable[["Context", Value, Callable[[], Any], Callable[[], Any]], Any]
    check: Callable[["Context", Value, Failure, Sequence[Value], Raised | None], None]
    report_progress: Callable[["Context", Value | None], None]


@dataclass
class Gpu:
    """What the translation has seen of the code's use of CuPy and of Numba's CUDA API."""

    thread: Any = None  # The current thread, inside the launch of a `@cuda.jit` kernel.
    on_device: dict[Cell, bool] = field(default_factory=dict)  # Whether Python has it on a GPU.
    uses_cupy: bool = False


@dataclass
class Counts:
    statements: int = 0  # How many of the user's statements have been translated.
    calls: int = 0  # Of the user's helpers that could be outlined.
    unfolded_calls: int = 0  # See `Strategy.inlined`.
    jitted_depth: int = 0  # How many of the open calls are to Numba functions.
    writes: int = 0  # How often the user's code has written to an array or an outer variable.


class Context:
    """`state` belongs to the path being translated. All the other parts span the whole function."""

    def __init__(self, strategy: Strategy, settings: Settings, steps: Recursive) -> None:
        self.strategy, self.settings, self._steps = strategy, settings, steps
        self.b = Builder()
        self.state = State(links={} if strategy.needs_links else None)
        self.frames: list[Frame] = []
        self.handlers = Handlers()
        self.inputs, self.captures = Inputs(settings.call), Captures()
        self.places, self.paths, self.examples = Places(), Paths(), Examples(settings, self.inputs)
        self.specializer = Specializer(strategy, self.inputs, self.paths)
        self.copies, self.escaped, self.effects = Copies(), Escapes(), Effects(strategy)
        self.gpu, self.counts, self.outlines = Gpu(), Counts(), Outlines()
        # For each loop so far: the names that it rebinds, those that it writes to, and the cells.
        self.changed_in_loops: dict[Site, tuple[set[Any], ...]] = {}
        self.substituted: list[Any] = []  # The replacements whose calls are open.
        self.begun_loops: list[Site] = []
        self.first_settings = settings  # Rules and inner derivatives have others.
        self._options: list[Any] = []  # The position of each is its tag in a `OneOf`.
        # Set by `ahead_of_time`: the age at its start, and tests that its reads are still current.
        self.observed: tuple[int, list[Callable[[], bool]]] | None = None

    def execute(self, statements: list[Node]) -> None:
        self._steps.execute(self, statements)

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return self._steps.call(self, function, list(arguments), keywords)

    def branch(
        self, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any]
    ) -> Any:
        return self._steps.branch(self, condition, then, otherwise)

    def report_progress(self, unless: Value | None) -> None:
        """Emits a report to Python of the changes so far, which runs unless `unless` holds."""
        self._steps.report_progress(self, unless)

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def location(self) -> Location | None:
        return self.b.origin.location

    @property
    def is_in_kernel(self) -> bool:
        """Whether this is the user's code, in a `@cuda.jit` kernel."""
        return self.gpu.thread is not None and not self.frame.is_library

    @property
    def is_in_package(self) -> bool:
        """Whether this is the code of an installed package, and not the user's own."""
        return bool(self.frames) and is_installed(self.frame.function)

    @property
    def is_in_foreign_code(self) -> bool:
        """Whether this is the source of NumPy, SciPy or the standard library."""
        frame = next((each for each in reversed(self.frames) if not each.is_library), None)
        return frame is not None and not is_users(frame.function)

    @property
    def is_in_loop(self) -> bool:
        return any(each.repeats for each in self.b.scopes)

    @property
    def has_outer_changes(self) -> bool:
        """Whether Python, if it ran now, would find an older state of a global or what it holds."""
        state, outer = self.state, (each for _, each in self.inputs.objects.values())
        cells = (each for each in self.inputs.cells.values() if each.is_lasting)
        return any(x.is_written for x in cells) or any(
            state.objects[x] is not x.initial() for x in outer if x in state.objects
        )

    def site(self, detail: Hashable = None) -> Site:
        return (*(self.frame.site if self.frames else ()), self.location, detail)

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """Attributes refusals to `node`, and operations to its statement, except in the library."""
        if self.frame.is_library:
            yield
            return
        frame = self.frame
        location = frame.definition.location(node)
        with self.b.at(Origin(location) if isinstance(node, gast.stmt) else self.b.origin):
            try:
                yield
            except UnsupportedError as refusal:
                self.paths.obstacle(refusal).is_in_package |= is_installed(frame.function)
                if refusal.location is None:
                    refusal.location, refusal.calls = location, self.calls()
                raise

    def calls(self) -> list[Location]:
        """The lines that have called the functions which are open, other than the library's."""
        return [x.called_at for x in dict.fromkeys(self.frames) if x.called_at and not x.is_library]

    def located(self, refusal: UnsupportedError) -> UnsupportedError:
        """Attributes to this statement a refusal that may be raised later."""
        if refusal.location is None:
            refusal.location, refusal.calls = self.location, self.calls()
        return refusal

    @contextmanager
    def changing(self, **settings: Any) -> Iterator[None]:
        """Overrides some of the settings inside the `with` block."""
        self.outlines.forbid()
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

    def set(self, name: str, obj: Any) -> None:
        self.state.variables[self.frame, name] = obj

    def definite(self, obj: Any, name: str = "this value") -> Any:
        """Returns `obj` with one definite type. It checks a `Maybe`, and refuses a `Conflict`."""
        if isinstance(obj, Maybe):
            self.require_supported(
                obj.present,
                f"{name} is {describe(obj.otherwise)} here, and something else on other paths",
                "Test it with `is None` first, or give it one type on every path.",
            )
            return self.definite(obj.value, name)
        if isinstance(obj, complex | np.complexfloating):
            return Complex(obj.real, obj.imag)
        if isinstance(obj, Number) and obj.is_array and self.copies.is_stale(self.state, obj):
            self.copies.keep_in_memory(self.strategy)
            raise UnsupportedError(
                f"{name} is a 0-d array that shares memory with one that has been written to since",
                "Index it with `[()]` before the write, to get a number.",
            )
        if isinstance(obj, Array) and obj in self.copies.reshaped:
            raise UnsupportedError(
                f"{name} may be an array whose shape has been assigned to", "Use `reshape`."
            )
        if isinstance(obj, Conflict):
            if self.is_in_package and not self.settings.frozen_for:
                # Its rare case is likelier to be the cause than the passes of a loop are.
                forks = (x for each in obj.causes for x in self.paths.branches.get(each, ()))
                self.strategy.promoted.require(map(in_any_pass, forks))
            self.specializer.resolve_conflict(obj.causes)
            raise UnsupportedError(
                f"{name} is {obj.description}",
                obj.remedy
                or "Give it one type and rank on every path, and before the loop that changes it.",
            )
        return obj

    def tag_of(self, option: Any) -> int:
        if not any(is_same(option, each) for each in self._options):
            self._options.append(option)
        return next(k for k, each in enumerate(self._options) if is_same(option, each))

    def in_each_case(self, action: Callable[..., Any], *objs: Any) -> Any:
        """Translates `action(*objs)` in a separate branch for each option of each `OneOf`."""
        for k, obj in enumerate(objs):
            if isinstance(obj, OneOf):
                (tag, first), *rest = obj.options.items()
                cases = first, OneOf(obj.tag, dict(rest)) if rest[1:] else rest[0][1]
                again = partial(self.in_each_case, action)
                return self.branch_on(equal(obj.tag, tag), cases, again, objs, k)
        return action(*objs)

    def branch_on(
        self, condition: Value, cases: Any, action: Callable[..., Any], objs: Sequence[Any], k: int
    ) -> Any:
        """Branches to `action(*objs)`, with `objs[k]` replaced by the first or the second case."""
        return self.branch(
            condition, *(partial(action, *objs[:k], x, *objs[k + 1 :]) for x in cases)
        )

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
        self.outlines.note_read(container)
        held = self.state.held_by(container)
        if held is INVALIDATED:
            self.specializer.track_objects()
            raise UnsupportedError(
                f"this {container.kind.__name__} may be the same object as one that has changed",
                "Reach the object by one name, or make a copy where the two part ways.",
            )
        if isinstance(held, Namespace):
            return self.contents(held.instance)
        if isinstance(held, Member):
            return {k: self.call(operator.getitem, x, held.place) for k, x in held.pools.items()}
        return self.definite(held, f"this {container.kind.__name__}")

    def change_entry(self, container: Object, key: Any, obj: Any) -> None:
        """Sets an item of a dict or an attribute of an instance. `UNBOUND` deletes it."""
        held = self.state.held_by(container)
        if isinstance(held, Namespace):
            self.change_entry(held.instance, key, obj)
        elif isinstance(held, Member) and key in held.pools and obj is not UNBOUND:
            self.call(operator.setitem, held.pools[key], held.place, obj)
        elif isinstance(held, Member):
            self.specializer.track_objects()
            raise UnsupportedError(
                f"adding or deleting {key!r} in an item of a long list is not supported",
                "Give every item all its attributes when it is made.",
            )
        elif self.contents(container).get(key, UNBOUND) is not obj:
            entries = self.contents(container) | {key: obj}
            entries = {k: each for k, each in entries.items() if each is not UNBOUND}
            first: Any = container.initial() if container.fetch else None
            is_restored = first is not None and list(first) == list(entries)
            is_restored = is_restored and all(is_same(x, first[k]) for k, x in entries.items())
            self.change(container, first if is_restored else entries)

    def change(self, container: Object, contents: Any) -> None:
        self.escaped.check_change([container])
        self.captures.leaves_traces |= container.fetch is not None
        self.state.objects[container] = contents
        self.state.objects |= dict.fromkeys(self.state.aliases_of(container), INVALIDATED)

    def opened(self, obj: Any) -> Any:
        """Returns a dict, or a list of known length, as Python's own, and the rest unchanged."""
        obj = self.definite(obj)
        contents = self.contents(obj) if is_list(obj) or is_dict(obj) else None
        return contents if isinstance(contents, list | dict) else obj

    def thawed(self, tree: Any) -> Any:
        """Turns Python's own lists, dicts and instances into new `Object`s, at every depth."""
        items = children(tree)
        if items is None:
            return self.definite(tree) if isinstance(tree, complex | np.complexfloating) else tree
        parts = [self.thawed(each) for each in items.values()]
        if isinstance(tree, tuple | Record):
            return assemble(tree, items, parts)
        contents = parts if isinstance(tree, list) else dict(zip(items, parts, strict=True))
        return self.new(type(tree), contents, factory_of(tree))

    # Arrays

    def read(self, array: Array, pick: Pick | None = None) -> Value:
        self.observe(array.cell.owner.age, lambda: self.state.stored(array.cell.owner))
        if self.outlines.open:
            for cell in self.state.overlapping(array.cell):
                self.outlines.note_read(cell)
        return self.state.read(self.b, array, pick)

    def write(self, array: Array, value: Value, pick: Pick | None = None) -> None:
        if array.cell.is_read_only:
            self.fail(ValueError, "assignment destination is read-only")
        if self.escaped.forbidden:
            self.escaped.check_change(self.state.overlapping(array.cell))
        if self.copies.widened:
            self.require_supported(*writes.fits(self.b, self.state, self.copies, array, value))
        self.counts.writes += bool(self.frames) and not self.frame.is_library
        self.state.write(self.b, array, value, pick)
        if any(cell.is_written for cell in self.inputs.cells.values()):
            writes.note_extent(self.b, self.state, array, value, pick)
        if any(self.copies.is_stale(self.state, each) for each in self.copies.outer_numbers):
            raise UnsupportedError(
                "writing through a view of a 0-d argument is not supported", "Copy it first."
            )

    def wrap(self, value: Value, weak: bool = False) -> Any:
        """Returns an IR value as a number, or as an array in new memory."""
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
        """Have the program raise where `condition` is false."""
        self._steps.check(self, condition, failure, details, raised)

    def fail(self, kind: type[BaseException], message: str) -> NoReturn:
        self.require(FALSE, kind, as_template(message))
        raise Unreachable

    def never_reached(self) -> NoReturn:
        self.b.effect(require, FALSE, TRUE, failure=Failure(AssertionError, "unreachable"))
        raise Unreachable

    def on_constants(
        self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any
    ) -> Any:
        """Calls `function` at compile time. If it raises, the program raises at this point."""
        result = None
        try:
            result = function(*arguments, **keywords)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            self.fail(type(error), str(error.args[0]) if error.args else "")
        finally:
            given = [*arguments, *keywords.values()]
            self.captures.is_portable &= function is issubclass or is_portable(
                function, given, result
            )
        if function is issubclass and type(arguments[1]) is not type:
            # An abstract class may be told of further subclasses anywhere.
            self.captures.unguarded[arguments] = Applied(
                issubclass, Fixed(arguments[0]), arguments[1]
            )
        return result

    def require_supported(self, condition: Value, problem: str, remedy: str) -> None:
        """Has the program raise `UnsupportedError` where `condition` is false."""
        if condition is FALSE and (self.settings.may_call_back or not self.settings.frozen_for):
            raise UnsupportedError(problem, remedy)
        self.check(condition, self.refusing(UnsupportedError(problem, remedy)))

    def refusing(self, refusal: UnsupportedError) -> Failure:
        """The failure that raises a copy of `refusal`."""
        make = partial(copy.copy, self.located(refusal))
        return Failure(UnsupportedError, as_template(refusal.problem), refusal.location, make)


def as_template(text: str) -> str:
    """`text` as a format string with no fields."""
    return text.replace("{", "{{").replace("}", "}}")


def shape_template(rank: int) -> str:
    return "({},)" if rank == 1 else f"({', '.join(['{}'] * rank)})"


def factory_of(container: Any) -> Any:
    return container.default_factory if isinstance(container, defaultdict) else None
