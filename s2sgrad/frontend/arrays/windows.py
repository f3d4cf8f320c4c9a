"""Translates the views that indexing cannot give: reshapes, diagonals, broadcasts and the like.

Such a view starts out as a copy that may overlap its base, which gives the best code. If a write to
one invalidates the other and that is then used, the translation restarts with a `Window` there.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.symbolic import Array, Cell, Window
from s2sgrad.ir.dataflow import closure
from s2sgrad.ir.nodes import FALSE, ONE, TRUE, ZERO, Value, known
from s2sgrad.primitives.indexing import Span
from s2sgrad.primitives.logic import not_equal

_MAY_BE_EITHER = (
    "a write depends on whether this reshape is a view or a copy, and these sizes leave that open",
    "Take a .copy() of it, or write and read through one shape.",
)


def view_of(
    cx: Context, copy: Value, window: Window, is_view: Callable[[], bool | None] = lambda: True
) -> Array:
    """`is_view` says whether NumPy would share the memory, or None if that cannot be told."""
    array, site = cx.state.allocate(copy), cx.site()
    shares = is_view() if site in cx.strategy.exact_views else None
    if shares:
        array.cell.window = window
        window.base.cell.windows.append(array.cell)
    elif shares is None:
        cx.state.add_copy(array, window.base)
        cx.copies.views[array.cell] = site
    array.cell.source = None if shares is False else (window, None)
    array.cell.is_read_only = window.base.cell.is_read_only and shares is not False
    return array


def reshaped(cx: Context, copy: Value, base: Array, *, only_contiguous: bool) -> Array:
    """NumPy's `reshape` is a view wherever strides allow, and `ravel` only of contiguous memory."""

    def is_view() -> bool | None:
        old, new = _long_axes(cx.state.shape(base)), _long_axes(copy.shape)
        if not only_contiguous and (len(old) <= 1 or old == new):
            return True
        is_run = _is_run(base)
        if not (is_run or only_contiguous or len(new) <= 1) or not _is_row_major(cx, base.cell):
            return None
        if not is_run:
            cx.require_supported(_has_gaps(cx, base, only_contiguous), *_MAY_BE_EITHER)
        return is_run

    array = view_of(cx, copy, Window(base, ZERO, row_major_strides(copy.shape)), is_view)
    array.cell.source = array.cell.source and (array.cell.source[0], only_contiguous)
    array.cell.laid_out_like = [base] if _is_run(base) else None
    return array


def place_in_memory(cx: Context, array: Array) -> tuple[Value, list[Value]]:
    """The offset and the strides of a view, in elements of its root."""
    if not _is_row_major(cx, array.cell):
        raise UnsupportedError(
            "the layout of this array in memory is not known", "Use np.ascontiguousarray first."
        )
    root = cx.state.root(array.cell)
    view, strides = array.view.spanned(root), row_major_strides(root.shape)
    offset: Value = ZERO
    steps = {}
    for axis, (each, stride) in enumerate(zip(view.selectors, strides, strict=True)):
        assert each is not None
        offset += (each.start if isinstance(each, Span) else each) * stride
        steps[axis] = each.step * stride if isinstance(each, Span) else ZERO
    return offset, [ZERO if axis is None else steps[axis] for axis in view.axes]


def row_major_strides(shape: Sequence[Value]) -> tuple[Value, ...]:
    strides: list[Value] = [ONE]
    for size in reversed(shape[1:]):
        strides.insert(0, strides[0] * size)
    return tuple(strides)


def lay_out(result: Any, like: Iterable[Any] | None, since: int = 0) -> Any:
    """Note the memory order of the arrays in `result` that are no older than `since`."""
    sources = None if like is None else [x for x in like if isinstance(x, Array) and x.rank > 1]
    for each in leaves(result):
        if isinstance(each, Array) and each.cell.age >= since:
            each.cell.laid_out_like = sources if each.view.is_ordered else None
    return result


def _long_axes(shape: Sequence[Value]) -> list[Value]:
    return [size for size in shape if known(size) != 1]


def _is_run(array: Array) -> bool:
    """Whether the view shows consecutive elements of its root, in order."""
    selectors = array.view.selectors
    first = next((k for k, each in enumerate(selectors) if not isinstance(each, Value)), 0)
    leading = selectors[first]
    is_dense = not isinstance(leading, Span) or leading.step is ONE
    return array.view.is_ordered and is_dense and all(x is None for x in selectors[first + 1 :])


def _has_gaps(cx: Context, array: Array, only_contiguous: bool) -> Value:
    """Whether it is certain that no single stride, or no stride of 1, runs through the view."""
    root = cx.state.root(array.cell)
    view, strides = array.view.spanned(root), row_major_strides(root.shape)
    spans = [(view.selectors[axis], strides[axis]) for axis in view.axes if axis is not None]
    steps = [(x.length, x.step * stride) for x, stride in spans if isinstance(x, Span)]
    has_gaps: Value = FALSE
    for (length, step), (inner_length, inner_step) in pairwise(steps):
        has_gaps |= (length > 1) & (inner_length > 1) & not_equal(step, inner_length * inner_step)
    length, step = steps[-1]
    return has_gaps | ((TRUE if only_contiguous else FALSE) & (length > 1) & not_equal(step, 1))


def _is_row_major(cx: Context, cell: Cell) -> bool:
    """Whether NumPy keeps `cell` in row-major order. For a parameter, each call checks that."""
    cells = closure([cell], lambda one: [each.cell for each in one.laid_out_like or ()])
    parameters = {each for each in cells if each.initial is not None}
    for each in cells - parameters:
        is_new_vector = each.rank == 1 and each.window is None and each not in cx.copies.views
        if each.laid_out_like is None and not is_new_vector:
            return False
        if not all(source.view.is_ordered for source in each.laid_out_like or ()):
            return False
    cx.inputs.row_major |= parameters
    return True
