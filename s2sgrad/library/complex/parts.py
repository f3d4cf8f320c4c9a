"""Functions of the parts, size and angle of complex numbers."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import complex_from
from s2sgrad.library.numpy.roots import check_dtype_is_known
from s2sgrad.library.registry import implements, on_complex


@on_complex(np.isnan)
def isnan(z: Any) -> Any:
    return np.isnan(z.real) | np.isnan(z.imag)


@on_complex(np.isinf)
def isinf(z: Any) -> Any:
    return np.isinf(z.real) | np.isinf(z.imag)


@on_complex(np.isfinite)
def isfinite(z: Any) -> Any:
    return np.isfinite(z.real) & np.isfinite(z.imag)


@on_complex(np.sign)
def sign(z: Any) -> Any:
    size = abs(z)
    parts = [np.where(np.isinf(x), np.sign(x), x / size) for x in (z.real, z.imag)]
    return complex_from(*[np.where(size == 0, 0, x) for x in parts])


@on_complex(np.rint)
def rint(z: Any) -> Any:
    return complex_from(np.rint(z.real), np.rint(z.imag))


@on_complex(np.round)
@on_complex(np.around)
def round_(a: Any, decimals: int = 0) -> Any:
    return complex_from(np.round(np.real(a), decimals), np.round(np.imag(a), decimals))


@on_complex(np.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    parts = np.real(x), np.imag(x)
    return complex_from(*[np.nan_to_num(part, True, nan, posinf, neginf) for part in parts])


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(np.imag(z) if np.iscomplexobj(z) else 0, np.real(z))
    return np.degrees(radians) if deg else radians


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return np.imag(x) == 0


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    return np.not_equal(np.imag(x), 0)


@implements(np.isrealobj)
def isrealobj(x: Any) -> bool:
    check_dtype_is_known(x)
    return not np.iscomplexobj(x)
