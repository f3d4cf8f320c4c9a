"""`find_nonfinite` reports the operation at which a NaN or infinity first arose."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from s2sgrad.api.assembly import Assembly
from s2sgrad.api.derivation import Transform, inner_program
from s2sgrad.api.function import as_function, derive
from s2sgrad.api.parameters import Arguments
from s2sgrad.autodiff.reverse import Reverse
from s2sgrad.core.errors import Location
from s2sgrad.core.options import Wrt
from s2sgrad.core.records import Deferred
from s2sgrad.debug.blame import MOST_CULPRITS, Blame
from s2sgrad.frontend.settings import Settings
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Function, Op, Value, const
from s2sgrad.ir.regions import is_region
from s2sgrad.ir.rewriter import inline
from s2sgrad.optimize.dead_code import remove_dead_code
from s2sgrad.primitives.creation import full, pack
from s2sgrad.primitives.functions import half_power, integer_power
from s2sgrad.primitives.gathering import scatter, scatter_add
from s2sgrad.primitives.indexing import accumulate, update
from s2sgrad.primitives.logic import select
from s2sgrad.signature.program import Program

# What users call these primitives. Those that only move a number can have a constant to blame.
_NAMES = {
    **{each.name: "add" for each in (accumulate, scatter_add)},
    **{each.name: "power" for each in (half_power, integer_power)},
    **{each.name: "constant" for each in (full, pack, scatter, select, update)},
}


@dataclass(frozen=True)
class Nonfinite:
    """Where the NaN or infinity arose that `reaches` the "value", or else the "gradient"."""

    file: str
    line: int
    text: str
    operation: str
    in_derivative: bool
    reaches: str

    def __str__(self) -> str:
        culprit = f"the derivative of {self.operation}" if self.in_derivative else self.operation
        place = Location(self.file, self.line, self.text)
        return f"NaN or inf enters the {self.reaches} at {culprit}\n  {place}"


def find_nonfinite(
    f: Callable[..., Any], wrt: Wrt | None = None
) -> Callable[..., Nonfinite | None]:
    """Calling the result gives None if the value and the gradient are finite, or else the cause."""
    return derive(as_function(f).with_options(fastmath=False), Search, wrt).__call__


class Search(Transform):
    suffix = "find_nonfinite"
    keeps_calls = False
    starts_guarded = True

    def build(self, specs: Arguments, settings: Settings) -> Program:
        inner = inner_program(self, specs, settings)
        assembly, blame = Assembly(self, specs, inner), Blame()
        seeded = assembly.float_outputs()
        both = _values_and_gradients(inner.function, assembly.active(), seeded)
        groups = range(len(seeded)), range(len(seeded), len(both.outputs))
        causes = inline(assembly.b, blame.earliest_causes(both, groups), assembly.arguments)
        suspects = [self.described(each, both) for each in blame.culprits]
        verdict = Deferred(partial(_verdict, suspects), tuple(map(assembly.output, causes)))
        return assembly.finish(verdict)

    def described(self, culprit: Op | Value, function: Function) -> Nonfinite:
        place, is_derived = self.location, False
        if isinstance(culprit, Value):
            name = f"argument {culprit.name}" if culprit in function.parameters else "constant"
        else:
            origin = culprit.origin
            name = origin.operation or (
                "constant" if is_region(culprit) else culprit.primitive.name
            )
            place = origin.location or place
            is_derived = origin.derived
        place = place or Location("<unknown>", 0, "")
        return Nonfinite(place.file, place.line, place.text, _NAMES.get(name, name), is_derived, "")


def _values_and_gradients(function: Function, wrt: list[int], of: list[int]) -> Function:
    """Builds a function that returns the values, and then the gradient of their sum."""
    b, reverse = Builder(), Reverse(function, wrt, of, None)
    arguments = [b.parameter(each.type, each.name) for each in function.parameters]
    outputs, residuals = reverse.forward(b, arguments)
    values = [outputs[k] for k in of]
    ones = [b.emit(full, const(1, each.dtype), *each.shape) for each in values]
    return remove_dead_code(b.finish(function.name, values + reverse.backward(b, residuals, ones)))


def _verdict(suspects: list[Nonfinite], in_value: float, in_gradient: float) -> Nonfinite | None:
    for reaches, cause in (("value", in_value), ("gradient", in_gradient)):
        if math.isfinite(cause):
            return replace(suspects[int(cause) % MOST_CULPRITS], reaches=reaches)
    return None
