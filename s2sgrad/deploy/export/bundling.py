"""Joins generated modules, and just the definitions of this package that they use, in one file."""

import ast
import builtins
import hashlib
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib import resources
from itertools import chain
from typing import NamedTuple

from s2sgrad.backends.source.names import variants
from s2sgrad.deploy.export.definitions import Definition, Source

# A name that the module on the right defines replaces that name of the module on the left.
_STAND_INS = {
    f"s2sgrad.{original}": f"s2sgrad.deploy.standalone.{own}"
    for original, own in {
        "backends.support.cpu.fourier": "fourier",
        "backends.cuda.devices": "devices",
        "backends.llvm.machine_code": "compiling",
        "backends.llvm.pipeline": "compiling",
        "backends.llvm.ranges": "compiling",
        "backends.llvm.symbols": "linking",
        "backends.routines": "devices",
        "core.disk": "devices",
    }.items()
}
_DIRECTIVE = re.compile(r"  # (type: ignore|noqa)\b.*")
_DIGEST = '"the digest of this file"'


class Global(NamedTuple):
    module: str
    name: str | None  # None: the module itself.

    @property
    def is_foreign(self) -> bool:
        return self.module.partition(".")[0] not in ("s2sgrad", "generated")


class _Use(NamedTuple):
    module: str
    place: ast.expr
    locals: frozenset[str]


def bundled(generated: dict[str, str], public: Global, adapt: Callable[[str], str]) -> str:
    """One file with all that `public` needs. `generated` has the sources by module name."""
    return _Bundler(generated, adapt).write(public)


def _file_of(module: str) -> resources.abc.Traversable:
    return resources.files("s2sgrad").joinpath(module.partition(".")[2].replace(".", "/") + ".py")


class _Bundler:
    def __init__(self, generated: dict[str, str], adapt: Callable[[str], str]) -> None:
        self.generated, self.adapt = generated, adapt
        self.sources: dict[str, Source] = {}
        self.kept: dict[Definition, str] = {}  # Each with its module.
        self.uses: dict[Global, list[_Use]] = defaultdict(list)
        self.builtins: set[str] = set()

    def source(self, module: str) -> Source:
        if module not in self.sources:
            text = self.generated.get(module)
            text = text or _DIRECTIVE.sub("", _file_of(module).read_text("utf-8"))
            self.sources[module] = Source(self.adapt(text))
        return self.sources[module]

    def resolved(self, module: str, name: str) -> Global | None:
        """Where a global that the module uses is defined. None for a builtin."""
        if (other := _STAND_INS.get(module)) and name in self.source(other).by_name:
            return Global(other, name)
        source = self.source(module)
        if name not in source.imports:
            return Global(module, name) if name in source.by_name else None
        found = Global(*source.imports[name])
        if found.is_foreign or found.name is None:
            return found
        inner = f"{found.module}.{found.name}"
        is_module = found.module.startswith("s2sgrad") and _file_of(inner).is_file()
        return Global(inner, None) if is_module else self.resolved(found.module, found.name)

    def keep(self, definition: Definition, module: str) -> None:
        if definition in self.kept:
            return
        self.kept[definition] = module
        for use, hidden in definition.uses:
            word = use.value if isinstance(use, ast.Attribute) else use
            assert isinstance(word, ast.Name)
            found = self.resolved(module, word.id)
            is_member = found is not None and not found.is_foreign and found.name is None
            if found and is_member and isinstance(use, ast.Attribute):
                found = self.resolved(found.module, use.attr)
            if found is None:
                self.builtins.add(word.id)
                continue
            self.uses[found].append(_Use(module, use if is_member else word, hidden))
            if not found.is_foreign:
                self.keep(self.source(found.module).by_name[str(found.name)], found.module)
        for effect in self.source(module).effects:
            self.keep(effect, module)

    def unused_methods(self) -> Iterator[tuple[Definition, str]]:
        for definition, module in list(self.kept.items()):
            yield from ((each, module) for each in definition.methods if each not in self.kept)

    def write(self, public: Global) -> str:
        self.uses[public] = []
        self.keep(self.source(public.module).by_name[str(public.name)], public.module)
        count = 0
        while count < len(self.kept):
            count, attributes = len(self.kept), {x for each in self.kept for x in each.attributes}
            for method, module in self.unused_methods():
                if method.node.name in attributes:
                    self.keep(method, module)
        # Nothing calls the public function, so a use of its name means the builtin.
        if public.name in self.builtins or self.uses[public]:
            raise ValueError(f"the module needs Python's own {public.name}: rename the function")
        for method, module in self.unused_methods():
            text = self.source(module).text
            start, end = text.whole_lines(method.node)
            text.replace((start - 1, end), "")
        names = self.renamed()
        order = sorted(self.in_order(public.module, []), key=self.generated.__contains__)
        sections = {module: self.section(module) for module in order}
        digest = hashlib.sha256("".join(sections.values()).encode()).hexdigest()[:16]
        # Generated modules hold the user's strings, which must stay as they are.
        for module in sections.keys() - self.generated.keys():
            sections[module] = sections[module].replace(_DIGEST, f'"{digest}"')
        imports = _imports({k: x for k, x in names.items() if k.is_foreign})
        return "\n\n\n".join([imports, *sections.values()])

    def renamed(self) -> dict[Global, str]:
        """Each global keeps its name, unless another has that, or a local would hide it."""
        names: dict[Global, str] = {}
        taken = set(vars(builtins)) & self.builtins
        for found, uses in self.uses.items():
            own = found.name or found.module
            hint = ast.unparse(uses[0].place) if found.is_foreign else own
            stem = f"{found.module.rpartition('.')[2]}_{hint.strip('_')}"
            unfit = taken.union(*(each.locals for each in uses))
            names[found] = name = next(x for x in chain([hint], variants(stem)) if x not in unfit)
            taken.add(name)
            for use in uses:
                text = self.source(use.module).text
                text.replace(text.span(use.place), name)
            if not found.is_foreign:
                self.rename_definition(self.source(found.module), own, name)
        return names

    def rename_definition(self, source: Source, old: str, new: str) -> None:
        node, text = source.by_name[old].node, source.text
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            start = text.data.index(b" ", text.span(node)[0]) + 1
            text.replace((start, start + len(old.encode())), new)

    def in_order(self, module: str, seen: list[str]) -> Iterator[str]:
        """Yields each module after the modules that it uses."""
        seen.append(module)
        for found, uses in self.uses.items():
            is_used = any(each.module == module for each in uses)
            if is_used and not found.is_foreign and found.module not in seen:
                yield from self.in_order(found.module, seen)
        yield module

    def section(self, module: str) -> str:
        source = self.source(module)
        pieces = [f"# {line}".rstrip() + "\n" for line in source.summary.splitlines()]
        end, was_block = -1, False
        for definition in filter(self.kept.__contains__, source.definitions):
            span = source.text.whole_lines(definition.node)
            is_block = isinstance(definition.node, ast.FunctionDef | ast.ClassDef)
            gap = "\n\n" if is_block or was_block else "" if span[0] == end else "\n"
            pieces.append(gap + source.text.edited(span))
            end, was_block = span[1], is_block
        return "".join(pieces).strip()


def _imports(names: dict[Global, str]) -> str:
    """The import statements, with the standard library's first."""
    groups: list[list[str]] = [[], []]
    members = defaultdict(list)
    for (module, member), name in sorted(names.items(), key=str):
        alias = "" if name == (member or module) else f" as {name}"
        if member is None:
            groups[module not in sys.stdlib_module_names].append(f"import {module}{alias}")
        else:
            members[module].append(member + alias)
    for module, words in members.items():
        is_foreign = module.partition(".")[0] not in sys.stdlib_module_names
        groups[is_foreign].append(f"from {module} import {', '.join(words)}")
    return "\n\n".join("\n".join(each) for each in groups if each)
