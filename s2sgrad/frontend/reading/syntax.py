"""Analyses a function's syntax: its scopes, the liveness of its variables, and its jumps."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import gast

from s2sgrad.core.errors import Location

Node = Any  # `gast` has no type annotations.

_SCOPES = (gast.FunctionDef, gast.AsyncFunctionDef, gast.Lambda, gast.ClassDef)
_LOOPS = (gast.For, gast.While)
_YIELDS = (gast.Yield, gast.YieldFrom)
_LEAVES = (gast.Name, gast.Constant, *_SCOPES)


class Definition:
    """A `def` or a `lambda`, with the names that are live at each of its statements."""

    def __init__(self, node: Node, file: str, lines: list[str]) -> None:
        self.node, self.file, self.lines = node, file, lines
        self.name: str = getattr(node, "name", "function")
        is_lambda = isinstance(node, gast.Lambda)
        self.body = (
            [gast.copy_location(gast.Return(node.body), node.body)] if is_lambda else node.body
        )
        nodes = list(within_scope(self.body))
        declared = [each for each in nodes if isinstance(each, gast.Nonlocal | gast.Global)]
        self.globals = {n for each in declared if isinstance(each, gast.Global) for n in each.names}
        parameters = {each.id for each in within_scope([node.args]) if _is_name(each, gast.Param)}
        outer = {name for each in declared for name in each.names}
        self.locals = (parameters | _assigned_by(nodes)) - outer
        inner = [each for each in nodes if isinstance(each, _SCOPES)]
        self.locals |= {name for each in inner for name in getattr(each, "exports", ())} - outer
        # An inner function or `super()` may use these at any time, so they are live throughout.
        self.shared = {n.id for each in inner for n in gast.walk(each) if isinstance(n, gast.Name)}
        if any(_is_name(each, gast.Load) and each.id == "super" for each in nodes):
            self.shared |= {each.id for each in (node.args.posonlyargs + node.args.args)[:1]}
        # So may `locals()`, the handler of a `try` or a `with`, and what follows it.
        self.reads_locals = any(
            isinstance(x, gast.Call)
            and getattr(x.func, "id", "") in ("locals", "vars")
            and not x.args
            for x in nodes
        )
        if self.reads_locals or any(map(_may_catch, nodes)):
            self.shared |= self.locals
        self.is_generator = any(isinstance(each, _YIELDS) for each in nodes)
        self.unused_results = {each.value for each in nodes if isinstance(each, gast.Expr)}
        self.live_after: dict[Node, frozenset[str]] = {}
        self.live_in_loop: dict[Node, frozenset[str]] = {}  # Between one pass and the next.
        self._nested: dict[Node, Definition] = {}
        self._live_before(self.body, frozenset(), frozenset())

    def location(self, node: Node) -> Location:
        is_simple = isinstance(node, gast.stmt) and not hasattr(node, "body")
        lines = self.lines[node.lineno - 1 : node.end_lineno if is_simple else node.lineno]
        return Location(self.file, node.lineno, " ".join(line.strip() for line in lines))

    @cached_property
    def free_names(self) -> list[str]:
        """All that it and the functions inside it may look up in an enclosing scope."""
        names = (x.id for each in self.body for x in gast.walk(each) if isinstance(x, gast.Name))
        return [name for name in dict.fromkeys(names) if name not in self.locals]

    @cached_property
    def has_nonlocals(self) -> bool:
        """Whether it or a function inside it may assign to a variable of another."""
        return any(isinstance(x, gast.Nonlocal) and x.names for x in gast.walk(self.node))

    def nested(self, node: Node) -> "Definition":
        if node not in self._nested:
            self._nested[node] = Definition(node, self.file, self.lines)
        return self._nested[node]

    def _live_before(
        self, statements: list[Node], live: frozenset[str], at_jump: frozenset[str]
    ) -> frozenset[str]:
        for statement in reversed(statements):
            self.live_after[statement] = live
            if isinstance(statement, gast.If):
                arms = [
                    self._live_before(arm, live, at_jump)
                    for arm in (statement.body, statement.orelse)
                ]
                live = arms[0] | arms[1] | _read_names([statement.test])
            elif isinstance(statement, _LOOPS):
                live = self._live_before_loop(statement, live, at_jump)
            elif isinstance(statement, gast.With):
                live = self._live_before(statement.body, live, at_jump) | _read_names(
                    statement.items
                )
            elif isinstance(statement, gast.Try):
                for block in _blocks(statement):
                    self._live_before(block, live, at_jump)
            elif isinstance(statement, gast.Break | gast.Continue):
                live = at_jump
            elif isinstance(statement, gast.Return | gast.Raise):
                live = _read_names([statement])
            elif isinstance(statement, gast.Assign):
                live = (live - assigned_names(statement.targets)) | _read_names([statement])
            else:
                live |= {n.id for n in gast.walk(statement) if isinstance(n, gast.Name)}
        return live

    def _live_before_loop(
        self, loop: Node, live: frozenset[str], at_jump: frozenset[str]
    ) -> frozenset[str]:
        is_for = isinstance(loop, gast.For)
        head = live | self._live_before(loop.orelse, live, at_jump)
        head |= _read_names([loop.target if is_for else loop.test])
        head |= self.live_in_loop.get(loop, frozenset())
        while True:
            body = self._live_before(loop.body, head, head)
            body -= assigned_names([loop.target]) if is_for else set()
            if body <= head:
                break
            head |= body
        self.live_in_loop[loop] = head
        return head | _read_names([loop.iter]) if is_for else head


def within_scope(nodes: Iterable[Node]) -> Iterator[Node]:
    """The nodes and all below them, without entering inner functions."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, _LEAVES):
            pending.extend(gast.iter_child_nodes(node))


def _may_catch(node: Node) -> bool:
    if isinstance(node, gast.withitem):
        maker = getattr(node.context_expr, "func", None)
        return getattr(maker, "attr", None) not in ("errstate", "catch_warnings")
    return isinstance(node, gast.Try)


def _blocks(statement: Node) -> list[list[Node]]:
    handlers = [each.body for each in getattr(statement, "handlers", [])]
    return [getattr(statement, part, []) for part in ("body", "orelse", "finalbody")] + handlers


def _is_name(node: Node, context: type) -> bool:
    return isinstance(node, gast.Name) and isinstance(node.ctx, context)


def _read_names(nodes: Iterable[Node]) -> frozenset[str]:
    names, pending = set(), list(nodes)
    for node in pending:
        if _is_name(node, gast.Load):
            names.add(node.id)
        elif not isinstance(node, gast.Constant):
            pending += gast.iter_child_nodes(node)
    return frozenset(names)


def assigned_names(nodes: Iterable[Node]) -> set[str]:
    return _assigned_by(within_scope(nodes))


def _assigned_by(nodes: Iterable[Node]) -> set[str]:
    names = set()
    for node in nodes:
        if isinstance(node, gast.Name) and isinstance(node.ctx, gast.Store | gast.Del):
            names.add(node.id)
        elif type(node) is gast.FunctionDef:
            names.add(node.name)
        elif isinstance(node, gast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return names


def written_names(nodes: Iterable[Node]) -> set[str]:
    """The names `a` in assignments such as `a[i] = ...` and `a[i][j] += ...`."""
    names = set()
    for node in within_scope(nodes):
        if isinstance(node, gast.Subscript) and isinstance(node.ctx, gast.Store):
            while isinstance(node, gast.Subscript):
                node = node.value
            if isinstance(node, gast.Name):
                names.add(node.id)
    return names


def with_callee(call: Node, function: Any) -> Node:
    """Returns `call` with its callee replaced by a value, so that it is not evaluated twice."""
    return gast.copy_location(
        gast.Call(gast.Constant(function, None), call.args, call.keywords), call
    )


def always_jumps(statements: list[Node]) -> bool:
    last = statements[-1] if statements else None
    if isinstance(last, gast.If):
        return always_jumps(last.body) and always_jumps(last.orelse)
    return isinstance(last, gast.Break | gast.Continue | gast.Return)


def breaks(statements: list[Node]) -> bool:
    """Whether a `break` among the statements ends the loop around them."""
    for statement in statements:
        blocks = _blocks(statement)[1 if isinstance(statement, _LOOPS + _SCOPES) else 0 :]
        if isinstance(statement, gast.Break) or any(map(breaks, blocks)):
            return True
    return False


def returns(statements: list[Node]) -> bool:
    return any(isinstance(node, gast.Return) for node in within_scope(statements))


def yields(statements: list[Node]) -> bool:
    return any(isinstance(node, _YIELDS) for node in within_scope(statements))
