"""Emits pure callbacks: calls to Python that compiled code may repeat or drop."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import ResultError, UnsupportedError
from s2sgrad.core.records import Stream
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import leaves, map_leaves, nodes, outline
from s2sgrad.frontend.arrays.operands import operand
from s2sgrad.frontend.boundary.outputs import Exporter, imported, unexported
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.python_calls.exported import ExportedCall
from s2sgrad.frontend.python_calls.in_turn import LateResult
from s2sgrad.frontend.python_calls.purity import outer_data
from s2sgrad.frontend.values.symbolic import Array, Number
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FLOAT, INT, DType, Value
from s2sgrad.library.functions import applied
from s2sgrad.primitives.checks import assume
from s2sgrad.primitives.python import call_python
from s2sgrad.signature.answers import answer_of
from s2sgrad.signature.call import Call, opaque_contents
from s2sgrad.signature.placeholders import Output
from s2sgrad.signature.specs import spec_of

# The dtype of a result, and its sizes. None stands for one that Python has to be asked for.
Expected = tuple[DType, Sequence[Value | None]]


def register(cx: Context, routine: Callable[..., Any], label: str) -> int:
    """Adds `routine` and returns its number. It is a pure function of the call and operands."""
    if cx.settings.frozen_for:
        raise UnsupportedError(
            f"{label} runs in Python, which {cx.settings.frozen_for} cannot call",
            "Write it in supported Python.",
        )
    cx.outlines.forbid()
    cx.captures.routines.append(routine)
    return len(cx.captures.routines) - 1


def ask(
    cx: Context,
    b: Builder,
    routine: Callable[..., Sequence[Any]],
    label: str,
    values: Sequence[Value],
    expected: Sequence[Expected],
) -> list[Value]:
    """Emits a callback with several results. Each is fetched by itself, after its unknown sizes."""
    key, types = object(), [np.asarray if x.rank else x.dtype.type for x in values]

    def emit(routine: Callable[..., Any], dtype: DType, shape: Any, *operands: Value) -> Value:
        number = register(cx, routine, label)
        kind = {"dtype": dtype, "rank": len(shape)}
        return b.emit(
            call_python, *shape, *operands, routine=number, label=label, pure=True, **kind
        )

    def results(call: Call, *given: Any) -> Sequence[Any]:
        return routine(call, *(kind(x) for kind, x in zip(types, given, strict=True)))

    if len(expected) == 1 and all(size is not None for size in expected[0][1]):
        return [emit(lambda *given: results(*given)[0], *expected[0], *values)]

    def run(call: Call, *given: Any) -> None:
        call.outcomes[key] = results(call, *given)

    # As a float, it makes the results depend on the operands for a derivative too.
    done = emit(run, FLOAT, (), *values)

    def size_of(k: int, axis: int) -> Value:
        size = emit(lambda call, _: call.outcomes[key][k].shape[axis], INT, (), done)
        b.effect(assume, size >= 0)
        return size

    def result(k: int, dtype: DType, sizes: Sequence[Value | None]) -> Value:
        shape = [size_of(k, axis) if n is None else n for axis, n in enumerate(sizes)]
        return emit(lambda call, _: call.outcomes[key][k], dtype, shape, done)

    return [result(k, *each) for k, each in enumerate(expected)]


def call_back(exported: ExportedCall, refusal: UnsupportedError, like: Any = None) -> Any:
    """The result has the type of the value `like`, or else one that is learned from the call."""
    cx, template, decode = exported.cx, exported.template, exported.decode
    label = getattr(exported.function, "__name__", "function")
    if unexported(template) or any(isinstance(each, Stream) for each in nodes(template)):
        raise refusal
    if like is None and cx.settings.profile.guesses_results:
        given = (each for each in leaves(exported.arguments) if isinstance(each, Array | Number))
        like = next((each for each in given if operand(cx, each).is_float), None)
    if like is None:
        cx.effects.callbacks.append(refusal)
        cx.captures.called_back.append(functools.partial(outer_data, template[0]))
        late = LateResult(exported, label)

        def run(call: Call, *values: Any) -> list[float]:
            box = [_remembered(call, label, *decode(call, *values))]
            call.outcomes[late] = answer_of(call, box, keeps=False)
            return [0.0]

        (done,) = ask(cx, cx.b, run, label, exported.values, [(FLOAT, ())])
        return late.read(done, lambda call, _: call.outcomes[late])
    example = Exporter(cx, constants=True)
    tree, expected = example(like), [(x.dtype, x.shape) for x in example.values]
    forms = [(x.dtype, x.rank) for x in example.values]
    form = outline(tree, lambda x: forms[x.position] if isinstance(x, Output) else x)

    def routine(call: Call, *values: Any) -> list[Any]:
        result = Call(None).encoded(_remembered(call, label, *decode(call, *values)))
        if outline(result, _form_of) != form:
            raise ResultError(
                f"{label} runs in Python, and its result must keep one structure, rank and dtype"
            )
        return [each for each in leaves(result) if spec_of(each, False) is not None]

    return imported(cx, tree, ask(cx, cx.b, routine, label, exported.values, expected))


def _form_of(leaf: Any) -> Any:
    spec = spec_of(leaf, False)
    return leaf if spec is None else (spec.type.dtype, len(spec.type.sizes))


def _remembered(call: Call, label: str, function: Any, arguments: Any, keywords: Any) -> Any:
    """Memoises the latest call, since a rule usually calls its function on the same arguments."""

    def describe(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray | np.generic | float):
            contents = np.asarray(leaf).tobytes(), opaque_contents(leaf)
            return np.shape(leaf), np.result_type(leaf), contents
        return (type(leaf), leaf) if is_static(leaf) or callable(leaf) else id(leaf)

    def summary() -> Any:
        return outline((function, arguments, keywords), describe)

    before, latest = summary(), call.outcomes.get((_remembered, label))
    if latest is None or latest[0] != before:
        result = applied(function, arguments, keywords)
        if summary() != before:
            raise UnsupportedError(
                f"{label} runs in Python, on copies, but it changes an argument",
                "Have it work on a .copy() and return that.",
            )
        kept = map_leaves(lambda x: x.copy() if isinstance(x, np.ndarray) else x, result)
        latest = call.outcomes[_remembered, label] = before, kept, arguments, keywords
    return latest[1]
