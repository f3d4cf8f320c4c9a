"""`scipy.special`."""

import numpy as np
import scipy.special as sc

from support.library.rows import row
from support.library.table.elementwise import PAIR, each_of


def in_x(*functions, parameters, **options):
    """For functions that have a derivative only in their last argument."""

    def call(x):
        results = ()
        for function in functions:
            results += (function(*parameters, x),)
        return results

    return row(functions, "5", call=call, **options)


def sums(a, b):
    return (
        sc.logsumexp(a, axis=1),
        sc.logsumexp(a, 0, b, keepdims=True, return_sign=True),
        sc.softmax(a, -1),
        sc.log_softmax(a),
    )


def counts(x):
    return sc.factorial(x), sc.comb(x + 2, x / 2), sc.perm(x + 2, 2), sc.multigammaln(x + 1, 3)


def compiled_calls(x):
    whole_orders = sc.polygamma(1, x), sc.spherical_jn(2, x), sc.eval_hermite(3, x)
    return *whole_orders, sc.log_ndtr(x), sc.lambertw(x).real


UNIT, POSITIVE = {"low": 0.1, "high": 0.9}, {"low": 0.4, "high": 3.0}

ROWS = [
    each_of(sc.erf, sc.erfc, sc.erfi, sc.erfcx, sc.dawsn, sc.ndtr, sc.erfinv),
    each_of(sc.erfcinv, sc.ndtri, sc.logit, sc.entr, sc.ellipk, sc.ellipe, **UNIT),
    each_of(
        *(sc.expit, sc.log_expit, sc.exprel, sc.expm1, sc.exp2, sc.cbrt, sc.wrightomega),
        *([sc.softplus] if hasattr(sc, "softplus") else []),
        low=-3.0,
        high=3.0,
    ),
    each_of(sc.gamma, sc.gammaln, sc.gammasgn, sc.rgamma, sc.psi, low=-0.9, high=3.0),
    each_of(sc.loggamma, sc.expi, sc.exp1, sc.log1p, sc.k0, sc.k1, sc.k0e, sc.k1e, **POSITIVE),
    each_of(sc.j0, sc.j1, sc.y0, sc.y1, sc.i0, sc.i1, sc.i0e, sc.i1e, **POSITIVE),
    each_of(sc.owens_t, shapes=PAIR, low=-2.0, high=2.0, compiled=True),
    each_of(sc.beta, sc.betaln, sc.binom, shapes=PAIR, **POSITIVE),
    each_of(sc.xlogy, sc.xlog1py, sc.rel_entr, sc.kl_div, shapes=PAIR, **POSITIVE),
    each_of(sc.boxcox, sc.boxcox1p, sc.huber, sc.pseudo_huber, shapes=PAIR, **POSITIVE),
    in_x(sc.jv, sc.yv, sc.iv, sc.kv, sc.ive, sc.kve, sc.hyp0f1, parameters=(1.5,), **POSITIVE),
    in_x(
        *(sc.gammainc, sc.gammaincc, sc.gammaincinv, sc.gammainccinv, sc.stdtr, sc.stdtrit),
        parameters=(2.5,),
        **UNIT,
    ),
    in_x(
        *(sc.betainc, sc.betaincc, sc.betaincinv, sc.betainccinv, sc.hyp1f1, sc.lpmv),
        *(sc.eval_gegenbauer, sc.eval_genlaguerre),
        parameters=(3, 4.0),
        **UNIT,
    ),
    in_x(sc.hyp2f1, sc.eval_jacobi, parameters=(3, 0.5, 1.5)),
    in_x(
        *(sc.eval_legendre, sc.eval_chebyt, sc.eval_chebyu, sc.eval_hermitenorm, sc.eval_laguerre),
        *(sc.yn, sc.kn, sc.spherical_yn),
        parameters=(np.arange(4)[:, None],),
        low=0.8,
        high=1.5,
    ),
    row(
        (sc.log_ndtr, sc.polygamma, sc.spherical_jn, sc.eval_hermite, sc.lambertw),
        "5",
        call=compiled_calls,
        **POSITIVE,
        compiled=True,
    ),
    each_of(sc.sindg, sc.cosdg, sc.tandg, sc.cosm1, low=-400.0, high=400.0),
    each_of(sc.wofz, sc.fresnel, sc.sici, low=-6.0, high=6.0),
    each_of(sc.exp10, sc.ellipkm1, **UNIT),
    each_of(sc.powm1, sc.inv_boxcox, sc.inv_boxcox1p, sc.poch, shapes=PAIR, **POSITIVE),
    each_of(sc.zeta, shapes=PAIR, low=1.2, high=4.0),
    row(sc.voigt_profile, "n", "", "n", **POSITIVE),
    in_x(sc.expn, sc.hankel1, sc.hankel2, parameters=(3,), **POSITIVE),
    in_x(sc.chdtr, sc.chdtrc, sc.chdtri, sc.pdtr, sc.pdtrc, parameters=(2.5,), **UNIT),
    in_x(sc.gdtr, sc.gdtrc, sc.fdtr, sc.fdtrc, parameters=(3, 4.0), **POSITIVE),
    row((sc.logsumexp, sc.softmax, sc.log_softmax), "mn", "mn", call=sums),
    row((sc.factorial, sc.comb, sc.perm, sc.multigammaln), "5", call=counts, **POSITIVE),
]
