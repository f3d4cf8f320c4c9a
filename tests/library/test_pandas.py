"""Columns and tables of computed values, against pandas itself."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats
from support.checker import assert_close

import s2sgrad as sg

FRAME = pd.DataFrame(
    {
        "u": [1.0, 2.0, 4.0, 0.5, 3.5, 2.5],
        "v": [3.0, 1.0, 7.0, 2.0, 0.25, 5.0],
        "gap": [np.nan, 1.5, 2.0, np.nan, 0.75, 4.0],
    },
    index=[3, 0, 5, 1, 4, 2],
)
W = np.array([0.5, -1.0, 2.0])
BAND = sparse.eye(6, k=1).tocsr()


def stepped(k, d):
    level = k * d.u
    for _ in range(len(d)):
        level = 0.1 * d.v * k + np.sin(level)
        level -= level.mean()
    return level


def summed(k, d):
    total = 0.0
    for name in ("u", "v"):
        total += k * d[name]
    rows = []
    for t in range(len(d)):
        rows.append(total * t)
    return np.stack(rows)


def by_label(k, d):
    scaled, total = k * d.u, 0.0
    for i in range(len(d)):
        total += i * (scaled[i] + d["v"][i] * k + scaled.iloc[i] ** 2 + (k * d).loc[i, "v"])
    return total


def by_accessor(k, d):
    total = 0.0
    for i in range(len(d)):
        total = k * total + d["u"].iloc[i] + d.loc[i, "v"] * d.iat[i, 0] + d.v.at[i]
    return total


def windows(k, d):
    total = 0.0
    for i in range(len(d) - 2):
        total += ((k * d.u)[i : i + 3] - d.v[i : i + 3]).std()
    return total


def assigned(k, d):
    column, table = k * d.u, k * d
    alias = column
    column[0], column.iloc[1] = k**2, 7.0
    column[column > 5] = k
    column *= d.v
    table["v"] = alias
    return alias, table


def added_to_an_array(k, d):
    array = np.ones(len(d))
    array += k * d.gap
    return array.sum()


def branched(k, d):
    column = k * d.u if k > 1 else d.v.sort_index() * k
    return column - d.gap


def sometimes_an_array(k, d):
    results = ()
    for limit in (1, 2):
        u = k * d.gap if k > limit else k * np.arange(6.0)
        u += 1
        results += (u, u.std(), np.sum(u), u[3], u - d.v.sort_index(), isinstance(u, np.ndarray))
    return results


PROGRAMS = {
    "spread": lambda k, d: ((k * d.u).std(), np.std(k * d.gap), (k * d).var(ddof=0)),
    "means": lambda k, d: (k * d - (k * d).mean(), np.mean(k * d), (k * d).mean(axis=1)),
    "sums": lambda k, d: ((k * d).sum(), np.sum((k - d.gap) ** 2), np.sum(k * d, axis=1)),
    "not skipped": lambda k, d: ((k * d).sum(skipna=False), sum(k * d.u), np.add.reduce(k * d)),
    "extremes": lambda k, d: ((k * d).max(), np.min(k * d.gap), np.ptp(k * d.u), max(k * d.u)),
    "order": lambda k, d: ((k * d).median(), (k * d.gap).quantile(0.3), np.argmax(k * d.gap)),
    "others": lambda k, d: ((k * d).prod(), (k * d).count(), (k * d > 5).any(), np.all(k * d.u)),
    "scans": lambda k, d: ((k * d).cumsum(), np.cumprod(k * d.gap), (k * d).cummax(axis=1)),
    "accumulated": lambda k, d: np.maximum.accumulate(k * d.u),
    "reordered": lambda k, d: k * d.u - d.sort_values("v").v,
    "overlapping": lambda k, d: (
        (k * d.u)[1:] - (k * d.u)[:-1],
        k * d[["u", "v"]] + d.iloc[2:, 1:],
    ),
    "ufuncs": lambda k, d: (np.hypot(k * d.u, d.v[::-1]), special.expit(k * d), np.add(d.u, k)),
    "along rows": lambda k, d: ((k * d).sub(d.u, axis=0), d * (k * W), (k * d).T.div(d.v)),
    "shifts": lambda k, d: ((k * d).shift(), (k * d.u).diff(-2), (k + d.u).pct_change()),
    "gaps": lambda k, d: ((k * d).dropna(), (k * d.gap).fillna(k), (k * d).isna()),
    "bounds": lambda k, d: (np.clip(k * d.u, 2, 5), (k * d.u).clip(d.gap), (k * d).where(d > 1, k)),
    "masks": lambda k, d: (lambda s: (s[s > 2] - d.v[s > 2], s[d.v > 2], (k * d)[s > 2]))(k * d.u),
    "labels": lambda k, d: ((k * d).u[0], (k * d)[["v", "u"]], (k * d).loc[5:4, "v"], d.u[1] * k),
    "positions": lambda k, d: ((k * d).iloc[-1], (k * d).iloc[1:3, [0, 2]], (k * d.u).tail(2)),
    "products": lambda k, d: (d.fillna(0) @ (k * W), (k * d.u) @ d.v.sort_index(), k * d.u @ d),
    "matrices": lambda k, d: ((k * d).dot(np.eye(3)), BAND @ (k * d.u), np.dot(k * d.u, d.v[::-1])),
    "arrays": lambda k, d: ((k * d.u).values.std(), np.diff(k * d.u), np.asarray(k * d)[0]),
    "scipy": lambda k, d: (stats.norm.logpdf(k * d.u, d.v[::-1]), stats.norm(k).cdf(d.gap).sum()),
    "polynomial": lambda k, d: np.polynomial.polynomial.polyval(d.gap, k * W).sum(),
    "elements": lambda k, d: (abs(-k * d.u), round(k * d.u, 1) // 2, np.arange(6.0)[k * d.u > 2]),
    "single": lambda k, d: np.float64(k) * d.u.astype(np.float32) * 0,
    "members": lambda k, d: (len(k * d), (k * d).shape, "u" in k * d, 6 in k * d.u, *(k * d.u)[:2]),
    "columns": lambda k, d: sum([math.sqrt((k * d)[name].max()) for name in k * d]),
    "rolling": lambda k, d: ((k * d).rolling(3).mean(), (k * d.gap).rolling(3, 1).std()),
    "rolling sums": lambda k, d: ((k * d.gap).rolling(2, 0).sum(), (k * d).rolling(2, 1).max()),
    "groups": lambda k, d: ((k * d.gap).groupby(d.v > 2).mean(), (k * d.u).groupby(d.gap).sum()),
    "transformed": lambda k, d: (k * d.u).groupby(d.gap // 2).transform("mean"),
    "pairs": lambda k, d: ((d.gap**k).corr(d.v[::-1]), (k * d.u).cov(d.gap[1:])),
    "renumbered": lambda k, d: (k * d.u).reset_index(drop=True) * d.v,
    **{
        each.__name__: each
        for each in (
            stepped,
            summed,
            by_label,
            by_accessor,
            windows,
            assigned,
            added_to_an_array,
            branched,
            sometimes_an_array,
        )
    },
}


def numbers(result):
    parts = result if isinstance(result, tuple) else (result,)
    return np.concatenate([np.ravel(np.asarray(each, float)) for each in parts])


def assert_same(actual, expected):
    if isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(actual, expected, check_names=False, rtol=1e-12)
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-12)
    else:
        assert type(actual) is type(expected)
        np.testing.assert_allclose(actual, expected, rtol=1e-12)


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_derivatives_are_those_of_pandas(name):
    program = PROGRAMS[name]
    f = sg.differentiate(program, target="numpy")
    for frame in (FRAME, FRAME.sort_index()):
        assert_same(f(1.3, frame), program(1.3, frame))
    slopes = (numbers(program(1.3 + 1e-6, FRAME)) - numbers(program(1.3 - 1e-6, FRAME))) / 2e-6
    tangents, is_there = numbers(f.jvp(1.3, 1.0, FRAME)[1]), np.isfinite(slopes)
    assert_close(tangents[is_there], slopes[is_there], 1e-7)


def misfit(k, d):
    residual = k * d - d.mean()
    return np.sum(residual**2) + (k * d.gap - d.sort_values("v").u).std() + by_label(k, d)


def test_gradients_pass_over_missing_values(target):
    f = sg.differentiate(misfit, target=target)
    slope = (misfit(1.3 + 1e-6, FRAME) - misfit(1.3 - 1e-6, FRAME)) / 2e-6
    assert_close(f.value_and_grad(1.3, FRAME), (misfit(1.3, FRAME), slope), 1e-8)


def plain(function):
    return sg.differentiate(function, target="numpy")


def test_a_differentiated_table_keeps_its_labels():
    table = pd.DataFrame([[1.0, 2.0], [3.0, 4.0]])
    assert plain(lambda t: np.sum(t[0] ** 2)).grad(table).tolist() == [[2, 0], [6, 0]]
    f, rates = plain(lambda p: p["birth"] * p.iloc[1] ** 2), pd.Series({"birth": 2, "death": 3})
    assert f.grad(rates).tolist() == [9, 12]
    assert f.hessian(rates).tolist() == [[0, 6], [6, 4]]
    assert f.jvp(rates, rates)[1] == f.jvp(rates, np.array([2.0, 3.0]))[1] == 54
    assert plain(lambda k, p: f.grad(k * p)[0] + f.grad(p * 1.0)[1]).grad(2.0, rates) == 36
    with pytest.raises(ValueError, match="labels"):
        f.jvp(rates, rates[::-1])


def test_a_column_of_a_global_table_is_compiled_once():
    f = plain(lambda k: (k * FRAME.u).std())
    assert f(1.0) == f(1.0) == pytest.approx(FRAME.u.std())
    assert f._dispatcher._compilations == 1


def test_the_derivatives_of_a_returned_column_are_arrays():
    f, u = plain(lambda p, d: p[0] * d.u + p[1]), FRAME.u.to_numpy()
    assert_close(f.jacobian(W[:2], FRAME), np.stack([u, np.ones(6)], 1))
    value, pullback = f.vjp(W[:2], FRAME)
    assert_close(pullback(2 * value), [2 * value @ u, 2 * value.sum()])
    assert_close(sg.vmap(f, (0, None))(np.eye(2), FRAME), [u, np.ones(6)])


def test_a_column_can_be_watched():
    def loss(k):
        residual = k * FRAME.u - FRAME.v
        return np.sum(residual**2)

    assert "float64" in str(sg.watch(plain(loss), "residual")(1.3))


def stale(k, d):
    column = k * d.u
    before = column.values
    column += 1
    return before.sum()


@pytest.mark.parametrize(
    "program",
    [
        lambda k, d: (k * d.u).rank().sum(),
        lambda k, d: (k * d.u).sum(min_count=9),
        lambda k, d: ((k * d.u)[k * d.u > 2] - (k * d.u)[k * d.v > 2]).sum(),
        lambda k, d: (k * d.u).where(d.v.sort_index() > 1).sum(),
        lambda k, d: (k * d.gap.astype("Float64") > 1).sum() * k,
        stale,
    ],
)
def test_anything_else_is_refused_at_its_line(program):
    with pytest.raises(sg.UnsupportedError, match=r"test_pandas\.py"):
        plain(program).grad(1.3, FRAME)


@pytest.mark.parametrize(
    ("program", "error"),
    [
        (lambda k, d: (k * d.u)[-1], KeyError),
        (lambda k, d: d.u[len(d)] * k, KeyError),
        (lambda k, d: (k * d).w, AttributeError),
        (lambda k, d: k * d.u > d.v.sort_index(), ValueError),
        (lambda k, d: 1.0 if k * d.u else 2.0, ValueError),
        (lambda k, d: (k * d.u)[1:] @ d.v[:-1], ValueError),
    ],
)
def test_errors_are_those_of_pandas(program, error):
    for function in (program, plain(program)):
        with pytest.raises(error):
            function(1.3, FRAME)


def test_in_looks_among_the_labels():
    def holds(column, x):
        return 3 in column * 2, 7.0 in column * 1, 3 in column * x

    column = pd.Series([1.0, 2.0, 7.0], index=[3, 1, 0])
    assert sg.differentiate(holds, target="numpy")(column, 1.0) == (True, False, True)
