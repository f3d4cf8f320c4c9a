"""The forward-mode transforms, `jvp` and `hvp`."""

from dataclasses import replace
from typing import Any

from s2sgrad.api.assembly import Assembly
from s2sgrad.api.derivation import Adapter, Derivation, Transform, inner_program
from s2sgrad.api.parameters import Arguments, Key
from s2sgrad.api.reverse_mode import Grad
from s2sgrad.autodiff.linearize import jvp
from s2sgrad.core.conforming import matched
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.options import Wrt
from s2sgrad.frontend.settings import Settings
from s2sgrad.ir.nodes import FALSE, FLOAT, TRUE, Value, const
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.checks import Failure, assume_sizes, require
from s2sgrad.primitives.linalg.matrices import everywhere
from s2sgrad.primitives.logic import equal
from s2sgrad.signature.program import Program


class Jvp(Transform):
    suffix = "jvp"
    checks_shapes = True

    def __init__(self, inner: Derivation, wrt: Wrt) -> None:
        super().__init__(inner, wrt)
        self.parameters = inner.parameters.with_tangents(self.keys, self.name)

    def own_key(self, key: Key) -> Key:
        """Shifts a position past the tangents that come before it."""
        if isinstance(key, str):
            return key
        return key + sum(isinstance(each, int) and each < key for each in self.keys)

    def tangent_key(self, key: Key) -> Key:
        own = self.own_key(key)
        return self.inner.parameters.tangent_name(own) if isinstance(own, str) else own + 1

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
            arguments[place] = adapter.tangent(
                arguments[place], primals[key], f"the tangent of {name}", name
            )
        return arguments

    def inward(self, specs: Arguments, settings: Settings) -> tuple[Arguments, Settings]:
        keys = self.primals({key: settings.keys.get(key, key) for key in specs})
        return super().inward(self.primals(specs), replace(settings, keys=keys))

    def build(self, specs: Arguments, settings: Settings) -> Program:
        inner = inner_program(self, specs, settings)
        assembly = Assembly(self, specs, inner)
        b, primals = assembly.b, [assembly.primals[key] for key in self.keys]
        given = dict(matched(primals, [assembly.given[self.tangent_key(x)] for x in self.keys]))
        assume_sizes(b, [*given, *given.values()], [*given, *given])
        moving = assembly.moving(primals)
        for x, dx in given.items():
            if not x.is_float:
                self.check_integer(assembly, x, dx, any(each.is_float for each in moving))
        tangents = {
            assembly.position(x): convert(given[x], dtype=x.dtype if x.is_float else FLOAT)
            for x in moving
            if x in given
        }
        return assembly.finish(self.along(assembly, tangents, settings))

    def check_integer(self, assembly: Assembly, x: Value, dx: Value, has_floats: bool) -> None:
        """Refuses an integer's tangent that is unusable, or may be a copy made by `tree_map`."""
        is_still = everywhere(equal(dx, const(0, dx.dtype)))
        is_copy = everywhere(equal(dx, x)) if has_floats and dx.dtype == x.dtype else FALSE
        if assembly.is_unknown(x):
            holds, problem = is_still | is_copy, f"the integer {x.name} has no derivative here"
            remedy = "Give it a tangent of 0."
        elif assembly.reaches_floats(x):
            holds = is_still | ~is_copy
            problem = f"the tangent of the integer {x.name} is a copy of it"
            remedy = "Write that tangent as a float to move it, or as 0 to hold it."
        else:
            return
        location = self.location
        failure = Failure(
            UnsupportedError, problem, location, lambda: UnsupportedError(problem, remedy, location)
        )
        assembly.b.effect(require, holds, TRUE, failure=failure)

    def along(self, assembly: Assembly, lines: dict[int, Value], settings: Settings) -> Any:
        """Builds the result. `lines` has the tangents, by the inner function's parameters."""
        values, tangents = jvp(assembly.b, assembly.inner.function, assembly.arguments, lines)
        tangents = assembly.unless_overflowed(tangents, values)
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
