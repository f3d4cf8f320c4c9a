"""Roots. SciPy finds them, and their derivatives follow from the equation."""

from typing import Any

import numpy as np
from scipy import optimize

from s2sgrad.library.functions import with_arguments
from s2sgrad.library.intrinsics import as_root, refuse, solved_in_python
from s2sgrad.library.registry import implements

_RTOL = 4 * float(np.finfo(float).eps)


def _slack(tolerance: Any, span: Any) -> Any:
    """An absolute tolerance that is not small beside the problem stops a solver at once."""
    return np.minimum(10 * tolerance, 1e-2 * np.abs(span))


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
        # A change of sign may be a jump or a pole, or no more than noise in the function.
        slack = _slack(xtol, b - a) + min(1e-6 * abs(b - a), 1e-4 * abs(root))
        return as_root(root, residual, solver.__name__, 1e-6 + 10 * rtol, slack, False)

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
    # A start at 0 gives no scale for the problem, so only the tolerance sets the slack.
    slack = _slack(options.get("tol", 1.48e-8), np.where(start == 0, np.inf, start))
    return as_root(root, residual, "newton", 1e-4 + 10 * options.get("rtol", 0), slack, True)


@implements(optimize.fsolve)
def fsolve(func: Any, x0: Any, args: Any = (), fprime: Any = None, **options: Any) -> Any:
    residual, start = with_arguments(func, args), np.asarray(x0, np.float64).flatten()
    options["fprime"] = with_arguments(fprime, args)
    root = solved_in_python(optimize.fsolve, residual, start, (start,), options, start)
    # The tolerance of fsolve is relative, so for a root near 0 the start sets the scale.
    xtol = options.get("xtol", 0)
    return as_root(root, residual, "fsolve", 1e-4 + 10 * xtol, 1e-7 * np.abs(start), True)
