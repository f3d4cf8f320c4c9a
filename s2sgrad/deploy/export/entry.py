"""The function that users of an exported module call."""

import inspect
from collections.abc import Collection
from inspect import Parameter
from typing import Any

import numpy as np

from s2sgrad.core.errors import NotFiniteError, OtherSizesError
from s2sgrad.deploy.export.literals import NoLiteralError
from s2sgrad.deploy.export.trees import TreeWriter
from s2sgrad.runtime.frozen import Frozen, Version, specs_in
from s2sgrad.runtime.passing import plain
from s2sgrad.signature import placeholders
from s2sgrad.signature.call import Call

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_UNCHANGED = "The call has left its arguments as they were."


def module_name(version: Version) -> str:
    return f"generated.{version.variant.module.entries[0]}"


def entry_module(frozen: Frozen, fixed: Collection[str]) -> str:
    """The parameters that are `fixed` are left out, and their examples compiled in."""
    return _EntryWriter(frozen, fixed).write()


class _Spelled(str):
    def __repr__(self) -> str:
        return self


def _indented(lines: list[str]) -> list[str]:
    return [f"    {each}" if each else "" for each in lines]


class _EntryWriter(TreeWriter):
    def __init__(self, frozen: Frozen, fixed: Collection[str]) -> None:
        self.frozen = frozen
        self.parameters = [x for x in frozen.signature.parameters.values() if x.name not in fixed]
        super().__init__(frozen.target, {frozen.name})
        # These come first, so that nothing else takes them.
        self.variables = {each.name: self.claim(each.name) for each in self.parameters}
        self.kept = {k for pair in frozen.overlaps(len(frozen.given)) for k in pair}
        self.kept |= {*frozen.program.uses.row_major, *frozen.program.uses.written}
        self.has_views = bool(frozen.program.changes and frozen.program.changes.is_other)
        self.kept.update(frozen.program.uses.arrays * self.has_views)
        self.written = set(frozen.program.uses.written)
        self.captured: list[tuple[Any, str]] = []

    def write(self) -> str:
        frozen, program = self.frozen, self.frozen.program
        parameters = list(map(self.parameter, self.parameters))
        labels = frozen.labels()
        self.passed = dict(self.originals)
        for k, value in frozen.constants(self.names).items():
            self.names[k] = self.originals[k] = self.capture(labels[k], value)
        names = [self.names[k] for k in range(len(frozen.given))]
        self.check_together(names, labels)
        pairs = {k: f"{names[k]}, {self.originals[k]}" for k in frozen.written()}
        self.lines += [f"{names[k]} = {self.helper('snapshot')}({x})" for k, x in pairs.items()]
        outputs = self.call(0, names, program.function)
        self.lines += [
            f"{self.helper('write_changes')}({self.originals[k]}, {names[k]}, {outputs[x]})"
            for k, x in frozen.written().items()
        ]
        result = self.packed(frozen.result, outputs, program.function.outputs)
        if self.has_views and self.target == "cuda":
            # As in a live call, views are taken by NumPy.
            test = self.imported("s2sgrad.deploy.standalone.devices", "are_on_the_host")
            copies = self.packed(program.result, outputs, program.function.outputs)
            result += f" if {test}({', '.join(self.passed.values())}) else {copies}"
        if program.backward is not None:
            result += f", {self.pullback(outputs)}"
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
            self.definitions += [f"def {inner}({variables}):", *_indented(body)]
            body = [f"return {inner}({', '.join(self.variables)})"]
        self.definitions += [
            f"def {self.frozen.name}{inspect.Signature(parameters)}:",
            *_indented(body),
        ]

    def parameter(self, parameter: Parameter) -> Parameter:
        """Unpacks it, and gives it as it stands in the signature."""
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
            is_compiled_in, default = (
                frozen.examples[key] is default,
                _Spelled(self.helper("DEFAULT")),
            )
            if is_compiled_in:
                self.check(
                    f"{variable} is {default}", f"this was exported for the default of {name}"
                )
                return Parameter(name, parameter.kind, default=default)
        is_tangent = any(each.source in frozen.tangents for each in specs_in(tree))
        self.unpack(tree, variable, name, converts=is_tangent and key in frozen.arguments)
        return Parameter(name, parameter.kind, default=default)

    def capture(self, hint: str, value: Any) -> str:
        """Versions share their constants."""
        value = np.asarray(value)
        value = plain(value, value.dtype.newbyteorder("="))
        key = value.dtype, value.shape, value.tobytes()
        if (name := next((x for other, x in self.captured if other == key), None)) is None:
            is_index = not value.ndim and value.dtype == np.int64
            self.captured.append(
                (key, name := self.constant(hint, int(value) if is_index else value))
            )
        return name

    def from_outside(self, obj: placeholders.Parameter | placeholders.Argument) -> str | None:
        frozen = self.frozen
        if isinstance(obj, placeholders.Argument):
            return self.found.get(id(obj.fetch(Call(frozen.arguments))))
        if (k := obj.position) in self.passed:
            return self.passed[k]
        # It is read-only, since a write would not reach the global that it stands for.
        name = self.capture(frozen.labels()[k], [*frozen.given, *frozen.general.captured][k])
        return f"np.broadcast_to({name}, {name}.shape)"

    def check_together(self, names: list[str], labels: list[str]) -> None:
        frozen, originals = self.frozen, [self.originals[k] for k in range(len(names))]
        for requirement in frozen.requirements(names, originals):
            self.check(*requirement)
        for k in frozen.overwritten(len(names)):
            self.lines.append(f"{self.helper('check_writable')}({originals[k]}, {labels[k]!r})")
        for k, other in frozen.overlaps(len(names)):
            pair = f"{labels[k]} and {labels[other]}"
            self.lines.append(
                f"{self.helper('check_apart')}({originals[k]}, {originals[other]}, {pair!r})"
            )

    def call(self, which: int, arguments: list[str], function: Any) -> list[str]:
        """Gives the variables that hold its outputs."""
        outputs = [self.claim(each.name or "result") for each in function.outputs]
        call = self.chooser(which, arguments)
        error, assignment = self.claim("error"), ", ".join(outputs) + " = " * bool(outputs)
        self.lines += ["try:", f"    {assignment}{call}", f"except Exception as {error}:"]
        given = [error, self.errors(), *([repr(_UNCHANGED)] if self.frozen.leaves_traces else [])]
        self.lines.append(f"    raise {self.helper('translated')}({', '.join(given)}) from None")
        return outputs

    def errors(self) -> str:
        """For each kind of exception that kernels name, the nearest that the module can."""
        kinds = {
            x.kind for each in self.frozen.versions for x in each.variant.module.failures.values()
        }
        nearest = {
            kind.__name__: "np.linalg.LinAlgError"
            if issubclass(kind, np.linalg.LinAlgError)
            else next(x.__name__ for x in kind.__mro__ if x.__module__ == "builtins")
            for kind in kinds - {OtherSizesError, NotFiniteError}
        }
        return f"{{{', '.join(f'{name!r}: {nearest[name]}' for name in sorted(nearest))}}}"

    def chooser(self, which: int, arguments: list[str]) -> str:
        """Defines the function that runs the first version that does not decline. Gives a call."""
        frozen, name = self.frozen, self.claim("run_backward" if which else "run")
        declined, error = self.claim("declined"), self.claim("error")

        def attempt(version: Version, *, may_decline: bool) -> list[str]:
            line = f"return {self.version_call(version, which, arguments)}"
            handler = [f"except RuntimeError as {error}:"]
            handler.append(
                f"    {declined} = {self.helper('why_declined')}({error})" if may_decline else ""
            )
            return ["try:", f"    {line}", *handler] if may_decline else [line]

        lines = self.preparation()
        has_fallback = frozen.guarded is not None and bool(which or frozen.program.backward is None)
        general = attempt(frozen.general, may_decline=has_fallback)
        if tuned := frozen.tuned:
            may_decline = tuned.may_raise(OtherSizesError) or tuned.may_raise(NotFiniteError)
            lines += [f"{declined} = None"] * has_fallback
            lines.append(f"if {' and '.join(tuned.conditions(arguments)) or True}:")
            lines += _indented(attempt(tuned, may_decline=may_decline))
            if has_fallback:
                general = [f'if {declined} != "NotFiniteError":', *_indented(general)]
        lines += general
        if has_fallback and frozen.guarded:
            lines += attempt(frozen.guarded, may_decline=False)
        # Equal constants share a name, which cannot be a parameter twice.
        call = f"{name}({', '.join(dict.fromkeys(arguments))})"
        self.definitions += [f"def {call}:", *_indented(lines)]
        return call

    def preparation(self) -> list[str]:
        interfaces = [each.variant.interfaces[0] for each in self.frozen.versions]
        threads = max(each.threads for each in interfaces)
        if self.target != "cpu" or not (threads > 1 or any(x.pools_memory for x in interfaces)):
            return []
        name = "start_pool_and_threads" if threads > 1 else "start_pool"
        start = self.imported("s2sgrad.deploy.standalone.starting", name)
        return [f"{start}({threads if threads > 1 else ''})"]

    def version_call(self, version: Version, which: int, arguments: list[str]) -> str:
        parameters = version.program.function.parameters[len(arguments) :]
        pairs = [] if which else zip(parameters, version.captured, strict=True)
        given = [*arguments, *(self.capture(each.name, value) for each, value in pairs)]
        kernel = self.imported(module_name(version), version.variant.module.entries[which])
        if self.target == "cpu":
            return f"{kernel}({', '.join(given)})"
        return f"{self.helper('interpret')}({', '.join([kernel, *given])})"

    def pullback(self, outputs: list[str]) -> str:
        backward, like = self.frozen.program.backward, self.frozen.cotangent()
        assert backward is not None
        count, name, cotangent = (
            len(backward.dtypes),
            self.claim("pullback"),
            self.claim("cotangent"),
        )
        shapes = {x.source: self.claim("shape") for x in specs_in(like) if x.type.sizes}
        outer = self.lines + [f"{shape} = {outputs[k]}.shape" for k, shape in shapes.items()]
        self.lines, self.names, self.kept, self.written = [], {}, set(), set()
        self.unpack(like, cotangent, "the cotangent", converts=True)
        for k, shape in shapes.items():
            self.check(
                f"{self.names[k]}.shape == {shape}",
                "the cotangent has another shape than the result",
            )
        results = self.call(1, [*outputs[count:], *self.names.values()], backward.function)
        self.lines.append(
            f"return {self.packed(backward.result, results, backward.function.outputs)}"
        )
        self.lines = [*outer, "", f"def {name}({cotangent}):", *_indented(self.lines), ""]
        return name
