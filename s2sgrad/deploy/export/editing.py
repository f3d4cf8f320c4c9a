"""Changes to source text, at the places of its syntax nodes, that keep its comments and layout."""

import ast
import functools
import textwrap
from itertools import accumulate
from typing import Any

from s2sgrad.deploy.script import claim


def callee(node: ast.AST) -> str | None:
    """The name of the function that the node calls, if it is a call of a plain name."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


class Text:
    def __init__(self, source: str) -> None:
        # Columns count bytes.
        self.data, self.tree = source.encode(), ast.parse(source)
        self.lines = self.data.splitlines(keepends=True)
        self._line_starts = [0, 0, *accumulate(map(len, self.lines))]
        self._edits: dict[tuple[int, int], str] = {}

    @functools.cached_property
    def _taken(self) -> set[Any]:
        fields = "id", "arg", "name", "asname"
        return {getattr(node, field, None) for node in ast.walk(self.tree) for field in fields}

    def claim(self, hint: str) -> str:
        return claim(hint, self._taken)

    def span(self, node: Any) -> tuple[int, int]:
        starts = self._line_starts
        return starts[node.lineno] + node.col_offset, starts[node.end_lineno] + node.end_col_offset

    def whole_lines(self, first: Any, last: Any = None) -> tuple[int, int]:
        """The span of the lines from `first` to `last`, with the decorators and comments above."""
        line = min(each.lineno for each in [first, *getattr(first, "decorator_list", [])])
        while line > 1 and self.lines[line - 2].lstrip().startswith(b"#"):
            line -= 1
        return self._line_starts[line], self._line_starts[(last or first).end_lineno + 1]

    def replace(self, span: tuple[int, int], text: str) -> None:
        self._edits[span] = text

    def body(self, loop: ast.For) -> list[str]:
        return textwrap.dedent(self.edited(self.whole_lines(loop.body[0], loop))).splitlines()

    def rewrite(self, statement: ast.stmt, lines: list[str]) -> None:
        self.replace(self.span(statement), f"\n{' ' * statement.col_offset}".join(lines))

    def insert(self, statement: ast.stmt, lines: list[str]) -> None:
        """Puts the lines before the statement, its comments, and any lines inserted earlier."""
        start, _ = self.whole_lines(statement)
        text = "".join(f"{' ' * statement.col_offset}{each}\n" for each in lines)
        self.replace((start, start), text + self._edits.get((start, start), ""))

    def edited(self, span: tuple[int, int] | None = None) -> str:
        """The text of a span, or all, after the edits. An edit inside another has no effect."""
        (position, stop), pieces = span or (0, len(self.data)), []
        for start, end in sorted(self._edits, key=lambda each: (each[0], -each[1])):
            if position <= start and end <= stop:
                pieces += [self.data[position:start].decode(), self._edits[start, end]]
                position = end
        return "".join(pieces) + self.data[position:stop].decode()
