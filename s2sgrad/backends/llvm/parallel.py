"""`prange`, and how its loop is compiled: the body becomes a function that each thread calls."""

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import register_jitable

from s2sgrad.backends.llvm.bridge import Bridge
from s2sgrad.backends.llvm.failures import pass_on_failure
from s2sgrad.backends.llvm.frames import Frame
from s2sgrad.backends.llvm.interrupts import FULL_TANK, Fuel
from s2sgrad.backends.llvm.liveness import Names
from s2sgrad.backends.llvm.loops import LOOP_COMPILERS
from s2sgrad.backends.llvm.statements import Statements
from s2sgrad.backends.llvm.tasks import add_share, launch
from s2sgrad.backends.llvm.terms import Array, Native, OutsideSubset, Term, values_in, with_values
from s2sgrad.backends.llvm.utilities import INT32, INT64, internal_function
from s2sgrad.core.options import MOST_THREADS

# Compiles one part, given its compiler, the captured terms and its number. Gives its results.
Task = Callable[[Statements, list[Term], Native], list[Term]]

_COMBINATIONS = {"sums": np.add, "maxima": np.maximum, "minima": np.minimum}


@register_jitable
def prange(parts: int, sums: Any = (), maxima: Any = (), minima: Any = ()) -> Any:
    """Each pass may run on a thread of its own: none touches memory that another writes.

    The exceptions are named. Each pass has its own copy of those numbers and arrays, and the
    copies are combined in order. Any other variable that a pass assigns ends with it.
    """
    return range(parts)


def _run_prange(outer: Statements, node: ast.For, name: str, live: Names) -> dict[str, Term]:
    """Compiles the loop, and gives the new value of each number that its parts combine."""
    assert isinstance(node.iter, ast.Call)
    (parts,) = outer.arrays.integers(outer.all(node.iter.args))
    kinds = {
        each.id: str(keyword.arg)
        for keyword in node.iter.keywords
        for each in ast.walk(keyword.value)
        if isinstance(each, ast.Name)
    }
    arrays = {k: term for k in kinds if isinstance(term := outer.variables[k], Array)}
    numbers = [k for k in kinds if k not in arrays]
    reads = outer.liveness.read_by_passes(node).union(kinds)
    if (outer.liveness.of(node).may_assign & (live | reads)).difference(numbers):
        raise OutsideSubset("a variable that passes from one thread to another")
    others = Native(outer.builder.sub(parts, INT64(1)), types.int64)
    copies = [outer.arrays.empty_rows(others, array) for array in arrays.values()]
    captured = sorted(reads & outer.variables.keys())

    def run_part(inner: Statements, terms: list[Term], part: Native) -> list[Term]:
        inner.variables = dict(zip(captured, terms, strict=False)) | {name: part}
        for key in (key for key in numbers if kinds[key] == "sums"):
            inner.variables[key] = _first_or_zero(inner.bridge, part, inner.variables[key])
        for key, rows in zip(arrays, terms[len(captured) :], strict=True):
            inner.variables[key] = _own_copy(inner, part, inner.variables[key], rows)
        inner.body(node.body, frozenset(numbers))
        is_finished = inner.builder.block.is_terminated
        return [] if is_finished else [inner.variables[key] for key in numbers]

    terms = [*(outer.variables[key] for key in captured), *copies]
    totals = [outer.variables[key] for key in numbers]
    outcomes = _launch(outer, parts, terms, run_part, totals)
    for array, rows in zip(arrays.values(), copies, strict=True):
        _launch(outer, parts, [outer.arrays.attribute(array, "flat"), rows], _add_share, [])
    return {
        key: _combined(outer.bridge, parts, outcomes, k, totals[k], kinds[key])
        for k, key in enumerate(numbers)
    }


LOOP_COMPILERS[prange] = _run_prange


def _add_share(inner: Statements, terms: list[Term], part: Native) -> list[Term]:
    inner.bridge.call(add_share, [*terms, part])
    return []


def _first_or_zero(bridge: Bridge, part: Native, total: Any) -> Native:
    """What a part's sum starts from: the sum so far for the first part, and zero for others."""
    is_first = cgutils.is_null(bridge.builder, part.value)
    return Native(bridge.builder.select(is_first, total.value, total.value.type(0)), total.type)


def _own_copy(inner: Statements, part: Native, array: Any, rows: Any) -> Array:
    builder, is_first = inner.builder, cgutils.is_null(inner.builder, part.value)
    row = inner.arrays.part(rows, Native(builder.sub(part.value, INT64(1)), types.int64))
    with builder.if_then(builder.not_(is_first)):
        inner.arrays.clear(row)
    own: Array = replace(array, data=builder.select(is_first, array.data, row.data))
    return own


def _combined(bridge: Bridge, parts: Any, outcomes: Any, k: int, like: Any, kind: str) -> Native:
    """Combines result `k` of all parts, in order."""
    builder = bridge.builder

    def result(part: Any) -> Any:
        return builder.load(cgutils.gep_inbounds(builder, outcomes, part, 2, k))

    total = cgutils.alloca_once_value(builder, result(INT64(0)))
    with cgutils.for_range(builder, parts, start=INT64(1)) as loop:
        pair = [Native(each, like.type) for each in (builder.load(total), result(loop.index))]
        builder.store(bridge.cast(bridge.call(_COMBINATIONS[kind], pair), like.type), total)
    return Native(builder.load(total), like.type)


def _launch(outer: Statements, parts: Any, terms: list[Term], task: Task, totals: list[Any]) -> Any:
    """Runs the task once for each part. Gives an array of (status, exception, results)."""
    builder, context = outer.builder, outer.context
    values = list(dict.fromkeys(values_in(tuple(terms))))
    values += [outer.fuel.stop] if outer.fuel else []
    frame = Frame(context, builder.module, [INT64, *(each.type for each in values)])
    part, *parameters = frame.parameters
    inner = outer.nested(frame.bridge)
    inward = dict(zip(values, parameters, strict=True))
    inner.fuel = outer.fuel and Fuel(context, inner.builder, parameters[-1])
    given = [_unowned(with_values(term, inward)) for term in terms]
    results = task(inner, given, Native(part, types.int64))
    if not inner.builder.block.is_terminated:
        cast = map(inner.bridge.cast, results, (each.type for each in totals))
        frame.give(list(cast))

    # The closure holds those values, and for each part a status, an exception and the results.
    numbers = ir.LiteralStructType([each.value.type for each in totals])
    outcome = ir.LiteralStructType([INT32, frame.function.args[1].type.pointee, numbers])
    handed = cgutils.make_anonymous_struct(builder, values)
    layout = ir.LiteralStructType([handed.type, outcome.as_pointer()])
    closure = cgutils.alloca_once(builder, layout)
    outcomes = cgutils.alloca_once(builder, outcome, size=MOST_THREADS)
    builder.store(cgutils.make_anonymous_struct(builder, [handed, outcomes]), closure)
    addresses = [builder.ptrtoint(each, INT64) for each in (_entry(frame, layout), closure)]
    outer.bridge.call(launch, [Native(each, types.int64) for each in (*addresses, parts)])
    pass_on_failure(builder, outcomes, parts)
    if outer.fuel:
        outer.fuel.spend(INT64(FULL_TANK // 256))
    return outcomes


def _unowned(term: Term) -> Term:
    """Drops an array's reference: the caller keeps it alive, and threads would contend for it."""
    return replace(term, owner=None) if isinstance(term, Array) else term


def _entry(frame: Frame, layout: Any) -> Any:
    """The C function that a worker calls with the closure and its part."""
    builder = internal_function(frame.function.module, "task", INT64, [INT64, INT64])
    address, part = builder.function.args
    closure = builder.load(builder.inttoptr(address, layout.as_pointer()))
    values, outcomes = cgutils.unpack_tuple(builder, closure, 2)
    status, exception, results = (
        cgutils.gep_inbounds(builder, outcomes, part, k) for k in range(3)
    )
    arguments = [part, *cgutils.unpack_tuple(builder, values, len(values.type))]
    builder.store(frame.call(builder, results, exception, arguments), status)
    builder.ret(INT64(0))
    return builder.function
