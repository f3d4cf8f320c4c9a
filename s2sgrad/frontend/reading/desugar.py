"""Rewrites comprehensions, `match` and `yield from` as the loops and branches that they mean."""

import itertools
from typing import Any

import gast

from s2sgrad.frontend.reading.syntax import Node
from s2sgrad.library import containers, intrinsics

ITEMS = "_comprehension_items"


def desugared(function: Node, owner: str | None) -> Node:
    """Rewrites a function's tree. `owner` is the enclosing class, for mangling private names."""
    return _Rewriter(owner).visit(function)


class Comprehension(gast.FunctionDef):  # type: ignore[misc]
    """The generator function that replaces a comprehension, in the place of an expression."""

    exports: list[str]  # What `:=` assigns in the function around it.


def _name(name: str, context: type = gast.Load) -> Node:
    return gast.Name(name, context(), None, None)


def _constant(value: Any) -> Node:
    return gast.Constant(value, None)


def _call(function: Any, *arguments: Node) -> Node:
    return gast.Call(_constant(function), list(arguments), [])


def _for(target: Node, iterable: Node, body: Node) -> Node:
    return gast.For(target, iterable, [body], [], None)


def _names_in(tree: Node) -> set[str]:
    return {each.id for each in gast.walk(tree) if isinstance(each, gast.Name)}


def _placed(new: Node, old: Node) -> Node:
    for node in gast.walk(new):
        if getattr(node, "lineno", None) is None:
            gast.copy_location(node, old)
    return new


class _Rewriter(gast.NodeTransformer):  # type: ignore[misc]
    def __init__(self, owner: str | None) -> None:
        self.owner, self.numbers = owner, itertools.count()

    def visit_Attribute(self, node: Node) -> Node:  # noqa: N802
        if self.owner and node.attr.startswith("__") and not node.attr.endswith("__"):
            node.attr = f"_{self.owner.lstrip('_')}{node.attr}"
        return self.generic_visit(node)

    def visit(self, node: Node) -> Node:
        if isinstance(node, gast.Constant | gast.expr_context | gast.operator):
            return node
        node = super().visit(node)
        if isinstance(node, gast.GeneratorExp | gast.ListComp | gast.SetComp | gast.DictComp):
            return _placed(self.comprehension(node), node)
        if isinstance(node, gast.Expr) and isinstance(node.value, gast.YieldFrom):
            each = gast.Expr(gast.Yield(_name("<item>")))
            return _placed(_for(_name("<item>", gast.Store), node.value.value, each), node)
        return (
            [_placed(x, node) for x in self.match(node)] if isinstance(node, gast.Match) else node
        )

    def comprehension(self, node: Node) -> Node:
        is_dict = isinstance(node, gast.DictComp)
        body = gast.Expr(
            gast.Yield(gast.Tuple([node.key, node.value], gast.Load()) if is_dict else node.elt)
        )
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                body = gast.If(test, [body], [])
            # The outermost iterable is evaluated at once, and outside.
            body = _for(
                clause.target, _name(ITEMS) if clause is node.generators[0] else clause.iter, body
            )
        exports = [each.target.id for each in gast.walk(body) if isinstance(each, gast.NamedExpr)]
        parameters = gast.arguments([_name(ITEMS, gast.Param)], [], None, [], [], None, [])
        function = Comprehension(
            "comprehension", parameters, [gast.Nonlocal(exports), body], [], None, None, []
        )
        function.exports = exports
        source = node.generators[0].iter
        if is_dict and _names_in(source).isdisjoint(_names_in(body)):
            source = _call(intrinsics.taken_whole, source)
        generator = gast.Call(function, [source], [])
        collector = {gast.ListComp: list, gast.SetComp: set, gast.DictComp: dict}.get(type(node))
        return generator if collector is None else _call(collector, generator)

    def match(self, node: Node) -> list[Node]:
        subject, rest = f"<subject{next(self.numbers)}>", list[Node]()
        for case in reversed(node.cases):
            tests = [*self.tests(case.pattern, _name(subject)), case.guard or _constant(True)]
            rest = [_placed(gast.If(_all(tests), case.body, rest), case.pattern)]
        return [gast.Assign([_name(subject, gast.Store)], node.subject, None), *rest]

    def tests(self, pattern: Node, subject: Node) -> list[Node]:
        """Conditions that hold if the pattern matches, and bind its names on the way."""

        def item(key: Any) -> Node:
            return gast.Subscript(
                subject, key if isinstance(key, gast.AST) else _constant(key), gast.Load()
            )

        if isinstance(pattern, gast.MatchValue):
            return [gast.Compare(subject, [gast.Eq()], [pattern.value])]
        if isinstance(pattern, gast.MatchSingleton):
            return [gast.Compare(subject, [gast.Is()], [_constant(pattern.value)])]
        if isinstance(pattern, gast.MatchOr):
            return [
                gast.BoolOp(gast.Or(), [_all(self.tests(x, subject)) for x in pattern.patterns])
            ]
        if isinstance(pattern, gast.MatchAs | gast.MatchStar):
            inner = getattr(pattern, "pattern", None)
            binding = pattern.name and gast.NamedExpr(_name(pattern.name, gast.Store), subject)
            bound = [_call(containers.matches_anything, binding)] if binding else []
            return (self.tests(inner, subject) if inner else []) + bound
        if isinstance(pattern, gast.MatchSequence):
            count = len(pattern.patterns)
            star = next(
                (k for k, x in enumerate(pattern.patterns) if isinstance(x, gast.MatchStar)), count
            )
            tests = [
                _call(containers.matches_length, subject, _constant(count), _constant(star < count))
            ]
            rest = _call(list, item(slice(star, star + 1 - count or None)))
            parts = [
                item(k) if k < star else rest if k == star else item(k - count)
                for k in range(count)
            ]
            patterns = pattern.patterns
        elif isinstance(pattern, gast.MatchClass):
            tests = [_call(isinstance, subject, pattern.cls)]
            parts = [
                _call(containers.matched_field, subject, pattern.cls, _constant(k))
                for k in range(len(pattern.patterns))
            ]
            parts += [gast.Attribute(subject, name, gast.Load()) for name in pattern.kwd_attrs]
            patterns = pattern.patterns + pattern.kwd_patterns
        else:
            tests = [_call(isinstance, subject, _constant(dict))]
            tests += [gast.Compare(key, [gast.In()], [subject]) for key in pattern.keys]
            parts, patterns = list(map(item, pattern.keys)), pattern.patterns
            if pattern.rest:
                parts.append(
                    _call(containers.without, subject, gast.Tuple(pattern.keys, gast.Load()))
                )
                patterns = [*patterns, gast.MatchAs(None, pattern.rest)]
        return tests + [x for pair in zip(patterns, parts, strict=True) for x in self.tests(*pair)]


def _all(tests: list[Node]) -> Node:
    return gast.BoolOp(gast.And(), tests or [_constant(True)])
