"""Roots. SciPy finds them, and their derivatives follow from the equation."""

from typing import Any

import numpy as np
from scipy import optimize

from s2sgrad.library.functions import with_arguments
from s2sgrad.library.markers import as_root, refuse, solved_in_python
from s2sgrad.library.registry import implements

_RTOL = 4 * float(np.finfo(float).eps)


def _slack(root: Any, tolerance: Any) -> Any:
    """These solvers may give up with no more than a warning."""
    return (1e-4 + 10 * tolerance) * np.max(np.abs(root), initial=1.0)


def _bracketing(solver: Any) -> Any:
    def find(
        f: Any,
        a: Any,
        b: Any,
        args: Any = (),
        xtol: Any = 2e-12,
        rtol: Any = _RTOL,
        maxiter: Any = 100,
        full_output: Any = False,
        disp: Any = True,
    ) -> Any:
        residual = with_arguments(f, args)
        options = {"xtol": xtol, "rtol": rtol, "maxiter": maxiter, "disp": disp}
        options["full_output"] = full_output
        root = solved_in_python(solver, residual, 0.0, (a, b), options, 0.0)
        # A change of sign may be a jump or a pole.
        slack = 1e-6 * abs(b - a) + 10 * (xtol + rtol * abs(root))
        return as_root(root, residual, solver.__name__, slack)

    return find


for _solver in (optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder):
    implements(_solver)(_bracketing(_solver))


@implements(optimize.newton)
def newton(func: Any, x0: Any, fprime: Any = None, args: Any = (), **options: Any) -> Any:
    if np.iscomplexobj(x0):
        refuse("newton from a complex start", "Solve for the real and imaginary parts with fsolve.")
    args = tuple(args)
    residual, start = with_arguments(func, args), np.asarray(x0, np.float64)[()]
    options["fprime"] = with_arguments(fprime, args)
    options["fprime2"] = with_arguments(options.get("fprime2"), args)
    root = solved_in_python(optimize.newton, residual, start, (start,), options, start)
    return as_root(
        root, residual, "newton", _slack(root, options.get("tol", 0) + options.get("rtol", 0))
    )


@implements(optimize.fsolve)
def fsolve(func: Any, x0: Any, args: Any = (), fprime: Any = None, **options: Any) -> Any:
    residual, start = with_arguments(func, args), np.asarray(x0, np.float64).flatten()
    options["fprime"] = with_arguments(fprime, args)
    root = solved_in_python(optimize.fsolve, residual, start, (start,), options, start)
    return as_root(root, residual, "fsolve", _slack(root, options.get("xtol", 0)))
