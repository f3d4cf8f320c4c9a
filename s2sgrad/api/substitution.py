"""Derivatives for someone else's function: `substitute`, `finite_differences` and `linear`."""

import functools
from types import MethodType
from typing import Any

from s2sgrad.api.rules import AnyFunction, checked_function, custom_vjp
from s2sgrad.core.differences import Differenced
from s2sgrad.core.markers import Wrapper, makes_wrappers
from s2sgrad.core.substitutes import SUBSTITUTES
from s2sgrad.frontend.calling.activity import may_move
from s2sgrad.frontend.calling.inner_derivatives import Tracer
from s2sgrad.frontend.rules.custom import Custom, call_custom
from s2sgrad.library import foreign


class _ByDifferences(Wrapper):
    def __init__(self, function: AnyFunction, step: float | None) -> None:
        self._call = Differenced(function, step)
        self._rule = functools.partial(foreign.by_differences, self._call)
        self.__name__ = self._call.__name__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call.function(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def _translate(self, tracer: Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        cx, given = tracer.cx, dict[Any, Any](enumerate(args)) | kwargs
        moving = {key: each for key, each in given.items() if may_move(cx, each)}
        fixed = {key: each for key, each in given.items() if key not in moving}
        custom = Custom(self.__name__, self._call, (self._rule,), (0,))
        return call_custom(cx, custom, [cx.new(dict, fixed), cx.new(dict, moving)])


def substitute(function: AnyFunction, replacement: AnyFunction | None) -> None:
    """Has differentiated code call `replacement` wherever it would call `function`.

    Plain Python is not affected, nor are the calls of `function` that `replacement` makes.
    None undoes it.
    """
    checked_function(function, "the first argument of substitute")
    if replacement is not None:
        checked_function(replacement, "the replacement")
    SUBSTITUTES.set(function, replacement)


@makes_wrappers
def finite_differences(function: AnyFunction, step: float | None = None) -> AnyFunction:
    """`function`, run in Python and differentiated by central differences.

    Each float of its arguments moves by `step` times its size, or by `step` where it is zero.
    The default is the cube root of the precision.
    """
    checked_function(function, "the first argument of finite_differences")
    if step is not None and not (isinstance(step, float) and 0 < step < 1):
        raise ValueError(f"step must be a float between 0 and 1, not {step!r}")
    return _ByDifferences(function, step)


@makes_wrappers
def linear(apply: AnyFunction, transpose: AnyFunction) -> AnyFunction:
    """`apply(x)`, which is linear in the array `x`. `transpose(y)` applies its adjoint."""
    forward = custom_vjp(checked_function(apply, "apply"))
    backward = custom_vjp(checked_function(transpose, "transpose"))
    forward._rules = foreign.linear_rules(forward, backward)
    backward._rules = foreign.linear_rules(backward, forward)
    return forward
