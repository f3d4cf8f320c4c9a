"""Changes to source text, at the places of its syntax nodes, that keep its comments and layout."""

import ast
from itertools import accumulate
from typing import Any


class Text:
    def __init__(self, source: str) -> None:
        # Columns count bytes.
        self.data, self.tree = source.encode(), ast.parse(source)
        self.lines = self.data.splitlines(keepends=True)
        self._line_starts = [0, 0, *accumulate(map(len, self.lines))]
        self._edits: dict[tuple[int, int], str] = {}

    def span(self, node: Any) -> tuple[int, int]:
        starts = self._line_starts
        return starts[node.lineno] + node.col_offset, starts[node.end_lineno] + node.end_col_offset

    def whole_lines(self, first: Any, last: Any = None) -> tuple[int, int]:
        """With the decorators and the comments just above."""
        line = min(each.lineno for each in [first, *getattr(first, "decorator_list", [])])
        while line > 1 and self.lines[line - 2].lstrip().startswith(b"#"):
            line -= 1
        return self._line_starts[line], self._line_starts[(last or first).end_lineno + 1]

    def replace(self, span: tuple[int, int], text: str) -> None:
        self._edits[span] = text

    def edited(self, span: tuple[int, int] | None = None) -> str:
        """An edit that lies inside another has no effect."""
        (position, stop), pieces = span or (0, len(self.data)), []
        for start, end in sorted(self._edits, key=lambda each: (each[0], -each[1])):
            if position <= start and end <= stop:
                pieces += [self.data[position:start].decode(), self._edits[start, end]]
                position = end
        return "".join(pieces) + self.data[position:stop].decode()
