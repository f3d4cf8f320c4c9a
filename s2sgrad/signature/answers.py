"""Profiles the results of untranslated functions. Code after such a call is specialised on them."""

import inspect
import sys
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from s2sgrad.core.errors import Retry
from s2sgrad.core.records import Held, Opaque, Record
from s2sgrad.core.static import static_key
from s2sgrad.core.trees import assemble, children, map_leaves, outline
from s2sgrad.ir.nodes import FLOAT, DType
from s2sgrad.signature.call import Call
from s2sgrad.signature.placeholders import Output
from s2sgrad.signature.specs import is_supported, spec_of

# After this many changes, a call site keeps every form that it meets, and strings stay in Python.
MOST_CHANGES = 3
MOST_FORMS = 16


@dataclass(frozen=True)
class Form:
    """The type of a result: a tree with an `Output` for each number and array, or an exception."""

    tree: Any
    dtypes: tuple[DType, ...] = ()
    shapes: tuple[tuple[int, ...], ...] = ()  # From the first result seen, as are the `integers`.
    integers: tuple[Any, ...] = ()
    raised: type[BaseException] | None = None
    keeps_arguments: bool = False
    is_shared: bool = False  # Whether Python can still reach an array or a container in it.

    @property
    def key(self) -> tuple[Any, ...]:
        tree = outline(self.tree, lambda x: x.weak if isinstance(x, Output) else static_key(x))
        ranks = tuple(map(len, self.shapes))
        return tree, self.dtypes, ranks, self.raised, self.keeps_arguments, self.is_shared

    def detail(self, position: int, axis: int | None) -> Any:
        """Returns what can be compiled in: an integer output, or the size of one of its axes."""
        return self.integers[position] if axis is None else self.shapes[position][axis]


@dataclass(frozen=True)
class Answer:
    """What one call of an untranslated function returned."""

    form: Form
    values: list[Any] = field(default_factory=list)  # For the outputs in the form.


def answer_of(call: Call, box: list[Any], *, keeps: bool) -> Answer:
    """`box` holds the result, and the only reference to it that the caller has."""
    is_shared, values = _is_shared(box), []

    def output(leaf: Any) -> Any:
        if isinstance(leaf, Opaque) or _stays_in_python(leaf):
            place = leaf.place if isinstance(leaf, Opaque) else call.place_of(leaf)
            return Held(type(call.objects[place]), output(np.float64(place)))
        if (spec := spec_of(leaf, False)) is None:
            return leaf
        values.append(np.array(leaf, spec.type.dtype))
        return Output(len(values) - 1, spec.weak)

    scratch = Call(None)
    scratch.objects = call.objects
    tree = map_leaves(output, scratch.encoded(box[0]))
    return _answer(Form(tree, keeps_arguments=keeps, is_shared=is_shared), values)


def _answer(form: Form, values: list[Any]) -> Answer:
    dtypes, shapes = tuple(x.dtype for x in values), tuple(x.shape for x in values)
    integers = tuple(None if x.ndim or x.dtype.kind == "f" else x[()] for x in values)
    return Answer(replace(form, dtypes=dtypes, shapes=shapes, integers=integers), values)


def without_constants(call: Call, answer: Answer) -> Answer:
    """Turns the strings and other constants in an answer into handles, so none is compiled in."""
    values = list(answer.values)

    def held(part: Any) -> Any:
        if part is None or isinstance(part, Output | Record):
            return part
        if (items := children(part)) is not None:
            return assemble(part, items, map(held, items.values()))
        values.append(np.array(call.place_of(part), FLOAT))
        return Held(type(part), Output(len(values) - 1))

    return _answer(replace(answer.form, tree=held(answer.form.tree)), values)


def _stays_in_python(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        is_plain = isinstance(leaf, np.generic) or type(leaf) in (np.ndarray, np.memmap)
        return not (
            isinstance(leaf, str) or (is_plain and is_supported(leaf.dtype.newbyteorder("=")))
        )
    is_huge = type(leaf) is int and not -(2**63) <= leaf < 2**63
    return is_huge or (callable(leaf) and not (isinstance(leaf, type) or _is_named(leaf)))


def _is_named(function: Any) -> bool:
    """Whether `function` is a global of its module, and so is not made anew by each call."""
    module = np if isinstance(function, np.ufunc) else inspect.getmodule(function)
    is_function = isinstance(function, np.ufunc) or inspect.isroutine(function)
    return is_function and getattr(module, getattr(function, "__name__", ""), None) is function


def _is_shared(holder: Any) -> bool:
    """Whether anything but `holder` refers to an array or a container that it holds."""
    items = children(holder) or {}
    for key in items:
        is_mutable = isinstance(items[key], np.ndarray) or children(items[key]) is not None
        # Its references: the holder, `items` and the argument.
        if is_mutable and not isinstance(items[key], tuple) and sys.getrefcount(items[key]) > 3:
            return True
        base = getattr(items[key], "base", None) if is_mutable else None
        if isinstance(base, np.ndarray) and sys.getrefcount(base) > 3 + len(items):
            return True
        if isinstance(items[key], np.memmap) or _is_shared(items[key]):
            return True
    return False


@dataclass(frozen=True)
class Learned:
    """The forms that one call site has returned, and how often they have changed."""

    forms: tuple[Form, ...] = ()
    changes: int = 0

    @property
    def is_unsteady(self) -> bool:
        return self.changes > MOST_CHANGES

    def with_form(self, form: Form, current: set[int], *, may_gather: bool) -> "Learned":
        """Adds a form. It keeps those that this call has met, whose ids are in `current`."""
        if self.changes == MOST_CHANGES:
            return Learned((), self.changes + 1)
        is_full = len(self.forms) == MOST_FORMS
        keeps_all = self.is_unsteady and may_gather and not is_full
        forms = [x for x in self.forms if id(x) in current or (keeps_all and x.key != form.key)]
        return Learned((*forms, form), self.changes + bool(self.forms))


class NewFormError(Retry):
    """A result is of a kind that the code after its call was not compiled for."""

    def __init__(self, site: Hashable, learned: Learned) -> None:
        super().__init__()
        self.site, self.learned = site, learned


@dataclass
class Profile:
    """What the calls of a function have shown, for its later translations."""

    guesses_sizes: bool = True  # Until a guess has been wrong.
    results: dict[Hashable, Learned] = field(default_factory=dict)  # Of unknown functions.
    # Whether a loop takes all of an iterator's items, and whether it has to. See `streams`.
    has_streams: bool = False
    lists_streams: bool = False
    skips_arms: bool = True  # Until calls have needed too many of the arms that were left out.
    counters: set[Hashable] = field(default_factory=set)  # Outer integers that keep changing.
    # For code that only tells the types of results, and never runs. Settings are read at entry,
    # and a rule that runs in Python is taken to give the like of its first float argument.
    guesses_results: bool = False
