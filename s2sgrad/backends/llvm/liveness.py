"""Which variables a statement reads and assigns, and which are still needed after it."""

import ast
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Names = frozenset[str]


class Usage(NamedTuple):
    reads: Names  # What the statement may read before assigning it.
    always_assigns: Names
    may_assign: Names
    loops: int = 0


class Chunk(ast.stmt):
    """Statements that become a function of their own."""

    _fields = ("body",)

    def __init__(self, body: list[ast.stmt]) -> None:
        self.body = body


class Stretch(Chunk):
    """Statements that are compiled in place, with all other variables set aside."""


class Liveness:
    def __init__(self) -> None:
        self._usages: dict[ast.AST, Usage] = {}

    def after_each(self, body: Sequence[ast.stmt], after: Names) -> list[Names]:
        """What is live before the body, and then after each of its statements."""
        live = [after]
        for statement in reversed(body):
            usage = self.of(statement)
            live.append(usage.reads | (live[-1] - usage.always_assigns))
        return live[::-1]

    def of(self, statement: ast.stmt) -> Usage:
        if statement not in self._usages:
            self._usages[statement] = self._find(statement)
        return self._usages[statement]

    def of_body(self, body: Iterable[ast.stmt]) -> Usage:
        reads, always, maybe = set[str](), set[str](), set[str]()
        usages = list(map(self.of, body))
        for usage in usages:
            reads |= usage.reads - always
            always |= usage.always_assigns
            maybe |= usage.may_assign
        return Usage(
            frozenset(reads), frozenset(always), frozenset(maybe), sum(x.loops for x in usages)
        )

    def read_by_passes(self, loop: ast.For | ast.While) -> Names:
        """The variables that a pass may read from before it, which stay live all through the loop.

        A `for` evaluates its range just once, so its body may reuse the names of the bounds.
        """
        if isinstance(loop, ast.While):
            return self.of(loop).reads
        return self.of_body(loop.body).reads - _names(loop.target, ast.Store)

    def _find(self, node: ast.stmt) -> Usage:
        if isinstance(node, ast.If | ast.While):
            body, other = self.of_body(node.body), self.of_body(node.orelse)
            return Usage(
                _names(node.test, ast.Load) | body.reads | other.reads,
                body.always_assigns & other.always_assigns,
                body.may_assign | other.may_assign,
                body.loops + other.loops + isinstance(node, ast.While),
            )
        if isinstance(node, ast.For):
            body, counter = self.of_body(node.body), _names(node.target, ast.Store)
            reads = _names(node.iter, ast.Load) | self.read_by_passes(node)
            return Usage(reads, frozenset(), body.may_assign | counter, body.loops + 1)
        if isinstance(node, Chunk):
            return self.of_body(node.body)
        reads, assigned = _names(node, ast.Load), _names(node, ast.Store)
        return Usage(
            reads | assigned if isinstance(node, ast.AugAssign) else reads, assigned, assigned
        )


def _names(node: ast.AST, role: type) -> Names:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return frozenset(each.id for each in names if isinstance(each.ctx, role))
