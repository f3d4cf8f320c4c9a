"""What one attempt at translation learns for the next, and what all attempts are given."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from s2sgrad.autodiff.checkpoints import Budget
from s2sgrad.autodiff.fragments import Compiler
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.options import Options
from s2sgrad.frontend.outside.answers import Learned
from s2sgrad.frontend.outside.boundary import Call
from s2sgrad.frontend.reading.syntax import Definition
from s2sgrad.ir.nodes import INT, Function, Value

if TYPE_CHECKING:
    from s2sgrad.frontend.calling.nesting import Tracer
    from s2sgrad.frontend.outside.program import Program


class StartOver(Exception):  # noqa: N818
    """Something was added to `Findings` that changes code already translated."""


# A place in the inlined program. It is the same in each attempt at translation.
Site = tuple[Hashable, ...]


@dataclass
class Findings:
    recursive: set[Definition] = field(default_factory=set)
    unrolled: set[Site] = field(default_factory=set)  # Loops whose counter has to be a constant.
    peeled: set[Site] = field(default_factory=set)  # Loops whose first pass changes a type.
    # Inputs that are compiled in: by their key, and an axis or None for the number itself.
    exact: set[tuple[Hashable, int | None]] = field(default_factory=set)
    exact_views: set[Site] = field(default_factory=set)  # See `windows`.
    # Whether a name for one of several objects is a `OneOf`, not a twin of each.
    chooses_objects: bool = False
    # Recursive functions that were refused as such, and are now inlined as far as they go.
    inlined: dict[Definition, UnsupportedError] = field(default_factory=dict)
    # By id, functions with a rule of their own that were refused, and now run in Python.
    opaque: dict[int, UnsupportedError] = field(default_factory=dict)
    in_turn: set[Site] = field(default_factory=set)  # Pure calls on objects that may change.
    sealed: set[Site] = field(default_factory=set)  # Calls that may be given no derivative.
    # Integers that an inner derivative was to be taken by, and that cannot move after all. Each
    # has the refusal that it led to, or None if it is needed as a constant.
    fixed_integers: dict[Site, UnsupportedError | None] = field(default_factory=dict)
    unrolls_tables: bool = False  # Whether even a long list of numbers gives constants to its loop.
    needs_links: bool = False  # See `State.links`, which cost too much to keep unasked.
    taps_in_place: bool = False  # Whether no watched array is a copy. See `watching`.


@dataclass
class Experience:
    """What the calls of a function have shown, for its later translations."""

    guesses_sizes: bool = True  # Until a guess has been wrong.
    results: dict[Hashable, Learned] = field(default_factory=dict)  # Of unknown functions.
    # Whether a loop takes all of an iterator's items, and whether it has to. See `streams`.
    has_streams: bool = False
    lists_streams: bool = False
    counters: set[Hashable] = field(default_factory=set)  # Outer integers that keep changing.
    # For code that only tells the types of results, and never runs. Settings are read at entry,
    # and a rule that runs in Python is taken to give the like of its first float argument.
    guesses_results: bool = False


@dataclass(frozen=True)
class Settings:
    """All that a translation depends on, besides the function and the types of its arguments."""

    options: Options
    specialized: bool
    target: str
    call: Call  # The one that it is compiled for.
    auxiliary: Callable[[Function, str, Options], Callable[[list[Any]], list[Any]]]
    keys: dict[Any, Any] = field(default_factory=dict)  # Where tangents have moved arguments to.
    tracer: Tracer | None = None  # For a derivative that is taken inside other code.
    primal: Program | None = None  # The translation, if it has been made already.
    guesses_sizes: bool = True  # See `steady_sizes`.
    experience: Experience = field(default_factory=Experience)
    budget: Budget | None = None
    watched: tuple[Any, ...] | None = None  # Under `watch`: its patterns.
    order: int = 0  # How many derivatives will be taken of what is translated.
    moves_integers: bool = False  # Whether any of those may be taken by an integer.
    is_repeated: bool = False  # Whether this part may run any number of times, as a residual does.
    may_call_back: bool = False  # Whether Python may compute what cannot be translated.
    keeps_order: bool = False  # Whether each check first hands Python the changes made so far.
    frozen_for: str = ""  # What it is translated for, if that runs with no Python to call back.

    @property
    def whole_arrays(self) -> bool:
        """Whether the target runs array operations faster than scalar ones."""
        return self.target == "numpy"

    def interpret(self, function: Function) -> Callable[[list[Any]], list[Any]]:
        """For code that runs once at entry, and is not worth compiling."""
        return self.auxiliary(function, "numpy", Options())

    @property
    def compile(self) -> Compiler:
        """For code that Python runs on behalf of a running function. It stays on the host."""
        make, options = self.auxiliary, self.options
        target = "numpy" if self.target == "numpy" else "cpu"
        return lambda function: make(function, target, options)


@dataclass(frozen=True)
class Loop:
    site: Site
    count: Value | None
    counter: Value = field(default_factory=lambda: Value(INT))  # Stands for the loop as a cause.
