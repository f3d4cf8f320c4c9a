"""Operators and ufuncs, which align their operands by label."""

import operator
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import refuse
from s2sgrad.library.pandas.labels import (
    USE_ARRAYS,
    aligned,
    counted,
    is_table,
    joined,
    lifted,
    like,
    reindexed,
    require_labels,
    table_of,
)

_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def operated(function: Any, first: Any, *rest: Any, axis: int = 1) -> Any:
    first = lifted(first)
    if not rest:
        is_logical = function is operator.neg and first.all_values.dtype.kind == "b"
        return like(first, (operator.invert if is_logical else function)(first.all_values))
    second = lifted(rest[0])
    if function is operator.matmul:
        return product(first, second)
    if is_table(first) and is_table(second):
        a, b, labels, is_same = aligned(first, second, axis)
        if not is_same and function in _COMPARISONS:
            raise ValueError("Can only compare identically-labeled objects")
        return table_of(_on_values(function, a, b), labels)
    if is_table(first):
        return like(first, _on_values(function, first.all_values, _plain(second, first, axis)))
    return like(second, _on_values(function, _plain(first, second, axis), second.all_values))


def _plain(other: Any, table: Any, axis: int) -> Any:
    """pandas takes NumPy's numbers for Python's, which adopt the dtype of the table."""
    if isinstance(other, np.floating):
        return float(other)
    if isinstance(other, np.integer):
        return int(other)
    return np.asarray(other)[:, None] if axis == 0 and np.ndim(other) == 1 < table.ndim else other


def _on_values(function: Any, a: Any, b: Any) -> Any:
    result = function(a, b)
    is_division = function is operator.floordiv or function is operator.mod
    if is_division and result.dtype.kind in "iu" and np.any(np.equal(b, 0)):
        refuse("pandas gives floats where integers are divided by zero", "Convert them first.")
    return result


def mapped(function: Any, objs: Any, keywords: Any) -> Any:
    """Apply an elementwise function, such as a ufunc, to tables and other operands."""
    objs = [lifted(each) for each in objs]
    tables = [each for each in objs if is_table(each)]
    if len(objs) == len(tables) == 2 and tables[0].ndim == tables[1].ndim:
        a, b, labels, _ = aligned(tables[0], tables[1])
        values = [a, b]
    else:
        labels = tables[0].all_labels
        for other in tables[1:]:
            if other.ndim != len(labels) or not aligned(tables[0], other)[3]:
                refuse("this is supported only where all have the same labels", USE_ARRAYS)
        values = [each.all_values if is_table(each) else each for each in objs]
    result = function(*values, **keywords)
    if isinstance(result, tuple):
        return tuple([table_of(each, labels) for each in result])
    return table_of(result, labels) if len(tables) > 1 else like(tables[0], result)


def product(first: Any, second: Any) -> Any:
    a = first.all_values if is_table(first) else np.asarray(first)
    b = second.all_values if is_table(second) else np.asarray(second)
    if is_table(first) and is_table(second):
        require_labels(first, second)
        _, left, right = joined(first.all_labels[-1], second.all_labels[0])
        if not (_is_complete(left) and _is_complete(right)):
            raise ValueError("matrices are not aligned")
        a, b = reindexed(a, left, a.ndim - 1), reindexed(b, right, 0)
    result = a @ b
    if not ((is_table(first) and a.ndim == 2) or (is_table(second) and b.ndim == 2)):
        return result
    rows = () if a.ndim == 1 else (first.all_labels[0] if is_table(first) else counted(len(a)),)
    if b.ndim == 1:
        return table_of(result, rows)
    return table_of(
        result, (*rows, second.all_labels[1] if is_table(second) else counted(b.shape[1]))
    )


def _is_complete(positions: Any) -> Any:
    return positions is None or np.all(positions >= 0)
