"""Distribution functions that are incomplete gamma or beta functions under other names."""

from typing import Any

import numpy as np
from scipy import special

from s2sgrad.library.scipy.special.ufuncs import in_float64


def _define_tail(suffix: str, other: str) -> None:
    gamma_tail, other_tail = (getattr(special, f"gammainc{each}") for each in (suffix, other))

    @in_float64(getattr(special, f"chdtr{suffix}"))
    def chi_squared(v: Any, x: Any) -> Any:
        return gamma_tail(v / 2, x / 2)

    @in_float64(getattr(special, f"gdtr{suffix}"))
    def gamma(a: Any, b: Any, x: Any) -> Any:
        return np.where(x < 0, np.nan, gamma_tail(b, a * x))

    @in_float64(getattr(special, f"pdtr{suffix}"))
    def poisson(k: Any, m: Any) -> Any:
        return np.where(k < 0, np.nan, other_tail(np.floor(k) + 1, m))

    @in_float64(getattr(special, f"fdtr{suffix}"))
    def fisher(dfn: Any, dfd: Any, x: Any) -> Any:
        # The smaller of the two shares has all its digits.
        share, rest = dfn * x / (dfd + dfn * x), dfd / (dfd + dfn * x)
        below = getattr(special, f"betainc{suffix}")(dfn / 2, dfd / 2, share)
        above = getattr(special, f"betainc{other}")(dfd / 2, dfn / 2, rest)
        return np.where(
            (x < 0) | (dfn <= 0) | (dfd <= 0), np.nan, np.where(rest < 0.5, above, below)
        )


_define_tail("", "c")
_define_tail("c", "")


@in_float64(special.chdtri)
def chdtri(v: Any, p: Any) -> Any:
    return np.where(p > 1, np.nan, 2 * special.gammainccinv(v / 2, p))
