"""`custom_jvp`, `custom_vjp` and `implicit`. In plain Python each just calls its function."""

import functools
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

from s2sgrad.api.parameters import Parameters
from s2sgrad.core.markers import Wrapper, makes_wrappers
from s2sgrad.frontend.boundary.inputs import adopted, capture
from s2sgrad.frontend.calling.inner_derivatives import Tracer
from s2sgrad.frontend.rules.custom import Custom, call_custom
from s2sgrad.frontend.rules.solvers import call_implicit

AnyFunction = Callable[..., Any]


def checked_function(given: Any, role: str) -> Any:
    if not callable(given):
        raise TypeError(f"{role} must be a function, not {given!r}")
    return given


class _WithRule(Wrapper):
    def __init__(self, function: AnyFunction) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self.__name__ = function, getattr(function, "__name__", "function")
        self.__signature__ = Parameters.of(function, self.__name__, is_method=False).signature

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<s2sgrad.{type(self).__name__} {self.__name__}{self.__signature__}>"

    def _positional(self, tracer: Tracer, args: Any, kwargs: dict[str, Any]) -> list[Any]:
        """A rule gets every argument by position, defaults too."""
        bound = tracer.cx.on_constants(self.__signature__.bind, *args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs:
            names = ", ".join(bound.kwargs)
            raise TypeError(f"the rule of {self.__name__} cannot be given the keyword-only {names}")
        return [adopted(tracer.cx, each, "default") for each in bound.args]


class _Custom(_WithRule):
    def __init__(self, f: AnyFunction, nondiff_argnums: Sequence[int]) -> None:
        super().__init__(checked_function(f, f"the first argument of {type(self).__name__}"))
        is_sequence = isinstance(nondiff_argnums, tuple | list)
        if not is_sequence or not all(type(k) is int and k >= 0 for k in nondiff_argnums):
            raise TypeError(f"nondiff_argnums takes a tuple of positions, not {nondiff_argnums!r}")
        self._constants = tuple(nondiff_argnums)
        self._rules: tuple[AnyFunction, ...] = ()

    def _translate(self, tracer: Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        rules = capture(tracer.cx, (id(self), "rules"), lambda _: self._rules, "rule")
        custom = Custom(self.__name__, self._function, rules, self._constants)
        return call_custom(tracer.cx, custom, self._positional(tracer, args, kwargs))


class CustomJvp(_Custom):
    @makes_wrappers
    def defjvp(self, rule: AnyFunction) -> AnyFunction:
        """`rule(primals, tangents)` gives the result and its tangent. Use it as a decorator."""
        self._rules = (checked_function(rule, "the rule"),)
        return rule


class CustomVjp(_Custom):
    @makes_wrappers
    def defvjp(self, forward: AnyFunction, backward: AnyFunction) -> None:
        """`forward(*args)` gives the result and residuals.

        `backward(residuals, cotangent)` gives a tuple, with a cotangent or None for each argument.
        """
        self._rules = checked_function(forward, "forward"), checked_function(backward, "backward")


class Implicit(_WithRule):
    def __init__(self, solve: AnyFunction, residual: AnyFunction) -> None:
        super().__init__(checked_function(solve, "solve"))
        self._residual = checked_function(residual, "residual")

    def _translate(self, tracer: Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments = self._positional(tracer, args, kwargs)
        residual = adopted(tracer.cx, self._residual, "residual")
        return call_implicit(tracer.cx, self.__name__, self._function, residual, arguments)


@makes_wrappers
def custom_jvp(f: AnyFunction, nondiff_argnums: Sequence[int] = ()) -> CustomJvp:
    """`f`, differentiated by the rule given to `.defjvp`. That gets `nondiff_argnums` first."""
    return CustomJvp(f, nondiff_argnums)


@makes_wrappers
def custom_vjp(f: AnyFunction, nondiff_argnums: Sequence[int] = ()) -> CustomVjp:
    """`f`, differentiated by the rules of `.defvjp`. The second gets `nondiff_argnums` first."""
    return CustomVjp(f, nondiff_argnums)


@makes_wrappers
def implicit(solve: AnyFunction, residual: AnyFunction) -> AnyFunction:
    """Runs `solve(*args)`, and is differentiated through `residual(solution, *args) == 0`."""
    return Implicit(solve, residual)
