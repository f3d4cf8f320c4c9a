"""Takes a call that is like the last one straight to the machine code, through generated guards.

The general route walks the arguments several times, which takes a hundred times as long as a
small kernel. A fast path returns `NotImplemented` for any call that it is not sure of.
"""

import os
from collections import defaultdict
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from s2sgrad.core.device_arrays import as_given, described
from s2sgrad.core.errors import Retry
from s2sgrad.core.numba_classes import identity, plain_class
from s2sgrad.core.records import Opaque, Record
from s2sgrad.core.trees import children, layout, leaves, nodes, outline
from s2sgrad.runtime.captured import CapturePrinter
from s2sgrad.runtime.device_calls import DeviceExecutable
from s2sgrad.runtime.executable import Executable
from s2sgrad.signature.call import GETTER_ERRORS, Call
from s2sgrad.signature.captures import Captures
from s2sgrad.signature.decoding import decoder
from s2sgrad.signature.getters import NO_CALL
from s2sgrad.signature.guards import Container, Leaf, Place, spec_guards
from s2sgrad.signature.placeholders import Output, Symbolic
from s2sgrad.signature.specs import spec_of

FastPath = Callable[[tuple[Any, ...]], Any]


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
    """The fast path for calls with `count` positional arguments like those of `call`.

    The other arguments are defaults of the function `origin`. With `into`, a buffer comes first:
    `into` has the item of the result that it is for, or None for all, and an example of it.
    """
    program, arguments = executable.program, list(call.arguments.values())
    given = list(map(described, leaves(arguments)))
    # A complex argument is taken apart, which needs the general route.
    if call.objects or any(np.iscomplexobj(x) for x in given if hasattr(x, "dtype")):
        return no_fast_path
    numbers = [as_given(each) for each in given if spec_of(each, False) is not None]
    # Arguments that had to be converted, or put in another order, need the general route.
    is_plain = list(map(id, numbers)) == [id(as_given(x)) for x in call.given]
    is_plain = is_plain and not (same_shapes and len(set(map(id, numbers))) < len(numbers))
    captures = program.captures
    is_changed = not captures.changed_kinds.isdisjoint(map(plain_class, call.containers))
    has_effects = program.uses.written or is_changed or captures.routines
    if not is_plain or has_effects or program.backward or program.uses.row_major:
        return no_fast_path
    if program.changes and program.changes.is_other and count < len(arguments):
        return no_fast_path
    target = executable.needs.target
    if (
        target == "numpy"
        or (target == "cuda" and into)
        or (program.changes and program.changes.objects)
        or (program.changes and program.changes.is_other and target == "cuda")
    ):
        return no_fast_path
    # A getter that needs a `Call` fails here, since the writer gives it None.
    try:
        return _Writer(executable, same_shapes).write(arguments, count, into, origin)
    except GETTER_ERRORS:
        return no_fast_path


def _call_of(arguments: tuple[Any, ...], given: list[Any]) -> Call:
    call = Call(dict(enumerate(arguments)))
    call.given = given
    return call


class _Writer(CapturePrinter):
    """Raises TypeError for an argument or a result that needs the general route."""

    on_failure = "return NotImplemented"

    def __init__(self, executable: Executable, same_shapes: bool) -> None:
        super().__init__(NO_CALL)
        self.executable, self.same_shapes = executable, same_shapes
        self.examples: list[Any] = []  # One for each of the `names`.

    def write(self, arguments: list[Any], count: int, into: Any, origin: Any) -> FastPath:
        program, specializations = self.executable.program, self.executable.specializations
        variables = [f"a{k}" for k in range(count)]
        # Unpacking another number of arguments raises ValueError.
        self.lines.append(
            f"[{', '.join(['buffer', *variables] if into else variables)}] = arguments"
        )
        variables += map(self.name_for, arguments[count:])
        if isinstance(origin, FunctionType):
            f, named = self.name_for(origin), origin.__kwdefaults__ or {}
            self.require(f"{f}.__defaults__ is {self.name_for(origin.__defaults__)}")
            for key, default in named.items():
                self.require(f"{f}.__kwdefaults__[{key!r}] is {self.name_for(default)}")
        for argument, variable in zip(arguments, variables, strict=True):
            self.unpack(argument, variable, Place())
        if specializations.needs.options.target is None:
            # `os.environ.get` would take as long as all the rest.
            table, key = vars(os.environ)["_data"], os.environ.encodekey("S2SGRAD_TARGET")
            get, name, value = map(self.name_for, (table.get, key, table.get(key)))
            self.require(f"{get}({name}) == {value}")
        for fetch, expected in program.captures.guards.values():
            fetch(NO_CALL)
            self.guard(fetch, expected)
        self.distinct(program.captures)
        for fetch, _ in program.captures.inputs:
            self.unpack(fetch(NO_CALL), self.value_of(fetch), Place())
        passed, result = list(self.names.values()), self.result()
        buffers = self.buffers(*into) if into else {}
        compiled = specializations.compiled()
        if isinstance(self.executable, DeviceExecutable):
            entry = self.executable.direct_entry(self.examples)
        else:
            changes = {"into": tuple(buffers), "pools_memory": True} if into else {}
            entry = compiled.entry(0, **changes)
        self.namespace |= {"entry": entry, "translated": compiled.translated}
        self.namespace |= {"GETTER_ERRORS": GETTER_ERRORS, "call": NO_CALL}
        # Only the general route can tell whether Python would have raised the same.
        self.namespace["Retry"] = Exception if self.executable.leaves_traces else Retry
        guards, given = "\n        ".join(self.lines), ", ".join([*passed, *buffers.values()])
        exec(_TEMPLATE.format(guards=guards, given=given, result=result), self.namespace)
        function: FastPath = self.namespace["fast_path"]
        return function

    def distinct(self, captures: Captures) -> None:
        """A container that is changed may not be reached in two ways."""
        kinds = captures.changed_kinds
        found = [x for x in captures.containers if kinds and plain_class(x(NO_CALL)) in kinds]
        if len(found) > 1:
            ids = ", ".join([f"{self.name_for(identity)}({self.value_of(x)})" for x in found])
            self.require(f"len({{{ids}}}) == {len(found)}")

    def buffers(self, item: int | None, buffer: Any) -> dict[int, str]:
        """By the position of each output that has a buffer, the variable that holds the buffer."""
        program, count = self.executable.program, len(self.names)
        gradient = program.result if item is None else program.result[item]
        if outline(buffer, lambda _: None) != outline(gradient, lambda _: None):
            raise TypeError("no plain buffer")
        self.unpack(buffer, "buffer", Place())
        positions = [each.position for each in leaves(gradient) if isinstance(each, Output)]
        pairs = zip(positions, list(self.names.values())[count:], strict=True)
        values = program.function.outputs
        return {k: name for k, name in pairs if values[k].rank and values[k].is_float}

    def leaf(self, guard: Leaf, name: str) -> None:
        like, k = guard.like, len(self.names)
        spec = spec_of(described(like), True)
        if spec is None or (spec.is_array and not like.ndim):
            raise TypeError("no plain argument")
        self.names[k] = name
        self.examples.append(like)
        # The machine code checks an array's dtype and sizes itself.
        if not spec.is_array:
            ranges = (self.condition(each, self.names) for each in spec_guards(spec, k, {}))
            self.require(" and ".join([f"type({name}) is {self.name_for(type(like))}", *ranges]))
        elif self.same_shapes:
            self.require(f"{name}.shape == {tuple(like.shape)}")

    def container(self, guard: Container, name: str, parts: list[str]) -> None:
        like, keys, items = guard.like, list(guard.parts), name
        if isinstance(like, Record):
            raise TypeError("no plain argument")
        self.require(f"type({name}) is {self.name_for(type(like))}")
        if not isinstance(like, tuple | list):
            items = "items.values()"
            self.require(
                f"list(items := {self.name_for(children)}({name})) == {self.name_for(keys)}"
            )
            # Other keys may be equal and yet differ, as 1 and 1.0 do.
            if isinstance(like, defaultdict) or any(type(key) is not str for key in keys):
                self.require(self.is_same(f"{self.name_for(layout)}({name})", layout(like)))
        self.lines.append(f"[{', '.join(parts)}] = {items}")

    def result(self) -> str:
        program = self.executable.program
        tree = program.changes.result if program.changes else program.result
        if program.changes and program.changes.is_other:
            decode, given = self.name_for(decoder(tree)), ", ".join(self.names.values())
            return f"{decode}({self.name_for(_call_of)}(arguments, [{given}]), outputs)"

        def spelled(part: Any) -> str:
            if isinstance(part, Output) and not part.is_slope:
                return f"outputs[{part.position}]" + (".item()" if part.weak else "")
            if type(part) is tuple:
                return f"({''.join(f'{spelled(each)}, ' for each in part)})"
            if any(
                isinstance(each, Record | Opaque | Symbolic)
                for each in nodes(part)
                if not isinstance(each, Output)
            ):
                raise TypeError("no plain result")
            return f"{self.name_for(decoder(part))}(None, outputs)"

        items = tree if type(tree) is tuple else [None]
        order = [
            x.position if type(x) is Output and not (x.weak or x.is_slope) else -1 for x in items
        ]
        return "outputs" if order == list(range(len(program.function.outputs))) else spelled(tree)


_TEMPLATE = """
def fast_path(arguments):
    try:
        {guards}
    except GETTER_ERRORS:
        return NotImplemented
    try:
        outputs = entry({given})
    except Exception as error:
        if isinstance(error := translated(error), Retry):
            return NotImplemented
        raise error from None
    return {result} if type(outputs) is tuple else NotImplemented
"""
