"""Moments, quantiles, histograms and sets."""

import inspect

import numpy as np
from scipy import stats

from s2sgrad.library.scipy.plumbing import private
from support.library.rows import row


def with_gaps(a):
    return np.where(a > 0.6, np.nan, a)


def totals_without_nan(a):
    a = with_gaps(a)
    return np.nansum(a, 0), np.nanprod(a, 1), np.nancumsum(a), np.nancumprod(a, 0)


def moments_without_nan(a):
    a = with_gaps(a)
    return np.nanmean(a, 0), np.nanvar(a, 1, ddof=1), np.nanstd(a)


def extremes_without_nan(a):
    a = with_gaps(a)
    return np.nanmax(a, 0), np.nanmin(a), np.nanargmax(a, 1), np.nanargmin(a)


def quantiles_without_nan(x):
    x = with_gaps(x)
    return np.nanmedian(x), np.nanquantile(x, 0.3), np.nanpercentile(x, 85)


def regression(x, y):
    fit = stats.linregress(x, y)
    slope, *_ = fit
    return slope * isinstance(fit, tuple), fit.intercept, fit[2], fit.pvalue, fit.stderr


def described(name, *options):
    function = getattr(stats, name)

    def call(a):
        return function(a, *options), function(a, *options, axis=1, keepdims=True)

    return row((function, inspect.unwrap(function)), "56", call=call, low=0.1)


_DESCRIPTIVE = """circmean circstd circvar differential_entropy entropy gmean hmean iqr kstat
kstatvar kurtosis median_abs_deviation sem skew tmax tmean tmin tsem tstd tvar variation"""

ROWS = [
    *map(described, _DESCRIPTIVE.split()),
    row(
        (stats.boxcox_llf, *private("stats._morestats", "_yeojohnson_transform")),
        *("5", ""),
        call=lambda x, k: (
            stats.boxcox_llf(k, 2 + x),
            stats.yeojohnson_llf(k, x),
            stats.yeojohnson(x, k),
        ),
    ),
    row(tuple(private("stats._stats_py", "LinregressResult")), "5", "5", call=regression),
    described("moment", 3),
    described("pmean", 1.5),
    described("trim_mean", 0.2),
    row((np.var, np.std), "mn", call=lambda a: (np.var(a, 0, keepdims=True), a.std(ddof=1))),
    row(np.average, "mn", "m", call=lambda a, w: np.average(a, 0, w, returned=True), low=0.1),
    row(
        (np.cov, np.corrcoef),
        "3n",
        call=lambda a: (np.cov(a[1:], aweights=a[0] ** 2, bias=True), np.corrcoef(a[0], a[1])),
    ),
    row(np.median, "mn", axis=-1, keepdims=True, compiled=True),
    row(
        (np.quantile, np.percentile),
        "mn",
        "2",
        call=lambda a, q: (np.quantile(a, q, axis=1), np.percentile(a, 30, method="hazen")),
        low=0.0,
    ),
    row((np.nansum, np.nanprod, np.nancumsum, np.nancumprod), "mn", call=totals_without_nan),
    row((np.nanmean, np.nanvar, np.nanstd), "mn", call=moments_without_nan),
    row((np.nanmax, np.nanmin, np.nanargmax, np.nanargmin), "mn", call=extremes_without_nan),
    row((np.nanmedian, np.nanquantile, np.nanpercentile), "9", call=quantiles_without_nan),
    row(np.bincount, "5", call=lambda x: np.bincount([4, 0, 2, 0, 4], x, minlength=6)),
    row(
        (np.histogram, np.histogram_bin_edges),
        "mn",
        "mn",
        call=lambda a, w: np.histogram(a, 3, density=True, weights=w),
        low=0.1,
    ),
    row(np.unique, call=lambda x: np.unique(x[np.arange(len(x)) % 4], True, True, True)),
    row(
        (np.setdiff1d, np.setxor1d, np.intersect1d, np.union1d, np.isin),
        "6",
        call=lambda x: (np.setxor1d(x[:4], x[2:]), np.intersect1d(x, x[2:]), np.union1d(x, 0.5)),
    ),
]
