"""The statements that take an exported function's arguments apart, and put its result together."""

import builtins
import enum
import inspect
from collections import OrderedDict, defaultdict, namedtuple
from typing import Any

import numpy as np

from s2sgrad.backends.source.names import identifier
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.markers import Wrapper
from s2sgrad.core.packages import is_local, module_of
from s2sgrad.core.records import Complex, Deferred, Packed, Record, Sparse
from s2sgrad.core.trees import children
from s2sgrad.core.views import first_that_is, view, window
from s2sgrad.deploy.calls import CallWriter
from s2sgrad.deploy.export.literals import NoLiteralError, dtype_literal, literal
from s2sgrad.deploy.script import claim, tuple_of
from s2sgrad.deploy.standalone.names import digest_of, home_of, name_of
from s2sgrad.ir.nodes import FLOAT, INT
from s2sgrad.runtime.frozen import Frozen, Version
from s2sgrad.runtime.passing import plain
from s2sgrad.signature.call import Call
from s2sgrad.signature.guards import Container, Leaf, Place, Static
from s2sgrad.signature.placeholders import Argument, Output, Parameter, Shared

_ON_DEVICES = ("array", "are_on_the_host", "interpret", "overlap")
_SETTING_UP = ("__init__", "__post_init__", "__new__", "__repr__", "__str__")
_FACTORIES = (dict, float, int, list)
# Python's own numbers that a kernel takes as they are.
_READY = {FLOAT: "type({0}) is float", INT: "type({0}) is int and abs({0}) < 2**63"}


class TreeWriter(CallWriter):
    """An export holds none of the user's objects, so it tells classes and functions by name."""

    def __init__(self, frozen: Frozen) -> None:
        super().__init__(frozen)
        self.taken = {"np", *vars(builtins), frozen.name}
        self.imports: dict[tuple[str, str], str] = {}
        self.definitions: list[str] = []
        self.constants: dict[Any, str] = {}  # By dtype, shape and bytes, so versions share them.
        # By id, an expression that gets a class or an object from the arguments.
        self.found: dict[int, str] = {id(kind): kind.__name__ for kind in _FACTORIES}

    def claim(self, hint: str) -> str:
        return claim(hint, self.taken)

    def imported(self, module: str, name: str) -> str:
        if (module, name) not in self.imports:
            self.imports[module, name] = self.claim(name)
        return self.imports[module, name]

    def helper(self, name: str) -> str:
        module = "devices" if self.frozen.target == "cuda" and name in _ON_DEVICES else "arguments"
        return self.imported(f"s2sgrad.deploy.standalone.{module}", name)

    def literal(self, value: Any) -> str:
        return literal(value, self.helper)

    def input(self, version: Version, position: int) -> tuple[str, str]:
        value = np.asarray(version.inputs[position])
        value = plain(value, value.dtype.newbyteorder("="))
        if (key := (value.dtype, value.shape, value.tobytes())) not in self.constants:
            hint = version.program.function.parameters[position].name
            name = self.constants[key] = self.claim(identifier(hint).upper())
            is_index = not value.ndim and value.dtype == INT
            self.definitions.append(f"{name} = {self.literal(int(value) if is_index else value)}")
        return self.constants[key], self.constants[key]

    # Arguments

    def leaf(self, guard: Leaf, name: str) -> None:
        spec, rank, dtype = guard.like, len(guard.like.type.sizes), guard.like.type.dtype
        new = self.claim(f"{name}_in") if spec.is_array else name
        self.names[spec.source], self.originals[spec.source] = new, name
        given = f"{name}, {guard.place.label!r}, {dtype_literal(dtype)}"
        if rank:
            takes_integers = dtype == FLOAT and spec.source not in self.frozen.program.uses.written
            kinds = "fiub" if guard.place.is_loose else "iu" if takes_integers else ""
            self.lines.append(f"{new} = {self.helper('array')}({given}, {rank}, {kinds!r})")
            return
        converting = f"{new} = {self.helper('number')}({given})"
        if self.frozen.target == "cpu" and dtype in _READY and not spec.is_array:
            self.lines += [f"if not ({_READY[dtype].format(name)}):", f"    {converting}"]
        else:
            self.lines.append(converting)

    def container(self, guard: Container, name: str, parts: list[str]) -> None:
        like, label, is_loose = guard.like, guard.place.label, guard.place.is_loose
        self.found[id(like)] = name
        if isinstance(like, Packed):
            if not is_loose:
                # `+` and `*` mean something else to an array.
                is_list = f"type({name}).__name__ in ('list', 'List')"
                self.require(is_list, f"{label} must be a list", TypeError)
            self.lines.append(f"{parts[0]} = np.asarray({name})")
            return
        if isinstance(like, Record) and not isinstance(like, Complex | Sparse):
            raise _unsupported(label, like)
        kind = like.kind if isinstance(like, Sparse) else type(like)
        self.found.setdefault(id(kind), f"type({name})")
        is_sequence = isinstance(like, tuple | list) and (is_loose or not hasattr(like, "_fields"))
        try:
            keys = self.literal(len(parts) if is_sequence else tuple(guard.parts))
        except NoLiteralError:
            raise _unsupported(f"a key of {label}", next(iter(guard.parts))) from None
        wanted = "" if is_loose or isinstance(like, Record) else kind.__name__
        self.lines.append(
            f"[{', '.join(parts)}] = {self.helper('items')}({name}, {label!r}, {wanted!r}, {keys})"
        )
        if wanted and _has_behaviour(kind):
            complaint = f"{label} must be a {_path(kind)}, as that was when this was exported"
            self.require(self.is_the(f"type({name})", kind), complaint, TypeError)
        if kind is defaultdict and not is_loose:
            factory = Static(Place(f"{label}.default_factory"), like.default_factory)
            self.static(factory, f"{name}.default_factory")

    def static(self, guard: Static, name: str) -> None:
        value, wording = guard.value, f"this was exported for {guard.place.label} = "
        self.found.setdefault(id(value), name)
        if value is None or type(value) in (str, bytes):
            self.require(self.is_same(name, value), wording + repr(value))
        elif _is_told_by_name(value):
            self.require(self.is_the(name, value), wording + _path(value))
        else:
            raise _unsupported(guard.place.label, value)

    def is_the(self, name: str, value: Any) -> str:
        # An installed package may be upgraded, and still mean the same.
        digest = [digest_of(value)] if is_local(module_of(value)) else []
        marks = ", ".join(map(repr, [name_of(value), home_of(value), *digest]))
        return f"{self.imported('s2sgrad.deploy.standalone.names', 'is_the')}({name}, {marks})"

    # Results

    def packed(self, tree: Any) -> str:
        if isinstance(tree, Output):
            name, value = self.outputs[tree.position], self.values[tree.position]
            is_pythons = tree.weak and not tree.is_slope
            python_type = type(value.dtype.type(0).item()).__name__
            kind = python_type if is_pythons else dtype_literal(value.dtype)
            return name if value.rank else f"{kind}({name})"
        if isinstance(tree, Argument):
            given = tree.fetch(Call(self.frozen.arguments))
            return self.found.get(id(given)) or self.packed(tree.copy)
        if isinstance(tree, Parameter):
            if tree.position in self.passed:
                return self.passed[tree.position]
            # The constant is made read-only, since a write would not reach the original.
            name, _ = self.input(self.frozen.general, tree.position)
            return f"np.broadcast_to({name}, {name}.shape)"
        if type(tree) in (Shared, tuple, list):
            return super().packed(tree)
        if (items := children(tree)) is None:
            return self.known(tree)
        if isinstance(tree, tuple):
            return f"{self.named_tuple(type(tree))}._make({super().packed(tree)})"
        if isinstance(tree, Deferred) and tree.function in (first_that_is, view, window):
            function = self.imported(tree.function.__module__, tree.function.__name__)
            return function + self.packed(tree.arguments)
        if isinstance(tree, Packed) and isinstance(tree.values, Output | Shared) and not tree.axis:
            name, is_slope = self.packed(tree.values), getattr(tree.values, "is_slope", False)
            return f"{name}.tolist()" if tree.kind and not is_slope else f"list({name})"
        parts = {key: self.packed(each) for key, each in items.items()}
        if isinstance(tree, Complex):
            return self.imported("s2sgrad.signature.decoding", "joined") + tuple_of(parts.values())
        if isinstance(tree, Sparse):
            return "{kind}(({data}, {indices}, {indptr}), shape={shape})".format(**parts)
        if isinstance(tree, Record):
            raise _unsupported("a result", tree)
        mapping = f"{{{', '.join(f'{self.known(k)}: {x}' for k, x in parts.items())}}}"
        if type(tree) is dict:
            return mapping
        if type(tree) in (OrderedDict, defaultdict):
            factory = [self.known(tree.default_factory)] if type(tree) is defaultdict else []
            maker = self.imported("collections", type(tree).__name__)
            return f"{maker}({', '.join([*factory, mapping])})"
        return f"{self.helper('instance')}({self.known(type(tree))}, {mapping})"

    def named_tuple(self, kind: Any) -> str:
        if id(kind) not in self.found:
            name = self.found[id(kind)] = self.claim(kind.__name__)
            maker = self.imported("collections", "namedtuple")
            self.definitions.append(f"{name} = {maker}({name!r}, {kind._fields!r}, rename=True)")
        return self.found[id(kind)]

    def known(self, value: Any) -> str:
        try:
            return self.literal(value)
        except NoLiteralError:
            if id(value) not in self.found:
                raise _unsupported("a result", value) from None
            return self.found[id(value)]


def _path(value: Any) -> str:
    return f"{home_of(value)}.{name_of(value)}".lstrip(".")


def _has_behaviour(kind: type) -> bool:
    """Whether the class has methods or constants, which may have been compiled in."""
    fields = {*getattr(kind, "_fields", ()), *getattr(kind, "__dataclass_fields__", ())}
    fields |= {*getattr(kind, "__slots__", ()), *dir(namedtuple("Empty", ()))}
    own = [each for each in kind.__mro__ if each.__module__ not in ("builtins", "collections")]

    def is_behaviour(name: str, member: Any) -> bool:
        if not name.startswith("__"):
            return name not in fields
        is_written = inspect.isfunction(member) and digest_of(member) is not None
        return is_written and name not in _SETTING_UP and home_of(member) == home_of(kind)

    return any(is_behaviour(*pair) for each in own for pair in vars(each).items())


def _is_told_by_name(value: Any) -> bool:
    """Whether a name identifies the value, as it does not a bound method or a derivative."""
    if isinstance(value, Wrapper):
        is_bound = getattr(value, "_bound", None)
        return not is_bound and _is_told_by_name(getattr(value, "__wrapped__", None))
    owner = getattr(value, "__self__", None)
    has_name = hasattr(value, "__name__") or isinstance(value, enum.Enum | np.dtype | range | slice)
    return has_name and "<" not in name_of(value) and (owner is None or inspect.ismodule(owner))


def _unsupported(role: str, obj: Any) -> UnsupportedError:
    kind = obj if isinstance(obj, type) else getattr(obj, "kind", None)
    kind = kind if isinstance(kind, type) else type(obj)
    return UnsupportedError(
        f"{role} is of type {kind.__name__}, which an exported module can neither check nor make",
        "Close over such an argument. Return only tuples, lists, dicts and classes passed in.",
    )
