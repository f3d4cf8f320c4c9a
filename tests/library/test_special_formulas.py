"""Special functions that the library computes itself, against SciPy over their whole range."""

import numpy as np
import pytest
import scipy.special as sc
from support.checker import check

import s2sgrad as sg

POSITIVE = np.geomspace(1e-9, 500, 200)
REAL = np.r_[-POSITIVE, 0, POSITIVE, np.nan]
PLANE = (REAL[::6, None] + 1j * REAL[::5]) / 30
ORDERS = np.array([[1], [2], [10], [50]])

CASES = {
    **dict.fromkeys([sc.sindg, sc.cosdg, sc.tandg], (np.r_[REAL, np.arange(-720, 720, 45)],)),
    **dict.fromkeys([sc.cosm1, sc.sici, sc.ellipkm1], (REAL,)),
    **dict.fromkeys([sc.wofz, sc.erf, sc.erfc], (PLANE,)),
    **dict.fromkeys([sc.chdtr, sc.pdtrc, sc.chdtri], (ORDERS, REAL)),
    **dict.fromkeys([sc.fdtr, sc.fdtrc, sc.gdtr], (ORDERS, 3.0, REAL)),
    **dict.fromkeys([sc.expn, sc.hankel1], (ORDERS, POSITIVE)),
    **dict.fromkeys([sc.inv_boxcox, sc.powm1], (POSITIVE[:, None] / 9, REAL[::5] / 99)),
    sc.fresnel: (REAL,),
    sc.zeta: (1 + POSITIVE[::5, None] / 27, POSITIVE[::5]),
    sc.voigt_profile: (REAL[:, None], 1.0, POSITIVE[120:]),
}


@pytest.mark.parametrize("function", CASES, ids=lambda each: each.__name__)
def test_values(function):
    f = sg.differentiate(lambda *given: function(*given), target="numpy")
    np.testing.assert_allclose(f(*CASES[function]), function(*CASES[function]), rtol=1e-11)


def test_derivatives_where_a_formula_changes():
    def total(x):
        complex_erf = sc.erf(x[0] * (0.6 + 0.8j)).imag
        return complex_erf + sc.inv_boxcox(2.0, x[1]) + sc.sici(x[2])[1] + sc.sindg(x[3])

    check(total, np.array([1.25, 0.0, 4.0, 45.0]), target="numpy", order=1)


@pytest.mark.parametrize(
    "call", [lambda x: sc.zeta(x), lambda x: sc.expn(x, 1.0), lambda x: sc.hankel1(0, -x)]
)
def test_what_a_formula_does_not_cover_is_refused(call):
    with pytest.raises(sg.UnsupportedError):
        sg.differentiate(call, target="numpy")(0.5)
