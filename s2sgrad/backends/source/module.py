"""Puts emitted functions together as one importable module."""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

from s2sgrad.autodiff.checkpoints import OVER_BUDGET
from s2sgrad.backends.source.names import MODULES, support_modules
from s2sgrad.backends.source.scope import ModuleScope
from s2sgrad.backends.source.statements import FunctionWriter
from s2sgrad.ir.calls import functions_of
from s2sgrad.ir.liveness import Liveness
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import RECURSIVE, is_call, is_region
from s2sgrad.lower.memory.arguments import MemoryUse
from s2sgrad.lower.numerics.filters import NEAR_TIE
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.layout import Grow
from s2sgrad.primitives.python import REWIND, call_python


@dataclass
class Module:
    source: str
    entries: list[str]
    failures: dict[str, Failure]
    has_threads: bool = False
    grows_arrays: bool = False  # Whether a tape or a list's buffer may be reallocated.
    may_repeat: bool = False  # Whether calls to Python may have to be given the same answers again.
    memory: MemoryUse = field(default_factory=MemoryUse)  # How the first function uses it.
    needs_guards: bool = False  # Whether zero times infinity could arise in a derivative.


def write_module(functions: Sequence[Function], target: str, *, fastmath: bool) -> Module:
    return ModuleWriter(target, fastmath).write(functions)


class ModuleWriter(ModuleScope):
    def __init__(self, target: str, fastmath: bool) -> None:
        super().__init__(target)
        self.fastmath = fastmath
        self.imported = {"kernel", "prange", "vrange"} if target == "cpu" else set()
        self.definitions: list[str] = []

    def write(self, functions: Sequence[Function]) -> Module:
        callees = [each for function in functions for each in functions_of(function)[:-1]]
        ops = [op for function in (*callees, *functions) for op in function.body.walk()]
        calls = {op["callee"]: op for op in ops if is_call(op)}
        self.import_all(op.primitive.spell(op, self.dialect) for op in ops if _is_spelled(op))
        if self.target == "cpu" and (calls or any(op.primitive is RECURSIVE for op in ops)):
            self.import_all(["descend keep_watch"])
        entries = [self.claim(function.name) for function in functions]
        for op in ops:
            if op.primitive is RECURSIVE:
                self.names[op["label"]] = self.claim(op["label"].name)
        self.callees = {each: self.claim(each.name) for each in callees}
        for function, name in self.callees.items():
            lines = FunctionWriter(self, Liveness(function.body)).write_callee(
                name, calls[function]
            )
            self.definitions.append("\n".join([*self.decorators(name), *lines]))
        for name, function in zip(entries, functions, strict=True):
            self.define(name, function.parameters, function.body, Liveness(function.body))
        return Module(
            self.source(),
            entries,
            self.failures,
            has_threads=any(op.mode.parallel or op.attributes.get("threads", 1) > 1 for op in ops),
            grows_arrays=any(isinstance(op.primitive, Grow) for op in ops),
            may_repeat=any(each in (OVER_BUDGET, NEAR_TIE) for each in self.failures.values())
            or any(op.primitive is call_python and op["routine"] == REWIND for op in ops),
        )

    def import_all(self, templates: Iterable[str]) -> None:
        words = {word for each in templates for word in re.findall(r"\w+", each)}
        self.imported |= words & support_modules(self.target).keys()
        self.reserved |= self.imported

    def define(self, name: str, parameters: list[Value], body: Block, liveness: Liveness) -> None:
        writer = FunctionWriter(self, liveness)
        is_recursive = self.target == "cpu" and name in self.names.values()
        lines = writer.write(name, parameters, body, watches=is_recursive)
        for op in writer.recursions:
            (inner,) = op.blocks
            closure = liveness.captured[op]
            self.define(self.names[op["label"]], inner.parameters + closure, inner, liveness)
        self.definitions.append("\n".join([*self.decorators(name), *lines]))

    def decorators(self, name: str) -> list[str]:
        flags = {"fastmath": self.fastmath, "recursive": name in self.names.values()}
        options = ", ".join(f"{flag}=True" for flag in flags if flags[flag])
        return [f"@kernel({options})"] if self.target == "cpu" else []

    def source(self) -> str:
        code = "\n\n\n".join(self.definitions)
        used = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
        imports = [line for name, line in MODULES.items() if name in used]
        homes = support_modules(self.target)
        support = sorted((homes[name], name) for name in used & self.imported)
        for module, pairs in groupby(support, key=itemgetter(0)):
            imports.append(f"from {module} import {', '.join(name for _, name in pairs)}")
        return "\n\n\n".join(filter(None, ["\n".join(imports), code])) + "\n"


def _is_spelled(op: Op) -> bool:
    return not is_region(op) and op.primitive is not require
