"""`jvp` and `hvp`."""

from dataclasses import replace
from typing import Any

from s2sgrad.api.assembly import Assembly, values_in
from s2sgrad.api.derivation import Adapter, Derivation, Transform, inner_program
from s2sgrad.api.parameters import Arguments, Key
from s2sgrad.api.reverse_mode import Grad
from s2sgrad.autodiff.linearize import jvp
from s2sgrad.core.options import Wrt
from s2sgrad.frontend.findings import Settings
from s2sgrad.frontend.outside.program import Program
from s2sgrad.ir.nodes import Value
from s2sgrad.primitives.checks import assume_sizes


class Jvp(Transform):
    suffix = "jvp"
    checks_shapes = True

    def __init__(self, inner: Derivation, wrt: Wrt) -> None:
        super().__init__(inner, wrt)
        self.parameters = inner.parameters.with_tangents(self.keys, self.name)

    def own_key(self, key: Key) -> Key:
        """Where an argument of the inner function stands among the tangents."""
        if isinstance(key, str):
            return key
        return key + sum(isinstance(each, int) and each < key for each in self.keys)

    def tangent_key(self, key: Key) -> Key:
        own = self.own_key(key)
        return self.inner.parameters.tangent_name(own) if isinstance(own, str) else own + 1

    def inherited_wrt(self) -> Wrt:
        keys = tuple(map(self.own_key, self.keys))
        return keys if self.is_tuple else keys[0]

    def primals(self, arguments: Arguments) -> Arguments:
        tangents = set(map(self.tangent_key, self.keys))
        kept = [(key, each) for key, each in arguments.items() if key not in tangents]
        return {k if isinstance(key, int) else key: each for k, (key, each) in enumerate(kept)}

    def prepare(self, arguments: Arguments, adapter: Adapter) -> Arguments:
        primals = super().prepare(self.primals(arguments), adapter)
        arguments.update({self.own_key(key): each for key, each in primals.items()})
        for key in self.keys:
            name, place = self.inner.parameters.name(key), self.tangent_key(key)
            if place not in arguments:
                raise TypeError(f"{self.name} needs a tangent after {name}")
            arguments[place] = adapter.conformed(
                arguments[place], primals[key], f"the tangent of {name}", name
            )
        return arguments

    def inward(self, specs: Arguments, settings: Settings) -> tuple[Arguments, Settings]:
        keys = self.primals({key: settings.keys.get(key, key) for key in specs})
        return super().inward(self.primals(specs), replace(settings, keys=keys))

    def build(self, specs: Arguments, settings: Settings) -> Program:
        inner = inner_program(self, specs, settings)
        assembly = Assembly(self, specs, inner)
        moving = assembly.moving([assembly.primals[key] for key in self.keys])
        given = values_in([assembly.given[self.tangent_key(key)] for key in self.keys])
        tangents = {assembly.arguments.index(x): dx for x, dx in zip(moving, given, strict=True)}
        assume_sizes(assembly.b, moving + given, moving + moving)
        return assembly.finish(self.along(assembly, tangents, settings))

    def along(self, assembly: Assembly, lines: dict[int, Value], settings: Settings) -> Any:
        """The result, for the tangents of some arguments by position."""
        values, tangents = jvp(assembly.b, assembly.inner.function, assembly.arguments, lines)
        value = assembly.result(assembly.inner.result, values)
        return value, assembly.result(assembly.differentiable_result(), tangents)


class Hvp(Jvp):
    """Forward mode over the gradient."""

    suffix = "hvp"

    def __init__(self, inner: Derivation, wrt: Wrt) -> None:
        super().__init__(inner, wrt)
        self.inner = Grad(inner, wrt)

    def along(self, assembly: Assembly, lines: dict[int, Value], settings: Settings) -> Any:
        _, tangents = jvp(assembly.b, assembly.inner.function, assembly.arguments, lines)
        return assembly.result(assembly.differentiable_result(), tangents)
