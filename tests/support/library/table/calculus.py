"""Calculus on grids, convolution and polynomials."""

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial
from scipy import integrate, optimize
from scipy.spatial import distance

from support.library.rows import row

BRACKETING = (optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder)
ORTHOGONAL = (
    chebyshev.chebval,
    legendre.legval,
    hermite.hermval,
    hermite_e.hermeval,
    laguerre.lagval,
)


def grid(steps):
    return np.cumsum(steps + 1.5) / 4 - 1


def solved(p):
    def cubic(x):
        return x**3 + x - p

    bracketed = [solve(cubic, -2, 2, xtol=1e-15) for solve in BRACKETING]
    found = optimize.newton(cubic, 0.0, tol=1e-14), optimize.fsolve(cubic, [0.1], xtol=1e-12)
    return *bracketed, *found, integrate.quad(cubic, p, 2)[0]


ROWS = [
    row((optimize.newton, optimize.fsolve, integrate.quad, *BRACKETING), "", call=solved),
    row(
        (integrate.cumulative_trapezoid, integrate.trapezoid, np.iterable),
        "mn",
        "m",
        call=lambda y, t: (
            integrate.cumulative_trapezoid(y, t, axis=0, initial=0),
            integrate.trapezoid(y, dx=0.3),
            np.iterable(y),
        ),
    ),
    row(
        integrate.simpson,
        "mn",
        "m",
        call=lambda y, t: (
            integrate.simpson(y, np.cumsum(2.0 + t), axis=0),
            integrate.simpson(y, dx=0.3),
        ),
    ),
    row(
        (distance.cdist, distance.pdist, distance.squareform),
        "m3",
        "n3",
        call=lambda a, b: (
            distance.cdist(a, b, "sqeuclidean"),
            distance.squareform(distance.pdist(a)),
        ),
    ),
    row(np.roots, call=lambda p: (np.roots(p).real, np.roots(p).imag)),
    row(
        (np.diff, np.ediff1d),
        "mn",
        "",
        call=lambda a, s: (np.diff(a, 2, 0), np.diff(a, prepend=s), np.ediff1d(a, to_end=s)),
    ),
    row(np.gradient, "m4", "4", call=lambda a, t: np.gradient(a, 0.5, grid(t), edge_order=2)),
    row(
        np.trapezoid,
        "mn",
        "m",
        call=lambda a, t: (np.trapezoid(a, t, axis=0), np.trapezoid(a, dx=0.5)),
    ),
    row(np.interp, "k", "n", "n", call=lambda x, t, y: np.interp(2 * x, grid(t), y, left=0.5)),
    row(
        (np.convolve, np.correlate),
        "n",
        "k",
        call=lambda x, y: (np.convolve(x, y, "valid"), np.correlate(x, y, "same")),
    ),
    row(
        (np.polyval, np.polyder, np.polyint),
        "n",
        "k",
        call=lambda p, x: (np.polyval(p, x), np.polyder(p, 2), np.polyint(p, k=3)),
    ),
    row(
        (np.polyadd, np.polysub, np.polymul),
        "4",
        "3",
        call=lambda p, q: (np.polyadd(p, q), np.polysub(q, p), np.polymul(p, q)),
    ),
    row(
        (polynomial.polyval, polynomial.polyval2d, polynomial.polyder),
        "k",
        "3n",
        call=lambda x, c: (polynomial.polyval2d(x, x * x, c), polynomial.polyder(c, scl=2)),
    ),
    row(ORTHOGONAL, "", "n", call=lambda x, c: [series(x, c) for series in ORTHOGONAL]),
]
