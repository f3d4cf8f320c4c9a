"""Series and sparse Jacobians of registered functions, against nested first derivatives."""

import os

import numpy as np
import pytest
from support.checker import assert_close
from support.library.rows import all_rows
from support.library.table import draws

import s2sgrad as sg

ROWS = all_rows()[:: 1 if os.environ.get("S2SGRAD_WHOLE_CORPUS") else 25]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_series_and_pattern(row):
    call, given, random = row.call, row.arguments("strided"), np.random.default_rng(1)
    if not given:
        return
    lines = [random.normal(size=np.shape(each))[()] for each in given]

    @sg.differentiate(target="numpy")
    def along(t):
        return flattened(call(*[x + t * dx for x, dx in zip(given, lines, strict=True)]))

    third = sg.derivative(sg.derivative(sg.derivative(along)))
    exists = ~np.isnan(along(0.0))  # A result that is NaN has no derivative.
    assert_close(sg.derivative(along, 3)(0.0)[exists], third(0.0)[exists], 1e-8, floor=1e-3)
    first = sg.differentiate(lambda x: flattened(call(x, *given[1:])), target="numpy")
    if row in draws.ROWS or np.roots in row.covers:
        with pytest.raises(sg.UnsupportedError, match="may run any number of times"):
            sg.jacobian(first, sparse=True)(given[0])
        return
    dense = sg.jacobian(first, mode="forward")(given[0])
    assert_close(sg.jacobian(first, sparse=True)(given[0]).toarray()[exists], dense[exists])


def flattened(result):
    if isinstance(result, (tuple, list)):
        return np.concatenate([flattened(part) for part in result])
    return np.concatenate([np.ravel(np.real(result)), np.ravel(np.imag(result))]) * 1.0
