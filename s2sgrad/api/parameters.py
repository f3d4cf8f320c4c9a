"""Binds the arguments of a call to parameters, and resolves `wrt`."""

import inspect
from inspect import Parameter
from types import FunctionType
from typing import Any

import numpy as np

from s2sgrad.core.options import Wrt
from s2sgrad.core.packages import is_users, package_of

# An argument is known by its position, or by its name if it can only be given by keyword.
Key = int | str
Arguments = dict[Key, Any]

INSTANCE = "self"

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class _Missing:
    def __repr__(self) -> str:
        return "<required>"

    def __reduce__(self) -> str:
        return "MISSING"


MISSING = _Missing()


def _without_options(signature: inspect.Signature) -> inspect.Signature:
    """The library knows only some options of NumPy's functions, so no default is passed on."""
    needed = [
        each
        for each in signature.parameters.values()
        if each.kind in _POSITIONAL and each.default is Parameter.empty
    ]
    rest = Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)
    return inspect.Signature([*needed, *rest])


def defaults_of(function: Any) -> dict[str, Any]:
    if not (isinstance(function, FunctionType) and is_users(function)):
        return {}
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    last = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    return dict(last) | (function.__kwdefaults__ or {})


class Parameters:
    def __init__(self, signature: inspect.Signature, owner: str) -> None:
        self.signature, self.owner = signature, owner
        self._all = list(signature.parameters.values())
        self._positional = [each.name for each in self._all if each.kind in _POSITIONAL]
        self._rest = next((p.name for p in self._all if p.kind is Parameter.VAR_POSITIONAL), None)

    @staticmethod
    def of(function: Any, owner: str, *, is_method: bool) -> "Parameters":
        try:
            signature = inspect.signature(function, follow_wrapped=False)
        except (TypeError, ValueError):
            signature = inspect.signature(lambda *args: None)
        if package_of(function) in ("numpy", "scipy") or isinstance(function, np.ufunc):
            signature = _without_options(signature)
        if is_method:
            first, *rest = signature.parameters.values()
            rest = [first, *rest] if first.kind is Parameter.VAR_POSITIONAL else rest
            rest.append(Parameter(INSTANCE, Parameter.KEYWORD_ONLY))
            signature = signature.replace(parameters=sorted(rest, key=lambda each: each.kind))
        return Parameters(signature, owner)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any], origin: Any = None) -> Arguments:
        """`origin` is the user's function, whose defaults may have changed since it was wrapped."""
        if not kwargs and len(args) == len(self._positional) == len(self._all):
            return dict(enumerate(args))
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.owner}{self.signature}: {error}") from None
        current = defaults_of(origin)
        for name, each in self.signature.parameters.items():
            if name in current and each.default is not MISSING:
                bound.arguments.setdefault(name, current[name])
        bound.apply_defaults()
        for name, value in bound.arguments.items():
            if value is MISSING:
                raise TypeError(f"{self.owner}{self.signature}: missing the tangent {name!r}")
        return dict(enumerate(bound.args)) | bound.kwargs

    def name(self, key: Key) -> str:
        if isinstance(key, str):
            return key
        extra = key - len(self._positional)
        return self._positional[key] if extra < 0 else f"{self._rest}_{extra}"

    def place(self, keyword: str) -> Key:
        return self._positional.index(keyword) if keyword in self._positional else keyword

    def keys(self, wrt: Wrt, option: str = "wrt") -> tuple[Key, ...]:
        keys = tuple(
            self._key(each, option) for each in (wrt if isinstance(wrt, tuple) else (wrt,))
        )
        if len(set(keys)) < len(keys):
            raise ValueError(f"{option}={wrt!r} names a parameter of {self.owner} twice")
        return keys

    def _key(self, parameter: Key, option: str) -> Key:
        named = [each.name for each in self._all if each.kind is Parameter.KEYWORD_ONLY]
        if parameter in self._positional:
            return self._positional.index(str(parameter))
        if isinstance(parameter, str):
            takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in self._all)
            if parameter in named or (takes_any and parameter not in self.signature.parameters):
                return parameter
        elif parameter >= 0 and (self._rest or parameter < len(self._positional)):
            return parameter
        elif not self._rest and -len(self._positional) <= parameter < 0:
            return parameter + len(self._positional)
        raise ValueError(
            f"{option}={parameter!r} is not a parameter of {self.owner}{self.signature}"
        )

    def with_tangents(self, keys: tuple[Key, ...], owner: str) -> "Parameters":
        """Returns these parameters, with each of `keys` followed by its tangent."""
        followed, parameters = set(map(self.name, keys)), []
        for each in self._all:
            parameters.append(each)
            if each.name in followed:
                default = each.default if each.default is Parameter.empty else MISSING
                parameters.append(each.replace(name=self.tangent_name(each.name), default=default))
        return Parameters(self.signature.replace(parameters=parameters), owner)

    def tangent_name(self, name: str) -> str:
        tangent = f"d_{name}"
        while tangent in self.signature.parameters:
            tangent += "_"
        return tangent
