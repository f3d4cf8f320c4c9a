"""A call like the last one goes straight to the machine code, through checks written for it.

The general route walks the arguments several times, which takes a hundred times as long as a
small kernel. A shortcut gives `NotImplemented` for any call that it is not sure of.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from s2sgrad.core.device_arrays import as_given, described
from s2sgrad.core.errors import NearTieError, OtherSizesError, TapeTooLargeError
from s2sgrad.core.records import Opaque, Record
from s2sgrad.core.static import is_same_static
from s2sgrad.core.trees import children, layout, leaves, nodes, outline
from s2sgrad.runtime.device_calls import DeviceExecutable
from s2sgrad.runtime.executable import Executable
from s2sgrad.signature.call import Call
from s2sgrad.signature.decoding import decoder
from s2sgrad.signature.placeholders import Output, Symbolic
from s2sgrad.signature.specs import MODEST_INTEGER, spec_of

FastPath = Callable[[tuple[Any, ...]], Any]

# What fetching a global raises once it is gone, or when it asks for the call that it is part of.
_CHANGED = (LookupError, AttributeError, ValueError, TypeError)
# What machine code raises for a call that needs other code.
_OUTGROWN = (NearTieError, OtherSizesError, TapeTooLargeError)


def no_fast_path(arguments: tuple[Any, ...]) -> Any:
    return NotImplemented


def fast_path(
    executable: Executable,
    call: Call,
    count: int,
    *,
    same_shapes: bool,
    into: tuple[int | None, Any] | None = None,
    origin: Any = None,
) -> FastPath:
    """For calls with `count` positional arguments like those of `call`, and the same defaults.

    Those come from the function `origin`.

    With `into`, a buffer comes first: like the one given, for that item of the result or for all.
    """
    program, arguments = executable.program, list(call.arguments.values())
    given = list(map(described, leaves(arguments)))
    # A complex argument is taken apart, which needs the general route.
    if any(np.iscomplexobj(x) for x in given if hasattr(x, "dtype")):
        return no_fast_path
    numbers = [as_given(each) for each in given if spec_of(each, False) is not None]
    # Arguments that had to be converted, or put in another order, need the general route.
    is_plain = list(map(id, numbers)) == [id(as_given(x)) for x in call.given] and not call.objects
    is_plain = is_plain and not (same_shapes and len(set(map(id, numbers))) < len(numbers))
    captures = program.captures
    has_effects = program.uses.written or captures.changed_kinds or captures.routines
    if not is_plain or has_effects or program.backward or program.uses.row_major:
        return no_fast_path
    if program.changes and program.changes.is_other and count < len(arguments):
        return no_fast_path
    target = executable.kernels.needs.target
    if (
        target == "numpy"
        or (target == "cuda" and into)
        or (program.changes and program.changes.objects)
        or (program.changes and program.changes.is_other and target == "cuda")
    ):
        return no_fast_path
    try:
        return _Writer(executable, same_shapes).write(arguments, count, into, origin)
    except _CHANGED:
        return no_fast_path


def _call_of(arguments: tuple[Any, ...], given: list[Any]) -> Call:
    call = Call(dict(enumerate(arguments)))
    call.given = given
    return call


class _Writer:
    def __init__(self, executable: Executable, same_shapes: bool) -> None:
        self.executable, self.same_shapes = executable, same_shapes
        self.namespace: dict[str, Any] = {
            "children": children,
            "layout": layout,
            "is_same": is_same_static,
        }
        self.lines: list[str] = []
        self.passed: list[str] = []
        self.examples: list[Any] = []  # Of what is passed.

    def name_for(self, obj: Any) -> str:
        """Nothing of the user's is ever spelled out."""
        name = f"c{len(self.namespace)}"
        self.namespace[name] = obj
        return name

    def unless(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return NotImplemented")

    def write(self, arguments: list[Any], count: int, into: Any, origin: Any) -> FastPath:
        program, kernels = self.executable.program, self.executable.kernels
        self.unless(f"len(arguments) == {count + bool(into)}")
        self.unpack("arguments[1:]" if into else "arguments", arguments[:count], "a")
        if isinstance(origin, FunctionType):
            f, named = self.name_for(origin), origin.__kwdefaults__ or {}
            self.unless(f"{f}.__defaults__ is {self.name_for(origin.__defaults__)}")
            for key, default in named.items():
                self.unless(f"{f}.__kwdefaults__[{self.name_for(key)}] is {self.name_for(default)}")
        for default in arguments[count:]:
            self.check(self.name_for(default), default)
        if kernels.needs.options.target is None:
            # `os.environ.get` would take as long as all the rest.
            table, key = vars(os.environ)["_data"], os.environ.encodekey("S2SGRAD_TARGET")
            get, name, value = map(self.name_for, (table.get, key, table.get(key)))
            self.unless(f"{get}({name}) == {value}")
        for fetch, expected in program.captures.guards.values():
            fetch(None)  # type: ignore[arg-type]
            wanted = self.name_for(expected)
            self.unless(
                f"(now := {self.name_for(fetch)}(None)) is {wanted} or is_same(now, {wanted})"
            )
        for k, (fetch, _) in enumerate(program.captures.inputs):
            self.lines.append(f"g{k} = {self.name_for(fetch)}(None)")
            self.check(f"g{k}", fetch(None))  # type: ignore[arg-type]
        changes = {"into": self.buffers(*into), "pools_memory": True} if into else {}
        variant = kernels.variant()
        source = _TEMPLATE.format(
            checks="\n        ".join(self.lines),
            passed=", ".join(self.passed),
            result=self.result(),
        )
        if isinstance(self.executable, DeviceExecutable):
            entry = self.executable.direct_entry(self.examples)
        else:
            entry = variant.entry(0, **changes)
        self.namespace |= {"entry": entry, "translated": variant.translated}
        self.namespace |= {"CHANGED": _CHANGED, "OUTGROWN": _OUTGROWN}
        exec(source, self.namespace)
        function: FastPath = self.namespace["shortcut"]
        return function

    def buffers(self, place: int | None, buffer: Any) -> tuple[int, ...]:
        """The outputs that have one."""
        program, count = self.executable.program, len(self.passed)
        self.lines.append("b = arguments[0]")
        self.check("b", buffer)
        names = self.passed[count:]
        del self.passed[count:]
        gradient, positions = program.result if place is None else program.result[place], []
        outputs = [each for each in leaves(gradient) if isinstance(each, Output)]
        if outline(buffer, lambda _: None) != outline(gradient, lambda _: None):
            raise TypeError("no plain buffer")
        for output, name in zip(outputs, names, strict=True):
            value = program.function.outputs[output.position]
            if value.rank and value.is_float:
                self.passed.append(name)
                positions.append(output.position)
        return tuple(positions)

    def unpack(self, source: str, items: Sequence[Any], stem: str) -> None:
        names = [f"{stem}_{k}" for k in range(len(items))]
        self.lines.append(f"[{', '.join(names)}] = {source}")
        for name, item in zip(names, items, strict=True):
            self.check(name, item)

    def check(self, name: str, like: Any) -> None:
        kind, items = self.name_for(type(like)), children(like)
        spec = spec_of(described(like), True)
        if isinstance(like, Record) or (spec is not None and spec.is_array and not like.ndim):
            raise TypeError("no plain argument")
        if spec is not None:
            self.passed.append(name)
            self.examples.append(like)
            # The machine code checks arrays itself.
            if not spec.is_array:
                self.unless(
                    f"type({name}) is {kind}"
                    + f" and 0 <= {name} < {MODEST_INTEGER}" * spec.bounded
                )
            elif self.same_shapes:
                self.unless(f"{name}.shape == {tuple(like.shape)}")
        elif items is None:
            self.unless(f"is_same({name}, {self.name_for(like)})")
        elif isinstance(like, tuple | list):
            self.unless(f"type({name}) is {kind} and len({name}) == {len(like)}")
            self.unpack(name, like, name)
        else:
            keys = self.name_for(list(items))
            self.unless(f"type({name}) is {kind} and list(items := children({name})) == {keys}")
            has_plain_keys = all(type(key) is str for key in items)
            if isinstance(like, defaultdict) or not has_plain_keys:
                self.unless(f"is_same(layout({name}), {self.name_for(layout(like))})")
            self.unpack("items.values()", list(items.values()), name)

    def result(self) -> str:
        program = self.executable.program
        tree = program.changes.result if program.changes else program.result
        if program.changes and program.changes.is_other:
            decode, given = self.name_for(decoder(tree)), ", ".join(self.passed)
            return f"{decode}({self.name_for(_call_of)}(arguments, [{given}]), outputs)"

        def spelled(part: Any) -> str:
            if isinstance(part, Output) and not part.is_slope:
                return f"outputs[{part.position}]" + ".item()" * part.weak
            if type(part) is tuple:
                return f"({''.join(f'{spelled(each)}, ' for each in part)})"
            if any(
                isinstance(each, Record | Opaque | Symbolic)
                for each in nodes(part)
                if not isinstance(each, Output)
            ):
                raise TypeError("no plain result")
            return f"{self.name_for(decoder(part))}(None, outputs)"

        text = spelled(tree)
        is_flat = (
            text == f"({''.join(f'outputs[{k}], ' for k in range(len(program.function.outputs)))})"
        )
        return "outputs" if is_flat else text


_TEMPLATE = """
def shortcut(arguments):
    try:
        {checks}
    except CHANGED:
        return NotImplemented
    try:
        outputs = entry({passed})
    except Exception as error:
        if isinstance(error := translated(error), OUTGROWN):
            return NotImplemented
        raise error from None
    return {result} if type(outputs) is tuple else NotImplemented
"""
