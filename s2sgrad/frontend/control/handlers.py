"""The `try` and `with` statements that are open around the code being translated."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.values.symbolic import Raised
from s2sgrad.ir.builder import Scope

Handler = tuple[Any, Callable[[Raised], None]]  # The classes that it catches, and its body.


@dataclass(eq=False)
class TryBlock:
    handlers: list[Handler]
    scope: Scope  # Where the rest of its body goes.
    # Each branch whose one arm raised, with what it raised. The body goes on in the other arm.
    postponed: list[Any] = field(default_factory=list)

    def catches(self, kind: type[BaseException]) -> bool:
        return kind is not UnsupportedError and any(issubclass(kind, x) for x, _ in self.handlers)


@dataclass
class Handlers:
    try_blocks: list[TryBlock] = field(default_factory=list)
    # The `finally` clauses and exits, each with the number of frames that were open around it.
    clean_ups: list[tuple[int, Callable[[], Any]]] = field(default_factory=list)
    caught: list[Raised] = field(default_factory=list)  # By the `except` clauses that are running.
    is_strict: bool = False  # Whether floating-point warnings are errors. See `float_errors`.
    filters_in: Scope | None = None  # The scope of the innermost `catch_warnings`.
    settings: tuple[Callable[[], Any], ...] = ()  # Each sets a filter or an error mode.

    def catching(self, kind: type[BaseException]) -> TryBlock | None:
        return next((each for each in reversed(self.try_blocks) if each.catches(kind)), None)
