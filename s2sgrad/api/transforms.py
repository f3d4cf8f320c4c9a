"""The decorator and the transforms. Each takes a plain function, an `@njit` one or a `Function`."""

import functools
from collections.abc import Callable
from typing import Any, overload

from s2sgrad.api.derivation import Plain
from s2sgrad.api.forward_mode import Hvp, Jvp
from s2sgrad.api.function import Function, as_function, derive
from s2sgrad.api.jacobians import Hessian, Jacobian
from s2sgrad.api.reverse_mode import Grad, ValueAndGrad, Vjp
from s2sgrad.api.series import Derivative, Taylor
from s2sgrad.api.sparse_jacobians import SparseHessian, SparseJacobian
from s2sgrad.api.vmap import Mapped
from s2sgrad.core.markers import makes_wrappers
from s2sgrad.core.options import Options, Wrt

AnyFunction = Callable[..., Any]


@overload
def differentiate(f: AnyFunction, /, **options: Any) -> Function: ...
@overload
def differentiate(**options: Any) -> Callable[[AnyFunction], Function]: ...
@makes_wrappers
def differentiate(f: AnyFunction | None = None, /, **options: Any) -> Any:
    """Make `f` a `Function`. The options are listed in docs/reference.md."""
    Options().changed(**options)
    if f is None:
        return functools.partial(differentiate, **options)
    return as_function(f).with_options(**options)


@makes_wrappers
def grad(f: AnyFunction, wrt: Wrt | None = None, has_aux: bool = False) -> Function:
    """Calling the result gives the gradient of a scalar `f`, or `(gradient, aux)`."""
    return derive(as_function(f), Grad, wrt, has_aux=has_aux)


@makes_wrappers
def value_and_grad(f: AnyFunction, wrt: Wrt | None = None, has_aux: bool = False) -> Function:
    """Calling the result gives `(value, gradient)`, or `((value, aux), gradient)`."""
    return derive(as_function(f), ValueAndGrad, wrt, has_aux=has_aux)


@makes_wrappers
def jvp(f: AnyFunction, wrt: Wrt | None = None) -> Function:
    """Forward mode. Each `wrt` argument is followed by its tangent; gives `(value, tangent)`."""
    return derive(as_function(f), Jvp, wrt)


@makes_wrappers
def vjp(f: AnyFunction, wrt: Wrt | None = None) -> Function:
    """Reverse mode. Gives `(value, pullback)`, and `pullback(cotangent)` gives the gradient."""
    return derive(as_function(f), Vjp, wrt)


@makes_wrappers
def hvp(f: AnyFunction, wrt: Wrt | None = None) -> Function:
    """The product of the Hessian and a tangent, with arguments as for `jvp`."""
    return derive(as_function(f), Hvp, wrt)


@makes_wrappers
def jacobian(
    f: AnyFunction, wrt: Wrt | None = None, mode: str = "auto", sparse: bool = False
) -> Function:
    """Every first derivative, in shape `out.shape + in.shape`, by "forward" or "reverse" mode.

    With `sparse`, it is a SciPy CSR array of shape `(out.size, in.size)`.
    """
    return derive(as_function(f), SparseJacobian if sparse else Jacobian, wrt, mode=mode)


@makes_wrappers
def hessian(f: AnyFunction, wrt: Wrt | None = None, sparse: bool = False) -> Function:
    """Every second derivative, in shape `out.shape + in.shape + in.shape`.

    With `sparse`, `f` must be scalar, and it is a SciPy CSR array of shape `(in.size, in.size)`.
    """
    return derive(as_function(f), SparseHessian if sparse else Hessian, wrt)


@makes_wrappers
def derivative(f: AnyFunction, order: int = 1, wrt: Wrt | None = None) -> Function:
    """The derivative of that order in one scalar parameter, at a cost that grows as its square."""
    return derive(as_function(f), Derivative, wrt, order=order)


@makes_wrappers
def taylor(f: AnyFunction, order: int, wrt: Wrt | None = None) -> Function:
    """The coefficients of `f(x + t * dx)` in `t`, on a first axis. Arguments are as for `jvp`."""
    return derive(as_function(f), Taylor, wrt, order=order)


@makes_wrappers
def vmap(f: AnyFunction, in_axes: Any = 0) -> Function:
    """`f` for each row along an axis of its arguments, stacked. `None` in `in_axes` shares one."""
    function = as_function(f)
    static = function._derivation.own_keys(function._options.static)
    options = function._options.changed(outputs=(), static=static)
    return Function(Plain(Mapped(function, in_axes)), options)
