"""Broadcasts the kernel of a `vectorize` or a `guvectorize` over its operands."""

from typing import Any, NamedTuple

import numpy as np

from s2sgrad.library import functions
from s2sgrad.library.numba.loops import visit_all
from s2sgrad.library.numpy.outputs import delivered


class Operand(NamedTuple):
    """A parameter of a `guvectorize` kernel."""

    axes: tuple[str, ...]  # The names of its core axes.
    dtype: Any
    is_array: bool  # With no core axes, the kernel then gets an array of one element.


def elementwise(kernel: Any, dtype: Any, inputs: Any, out: Any) -> Any:
    result = functions.vectorized(kernel, dtype, (), *inputs)
    return result if out is None else delivered(result, out, True, "same_kind")


def generalized(kernel: Any, operands: Any, inputs: Any, outputs: Any) -> Any:
    """`outputs` has None for each that is to be allocated."""
    count = len(inputs)
    given: list[Any] = [
        None if x is None else np.asarray(x, each.dtype)
        for x, each in zip((*inputs, *outputs), operands, strict=True)
    ]
    known = [(x, each) for x, each in zip(given, operands, strict=True) if x is not None]
    sizes = _core_sizes(known)
    shape = np.broadcast_shapes(*[_outer_shape(x, each) for x, each in known])
    for k in range(count, len(given)):
        if given[k] is None:
            # With a further axis, even a single number has memory that the kernel can write to.
            core = [sizes[name] for name in operands[k].axes] or [1]
            given[k] = np.zeros((*shape, *core), operands[k].dtype)
        elif _outer_shape(given[k], operands[k]) != shape:
            raise ValueError("an output does not have the shape that the operands broadcast to")
        elif not operands[k].axes:
            given[k] = given[k][..., None]

    def visit(index: Any) -> None:
        parts = [_part(given[k], operands[k], index) for k in range(count)]
        kernel(*parts, *[x[index] for x in given[count:]])

    visit_all([range(size) for size in shape], visit)
    results = []
    for out, x, each in zip(outputs, given[count:], operands[count:], strict=True):
        result = x if each.axes else x[..., 0][()]
        if out is not None and out.dtype != each.dtype:
            delivered(result, out, True, "same_kind")
        results.append(result if out is None else out)
    return results[0] if len(results) == 1 else tuple(results)


def _core_sizes(arrays: Any) -> dict[str, Any]:
    sizes: dict[str, Any] = {}
    for x, operand in arrays:
        if x.ndim < len(operand.axes):
            raise ValueError("an operand has fewer axes than its layout")
        for name, size in zip(operand.axes, x.shape[x.ndim - len(operand.axes) :], strict=True):
            if sizes.setdefault(name, size) != size:
                raise ValueError("the operands differ in the size of an axis of the layout")
    return sizes


def _outer_shape(x: Any, operand: Operand) -> Any:
    return x.shape[: x.ndim - len(operand.axes)]


def _part(x: Any, operand: Operand, index: Any) -> Any:
    """What the kernel gets of an input, at `index` in the broadcast shape."""
    shape = _outer_shape(x, operand)
    pairs = zip(index[len(index) - len(shape) :], shape, strict=True)
    own = tuple([0 if size == 1 else k for k, size in pairs])
    return x[(*own, None)] if operand.is_array and not operand.axes else x[own]
