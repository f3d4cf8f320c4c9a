"""The function that users of an exported module call."""

import inspect
from collections.abc import Collection
from inspect import Parameter
from typing import Any

import numpy as np

from s2sgrad.core.errors import NotFiniteError, OtherSizesError
from s2sgrad.deploy.export.literals import NoLiteralError
from s2sgrad.deploy.export.trees import TreeWriter
from s2sgrad.deploy.script import indented
from s2sgrad.ir.nodes import Function
from s2sgrad.runtime.frozen import Frozen, Version
from s2sgrad.signature.guards import Place
from s2sgrad.signature.specs import specs_in

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_UNCHANGED = "The call has left its arguments as they were."


class _Spelled(str):
    def __repr__(self) -> str:
        return self


class EntryWriter(TreeWriter):
    def __init__(self, frozen: Frozen, fixed: Collection[str]) -> None:
        super().__init__(frozen)
        self.parameters = [x for x in frozen.signature.parameters.values() if x.name not in fixed]
        # The parameters claim their names first, so that no other variable takes them.
        self.variables = {each.name: self.claim(each.name) for each in self.parameters}

    def write(self) -> str:
        frozen, program = self.frozen, self.frozen.program
        parameters = list(map(self.parameter, self.parameters))
        self.perform()
        if program.changes and program.changes.is_other and frozen.target == "cuda":
            # As in a live call, views are taken by NumPy, so arrays on the device come as copies.
            test = f"{self.helper('are_on_the_host')}({', '.join(self.passed.values())})"
            self.lines.extend([f"if not {test}:", f"    return {self.packed(program.result)}"])
        result = self.packed(frozen.result)
        if program.backward is not None:
            result += f", {self.pullback(len(program.backward.dtypes))}"
        self.define(parameters, [*self.lines, f"return {result}"])
        imports = [
            f"from {module} import {x} as {name}" for (module, x), name in self.imports.items()
        ]
        head = ['"""The exported function."""', "import numpy as np", *imports]
        return "\n".join([*head, *self.definitions]) + "\n"

    def define(self, parameters: list[Parameter], body: list[str]) -> None:
        variables = ", ".join(self.variables.values())
        # A parameter may have the name of a builtin that the body needs.
        if list(self.variables) != list(self.variables.values()):
            inner = self.claim("call")
            self.definitions += [f"def {inner}({variables}):", *indented(body)]
            body = [f"return {inner}({', '.join(self.variables)})"]
        self.definitions += [
            f"def {self.frozen.name}{inspect.Signature(parameters)}:",
            *indented(body),
        ]

    def parameter(self, parameter: Parameter) -> Parameter:
        """Unpacks the parameter, and returns it as the exported signature has it."""
        frozen, name, variable = self.frozen, parameter.name, self.variables[parameter.name]
        positional = [each.name for each in self.parameters if each.kind in _POSITIONAL]
        key = positional.index(name) if name in positional else name
        if parameter.kind is Parameter.VAR_POSITIONAL:
            rest = [x for k, x in frozen.arguments.items() if isinstance(k, int)]
            tree: Any = tuple(rest[len(positional) :])
        elif parameter.kind is Parameter.VAR_KEYWORD:
            every = frozen.signature.parameters.values()
            named = [each.name for each in every if each.kind is Parameter.KEYWORD_ONLY]
            tree = {
                k: x for k, x in frozen.arguments.items() if isinstance(k, str) and k not in named
            }
        else:
            tree = frozen.arguments[key]
        default = parameter.default
        try:
            default = default if default is Parameter.empty else _Spelled(self.literal(default))
        except NoLiteralError:
            default = _Spelled(self.helper("DEFAULT"))
            if frozen.examples[key] is parameter.default:
                complaint = f"this was exported for the default of {name}"
                self.require(f"{variable} is {default}", complaint)
                return Parameter(name, parameter.kind, default=default)
        is_tangent = any(each.source in frozen.tangents for each in specs_in(tree))
        self.unpack(tree, variable, Place(name, is_tangent and key in frozen.arguments))
        return Parameter(name, parameter.kind, default=default)

    def run(self, function: Function, which: int, arguments: list[str]) -> list[str]:
        outputs = [self.claim(each.name or "result") for each in function.outputs]
        name, error = self.claim("run_backward" if which else "run"), self.claim("error")
        # Equal constants share a name, which cannot be a parameter twice.
        call = f"{name}({', '.join(dict.fromkeys(arguments))})"
        body = [*self.preparation(), *self.ladder(which, arguments)]
        self.definitions += [f"def {call}:", *indented(body)]
        given = [error, self.errors(), *([repr(_UNCHANGED)] if self.frozen.leaves_traces else [])]
        self.lines += [
            "try:",
            f"    {', '.join(outputs)} = {call}" if outputs else f"    {call}",
            f"except Exception as {error}:",
            f"    raise {self.helper('translated')}({', '.join(given)}) from None",
        ]
        return outputs

    def call(
        self, version: Version, which: int, arguments: list[str], flag: str | None
    ) -> list[str]:
        kernel = self.imported(f"generated.{version.role}", version.compiled.module.entries[which])
        if self.frozen.target != "cpu":
            kernel, arguments = self.helper("interpret"), [kernel, *arguments]
        line = f"return {kernel}({', '.join(arguments)})"
        if not flag:
            return [line]
        error = self.claim("error")
        handler = f'    {flag} = {self.helper("why_declined")}({error}) != "NotFiniteError"'
        return ["try:", f"    {line}", f"except RuntimeError as {error}:", handler]

    def errors(self) -> str:
        """A table from the name of each exception that the kernels raise to its builtin base."""
        kinds = {
            x.kind for each in self.frozen.versions for x in each.compiled.module.failures.values()
        }
        nearest = {
            kind.__name__: "np.linalg.LinAlgError"
            if issubclass(kind, np.linalg.LinAlgError)
            else next(x.__name__ for x in kind.__mro__ if x.__module__ == "builtins")
            for kind in kinds - {OtherSizesError, NotFiniteError}
        }
        return f"{{{', '.join(f'{name!r}: {nearest[name]}' for name in sorted(nearest))}}}"

    def preparation(self) -> list[str]:
        interfaces = [each.compiled.interfaces[0] for each in self.frozen.versions]
        threads = max(each.threads for each in interfaces)
        if self.frozen.target != "cpu" or not (
            threads > 1 or any(x.pools_memory for x in interfaces)
        ):
            return []
        name = "start_pool_and_threads" if threads > 1 else "start_pool"
        start = self.imported("s2sgrad.deploy.standalone.starting", name)
        return [f"{start}({threads if threads > 1 else ''})"]

    def pullback(self, count: int) -> str:
        """Defines the pullback of the first `count` outputs as a closure, and returns its name."""
        name, cotangent = self.claim("pullback"), self.claim("cotangent")
        shapes = [self.claim("shape") for _ in range(count)]
        outer, self.lines = self.lines, []
        for k in (k for k in range(count) if self.values[k].rank):
            outer.append(f"{shapes[k]} = {self.outputs[k]}.shape")
        self.pull_back(cotangent, self.outputs[count:], shapes)
        self.lines = [*outer, "", f"def {name}({cotangent}):", *indented(self.lines), ""]
        return name
