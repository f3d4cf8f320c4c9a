"""Where the elements of an array of objects lie. NumPy works that out, on an array of positions.

A layout is a shape, an offset and strides, which count elements.
"""

from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.library.intrinsics import run_when_compiling

# Each element is a value of its own in the compiled code.
_MOST_ELEMENTS = 256


def _viewed(memory: Any, layout: Any) -> Any:
    shape, offset, strides = layout
    steps = [each * memory.itemsize for each in strides]
    return np.lib.stride_tricks.as_strided(memory[offset:], shape, steps)


def numpys_own(items: list[Any], layout: Any) -> Any:
    return _viewed(np.fromiter(items, object, len(items)), layout)


def _positions(layout: Any) -> Any:
    return _viewed(np.arange(_MOST_ELEMENTS), layout)


def _layout_of(a: Any, offset: int) -> Any:
    if a.size > _MOST_ELEMENTS:
        raise UnsupportedError(
            f"an array of over {_MOST_ELEMENTS} objects is not supported", "Use a list."
        )
    return a.shape, offset, tuple(each // a.itemsize for each in a.strides)


@run_when_compiling
def row_major(shape: Any) -> Any:
    return _layout_of(np.empty(shape, int), 0)


@run_when_compiling
def common_shape(*shapes: Any) -> Any:
    return row_major(np.broadcast_shapes(*shapes))[0]


@run_when_compiling
def places(layout: Any, shape: Any = None) -> tuple[int, ...]:
    """The place of each element in row-major order, after broadcasting to `shape` if given."""
    stretched = np.empty(layout[0] if shape is None else shape, int)
    stretched[...] = _positions(layout)
    return tuple(stretched.ravel().tolist())


@run_when_compiling
def after(layout: Any, method: str, *arguments: Any, **keywords: Any) -> tuple[Any, Any]:
    """The layout of a method's result, and the places that a copy takes its memory from.

    A view has no such places. One element has no layout, and just its place.
    """
    before = _positions(layout)
    result = getattr(before, method)(*arguments, **keywords)
    if not isinstance(result, np.ndarray):
        return None, int(result)
    if np.shares_memory(result, before):
        return _layout_of(result, int(result.flat[0])), None
    result = result.copy("K")
    return _layout_of(result, 0), tuple(result.ravel("K").tolist())


@run_when_compiling
def targets(layout: Any, key: Any) -> tuple[Any, tuple[int, ...]]:
    """The shape that `key` picks, or None for one element, and the places in row-major order."""
    picked = _positions(layout)[key]
    shape = picked.shape if isinstance(picked, np.ndarray) else None
    return shape, tuple(np.ravel(picked).tolist())
