"""A translated function, and how its IR relates to Python's arguments and results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from s2sgrad.core.conforming import Conformer, float_leaves
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.pandas_values import is_table_class, values_of
from s2sgrad.core.records import Record
from s2sgrad.core.trees import map_instances, map_leaves
from s2sgrad.ir.nodes import DType, Function
from s2sgrad.signature.answers import NewFormError
from s2sgrad.signature.call import Call, Getter
from s2sgrad.signature.captures import Captures
from s2sgrad.signature.decoding import decoder
from s2sgrad.signature.placeholders import Output


class Later(NamedTuple):
    """What a pullback needs if one of its custom rules runs in Python."""

    check: Callable[[], None]  # Refuses if an outer value that a rule reads has changed.
    again: Callable[[NewFormError], "Pullback"]  # Recompiles it for a new form of result.


class Backward:
    """The backward sweep of `vjp`. It takes residuals, then a cotangent per float in `like`."""

    def __init__(self, function: Function, result: Any, like: Any, dtypes: list[DType]) -> None:
        self.function, self.result, self.like, self.dtypes = function, result, like, dtypes
        self._decode = decoder(result)
        self.run: Callable[[list[Any], Call | None], list[Any]] | None = None  # Once compiled.
        self.in_full: Callable[[], Function] = lambda: function  # A cached one has no body.

    def __call__(self, pullback: "Pullback", cotangent: Any) -> Any:
        assert self.run is not None
        call = Call(None)
        call.objects += pullback.objects
        examples = [
            np.broadcast_to(x.type(0), shape)
            for x, shape in zip(self.dtypes, pullback.shapes, strict=True)
        ]
        like = map_instances(Output, lambda x: examples[x.position], self.like)
        cotangent = map_leaves(lambda x: values_of(x) if is_table_class(type(x)) else x, cotangent)
        seeds = Conformer().conform(call.encoded(cotangent), like, "the cotangent", "the result")
        origin = pullback.origin and pullback.origin.resumed()
        later: Later | None = origin.outcomes.get(Later) if origin else None
        if later is not None:
            later.check()
        try:
            return self._decode(call, self.run([*pullback.residuals, *float_leaves(seeds)], origin))
        except NewFormError as error:
            assert later is not None
            assert pullback.origin is not None
            renewed = later.again(error)
            pullback.origin.outcomes[Later] = later._replace(again=lambda _: renewed)
        return renewed(cotangent)


@dataclass(frozen=True, eq=False)
class Pullback(Record):
    """Gives the gradient, for a cotangent with the structure and shapes of the result."""

    backward: Backward
    residuals: tuple[Any, ...]
    shapes: tuple[tuple[Any, ...], ...]  # Of the outputs.
    objects: tuple[Any, ...] = ()
    origin: Call | None = None  # The call that made it, if a rule has to call Python.

    def __call__(self, cotangent: Any) -> Any:
        return self.backward(self, cotangent)

    def __repr__(self) -> str:
        return f"<pullback {self.backward.function.name}>"


@dataclass
class Uses:
    """What the user's code does with the parameters, by position."""

    arrays: list[int] = field(default_factory=list)
    written: list[int] = field(default_factory=list)
    row_major: list[int] = field(default_factory=list)  # A reshape was taken to be a view.
    held_constant: dict[int, UnsupportedError] = field(default_factory=dict)  # With the reason.
    overwritten: list[int] = field(default_factory=list)  # One write may replace all the elements.
    replaced: list[int] = field(default_factory=list)  # One write does, in every call.

    @property
    def in_place(self) -> list[int]:
        """The written arrays whose memory the code of a plain call takes over."""
        return [k for k in self.written if k not in self.replaced]

    def moved(self, place: list[int]) -> "Uses":
        lists = ([place[k] for k in each] for each in (self.arrays, self.written, self.row_major))
        arrays, written, row_major = lists
        return Uses(
            arrays, written, row_major, {place[k]: x for k, x in self.held_constant.items()}
        )


@dataclass
class Changes:
    """What a plain call does to its arguments. A derivative drops it."""

    first_output: int  # The outputs for `objects` follow, and last the written arrays.
    objects: list[tuple[Getter, Any]]  # Changed containers, with their edits. See `core.edits`.
    result: Any  # The same result, in which an object from outside is itself and no copy.
    is_other: bool = False  # Whether `result` has other outputs than `Program.result`.


class Progress(NamedTuple):
    """What a plain call had done to its arguments when it failed."""

    objects: Callable[[], list[tuple[Any, ...]]]  # Gives the edits.
    arrays: dict[int, Any]  # By position.


@dataclass
class Program:
    """An IR function that takes the leaves of the arguments, then the inputs of `captures`."""

    function: Function
    result: Any
    captures: Captures
    uses: Uses = field(default_factory=Uses)
    changes: Changes | None = None
    never_returns: bool = False
    backward: Backward | None = None  # Its residuals are the last outputs.

    @property
    def functions(self) -> list[Function]:
        return [self.function, self.backward.function] if self.backward else [self.function]

    def drop_changes(self) -> None:
        if self.changes is not None:
            del self.function.outputs[self.changes.first_output :]
        self.changes = None

    def residuals(self, outputs: Sequence[Any]) -> tuple[Any, ...]:
        assert self.backward is not None
        return tuple(outputs[len(self.backward.dtypes) :])
