"""A module's source as its top-level definitions, and the global names that each one uses."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from s2sgrad.deploy.export.editing import Text

_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(eq=False)
class Definition:
    """A statement, or a method of a class that has no base to call it."""

    node: Any
    # Each global or `global.name`, with the local names at that place.
    uses: list[tuple[ast.expr, frozenset[str]]] = field(default_factory=list)
    attributes: set[str] = field(default_factory=set)
    methods: list["Definition"] = field(default_factory=list)


class Source:
    """One module. Its annotations are removed, since they would bring in much that never runs."""

    def __init__(self, source: str) -> None:
        self.text = Text(source)
        self.summary = (ast.get_docstring(self.text.tree) or "").strip()
        self.imports: dict[str, tuple[str, str | None]] = {}  # A module, and a name in it.
        self.definitions: list[Definition] = []
        self.by_name: dict[str, Definition] = {}
        self.effects: list[Definition] = []  # The statements that define no name.
        for node in self.text.tree.body[bool(self.summary) :]:
            if isinstance(node, ast.Import):
                self.imports |= {x.asname or x.name: (x.name, None) for x in node.names}
            elif isinstance(node, ast.ImportFrom):
                self.imports |= {x.asname or x.name: (str(node.module), x.name) for x in node.names}
            elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
                self._define(node)

    def _define(self, node: ast.stmt) -> None:
        definition, names = Definition(node), set(_bound_in([node]))
        self.definitions.append(definition)
        self.by_name |= dict.fromkeys(names, definition)
        self.effects += [] if names else [definition]
        self._scan(node, definition, frozenset(), in_class=False)

    def _scan(self, node: Any, into: Definition, hidden: frozenset[str], *, in_class: bool) -> None:
        skipped = self._drop_annotations(node, in_class)
        base = node.value if isinstance(node, ast.Attribute) else node
        if isinstance(node, ast.Attribute):
            into.attributes.add(node.attr)
        if isinstance(base, ast.Name):
            is_field = in_class and isinstance(base.ctx, ast.Store)
            into.uses += [] if base.id in hidden or is_field else [(node, hidden)]
            return
        inner = hidden | _locals_of(node) if isinstance(node, _SCOPES) else hidden
        outside = [*getattr(node, "decorator_list", [])]
        for child in ast.iter_child_nodes(node):
            owner = into
            if _is_optional_method(child, node) and node is into.node:
                into.methods.append(owner := Definition(child))
            if child not in skipped:
                is_member = isinstance(node, ast.ClassDef) or (
                    in_class and not isinstance(node, _SCOPES)
                )
                self._scan(child, owner, hidden if child in outside else inner, in_class=is_member)

    def _drop_annotations(self, node: Any, in_class: bool) -> list[ast.AST]:
        text = self.text
        if isinstance(node, ast.arguments):
            parameters = [*node.posonlyargs, *node.args, *node.kwonlyargs]
            defaults = [*node.defaults, *node.kw_defaults]
            for parameter, default in zip(parameters[::-1], defaults[::-1], strict=False):
                if default:
                    text.replace((text.span(parameter)[1], text.span(default)[0]), "=")
        if isinstance(node, ast.arg) and node.annotation:
            text.replace(text.span(node), node.arg)
            return [node.annotation]
        if isinstance(node, ast.FunctionDef) and node.returns:
            start, end = text.span(node.returns)
            text.replace((text.data.rindex(b" ->", 0, start), end), "")
            return [node.returns]
        if isinstance(node, ast.AnnAssign):
            start, end = text.span(node.target)[1], text.span(node.annotation)[1]
            text.replace((start, end), ": object" if in_class or not node.value else "")
            return [node.annotation]
        return []


def _is_optional_method(node: ast.AST, owner: ast.AST) -> bool:
    is_method = isinstance(owner, ast.ClassDef) and not owner.bases
    return is_method and isinstance(node, ast.FunctionDef) and not node.name.startswith("__")


def _locals_of(scope: Any) -> set[str]:
    if not isinstance(scope, ast.FunctionDef | ast.Lambda):
        return set(_bound_in([each.target for each in scope.generators]))
    body = scope.body if isinstance(scope, ast.FunctionDef) else [scope.body]
    parameters = {each.arg for each in ast.walk(scope.args) if isinstance(each, ast.arg)}
    shared = {name for each in body if isinstance(each, ast.Global) for name in each.names}
    return parameters.union(_bound_in(body)) - shared


def _bound_in(nodes: list[Any]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.alias):
            yield node.asname or node.name
        elif isinstance(name := getattr(node, "name", None), str):
            yield name
        if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda | ast.comprehension):
            yield from _bound_in(list(ast.iter_child_nodes(node)))
