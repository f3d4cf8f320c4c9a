"""Emits calls to unknown functions that run in turn: in order, once, and only if reached.

The type of a result is learned from the real call. Code that meets a new form of result stops
there. It is compiled again with that form, and runs again with Python's answers so far replayed.
"""

import functools
import re
import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext, suppress
from types import GeneratorType
from typing import Any, NamedTuple

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import is_users
from s2sgrad.core.records import Held
from s2sgrad.core.static import is_static, static_key
from s2sgrad.core.trees import leaves, nodes, outline
from s2sgrad.frontend.boundary.outputs import imported
from s2sgrad.frontend.calling.activity import may_move
from s2sgrad.frontend.context import Unreachable, as_template
from s2sgrad.frontend.python_calls.copies import mutable_in, objects_in, reference_counts
from s2sgrad.frontend.python_calls.emitting import emit_call
from s2sgrad.frontend.python_calls.exported import ExportedCall, call_site, label_of
from s2sgrad.frontend.python_calls.outer_changes import showing
from s2sgrad.frontend.values.symbolic import Raised, Returned
from s2sgrad.ir.nodes import FALSE, FLOAT, INT, TRUE, DType, Value, const
from s2sgrad.library.functions import applied
from s2sgrad.primitives.checks import Failure, assume, require
from s2sgrad.primitives.logic import equal, not_equal
from s2sgrad.signature import answers
from s2sgrad.signature.answers import Answer, Form, Learned, NewFormError
from s2sgrad.signature.call import Call, fingerprint
from s2sgrad.signature.placeholders import Foreign, Output


def call_in_turn(
    exported: ExportedCall,
    *,
    acts: bool = False,
    is_unused: bool = False,
    is_tried: bool = False,
    refusal: UnsupportedError | None = None,
) -> Any:
    """Emits the call. If it `acts`, it may have an effect. `is_unused` drops its result.

    One that `is_tried` is pure, and may also be made on the example when compiling.
    `refusal` says why it is not translated, and is raised if a derivative has to pass through it.
    """

    def refused(reason: str) -> UnsupportedError:
        error = UnsupportedError(f"{label} runs in Python, {reason}", _ON_COPIES, location)
        error.calls = calls
        error.others = [refusal] if refusal and refusal.location != location else []
        return error

    cx, template, site, held = exported.cx, exported.template, exported.site, exported.held
    label, location, calls = label_of(exported.function), cx.location, cx.calls()
    if user := cx.settings.frozen_for:
        raise UnsupportedError(
            f"this runs in Python, which {user} cannot call",
            "Do it outside, and pass the result as an argument.",
        )
    mutable = mutable_in(cx, [exported.arguments, exported.keywords])
    result = LateResult(exported, label, is_unused=is_unused)
    try_blocks, captures, decode = list(cx.handlers.try_blocks), cx.captures, exported.decode
    objects = objects_in(exported.example)
    if acts or site in cx.strategy.in_turn:
        cx.effects.note_act(objects)
    reads_outside = any(callable(x) and is_users(x) for x in leaves(template))
    runs_users_code = acts and reads_outside
    kinds = [*held, *map(type, objects)]
    runs_users_code |= acts and any(x is GeneratorType or is_users(x) for x in kinds)
    outdated = refused("and may read an outer array or object that is changed")
    cx.effects.readers += [outdated] * reads_outside
    shown = showing(cx, outdated) if runs_users_code or reads_outside else lambda _: nullcontext()
    if cx.escaped.are_outdated(cx.state):
        raise refused("and may read an array or object that has been changed since it was passed")

    def run(call: Call, *outputs: Any) -> int:
        given = decode(call, *(np.array(x) if np.ndim(x) else x for x in outputs))
        kept = call.outcomes.setdefault(call_in_turn, {})  # The arguments that each site last kept.

        def watched() -> Any:
            outer = runs_users_code and captures.current(call)
            return fingerprint([given[1:] if mutable else (), outer, list(kept.values())])

        before, references = watched(), reference_counts(given[1:] if mutable else ())
        try:
            with shown(call):
                box = [applied(*given)]
        except UnsupportedError:
            raise
        except Exception as error:
            if not any(each.catches(type(error)) for each in try_blocks):
                raise
            call.place_of(str(error))
            return call.place_of(Answer(Form(None, raised=type(error))))
        if watched() != before:
            raise refused("but it changes an argument, or an outer value that is used here")
        keeps = reference_counts(given[1:] if mutable else ()) != references
        if keeps:
            kept[site] = given[1:]
        if is_unused and not (keeps or try_blocks):
            return -1
        return call.place_of(answers.answer_of(call, [None] if is_unused else box, keeps=keeps))

    if is_tried and not result.forms and (example := cx.examples.of_all(exported.values)):
        # This spares the compilation that would stop here to learn the form.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            trial = cx.settings.call.resumed()
            result.expect(trial, trial.objects[run(trial, *example)])
    handle = emit_call(
        cx, run, label, exported.values, FLOAT, site=site, acts=acts, refusal=refusal
    )
    if acts and (floats := sum(each.is_float for each in exported.values)):
        cx.effects.note_output(site, cx.b.scopes, only_handles=floats == len(held))
    if is_unused and not (mutable or try_blocks):
        return None
    obj = result.read(handle, lambda call, at: call.objects[int(at)] if at >= 0 else _NOTHING)
    if (acts or held or site in cx.strategy.in_turn) and any(map(_has_floats, result.forms)):
        cx.effects.note_input(cx.b.scopes)
    if any(form.keeps_arguments for form in result.forms):
        changed = refused("and keeps an argument that is changed")
        cx.escaped.forbid_changes(mutable, changed, repeats=cx.is_in_loop)
    if any(form.is_shared for form in result.forms):
        shared = refused("and gives an array or a container of its own, which is changed")
        cx.escaped.forbid_changes(mutable_in(cx, obj), shared, repeats=False)
    return obj


def _has_floats(form: Form) -> bool:
    """Whether a result holds floats, or text that spells them. Handles of objects do not count."""
    numbers = sum(x.kind == "f" for x in form.dtypes)
    return numbers > sum(isinstance(x, Held) for x in nodes(form.tree)) or _spells_floats(form)


def _spells_floats(form: Form) -> bool:
    return any(_FLOAT_TEXT.search(str(x)) for x in leaves(form.tree) if isinstance(x, str | bytes))


_FLOAT_TEXT = re.compile(r"\d\.\d|\de[-+]\d")
_ON_COPIES = "It is given copies, and gives copies. Use .copy(), or call it outside the function."
_NOTHING = Answer(Form(None))


class LateResult:
    """The result of a call, in each of the forms that its site has been seen to give."""

    def __init__(self, exported: ExportedCall, label: str, is_unused: bool = False) -> None:
        cx, template, given = exported.cx, exported.template, exported.values

        def describe(leaf: Any) -> Any:
            if isinstance(leaf, Output):
                return given[leaf.position].dtype, given[leaf.position].rank
            if isinstance(leaf, Foreign):
                return leaf.kind
            return static_key(leaf) if is_static(leaf) and not callable(leaf) else type(leaf)

        self.cx, self.label = cx, label
        moves = may_move(cx, [exported.function, exported.arguments, exported.keywords])
        # Text that may spell a float with a derivative stays in Python, where its uses are seen.
        self.holds_text = (cx.effects.has_given_floats or moves) and cx.settings.order > 0
        self.key = call_site(cx, template[0]), outline(template, describe), self.holds_text
        first = Learned((_NOTHING.form,) if is_unused else ())
        self.learned = cx.settings.profile.results.get(self.key, first)
        self.forms = self.learned.forms

    def expect(self, call: Call, answer: Answer) -> None:
        self.learned = Learned((self._held(call, answer).form,))
        self.cx.settings.profile.results[self.key], self.forms = self.learned, self.learned.forms

    def _held(self, call: Call, answer: Answer) -> Answer:
        is_held = self.holds_text and _spells_floats(answer.form)
        return answers.without_constants(call, answer) if is_held else answer

    def read(self, handle: Value, find: Callable[[Call, Any], Answer]) -> Any:
        """Emits a branch on the result's form. `find` looks up the answer by its `handle`."""
        cx, forms = self.cx, self.forms
        cx.captures.learns = True
        if len(forms) > answers.MOST_FORMS:
            raise UnsupportedError(
                f"{self.label} gives over {answers.MOST_FORMS} kinds of result in one call",
                "Have it give arrays, or call it outside the function.",
            )
        exact = [
            (x.position, axis)
            for x, axis in cx.strategy.exact
            if isinstance(x, _Leaf) and x.key == self.key
        ]

        def held(call: Call, handle: Any) -> Answer:
            return self._held(call, find(call, handle))

        tag = self._fetched(_classifier(self.key, self.learned, exact, held), [handle], INT)
        for k, form in enumerate(forms):
            if form.raised is not None:
                error = Raised(form.raised, [Returned(str, cx.wrap(handle - 1))])
                cx.check(not_equal(tag, k), Failure(form.raised, "", cx.location), raised=error)
        cases = [k for k, form in enumerate(forms) if form.raised is None]
        if not cases:
            message = f"what follows is compiled once {as_template(self.label)} has returned"
            cx.b.effect(require, FALSE, TRUE, failure=Failure(AssertionError, message))
            raise Unreachable

        def among(cases: list[int]) -> Any:
            first = functools.partial(self._imported, forms[cases[0]], [handle, tag], exact)
            if len(cases) == 1:
                return first()
            return cx.branch(equal(tag, cases[0]), first, lambda: among(cases[1:]))

        return among(cases)

    def _fetched(
        self,
        routine: Callable[..., Any],
        given: list[Value],
        dtype: DType,
        shape: Sequence[Value] = (),
    ) -> Value:
        return emit_call(self.cx, routine, self.label, given, dtype, shape, pure=True)

    def _imported(self, form: Form, given: list[Value], exact: list[tuple[int, int | None]]) -> Any:
        """Fetches a result of this form. `given` only orders each fetch after the call."""
        cx, key = self.cx, self.key

        def number(k: int, axis: int | None, routine: Callable[..., Any], dtype: DType) -> Value:
            if (k, axis) in exact:
                return const(form.detail(k, axis), dtype)
            value = self._fetched(routine, given, dtype)
            if form.detail(k, axis) is not None:
                cx.specializer.details[value] = _Leaf(key, k), axis, form.detail(k, axis)
            if axis is not None:
                cx.b.effect(assume, value >= 0)
            return value

        def leaf(k: int) -> Value:
            def item(call: Call, *_: Any) -> Any:
                return call.outcomes[key].values[k]

            def size(axis: int) -> Value:
                return number(k, axis, lambda call, *_: item(call).shape[axis], INT)

            if not form.shapes[k]:
                return number(k, None, lambda call, *_: item(call)[()], form.dtypes[k])
            shape = list(map(size, range(len(form.shapes[k]))))
            return self._fetched(item, given, form.dtypes[k], shape)

        return imported(cx, form.tree, list(map(leaf, range(len(form.dtypes)))))


class _Leaf(NamedTuple):
    key: Hashable
    position: int


def _classifier(
    key: Hashable,
    learned: Learned,
    exact: list[tuple[int, int | None]],
    find: Callable[[Call, Any], Answer],
) -> Callable[[Call, Any], int]:
    """Returns a routine that gives the position of an answer's form, and stores the answer."""

    def description(form: Form) -> Hashable:
        ranks = list(map(len, form.shapes))
        details = [(k, a) for k, a in exact if k < len(ranks) and (a is None or a < ranks[k])]
        return form.key, *(form.detail(*each) for each in details)

    tags = {description(form): k for k, form in enumerate(learned.forms)}

    def tag(call: Call, handle: Any) -> int:
        answer = find(call, handle)
        if learned.is_unsteady:
            answer = answers.without_constants(call, answer)
        call.outcomes[key], met = answer, call.outcomes.setdefault((key, Form), set())
        if (found := tags.get(description(answer.form))) is None:
            raise NewFormError(key, learned.with_form(answer.form, met, may_gather=not exact))
        met.add(id(learned.forms[found]))
        return found

    return tag
