"""Source-to-source automatic differentiation for Python and NumPy."""

from importlib import import_module
from types import ModuleType

from s2sgrad.api.checking import check_grads
from s2sgrad.api.function import Function
from s2sgrad.api.rules import custom_jvp, custom_vjp, implicit
from s2sgrad.api.sources import from_source
from s2sgrad.api.substitution import finite_differences, linear, substitute
from s2sgrad.api.transforms import (
    derivative,
    differentiate,
    grad,
    hessian,
    hvp,
    jacobian,
    jvp,
    taylor,
    value_and_grad,
    vjp,
    vmap,
)
from s2sgrad.core.errors import S2SGradError, UnsupportedError
from s2sgrad.core.markers import checkpoint, probe, stop_gradient
from s2sgrad.core.tree_map import tree_map
from s2sgrad.debug.nonfinite import find_nonfinite
from s2sgrad.debug.report import Report, load_report
from s2sgrad.debug.watching import watch
from s2sgrad.library.trees import ravel

__version__ = "0.1.0"

__all__ = [
    "Function",
    "Report",
    "S2SGradError",
    "UnsupportedError",
    "check_grads",
    "checkpoint",
    "custom_jvp",
    "custom_vjp",
    "derivative",
    "differentiate",
    "find_nonfinite",
    "finite_differences",
    "from_source",
    "grad",
    "hessian",
    "hvp",
    "implicit",
    "jacobian",
    "jvp",
    "linear",
    "load_report",
    "probe",
    "ravel",
    "stop_gradient",
    "substitute",
    "taylor",
    "tree_map",
    "value_and_grad",
    "vjp",
    "vmap",
    "watch",
]


def __getattr__(name: str) -> ModuleType:
    """These are imported on first use. `nn` brings `scipy.special` with it."""
    if name not in ("distributed", "interop", "nn"):
        raise AttributeError(f"module 's2sgrad' has no attribute {name!r}")
    return import_module(f"s2sgrad.{name}")
