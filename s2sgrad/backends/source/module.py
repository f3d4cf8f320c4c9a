"""Puts emitted functions together as one importable module."""

import re
import symtable
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import itemgetter

from s2sgrad.autodiff.checkpoints import OVER_BUDGET
from s2sgrad.backends.source.names import MODULES, support_modules
from s2sgrad.backends.source.scope import MARK, ModuleScope, message_of
from s2sgrad.backends.source.statements import FunctionWriter
from s2sgrad.ir.calls import calls_in, functions_of
from s2sgrad.ir.incremental import remembered
from s2sgrad.ir.liveness import Liveness
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import RECURSIVE, Label, is_region
from s2sgrad.lower.memory.arguments import MemoryUse
from s2sgrad.lower.numerics.filters import NEAR_TIE
from s2sgrad.optimize.examples import REPEATED_AXIS
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.layout import Grow
from s2sgrad.primitives.python import REWIND, call_python


@dataclass
class Module:
    template: str  # The source, with a marked key in place of each message.
    entries: list[str]
    failures: dict[str, Failure]  # By their keys.
    has_threads: bool = False
    grows_arrays: bool = False  # Whether a tape or a list's buffer may be reallocated.
    may_repeat: bool = False  # Whether calls to Python may have to be given the same answers again.
    memory: MemoryUse = field(default_factory=MemoryUse)  # How the first function uses it.
    needs_guards: bool = False  # Whether zero times infinity could arise in a derivative.

    @cached_property
    def source(self) -> str:
        return _filled(self.template, self._messages.__getitem__)

    @property
    def without_lines(self) -> str:
        """The same code, which raises keys. It stays as it is when the user's lines move."""
        return _filled(self.template, str)

    def failure(self, error: Exception) -> Failure | None:
        """What an exception from either form of the code stands for."""
        text = error.args[0] if error.args and isinstance(error.args[0], str) else ""
        keys = (key for key, message in self._messages.items() if message == text)
        return self.failures.get(text) or self.failures.get(next(keys, ""))

    @cached_property
    def _messages(self) -> dict[str, str]:
        """By key. Unlike failures get unlike messages."""
        messages, meanings = {}, dict[str, tuple[Failure, int]]()
        for key, failure in self.failures.items():
            message, meaning = message_of(failure), (failure, id(failure.make))
            while meanings.setdefault(message, meaning) != meaning:
                message += " "
            messages[key] = message
        return messages


def _filled(template: str, message: Callable[[str], str]) -> str:
    parts = template.split(MARK)
    parts[1::2] = [repr(message(key)) for key in parts[1::2]]
    return "".join(parts)


@dataclass
class _Part:
    """Some definitions of a module, and what they need."""

    code: str
    imports: set[str]
    failures: dict[str, Failure]
    has_threads: bool
    grows_arrays: bool
    rewinds: bool


def write_module(functions: Sequence[Function], target: str, *, fastmath: bool) -> Module:
    return ModuleWriter(target, fastmath).write(functions)


class ModuleWriter(ModuleScope):
    """Each callee is written by itself, so that its text depends on no other function's."""

    def __init__(self, target: str, fastmath: bool, owner: str = "") -> None:
        super().__init__(target, owner)
        self.fastmath = fastmath
        self.imported = {"kernel", "prange", "vrange"} if target == "cpu" else set()
        self.definitions: list[str] = []

    def write(self, functions: Sequence[Function]) -> Module:
        everything = [each for function in functions for each in functions_of(function)]
        calls = {op["callee"]: op for each in everything for op in calls_in(each)}
        ops = self._begin(functions)
        own = set(self.reserved)
        # A callee may need any of the support code.
        self.reserved.update(support_modules(self.target) if calls else ())
        entries = [self.claim(function.name) for function in functions]
        self.callees = {each: self.claim(each.name) for each in everything if each in calls}
        for each in everything:
            self.names |= {label: self.claim(label.name) for label in _labels(each)}
        self.reserved = own | {*entries, *self.callees.values(), *self.names.values()}
        parts = [self._callee(calls[each]) for each in self.callees]
        for name, function in zip(entries, functions, strict=True):
            self.define(name, function.parameters, function.body, Liveness(function.body))
        parts.append(self._finish(ops))
        failures = {key: each for part in parts for key, each in part.failures.items()}
        imports = self._import_lines(set().union(*(part.imports for part in parts)))
        return Module(
            "\n\n\n".join(filter(None, [imports, *(part.code for part in parts)])) + "\n",
            entries,
            failures,
            has_threads=any(part.has_threads for part in parts),
            grows_arrays=any(part.grows_arrays for part in parts),
            may_repeat=any(
                each in (OVER_BUDGET, NEAR_TIE, REPEATED_AXIS) for each in failures.values()
            )
            or any(part.rewinds for part in parts),
        )

    def _callee(self, call: Op) -> _Part:
        callee = call["callee"]
        name, own = (
            self.callees[callee],
            ModuleWriter(self.target, self.fastmath, self.callees[callee]),
        )
        own.callees = {op["callee"]: self.callees[op["callee"]] for op in calls_in(callee)}
        own.names = {label: self.names[label] for label in _labels(callee)}
        names = [name, *own.callees.values(), *own.names.values()]

        def write() -> _Part:
            own.reserved.update(names)
            ops = own._begin([callee])
            own.define(name, callee.parameters, callee.body, Liveness(callee.body), call)
            return own._finish(ops)

        return remembered("source", callee, [names, self.target, self.fastmath], write)

    def _begin(self, functions: Sequence[Function]) -> list[Op]:
        """Reserves the names of the support code that they may need, and gives their operations."""
        ops = [op for function in functions for op in function.body.walk()]
        self.import_all(op.primitive.spell(op, self.dialect) for op in ops if _is_spelled(op))
        if self.target == "cpu" and (self.owner or any(op.primitive is RECURSIVE for op in ops)):
            self.import_all(["descend keep_watch"])
        return ops

    def _finish(self, ops: list[Op]) -> _Part:
        code = "\n\n\n".join(self.definitions)
        tree = symtable.symtable(_filled(code, str), "<emitted>", "exec")
        used = {name for scope in (tree, *tree.get_children()) for name in scope.get_identifiers()}
        return _Part(
            code,
            used & {*self.imported, *MODULES},
            self.failures,
            has_threads=any(op.mode.parallel or op.attributes.get("threads", 1) > 1 for op in ops),
            grows_arrays=any(isinstance(op.primitive, Grow) for op in ops),
            rewinds=any(op.primitive is call_python and op["routine"] == REWIND for op in ops),
        )

    def import_all(self, templates: Iterable[str]) -> None:
        words = {word for each in set(templates) for word in re.findall(r"\w+", each)}
        self.imported |= words & support_modules(self.target).keys()
        self.reserved |= self.imported

    def define(
        self,
        name: str,
        parameters: list[Value],
        body: Block,
        liveness: Liveness,
        call: Op | None = None,
        outer: FunctionWriter | None = None,
    ) -> None:
        """For a callee, `call` is one of its calls. A recursion lies in an `outer` function."""
        writer = FunctionWriter(self, liveness)
        writer.hints = outer.hints if outer else {}
        is_recursive = self.target == "cpu" and name in self.names.values()
        if call is None:
            lines = writer.write(name, parameters, body, descends=is_recursive)
        else:
            lines = writer.write_callee(name, call)
        for op in writer.recursions:
            (inner,) = op.blocks
            closure = liveness.captured[op]
            self.define(
                self.names[op["label"]], inner.parameters + closure, inner, liveness, outer=writer
            )
        self.definitions.append("\n".join([*self.decorators(name, body), *lines]))

    def decorators(self, name: str, body: Block) -> list[str]:
        options = ["fastmath=True"] * self.fastmath
        if name in self.names.values():
            kinds = (f"{x.dtype.name}[{x.rank}]" if x.rank else x.dtype.name for x in body.yields)
            options.append(f"returns={' '.join(kinds)!r}")
        return [f"@kernel({', '.join(options)})"] if self.target == "cpu" else []

    def _import_lines(self, used: set[str]) -> str:
        imports = [line for name, line in MODULES.items() if name in used]
        homes = support_modules(self.target)
        support = sorted((homes[name], name) for name in used - MODULES.keys())
        for module, pairs in groupby(support, key=itemgetter(0)):
            imports.append(f"from {module} import {', '.join(name for _, name in pairs)}")
        return "\n".join(imports)


def _labels(function: Function) -> list[Label]:
    return [op["label"] for op in function.body.walk() if op.primitive is RECURSIVE]


def _is_spelled(op: Op) -> bool:
    return not is_region(op) and op.primitive is not require
