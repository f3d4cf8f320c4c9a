"""`cmath`, as NumPy's functions on Python's own numbers."""

import cmath
import math
from typing import Any

import numpy as np

from s2sgrad.library.math import are_close
from s2sgrad.library.registry import implements


def _define(function: Any, ufunc: np.ufunc) -> None:
    @implements(function)
    def on_number(z: Any, /) -> Any:
        return ufunc(complex(z)).item()


for _name in "exp", "isfinite", "isinf", "isnan", "log10", "sqrt":
    _define(getattr(cmath, _name), getattr(np, _name))
for _name in "cos", "cosh", "sin", "sinh", "tan", "tanh":
    _define(getattr(cmath, _name), getattr(np, _name))
    _define(getattr(cmath, f"a{_name}"), getattr(np, f"arc{_name}"))


@implements(cmath.log)
def log(z: Any, base: Any = None, /) -> complex:
    natural = complex(np.log(complex(z)))
    return natural if base is None else natural / log(base)


@implements(cmath.phase)
def phase(z: Any, /) -> float:
    return math.atan2(complex(z).imag, complex(z).real)


@implements(cmath.polar)
def polar(z: Any, /) -> tuple[float, float]:
    return abs(complex(z)), phase(z)


@implements(cmath.rect)
def rect(r: float, phi: float, /) -> complex:
    imag = math.copysign(1.0, r) * phi if math.isinf(r) and phi == 0 else float(r) * math.sin(phi)
    return complex(float(r) * math.cos(phi), imag)


@implements(cmath.isclose)
def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return are_close(complex(a), complex(b), rel_tol, abs_tol)
