"""The usual ways in which a call finds a captured value. Each can also be written as source.

The fast path writes all of a function's guards as one function, in which no step is taken twice.
"""

import builtins
import keyword
import operator
from collections.abc import Callable
from typing import Any

from s2sgrad.signature.call import Call, Getter

# Gives the name under which generated source has an object, or the value of a getter.
Namer = Callable[[Any], str]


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
        return f"{name_for(self.function)}({', '.join([owner, *rest])})"
