"""The rules behind `finite_differences` and `linear`."""

from typing import Any

from s2sgrad.core.differences import jacobian_by_differences
from s2sgrad.library.trees import ravel


def by_differences(call: Any, fixed: Any, primals: Any, tangents: Any) -> Any:
    value = call(fixed, *primals)
    slopes = jacobian_by_differences(call, fixed, primals[0], ravel)
    return value, ravel(value)[1](slopes @ ravel(tangents[0])[0])


def linear_rules(operator: Any, adjoint: Any) -> tuple[Any, Any, Any]:
    """The two rules of `defvjp`, and that of `defjvp`."""
    return (
        lambda x: (operator(x), None),
        lambda _, cotangent: (adjoint(cotangent),),
        lambda primals, tangents: (operator(*primals), operator(*tangents)),
    )
