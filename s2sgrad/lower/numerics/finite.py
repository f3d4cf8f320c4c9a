"""Makes a derivative with plain products test its own results for NaN and inf.

A failed test makes the call run again with guarded products.

    d_x = a * d_y           d_x = a * d_y
    return d_x        ->    require(isfinite(d_x))
                            return d_x
"""

from functools import partial, reduce

from s2sgrad.core.errors import NotFiniteError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.editing import insert
from s2sgrad.ir.nodes import ONE, TRUE, Function, Op, Value
from s2sgrad.ir.rewriter import inline
from s2sgrad.primitives.checks import Failure, all_finite, require
from s2sgrad.primitives.creation import element_count
from s2sgrad.primitives.functions import isfinite
from s2sgrad.primitives.indexing import load
from s2sgrad.primitives.layout import reshape
from s2sgrad.primitives.logic import maximum

NOT_FINITE = Failure(NotFiniteError, "a result is not finite")


def check_finite(function: Function, threads: int) -> Function:
    """Appends a test of each float output to a lowered function. Works in place."""
    for output in filter(lambda each: each.is_float, list(function.outputs)):
        test = (
            insert(function.body, None, all_finite, output, threads=threads)
            if output.rank
            else insert(function.body, None, isfinite, output)
        )
        function.body.ops.append(Op(require, [test, TRUE], {"failure": NOT_FINITE}))
    return function


def check_finite_on_device(function: Function) -> Function:
    """Tests all outputs in one loop, which takes one launch."""
    b = Builder()
    parameters = [b.parameter(each.type, each.name) for each in function.parameters]
    outputs = inline(b, function, parameters)

    floats = [each for each in outputs if each.is_float]
    flat = [reshape(each, element_count(each)) if each.rank else each for each in floats]

    def check(k: Value, output: Value) -> list[Value]:
        element = load(output, [k]) if output.rank else output
        b.effect(require, isfinite(element), TRUE, failure=NOT_FINITE)
        return []

    def check_all(k: Value) -> list[Value]:
        for output in flat:
            b.branch(k < element_count(output), partial(check, k, output), list)
        return []

    counts: list[Value] = [ONE, *map(element_count, flat)]
    b.loop(reduce(maximum, counts), [], check_all)
    return b.finish(function.name, outputs)
