"""Restates kernels for Numba's own front end, which knows neither our `prange` nor our pool."""

import ast
from collections.abc import Iterator

from s2sgrad.backends.llvm.liveness import Liveness
from s2sgrad.deploy.export.editing import Text, callee
from s2sgrad.deploy.script import tuple_of

_HELPERS = {
    "compiling": ("select",),
    "memory": ("empty", "full", "zeros"),
    "parts": ("add_copies", "for_each_part", "own_copy", "room_for_copies", "run_parts"),
}
_COMBINATIONS = {"sums": "{} + {}", "maxima": "np.maximum({}, {})", "minima": "np.minimum({}, {})"}


def adapted(source: str, *, pools_memory: bool) -> str:
    adapter = _Adapter(source)
    aliases = (each for each in ast.walk(adapter.text.tree) if isinstance(each, ast.alias))
    marks = {each.asname or each.name for each in aliases if each.name == "kernel"}
    if not marks:
        return source
    for function in (each for each in adapter.text.tree.body if isinstance(each, ast.FunctionDef)):
        for decorator in (each for each in function.decorator_list if callee(each) in marks):
            if pools_memory:
                adapter.use_the_pool(function)
            for loop in _loops_over("vrange", function):
                adapter.remove_branches(loop)
            for loop in _loops_over("prange", function):
                adapter.outline(loop, function, ast.unparse(decorator))
    imports = [
        f"from s2sgrad.deploy.standalone.{module} import {name} as {adapter.helpers[name]}\n"
        for module, names in _HELPERS.items()
        for name in names
    ]
    return adapter.text.edited() + "".join([*adapter.outlined, "\nimport numpy as np\n", *imports])


def _loops_over(kind: str, function: ast.FunctionDef) -> list[ast.For]:
    return [x for x in ast.walk(function) if isinstance(x, ast.For) and callee(x.iter) == kind]


class _Adapter:
    def __init__(self, source: str) -> None:
        self.text = Text(source)
        self.helpers = {x: self.text.claim(x) for names in _HELPERS.values() for x in names}
        self.outlined: list[str] = []

    def use_the_pool(self, function: ast.FunctionDef) -> None:
        for node in ast.walk(function):
            match node:
                case ast.Call(ast.Attribute(ast.Name("np"), name)) if name in _HELPERS["memory"]:
                    self.text.replace(self.text.span(node.func), self.helpers[name])
                    has_dtype = len(node.args) > (2 if name == "full" else 1)
                    end = self.text.span(node)[1]
                    self.text.replace((end - 1, end), ")" if has_dtype else ", np.float64)")

    def remove_branches(self, loop: ast.For) -> None:
        """Evaluates both sides of a choice that loads, since LLVM cannot prove the load safe."""
        text = self.text
        for node in reversed(list(ast.walk(loop))):
            if isinstance(node, ast.IfExp) and _has_load(node.body, node.orelse):
                parts = (text.edited(text.span(x)) for x in (node.test, node.body, node.orelse))
                text.replace(text.span(node), self.helpers["select"] + tuple_of(parts))
            elif isinstance(node, ast.BoolOp) and _has_load(*node.values[1:]):
                symbol = " & " if isinstance(node.op, ast.And) else " | "
                joined = symbol.join(f"({text.edited(text.span(x))})" for x in node.values)
                text.replace(text.span(node), f"({joined})")

    def outline(self, loop: ast.For, function: ast.FunctionDef, decorator: str) -> None:
        """Makes a `prange` body a kernel. Each part returns its scalar totals through an array."""
        assert isinstance(loop.iter, ast.Call)
        text, h, usage = self.text, self.helpers, Liveness().of(loop)
        part, parts = ast.unparse(loop.target), ast.unparse(loop.iter.args[0])
        given = sorted(usage.reads & _variables(function))
        before, last, after = [], [], []
        # Known sizes make strides constant.
        first = [
            ast.unparse(x)
            for x in function.body
            if isinstance(x, ast.Assert) and Liveness().of(x).reads <= set(given)
        ]
        for name, kind in _totals(loop.iter):
            shares = text.claim(f"{name}_by_part")
            given.append(shares)
            if name in usage.may_assign:
                given.remove(name)
                before.append(f"{shares} = {h['for_each_part']}({name}, {parts}, {kind == 'sums'})")
                first.append(f"{name} = {shares}[{part}]")
                last.append(f"{shares}[{part}] = {name}")
                combination = _COMBINATIONS[kind].format(name, f"{shares}[{part}]")
                after += [f"{name} = {shares}[0]", f"for {part} in range(1, {parts}):"]
                after.append(f"    {name} = {combination}")
            else:
                before.append(f"{shares} = {h['room_for_copies']}({name}, {parts})")
                first.append(f"{name} = {h['own_copy']}({name}, {shares}, {part})")
                after.append(f"{h['run_parts']}({h['add_copies']}, {parts}, ({name}, {shares}))")
        name = text.claim(f"{function.name}_part")
        header = f"\n\n@{decorator}\ndef {name}({', '.join([part, *given])}):"
        self.outlined.append("\n    ".join([header, *first, *text.body(loop), *last]) + "\n")
        launch = f"{h['run_parts']}({name}, {parts}, {tuple_of(given)})"
        text.rewrite(loop, [*before, launch, *after])


def _has_load(*nodes: ast.expr) -> bool:
    return any(isinstance(each, ast.Subscript) for node in nodes for each in ast.walk(node))


def _variables(function: ast.FunctionDef) -> set[str]:
    names = (each for each in ast.walk(function) if isinstance(each, ast.Name))
    assigned = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    return assigned | {each.arg for each in function.args.args}


def _totals(prange: ast.Call) -> Iterator[tuple[str, str]]:
    for keyword in prange.keywords:
        assert isinstance(keyword.value, ast.Tuple)
        yield from ((ast.unparse(each), str(keyword.arg)) for each in keyword.value.elts)
