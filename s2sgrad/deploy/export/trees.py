"""The statements that take an exported function's arguments apart, and put its result together."""

import builtins
import enum
import inspect
from collections import OrderedDict, defaultdict, namedtuple
from typing import Any, cast

import numpy as np

from s2sgrad.backends.source.names import identifier, variants
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.markers import Wrapper
from s2sgrad.core.packages import is_local, module_of
from s2sgrad.core.records import Complex, Deferred, Packed, Record, Sparse
from s2sgrad.core.trees import MAPPINGS, children
from s2sgrad.core.views import first_that_is, view, window
from s2sgrad.deploy.export.literals import NoLiteralError, dtype_literal, literal
from s2sgrad.deploy.script import tuple_of
from s2sgrad.deploy.standalone.names import digest_of, home_of, name_of
from s2sgrad.ir.nodes import Value
from s2sgrad.runtime.frozen import specs_in
from s2sgrad.signature.placeholders import Argument, Output, Parameter, Shared
from s2sgrad.signature.specs import Spec

_ON_DEVICES = ("array", "check_apart", "interpret")
_SETTING_UP = ("__init__", "__post_init__", "__new__", "__repr__", "__str__")
_FACTORIES = (dict, float, int, list)


class TreeWriter:
    def __init__(self, target: str, reserved: set[str]) -> None:
        self.target, self.taken = target, {"np", *vars(builtins), *reserved}
        self.imports: dict[tuple[str, str], str] = {}
        self.definitions: list[str] = []
        self.lines: list[str] = []
        # By position: the variable for each number and array, and for an array as it was given.
        self.names: dict[int, str] = {}
        self.originals: dict[int, str] = {}
        self.kept: set[int] = set()  # The positions whose originals are needed.
        self.written: set[int] = set()
        self.shared: dict[Shared, str] = {}
        # By id: how to get a class or an object from the arguments.
        self.found: dict[int, str] = {id(kind): kind.__name__ for kind in _FACTORIES}

    def claim(self, hint: str) -> str:
        name = next(each for each in variants(hint) if each not in self.taken)
        self.taken.add(name)
        return name

    def imported(self, module: str, name: str) -> str:
        if (module, name) not in self.imports:
            self.imports[module, name] = self.claim(name)
        return self.imports[module, name]

    def helper(self, name: str) -> str:
        module = "devices" if self.target == "cuda" and name in _ON_DEVICES else "arguments"
        return self.imported(f"s2sgrad.deploy.standalone.{module}", name)

    def literal(self, value: Any) -> str:
        return literal(value, self.helper)

    def constant(self, hint: str, value: Any) -> str:
        name = self.claim(identifier(hint).upper())
        self.definitions.append(f"{name} = {self.literal(value)}")
        return name

    def check(self, condition: str, message: str, kind: type[Exception] = ValueError) -> None:
        self.lines += [f"if not ({condition}):", f"    raise {kind.__name__}({message!r})"]

    # Arguments

    def unpack(self, tree: Any, name: str, label: str, *, converts: bool = False) -> None:
        """`converts`: it is a tangent, whose floats may come in any container or dtype."""
        items = children(tree)
        if isinstance(tree, Spec):
            self.leaf(tree, name, label, converts)
        elif converts and not specs_in(tree):
            return
        elif isinstance(tree, Packed):
            if not converts:
                # `+` and `*` mean something else to an array.
                is_list = f"type({name}).__name__ in ('list', 'List')"
                self.check(is_list, f"{label} must be a list", TypeError)
            self.found[id(tree)], values = name, self.claim(f"{name}_values")
            self.lines.append(f"{values} = np.asarray({name})")
            self.unpack(tree.values, values, label, converts=converts)
        elif items is None:
            self.static(tree, name, label)
        elif isinstance(tree, Record) and not isinstance(tree, Complex | Sparse):
            raise _unsupported(label, tree)
        else:
            self.container(tree, items, name, label, converts)

    def leaf(self, spec: Spec, name: str, label: str, converts: bool) -> None:
        rank, dtype = len(spec.type.sizes), dtype_literal(spec.type.dtype)
        new = self.claim(f"{name}_in") if spec.source in self.kept else name
        self.names[spec.source], self.originals[spec.source] = new, name
        if rank:
            kinds = (
                "fiub"
                if converts
                else "iu" * (dtype == "np.float64" and spec.source not in self.written)
            )
            options = f", {kinds!r}" * bool(kinds)
            self.lines.append(
                f"{new} = {self.helper('array')}({name}, {label!r}, {dtype}, {rank}{options})"
            )
            return
        converting = f"{new} = {self.helper('number')}({name}, {label!r}, {dtype})"
        quick = {
            "np.float64": f"type({name}) is float",
            "np.int64": f"type({name}) is int and abs({name}) < 2**63",
        }
        if self.target == "cpu" and dtype in quick:
            self.lines += [f"if not ({quick[dtype]}):", f"    {converting}"]
        else:
            self.lines.append(converting)

    def container(
        self, tree: Any, items: dict[Any, Any], name: str, label: str, converts: bool
    ) -> None:
        is_sequence = isinstance(tree, tuple | list)
        kind = tree.kind if isinstance(tree, Sparse) else type(tree)
        self.found.setdefault(id(kind), f"type({name})")
        self.found[id(tree)] = name
        if isinstance(tree, Sparse):
            del items["kind"]
        elif converts and not is_sequence:
            items = {key: each for key, each in items.items() if specs_in(each)}
        labels = getattr(tree, "_fields", items)
        names = [self.claim(f"{name}_{key}") for key in labels]
        try:
            is_named = labels is not items and not converts
            keys = len(items) if is_sequence and not is_named else self.literal(tuple(labels))
        except NoLiteralError:
            raise _unsupported(f"a key of {label}", next(iter(items))) from None
        wanted = "" if converts or isinstance(tree, Record) else kind.__name__
        self.lines.append(
            f"[{', '.join(names)}] = {self.helper('items')}({name}, {label!r}, {wanted!r}, {keys})"
        )
        if wanted and _has_behaviour(kind):
            complaint = f"{label} must be a {_path(kind)}, as that was when this was exported"
            self.check(self.is_the(f"type({name})", kind), complaint, TypeError)
        if kind is defaultdict and not converts:
            self.static(tree.default_factory, f"{name}.default_factory", f"{label}.default_factory")
        for key, item, own in zip(labels, items.values(), names, strict=True):
            step = (
                f"[{key!r}]" if labels is items and (is_sequence or kind in MAPPINGS) else f".{key}"
            )
            self.unpack(item, own, label + step, converts=converts)

    def static(self, value: Any, name: str, label: str) -> None:
        """It was compiled in, so it must be the same."""
        self.found.setdefault(id(value), name)
        if value is None or type(value) in (str, bytes):
            test = (
                f"{name} is None"
                if value is None
                else f"type({name}) is {type(value).__name__} and {name} == {value!r}"
            )
            return self.check(test, f"this was exported for {label} = {value!r}")
        if not _is_told_by_name(value):
            raise _unsupported(label, value)
        return self.check(
            self.is_the(name, value), f"this was exported for {label} = {_path(value)}"
        )

    def is_the(self, name: str, value: Any) -> str:
        # An installed package may be upgraded, and still mean the same.
        digest = [digest_of(value)] * is_local(module_of(value))
        marks = ", ".join(map(repr, [name_of(value), home_of(value), *digest]))
        return f"{self.imported('s2sgrad.deploy.standalone.names', 'is_the')}({name}, {marks})"

    # Results

    def packed(self, tree: Any, names: list[str], values: list[Value]) -> str:
        """`names` hold the outputs, which are like `values`."""
        items = children(tree)
        if isinstance(tree, Output):
            value, name = values[tree.position], names[tree.position]
            kind = (
                type(value.dtype.type(0).item()).__name__
                if tree.weak and not tree.is_slope
                else dtype_literal(value.dtype)
            )
            return name if value.rank else f"{kind}({name})"
        if isinstance(tree, Shared):
            if tree in self.shared:
                return self.shared[tree]
            name = self.shared[tree] = self.claim("part")
            return f"({name} := {self.packed(tree.tree, names, values)})"
        if isinstance(tree, Parameter | Argument):
            return self.from_outside(tree) or self.packed(cast(Argument, tree).copy, names, values)
        if items is None:
            return self.known(tree)
        if isinstance(tree, Deferred) and tree.function in (first_that_is, view, window):
            function = self.imported(tree.function.__module__, tree.function.__name__)
            return function + self.packed(tree.arguments, names, values)
        if isinstance(tree, Packed) and isinstance(tree.values, Output | Shared) and not tree.axis:
            name, is_slope = (
                self.packed(tree.values, names, values),
                getattr(tree.values, "is_slope", False),
            )
            return f"{name}.tolist()" if tree.kind and not is_slope else f"list({name})"
        parts = {key: self.packed(each, names, values) for key, each in items.items()}
        if isinstance(tree, Complex):
            return self.helper("joined") + tuple_of(parts.values())
        if isinstance(tree, Sparse):
            return "{kind}(({data}, {indices}, {indptr}), shape={shape})".format(**parts)
        if isinstance(tree, Record):
            raise _unsupported("a result", tree)
        if type(tree) in (tuple, list):
            return (
                tuple_of(parts.values())
                if type(tree) is tuple
                else f"[{', '.join(parts.values())}]"
            )
        if isinstance(tree, tuple):
            return f"{self.named_tuple(type(tree))}._make({tuple_of(parts.values())})"
        mapping = f"{{{', '.join(f'{self.known(k)}: {x}' for k, x in parts.items())}}}"
        if type(tree) is dict:
            return mapping
        if type(tree) in (OrderedDict, defaultdict):
            factory = [self.known(tree.default_factory)] if type(tree) is defaultdict else []
            maker = self.imported("collections", type(tree).__name__)
            return f"{maker}({', '.join([*factory, mapping])})"
        return f"{self.helper('instance')}({self.known(type(tree))}, {mapping})"

    def from_outside(self, obj: Parameter | Argument) -> str | None:
        raise NotImplementedError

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
    """Whether its code or constants may be compiled in. Plain data is told by its fields."""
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
    """A method's name leaves out its instance, and a derivative's what it is taken by."""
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
