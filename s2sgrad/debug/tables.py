"""Formats a report as a table, with a row for each leaf's gradient at its last assignment."""

import html
from collections.abc import Iterator
from typing import Any

import numpy as np

from s2sgrad.core.records import Packed
from s2sgrad.core.trees import children
from s2sgrad.debug.logs import Array, Logs
from s2sgrad.signature.placeholders import Output

HEADINGS = ("name", "line", "assignments", "dtype", "shape", "norm", "range", "non-finite")

Row = tuple[str, ...]


def rows(logs: Logs, records_by_name: dict[str, Array]) -> list[Row]:
    found: list[Row] = [HEADINGS]
    for name, records in records_by_name.items():
        site, gradients = logs.site(records[-1]), logs.leaves(records[-1], gradients=True)
        for path, leaf in _paths(site.tree, name):
            place = path, str(site.location.line), str(len(records))
            found.append((*place, *_summary(np.asarray(gradients[leaf.position]))))
    return found


def _paths(tree: Any, path: str) -> Iterator[tuple[str, Output]]:
    if isinstance(tree, Output):
        yield path, tree
    elif isinstance(tree, Packed):
        yield path, tree.values
    elif (items := children(tree)) is not None:
        has_keys = isinstance(tree, tuple | list | dict) and not hasattr(tree, "_fields")
        for key, item in zip(getattr(tree, "_fields", items), items.values(), strict=True):
            yield from _paths(item, f"{path}[{key!r}]" if has_keys else f"{path}.{key}")


def _summary(gradient: Array) -> Row:
    """The norm and the range are those of the finite elements."""
    finite = gradient[np.isfinite(gradient)].astype(float)
    norm = f"{np.hypot.reduce(np.abs(finite)):.4g}" if finite.size else "-"
    span = f"{finite.min():.4g} to {finite.max():.4g}" if finite.size else "-"
    return gradient.dtype.name, str(gradient.shape), norm, span, str(gradient.size - finite.size)


def as_text(table: list[Row]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])] for name, *cells in table)
    return "\n".join(map("  ".join, lines))


def as_html(table: list[Row]) -> str:
    def line(row: Row, tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>"

    body = "".join(line(row, "td") for row in table[1:])
    return f"<table><thead>{line(table[0], 'th')}</thead><tbody>{body}</tbody></table>"
