"""Roots. SciPy finds them, and their derivatives follow from the equation."""

from typing import Any

import numpy as np
from scipy import optimize

from s2sgrad.library.functions import with_arguments
from s2sgrad.library.markers import as_root, solved_in_python
from s2sgrad.library.registry import implements


def _bracketing(solver: Any) -> Any:
    def find(f: Any, a: Any, b: Any, args: Any = (), *rest: Any, **options: Any) -> Any:
        residual = with_arguments(f, args)
        root = solved_in_python(solver, residual, 0.0, (a, b, (), *rest), options, 0.0)
        return as_root(root, residual, solver.__name__)

    return find


for _solver in (optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder):
    implements(_solver)(_bracketing(_solver))


@implements(optimize.newton)
def newton(func: Any, x0: Any, fprime: Any = None, args: Any = (), **options: Any) -> Any:
    residual, start = with_arguments(func, args), np.asarray(x0, np.float64)[()]
    options["fprime"] = with_arguments(fprime, args)
    options["fprime2"] = with_arguments(options.get("fprime2"), args)
    root = solved_in_python(optimize.newton, residual, start, (start,), options, start)
    return as_root(root, residual, "newton")


@implements(optimize.fsolve)
def fsolve(func: Any, x0: Any, args: Any = (), fprime: Any = None, **options: Any) -> Any:
    residual, start = with_arguments(func, args), np.asarray(x0, np.float64).flatten()
    options["fprime"] = with_arguments(fprime, args)
    root = solved_in_python(optimize.fsolve, residual, start, (start,), options, start)
    return as_root(root, residual, "fsolve")
