"""The inputs of a translation, besides the function and its arguments."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from s2sgrad.autodiff.checkpoints import Budget
from s2sgrad.autodiff.fragments import Compiler
from s2sgrad.core.options import Options
from s2sgrad.ir.nodes import Function
from s2sgrad.signature.answers import Profile
from s2sgrad.signature.call import Call
from s2sgrad.signature.program import Program


@dataclass(frozen=True)
class Settings:
    """All that a translation depends on, besides the function and the types of its arguments."""

    options: Options
    specialized: bool
    target: str
    call: Call  # The call that is being compiled for.
    auxiliary: Callable[[Function, str, Options], Callable[[list[Any]], list[Any]]]
    interpreter: Callable[[float], Any]  # Takes the number of steps that it may make.
    keys: dict[Any, Any] = field(default_factory=dict)  # Where tangents have moved arguments to.
    tracer: Any = None  # The `Tracer` of a derivative that is taken inside other code.
    primal: Program | None = None  # The translation, if it has been made already.
    guesses_sizes: bool = True  # See `steady_sizes` and `privatize_workspaces`.
    profile: Profile = field(default_factory=Profile)
    budget: Budget | None = None
    watched: tuple[Any, ...] | None = None  # Under `watch`: its patterns.
    order: int = 0  # How many derivatives will be taken of what is translated.
    moving: frozenset[Any] = frozenset()  # The sources of the arguments that they are taken by.
    moves_integers: bool = False  # Whether any of those may be taken by an integer.
    is_repeated: bool = False  # Whether this part may run any number of times, as a residual does.
    may_call_back: bool = False  # Whether Python may compute what cannot be translated.
    nested_rules: dict[Hashable, Any] | None = None  # While a rule is being translated.
    keeps_order: bool = False  # Whether each check first hands Python the changes made so far.
    frozen_for: str = ""  # The name of the consumer, such as an export, if it cannot call Python.

    @property
    def whole_arrays(self) -> bool:
        """Whether the target runs array operations faster than scalar ones."""
        return self.target == "numpy"

    def interpret(self, function: Function) -> Callable[[list[Any]], list[Any]]:
        """Makes a callable of code that runs once at entry, and is not worth compiling."""
        return self.auxiliary(function, "numpy", Options())

    @property
    def compile(self) -> Compiler:
        """The compiler for host code that Python calls on behalf of a running function."""
        make, options = self.auxiliary, self.options
        target = "numpy" if self.target == "numpy" else "cpu"
        return lambda function: make(function, target, options)
