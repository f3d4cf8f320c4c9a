"""Reconciles an unpickled function with this process's own versions of what it copied."""

from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from s2sgrad.api.class_state import Place, at
from s2sgrad.api.derivation import Adapter, Plain
from s2sgrad.api.parameters import Arguments
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Opaque
from s2sgrad.core.trees import leaves, map_leaves, nodes


@dataclass
class Copies:
    """The functions and classes that one pickle brought by value."""

    functions: dict[Place, FunctionType] = field(default_factory=dict)
    # What methods read that is different here, and the classes here that have those methods.
    differences: list[Place] = field(default_factory=list)
    classes: tuple[type, ...] = ()
    has_own_classes: bool = True  # Whether the function has its own copies of `classes`.

    def stand_in(self, obj: Any) -> Any:
        """Replaces this process's own function by its copy, which the unpickled code names."""
        if not isinstance(obj, FunctionType):
            return obj
        copy = self.functions.get(place := (obj.__module__, obj.__qualname__))
        return copy if copy and copy.__code__ == obj.__code__ and at(place) is obj else obj

    def check(self, arguments: Arguments) -> None:
        kinds = (x.kind if isinstance(x, Opaque) else type(x) for x in nodes(arguments))
        if not self.has_own_classes or any(issubclass(each, self.classes) for each in kinds):
            raise UnsupportedError(
                f"a method reads {'.'.join(self.differences[0])}, which has another value here "
                "than where this function was pickled",
                "Keep that value in the instance, or set it in this process too.",
            )


class Received(Plain):
    copies: Copies

    def prepare(self, arguments: Arguments, adapter: Adapter) -> Arguments:
        copies = self.copies
        if copies.differences:
            copies.check(arguments)
        for key, tree in arguments.items():
            if any(copies.stand_in(each) is not each for each in leaves(tree)):
                arguments[key] = map_leaves(copies.stand_in, tree)
        return super().prepare(arguments, adapter)
