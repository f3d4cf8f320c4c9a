"""Chooses the types for a call of a `vectorize` or `guvectorize` function."""

from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves_of
from s2sgrad.frontend.arrays.operands import type_of
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.numba.signatures import Compiled, source_of
from s2sgrad.frontend.values.symbolic import Array
from s2sgrad.library.numba import ufuncs


def call_vectorized(cx: Context, ufunc: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    inputs, (out,) = _operands(cx, ufunc, ufunc.nin, 1, arguments, keywords)
    signature = _declared(cx, ufunc, inputs) if ufunc._frozen else None
    kernel = Compiled(source_of(ufunc._dispatcher), signature)
    dtype = signature and np.dtype(str(signature.return_type))
    return cx.call(ufuncs.elementwise, kernel, dtype, inputs, out)


def call_generalized(
    cx: Context, ufunc: Any, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    from numba import types

    builder = ufunc.gufunc_builder
    layout = [*builder.sin, *builder.sout]
    inputs, outputs = _operands(cx, ufunc, len(builder.sin), len(builder.sout), arguments, keywords)
    _refuse_overlaps(cx, ufunc, inputs, outputs)
    signature = _declared(cx, ufunc, inputs) if ufunc._frozen else None
    if signature is not None:
        dtypes = [np.dtype(str(getattr(each, "dtype", each))) for each in signature.args]
        are_arrays = [isinstance(each, types.Array) for each in signature.args]
    elif any(each is None for each in outputs):
        cx.fail(TypeError, f"{ufunc.__name__} declares no types, so it has to be given its outputs")
    else:
        dtypes = [type_of(cx, each)[0] for each in (*inputs, *outputs)]
        are_arrays = list(map(bool, layout))
    operands = tuple(map(ufuncs.Operand, layout, dtypes, are_arrays))
    kernel = Compiled(source_of(ufunc._dispatcher), signature)
    return cx.call(ufuncs.generalized, kernel, operands, inputs, outputs)


def _operands(
    cx: Context, ufunc: Any, nin: int, nout: int, arguments: list[Any], keywords: dict[str, Any]
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The inputs and the outputs of a call, with None for an output that is not given."""
    for name in keywords.keys() - {"out"}:
        raise UnsupportedError(f"the argument `{name}` is not supported here", "Leave it out.")
    out = keywords.get("out", ())
    given = [*map(cx.definite, arguments), *(out if isinstance(out, tuple) else [out])]
    if len(arguments) < nin or len(given) > nin + nout:
        cx.fail(TypeError, f"{ufunc.__name__} takes {nin} inputs and {nout} outputs")
    return tuple(given[:nin]), (*given[nin:], *[None] * (nin + nout - len(given)))


def _declared(cx: Context, ufunc: Any, inputs: tuple[Any, ...]) -> Any:
    """The signature of the loop that NumPy picks, or in jitted code Numba."""
    import numba

    kinds = [type_of(cx, each) for each in inputs]
    dtypes = [dtype for dtype, _ in kinds]
    if not cx.counts.jitted_depth:
        given = [type(x.type(0).item()) if weak and x.kind != "b" else x for x, weak in kinds]
        loop = cx.on_constants(ufunc.ufunc.resolve_dtypes, (*given, *[None] * ufunc.nout))
        dtypes = loop[: len(inputs)]
    types = tuple(map(numba.from_dtype, dtypes))
    loop = numba.np.numpy_support.ufunc_find_matching_loop(ufunc, types)
    for signature in [x.signature for x in ufunc._dispatcher.overloads.values()] if loop else ():
        if [getattr(x, "dtype", x) for x in signature.args[: len(inputs)]] == loop.inputs:
            return signature
    cx.fail(TypeError, f"{ufunc.__name__} declares no signature for {', '.join(map(str, types))}")


def _refuse_overlaps(cx: Context, ufunc: Any, inputs: Any, outputs: Any) -> None:
    """NumPy copies some operands that overlap, and Numba none."""
    read = {each.cell for each in leaves_of(Array, inputs)}
    for each in leaves_of(Array, outputs) if not cx.counts.jitted_depth else ():
        if not read.isdisjoint(cx.state.overlapping(each.cell)):
            raise UnsupportedError(
                f"an output of {ufunc.__name__} may overlap an input", "Pass a copy of the input."
            )
