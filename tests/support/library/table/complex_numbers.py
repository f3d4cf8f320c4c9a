import cmath

import numpy as np

from support.library.rows import row


def on_parts(*functions, shape="5"):
    """A weighted sum of the functions of `x + iy`: one result is quicker to check than several."""

    def call(x, y):
        total = 0
        for function in functions:
            total = 0.7 * total + function(x + 1j * y)
        return total

    return row(functions, shape, shape, call=call)


def arithmetic(x, y):
    z = x + 1j * y
    w = np.conjugate(z) * z[::-1] + 3
    return (-z / w + (+w) / 3 + z**3 + w**z + z.conj() @ w.conjugate()) * (z != x)


def storage(x, y):
    z = np.full(x.shape, 1j)
    z[1:] = (x + 1j * y)[:-1]
    z.imag *= 2
    np.add.at(z, (slice(None), slice(1)), 1j * y[:, :1])
    w = np.where(x > 0, z, np.zeros(x.shape, complex))
    return w.T.reshape(5, 6) + w.sum(0) + np.broadcast_to(z, (2, 5, 6)) + np.flatnonzero(w)[1]


ROWS = [
    row((np.conjugate, ".conj", ".conjugate"), "5", "5", call=arithmetic),
    row((".real", ".imag"), "56", "56", call=storage),
    row(
        (np.complex128, np.complex64),
        "",
        "",
        call=lambda x, y: (np.complex128(x + 1j * y), np.complex64(1j), np.conjugate(x)),
    ),
    on_parts(np.sqrt, np.exp, np.log, np.absolute, np.angle, np.sign, np.emath.sqrt),
    on_parts(np.emath.log, np.emath.log2, np.emath.log10),
    on_parts(np.emath.arcsin, np.emath.arccos, np.emath.arctanh),
    row(
        (np.emath.logn, np.emath.power),
        "n",
        "",
        call=lambda x, p: (np.emath.logn(p + 1, x), np.emath.power(x, -p), np.emath.arccos(x)),
        low=0.1,
        high=0.9,
    ),
    on_parts(np.log2, np.log10, np.log1p, np.exp2, np.expm1, np.square, np.reciprocal),
    on_parts(np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh),
    on_parts(np.arcsin, np.arccos, np.arctan),
    on_parts(np.arcsinh, np.arccosh, np.arctanh),
    on_parts(np.isreal, np.iscomplex, np.isrealobj, np.isnan, np.isinf, np.isfinite, np.rint),
    on_parts(np.cumsum, np.cumprod, np.prod, np.round, np.nan_to_num),
    row(
        np.prod,
        "56",
        "56",
        call=lambda x, y: np.prod(x + 1j * y, 1, initial=2j, where=y > -0.5, keepdims=True),
    ),
    on_parts(cmath.exp, cmath.log, cmath.log10, cmath.sqrt, cmath.phase, shape=""),
    on_parts(cmath.sin, cmath.cos, cmath.tan, cmath.sinh, cmath.cosh, cmath.tanh, shape=""),
    on_parts(cmath.asin, cmath.acos, cmath.atan, cmath.asinh, cmath.acosh, cmath.atanh, shape=""),
    row(
        (cmath.rect, cmath.polar, cmath.isclose, cmath.isfinite, cmath.isinf, cmath.isnan),
        "",
        "",
        call=lambda x, y: (
            cmath.rect(x, y) * cmath.polar(x + 1j * y)[0],
            cmath.isclose(x, y * 1j) + 2 * cmath.isfinite(x) + cmath.isinf(x) + cmath.isnan(x),
        ),
    ),
]
