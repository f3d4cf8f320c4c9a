"""The usual ways in which a call finds a captured value. Each can also be written as source."""

import builtins
import keyword
import operator
from collections.abc import Callable
from types import MemberDescriptorType
from typing import Any

from s2sgrad.core.trees import is_mapping
from s2sgrad.signature.call import Call, Getter

# Gives the name under which generated source has an object, or the value of a getter.
Namer = Callable[[Any], str]
# For a getter that starts from a global. One that needs a call raises an `AttributeError`.
NO_CALL: Any = None


class Spelled:
    def __call__(self, call: Call) -> Any:
        raise NotImplementedError

    def spelling(self, name_for: Namer, value_of: Namer) -> str:
        raise NotImplementedError


class Fixed(Spelled):
    def __init__(self, obj: Any) -> None:
        self.obj = obj

    def __call__(self, call: Call) -> Any:
        return self.obj

    def spelling(self, name_for: Namer, value_of: Namer) -> str:
        return name_for(self.obj)


class Global(Spelled):
    def __init__(self, namespace: dict[str, Any], name: str) -> None:
        self.namespace, self.name = namespace, name

    def __call__(self, call: Call) -> Any:
        return (self.namespace if self.name in self.namespace else vars(builtins))[self.name]

    def spelling(self, name_for: Namer, value_of: Namer) -> str:
        own = f"{name_for(self.namespace)}[{self.name!r}]"
        if self.name in self.namespace:
            return own
        is_own = f"{self.name!r} in {name_for(self.namespace)}"
        return f"{own} if {is_own} else {name_for(vars(builtins))}[{self.name!r}]"


class Attribute(Spelled):
    def __init__(self, owner: Getter, name: str) -> None:
        self.owner, self.name = owner, name

    def __call__(self, call: Call) -> Any:
        return getattr(self.owner(call), self.name)

    def spelling(self, name_for: Namer, value_of: Namer) -> str:
        if self.name.isascii() and self.name.isidentifier() and not keyword.iskeyword(self.name):
            return f"{value_of(self.owner)}.{self.name}"
        return f"getattr({value_of(self.owner)}, {self.name!r})"


class Item(Spelled):
    """An item of a dict, a list or a tuple, or an attribute of an instance."""

    def __init__(self, owner: Getter, key: Any) -> None:
        self.owner, self.key = owner, key

    def __call__(self, call: Call) -> Any:
        return item_of(self.owner(call), self.key)

    def spelling(self, name_for: Namer, value_of: Namer) -> str:
        owner, key, example = value_of(self.owner), name_for(self.key), self.owner(NO_CALL)
        if is_mapping(example) or isinstance(self.key, int):
            return f"{owner}[{key}]"
        if self.key in getattr(example, "__dict__", ()):
            return f"{owner}.__dict__[{key}]"
        if isinstance(slot := getattr(type(example), self.key, None), MemberDescriptorType):
            return f"{name_for(slot.__get__)}({owner})"
        return f"{name_for(item_of)}({owner}, {key})"


def item_of(container: Any, key: Any) -> Any:
    if is_mapping(container) or isinstance(key, int):
        return container[key]
    fields = getattr(container, "__dict__", ())
    return fields[key] if key in fields else object.__getattribute__(container, key)


class Owner(Spelled):
    """The first of some classes that defines a name, or None."""

    def __init__(self, bases: tuple[type, ...], name: str) -> None:
        self.bases, self.name = bases, name

    def __call__(self, call: Call) -> Any:
        return next((each for each in self.bases if self.name in vars(each)), None)

    def spelling(self, name_for: Namer, value_of: Namer) -> str:
        last = object if self.name in vars(object) and object in self.bases else None
        bases = (each for each in self.bases if each is not object)
        tests = (f"{name_for(x)} if {self.name!r} in {name_for(vars(x))} else " for x in bases)
        return "".join(tests) + name_for(last)


class Applied(Spelled):
    """`function(owner, *arguments)`"""

    def __init__(self, function: Callable[..., Any], owner: Getter, *arguments: Any) -> None:
        self.function, self.owner, self.arguments = function, owner, arguments

    def __call__(self, call: Call) -> Any:
        return self.function(self.owner(call), *self.arguments)

    def spelling(self, name_for: Namer, value_of: Namer) -> str:
        owner, rest = value_of(self.owner), list(map(name_for, self.arguments))
        if self.function is operator.getitem:
            return f"{owner}[{rest[0]}]"
        if self.function is operator.is_:
            return f"{owner} is {rest[0]}"
        return f"{name_for(self.function)}({', '.join([owner, *rest])})"
