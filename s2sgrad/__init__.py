"""Source-to-source automatic differentiation for Python and NumPy."""

from s2sgrad.api.checking import check_grads
from s2sgrad.api.function import Function
from s2sgrad.api.transforms import (
    differentiate,
    grad,
    hessian,
    hvp,
    jacobian,
    jvp,
    value_and_grad,
    vjp,
)
from s2sgrad.core.errors import S2SGradError, UnsupportedError
from s2sgrad.core.markers import stop_gradient

__version__ = "0.1.0"

__all__ = [
    "Function",
    "S2SGradError",
    "UnsupportedError",
    "check_grads",
    "differentiate",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "stop_gradient",
    "value_and_grad",
    "vjp",
]
