"""The reverse-mode transforms: `grad`, `value_and_grad` and `vjp`."""

from dataclasses import replace
from typing import Any

from s2sgrad.api.assembly import Assembly
from s2sgrad.api.derivation import Derivation, Inner, Transform, inner_program
from s2sgrad.api.parameters import Arguments
from s2sgrad.autodiff.integers import Shadows, moving_outputs
from s2sgrad.autodiff.reverse import Reverse
from s2sgrad.core.errors import ResultError
from s2sgrad.core.options import Wrt
from s2sgrad.core.records import Complex
from s2sgrad.core.trees import leaves_of, map_instances
from s2sgrad.frontend.settings import Settings
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.calls import all_ops
from s2sgrad.ir.dataflow import users
from s2sgrad.ir.nodes import Function, Value, const
from s2sgrad.ir.rewriter import inline
from s2sgrad.lower.cleanup.annotations import (
    is_budget_check,
    remove_assumptions,
    remove_budget_checks,
)
from s2sgrad.optimize.pipeline import optimize
from s2sgrad.primitives.checks import assume_sizes
from s2sgrad.signature.placeholders import Output
from s2sgrad.signature.program import Backward, Program


class Grad(Transform):
    suffix = "grad"
    gives_value = False
    takes_aux = True  # Whether its public function has the parameter `has_aux`.

    def __init__(self, inner: Derivation, wrt: Wrt, has_aux: bool = False) -> None:
        super().__init__(inner, wrt)
        self.has_aux = has_aux

    def build(self, specs: Arguments, settings: Settings) -> Program:
        inner = inner_program(self, specs, settings)
        value, aux = self.split(inner)
        assembly = Assembly(self, specs, inner)
        position = assembly.with_shadow(value).position
        scalar = inner.function.outputs[position]
        seeded = [position] if scalar.is_float else []
        reverse = Reverse(
            inner.function, assembly.active(), seeded, settings.budget, tests_overflow=True
        )
        seeds = [const(1, scalar.dtype) for _ in seeded]
        outputs, gradients = reverse.together(assembly.b, assembly.arguments, seeds)
        if self.gives_value:
            primal = assembly.result((value, aux) if self.has_aux else value, outputs)
            return assembly.finish((primal, assembly.gradient(gradients)))
        result = assembly.gradient(gradients)
        return assembly.finish((result, assembly.result(aux, outputs)) if self.has_aux else result)

    def split(self, inner: Program) -> tuple[Output, Any]:
        value, aux, name = inner.result, None, self.inner.name
        if self.has_aux and not inner.never_returns:
            if not isinstance(value, tuple | list) or len(value) != 2:
                raise ResultError(
                    f"with has_aux=True, {name} must return a pair (value, aux), "
                    f"but it returns {_describe(inner, value)}"
                )
            value, aux = value
        if isinstance(value, Complex):
            raise ResultError(
                f"{self.suffix} needs a real result, but {name} returns a complex one. "
                "Return its .real or its abs(), or use jvp or vjp."
            )
        if not isinstance(value, Output) or inner.function.outputs[value.position].rank:
            is_pair = isinstance(value, tuple) and len(value) == 2 and not self.has_aux
            hint = ", or pass has_aux=True if the second item is only reported"
            raise ResultError(
                f"{self.suffix} needs a scalar result, but {name} returns "
                f"{_describe(inner, value)}. Use jacobian for all its derivatives, or vjp for a "
                f"weighted sum of them{hint if is_pair and self.takes_aux else ''}."
            )
        return value, aux


def _describe(program: Program, result: Any) -> str:
    if not isinstance(result, Output):
        return "None" if result is None else f"a {type(result).__name__}"
    rank = program.function.outputs[result.position].rank
    return f"a {rank}-D array" if rank else "a single number"


class ValueAndGrad(Grad):
    suffix = "value_and_grad"
    gives_value = True


class Vjp(Transform):
    suffix = "vjp"

    def build(self, specs: Arguments, settings: Settings) -> Program:
        inner = _with_cotangents(inner_program(self, specs, settings))
        program, budget = self.pair(specs, inner, settings), settings.budget
        # A pullback cannot start again with more snapshots, so it takes them from the first.
        while settings.options.memory and budget and _checks_budget(program):
            budget = replace(budget, levels=budget.levels + 1)
            program = self.pair(specs, inner, replace(settings, budget=budget))
        return program

    def pair(self, specs: Arguments, inner: Inner, settings: Settings) -> Program:
        forward = Assembly(self, specs, inner)
        seeded = forward.float_outputs()
        # In a rule, the cotangent may be a tangent.
        reverse = Reverse(
            inner.function,
            forward.active(),
            seeded,
            settings.budget,
            tests_overflow=not settings.may_call_back,
        )
        outputs, residuals = reverse.forward(forward.b, forward.arguments)
        result = forward.result(inner.result, outputs)
        dtypes = [each.dtype for each in forward.outputs]

        # The backward function takes every argument at first, for the shapes of integer leaves.
        backward = Assembly(self, specs, inner)
        b = backward.b
        saved = [b.parameter(each.type, each.name) for each in residuals]
        seeds = [b.parameter(outputs[k].type, f"d_{outputs[k].name or 'result'}") for k in seeded]
        gradient = backward.gradient(reverse.backward(b, saved, seeds))
        function = b.finish(f"{self.inner.name}_backward", backward.outputs)
        if settings.options.memory is None:
            remove_budget_checks(function, of_growing_tapes=True)
        function = optimize(remove_assumptions(function), whole_arrays=settings.whole_arrays)

        offered, used = forward.passed + residuals, users(function.body)
        needed = [k for k in range(len(offered)) if function.parameters[k] in used]
        function.parameters[: len(offered)] = [function.parameters[k] for k in needed]
        forward.outputs += [offered[k] for k in needed]
        function = _with_sizes_of(
            function, [offered[k] for k in needed] + [outputs[k] for k in seeded]
        )
        program = forward.finish(result, f"{self.inner.name}_forward")
        program.backward = Backward(function, gradient, result, dtypes)
        return program


def _with_cotangents(inner: Inner) -> Inner:
    """Gives integer results no cotangent, unless all are integers: they then become floats."""
    function, shadows, outputs = inner.function, inner.shadows, leaves_of(Output, inner.result)
    if any(function.outputs[each.position].is_float for each in outputs):
        skipped = set(shadows.outputs.values())
        lost = {k for k, x in shadows.parameters.items() if skipped & moving_outputs(function, x)}
        return replace(inner, shadows=Shadows(shadows.parameters, {}, shadows.unknown | lost))
    result = map_instances(
        Output, lambda x: Output(shadows.outputs.get(x.position, x.position), x.weak), inner.result
    )
    return replace(inner, result=result)


def _checks_budget(program: Program) -> bool:
    assert program.backward is not None
    return any(map(is_budget_check, all_ops(program.backward.function)))


def _with_sizes_of(function: Function, originals: list[Value]) -> Function:
    b = Builder()
    parameters = [b.parameter(each.type, each.name) for each in function.parameters]
    assume_sizes(b, parameters, originals)
    return b.finish(function.name, inline(b, function, parameters))
